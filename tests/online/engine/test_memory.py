"""The estimate of a run's memory, and the engine's refusal of what will not fit."""

import contextlib
import math

import pytest

import triplemint as tm
from tests.online.engine import memory_use
from tests.online.engine.engines import run_everywhere, running_engines, submit
from triplemint.common.protocols import min_parties
from triplemint.common.stock import StockSpec
from triplemint.online.cost import cost
from triplemint.online.engine import memory
from triplemint.online.engine.memory import InsufficientMemory, cgroup_headroom
from triplemint.online.engine.stock_client import ReservationClient

# Under orlandi, the stock of each long run alone is over a gigabyte.
CEILINGS = {"join": 2e9, "long_merge": 600e6, "long_chain": 600e6}


@pytest.mark.parametrize(
    ("protocol", "name"),
    [
        pytest.param(protocol, name, marks=pytest.mark.soak if name == "comparisons" else pytest.mark.exhaustive)
        for protocol in ("orlandi", "dgkn", "bgw", "paillier")
        for name in memory_use.PROGRAMS
    ],
)
def test_the_estimate_is_above_what_an_engine_takes_and_not_far_above(tmp_path, protocol, name):
    parties = max(3, min_parties(protocol))
    measured = memory_use.measure(tmp_path, name, protocol, parties)
    estimate = cost(memory_use.PROGRAMS[name].compile(parties), StockSpec(protocol=protocol)).memory
    assert measured <= estimate <= 3 * measured + 50e6
    assert measured < CEILINGS.get(name, math.inf)


@pytest.mark.parametrize("protocol", ["orlandi", "dgkn", "bgw", "paillier"])
def test_the_estimate_of_a_join_does_not_grow_with_its_length(protocol):
    def estimate(passes):
        program = tm.program(lambda p: memory_use.merged(p, 5000, passes)).compile(min_parties(protocol))
        return cost(program, StockSpec(protocol=protocol)).memory

    assert estimate(60) < 1.1 * estimate(15) < 3.3e9


async def test_a_run_that_does_not_fit_beside_the_others_fails_before_it_reserves_stock(tmp_path, monkeypatch):
    program, reserved = tm.program(lambda p: p.output("y", p.random())), []
    monkeypatch.setattr(memory, "free_memory", lambda engines: 132 << 20)
    monkeypatch.setattr(memory, "_size", lambda: 0)
    monkeypatch.setattr(ReservationClient, "reserve", lambda *arguments: reserved.append(arguments))
    async with running_engines(tmp_path) as engines:
        with contextlib.ExitStack() as others:
            for engine in engines.values():
                others.enter_context(engine.runner.memory.claim("other", 99 << 20))
            computations = await run_everywhere(engines, "q", program, protocol="orlandi")
        assert {computation.error.code for computation in computations} == {"insufficient_memory"}
        assert not reserved
        assert (await run_everywhere(engines, "q", program))[0].state == "succeeded"
        with pytest.raises(InsufficientMemory):
            submit(engines[1], "wide", memory_use.PROGRAMS["wide"])


@pytest.mark.parametrize(
    ("line", "mount", "files"),
    [
        ("0::/pod/engine", "sys/fs/cgroup", ("memory.max", "memory.current", "inactive_file")),
        (
            "4:memory:/pod/engine",
            "sys/fs/cgroup/memory",
            ("memory.limit_in_bytes", "memory.usage_in_bytes", "total_inactive_file"),
        ),
    ],
)
def test_a_containers_limit_counts_also_when_it_is_set_on_a_group_above(tmp_path, line, mount, files):
    (tmp_path / "proc/self").mkdir(parents=True)
    (tmp_path / "proc/self/cgroup").write_text(f"5:cpu:/elsewhere\n{line}\n")
    for group, limit in (("pod", 1000), ("pod/engine", "max")):
        (folder := tmp_path / mount / group).mkdir(parents=True)
        (folder / files[0]).write_text(f"{limit}\n")
        (folder / files[1]).write_text("700\n")
        (folder / "memory.stat").write_text(f"anon 500\n{files[2]} 200\n")
    assert list(cgroup_headroom(tmp_path)) == [500]
