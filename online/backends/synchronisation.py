"""DGKN's single synchronisation point. After it, either all honest parties have the same inputs or all have failed.

Each party signs a statement of everything that was agreed. The n signatures on one statement form a certificate. The
parties decide whether a certificate exists with Dolev and Strong's signed relay: a party accepts a certificate that
arrives with k relay signatures before deadline + k·Δ, adds its own signature, and forwards it. So if one honest party
accepts in time, all do, and by deadline + (t + 1)·Δ every chain of relays includes an honest party. In an honest run
each party assembles the certificate itself, and nobody waits.

A party that has signed does not abort on one peer's message or silence, because a certificate may already exist.
"""

import asyncio
import contextlib
import struct
import time
from collections.abc import Iterable, Mapping
from dataclasses import dataclass

from triplemint.common.errors import CheckFailed, Timeout, TriplemintError, name_parties
from triplemint.common.mpc.channel import malformed
from triplemint.common.mpc.session import ProtocolSession
from triplemint.common.party.settings import MAX_RELAY_DELAY
from triplemint.online.backends.interface import SyncSigner
from triplemint.online.signatures import SIGNATURE_BYTES

_NO_SIGNATURE = bytes(SIGNATURE_BYTES)
_PROPOSAL = struct.Struct(">QI")
PROPOSAL_BYTES = _PROPOSAL.size
_CLOCK = struct.Struct(">Q")


async def compare_clocks(session: ProtocolSession, signer: SyncSigner, began: float) -> None:
    """Raise if two clocks are too far apart for the relay's deadlines. Call this before any stock is reserved.

    `began` is this party's time from before the protocol session started. Every peer reads its clock between then and
    the arrival of its message, so a slow link or a slow peer is never mistaken for a wrong clock.
    """
    received = await session.exchange("clock", _CLOCK.pack(round(1000 * time.time())))
    now, limit = time.time(), min(signer.relay_delay, signer.timeout / 2)
    readings = {peer: _CLOCK.unpack(received[peer])[0] / 1000 for peer in session.peers}
    # The least by which each peer's clock is ahead of this party's, or behind it if negative.
    offsets = {peer: reading - min(max(reading, began), now) for peer, reading in readings.items()}
    ahead = [peer for peer in offsets if offsets[peer] > limit]
    behind = [peer for peer in offsets if offsets[peer] < -limit]
    if not (apart := sorted(ahead if len(ahead) > len(behind) else behind, key=offsets.__getitem__)):
        return
    # With only two clocks, nobody can tell which one is wrong.
    undecided = len(session.peers) == 1
    if 2 * len(apart) > len(session.peers) and not undecided:
        outlier, offset, others = session.party, -offsets[apart[len(apart) // 2]], apart
    else:
        outlier, offset, others = apart[0], offsets[apart[0]], [session.party]
    remedy = "have both parties check their clocks" if undecided else f"have party {outlier} set its clock"
    raise TriplemintError(
        f"the clock of party {outlier} is {abs(offset):,.0f} s {'ahead of' if offset > 0 else 'behind'} that of "
        f"{name_parties(others)}, and this run allows {limit:g} s. No stock was spent.",
        hint=f"{remedy}, for example with NTP, and submit again.",
        party=None if undecided else outlier,
    ).with_code("clock_skew")


@dataclass(frozen=True)
class Timing:
    """The deadline, in seconds since 1970, and Δ, which covers a message's delay and the skew of two clocks."""

    deadline: float
    delay: float

    @staticmethod
    def propose(signer: SyncSigner) -> bytes:
        return _PROPOSAL.pack(round(1000 * (time.time() + signer.timeout)), round(1000 * signer.relay_delay))

    @classmethod
    def of(cls, proposals: Mapping[int, bytes]) -> "Timing":
        """Take the earliest deadline and the longest Δ, so that no party can make another wait long or hurry it."""
        offers = {party: _PROPOSAL.unpack(data) for party, data in proposals.items()}
        for party, (_, delay) in offers.items():
            if delay > 1000 * MAX_RELAY_DELAY:
                raise malformed(party, f"a relay delay above {MAX_RELAY_DELAY} s")
        return cls(min(at for at, _ in offers.values()) / 1000, max(delay for _, delay in offers.values()) / 1000)


class Synchronisation:
    """One party's run of the relay. Each peer sends its signature and then its certificate."""

    def __init__(self, session: ProtocolSession, signer: SyncSigner, timing: Timing, threshold: int) -> None:
        self._session = session
        self._signer = signer
        self._timing = timing
        self._t = threshold
        # The hash of all broadcasts covers the program, the reservation, the proposals and the masked inputs.
        self._statement = session.digest("inputs", session.transcript_hash)
        self._signatures: dict[int, bytes] = {}
        self._refusals: set[int] = set()
        self._accepted = False
        self._decided = asyncio.Event()

    def sign(self) -> None:
        session = self._session
        if time.time() >= self._timing.deadline:
            hint = "submit again with a longer timeout, and check every party's clock."
            raise Timeout("the deadline for agreeing on the inputs has passed.", hint=hint)
        # A link that was given up stays lost, and once this party has signed, an honest peer must not count as faulty.
        session.channel.require_all()
        self._signatures[session.party] = self._signer.sign(self._message("consent", session.party))
        for peer in session.peers:
            session.channel.send(peer, "signature", self._signatures[session.party])

    async def hear(self, peer: int) -> None:
        """Read a peer's signature and certificate. The caller must run this for every peer, even after the outcome."""
        channel, parties = self._session.channel, self._session.parties
        try:
            signature = await channel.receive(peer, "signature", SIGNATURE_BYTES)
        except TriplemintError:
            self._refused_by(peer)
            raise
        if self._valid("consent", [(peer, signature)]):
            self._signatures[peer] = signature
            if len(self._signatures) == len(parties):
                self._consider(self._signatures, {})
        else:
            self._refused_by(peer)

        data = await channel.receive(peer, "certificate", 2 * len(parties) * SIGNATURE_BYTES)
        if not self._decided.is_set():
            pieces = [data[start : start + SIGNATURE_BYTES] for start in range(0, len(data), SIGNATURE_BYTES)]
            certificate = self._valid("consent", zip(parties, pieces, strict=False))
            if len(certificate) == len(parties):
                self._consider(certificate, self._valid("relay", zip(parties, pieces[len(parties) :], strict=True)))

    async def outcome(self) -> None:
        """Return at the synchronisation point, or raise if no honest party will reach it."""
        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout(self._cutoff(self._t + 1) - time.time()):
                await self._decided.wait()
        self._decided.set()
        if self._accepted:
            return
        hint = "this party has opened nothing; check that the others failed too, and submit again."
        if missing := [party for party in self._session.parties if party not in self._signatures]:
            hint = f"that is no proof of cheating, as a cheater can keep an honest party from signing; {hint}"
            detail = f"{name_parties(missing)} did not sign the inputs that party {self._session.party} received."
            raise TriplemintError(detail, hint=hint, party=missing[0]).with_code("not_synchronised")
        raise Timeout("the last signature on the inputs came after the deadline.", hint=hint)

    def _consider(self, certificate: Mapping[int, bytes], relays: Mapping[int, bytes]) -> None:
        """Accept and forward a complete certificate, unless it is too late for its number of relay signatures."""
        session = self._session
        if self._decided.is_set() or time.time() >= self._cutoff(len(relays)):
            return
        relays = {**relays, session.party: self._signer.sign(self._message("relay", session.party))}
        data = b"".join(part.get(j, _NO_SIGNATURE) for part in (certificate, relays) for j in session.parties)
        for peer in session.peers:
            session.channel.send(peer, "certificate", data)
        self._accepted = True
        self._decided.set()

    def _refused_by(self, peer: int) -> None:
        """Record a refusal. Among t + 1 parties that refused to sign, one is honest, so no certificate can exist."""
        self._refusals.add(peer)
        if len(self._refusals) > self._t:
            self._decided.set()

    def _cutoff(self, relays: int) -> float:
        return self._timing.deadline + min(relays, self._t + 1) * self._timing.delay

    def _valid(self, role: str, signatures: Iterable[tuple[int, bytes]]) -> dict[int, bytes]:
        valid = {}
        for party, signature in signatures:
            with contextlib.suppress(CheckFailed):
                self._signer.verify(party, self._message(role, party), signature)
                valid[party] = signature
        return valid

    def _message(self, role: str, party: int) -> bytes:
        return self._session.digest(f"inputs-{role}", self._statement, party)
