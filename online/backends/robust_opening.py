"""Error-correcting openings of Shamir shares. Each completes once n − t shares lie on one polynomial of degree t.

At least t + 1 of those shares are honest, so the polynomial is the right one, and the honest parties alone supply
enough. Each peer has its own listener task, which follows the openings at that peer's pace. Late shares are still
compared, so a cheater is identified even if it is slow.
"""

import asyncio
import contextlib
import math
from collections.abc import Awaitable, Callable, Mapping
from functools import partial

from triplemint.common.algebra.field import ELEMENT_BYTES, Vector
from triplemint.common.algebra.reed_solomon import Fingerprinter, Fingerprints, vartime_decode, vartime_extend
from triplemint.common.algebra.shamir import interpolate
from triplemint.common.errors import CheckFailed, PeerUnreachable, TriplemintError, name_parties
from triplemint.common.mpc.collectives import gather, same, scatter
from triplemint.common.mpc.session import ProtocolSession, decode, offload_field
from triplemint.common.runtime.tasks import spawn


class Reconstruction:
    """The state of one opening at one party. Once `basis` is set, `shares` holds only the t + 1 vectors behind it."""

    def __init__(self, kind: str, length: int, fingerprinter: Fingerprinter, threshold: int, parties: int) -> None:
        self.kind = kind
        self.length = length
        self.fingerprint = fingerprinter
        self.shares: dict[int, Vector] = {}
        self.points: dict[int, int] = {}
        self.senders: set[int] = set()
        self.basis: dict[int, int] | None = None
        self._t = threshold
        self._needed = parties - threshold

    def add(self, party: int, shares: Vector, fingerprint: int) -> set[int]:
        """Record a party's shares, and return the parties that are now known to have sent false ones."""
        self.senders.add(party)
        if self.basis is not None:
            return set() if vartime_extend(self.basis, party) == fingerprint else {party}
        self.shares[party], self.points[party] = shares, fingerprint
        agreeing = vartime_decode(self.points, self._t, self._needed)
        if agreeing is None:
            return set()
        self.basis = dict(sorted(agreeing.items())[: self._t + 1])
        self.shares = {party: self.shares[party] for party in self.basis}
        return self.points.keys() - agreeing.keys()

    async def values(self, at: int = 0) -> Vector:
        shares, self.shares = self.shares, {}
        return await offload_field(self.length, partial(interpolate, shares, at))


class RobustOpener:
    """Opens Shamir sharings, and adds every party that it catches to `cheaters`.

    Until `listen` is called, an opening waits for all n shares, each within the channel's timeout. Only those openings
    can `abort_on_cheating`. After `listen`, an opening waits for no particular party, and the caller must `close`.
    """

    def __init__(
        self, session: ProtocolSession, threshold: int, cheaters: set[int], *, abort_on_cheating: bool = False
    ) -> None:
        self._abort_on_cheating = abort_on_cheating
        self._session = session
        self._t = threshold
        self._cheaters = cheaters
        self._fingerprints = Fingerprints()
        self._queues: dict[int, asyncio.Queue[Reconstruction]] = {peer: asyncio.Queue() for peer in session.peers}
        self._listeners: list[asyncio.Task[None]] = []
        self._progress = asyncio.Event()

    def listen(self, prelude: Callable[[int], Awaitable[None]]) -> None:
        """Start the listeners and remove all timeouts. `prelude(peer)` reads what precedes a peer's first opening."""
        self._session.channel.timeout = math.inf
        self._listeners = [spawn(self._listen(peer, prelude)) for peer in self._session.peers]

    def close(self) -> None:
        for listener in self._listeners:
            listener.cancel()

    async def correct(self, shares: Mapping[int, Vector], at: int = 0) -> Vector:
        """Evaluate at `at` the polynomials behind the parties' shares, of which up to t may be wrong or missing."""
        length = len(next(iter(shares.values())))
        opening = self._begin("", length)
        for party, vector in shares.items():
            self._cheaters |= opening.add(
                party, vector, await offload_field(length, partial(opening.fingerprint, vector))
            )
        if opening.basis is None:
            raise self._too_many_cheaters()
        if self._abort_on_cheating and (cheaters := sorted(self._cheaters)):
            raise CheckFailed(f"{name_parties(cheaters)} sent a false share.", party=cheaters[0], check="share")
        return await opening.values(at)

    async def open(self, kind: str, shares: Mapping[int, Vector]) -> Vector:
        """Send each party its entry of `shares`, and reconstruct the values that are opened to this party."""
        session, own = self._session, shares[self._session.party]
        await scatter(session, kind, shares)
        if not len(own):
            return own
        if self._listeners:
            return await (await self._complete(kind, own)).values()
        return await self.correct({session.party: own, **await gather(session, kind, same(session.peers, len(own)))})

    async def await_quorum(self, kind: str, grace: float) -> bool:
        """Wait until n − t parties have come this far, and `grace` seconds for the rest. Return whether all have."""
        session, zero = self._session, Vector.zeros(1)
        await scatter(session, kind, dict.fromkeys(session.peers, zero))
        opening = await self._complete(kind, zero)
        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout(grace):
                while self._queues.keys() - opening.senders:
                    self._progress.clear()
                    await self._progress.wait()
        return len(opening.senders) == len(session.parties)

    async def _complete(self, kind: str, own: Vector) -> Reconstruction:
        session = self._session
        opening = self._begin(kind, len(own))
        opening.add(session.party, own, await offload_field(len(own), partial(opening.fingerprint, own)))
        for queue in self._queues.values():
            queue.put_nowait(opening)

        while opening.basis is None:
            self._require_completable(opening)
            self._progress.clear()
            await self._progress.wait()
        return opening

    def _begin(self, kind: str, length: int) -> Reconstruction:
        fingerprinter = self._fingerprints.for_length(length)
        return Reconstruction(kind, length, fingerprinter, self._t, len(self._session.parties))

    async def _listen(self, peer: int, prelude: Callable[[int], Awaitable[None]]) -> None:
        def read(opening: Reconstruction, data: bytes) -> tuple[Vector, int]:
            shares = decode(Vector.from_bytes, peer, data)
            return shares, opening.fingerprint(shares)

        try:
            await prelude(peer)
            while True:
                opening = await self._queues[peer].get()
                # In the meantime, another peer's share may have exposed this peer as a cheater.
                if peer in self._cheaters:
                    return
                data = await self._session.channel.receive(peer, opening.kind, opening.length * ELEMENT_BYTES)
                self._cheaters |= opening.add(peer, *await offload_field(opening.length, partial(read, opening, data)))
                self._progress.set()
        except TriplemintError as error:
            # An accusation that a peer makes as it leaves is untrusted.
            if isinstance(error, CheckFailed) and "reported_by" not in error.facts:
                self._cheaters.add(peer)
        finally:
            del self._queues[peer]
            self._progress.set()

    def _require_completable(self, opening: Reconstruction) -> None:
        """Raise if the opening visibly can never complete, which takes more than t faulty parties."""
        parties = self._session.parties
        gone = [party for party in parties if party not in opening.points and party not in self._queues]
        if len(gone) + len(opening.points) < len(parties) and len(gone) <= self._t:
            return
        if len(gone) <= self._t or self._cheaters.intersection(gone):
            raise self._too_many_cheaters()
        raise PeerUnreachable(
            f"{name_parties(gone)} left, and dgkn can finish without only {self._t} of {len(parties)} parties.",
            hint="ask whether their engines are running, then submit again.",
            party=gone[0],
        )

    def _too_many_cheaters(self) -> CheckFailed:
        return CheckFailed(f"more than {self._t} of the parties sent false shares or left.", check="threshold")
