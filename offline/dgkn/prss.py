"""Pseudorandom secret sharing and zero sharing (section 4.2): after the keys are set up, sharings need no messages.

Every set A of n − t parties has a key. With f_A of degree t, 1 at 0, and 0 at the parties outside A,

    [r]_t  = Σ_A ψ_A·f_A              [0]_2t = Σ_A Σ_{k = 1…t} ψ_{A,k}·x^k·f_A

One set is all honest, and its key alone makes both uniform to the corrupt parties, however they chose the other keys.
"""

import hmac
import itertools
import math
import os
from collections.abc import Iterator
from dataclasses import dataclass, field

from triplemint.common.algebra.field import P, Vector, scalar, stream_sum, vector
from triplemint.common.errors import CheckFailed
from triplemint.common.mpc.hashing import DIGEST_BYTES
from triplemint.common.mpc.session import ProtocolSession, offload
from triplemint.offline.dgkn.degree_check import threshold

KEY_BYTES = 32

Members = tuple[int, ...]


def streams_per_triple(parties: int) -> int:
    """Count the pseudorandom elements that one party draws for a, b, r and a sharing of zero."""
    t = threshold(parties)
    return math.comb(parties - 1, t) * (3 + t)


@dataclass(frozen=True, repr=False)
class Prss:
    """The keys of this party's sets, and each set's f_A at this party."""

    session: ProtocolSession
    keys: bytes
    weights: Vector
    # Every draw has a number of its own, which is the same at all parties.
    draws: Iterator[int] = field(default_factory=itertools.count)

    @classmethod
    async def start(cls, session: ProtocolSession) -> "Prss":
        keys = await _distribute_keys(session)
        await _compare_keys(session, keys)
        return cls(session, b"".join(keys.values()), vector([_weight(session, members) for members in keys]))

    async def random(self, count: int) -> Vector:
        context = self.session.digest("prss", next(self.draws))
        return await offload(count * len(self.weights), lambda: stream_sum(context, self.keys, self.weights, count))

    async def double(self, count: int) -> tuple[Vector, Vector]:
        r = await self.random(count)
        return r, r + await self._zero(count)

    async def _zero(self, count: int) -> Vector:
        """Return [0]_2t, which after exchanging the two sums is Σ_k x^k·[s_k]_t for t random sharings."""
        zero, x = Vector.zeros(count), scalar(self.session.party)
        for _ in range(threshold(len(self.session.parties))):
            zero = (zero + await self.random(count)) * x
        return zero


async def _distribute_keys(session: ProtocolSession) -> dict[Members, bytes]:
    """The first member of each set draws its key, and sends it to the others."""
    n, me = len(session.parties), session.party
    sets = [members for members in itertools.combinations(session.parties, n - threshold(n)) if me in members]

    drawn = {members: os.urandom(KEY_BYTES) for members in sets if members[0] == me}
    for peer in session.peers:
        if keys := _keys_of(peer, drawn):
            session.channel.send(peer, "set-keys", keys)

    for peer in session.peers:
        if theirs := [members for members in sets if members[0] == peer]:
            data = await session.channel.receive(peer, "set-keys", len(theirs) * KEY_BYTES)
            drawn |= {members: data[k * KEY_BYTES : (k + 1) * KEY_BYTES] for k, members in enumerate(theirs)}
    return {members: drawn[members] for members in sets}


async def _compare_keys(session: ProtocolSession, keys: dict[Members, bytes]) -> None:
    """Every two parties compare a hash of all the keys that both should hold."""
    me = session.party
    common = {peer: _keys_of(peer, keys) for peer in session.peers}
    for peer in session.peers:
        session.channel.send(peer, "set-keys-hash", session.digest("set-keys", me, peer, common[peer]))
    for peer in session.peers:
        theirs = await session.channel.receive(peer, "set-keys-hash", DIGEST_BYTES)
        if not hmac.compare_digest(theirs, session.digest("set-keys", peer, me, common[peer])):
            # Either may be honest: whoever drew the key could have sent them different ones.
            raise CheckFailed(f"parties {me} and {peer} hold different keys for one set.", check="set-key")


def _keys_of(party: int, keys: dict[Members, bytes]) -> bytes:
    return b"".join(key for members, key in keys.items() if party in members)


def _weight(session: ProtocolSession, members: Members) -> int:
    outside = [party for party in session.parties if party not in members]
    return math.prod(j - session.party for j in outside) * pow(math.prod(outside), -1, P)
