"""What a node does differently for stock that is not orlandi's. The fixture has three parties."""

import os

import pytest

from triplemint.api.orders import TopUp
from triplemint.common.errors import InvalidInput
from triplemint.offline.plan import JobSpec


def shares(count):
    return {party: os.urandom(96 * count) for party in (1, 2, 3)}


def test_unauthenticated_shares_are_committed_and_handed_over_at_their_own_width(nodes):
    _, items = nodes.store(nodes.order(count=1500, protocol="paillier"), items=shares(1500))
    nodes.settle()

    for name, start, stop in (("first", 0, 1000), ("second", 1000, 1500)):
        nodes.reserve(name, protocol="paillier", needs={"triple": stop - start})
        assert nodes[2].reservations.take(name, "triple", 0) == items[2][96 * start : 96 * stop]


def test_a_lost_batch_that_had_no_coin_is_no_incident(nodes):
    job = nodes.order(count=2, protocol="paillier")
    nodes.store(job, at=(1, 2), items=shares(2))

    nodes.settle()

    assert [node.stock.positions(job.id) for node in nodes] == [set()] * 3
    assert nodes[1].incidents.latest(9) == []
    assert nodes[1].jobs.get(job.id).active


async def test_three_parties_are_refused_dgkn_in_every_request(nodes):
    refused = pytest.raises(InvalidInput, match=r"dgkn needs at least 4 parties.*use orlandi")
    spec = JobSpec(count=1, protocol="dgkn")
    with refused:
        await nodes[1].orders.order(spec, None)
    with refused:
        await nodes[1].orders.plan(spec)
    with refused:
        await nodes[1].orders.top_up(TopUp(protocol="dgkn", needs={}))
    with refused:
        nodes.reserve("r", protocol="dgkn", needs={})
    assert not nodes[1].jobs.active
