"""Batches of the lattice generator, and blocks shrunk so that a small batch has several."""

from triplemint.offline.batch import Batch
from triplemint.offline.orlandi.lattice import planner
from triplemint.offline.plan import BatchPlan, JobSpec


def lattice_batch(count, kind="triple"):
    return Batch(JobSpec(count=count, kind=kind, generator="lattice"), BatchPlan(repeat=1, outputs=count))


def shrink_blocks(monkeypatch, items=3):
    monkeypatch.setattr(planner, "BLOCK_ITEMS", items)
