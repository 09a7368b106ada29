"""Opening, closing and reading a collection, with parties and contributors that cheat."""

import asyncio
from fractions import Fraction

import pytest

import triplemint as tm
from tests.online.collections.engines import NAME, reveal
from tests.parties import plus_one
from triplemint.common.algebra.field import P, Vector, derived_vector, scalar, vector
from triplemint.common.algebra.shamir import interpolate
from triplemint.common.errors import CheckFailed, Conflict, InvalidInput, NotFound, Refused
from triplemint.common.mpc.session import ProtocolSession
from triplemint.common.pedersen.commitments import Shares
from triplemint.online.backends import reblinding, resharing
from triplemint.online.collections import closing, coordination, masks
from triplemint.online.collections.invitations import InvitationUsed
from triplemint.online.collections.schemas import InviteRequest, OpenRequest
from triplemint.online.collections.store import Slot
from triplemint.online.collections.submission_handler import CollectionClosed
from triplemint.online.collections.terms import ATTEMPTS

INT4 = {"type": "int", "bits": 4}


def alter_rows(engines, party, alter):
    store = engines.store(party)
    rows = store.rows
    store.rows = lambda manifest: alter(rows(manifest))


@pytest.mark.parametrize(
    ("engines", "dtype", "values"),
    [
        ("orlandi", tm.Int(4), [-8, 7]),
        ("orlandi", tm.Int(1), [-1, 0]),
        ("orlandi", tm.Field, [-3, 9]),
        ("dgkn", tm.Bit, [1, 0]),
        ("dgkn", tm.Fixed(6, 2), [-7.75, 0.25]),
    ],
    indirect=["engines"],
)
async def test_a_program_reads_what_was_sent_as_a_simulation_does(engines, dtype, values):
    await engines.open(dtype=dtype)
    invitations = [await engines.invite() for _ in range(3)]
    engines.submit(invitations[2], values[1])
    engines.submit(invitations[0], values[0])
    expected = [values[0], 0, values[1]], [1, 0, 1]
    assert await engines.result() == expected
    simulated = tm.simulate(reveal, {NAME: [values[0], None, values[1]]}, params={"max_rows": 3, "dtype": dtype})
    assert (simulated["values"], simulated["valid"]) == expected


@pytest.mark.soak
async def test_an_empty_collection_closes(engines):
    await engines.open()
    assert await engines.result() == ([0, 0, 0], [0, 0, 0])


async def test_a_collection_takes_the_stock_that_it_says(orlandi):
    assert not orlandi.dealt
    assert orlandi.collections[1].get(NAME).needs == {"triple": 12}
    orlandi.submit(await orlandi.invite(), 1)
    assert (await orlandi.close())[1].needs == {}
    assert orlandi.dealt == {"triple": 4}


@pytest.mark.guards("A contributed row counts only if it consists of bits", "closing.screen", "false closing_needs")
async def test_non_bits_spoil_only_their_own_row(engines):
    await engines.open(max_rows=4)
    # For b = 2/5 and -1/5, b(b − 1) is -6/25 and 6/25: a plain sum would let them cancel.
    cancelling = [x.numerator * pow(x.denominator, -1, P) for x in (Fraction(2, 5), Fraction(-1, 5))]
    for bits in ([0, 0, 1000, 0], [1, 1, 0, 0], [*cancelling, 0, 0]):
        contribution = engines.contribution(await engines.invite())
        contribution.complete(contribution.send(vector(bits)))
    assert await engines.result() == ([0, 3, 0, 0], [0, 1, 0, 0])
    assert [collections.get(NAME).spoiled for collections in engines.collections.values()][:3] == [[0, 2]] * 3


async def test_a_party_that_denies_a_row_cannot_drop_it(engines):
    await engines.open()
    engines.submit(await engines.invite(), 5)
    for party in (1, 3) if engines.protocol == "orlandi" else (1,):
        alter_rows(engines, party, lambda rows: {})
    assert await engines.result() == ([5, 0, 0], [1, 0, 0])


async def test_a_party_cannot_replace_a_row_with_an_earlier_one_of_its_own(orlandi):
    invitation = await orlandi.invite()
    own = orlandi.contribution(invitation).send(orlandi.bits(0))
    orlandi.submit(invitation, 5)
    alter_rows(orlandi, 1, lambda rows: {0: own})
    assert await orlandi.result() == ([5, 0, 0], [1, 0, 0])


@pytest.mark.guards("An attempt that a party claims at closing is in range", "agree_on_rows", "raise malformed")
@pytest.mark.guards("A row that a party shows at closing has all n endorsements", "agree_on_rows", "raise rows")
@pytest.mark.parametrize(("attempt", "check"), [(2, "rows"), (ATTEMPTS + 1, "decoding")])
async def test_a_party_that_makes_up_a_later_row_is_named_and_nothing_closes(orlandi, attempt, check):
    orlandi.submit(await orlandi.invite(), 5)
    alter_rows(orlandi, 3, lambda rows: {0: rows[0].model_copy(update={"attempt": attempt})})
    found = await orlandi.close()
    assert [(found[party].state, found[party].error.check) for party in (1, 2)] == [("stopped", check)] * 2
    assert 3 in (found[1].error.party, found[2].error.party)
    await orlandi.restart(3)
    assert await orlandi.result() == ([5, 0, 0], [1, 0, 0])


@pytest.mark.guards("All parties close a collection with the same rows", "compare_rows", "raise rows")
async def test_parties_that_hold_different_rows_of_one_attempt_fail_and_name_nobody(engines):
    await engines.open()
    invitation = await engines.invite()
    forgotten = engines.contribution(invitation).send(engines.bits(5))
    # What is left when all go back to a snapshot, and party 2 then restores a later backup.
    for party in engines.folders:
        engines.store(party).set_slot(engines.manifest, 0, Slot())
    assert engines.submit(invitation, 5).attempt == forgotten.attempt
    engines.store(2).adopt(engines.manifest, [forgotten])
    found = (await engines.close()).values()
    assert {(each.state, each.error.check, each.error.party) for each in found} == {("stopped", "rows", None)}


async def test_a_party_that_alters_its_side_of_a_row_cannot_spoil_it(engines, monkeypatch):
    def cheat(session, manifest, rows, *rest):
        altered = [row.model_copy(update={"masked": plus_one(row.masked)}) for row in rows]
        return closing.screen(session, manifest, altered if session.party == 1 else rows, *rest)

    await engines.open()
    engines.submit(await engines.invite(), 5)
    monkeypatch.setattr(coordination, "screen", cheat)
    found = (await engines.close())[2]
    if engines.protocol == "dgkn":
        assert (found.state, found.spoiled, found.cheaters) == ("closed", [], [1])
    else:
        assert (found.state, found.error.code) == ("stopped", "check_failed")
    assert engines.engines[2].counters.registry.get_sample_value("triplemint_failed_checks_total") == 1


@pytest.mark.guards("A party's part of a mask is the one that it endorsed", "masks.share_masks", "raise mask")
async def test_a_party_that_closes_with_another_part_of_a_mask_is_named(engines):
    # Nothing screens an element of the field, so the row would silently hold another value.
    await engines.open(dtype=tm.Field)
    engines.submit(await engines.invite(), 5)
    engines.store(1).mask_key = lambda manifest: bytes(32)
    found = (await engines.close())[2]
    assert (found.state, found.error.check, found.error.party) == ("stopped", "mask", 1)
    await engines.restart(1)
    assert await engines.result() == ([5, 0, 0], [1, 0, 0])


@pytest.mark.guards(
    "Under `dgkn`, a party deals the mask part that it committed to", "resharing.to_shamir", "raise mask"
)
@pytest.mark.guards("Under `dgkn`, mask parts are dealt at degree t", "resharing.to_shamir", "raise degree")
@pytest.mark.parametrize(("shifted", "check"), [((1, 2, 3, 4), "mask"), ((4,), "degree")])
async def test_under_dgkn_a_party_that_deals_false_shares_of_its_part_closes_nothing(dgkn, monkeypatch, shifted, check):
    dgkn.submit(await dgkn.invite(), 5)
    deal = resharing.deal

    def cheat(session, kind, values, lengths, share):
        def false_shares(values):
            return {j: part + scalar(j in shifted) for j, part in share(values).items()}

        return deal(session, kind, values, lengths, false_shares if session.party == 1 else share)

    monkeypatch.setattr(resharing, "deal", cheat)
    assert {(found.state, found.error and found.error.check) for found in (await dgkn.close()).values()} == {
        ("stopped", check)
    }


@pytest.mark.guards(
    "The weights that check dealt mask parts are drawn after the dealing",
    "resharing.to_shamir",
    "unbind coin",
)
@pytest.mark.parametrize("guess", ["equal weights", "weights without the coin"])
async def test_under_dgkn_dealt_errors_that_cancel_under_guessed_weights_close_nothing(dgkn, monkeypatch, guess):
    dgkn.submit(await dgkn.invite(), 5)
    deal = resharing.deal

    def cheat(session, kind, values, *rest):
        if session.party == 1:
            weights = vector([1, 1])
            if guess == "weights without the coin":
                weights = derived_vector(session.digest("parts"), bytes(32), len(values) - 1)
            values += Vector.concatenate([weights[1:2], -weights[:1], Vector.zeros(len(values) - 2)])
        return deal(session, kind, values, *rest)

    monkeypatch.setattr(resharing, "deal", cheat)
    found = (await dgkn.close()).values()
    assert {(each.state, each.error and each.error.check) for each in found} == {("stopped", "mask")}


@pytest.mark.guards("The opened combination of a collection's masks is blinded")
async def test_under_dgkn_the_opened_combination_of_the_masks_is_blinded(dgkn, monkeypatch):
    receipt = dgkn.submit(await dgkn.invite(), 5)
    mask = dgkn.bits(5) - Vector.from_bytes(receipt.masked)
    exchange, seen, shares = ProtocolSession.exchange, {}, {}

    def draw(*arguments):
        if len(drawn := derived_vector(*arguments)) == len(mask):
            seen["weights"] = drawn
        return drawn

    def overhear(session, kind, payload, *rest):
        if kind == "combination":
            shares[session.party] = Vector.from_bytes(payload)[:1]
        return exchange(session, kind, payload, *rest)

    monkeypatch.setattr(resharing, "derived_vector", draw)
    monkeypatch.setattr(ProtocolSession, "exchange", overhear)
    assert await dgkn.result() == ([5, 0, 0], [1, 0, 0])
    assert interpolate(shares) != mask.dot(seen["weights"])


@pytest.mark.guards(
    "The digest of a mask part covers its party",
    "masks.part_digest",
    "unbind party",
)
@pytest.mark.guards("The digest of a mask part covers the contributor's keys", "masks.part_digest", "unbind keys_id")
@pytest.mark.parametrize("copied_from", ["another party", "another caller"])
async def test_a_party_that_copies_the_digest_of_a_part_and_then_its_commitments_is_named(
    orlandi, monkeypatch, copied_from
):
    for value in (5, 2):
        orlandi.submit(await orlandi.invite(), value)
    first, second = orlandi.store(1).rows(orlandi.manifest).values()
    keys = {party: orlandi.store(party).mask_key(orlandi.manifest) for party in orlandi.folders}
    # Party 3 and the second contributor put a copied digest in the second row. No other party can tell.
    party, row = (1, second) if copied_from == "another party" else (3, first)
    forged = second.model_copy(update={"parts": [*second.parts[:2], row.parts[party - 1]]})
    for holder in orlandi.folders:
        orlandi.store(holder).adopt(orlandi.manifest, [forged])
    derive_seed = masks.derive_seed

    def cheat(key, caller, attempt):
        copies = (key, caller) == (keys[3], second.caller)
        return derive_seed(keys[party], row.caller, attempt) if copies else derive_seed(key, caller, attempt)

    monkeypatch.setattr(masks, "derive_seed", cheat)
    found = (await orlandi.close())[1]
    assert (found.state, found.error and (found.error.check, found.error.party)) == ("stopped", ("mask", 3))


@pytest.mark.guards("Reblinding a collection does not change its values", "reblinding.reblind", "call expect_zero")
async def test_a_party_cannot_change_a_value_while_the_rows_are_committed_to_anew(orlandi, monkeypatch):
    publish = reblinding.publish

    def cheat(session, kind, shares):
        (zeros,) = shares
        return publish(session, kind, [Shares.blind(zeros.values + scalar(session.party == 3))])

    monkeypatch.setattr(reblinding, "publish", cheat)
    found = (await orlandi.close())[1]
    assert (found.state, found.error and found.error.check) == ("stopped", "blinding")


@pytest.mark.parametrize(
    ("level", "rule"), [({"security": 39}, "min_security"), ({"insecure": True}, "allow_insecure")]
)
async def test_a_collection_below_the_party_s_policy_is_not_opened(orlandi, level, rule):
    with pytest.raises(Refused, match=rule):
        orlandi.collections[1].open("weak", OpenRequest(max_rows=1, dtype=INT4, **level))


@pytest.mark.guards("A party's address in a collection is well formed", "_read_url", "raise malformed")
async def test_a_party_whose_address_cannot_be_read_is_named_and_nothing_opens(engines):
    request = OpenRequest(protocol=engines.protocol, max_rows=1, dtype=INT4)
    for party, collections in engines.collections.items():
        collections.open(NAME, request.model_copy(update={"url": "http://\x1b[2J"}) if party == 2 else request)
    found = (await engines.ended())[1]
    assert (found.state, found.error.check, found.error.party) == ("failed", "decoding", 2)


async def test_a_row_that_reached_one_party_only_is_included_everywhere(orlandi):
    contribution = orlandi.contribution(await orlandi.invite())
    row = contribution.send(orlandi.bits(5))
    orlandi.ask_receipt(contribution, row, [2])
    assert await orlandi.result() == ([5, 0, 0], [1, 0, 0])
    contribution.complete(row).verify()


async def close_until_the_rows_are_fixed(engines, monkeypatch, shown):
    """Party 3 shows this row, and stops the closing once every party has taken it."""
    taken = asyncio.Barrier(len(engines.folders))

    async def stop(*arguments):
        await taken.wait()
        raise CheckFailed("party 3 stopped.", check="opening")

    with monkeypatch.context() as patch:
        patch.setattr(coordination, "screen", stop)
        patch.setattr(engines.store(3), "rows", lambda manifest: {0: shown.model_copy()})
        assert {found.state for found in (await engines.close()).values()} == {"stopped"}


async def close_until_the_shares_are_pending(engines, monkeypatch):
    """Party 3 stops the closing once every party has written its shares, and before any has confirmed them."""
    confirm, written = ProtocolSession.confirm, asyncio.Barrier(len(engines.folders))

    async def stop_at_the_end(session):
        if engines.collections[session.party]._secrets_held(NAME):
            await written.wait()
            raise CheckFailed("party 3 stopped.", check="broadcast")
        await confirm(session)

    with monkeypatch.context() as patch:
        patch.setattr(ProtocolSession, "confirm", stop_at_the_end)
        await engines.close()
    assert all(collections._secrets_held(NAME) for collections in engines.collections.values())


@pytest.mark.guards(
    "A row that may yet be replaced gets no receipt", "SubmissionHandler.answer", "raise CollectionClosed 1"
)
@pytest.mark.parametrize("replaced", [True, False])
async def test_a_row_gets_no_receipt_between_two_closings_if_a_later_one_can_replace_it(orlandi, monkeypatch, replaced):
    invitation = await orlandi.invite()
    contributor = orlandi.contribution(invitation)
    row, own = contributor.send(orlandi.bits(5)), orlandi.contribution(invitation).send(orlandi.bits(0))
    await close_until_the_rows_are_fixed(orlandi, monkeypatch, row)
    request = contributor.request("receipt", row.attempt, row.body(orlandi.manifest), row.endorsements)
    with pytest.raises(CollectionClosed):
        orlandi.ask("receipt", request, [1])

    alter_rows(orlandi, 3, lambda rows: {0: own if replaced else row})
    assert await orlandi.result() == ([0 if replaced else 5, 0, 0], [1, 0, 0])
    if replaced:
        with pytest.raises(InvitationUsed, match="another try"):
            orlandi.ask("receipt", request, [1])
    else:
        orlandi.ask("receipt", request, [1, 2])


@pytest.mark.guards("An unfinished closing cannot be brought back", "OpenCloseProtocol.close", "call discard_pending")
async def test_a_party_cannot_bring_back_a_closing_that_lacks_a_row_with_all_its_receipts(orlandi, monkeypatch):
    contributor = orlandi.contribution(await orlandi.invite())
    row = contributor.send(orlandi.bits(5))
    await close_until_the_shares_are_pending(orlandi, monkeypatch)
    await close_until_the_rows_are_fixed(orlandi, monkeypatch, row)
    orlandi.ask_receipt(contributor, row, [1, 2])

    # A run would take party 3's word that the first closing had succeeded, so no honest party may start one.
    for party in (1, 2):
        with pytest.raises(Conflict, match="not closed"):
            orlandi.submit_program(party, "early")
    alter_rows(orlandi, 3, lambda rows: {0: row})
    assert await orlandi.result() == ([5, 0, 0], [1, 0, 0])


async def test_a_closing_whose_end_cannot_be_recorded_is_logged(orlandi, monkeypatch, caplog):
    def fail(name, error):
        raise OSError("the disk is gone")

    with monkeypatch.context() as patch:
        patch.setattr(orlandi.collections[1], "_end", fail)
        orlandi.collections[1].close(NAME, 0.01)
        await asyncio.wait([orlandi.collections[1]._active[NAME].task])
    assert "the background task" in caplog.text and "the disk is gone" in caplog.text


async def test_one_party_alone_does_not_stop_the_rows(orlandi):
    orlandi.collections[2].close(NAME, 0.2)
    orlandi.submit(await orlandi.invite(), 5)
    found = (await orlandi.ended())[2]
    assert (found.state, found.rows) == ("open", 1)
    assert found.error.code in ("timeout", "peer_unreachable")


@pytest.mark.soak
async def test_a_party_that_missed_the_end_of_closing_catches_up_in_the_next_run(orlandi, monkeypatch):
    orlandi.submit(await orlandi.invite(), 5)
    confirm, stuck = ProtocolSession.confirm, asyncio.Event()

    async def confirm_and_hang(session):
        await confirm(session)
        if session.party == 3 and orlandi.collections[3]._secrets_held(NAME):
            stuck.set()
            await asyncio.Event().wait()

    with monkeypatch.context() as patch:
        patch.setattr(ProtocolSession, "confirm", confirm_and_hang)
        for collections in orlandi.collections.values():
            collections.close(NAME, 120)
        await stuck.wait()
        await orlandi.restart(3)
    assert [found.state for found in (await orlandi.ended()).values()] == ["closed", "closed", "stopped"]
    assert await orlandi.read() == ([5, 0, 0], [1, 0, 0])
    assert orlandi.collections[3].get(NAME).state == "closed"


@pytest.mark.soak
@pytest.mark.parametrize("other", [{"max_rows": 4}, {"dtype": {"type": "bit"}}, {"issuers": [3]}])
async def test_nothing_opens_or_is_spent_unless_all_give_the_same_terms(orlandi, other):
    dealt = orlandi.dealt.copy()
    for party, collections in orlandi.collections.items():
        await collections.delete(NAME)
        collections.open(NAME, OpenRequest(**{"max_rows": 3, "dtype": INT4} | (other if party == 3 else {})))
    found = await orlandi.ended()
    assert {collection.state for collection in found.values()} == {"failed"}
    assert (found[3].error.code, orlandi.dealt) == ("program_mismatch", dealt)


@pytest.mark.soak
async def test_a_party_on_another_host_must_say_where_contributors_reach_it(orlandi):
    for collections in orlandi.collections.values():
        await collections.delete(NAME)
    folder = orlandi.folders[1]
    assert folder.party == 1
    folder.card = folder.card.model_copy(update={"host": "mpc.acme.example"})
    with pytest.raises(InvalidInput, match="--url"):
        await orlandi.open()
    await orlandi.open(url="https://mpc.acme.example/bids")
    assert (await orlandi.invite()).charter.members[0].url == "https://mpc.acme.example/bids"


@pytest.mark.soak
async def test_issuers_own_the_rows_in_turn_and_nobody_else_invites(engines):
    await engines.open(issuers=[3, 2])
    assert [(await engines.invite(party)).ticket.row for party in (2, 3, 2)] == [0, 1, 2]
    for party in (1, 2):
        with pytest.raises(Conflict):
            await engines.collections[party].invite(NAME, InviteRequest())
    assert engines.submit(await engines.invite(3, row=1), 1).row == 1


async def test_a_program_is_refused_at_once_unless_the_collection_is_closed_and_as_it_says(orlandi):
    with pytest.raises(Conflict, match="not closed"):
        orlandi.submit_program(1, "early")
    await orlandi.close()
    with pytest.raises(InvalidInput, match=r"has 3 rows of tm.Int\(4\)"):
        orlandi.submit_program(1, "narrow", dtype=tm.Int(3))
    await orlandi.collections[1].delete(NAME)
    with pytest.raises(NotFound):
        orlandi.submit_program(1, "late")


@pytest.mark.soak
async def test_a_deleted_collection_s_invitations_do_not_serve_its_successor(orlandi):
    invitation = await orlandi.invite()
    await orlandi.close()
    for collections in orlandi.collections.values():
        await collections.delete(NAME)
    await orlandi.open()
    with pytest.raises(InvalidInput, match="deleted"):
        orlandi.submit(invitation, 1)


@pytest.mark.parametrize("end", ["close", "delete"])
async def test_the_key_of_the_masks_is_sealed_on_disk_and_is_erased_from_the_store_and_its_log(orlandi, end):
    def on_disk(data):
        return any(data in file.read_bytes() for file in orlandi.folders[1].path.glob("*.db*"))

    store = orlandi.store(1)
    (sealed,) = store._db.execute("SELECT items FROM masks").fetchone()
    assert on_disk(sealed) and not on_disk(store._masks_entry(orlandi.manifest, 0))
    await (orlandi.close() if end == "close" else orlandi.collections[1].delete(NAME))
    assert not on_disk(sealed)


def test_a_simulation_refuses_more_rows_than_the_collection_takes():
    params = {"max_rows": 2, "dtype": tm.Int(4)}
    for inputs in ({NAME: [1, 2, 3]}, {NAME: [8]}, {NAME: 1}, {}):
        with pytest.raises(InvalidInput, match=NAME):
            tm.simulate(reveal, inputs, params=params)
