"""SOAK_SEED and SOAK_FAULTS set the full run. With `pytest -s`, it shows each fault and ends with its figures."""

import os
import time
from collections import Counter

import pytest

from tests.faults.checker import FALSE_ALARMS, count_items, violations, whole_chunks
from tests.faults.evidence import gather
from tests.faults.rig import rigged
from tests.faults.soak import FAULTS, FAULTS_PER_FLOOR, soak
from tests.faults.workload import Workload

pytestmark = pytest.mark.soak

SETTINGS = {"round_timeout": 60, "relay_delay": 5, "linger_timeout": 30, "incident_limit": 1000, "generator": "lattice"}


def survive(path, seed, count):
    began = time.monotonic()
    with rigged(path, 4, with_redis=True, **SETTINGS) as rig:
        rig.start_all()
        with Workload(rig.clients, seed, timeout=30).running() as workload:
            faults = soak(rig, workload, seed, count)
        evidence = gather(rig, workload)
        logs = rig.logs()

    checked = Counter()
    for (_, protocol, kind, _), parts in whole_chunks(evidence).items():
        checked[protocol, kind] += count_items(parts[0])
    figures = {"faults": faults, "succeeded": workload.successes, "errors": workload.errors, "items checked": checked}
    print(f"seed {seed}, {faults.total()} faults, {time.monotonic() - began:.0f} s")
    for title, counts in figures.items():
        print(f"{title}:", *(f"\n  {number:>9,}  {name}" for name, number in sorted(counts.items())))

    assert violations(evidence) == {}
    assert not FALSE_ALARMS & workload.errors.keys()
    assert faults.total() == count
    assert min(workload.successes[lane] for lane in workload.lanes) > count // FAULTS_PER_FLOOR
    assert checked["orlandi", "triple"] and checked["dgkn", "triple"]
    assert {job["generator"] for job in evidence.jobs[1] if job["produced"]} >= {"paillier", "lattice"}
    # Celery logs a traceback of its own when it loses Redis, and so may uvloop when a link is cut as it reads.
    for name, log in logs.items():
        assert "worker" in name or log.count("Traceback") <= log.count("Fatal error on SSL protocol"), name


@pytest.mark.timeout(900)
def test_a_cluster_keeps_its_promises_through_one_fault_of_each_kind(tmp_path):
    survive(tmp_path, 0, len(FAULTS))


@pytest.mark.exhaustive
@pytest.mark.timeout(0)
def test_a_cluster_keeps_its_promises_through_hundreds_of_faults(tmp_path):
    survive(tmp_path, int(os.environ.get("SOAK_SEED", "1")), int(os.environ.get("SOAK_FAULTS", "204")))
