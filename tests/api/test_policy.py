import contextlib
import os
import time

import pytest

from tests.api.nodes import Nodes
from triplemint.common.errors import InvalidInput, Refused
from triplemint.common.party.folder import PartyFolder
from triplemint.common.party.settings import check_variables
from triplemint.common.stock import StockSpec
from triplemint.local_cluster import LocalCluster
from triplemint.online.engine.computations import Engine
from triplemint.online.engine.submission import Submission

SPEC_RULES = [
    ({"allowed_protocols": ["orlandi"]}, {"protocol": "paillier"}),
    ({"min_security": 40}, {"security": 39}),
    ({"allow_insecure": False}, {"insecure": True}),
]


def adopt(nodes, party, **policy):
    nodes.folders[party] = nodes.folders[party].reconfigure(**policy)
    nodes.restart(party)
    nodes.settle()


def refusal(nodes, party, count, **spec):
    """The party and the rule that refuse an order, as the party that placed it sees them."""
    error = nodes[party].jobs.get(nodes.order(party, count=count, kind="random", **spec).id).error
    return error and (error.party, error.rule)


@pytest.mark.parametrize(("policy", "spec"), [*SPEC_RULES, ({"stock_cap": 4}, {})])
def test_a_rule_refuses_own_and_peers_jobs_naming_the_party_and_the_rule(nodes, policy, spec):
    (rule,) = policy
    assert refusal(nodes, 1, 1, **spec) is None
    adopt(nodes, 2, **policy)
    words = rf"party 2 \(party2\) refuses this by its rule {rule}"

    with pytest.raises(Refused, match=words):
        nodes.order(2, count=4, kind="random", **spec)
    job = nodes.order(1, count=4, kind="random", **spec)

    for node in nodes:
        error = node.jobs.get(job.id).error
        assert (error.code, error.party, error.rule) == ("refused", 2, rule)
        assert error.detail.startswith(f"party 2 (party2) refuses this by its rule {rule}")
    assert refusal(nodes, 1, 3) is None


@pytest.mark.parametrize(("policy", "options"), SPEC_RULES)
def test_a_rule_on_protocol_or_security_refuses_the_partys_own_computations_and_reservations(nodes, policy, options):
    adopt(nodes, 2, **policy)
    engine = Engine(nodes.folders[2])

    with contextlib.closing(engine._results), pytest.raises(Refused, match=next(iter(policy))):
        engine.submit(
            "q3", Submission(**dict.fromkeys(Submission.__dataclass_fields__) | {"spec": StockSpec(**options)})
        )
    with pytest.raises(Refused, match=next(iter(policy))):
        nodes.reserve("q3", (2,), needs={"random": 1}, **options)


@pytest.mark.parametrize(
    ("options", "rule"), [({"security": 39}, "min_security"), ({"insecure": True}, "allow_insecure")]
)
def test_by_default_a_party_refuses_weak_levels_from_itself_and_from_a_peer(tmp_path, options, rule):
    with contextlib.closing(Nodes(LocalCluster.prepare(tmp_path, 2).folders.values())) as nodes:
        adopt(nodes, 1, min_security=1, allow_insecure=True)

        assert refusal(nodes, 1, 1, **options) == (2, rule)
        with pytest.raises(Refused, match=rule):
            nodes.reserve("q3", (2,), needs={"random": 1}, **options)
        assert refusal(nodes, 1, 1) is None


def test_each_peer_has_a_quota_of_its_own_for_a_day_which_outlasts_a_restart(nodes, monkeypatch):
    adopt(nodes, 2, peer_quota=10, peer_quotas={"party3": 3})
    nodes.stock("random", 6)
    nodes.restart(2)

    assert refusal(nodes, 1, 5) == (2, "peer_quota")
    open_order = nodes.order(1, count=4, kind="random")
    assert refusal(nodes, 1, 1) == (2, "peer_quota")
    assert [refusal(nodes, 3, count) for count in (4, 3)] == [(2, "peer_quotas"), None]
    assert refusal(nodes, 2, 1000) is None

    nodes[1].jobs.cancel(open_order.id)
    nodes.settle()
    assert refusal(nodes, 1, 4) is None
    tomorrow = time.time() + 86_401
    monkeypatch.setattr(time, "time", lambda: tomorrow)
    assert [refusal(nodes, 1, count) for count in (7, 6)] == [(2, "peer_quota"), None]


def test_the_cap_counts_all_pools_and_orders_and_spending_makes_room(nodes):
    adopt(nodes, 3, stock_cap=10)
    nodes.stock("bit", 4)
    assert [refusal(nodes, 1, count) for count in (6, 1)] == [None, (3, "stock_cap")]

    nodes.reserve("q3", needs={"bit": 1})

    assert refusal(nodes, 1, 1) is None


def test_a_quota_for_a_party_that_is_no_peer_is_refused(nodes):
    with pytest.raises(InvalidInput, match='"patry3", which is no peer'):
        adopt(nodes, 2, peer_quotas={"patry3": 0})


def test_variables_set_a_policy_and_a_misspelt_one_is_refused_by_name(nodes, monkeypatch):
    path = nodes.folders[1].path
    variables = {
        "TRIPLEMINT_ALLOWED_PROTOCOLS": "orlandi, dgkn",
        "TRIPLEMINT_PEER_QUOTAS": "party2=5,party3=0",
        "TRIPLEMINT_TOKEN": "t",
        "TRIPLEMINT_BIN": "a script's own",
    }
    monkeypatch.setattr(os, "environ", variables)
    settings = PartyFolder(path).settings
    assert (settings.allowed_protocols, settings.peer_quotas) == (["orlandi", "dgkn"], {"party2": 5, "party3": 0})
    assert check_variables() == ["TRIPLEMINT_BIN"]

    variables["TRIPLEMINT_MIN_SECURTY"] = "60"
    with pytest.raises(InvalidInput, match=r"TRIPLEMINT_MIN_SECURTY is not a setting.*TRIPLEMINT_MIN_SECURITY"):
        PartyFolder(path)
