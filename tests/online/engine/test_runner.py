"""Engine code that runs a schedule of its own, among engines in one process."""

import asyncio
import contextlib

from triplemint.common.algebra.field import signed, vector
from triplemint.common.algebra.shamir import share
from triplemint.common.net.rendezvous import Rendezvous
from triplemint.common.stock import StockSpec
from triplemint.local_cluster import LocalCluster
from triplemint.online.backends.interface import PackedShares
from triplemint.online.compiler.circuit import Circuit
from triplemint.online.compiler.schedule import OutputWire, StoredWire, schedule
from triplemint.online.compiler.stored_types import Layout
from triplemint.online.cost import schedule_cost
from triplemint.online.engine.computations import Engine
from triplemint.online.engine.runner import RunSpec
from triplemint.online.io.dtypes import Field

SPEC, NAME, LAYOUT = StockSpec(protocol="bgw"), "own/squares", Layout((2,), Field)


def run(engine, name, plan, **options):
    task = RunSpec(name, b"", SPEC, plan, schedule_cost(plan, SPEC, 3), 120, **options)
    return engine.runner.run(Rendezvous(engine.mesh, f"test/{name}"), task)


async def test_the_engine_stores_under_a_name_of_its_own_that_users_do_not_see(tmp_path):
    circuit, shares = Circuit(40), share(vector([3, -4]), 1, 3)
    x = circuit.source("input", 2)
    showing = schedule(circuit, [], [OutputWire("y", None, x, 0)], [StoredWire(NAME, x)])
    squaring = schedule(circuit, [], [], [StoredWire("x", x)], [StoredWire(NAME, x * x)])

    async def side(engine):
        given = {"x": PackedShares(shares[engine.folder.party].to_bytes())}
        await run(engine, "square", squaring, given=given, stores={NAME: LAYOUT})
        assert engine.secrets.page(10, "") == []
        return signed((await run(engine, "show", showing, loads={NAME: LAYOUT})).outputs["y"])

    engines = [Engine(folder) for folder in LocalCluster.prepare(tmp_path, 3).folders.values()]
    async with contextlib.AsyncExitStack() as stack:
        for engine in engines:
            await stack.enter_async_context(engine.running())
        assert await asyncio.gather(*map(side, engines)) == [[9, 16]] * 3
