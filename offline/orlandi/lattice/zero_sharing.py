"""Additive sharings of zero from seeds that each pair of parties exchanges once."""

import os
from dataclasses import dataclass
from typing import Self

from triplemint.common.algebra.field import Vector, stream_sum, vector
from triplemint.common.mpc.session import ProtocolSession
from triplemint.offline.orlandi.seeds import SEED_BYTES


@dataclass(frozen=True, repr=False)
class ZeroSharing:
    """The seeds that this party sent to its peers and those that it received, in the order of the peers."""

    session: ProtocolSession
    sent: list[bytes]
    received: list[bytes]

    @classmethod
    async def start(cls, session: ProtocolSession) -> Self:
        sent = [os.urandom(SEED_BYTES) for _ in session.peers]
        for peer, seed in zip(session.peers, sent, strict=True):
            session.channel.send(peer, "zero-seed", seed)
        received = [await session.channel.receive(peer, "zero-seed", SEED_BYTES) for peer in session.peers]
        return cls(session, sent, received)

    def share(self, block: int, length: int) -> Vector:
        """Return the streams of the sent seeds less those of the received ones. The caller must use a block once."""
        signs = vector([1] * len(self.sent) + [-1] * len(self.received))
        context = self.session.digest("lattice-zero", block)
        return stream_sum(context, b"".join(self.sent + self.received), signs, length)
