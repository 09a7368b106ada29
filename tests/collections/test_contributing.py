"""What a contributor, and a party that has seen an invitation, can and cannot do."""

import os
import sqlite3
import time

import pytest
from cryptography.exceptions import InvalidTag
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey

import triplemint as tm
from tests.collections.engines import NAME
from tests.parties import plus_one
from triplemint.common.errors import CheckFailed, Conflict, InvalidInput
from triplemint.common.field import Points, Vector, random_vector, scalar
from triplemint.online.collections import messages
from triplemint.online.collections.desk import AttemptsExhausted, CollectionClosed
from triplemint.online.collections.invitations import Invitation, InvitationExpired, InvitationInvalid, InvitationUsed
from triplemint.online.collections.messages import SEALING, Row
from triplemint.online.collections.terms import ATTEMPTS


def alter_mask(engines, party, alter):
    store = engines.store(party)
    mask = store.mask
    store.mask = lambda *place: alter(mask(*place))


def first_plus_one(items):
    return plus_one(items[:32]) + items[32:]


def steps_seen(engines):
    seen = []
    engines.lies[1] = lambda step, request, answer: seen.append(step) or answer
    return seen


async def test_a_receipt_is_signed_by_all_and_binds_the_row(orlandi):
    receipt = orlandi.submit(await orlandi.invite(), 5)
    receipt.verify()
    for change in ({"row": 1}, {"masked": plus_one(receipt.masked)}, {"signatures": receipt.signatures[:2]}):
        with pytest.raises(CheckFailed):
            receipt.model_copy(update=change).verify()


async def test_a_used_invitation_is_refused_even_after_a_restart(orlandi):
    invitation = await orlandi.invite()
    orlandi.submit(invitation, 5)
    for party in orlandi.folders:
        await orlandi.restart(party)
    with pytest.raises(InvitationUsed):
        orlandi.submit(invitation, 6)
    assert await orlandi.result() == ([5, 0, 0], [1, 0, 0])


async def test_no_later_row_is_endorsed_once_a_row_has_its_receipt(orlandi):
    """Or a party that has seen the invitation could show the later one at closing."""
    invitation = await orlandi.invite()
    orlandi.submit(invitation, 5)
    with pytest.raises(InvitationUsed):
        orlandi.caller(invitation).send(orlandi.bits(6))


async def test_an_expired_invitation_is_refused_and_can_be_renewed(orlandi, monkeypatch):
    invitation, later = await orlandi.invite(expires_in=60), time.time() + 62
    monkeypatch.setattr(time, "time", lambda: later)
    with pytest.raises(InvitationExpired):
        orlandi.submit(invitation, 5)
    assert orlandi.submit(await orlandi.invite(row=0), 5).row == 0


async def test_forged_invitations_are_refused_and_spend_nothing(orlandi):
    real, charter = await orlandi.invite(), orlandi.charter
    expires = real.ticket.expires
    forged = [
        Invitation.issue(charter, 1, expires, Ed25519PrivateKey.generate()),
        # Party 2 is not an issuer, and no issuer has a row 3.
        Invitation.issue(charter, 1, expires, orlandi.folders[2].signing_key),
        Invitation.issue(charter, 3, expires, orlandi.folders[1].signing_key),
        real.model_copy(update={"ticket": real.ticket.model_copy(update={"row": 1})}),
        real.model_copy(update={"ticket": real.ticket.model_copy(update={"expires": expires + 1})}),
        # Whoever sees a request has the ticket, and not the secret.
        real.model_copy(update={"secret": os.urandom(32)}),
    ]
    for invitation in forged:
        with pytest.raises(InvitationInvalid):
            orlandi.caller(invitation).claim(1)
    assert [orlandi.store(1).slot(charter, row).attempt for row in range(3)] == [0, 0, 0]


async def test_an_invitation_with_other_keys_or_terms_does_not_read(orlandi):
    real, charter = await orlandi.invite(), orlandi.charter
    stranger = charter.members[2].model_copy(update={"key": os.urandom(32)})
    fields = {name: getattr(charter, name) for name in type(charter).model_fields}
    other_keys = type(charter)(**fields | {"members": [*charter.members[:2], stranger]})
    reissued = Invitation.issue(other_keys, 0, real.ticket.expires, orlandi.folders[1].signing_key)
    with pytest.raises(InvitationInvalid, match="fingerprint"):
        Invitation.read(reissued.model_copy(update={"fingerprint": real.fingerprint}).text())
    weaker = type(charter)(**fields | {"terms": charter.terms.model_copy(update={"protocol": "dgkn"})})
    with pytest.raises(InvitationInvalid, match="altered"):
        Invitation.read(real.model_copy(update={"charter": weaker}).text())
    for garbled in (real.text()[:-9], "tminv1_é", "hello"):
        with pytest.raises(InvitationInvalid):
            Invitation.read(garbled)


async def test_a_request_cannot_be_altered_on_its_way(orlandi):
    contribution = orlandi.caller(await orlandi.invite())
    with pytest.raises(InvitationInvalid):
        orlandi.ask("claim", contribution.request("claim", 1).model_copy(update={"attempt": ATTEMPTS}))


async def test_no_mask_goes_to_two_callers_even_after_a_restart(engines):
    await engines.open()
    invitation = await engines.invite()
    contributor, snoop = engines.caller(invitation), engines.caller(invitation)
    agreed, grants = contributor.claim(1)
    mask = contributor.fetch_mask(1, agreed, grants)
    for party in engines.folders:
        await engines.restart(party)
        with pytest.raises(Conflict):
            engines.ask("claim", snoop.request("claim", 1), [party])
        with pytest.raises(Conflict):
            engines.ask("mask", snoop.request("mask", 1, signatures=grants), [party])
    assert contributor.fetch_mask(1, *contributor.claim(1)) == mask
    assert snoop.fetch_mask(2, *snoop.claim(2)) != mask
    with pytest.raises(Conflict):
        snoop.claim(1)


@pytest.mark.parametrize("forgotten", ["a grant", "the closing"])
async def test_a_party_whose_store_was_restored_from_a_copy_grants_nothing_more(orlandi, forgotten):
    orlandi.submit(await orlandi.invite(), 5)
    invitation, copy = await orlandi.invite(), sqlite3.connect(":memory:")
    orlandi.store(1)._db._connection.backup(copy)
    await orlandi.close() if forgotten == "the closing" else orlandi.caller(invitation).claim(1)
    copy.backup(orlandi.store(1)._db._connection)
    copy.close()
    for _ in range(2):
        await orlandi.restart(1)
        with pytest.raises(CollectionClosed):
            orlandi.ask("claim", orlandi.caller(invitation).request("claim", 1), [1])
    if forgotten == "a grant":
        assert orlandi.collections[1].get(NAME).error.code == "store_damaged"
        assert await orlandi.result() == ([5, 0, 0], [1, 0, 0])


async def test_a_contributor_that_gives_no_fingerprint_is_warned_before_anything_is_sent(orlandi):
    invitation = (await orlandi.invite()).text()
    with pytest.warns(UserWarning, match=orlandi.charter.fingerprint.hex()), pytest.raises(InvalidInput, match="value"):
        tm.submit(invitation, 1000)


async def test_no_share_is_released_without_every_party_s_grant(dgkn):
    """Otherwise one honest party's share, and the snoop's own, would give it a mask that the others gave away."""
    invitation = await dgkn.invite()
    contributor, snoop = dgkn.caller(invitation), dgkn.caller(invitation)
    theirs = dgkn.ask("claim", contributor.request("claim", 1), [3, 4])
    own = dgkn.ask("claim", snoop.request("claim", 1), [1, 2])
    for answers in (own, own | theirs):
        with pytest.raises(InvalidInput, match="granted"):
            dgkn.ask("mask", snoop.request("mask", 1, signatures=[a.signature for a in answers.values()]), [2])


async def test_a_party_that_replays_the_contributor_s_request_cannot_read_the_shares(orlandi):
    invitation = await orlandi.invite()
    contributor, snoop = orlandi.caller(invitation), orlandi.caller(invitation)
    request = contributor.request("mask", 1, signatures=contributor.claim(1)[1])
    sealed = orlandi.ask("mask", request)[2].payload
    assert orlandi.store(2).mask(orlandi.charter, 0, 1)[:32] not in sealed
    with pytest.raises(InvalidTag):
        SEALING.decrypt(sealed, snoop._sealing, messages.shares_context(contributor.caller, 1, 2))


@pytest.mark.parametrize("step", ["hello", "claim", "row", "receipt"])
async def test_nobody_can_answer_in_a_party_s_name(orlandi, step):
    def forge(taken, request, answer):
        return answer.model_copy(update={"signature": os.urandom(64)}) if taken == step else answer

    orlandi.lies[2] = forge
    with pytest.raises(CheckFailed) as caught:
        orlandi.submit(await orlandi.invite(), 5)
    assert (caught.value.check, caught.value.party) == ("signature", 2)


@pytest.mark.parametrize("payload", [b"", b"\0", bytes([ATTEMPTS + 1])])
async def test_a_party_that_names_an_attempt_which_does_not_exist_is_named(orlandi, payload):
    desk = orlandi.collections[2].desk
    orlandi.lies[2] = lambda step, request, _: desk._signed(messages.hello_statement(request.caller, payload), payload)
    with pytest.raises(CheckFailed) as caught:
        orlandi.caller(await orlandi.invite()).greet()
    assert (caught.value.check, caught.value.party) == ("decoding", 2)


async def test_nobody_on_the_way_can_hand_the_contributor_a_mask_of_its_own(dgkn):
    known = random_vector(4).to_bytes()
    contribution = dgkn.caller(await dgkn.invite())

    def swap(party):
        sealed = SEALING.encrypt(
            known, contribution._sealing.public_key(), messages.shares_context(contribution.caller, 1, party)
        )
        return lambda step, request, answer: answer.model_copy(update={"payload": sealed}) if step == "mask" else answer

    dgkn.lies = {party: swap(party) for party in dgkn.folders}
    with pytest.raises(CheckFailed):
        contribution.send(dgkn.bits(5))


async def test_a_false_share_is_noticed_before_the_value_is_sent(orlandi):
    alter_mask(orlandi, 3, first_plus_one)
    seen = steps_seen(orlandi)
    with pytest.raises(CheckFailed) as caught:
        orlandi.submit(await orlandi.invite(), 5)
    assert caught.value.check == "mask"
    assert "row" not in seen


@pytest.mark.parametrize("signs_for_it", [True, False])
async def test_a_false_share_with_a_commitment_to_match_is_noticed(orlandi, signs_for_it):
    def shifted(items):
        point = Points.from_bytes(items[96:128]) + Points.commit(scalar(1), Vector.zeros(1), Vector.zeros(1))
        return first_plus_one(items[:96]) + point.to_bytes() + items[128:]

    contribution = orlandi.caller(await orlandi.invite())
    if signs_for_it:
        alter_mask(orlandi, 1, shifted)
        with pytest.raises(CheckFailed, match="different masks"):
            contribution.claim(1)
        return

    def lie(step, request, answer):
        if step != "mask":
            return answer
        items = shifted(orlandi.store(1).mask(orlandi.charter, 0, 1))
        sealed = SEALING.encrypt(
            items, contribution._sealing.public_key(), messages.shares_context(request.caller, 1, 1)
        )
        return orlandi.collections[1].desk._signed(messages.shares_statement(request.caller, 1, sealed), sealed)

    orlandi.lies[1] = lie
    with pytest.raises(CheckFailed) as caught:
        contribution.send(orlandi.bits(5))
    assert (caught.value.check, caught.value.party) == ("mask", 1)


@pytest.mark.parametrize("alter", [first_plus_one, lambda items: b"\xff" * len(items), lambda items: items[32:]])
async def test_under_dgkn_a_false_share_is_corrected(dgkn, alter):
    alter_mask(dgkn, 1, alter)
    assert dgkn.submit(await dgkn.invite(), -5).liars == [1]
    await dgkn.restart(1)
    assert await dgkn.result() == ([-5, 0, 0], [1, 0, 0])


async def test_under_dgkn_too_many_false_shares_stop_the_contributor(dgkn):
    for party in (1, 2):
        alter_mask(dgkn, party, lambda items: random_vector(4).to_bytes())
    with pytest.raises(CheckFailed):
        dgkn.caller(await dgkn.invite()).send(dgkn.bits(5))


async def test_attempts_are_bounded_and_take_no_stock(orlandi):
    invitation, dealt = await orlandi.invite(), orlandi.dealt.copy()
    masks = set()
    for _ in range(ATTEMPTS):
        contribution = orlandi.caller(invitation)
        attempt = contribution.greet()
        masks.add(contribution.fetch_mask(attempt, *contribution.claim(attempt)).to_bytes())
    with pytest.raises(AttemptsExhausted):
        orlandi.submit(invitation, 5)
    assert (len(masks), orlandi.dealt) == (ATTEMPTS, dealt)


async def test_different_values_to_different_parties_spoil_only_that_row(engines):
    await engines.open()
    cheat = engines.caller(await engines.invite())
    mask = cheat.fetch_mask(1, *cheat.claim(1))
    one, other = ((engines.bits(value) - mask).to_bytes() for value in (1, 2))
    answers = engines.ask("row", cheat.request("row", 1, one), [1])
    answers |= engines.ask("row", cheat.request("row", 1, other), list(engines.folders)[1:])
    with pytest.raises(Conflict):
        engines.ask("row", cheat.request("row", 1, other), [1])
    for party, masked in ((1, one), (2, other)):
        with pytest.raises(InvalidInput, match="endorsed"):
            engines.ask(
                "receipt", cheat.request("receipt", 1, masked, [a.signature for a in answers.values()]), [party]
            )
    engines.submit(await engines.invite(), 7)
    assert await engines.result() == ([0, 7, 0], [0, 1, 0])


async def test_a_row_that_is_not_field_elements_or_not_the_caller_s_is_refused(orlandi):
    invitation = await orlandi.invite()
    cheat = orlandi.caller(invitation)
    cheat.claim(1)
    for payload in (b"\xff" * 128, bytes(96), bytes(129), b""):
        with pytest.raises(InvalidInput, match="elements"):
            orlandi.ask("row", cheat.request("row", 1, payload))
    with pytest.raises(Conflict):
        orlandi.caller(invitation).endorse(1, Vector.zeros(4))


async def test_a_row_gets_no_receipt_once_a_later_one_is_endorsed(orlandi):
    """Or a party that has seen the invitation could hold back a later row, and replace this one at closing."""
    invitation = await orlandi.invite()
    contributor = orlandi.caller(invitation)
    row = contributor.send(orlandi.bits(5))
    orlandi.caller(invitation).send(orlandi.bits(0))
    with pytest.raises(Conflict):
        contributor.complete(row)


async def test_after_closing_no_row_is_taken_and_a_lost_receipt_can_be_fetched_again(orlandi):
    invitation, late = await orlandi.invite(), orlandi.caller(await orlandi.invite())
    receipt, unfinished = orlandi.submit(invitation, 5), late.send(orlandi.bits(1))
    row: Row = orlandi.store(1).rows(orlandi.charter)[0]
    await orlandi.close()
    with pytest.raises(CollectionClosed):
        late.complete(unfinished)
    assert orlandi.caller(invitation).complete(row).signatures == receipt.signatures
    assert orlandi.collections[1].get(NAME).rows == 1
