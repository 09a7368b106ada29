"""A worker runs a batch only with workers whose nodes gave them the same one."""

import asyncio

import pytest

from tests.offline.orlandi.batches import tiny
from tests.parties import CLUSTER_ID, network
from triplemint.common.errors import ProgramMismatch
from triplemint.common.mpc.session import ProtocolSession
from triplemint.offline.batch import Batch
from triplemint.offline.worker_messages import Assignment
from triplemint.workers import attempt

BATCH = tiny("random")
SAME = {"cluster": CLUSTER_ID.hex(), "parties": 2, "job": "j", "position": 0, "attempt": "a", "round_timeout": 5}


@pytest.mark.guards("The workers of a batch agree on its attempt, job and plan")
@pytest.mark.parametrize(
    ("other", "term"),
    [
        ({"job": "k"}, "attempt"),
        ({"position": 1}, "attempt"),
        ({"attempt": "b"}, "attempt"),
        ({"spec": BATCH.spec.model_copy(update={"security": 1})}, "job or plan"),
        ({"plan": BATCH.plan.model_copy(update={"repeat": 2})}, "job or plan"),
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


@pytest.mark.guards("The workers of a batch speak the same wire version")
async def test_workers_of_different_wire_versions_refuse_each_other():
    """Nodes compare versions, but a worker on another host can be left behind by its node's upgrade."""
    told = Assignment(party=1, **SAME, spec=BATCH.spec, plan=BATCH.plan)
    job = BATCH.spec.model_dump_json() + BATCH.plan.model_dump_json()
    other = {"wire version": "2", "attempt": "j/0/a", "job or plan": job}
    channels, node_stays = network(2, timeout=5), asyncio.get_running_loop().create_future()

    ours, theirs = await asyncio.gather(
        attempt._run(channels[1], told, Batch(told.spec, told.plan), node_stays),
        ProtocolSession.start(channels[2], CLUSTER_ID, other),
        return_exceptions=True,
    )

    assert isinstance(theirs, ProgramMismatch)
    assert "party 2 submitted another wire version than" in str(ours)
