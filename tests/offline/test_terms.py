"""A worker runs a batch only with workers whose nodes gave them the same one."""

import asyncio

import pytest

from tests.offline.batches import tiny
from tests.parties import CLUSTER_ID, network
from triplemint.common.errors import ProgramMismatch
from triplemint.offline.batch import Batch
from triplemint.offline.lease import Assignment
from triplemint.workers import attempt

BATCH = tiny("random")
SAME = {"cluster": CLUSTER_ID.hex(), "parties": 2, "job": "j", "position": 0, "attempt": "a", "round_timeout": 5}


@pytest.mark.parametrize(
    ("other", "term"),
    [
        ({"job": "k"}, "attempt"),
        ({"position": 1}, "attempt"),
        ({"attempt": "b"}, "attempt"),
        ({"spec": BATCH.spec.model_copy(update={"security": 1})}, "job"),
        ({"plan": BATCH.plan.model_copy(update={"repeat": 2})}, "plan"),
    ],
)
async def test_workers_that_were_told_different_things_make_nothing(other, term):
    def work(channel, changes):
        told = Assignment(party=channel.party, **SAME | {"spec": BATCH.spec, "plan": BATCH.plan} | changes)
        node_stays = asyncio.get_running_loop().create_future()
        return attempt._run(channel, told, Batch(told.spec, told.plan), node_stays)

    channels = network(2, timeout=5)
    first, _ = await asyncio.gather(work(channels[1], {}), work(channels[2], other), return_exceptions=True)
    assert isinstance(first, ProgramMismatch)
    assert f"party 2 submitted another {term} than" in str(first)
