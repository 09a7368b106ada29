"""One run of a protocol among all parties: rounds, weak-crusader broadcast, commit-then-reveal and the coin flip.

A session keeps a running hash of everything that was sent to all parties. Every such message starts with the sender's
hash so far, and the receiver compares it with its own. So each round carries the echo of the broadcast before it, at no
cost in rounds. `confirm` is a round that carries only the echo.
"""

import asyncio
import os
from collections.abc import Callable, Mapping
from typing import TypeVar

from triplemint.common.errors import CheckFailed, ProgramMismatch, name_parties
from triplemint.common.mpc.channel import Channel, malformed
from triplemint.common.mpc.hashing import DIGEST_BYTES, digest

T = TypeVar("T")

NONCE_BYTES = 32
# Work on fewer elements than this does not hold up the event loop for long, even if it involves the group.
OFFLOAD_THRESHOLD = 2048
# The same for field arithmetic alone. This many elements take about a millisecond, and a thread adds a tenth of that.
FIELD_OFFLOAD_THRESHOLD = 32_768


class ProtocolSession:
    """One party's side of a protocol run. Create it with `ProtocolSession.start`."""

    def __init__(self, channel: Channel, cluster_id: bytes, session_id: bytes) -> None:
        self.channel = channel
        self.party = channel.party
        self.parties = range(1, channel.parties + 1)
        self.peers = [party for party in self.parties if party != self.party]
        self.cluster_id = cluster_id
        self.id = session_id
        self.transcript_hash = self.digest("transcript")
        self.notes: dict[int, bytes] = {}

    @classmethod
    async def start(
        cls,
        channel: Channel,
        cluster_id: bytes,
        terms: Mapping[str, bytes | str | int],
        note: bytes = b"",
        explain: Callable[[str, int, bytes], str] = lambda term, peer, note: "",
    ) -> "ProtocolSession":
        """Agree on `terms`, and derive the session id from them and from everyone's fresh nonces.

        Each party may also broadcast a `note`, all of one length, which the others then find in `notes`.
        Raises `ProgramMismatch`, naming the first term and the parties that differ. `explain` may add a sentence to
        that, given the term, the first such party and its note.
        """
        handshake = cls(channel, cluster_id, b"")
        mine = [handshake.digest("term", name, value) for name, value in terms.items()]
        offers = await handshake.exchange("terms", b"".join(mine) + note + os.urandom(NONCE_BYTES))
        notes = {party: offer[len(mine) * DIGEST_BYTES : -NONCE_BYTES] for party, offer in offers.items()}
        for position, name in enumerate(terms):
            term = slice(position * DIGEST_BYTES, (position + 1) * DIGEST_BYTES)
            if differing := [peer for peer in handshake.peers if offers[peer][term] != mine[position]]:
                detail = f"{name_parties(differing)} submitted another {name} than party {handshake.party} did."
                raise ProgramMismatch(
                    f"{detail} {explain(name, differing[0], notes[differing[0]])}".rstrip(),
                    hint=f"agree on one {name}, and submit again.",
                    party=differing[0],
                )
        await handshake.confirm()
        session = cls(channel, cluster_id, handshake.digest("session", handshake.transcript_hash))
        session.notes = notes
        return session

    def digest(self, label: str, *fields: bytes | str | int) -> bytes:
        """Hash `fields`, bound to this cluster and this session."""
        return digest(label, self.cluster_id, self.id, *fields)

    async def exchange(self, kind: str, payload: bytes, sizes: Mapping[int, int] | None = None) -> dict[int, bytes]:
        """Send one payload to all parties, and return every party's payload in party order, this party's included.

        Payloads are as long as this party's, or as `sizes` says. Only the next `exchange` confirms that all parties
        received the same.
        """
        self.channel.multicast(kind, self.transcript_hash + payload)
        payloads = dict.fromkeys(self.parties, payload)
        for peer in self.peers:
            size = len(payload) if sizes is None else sizes[peer]
            received = await self.channel.receive(peer, kind, DIGEST_BYTES + size)
            if received[:DIGEST_BYTES] != self.transcript_hash:
                raise CheckFailed(
                    f"parties {self.party} and {peer} did not receive the same broadcasts.", check="broadcast"
                )
            payloads[peer] = received[DIGEST_BYTES:]
        self.transcript_hash = self.digest("round", self.transcript_hash, kind, *payloads.values())
        return payloads

    async def confirm(self) -> None:
        """Make sure that all parties have received the same in every `exchange` so far."""
        await self.exchange("echo", b"")

    async def broadcast(self, kind: str, payload: bytes, sizes: Mapping[int, int] | None = None) -> dict[int, bytes]:
        """Weak-crusader broadcast: every honest party either aborts or returns the same payloads."""
        payloads = await self.exchange(kind, payload, sizes)
        await self.confirm()
        return payloads

    async def commit(self, kind: str, value: bytes) -> "HashCommitment":
        """Exchange hash commitments, which bind every party to a value that the others cannot see yet."""
        opening = os.urandom(NONCE_BYTES) + value
        hashes = await self.exchange(f"{kind}-hash", self.digest("pledge", kind, self.party, opening))
        return HashCommitment(self, kind, opening, hashes)

    async def commit_then_reveal(self, kind: str, value: bytes) -> dict[int, bytes]:
        """Broadcast values of one length, none of which can depend on another party's."""
        return await (await self.commit(kind, value)).reveal()

    async def flip_coin(self, before_reveal: Callable[[], None] = lambda: None) -> bytes:
        """Return 32 bytes that are uniform if a party is honest, and unknown until past broadcasts are confirmed."""
        commitment = await self.commit("coin", os.urandom(32))
        before_reveal()
        return self.digest("coin", *(await commitment.reveal()).values())


class HashCommitment:
    """Every party's hash commitment to a value, and the opening of this party's."""

    def __init__(self, session: ProtocolSession, kind: str, opening: bytes, hashes: dict[int, bytes]) -> None:
        self._session = session
        self._kind = kind
        self._opening = opening
        self._hashes = hashes

    async def reveal(self) -> dict[int, bytes]:
        """Open all the commitments, and return the values by party."""
        # This round carries the echo of the hashes. They bind the values, so the values need no echo of their own.
        openings = await self._session.exchange(self._kind, self._opening)
        for peer in self._session.peers:
            if self._session.digest("pledge", self._kind, peer, openings[peer]) != self._hashes[peer]:
                raise CheckFailed(
                    f'party {peer} revealed another "{self._kind}" than it had committed to.',
                    party=peer,
                    check="reveal",
                )
        return {party: opening[NONCE_BYTES:] for party, opening in openings.items()}


def decode(parse: Callable[[bytes], T], sender: int, data: bytes) -> T:
    """Parse a peer's bytes, and blame that peer if `parse` raises ValueError, as it must for any invalid encoding."""
    try:
        return parse(data)
    except ValueError as problem:
        raise malformed(sender, str(problem)) from None


async def offload(elements: int, work: Callable[[], T]) -> T:
    """Run `work` in a thread if it covers many `elements`, so that sockets are served meanwhile."""
    return await asyncio.to_thread(work) if elements >= OFFLOAD_THRESHOLD else work()


async def offload_field(elements: int, work: Callable[[], T]) -> T:
    """Do as `offload` does, for `work` that only copies field elements or does a few operations on each."""
    return await asyncio.to_thread(work) if elements >= FIELD_OFFLOAD_THRESHOLD else work()
