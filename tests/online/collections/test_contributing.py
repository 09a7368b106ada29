"""What a contributor, and a party that has seen an invitation, can and cannot do."""

import os
import shutil
import sqlite3
import time

import pytest
from cryptography.exceptions import InvalidTag
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey
from cryptography.hazmat.primitives.asymmetric.x25519 import X25519PublicKey

from tests.online.collections.engines import NAME
from tests.parties import plus_one
from triplemint.common.algebra.field import Vector, integers
from triplemint.common.errors import CheckFailed, Conflict, InvalidInput
from triplemint.online.collections import messages
from triplemint.online.collections.invitations import Invitation, InvitationExpired, InvitationInvalid, InvitationUsed
from triplemint.online.collections.masks import derive_seed, expand_part, part_digest
from triplemint.online.collections.messages import SEALING, Row
from triplemint.online.collections.submission_handler import AttemptsExhausted, CollectionClosed
from triplemint.online.collections.terms import ATTEMPTS


def send_seed(engines, party, seed):
    """The party signs and sends this in place of its seed."""

    def lie(step, request, answer):
        if step != "mask":
            return answer
        caller, attempt = request.caller, request.attempt
        key = X25519PublicKey.from_public_bytes(caller.sealing_key)
        sealed = SEALING.encrypt(seed, key, messages.seed_context(caller, attempt, party))
        return engines.collections[party].handler._signed(messages.seed_statement(caller, attempt, sealed), sealed)

    engines.lies[party] = lie


def steps_seen(engines):
    seen = []
    engines.lies[1] = lambda step, request, answer: seen.append(step) or answer
    return seen


@pytest.mark.guards("A receipt is signed by all parties", "Receipt.verify", "raise signature")
async def test_a_receipt_is_signed_by_all_and_binds_the_row(orlandi):
    receipt = orlandi.submit(await orlandi.invite(), 5)
    receipt.verify()
    for change in (
        {"row": 1},
        {"masked": plus_one(receipt.masked)},
        {"signatures": receipt.signatures[:2]},
        {"parts": receipt.parts[::-1]},
    ):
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


@pytest.mark.guards("A filled row accepts no other value", "SubmissionHandler.answer", "raise InvitationUsed 2")
async def test_no_later_row_is_endorsed_once_a_row_has_its_receipt(orlandi):
    """Or a party that has seen the invitation could show the later one at closing."""
    invitation = await orlandi.invite()
    orlandi.submit(invitation, 5)
    with pytest.raises(InvitationUsed):
        orlandi.contribution(invitation).send(orlandi.bits(6))


@pytest.mark.guards("An expired invitation is refused", "SubmissionHandler.answer", "call require_fresh")
async def test_an_expired_invitation_is_refused_and_can_be_renewed(orlandi, monkeypatch):
    invitation, later = await orlandi.invite(expires_in=60), time.time() + 62
    monkeypatch.setattr(time, "time", lambda: later)
    with pytest.raises(InvitationExpired):
        orlandi.submit(invitation, 5)
    assert orlandi.submit(await orlandi.invite(row=0), 5).row == 0


@pytest.mark.guards(
    "An invitation's ticket is signed by its issuer", "SubmissionHandler._authenticate", "true issued_under"
)
@pytest.mark.guards(
    "A contributor's keys are signed with the invitation's key", "SubmissionHandler._authenticate", "true is_signed 1"
)
async def test_forged_invitations_are_refused_and_spend_nothing(orlandi):
    real, manifest = await orlandi.invite(), orlandi.manifest
    expires = real.ticket.expires
    forged = [
        Invitation.issue(manifest, 1, expires, Ed25519PrivateKey.generate()),
        # Party 2 is not an issuer, and no issuer has a row 3.
        Invitation.issue(manifest, 1, expires, orlandi.folders[2].signing_key),
        Invitation.issue(manifest, 3, expires, orlandi.folders[1].signing_key),
        real.model_copy(update={"ticket": real.ticket.model_copy(update={"row": 1})}),
        real.model_copy(update={"ticket": real.ticket.model_copy(update={"expires": expires + 1})}),
        # Whoever sees a request has the ticket, and not the secret.
        real.model_copy(update={"secret": os.urandom(32)}),
    ]
    for invitation in forged:
        with pytest.raises(InvitationInvalid):
            orlandi.contribution(invitation).fetch_mask(1)
    assert [orlandi.store(1).slot(manifest, row).attempt for row in range(3)] == [0, 0, 0]


@pytest.mark.guards("An invitation's keys match its fingerprint", "Invitation.read", "false fingerprint")
@pytest.mark.guards(
    "An invitation's terms match its issuer's signature",
    "Invitation.read",
    "true issued_under",
)
async def test_an_invitation_with_other_keys_or_terms_does_not_read(orlandi):
    real, manifest = await orlandi.invite(), orlandi.manifest
    stranger = manifest.members[2].model_copy(update={"key": os.urandom(32)})
    fields = {name: getattr(manifest, name) for name in type(manifest).model_fields}
    other_keys = type(manifest)(**fields | {"members": [*manifest.members[:2], stranger]})
    reissued = Invitation.issue(other_keys, 0, real.ticket.expires, orlandi.folders[1].signing_key)
    with pytest.raises(InvitationInvalid, match="fingerprint"):
        Invitation.read(reissued.model_copy(update={"fingerprint": real.fingerprint}).text())
    weaker = type(manifest)(**fields | {"terms": manifest.terms.model_copy(update={"protocol": "dgkn"})})
    with pytest.raises(InvitationInvalid, match="altered"):
        Invitation.read(real.model_copy(update={"charter": weaker}).text())
    for garbled in (real.text()[:-9], "tminv1_é", "hello"):
        with pytest.raises(InvitationInvalid):
            Invitation.read(garbled)


@pytest.mark.guards(
    "A contributor's request is signed with its keys", "SubmissionHandler._authenticate", "true is_signed 2"
)
async def test_a_request_cannot_be_altered_on_its_way(orlandi):
    contribution = orlandi.contribution(await orlandi.invite())
    with pytest.raises(InvitationInvalid):
        orlandi.ask("mask", contribution.request("mask", 1).model_copy(update={"attempt": ATTEMPTS}))


@pytest.mark.guards(
    "An attempt is granted to one set of contributor keys", "SubmissionHandler._release_seed", "call _require_granted"
)
async def test_an_attempt_goes_to_one_set_of_keys_even_after_a_restart(engines):
    await engines.open()
    invitation = await engines.invite()
    contributor, snoop = engines.contribution(invitation), engines.contribution(invitation)
    mask = contributor.fetch_mask(1)
    for party in engines.folders:
        await engines.restart(party)
        with pytest.raises(Conflict):
            engines.ask("mask", snoop.request("mask", 1), [party])
    assert contributor.fetch_mask(1) == mask
    assert snoop.fetch_mask(2)[0] != mask[0]
    with pytest.raises(Conflict):
        snoop.fetch_mask(1)


@pytest.mark.guards("A row's mask depends on the contributor's keys", "masks.derive_seed", "unbind keys_id")
async def test_no_mask_goes_to_two_sets_of_keys_even_if_every_party_is_rolled_back(engines, tmp_path):
    async def copy_folders(source, target):
        for party in engines.folders:
            await engines.stop(party)
        shutil.rmtree(target, ignore_errors=True)
        shutil.copytree(source, target)
        for party in engines.folders:
            await engines.restart(party)

    await engines.open()
    invitation = await engines.invite()
    await copy_folders(tmp_path / "cluster", tmp_path / "snapshot")
    first = engines.submit(invitation, 5)
    await copy_folders(tmp_path / "snapshot", tmp_path / "cluster")
    second = engines.submit(invitation, 5)

    # Each is the same bits less a mask.
    assert first.attempt == second.attempt
    assert 0 not in integers(Vector.from_bytes(first.masked) - Vector.from_bytes(second.masked))
    assert await engines.result() == ([5, 0, 0], [1, 0, 0])


@pytest.mark.guards("A store that was rolled back accepts no rows", "CollectionStore.__init__", "call stop_all")
@pytest.mark.parametrize("forgotten", ["a grant", "the closing"])
async def test_a_party_whose_store_was_restored_from_a_copy_grants_nothing_more(orlandi, forgotten):
    orlandi.submit(await orlandi.invite(), 5)
    invitation, copy = await orlandi.invite(), sqlite3.connect(":memory:")
    orlandi.store(1)._db._connection.backup(copy)
    await orlandi.close() if forgotten == "the closing" else orlandi.contribution(invitation).fetch_mask(1)
    copy.backup(orlandi.store(1)._db._connection)
    copy.close()
    for _ in range(2):
        await orlandi.restart(1)
        with pytest.raises(CollectionClosed):
            orlandi.ask("mask", orlandi.contribution(invitation).request("mask", 1), [1])
    if forgotten == "a grant":
        assert orlandi.collections[1].get(NAME).error.code == "store_damaged"
        assert await orlandi.result() == ([5, 0, 0], [1, 0, 0])


async def test_a_party_that_replays_the_contributor_s_request_cannot_read_the_seed(orlandi):
    invitation = await orlandi.invite()
    contributor, snoop = orlandi.contribution(invitation), orlandi.contribution(invitation)
    sealed = orlandi.ask("mask", contributor.request("mask", 1))[2].payload
    assert derive_seed(orlandi.store(2).mask_key(orlandi.manifest), contributor.keys.id, 1) not in sealed
    with pytest.raises(InvalidTag):
        SEALING.decrypt(sealed, snoop._sealing, messages.seed_context(contributor.keys, 1, 2))


@pytest.mark.guards("An answer to a contributor is signed by its party", "Manifest.verify", "raise signature")
@pytest.mark.parametrize("step", ["hello", "mask", "row", "receipt"])
async def test_nobody_can_answer_in_a_party_s_name(orlandi, step):
    def forge(taken, request, answer):
        return answer.model_copy(update={"signature": os.urandom(64)}) if taken == step else answer

    orlandi.lies[2] = forge
    with pytest.raises(CheckFailed) as caught:
        orlandi.submit(await orlandi.invite(), 5)
    assert (caught.value.check, caught.value.party) == ("signature", 2)


@pytest.mark.guards(
    "The attempt that a party offers a contributor is in range", "Contribution.choose_attempt", "raise decoding"
)
@pytest.mark.parametrize("payload", [b"", b"\0", bytes([ATTEMPTS + 1])])
async def test_a_party_that_names_an_attempt_which_does_not_exist_is_named(orlandi, payload):
    handler = orlandi.collections[2].handler
    orlandi.lies[2] = lambda step, request, _: handler._signed(
        messages.hello_statement(request.caller, payload), payload
    )
    with pytest.raises(CheckFailed) as caught:
        orlandi.contribution(await orlandi.invite()).choose_attempt()
    assert (caught.value.check, caught.value.party) == ("decoding", 2)


@pytest.mark.guards("A mask's seed is signed by its party", "Contribution._read_seed", "call verify")
async def test_nobody_on_the_way_can_hand_the_contributor_a_mask_of_its_own(dgkn):
    contribution = dgkn.contribution(await dgkn.invite())

    def swap(party):
        context = messages.seed_context(contribution.keys, 1, party)
        sealed = SEALING.encrypt(bytes(32), contribution._sealing.public_key(), context)
        return lambda step, request, answer: answer.model_copy(update={"payload": sealed})

    dgkn.lies = {party: swap(party) for party in dgkn.folders}
    with pytest.raises(CheckFailed):
        contribution.fetch_mask(1)


@pytest.mark.guards("A contributor aborts if a seed does not decrypt", "Contribution._read_seed", "raise mask")
@pytest.mark.parametrize("seed", [b"", bytes(64)])
async def test_a_party_whose_seed_cannot_be_read_is_named_before_the_value_is_sent(orlandi, seed):
    send_seed(orlandi, 3, seed)
    seen = steps_seen(orlandi)
    with pytest.raises(CheckFailed) as caught:
        orlandi.submit(await orlandi.invite(), 5)
    assert (caught.value.check, caught.value.party) == ("mask", 3)
    assert "row" not in seen


@pytest.mark.guards("An endorsed row names the keys that sent it", "SubmissionHandler._endorse", "false request")
@pytest.mark.guards(
    "An endorsed row names this party's part of the mask", "SubmissionHandler._endorse", "false part_digest"
)
@pytest.mark.parametrize("false", ["digest", "caller"])
async def test_a_contributor_cannot_make_an_honest_party_fail_the_closing(engines, false):
    await engines.open()
    cheat = engines.contribution(await engines.invite())
    mask, parts = cheat.fetch_mask(1)
    caller = cheat.keys.id
    if false == "digest":
        parts[1] = bytes(32)
    else:
        seed, caller = derive_seed(engines.store(2).mask_key(engines.manifest), caller, 1), os.urandom(32)
        parts[1] = part_digest(caller, 2, expand_part(engines.manifest, seed).commit().to_bytes())
    row = Row(row=0, attempt=1, masked=(engines.bits(5) - mask).to_bytes(), caller=caller, parts=parts)
    with pytest.raises(InvalidInput, match="another mask"):
        engines.ask("row", cheat.request("row", 1, row.body(engines.manifest)), [2])


async def test_attempts_are_bounded_and_take_no_stock(orlandi):
    invitation, dealt = await orlandi.invite(), orlandi.dealt.copy()
    masks = set()
    for _ in range(ATTEMPTS):
        contribution = orlandi.contribution(invitation)
        attempt = contribution.choose_attempt()
        masks.add(contribution.fetch_mask(attempt)[0].to_bytes())
    with pytest.raises(AttemptsExhausted):
        orlandi.submit(invitation, 5)
    assert (len(masks), orlandi.dealt) == (ATTEMPTS, dealt)


@pytest.mark.guards("A party endorses only one row per attempt", "SubmissionHandler._endorse", "raise Conflict")
@pytest.mark.guards("A receipt needs all n endorsements", "SubmissionHandler._accept_row", "raise InvalidInput")
async def test_different_values_to_different_parties_spoil_only_that_row(engines):
    await engines.open()
    cheat = engines.contribution(await engines.invite())
    mask, parts = cheat.fetch_mask(1)
    one, other = (b"".join([(engines.bits(value) - mask).to_bytes(), cheat.keys.id, *parts]) for value in (1, 2))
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


@pytest.mark.guards(
    "A contributed row consists of field elements", "submission_handler._parse_row", "raise InvalidInput"
)
@pytest.mark.guards(
    "Only the keys that were granted an attempt can send its row", "SubmissionHandler._endorse", "call _require_granted"
)
async def test_a_row_that_is_not_field_elements_or_is_from_other_keys_is_refused(orlandi):
    invitation = await orlandi.invite()
    cheat = orlandi.contribution(invitation)
    rest = b"".join([cheat.keys.id, *cheat.fetch_mask(1)[1]])
    for payload in (b"\xff" * 128 + rest, bytes(96) + rest, bytes(128) + rest + b"x", b""):
        with pytest.raises(InvalidInput, match="elements"):
            orlandi.ask("row", cheat.request("row", 1, payload))
    with pytest.raises(Conflict):
        orlandi.contribution(invitation).endorse(1, Vector.zeros(4), [bytes(32)] * 3)


@pytest.mark.guards("Only the latest endorsed row gets a receipt", "SubmissionHandler._accept_row", "raise _overtaken")
async def test_a_row_gets_no_receipt_once_a_later_one_is_endorsed(orlandi):
    """Or a party that has seen the invitation could hold back a later row, and replace this one at closing."""
    invitation = await orlandi.invite()
    contributor = orlandi.contribution(invitation)
    row = contributor.send(orlandi.bits(5))
    orlandi.contribution(invitation).send(orlandi.bits(0))
    with pytest.raises(Conflict):
        contributor.complete(row)


@pytest.mark.guards(
    "A collection that is not open accepts no row",
    "SubmissionHandler.answer",
    "raise CollectionClosed 2",
)
async def test_after_closing_no_row_is_taken_and_a_lost_receipt_can_be_fetched_again(orlandi):
    invitation, late = await orlandi.invite(), orlandi.contribution(await orlandi.invite())
    receipt, unfinished = orlandi.submit(invitation, 5), late.send(orlandi.bits(1))
    row: Row = orlandi.store(1).rows(orlandi.manifest)[0]
    await orlandi.close()
    with pytest.raises(CollectionClosed):
        late.complete(unfinished)
    assert orlandi.contribution(invitation).complete(row).signatures == receipt.signatures
    assert orlandi.collections[1].get(NAME).rows == 1
