"""One run of a protocol among all parties: rounds, weak-crusader broadcast, commit-then-reveal and the coin flip.

A session keeps a running hash, the transcript, of everything that was said to all. Every message to all opens with the
sender's transcript so far, and the receiver compares it with its own. That is the broadcast's echo, riding on the next
round. `confirm` is a round that carries nothing else.
"""

import asyncio
import os
from collections.abc import Callable, Mapping
from typing import TypeVar

from triplemint.common.channel import Channel, malformed
from triplemint.common.errors import CheckFailed, ProgramMismatch, name_parties
from triplemint.common.labels import DIGEST_BYTES, digest

T = TypeVar("T")

NONCE_BYTES = 32
# Work on fewer elements than this is quicker than a hand-over to a thread.
THREAD_WORTHY = 2048


class Session:
    """Make one with `Session.start`."""

    def __init__(self, channel: Channel, cluster_id: bytes, session_id: bytes) -> None:
        self.channel = channel
        self.party = channel.party
        self.parties = range(1, channel.parties + 1)
        self.peers = [party for party in self.parties if party != self.party]
        self.cluster_id = cluster_id
        self.id = session_id
        self.transcript = self.digest("transcript")
        self.notes: dict[int, bytes] = {}

    @classmethod
    async def start(
        cls,
        channel: Channel,
        cluster_id: bytes,
        terms: Mapping[str, bytes | str | int],
        note: bytes = b"",
        explain: Callable[[str, int, bytes], str] = lambda term, peer, note: "",
    ) -> "Session":
        """Agree on `terms`, and derive the session id from them and from everyone's fresh nonces.

        The parties' notes may differ in all but length. They are broadcast too, and end up in `notes`.
        Raises `ProgramMismatch`, naming the first term and the parties that differ. `explain` may add a sentence to
        that, given the term, the first such party and its note.
        """
        lobby = cls(channel, cluster_id, b"")
        mine = [lobby.digest("term", name, value) for name, value in terms.items()]
        offers = await lobby.exchange("terms", b"".join(mine) + note + os.urandom(NONCE_BYTES))
        notes = {party: offer[len(mine) * DIGEST_BYTES : -NONCE_BYTES] for party, offer in offers.items()}
        for position, name in enumerate(terms):
            term = slice(position * DIGEST_BYTES, (position + 1) * DIGEST_BYTES)
            if differing := [peer for peer in lobby.peers if offers[peer][term] != mine[position]]:
                detail = f"{name_parties(differing)} submitted another {name} than party {lobby.party} did."
                raise ProgramMismatch(
                    f"{detail} {explain(name, differing[0], notes[differing[0]])}".rstrip(),
                    hint=f"agree on one {name}, and submit again.",
                    party=differing[0],
                )
        await lobby.confirm()
        session = cls(channel, cluster_id, lobby.digest("session", lobby.transcript))
        session.notes = notes
        return session

    def digest(self, label: str, *fields: bytes | str | int) -> bytes:
        """A hash that is good for this cluster and session only."""
        return digest(label, self.cluster_id, self.id, *fields)

    async def exchange(self, kind: str, payload: bytes, sizes: Mapping[int, int] | None = None) -> dict[int, bytes]:
        """Everyone sends one payload to all; returns them in party order, this party's included.

        Payloads are as long as this party's, or as `sizes` says. That all parties received the same is known only
        after the next `exchange`.
        """
        message = self.transcript + payload
        for peer in self.peers:
            self.channel.send(peer, kind, message)
        payloads = dict.fromkeys(self.parties, payload)
        for peer in self.peers:
            size = len(payload) if sizes is None else sizes[peer]
            received = await self.channel.receive(peer, kind, DIGEST_BYTES + size)
            if received[:DIGEST_BYTES] != self.transcript:
                raise CheckFailed(
                    f"parties {self.party} and {peer} did not receive the same broadcasts.", check="broadcast"
                )
            payloads[peer] = received[DIGEST_BYTES:]
        self.transcript = self.digest("round", self.transcript, kind, *payloads.values())
        return payloads

    async def confirm(self) -> None:
        """Make sure that all parties have received the same in every `exchange` so far."""
        await self.exchange("echo", b"")

    async def broadcast(self, kind: str, payload: bytes, sizes: Mapping[int, int] | None = None) -> dict[int, bytes]:
        """Weak-crusader broadcast: honest parties that return at all return the same."""
        payloads = await self.exchange(kind, payload, sizes)
        await self.confirm()
        return payloads

    async def pledge(self, kind: str, value: bytes) -> "Pledge":
        """The first half of commit-then-reveal: bind every party to a value that the others cannot see yet."""
        opening = os.urandom(NONCE_BYTES) + value
        hashes = await self.exchange(f"{kind}-hash", self.digest("pledge", kind, self.party, opening))
        return Pledge(self, kind, opening, hashes)

    async def commit_then_reveal(self, kind: str, value: bytes) -> dict[int, bytes]:
        """Broadcast values of one length, none of which can depend on another party's."""
        return await (await self.pledge(kind, value)).reveal()

    async def flip_coin(self, before_reveal: Callable[[], None] = lambda: None) -> bytes:
        """32 bytes that are uniform if any party is honest, and unknown until all earlier broadcasts are confirmed."""
        pledge = await self.pledge("coin", os.urandom(32))
        before_reveal()
        return self.digest("coin", *(await pledge.reveal()).values())


class Pledge:
    def __init__(self, session: Session, kind: str, opening: bytes, hashes: dict[int, bytes]) -> None:
        self._session = session
        self._kind = kind
        self._opening = opening
        self._hashes = hashes

    async def reveal(self) -> dict[int, bytes]:
        # The hashes' echo rides on this round. As they bind the values, the values need no echo of their own.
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
    """The one place where a peer's bytes become values. `parse` raises ValueError for what is not canonical."""
    try:
        return parse(data)
    except ValueError as problem:
        raise malformed(sender, str(problem)) from None


async def compute(elements: int, work: Callable[[], T]) -> T:
    """Do long work in a thread, so that sockets are served meanwhile."""
    return await asyncio.to_thread(work) if elements >= THREAD_WORTHY else work()
