"""Engines in one process, with real stores and links and no nodes. Under bgw they need none."""

import asyncio
import contextlib
import json

from triplemint.local_cluster import WEAK_POLICY, LocalCluster
from triplemint.online.engine.computations import Engine
from triplemint.online.engine.submission import read_submission


@contextlib.asynccontextmanager
async def running_engines(path, parties=3):
    engines = {k: Engine(folder) for k, folder in LocalCluster.prepare(path, parties, **WEAK_POLICY).folders.items()}
    async with contextlib.AsyncExitStack() as stack:
        for engine in engines.values():
            await stack.enter_async_context(engine.running())
        yield engines


def body(function, parties=3, inputs=None, **fields):
    document = {"program": function.compile(parties).to_json(), "inputs": inputs or {}, "protocol": "bgw"}
    return json.dumps(document | fields).encode()


def submit(engine, name, function, key=None, **fields):
    party, parties = engine.folder.party, len(engine.folder.cluster)
    engine.submit(name, read_submission(body(function, parties, **fields), party, parties), key)


async def ended(engine, name):
    assert await engine.changes.until(lambda: not engine.is_active(name), 60)
    return engine.get(name)


async def run_everywhere(engines, name, function, **fields):
    for engine in engines.values():
        submit(engine, name, function, **fields)
    return await asyncio.gather(*(ended(engine, name) for engine in engines.values()))
