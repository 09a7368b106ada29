"""Measure how much memory a run adds to an engine. Each engine is a process of its own, on a dealer's stock."""

import asyncio
import json
import re
import subprocess
import sys
from pathlib import Path

import httpx
import numpy as np

import triplemint as tm
from tests import ROOT
from tests.dealers import deal_stock
from triplemint.common.party.folder import PartyFolder
from triplemint.common.protocols import item_bytes
from triplemint.common.runtime.malloc_tuning import shrink_when_idle
from triplemint.common.stock import CHUNK_ITEMS, KINDS
from triplemint.local_cluster import LocalCluster
from triplemint.online.engine.computations import Engine
from triplemint.online.engine.submission import read_submission

_DEALT = 1024


def wide(p):
    p.output("y", (p.random(300_000) * p.random(300_000)).sum())


def chain(p):
    x = p.random(10_000)
    for _ in range(30):
        x = x * x
    p.output("y", x.sum())


def comparisons(p):
    p.output("y", (p.input("x", 1, 3000, tm.Int(32), trusted_range=True) < 5).sum())


def proofs(p):
    p.output("y", p.input("x", 1, 8000, tm.Int(32)).sum())


def local(p):
    x = p.random(1500)
    p.output("y", ((x.reshape(-1, 1) + x) * 3 + 1).sum())


def outputs(p):
    x = p.random(700)
    p.output("y", x.reshape(-1, 1) + x)


def stores(p):
    p.store("y", p.random(200_000) + p.random(200_000))


def gates(p):
    x = p.random(8000)
    p.output("y", sum(x[k] * x[k] for k in range(8000)))


def revisited(p):
    x = p.random_bits(600)
    table = x.reshape(-1, 1) + x
    y = 0
    for k in range(6):
        y = y + ((table[k].sum() + y) < 5)
    p.output("y", y)


def summarised(p):
    x = p.random(600)
    p.store("y", (x.reshape(-1, 1) + x).sum())


def merged(p, rows=400, passes=15):
    """The shape of a join: long range proofs, and then passes that compare wide keys and swap their rows."""
    left, right = (np.stack([p.input(f"{c}{party}", party, rows, tm.Int(67)) for c in "abc"]) for party in (1, 2))
    for k in range(passes):
        left = np.concatenate([left[:, k + 1 :], left[:, : k + 1]], axis=1)
        swap = right[0] < left[0]
        left, right = tm.where(swap, right, left), tm.where(swap, left, right)
    p.output("y", left.sum() - right.sum())


def join(p):
    merged(p, 5000)


def long_merge(p):
    merged(p, passes=60)


def long_chain(p):
    x = p.random(10_000)
    for _ in range(300):
        x = x * x
    p.output("y", x.sum())


PROGRAMS = {
    function.__name__: tm.program(function)
    for function in (
        wide,
        chain,
        comparisons,
        proofs,
        local,
        outputs,
        stores,
        gates,
        revisited,
        summarised,
        merged,
        join,
        long_merge,
        long_chain,
    )
}


def measure(path, name, protocol, parties):
    """The most bytes by which any party's engine grew."""
    folders = LocalCluster.prepare(path, parties).folders
    for kind in KINDS if protocol != "bgw" else ():
        for party, items in deal_stock(protocol, parties, kind, _DEALT).items():
            (folders[party].path / kind).write_bytes(items)
    command, root = [sys.executable, "-m", __spec__.name, name, protocol], ROOT
    engines = [subprocess.Popen([*command, f.path], cwd=root, stdout=subprocess.PIPE) for f in folders.values()]
    return max([int(engine.communicate()[0]) for engine in engines])


def _status(field):
    return 1024 * int(re.search(rf"{field}:\s*(\d+)", Path("/proc/self/status").read_text())[1])


def _reset_peak():
    Path("/proc/self/clear_refs").write_text("5")
    return _status("VmRSS")


async def _run(name, protocol, path):
    folder, left = PartyFolder(Path(path)), {}

    def node(request):
        if request.method == "POST":
            kind = json.loads(request.content)["kind"]
            count = min(CHUNK_ITEMS, left[kind])
            left[kind] -= count
            items = (folder.path / kind).read_bytes() * (CHUNK_ITEMS // _DEALT)
            return httpx.Response(200, stream=httpx.ByteStream(items[: count * item_bytes(protocol, kind)]))
        if request.method == "PUT":
            left.update(json.loads(request.content)["needs"])
        granted = {"state": "reserved", "needs": {}, "taken": {}, "waiting_for": [], "error": None}
        return httpx.Response(200, json={"name": name, "assignment": "00", **granted})

    shrink_when_idle()
    program = PROGRAMS[name].compile(len(folder.cluster))
    inputs = {x.name: np.ones(x.shape, int).tolist() for x in program.inputs.values() if x.party == folder.party}
    body = json.dumps({"program": program.to_json(), "inputs": inputs, "protocol": protocol})
    submission = read_submission(body.encode(), folder.party, len(folder.cluster))
    engine = Engine(folder)
    engine.node._transport = httpx.MockTransport(node)
    async with engine.running():
        before = _reset_peak()
        engine.submit(name, submission)
        await engine.changes.until(lambda: not engine.is_active(name), None)
        assert (computation := engine.get(name)).state == "succeeded", computation.error
        print(_status("VmHWM") - before)
        # Slower parties still need this one's last messages.
        await asyncio.sleep(2)


if __name__ == "__main__":
    asyncio.run(_run(*sys.argv[1:]))
