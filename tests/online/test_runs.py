"""Engine code that runs a schedule of its own, among engines in one process."""

import asyncio
import contextlib

from triplemint.common.field import signed, vector
from triplemint.common.gathering import Gathering
from triplemint.common.shamir import share
from triplemint.common.stock import Grade
from triplemint.local import LocalCluster
from triplemint.online.backends.interface import Packed
from triplemint.online.compiler.circuit import Circuit
from triplemint.online.compiler.schedule import Exit, Port, schedule
from triplemint.online.compiler.stored import Layout
from triplemint.online.cost import schedule_cost
from triplemint.online.dtypes import Field
from triplemint.online.engine.computations import Engine
from triplemint.online.engine.runs import Task

GRADE, NAME, LAYOUT = Grade(protocol="bgw"), "own/squares", Layout((2,), Field)


def run(engine, name, plan, **options):
    task = Task(name, b"", GRADE, plan, schedule_cost(plan, GRADE, 3), 120, **options)
    return engine.runner.run(Gathering(engine.mesh, f"test/{name}"), task)


async def test_the_engine_stores_under_a_name_of_its_own_that_users_do_not_see(tmp_path):
    circuit, shares = Circuit(40), share(vector([3, -4]), 1, 3)
    x = circuit.source("input", 2)
    showing = schedule(circuit, [], [Exit("y", None, x, 0)], [Port(NAME, x)])
    squaring = schedule(circuit, [], [], [Port("x", x)], [Port(NAME, x * x)])

    async def side(engine):
        given = {"x": Packed(shares[engine.folder.party].to_bytes())}
        await run(engine, "square", squaring, given=given, stores={NAME: LAYOUT})
        assert engine.secrets.page(10, "") == []
        return signed((await run(engine, "show", showing, loads={NAME: LAYOUT})).outputs["y"])

    engines = [Engine(folder) for folder in LocalCluster.prepare(tmp_path, 3).folders.values()]
    async with contextlib.AsyncExitStack() as stack:
        for engine in engines:
            await stack.enter_async_context(engine.running())
        assert await asyncio.gather(*map(side, engines)) == [[9, 16]] * 3
