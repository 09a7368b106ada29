"""Scatter and gather: vectors sent privately from party to party, with no broadcast. Empty vectors are not sent."""

from collections.abc import Callable, Iterable, Mapping
from functools import partial

from triplemint.common.algebra.field import ELEMENT_BYTES, Vector
from triplemint.common.mpc.session import ProtocolSession, decode, offload_field


async def scatter(session: ProtocolSession, kind: str, vectors: Mapping[int, Vector]) -> None:
    """Send each peer its vector, if it has one."""

    def encode() -> dict[int, bytes]:
        distinct = {id(vectors[peer]): vectors[peer] for peer in receivers}
        return {key: vector.to_bytes() for key, vector in distinct.items()}

    receivers = [peer for peer in session.peers if len(vectors.get(peer, ()))]
    encoded = await offload_field(sum(len(vectors[peer]) for peer in receivers), encode)
    for peer in receivers:
        session.channel.send(peer, kind, encoded[id(vectors[peer])])


async def gather(session: ProtocolSession, kind: str, lengths: Mapping[int, int]) -> dict[int, Vector]:
    """Receive a vector of the given length from each of the peers in `lengths`."""
    received = {
        peer: await session.channel.receive(peer, kind, length * ELEMENT_BYTES) if length else b""
        for peer, length in lengths.items()
        if peer != session.party
    }
    parse = partial(decode, Vector.from_bytes)
    return await offload_field(
        sum(lengths.values()), lambda: {peer: parse(peer, data) for peer, data in received.items()}
    )


async def deal(
    session: ProtocolSession,
    kind: str,
    values: Vector,
    lengths: Mapping[int, int],
    share: Callable[[Vector], dict[int, Vector]],
) -> dict[int, Vector]:
    """Every party in `lengths` shares its `values`. Returns this party's shares, by dealer."""
    shares = await offload_field(len(values) * len(session.parties), partial(share, values))
    await scatter(session, kind, shares)
    own = {session.party: shares[session.party]} if session.party in lengths else {}
    return own | await gather(session, kind, lengths)


async def confirm_stored(session: ProtocolSession) -> bool:
    """Tell all parties that this one has stored its shares, and wait until all have said the same."""
    await session.exchange("stored", b"")
    return True


def same(parties: Iterable[int], length: int) -> dict[int, int]:
    """Return the `lengths` for parties that all send a vector of one length."""
    return dict.fromkeys(parties, length)
