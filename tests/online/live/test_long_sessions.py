"""A live session's memory and work per step do not grow with its age. Work is counted in function calls."""

import cProfile
import gc
import sys

import pytest

from tests.online.live.sessions import END, given, live, opening, step
from triplemint.common.algebra.field import P


def blocks():
    gc.collect()
    return sys.getallocatedblocks()


async def calls(work):
    with cProfile.Profile() as profile:
        await work
    return sum(entry.callcount for entry in profile.getstats())


@pytest.mark.parametrize("steps", [3_200, pytest.param(100_000, marks=pytest.mark.soak)])
async def test_a_long_session_runs_in_flat_memory_and_its_last_steps_are_as_cheap_as_its_first(steps):
    """Each value builds on itself. `sum` is opened often, `power` multiplied, and `debt` left alone until the end."""
    hundred = [
        *[step("add", "sum", "sum", "x"), step("mul", "t", "sum", 2), step("add", "power", "power", 1)] * 24,
        *[step("sub", "power", "power", 24), step("mul", "power", "power", "x"), {"op": "free", "args": ["t"]}],
        *[step("sub", "debt", "debt", "x")] * 24,
        opening("sum"),
    ]
    async with live(parties=2, reserve={"triple": steps // 100, "random": 4}) as clients:

        async def go(count):
            for _ in range(count // 100):
                await clients.last(*hundred)
                for client in clients.values():
                    client.sent.clear()

        await clients.ask(given("x", 1, 3), given("sum", 2, 0), given("power", 2, 1), given("debt", 1, 0))
        window = min(steps // 4, 2000)
        first, early = await calls(go(window)), blocks()
        await go(steps - 2 * window)
        last, late = await calls(go(window)), blocks()

        total, debt, power = (await clients.last(opening("sum", "debt", "power")))["values"]
        assert (total, debt, int(power) % P) == (3 * 24 * steps // 100, -total, pow(3, steps // 100, P))
        assert (await clients.each(END))[1][0]["stats"]["steps"] > steps
    assert last < 1.2 * first
    # History is dropped every 400 of these steps, and both counts are taken just as long after that.
    assert late - early < 1000
