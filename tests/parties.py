"""Several parties in one process, over in-memory channels, with any of them made to cheat."""

import asyncio
import os
from functools import reduce
from operator import add

from triplemint.common.algebra.field import P, integers, random_vector, scalar, total, vector
from triplemint.common.algebra.group import Points
from triplemint.common.errors import CheckFailed
from triplemint.common.mpc.channel import FrameChannel
from triplemint.common.mpc.session import ProtocolSession
from triplemint.common.pedersen.commitments import Committed, Shares, pack_items, unpack_items

CLUSTER_ID = os.urandom(32)


def network(parties, timeout=60):
    channels = {}
    for party in range(1, parties + 1):

        def transmit(to, frame, sender=party):
            channels[to].deliver(sender, frame)

        channels[party] = FrameChannel(party, parties, transmit, timeout=timeout, backlog=1 << 30)
    return channels


async def run_parties(parties, protocol, cheats=None, timeout=60):
    """Run `protocol(session)` at every party; returns each party's result or exception.

    `cheats[party](session)` may alter that party's session first, or return a protocol to run in its place.
    """

    async def run(channel):
        with channel.concluding():
            session = await ProtocolSession.start(channel, CLUSTER_ID, {})
            cheat = (cheats or {}).get(channel.party)
            return await ((cheat and cheat(session)) or protocol)(session)

    channels = network(parties, timeout)
    results = await asyncio.gather(*map(run, channels.values()), return_exceptions=True)
    return dict(zip(channels, results, strict=True))


async def run_honestly(parties, protocol):
    results = await run_parties(parties, protocol)
    for result in results.values():
        if isinstance(result, BaseException):
            raise result
    return results


def lying(kind, alter, occurrence=0):
    """A cheat that says `alter(payload)` to all, in one round of `kind`, and believes its own lie."""

    def cheat(session):
        exchange, seen = session.exchange, []

        async def altered(name, payload, sizes=None):
            if name == kind:
                seen.append(name)
                if len(seen) == occurrence + 1:
                    payload = alter(payload)
            return await exchange(name, payload, sizes)

        session.exchange = altered

    return cheat


def tampering(kind, alter, to=None):
    """A cheat that alters its messages of `kind` on the wire: to one party, or to all."""

    def cheat(session):
        send = session.channel.send

        def altered(receiver, name, payload):
            send(receiver, name, alter(payload) if name == kind and to in (None, receiver) else payload)

        session.channel.send = altered

    return cheat


def plus_one(payload):
    """Add 1 to the field element that ends a payload."""
    return payload[:-32] + scalar(int.from_bytes(payload[-32:], "little") + 1).to_bytes()


def assert_caught(results, check, cheater):
    """Every honest party stopped because of `check`, and at least one saw it fail for itself."""
    honest = [result for party, result in results.items() if party != cheater]
    assert all(isinstance(result, CheckFailed) and result.check == check for result in honest), honest
    assert any("reported_by" not in result.facts for result in honest)


def deal(parties, values):
    """A dealer's sharing of integers: one `Committed` a party."""
    others = [random_vector(len(values)) for _ in range(parties - 1)]
    shares = [Shares.blind(part) for part in (vector(values) - total(others), *others)]
    commitments = reduce(add, (part.commit() for part in shares)).to_bytes()
    return {party: Committed(part, commitments) for party, part in enumerate(shares, 1)}


def deal_items(parties, kind, count):
    """A dealer's stock: packed items for each party."""
    a, b = integers(random_vector(count)), integers(random_vector(count))
    parts = {
        "triple": [a, b, [x * y % P for x, y in zip(a, b, strict=True)]],
        "random": [a],
        "bit": [[x & 1 for x in a]],
    }
    dealt = [deal(parties, values) for values in parts[kind]]
    return {party: pack_items([part[party] for part in dealt]) for party in range(1, parties + 1)}


def recombine(kind, items_by_party):
    """The values behind all parties' packed items, a list for each part, checked against the commitments."""
    values = []
    for sharings in zip(*(unpack_items(kind, items) for items in items_by_party), strict=True):
        x, rho1, rho2 = (total(getattr(s.shares, name) for s in sharings) for name in ("values", "rho1", "rho2"))
        assert {sharing.commitments for sharing in sharings} == {Points.commit(x, rho1, rho2).to_bytes()}
        values.append(integers(x))
    return values
