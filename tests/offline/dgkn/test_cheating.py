"""Up to t parties cheat in a dgkn batch. No honest party may return items, and each must name the check."""

import pytest

from tests.parties import assert_caught, plus_one, run_parties, tampering
from tests.plain_stock import GENERATORS, making
from triplemint.common.algebra.field import P, Vector, scalar, vector
from triplemint.common.algebra.shamir import lagrange_weights
from triplemint.common.errors import CheckFailed
from triplemint.offline.unauthenticated.random_bits import half_signs


async def assert_aborts(check, n, cheats, kind="triple", generator="hyper"):
    results = await run_parties(n, making("dgkn", kind, 7, generator=generator), cheats)
    honest = [result for party, result in results.items() if party not in cheats]
    assert all(isinstance(result, CheckFailed) and result.check == check for result in honest), honest
    assert any("reported_by" not in result.facts for result in honest)
    return honest


def shifting(kind, error):
    """A cheat that adds `error(i)` to the last element of party i's message of `kind`, its own included."""

    def cheat(session):
        send = session.channel.send

        def altered(to, name, payload):
            if name == kind:
                # Shifting all others by −error(own) is the same, up to a constant, as shifting its own share.
                last = Vector.from_bytes(payload[-32:]) + scalar(error(to) - error(session.party))
                payload = payload[:-32] + last.to_bytes()
            send(to, name, payload)

        session.channel.send = altered

    return cheat


def deaf(cheat=lambda session: None):
    """A cheat that, when a check fails at its own party, says nothing of it and reports success."""

    def install(session):
        cheat(session)

        async def protocol(session):
            with pytest.raises(CheckFailed):
                await making("dgkn", "random", 7, generator="hyper")(session)
            await session.exchange("success", b"")

        return protocol

    return install


@pytest.mark.guards("A random sharing has the right degree", "require_degree", "raise CheckFailed")
@pytest.mark.parametrize(("n", "cheater"), [(4, 1), (4, 4), (5, 2), (7, 7), (10, 3)])
@pytest.mark.parametrize("kind", ["random", "triple", "bit"])
async def test_a_sharing_of_degree_t_plus_1_aborts(n, cheater, kind):
    t = (n - 1) // 3
    await assert_aborts("degree", n, {cheater: shifting("single-deal", lambda i: i ** (t + 1))}, kind)


@pytest.mark.parametrize("n", [4, 7])
async def test_a_double_sharing_of_degree_2t_plus_1_aborts(n):
    t = (n - 1) // 3
    # The error is 0 at 0 and at the cheater, so both halves still hold one value.
    cheat = shifting("double-deal", lambda i: i ** (2 * t) * (i - 1))
    await assert_aborts("degree", n, {1: cheat})


@pytest.mark.parametrize("victim", range(2, 8))
async def test_one_wrong_share_to_any_one_party_aborts(victim):
    await assert_aborts("degree", 7, {1: tampering("single-deal", plus_one, to=victim)}, "random")


@pytest.mark.guards("All 2t checking parties check the degree", "HyperinvertibleSharings._sharings", "call _verify")
async def test_t_dealers_who_are_checkers_too_and_cancel_their_errors_at_one_honest_checker_are_caught_by_the_other():
    # Of seven parties, 4 to 7 check. Row 4 of the matrix is Lagrange's weights at 7 + 4.
    row = lagrange_weights(tuple(range(1, 8)), 11)
    cheats = {
        6: deaf(shifting("single-deal", lambda i: row[6] * (i == 1))),
        7: deaf(shifting("single-deal", lambda i: -row[5] * (i == 1))),
    }

    honest = await assert_aborts("degree", 7, cheats, "random")

    assert ["reported_by" not in result.facts for result in honest] == [False, False, False, False, True]


@pytest.mark.guards("The halves of a double sharing hold one value", "hyperinvertible._verify", "raise double-sharing")
@pytest.mark.parametrize(("n", "cheater"), [(4, 1), (4, 3), (7, 2)])
@pytest.mark.parametrize("kind", ["triple", "bit"])
async def test_a_double_sharing_of_two_different_values_aborts(n, cheater, kind):
    await assert_aborts("double-sharing", n, {cheater: shifting("double-deal", lambda i: i)}, kind)


@pytest.mark.guards("All parties report success", "in_slices", "call success")
async def test_a_false_share_to_a_checker_aborts_at_every_party_though_only_one_sees_it():
    await assert_aborts("degree", 4, {1: tampering("single-check", plus_one, to=4)}, "random")


@pytest.mark.guards("A set's members hold one key", "prss._compare_keys", "raise set-key")
@pytest.mark.parametrize(("n", "dealer", "victim"), [(4, 1, 2), (4, 2, 4), (7, 1, 7), (7, 3, 5)])
@pytest.mark.parametrize("kind", ["random", "triple"])
async def test_a_wrong_set_key_aborts(n, dealer, victim, kind):
    cheat = tampering("set-keys", lambda keys: keys[:-32] + bytes(32), to=victim)
    await assert_aborts("set-key", n, {dealer: cheat}, kind, "prss")


async def test_a_dealer_that_gives_two_keys_and_vouches_for_both_is_caught_by_the_members_between_them():
    def cheat(session):
        async def protocol(session):
            keys = {peer: bytes([peer]) * 64 for peer in session.peers}
            for peer in session.peers:
                session.channel.send(peer, "set-keys", keys[peer])
                session.channel.send(peer, "set-keys-hash", session.digest("set-keys", 1, peer, keys[peer]))
                session.channel.send(peer, "success", session.transcript_hash)

        return protocol

    await assert_aborts("set-key", 4, {1: cheat}, "random", "prss")


@pytest.mark.guards("The shares of an opening lie on one polynomial", "degree_check.reconstruct", "call require_degree")
@pytest.mark.parametrize("generator", GENERATORS)
@pytest.mark.parametrize("kind", ["triple", "bit"])
@pytest.mark.parametrize(("n", "cheater", "victim"), [(4, 1, 2), (4, 4, 1), (7, 6, 7)])
async def test_a_false_share_of_an_opening_aborts(generator, kind, n, cheater, victim):
    await assert_aborts("opening", n, {cheater: tampering("point-shares", plus_one, to=victim)}, kind, generator)


@pytest.mark.guards(
    "The announced points lie on one polynomial",
    "open_products",
    "call require_degree",
)
@pytest.mark.parametrize("generator", GENERATORS)
@pytest.mark.parametrize("kind", ["triple", "bit"])
@pytest.mark.parametrize(("n", "cheater", "victim"), [(4, 1, None), (4, 4, 2), (7, 2, 5)])
async def test_a_false_announcement_to_all_or_to_one_aborts(generator, kind, n, cheater, victim):
    await assert_aborts("announcement", n, {cheater: tampering("point", plus_one, to=victim)}, kind, generator)


@pytest.mark.parametrize("cheaters", [(1, 2), (1, 7), (6, 7)])
@pytest.mark.parametrize(("message", "check", "degree"), [("point-shares", "opening", 4), ("point", "announcement", 2)])
async def test_t_parties_that_lie_on_one_polynomial_with_as_many_honest_ones_as_possible_abort(
    cheaters, message, check, degree
):
    nodes = (0, *[party for party in range(1, 8) if party not in cheaters][:degree])

    def lie(party):
        error = vector([lagrange_weights(nodes, party)[0]])
        return tampering(message, lambda payload: (Vector.from_bytes(payload) + error).to_bytes())

    await assert_aborts(check, 7, {party: lie(party) for party in cheaters})


@pytest.mark.parametrize(
    "message", ["single-deal", "single-check", "double-deal", "double-check", "point-shares", "point"]
)
@pytest.mark.parametrize("alter", [lambda data: data[:-32] + P.to_bytes(32, "little"), lambda data: data + bytes(32)])
async def test_a_malformed_message_aborts_and_names_its_sender(message, alter):
    honest = await assert_aborts("decoding", 4, {2: tampering(message, alter)})
    assert {result.party for result in honest if "reported_by" not in result.facts} == {2}


@pytest.mark.guards("An announced square root is correct", "half_signs", "raise root")
@pytest.mark.guards("An announced square root is the even one", "half_signs", "raise root-sign")
@pytest.mark.parametrize(("factor", "check"), [(0, "root"), (-1, "root-sign")])
@pytest.mark.parametrize("victim", [None, 3])
async def test_a_false_root_or_the_other_root_aborts(factor, check, victim):
    cheat = tampering("roots", lambda payload: (Vector.from_bytes(payload) * scalar(factor)).to_bytes(), to=victim)
    await assert_aborts(check, 4, {2: cheat}, "bit", "prss")


@pytest.mark.guards("An opened square has a root", "random_bits._inverse_roots", "raise square")
@pytest.mark.parametrize(("square", "check"), [(0, "root"), (2, "square")])
async def test_no_bit_is_made_from_zero_or_from_a_non_square(square, check):
    results = await run_parties(4, lambda session: half_signs(session, vector([2, 3]), vector([4, square])))
    assert_caught(results, check, cheater=None)
