"""Agreement on terms, broadcast, commit-then-reveal and the coin."""

import asyncio
import hashlib

import pytest

from tests.parties import CLUSTER_ID, assert_caught, lying, network, run_honestly, run_parties, tampering
from tests.wiretap import flip, kinds, recording
from triplemint.common.errors import PeerUnreachable, ProgramMismatch, Timeout
from triplemint.common.mpc.hashing import digest
from triplemint.common.mpc.session import ProtocolSession


async def start(terms, channels=None):
    async def run(channel, mine):
        with channel.concluding():
            return await ProtocolSession.start(channel, CLUSTER_ID, mine)

    channels = channels or network(len(terms))
    return dict(enumerate(await asyncio.gather(*map(run, channels.values(), terms), return_exceptions=True), 1))


def flip_coin(session):
    return session.flip_coin()


async def leave(session):
    pass


def test_a_digest_has_a_versioned_label_and_length_prefixed_fields():
    fields = b"\0\0\0\0\0\0\0\x12triplemint/v1/coin" + b"\0\0\0\0\0\0\0\x02ab" + b"\0\0\0\0\0\0\0\x013"
    assert digest("coin", b"ab", 3) == hashlib.sha256(fields).digest()


@pytest.mark.guards("A hash is bound to its cluster", "ProtocolSession.digest", "unbind cluster_id")
def test_a_digest_is_good_for_one_label_cluster_and_session():
    channel = network(2)[1]
    places = [(b"c", b"s", "x"), (b"C", b"s", "x"), (b"c", b"S", "x"), (b"c", b"s", "X"), (b"cs", b"", "x")]
    assert len({ProtocolSession(channel, cluster, name).digest(label) for cluster, name, label in places}) == len(
        places
    )


async def test_parties_share_a_session_id_that_is_new_each_time():
    first, second = [{session.id for session in (await start([{"job": "j"}] * 3)).values()} for _ in range(2)]
    assert len(first) == len(second) == 1
    assert first != second


@pytest.mark.guards("All parties have the same terms", "ProtocolSession.start", "raise ProgramMismatch")
async def test_parties_with_different_terms_learn_which_term_and_who():
    results = await start([{"job": "j", "plan": plan} for plan in "aab"])
    assert all(isinstance(result, ProgramMismatch) for result in results.values())
    assert "party 3 submitted another plan" in str(results[1])
    assert "parties 1 and 2 submitted another plan" in str(results[3])


@pytest.mark.guards("All parties derive the same session id", "ProtocolSession.start", "call confirm")
async def test_a_party_that_gives_out_two_nonces_starts_no_session():
    channels = network(3)
    tampering("terms", flip, to=1)(ProtocolSession(channels[3], CLUSTER_ID, b""))
    assert_caught(await start([{}] * 3, channels), "broadcast", 3)


async def test_a_broadcast_gives_all_the_same_payloads_in_party_order():
    results = await run_honestly(3, lambda s: s.broadcast("word", b"x" * s.party, {1: 1, 2: 2, 3: 3}))
    assert [list(result.items()) for result in results.values()] == [[(1, b"x"), (2, b"xx"), (3, b"xxx")]] * 3


@pytest.mark.guards("All parties received the same broadcasts", "ProtocolSession.exchange", "raise broadcast")
@pytest.mark.guards("A broadcast waits for its echo", "ProtocolSession.broadcast", "call confirm")
@pytest.mark.parametrize(("cheater", "victim"), [(1, 2), (2, 3), (3, 1)])
async def test_a_broadcast_that_differs_between_receivers_is_returned_by_none(cheater, victim):
    results = await run_parties(3, lambda s: s.broadcast("word", b"x"), {cheater: tampering("word", flip, victim)})
    assert_caught(results, "broadcast", cheater)


async def test_all_get_the_same_coin_and_the_next_is_new():
    async def two_coins(session):
        return await session.flip_coin(), await session.flip_coin()

    ((first, second),) = set((await run_honestly(3, two_coins)).values())
    assert len(first) == 32
    assert first != second


@pytest.mark.guards("The coin takes every party's string")
async def test_every_party_alone_can_change_the_coin():
    async def coin_with(odd_party):
        async def rigged(session):
            session = ProtocolSession(session.channel, CLUSTER_ID, b"fixed")
            pledge = session.commit
            session.commit = lambda kind, _: pledge(kind, bytes([session.party == odd_party]) * 32)
            return await session.flip_coin()

        return (await run_honestly(3, rigged))[1]

    assert len({await coin_with(party) for party in (None, None, 1, 2, 3)}) == 4


@pytest.mark.guards("A hash commitment hides its value")
async def test_a_hash_commitment_hides_even_a_value_that_can_be_guessed():
    async def twice(session):
        for _ in range(2):
            await session.commit_then_reveal("vote", b"yes")

    sent = []
    await run_parties(2, twice, {1: recording(sent, 2)})
    assert kinds(sent) == ["vote-hash", "vote"] * 2
    assert sent[0].body != sent[2].body


async def test_no_coin_is_revealed_before_every_hash_commitment_has_arrived():
    sent = []
    results = await run_parties(3, flip_coin, {1: recording(sent, 2), 3: lambda _: leave})
    assert isinstance(results[1], PeerUnreachable)
    assert kinds(sent) == ["coin-hash"]


async def test_no_coin_is_revealed_before_earlier_broadcasts_are_confirmed():
    async def protocol(session):
        await session.exchange("word", b"x")
        await session.flip_coin()

    sent = []
    assert_caught(
        await run_parties(3, protocol, {1: recording(sent, 3), 3: tampering("word", flip, 1)}), "broadcast", 3
    )
    assert kinds(sent) == ["word", "coin-hash"]


async def test_a_party_is_told_just_before_it_reveals_its_coin():
    sent, moments = [], {}

    def protocol(session):
        return session.flip_coin(lambda: moments.setdefault(session.party, kinds(sent)))

    await run_parties(2, protocol, {1: recording(sent, 2)})
    assert moments[1] == ["coin-hash"]


@pytest.mark.guards("A revealed value matches its hash commitment", "HashCommitment.reveal", "raise reveal")
@pytest.mark.parametrize("position", [0, -1], ids=["nonce", "value"])
async def test_a_false_reveal_is_caught_and_its_sender_named(position):
    results = await run_parties(3, flip_coin, {3: lying("coin", lambda opening: flip(opening, position))})
    assert_caught(results, "reveal", 3)
    assert results[1].party == results[2].party == 3


@pytest.mark.guards("A hash commitment is bound to its party", "mpc.session", "unbind party", "unbind peer")
async def test_a_hash_commitment_copied_from_another_party_cannot_be_revealed():
    async def parrot(session):
        for kind, size in (("coin-hash", 64), ("coin", 96)):
            heard = await session.channel.receive(1, kind, size)
            for peer in session.peers:
                session.channel.send(peer, kind, heard)

    assert_caught(await run_parties(3, flip_coin, {3: lambda _: parrot}), "reveal", 3)


@pytest.mark.guards("A hash commitment is bound to its session", "ProtocolSession.digest", "unbind id")
async def test_a_hash_commitment_replayed_from_another_session_cannot_be_revealed():
    earlier = []
    await run_parties(3, flip_coin, {3: recording(earlier, 1)})

    async def replay(session):
        for message in earlier:
            await session.exchange(message.kind, message.body)

    assert_caught(await run_parties(3, flip_coin, {3: lambda _: replay}), "reveal", 3)


@pytest.mark.guards("A hash commitment is bound to its kind of message", "mpc.session", "unbind kind", "unbind _kind")
async def test_a_hash_commitment_of_one_kind_cannot_be_revealed_as_another():
    async def mislabel(session):
        exchange = session.exchange
        session.exchange = lambda kind, payload: exchange(kind.replace("rand", "coin"), payload)
        await session.commit_then_reveal("rand", bytes(32))

    assert_caught(await run_parties(3, flip_coin, {3: lambda _: mislabel}), "reveal", 3)


async def test_all_name_a_party_that_falls_silent():
    def mute(session):
        return lambda _: session.channel.failure()

    def impatient(session):
        session.channel.timeout = 0.01

    # Party 2 waits for party 1, which waits for party 3.
    async def protocol(session):
        if session.party == 2:
            await session.channel.receive(1, "word", 1)
        await session.channel.receive(3, "word", 1)

    results = await run_parties(3, protocol, {1: impatient, 3: mute})
    assert [(type(results[party]), results[party].party) for party in (1, 2)] == [(Timeout, 3)] * 2
