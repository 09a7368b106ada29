"""Whatever cheaters do before DGKN's synchronisation point, the honest parties all go on or all fail."""

import asyncio
import itertools
import os
import struct
import time

import pytest

from tests.dealers import signer
from tests.online.backends.test_dgkn import assert_right, honest_side
from tests.parties import plus_one, run_parties, tampering
from tests.virtual_time import elapsed, virtual_time
from triplemint.common.errors import CheckFailed, Timeout, TriplemintError
from triplemint.common.mpc.hashing import DIGEST_BYTES
from triplemint.online.backends.synchronisation import Synchronisation, Timing
from triplemint.online.signatures import SIGNATURE_BYTES

DELTA = 5


def assert_nobody_went_on(outcomes, cheaters):
    honest = [outcome for party, outcome in outcomes.items() if party not in cheaters]
    assert [getattr(outcome, "code", outcome) for outcome in honest] == ["not_synchronised"] * len(honest)
    return honest


def withholding(*kinds, unless_to=()):
    def cheat(session):
        send = session.channel.send
        session.channel.send = lambda to, kind, data: (kind in kinds and to not in unless_to) or send(to, kind, data)

    return cheat


@virtual_time
async def test_an_honest_run_never_waits():
    assert_right(await run_parties(7, honest_side(7)), 7)
    assert elapsed() == 0


@pytest.mark.guards("A party that has lost a peer does not sign the inputs", "Synchronisation.sign", "call require_all")
@virtual_time
async def test_a_party_that_has_given_up_an_honest_peer_does_not_sign():
    """Or party 4 could be late until the link between 1 and 2 is lost, and then be one fault too many."""

    def losing(peer):
        def arrange(session):
            async def exchange_then_lose(kind, *arguments, exchange=session.exchange):
                said = await exchange(kind, *arguments)
                if kind == "input":
                    session.channel.suspect(peer, True)
                return said

            session.exchange = exchange_then_lose

        return arrange

    outcomes = await run_parties(4, honest_side(4), {1: losing(2), 2: losing(1)})

    assert all(isinstance(outcome, TriplemintError) for outcome in outcomes.values())
    assert "peer_unreachable" in (outcomes[1].code, outcomes[2].code)


@pytest.mark.guards(
    "The signed statement covers the masked inputs", "Synchronisation.__init__", "unbind transcript_hash"
)
@virtual_time
async def test_different_masked_inputs_for_different_parties_fail_all():
    outcomes = await run_parties(4, honest_side(4), {1: tampering("input", plus_one, to=2)})

    honest = assert_nobody_went_on(outcomes, [1])
    # The signature that parties 3 and 4 miss is that of party 2, which is honest.
    assert all("no proof of cheating" in error.hint for error in honest)


@pytest.mark.guards("The signed statement covers the deadlines")
@virtual_time
async def test_different_deadlines_for_different_parties_fail_all():
    def earlier(payload):
        deadline = struct.pack(">Q", round(1000 * (time.time() + 1)))
        return payload[:DIGEST_BYTES] + deadline + payload[DIGEST_BYTES + len(deadline) :]

    assert_nobody_went_on(await run_parties(4, honest_side(4), {1: tampering("input", earlier, to=2)}), [1])


@pytest.mark.guards("Refusals by t + 1 parties end the wait for a certificate")
@virtual_time
async def test_all_fail_at_once_when_t_plus_1_parties_have_signed_something_else():
    def each_another(session):
        for party in (2, 3, 4):
            tampering("input", lambda payload, last=bytes([party]) * 31: payload[:-32] + last + b"\0", party)(session)

    assert_nobody_went_on(await run_parties(4, honest_side(4), {1: each_another}), [1])
    assert elapsed() == 0


@pytest.mark.guards("`dgkn` opens nothing without a certificate", "dgkn.Dgkn._synchronise", "call outcome")
@virtual_time
async def test_no_share_is_opened_without_a_certificate():
    kinds = set()

    def watched(session):
        send = session.channel.send
        session.channel.send = lambda to, kind, data: kinds.add(kind) or send(to, kind, data)

    await run_parties(4, honest_side(4), {1: watched, 3: withholding("signature", "certificate")})

    assert kinds == {"mask", "input", "signature"}


@virtual_time
async def test_a_withheld_signature_fails_all_and_names_the_party():
    cheats = {3: withholding("signature", "certificate", "open")}

    honest = assert_nobody_went_on(await run_parties(4, honest_side(4), cheats), [3])

    assert [error.party for error in honest] == [3, 3, 3]
    assert elapsed() == pytest.approx(3600 + 2 * DELTA, abs=0.01)


@pytest.mark.guards("The signatures in a certificate are verified", "Synchronisation._valid", "call verify")
@pytest.mark.guards("A certificate needs the signatures of all n parties", "Synchronisation.hear", "true certificate")
@virtual_time
async def test_a_false_signature_makes_no_certificate():
    def forging(session):
        tampering("signature", lambda _: os.urandom(SIGNATURE_BYTES))(session)
        tampering("certificate", lambda data: os.urandom(SIGNATURE_BYTES) + data[SIGNATURE_BYTES:])(session)

    assert_nobody_went_on(await run_parties(4, honest_side(4), {1: forging}), [1])


@pytest.mark.guards("A party forwards the certificate that it accepts", "Synchronisation._consider", "call send")
@virtual_time
async def test_a_signature_for_one_party_only_lets_all_go_on_without_waiting():
    cheats = {3: withholding("signature", "certificate", "open", "range", "output", unless_to=[2])}

    outcomes = await run_parties(4, honest_side(4), cheats)

    assert_right({party: outcomes[party] for party in (1, 2, 4)}, 4)
    assert elapsed() == 0


@pytest.mark.guards(
    "Refusals by t parties do not end the wait for a certificate", "Synchronisation._refused_by", "true _refusals"
)
@virtual_time
async def test_a_party_that_has_signed_ignores_a_cheaters_abort():
    def two_faced(session):
        send = session.channel.send

        def altered(to, kind, payload):
            if kind == "signature" and to != 2:
                session.channel._transmit(to, b'\x03{"code": "check_failed"}')
            elif kind == "signature":
                asyncio.get_running_loop().call_later(0.2, send, to, kind, payload)
            elif kind in ("mask", "input"):
                send(to, kind, payload)

        session.channel.send = altered

        async def protocol(session):
            await asyncio.wait([asyncio.create_task(honest_side(4)(session))], timeout=2)

        return protocol

    outcomes = await run_parties(4, honest_side(4), {3: two_faced})

    assert_right({party: outcomes[party] for party in (1, 2, 4)}, 4)


@pytest.mark.guards("Refusals by t + 1 parties end the wait for a certificate")
@virtual_time
async def test_all_fail_at_once_when_t_plus_1_parties_have_refused():
    # Parties 2 and 3 cannot read this input, and leave without signing. The deadline is an hour away.
    def unreadable(session):
        for party in (2, 3):
            tampering("input", lambda payload: payload[:-32] + b"\xff" * 32, to=party)(session)

    outcomes = await run_parties(4, honest_side(4), {1: unreadable})

    assert [outcomes[party].code for party in (2, 3, 4)] == ["check_failed", "check_failed", "not_synchronised"]
    assert elapsed() == 0


async def late_release(parties, corrupt, release_after, relays):
    """The corrupt withhold their signatures. Then one shows party 1 a certificate, with `relays(their signer)`."""
    deadline = time.time() + 10
    timing, t = Timing(deadline, DELTA), (parties - 1) // 3

    async def honest(session):
        # Honest parties' messages take almost all of Δ, and keep their order.
        loop, transmit, sent = asyncio.get_running_loop(), session.channel._transmit, itertools.count()
        session.channel._transmit = lambda *frame: loop.call_later(0.9 * DELTA + next(sent) / 1e6, transmit, *frame)

        synchronisation = Synchronisation(session, signer(session.party), timing, t)
        synchronisation.sign()
        listeners = [asyncio.create_task(synchronisation.hear(peer)) for peer in session.peers]
        try:
            await synchronisation.outcome()
            return "goes on"
        finally:
            for listener in listeners:
                listener.cancel()
            await asyncio.gather(*listeners, return_exceptions=True)

    async def cheating(session):
        def signature(role, party):
            return signer(party).sign(Synchronisation(session, None, timing, t)._message(role, party))

        certificate = {party: signature("consent", party) for party in corrupt}
        for peer in session.peers:
            session.channel.send(peer, "signature", bytes(SIGNATURE_BYTES))
        for peer in set(session.peers) - set(corrupt):
            certificate[peer] = await session.channel.receive(peer, "signature", SIGNATURE_BYTES)
        await asyncio.sleep(deadline + release_after * DELTA - time.time())
        if session.party == corrupt[0]:
            parts = (certificate, relays(signature))
            data = b"".join(part.get(j, bytes(SIGNATURE_BYTES)) for part in parts for j in session.parties)
            session.channel.send(1, "certificate", data)

    outcomes = await run_parties(parties, honest, dict.fromkeys(corrupt, lambda _: cheating))
    ends = {party: outcomes[party] for party in outcomes if party not in corrupt}
    return {"fails" if isinstance(end, TriplemintError) else end for end in ends.values()}


@pytest.mark.guards(
    "A certificate with k relay signatures may be at most k·Δ late", "Synchronisation._consider", "false _cutoff"
)
@pytest.mark.parametrize(
    ("release_after", "relays", "end"),
    [
        pytest.param(-0.5, lambda sign: {}, "goes on", id="before the deadline"),
        pytest.param(0.5, lambda sign: {}, "fails", id="late, with no relay"),
        pytest.param(0.5, lambda sign: {6: sign("relay", 6)}, "goes on", id="late, with one"),
        pytest.param(1.5, lambda sign: {6: sign("relay", 6)}, "fails", id="later, with one"),
        pytest.param(1.5, lambda sign: {j: sign("relay", j) for j in (6, 7)}, "goes on", id="later, with t"),
        pytest.param(2.5, lambda sign: {j: sign("relay", j) for j in (6, 7)}, "fails", id="at the very end"),
        pytest.param(0.5, lambda sign: {2: sign("consent", 2)}, "fails", id="with a consent as a relay"),
        pytest.param(1.5, lambda sign: dict.fromkeys((6, 7), sign("relay", 6)), "fails", id="with one relay twice"),
    ],
)
@virtual_time
async def test_honest_parties_agree_when_a_certificate_is_released_late_and_to_one_party(release_after, relays, end):
    assert await late_release(7, [6, 7], release_after, relays) == {end}


@pytest.mark.guards("A party's own certificate counts only before the deadline")
@virtual_time
async def test_a_signature_released_late_and_to_one_party_makes_no_certificate():
    def last_moment(session):
        send, loop = session.channel.send, asyncio.get_running_loop()

        def altered(to, kind, payload):
            if kind == "signature" and to == 1:
                loop.call_later(3600 + 1.5 * DELTA, send, to, kind, payload)
            elif kind in ("mask", "input"):
                send(to, kind, payload)

        session.channel.send = altered

    outcomes = await run_parties(4, honest_side(4), {3: last_moment})

    assert [outcomes[party].code for party in (1, 2, 4)] == ["timeout", "not_synchronised", "not_synchronised"]


@pytest.mark.guards("A proposed relay delay has an upper limit", "Timing.of", "raise malformed")
def test_the_earliest_deadline_and_the_longest_delay_hold_but_no_endless_one():
    def proposals(*pairs):
        return {party: struct.pack(">QI", *pair) for party, pair in enumerate(pairs, 1)}

    assert Timing.of(proposals((9000, 1000), (2**64 - 1, 0), (8000, 2000))) == Timing(8, 2)
    with pytest.raises(CheckFailed, match="party 2"):
        Timing.of(proposals((9000, 1000), (9000, 2**32 - 1)))


@pytest.mark.guards("No party signs the inputs after the deadline", "Synchronisation.sign", "raise Timeout")
@virtual_time
async def test_nobody_signs_after_the_deadline():
    def expired(party):
        return signer(party, timeout=-60 if party == 4 else 3600)

    outcomes = await run_parties(4, honest_side(4, signer=expired))

    assert all(isinstance(outcome, Timeout) and "has passed" in outcome.detail for outcome in outcomes.values())
