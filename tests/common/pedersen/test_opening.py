"""Open, Mul, the linear check, and the one rule of opening."""

import numpy as np
import pytest

from tests.parties import CLUSTER_ID, assert_caught, deal, lying, plus_one, run_honestly, run_parties, tampering
from tests.wiretap import kinds, recording
from triplemint.common.algebra.field import P, Vector, integers, scalar, signed, vector
from triplemint.common.mpc.session import ProtocolSession
from triplemint.common.pedersen import opening
from triplemint.common.pedersen.opening import Opener
from triplemint.common.pedersen.shared import PedersenShared, Triples

X, Y, A, B = [3, -4, 0], [5, 6, 7], [11, 12, P - 1], [21, 22, 23]
VALUES = {"x": X, "y": Y, "a": A, "b": B, "c": [a * b for a, b in zip(A, B, strict=True)], "zero": [0, 0, 0]}
DEALT = {name: deal(3, values) for name, values in VALUES.items()}


class Party(Opener):
    """An opener with its shares of `VALUES`."""

    def __init__(self, session):
        super().__init__(session)
        self.x, self.y, a, b, c, self.zero = (
            PedersenShared.of(session.party, dealt[session.party]) for dealt in DEALT.values()
        )
        self.triples = Triples(a, b, c)
        self.mask = DEALT["a"][session.party]


def cancelling(payload):
    """Errors in the last two elements whose plain sum is zero."""
    return payload[:-64] + (Vector.from_bytes(payload[-64:]) + vector([1, -1])).to_bytes()


def open_x(session):
    party = Party(session)
    return party.open(party.x)


async def test_a_product_is_opened_rightly_with_one_round_for_mul_and_one_for_open():
    async def protocol(session):
        party = Party(session)
        product = await party.mul(party.x, party.y, party.triples)
        return signed(await party.open(product + scalar(1))), party.rounds, party.check_rounds

    assert list((await run_honestly(3, protocol)).values()) == [([16, -23, 1], 2, 2)] * 3


@pytest.mark.guards("An opened value matches its commitment", "Opener._linear_check", "raise CheckFailed")
@pytest.mark.guards("An output is checked before it is returned", "Opener.open", "call check 2")
@pytest.mark.parametrize("cheater", [1, 2, 3])
@pytest.mark.parametrize("alter", [plus_one, cancelling])
async def test_a_false_share_yields_no_output(cheater, alter):
    assert_caught(await run_parties(3, open_x, {cheater: lying("open", alter)}), "opening", cheater)


@pytest.mark.parametrize("alter", [plus_one, cancelling, lambda rhos: plus_one(rhos[:32]) + rhos[32:]])
async def test_false_rhos_yield_no_output(alter):
    assert_caught(await run_parties(3, open_x, {3: lying("check", alter)}), "opening", 3)


@pytest.mark.guards("Elements and points are canonical", "session.decode", "raise malformed")
@pytest.mark.parametrize("kind", ["open", "check"])
async def test_a_share_that_is_right_only_mod_p_is_refused(kind):
    def plus_p(payload):
        return payload[:-32] + (int.from_bytes(payload[-32:], "little") + P).to_bytes(32, "little")

    assert_caught(await run_parties(3, open_x, {3: lying(kind, plus_p)}), "decoding", 3)


@pytest.mark.guards("Each opening has its own weight in the linear check")
@pytest.mark.parametrize("errors", [(1, 0), (0, 1), (1, -1)])
async def test_one_check_covers_every_opening_with_weights_of_its_own(errors):
    async def protocol(session):
        party = Party(session)
        for _ in errors:
            await party.open_masked(party.x[:1])
        await party.check()

    def cheat(session):
        for occurrence, error in enumerate(errors):
            lying("open", lambda share, e=error: (Vector.from_bytes(share) + scalar(e)).to_bytes(), occurrence)(session)

    assert_caught(await run_parties(3, protocol, {3: cheat}), "opening", 3)


@pytest.mark.guards(
    "The weights of the linear check depend on what was opened", "Opener._fold", "unbind transcript_hash"
)
async def test_the_weights_of_a_check_depend_on_what_was_opened():
    async def rhos(offset):
        async def protocol(session):
            party = Party(ProtocolSession(session.channel, CLUSTER_ID, b"fixed"))
            await party.open(party.x + scalar(offset))

        sent = []
        await run_parties(3, protocol, {2: recording(sent, 1)})
        return sent[-1].body

    assert await rhos(0) == await rhos(0) != await rhos(1)


async def test_a_check_reaches_past_the_first_block_of_commitments(monkeypatch):
    monkeypatch.setattr("triplemint.common.pedersen.commitment_state._BLOCK", 2)
    assert signed((await run_honestly(3, open_x))[1]) == X
    assert_caught(await run_parties(3, open_x, {3: lying("open", plus_one)}), "opening", 3)


@pytest.mark.guards("Earlier openings are checked before an output", "Opener.open", "call check 1")
@pytest.mark.guards(
    "Earlier openings are checked before a statistically masked one",
    "Opener.mul_and_open",
    "call check",
)
@pytest.mark.guards("Earlier openings are checked before a claim of zero", "Opener.expect_zero", "call check 1")
@pytest.mark.guards(
    "Earlier openings are checked before a claim of zero products", "Opener.expect_zero_products", "call check"
)
@pytest.mark.guards("Earlier openings are checked before a mask is opened", "Opener.open_to", "call check")
@pytest.mark.parametrize(
    "release",
    [
        pytest.param(lambda party, z: party.open(z), id="open"),
        pytest.param(lambda party, z: party.expect_zero(z, "zero", "not zero"), id="expect_zero"),
        pytest.param(lambda party, z: party.expect_zero_products(z[:0], z[:0], None, "zero", "no"), id="products"),
        pytest.param(lambda party, z: party.open_to({3: party.mask}), id="open_to"),
        pytest.param(lambda party, z: party.mul_and_open(z, z, party.triples, z), id="mul_and_open"),
    ],
)
async def test_nothing_unmasked_is_sent_after_a_false_opening(release):
    async def protocol(session):
        party = Party(session)
        await release(party, await party.mul(party.x, party.y, party.triples))

    sent = []
    assert_caught(await run_parties(3, protocol, {1: recording(sent, 3), 3: lying("open", plus_one)}), "opening", 3)
    # One check is sent, and its failure is named "opening": those were the ρ's of d and e.
    assert kinds(sent) == ["open", "check"]


async def test_a_claim_of_zero_holds_for_zeros_alone_and_sends_no_share():
    def claim(values):
        def protocol(session):
            party = Party(session)
            return party.expect_zero(party.zero + vector(values), "claim", "not zero")

        return protocol

    sent = []
    assert set((await run_parties(3, claim([0, 0, 0]), {1: recording(sent, 2)})).values()) == {None}
    assert [(message.kind, len(message.body)) for message in sent] == [("check", 64)]
    for values in ([0, 0, 1], [1, -1, 0]):
        assert_caught(await run_parties(3, claim(values)), "claim", None)


@pytest.mark.guards("A masked input is the same at all parties", "Opener.check", "call confirm")
async def test_an_input_announced_in_two_ways_stops_all_before_any_share_is_sent():
    async def protocol(session):
        party = Party(session)
        announced = await party.announce(scalar(7), dict.fromkeys(session.parties, 1))
        await party.open(party.x + announced[3])

    sent = []
    results = await run_parties(3, protocol, {1: recording(sent, 3), 3: tampering("input", plus_one, to=1)})
    assert_caught(results, "broadcast", 3)
    assert kinds(sent) == ["input", "echo"]


def open_masks(session):
    party = Party(session)
    return party.open_to({1: party.mask[:2], 2: party.mask[np.array([2])]})


async def test_a_mask_is_opened_to_its_owner_alone():
    sent = []
    results = await run_parties(3, open_masks, {1: recording(sent, 3)})
    assert [integers(result) for result in results.values()] == [A[:2], A[2:], []]
    assert sent == []


@pytest.mark.guards("A mask's shares open its commitment", "Opener.open_to", "raise mask")
@pytest.mark.parametrize("errors", [*np.eye(6, dtype=int).tolist(), [1, -1, 0, 0, 0, 0]], ids=str)
async def test_the_owner_of_a_mask_catches_a_false_share_of_its_value_or_rhos(errors):
    async def protocol(session):
        await open_masks(session)
        await session.confirm()

    cheat = tampering("mask", lambda shares: (Vector.from_bytes(shares) + vector(errors)).to_bytes(), to=1)
    assert_caught(await run_parties(3, protocol, {3: cheat}), "mask", 3)


@pytest.mark.guards("A mask's shares are checked under private weights")
async def test_errors_that_cancel_under_one_checks_weights_do_not_pass_the_next_check_of_a_mask(monkeypatch):
    seen, weighted_sum = [], opening.weighted_sum
    monkeypatch.setattr(opening, "weighted_sum", lambda sources: seen.append(sources[0][1]) or weighted_sum(sources))

    async def protocol(session):
        await Opener(ProtocolSession(session.channel, CLUSTER_ID, b"fixed")).open_to({1: DEALT["a"][session.party][:2]})
        await session.confirm()

    await run_honestly(3, protocol)
    first, second = integers(seen[0])
    errors = vector([second, -first, 0, 0, 0, 0])
    cheat = tampering("mask", lambda shares: (Vector.from_bytes(shares) + errors).to_bytes())
    assert_caught(await run_parties(3, protocol, {3: cheat}), "mask", 3)
