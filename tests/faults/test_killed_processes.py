"""`kill -9` of a real node, worker or engine at each of its steps, and then the checker's verdict."""

import itertools
import signal
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import partial

import pytest

from tests.faults.checker import violations
from tests.faults.evidence import gather
from tests.faults.rig import rigged
from tests.faults.steps import die_at
from tests.faults.workload import Workload
from triplemint.common.errors import Unavailable

pytestmark = pytest.mark.soak

VICTIMS = [(1, "node"), (2, "node"), (2, "worker"), (2, "engine")]


def work(workload, role, name):
    """Of a job and a computation, what the process takes part in."""
    with suppress(Unavailable):
        if role != "engine":
            assert workload.run_job("orlandi", "random", 3, 1)
        if role != "worker":
            workload.run_computation("orlandi", name, [3], [-4])


def kill_at_each_step(rig, workload, victim, stride):
    trigger = rig.path / f"armed-{victim[1]}{victim[0]}"
    for number in itertools.count(1 + stride // 2, stride):
        rig.kill(*victim)
        rig.start(*victim, partial(die_at, number, trigger))
        rig.start_all()
        trigger.touch()
        died = False
        with ThreadPoolExecutor(1) as pool:
            working = pool.submit(work, workload, victim[1], f"{victim[1]}{victim[0]}-{number}")
            while True:
                with suppress(TimeoutError):
                    working.result(0.05)
                if done := working.done():
                    # A worker's last steps come after its job has ended, and its death takes a moment to show.
                    time.sleep(0.2)
                    trigger.unlink()
                    time.sleep(0.2)
                if rig.processes[victim].exit_code is not None:
                    assert rig.processes[victim].exit_code == -signal.SIGKILL
                    died = True
                    rig.kill(*victim)
                    rig.start(*victim)
                if done:
                    break
        if not died:
            break
    return (number - 1) // stride


@pytest.mark.parametrize("stride", [16, pytest.param(1, marks=pytest.mark.exhaustive)])
@pytest.mark.timeout(3600)
def test_a_process_that_is_killed_at_any_step_breaks_no_promise(tmp_path, stride):
    with rigged(tmp_path, 2, round_timeout=60) as rig:
        rig.start_all()
        workload = Workload(rig.clients, 0, timeout=60)
        assert workload.run_job("orlandi", "triple", 200 // stride + 8, 1)
        assert workload.run_job("orlandi", "random", 1000, 1)

        kills = {victim: kill_at_each_step(rig, workload, victim, stride) for victim in VICTIMS}

        rig.kill_all()
        rig.start_all()
        assert workload.run_computation("orlandi", "last", [5], [6])
        assert violations(gather(rig, workload)) == {}
    print(f"kills: {kills}")
    assert min(kills.values()) >= 16 // stride
