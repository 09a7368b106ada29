"""The checker passes an honest record, and names each kind of violation that is planted in it."""

import random

import pytest

from tests.faults.checker import P, violations
from tests.faults.evidence import Evidence
from tests.faults.processes import Handover
from tests.faults.soak import FAULTS, schedule

PARTIES = (1, 2, 3, 4)


def deal(chance, name, protocol, error=0):
    """One triple, as each party hands it over."""
    a, b, items = chance.randrange(P), chance.randrange(P), dict.fromkeys(PARTIES, b"")
    for value in (a, b, a * b + error):
        noise, commitment = [chance.randrange(P) for _ in range(3)], chance.randbytes(32)
        shares = [*noise, value - sum(noise)] if protocol == "orlandi" else [value + noise[0] * x for x in PARTIES]
        for party, share in zip(PARTIES, shares, strict=True):
            rest = chance.randbytes(64) + commitment if protocol == "orlandi" else b""
            items[party] += (share % P).to_bytes(32, "little") + rest
    return [Handover(party, name, protocol, "triple", 0, items[party]) for party in PARTIES]


def honest(errors=(0, 0, 0, 0)):
    chance, protocols = random.Random(0), ("orlandi", "dgkn")
    chunks = [(name + protocol, protocol) for name in ("used-", "rest-") for protocol in protocols]
    job = {"kind": "triple", "state": "succeeded", "count": 2, "produced": 2, "error": None, "waiting_for": []}
    pool = {"kind": "triple", "available": 1, "reserved": 0, "consumed": 1}
    computation = {"name": "q", "state": "succeeded", "outputs": {"dot": 6}, "error": None, "waiting_for": []}
    return Evidence(
        handovers=[part for chunk, error in zip(chunks, errors, strict=True) for part in deal(chance, *chunk, error)],
        inventories={party: [{**pool, "protocol": protocol} for protocol in protocols] for party in PARTIES},
        jobs={party: [{**job, "protocol": protocol, "id": protocol} for protocol in protocols] for party in PARTIES},
        computations={party: [dict(computation)] for party in PARTIES},
        chunks_left=dict.fromkeys(PARTIES, 0),
        ordered=[(2, "dgkn")],
        expected={"q": {"dot": 6}},
        reports=[(1, dict(computation))],
    )


def flip(number, offset):
    def plant(evidence):
        items = bytearray(evidence.handovers[number].items)
        items[offset] ^= 1
        evidence.handovers[number] = evidence.handovers[number]._replace(items=bytes(items))

    return plant


def hand_over_again(evidence):
    evidence.handovers[8:12] = [part._replace(reservation="rest-again") for part in evidence.handovers[:4]]


def claim_everywhere(**counts):
    return lambda evidence: [pools[0].update(counts) for pools in evidence.inventories.values()]


PLANTS = {
    "an item twice": (hand_over_again, "handed_out_once"),
    "one inventory differs": (lambda e: e.inventories[3][0].update(reserved=1), "inventories_agree"),
    "all claim stock that is gone": (claim_everywhere(available=2, consumed=0), "inventories_agree"),
    "all claim more than was made": (claim_everywhere(consumed=2), "inventories_agree"),
    "stock that no inventory shows": (lambda e: e.chunks_left.update({2: 1}), "inventories_agree"),
    "a wrong orlandi product": (lambda e: setattr(e, "handovers", honest((0, 0, 1, 0)).handovers), "items_are_right"),
    "a wrong dgkn product": (lambda e: setattr(e, "handovers", honest((0, 1, 0, 0)).handovers), "items_are_right"),
    "a share off the polynomial": (flip(15, 0), "items_are_right"),
    "another commitment": (flip(9, 100), "items_are_right"),
    "a wrong result on record": (lambda e: e.computations[4][0].update(outputs={"dot": 7}), "results_are_right"),
    "a wrong result shown once": (lambda e: e.reports[0][1].update(outputs={"dot": 7}), "results_are_right"),
    "a result of a failure": (lambda e: e.reports[0][1].update(state="failed"), "results_are_right"),
    "a job that runs on": (lambda e: e.jobs[2][0].update(state="running"), "all_has_ended"),
    "a computation that waits on": (
        lambda e: e.computations[2][0].update(state="waiting", outputs=None),
        "all_has_ended",
    ),
    "a job that fell short": (lambda e: e.jobs[2][0].update(count=3), "all_has_ended"),
    "a job that vanished": (lambda e: e.ordered.append((1, "lost")), "all_has_ended"),
    "a fault taken for cheating": (lambda e: e.jobs[1][0].update(error={"code": "check_failed"}), "no_false_alarm"),
}


@pytest.mark.parametrize("name", PLANTS)
def test_the_checker_finds_a_planted_violation(name):
    evidence, (plant, promise) = honest(), PLANTS[name]
    assert violations(evidence) == {}

    plant(evidence)

    assert list(violations(evidence)) == [promise]


def test_a_seed_fixes_the_faults_and_every_kind_comes_equally_often():
    first, again, other = (list(schedule(seed, 17 * len(FAULTS), PARTIES)) for seed in (1, 1, 2))

    assert first == again != other
    assert sorted(kind for group in first for kind, _, _ in group) == sorted([*FAULTS] * 17)
