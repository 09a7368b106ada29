"""Openings that wait for nobody in particular. Each completes once n − t shares lie on one polynomial of degree t.

Those hold t + 1 honest shares, so the polynomial is the right one; and the honest parties alone are enough. Each peer
has a listener of its own, which follows the openings at that peer's pace. Shares that come late are still compared, so
that a liar is named even if it is slow.
"""

import asyncio
import contextlib
import math
from collections.abc import Awaitable, Callable, Mapping
from functools import partial

from triplemint.common.errors import CheckFailed, PeerUnreachable, TriplemintError, name_parties
from triplemint.common.field import ELEMENT_BYTES, Vector
from triplemint.common.reed_solomon import Fingerprinter, Fingerprints, vartime_decode, vartime_extend
from triplemint.common.session import Session, compute, decode
from triplemint.common.shamir import interpolate
from triplemint.common.tasks import spawn
from triplemint.online.backends.post import scatter


class Reconstruction:
    """One opening at one party. Once `basis` is set, `shares` holds just the t + 1 vectors behind it."""

    def __init__(self, kind: str, length: int, fingerprinter: Fingerprinter, threshold: int, parties: int) -> None:
        self.kind = kind
        self.length = length
        self.fingerprint = fingerprinter
        self.shares: dict[int, Vector] = {}
        self.points: dict[int, int] = {}
        self.heard: set[int] = set()
        self.basis: dict[int, int] | None = None
        self._t = threshold
        self._needed = parties - threshold

    def add(self, party: int, shares: Vector, fingerprint: int) -> set[int]:
        """Returns the parties that are now known to have lied."""
        self.heard.add(party)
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
        return await compute(self.length, partial(interpolate, shares, at))


class RobustOpener:
    """`listen` starts the listeners, and `close` ends them. `cheaters` gains every party that is caught."""

    def __init__(self, session: Session, threshold: int, cheaters: set[int]) -> None:
        self._session = session
        self._t = threshold
        self._cheaters = cheaters
        self._fingerprints = Fingerprints()
        self._due: dict[int, asyncio.Queue[Reconstruction]] = {peer: asyncio.Queue() for peer in session.peers}
        self._listeners: list[asyncio.Task[None]] = []
        self._news = asyncio.Event()

    def listen(self, prelude: Callable[[int], Awaitable[None]]) -> None:
        """From here on no wait has a deadline. `prelude(peer)` reads what a peer sends before its first opening."""
        self._session.channel.timeout = math.inf
        self._listeners = [spawn(self._listen(peer, prelude)) for peer in self._session.peers]

    def close(self) -> None:
        for listener in self._listeners:
            listener.cancel()

    async def correct(self, shares: Mapping[int, Vector], at: int = 0) -> Vector:
        """The values at `at` of the polynomials behind n parties' shares, of which t may be wrong or left out."""
        length = len(next(iter(shares.values())))
        opening = self._begin("", length)
        for party, vector in shares.items():
            self._cheaters |= opening.add(party, vector, await compute(length, partial(opening.fingerprint, vector)))
        if opening.basis is None:
            raise self._too_many_liars()
        return await opening.values(at)

    async def open(self, kind: str, shares: Mapping[int, Vector]) -> Vector:
        """Send each party its `shares`, and return the values behind those that are for this party."""
        session, own = self._session, shares[self._session.party]
        await scatter(session, kind, shares)
        return await (await self._complete(kind, own)).values() if len(own) else own

    async def roll_call(self, kind: str, grace: float) -> bool:
        """Wait until n − t parties have come this far, and `grace` seconds for the rest. Returns whether all have."""
        session, zero = self._session, Vector.zeros(1)
        await scatter(session, kind, dict.fromkeys(session.peers, zero))
        opening = await self._complete(kind, zero)
        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout(grace):
                while self._due.keys() - opening.heard:
                    self._news.clear()
                    await self._news.wait()
        return len(opening.heard) == len(session.parties)

    async def _complete(self, kind: str, own: Vector) -> Reconstruction:
        session = self._session
        opening = self._begin(kind, len(own))
        opening.add(session.party, own, await compute(len(own), partial(opening.fingerprint, own)))
        for queue in self._due.values():
            queue.put_nowait(opening)

        while opening.basis is None:
            self._require_hope(opening)
            self._news.clear()
            await self._news.wait()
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
                opening = await self._due[peer].get()
                # Another peer's share may have shown this one to be a liar meanwhile.
                if peer in self._cheaters:
                    return
                data = await self._session.channel.receive(peer, opening.kind, opening.length * ELEMENT_BYTES)
                self._cheaters |= opening.add(peer, *await compute(opening.length, partial(read, opening, data)))
                self._news.set()
        except TriplemintError as error:
            # What a peer says of others as it leaves is only its word.
            if isinstance(error, CheckFailed) and "reported_by" not in error.facts:
                self._cheaters.add(peer)
        finally:
            del self._due[peer]
            self._news.set()

    def _require_hope(self, opening: Reconstruction) -> None:
        """Beyond the threshold an opening may never complete. Say so where that can be seen."""
        parties = self._session.parties
        gone = [party for party in parties if party not in opening.points and party not in self._due]
        if len(gone) + len(opening.points) < len(parties) and len(gone) <= self._t:
            return
        if len(gone) <= self._t or self._cheaters.intersection(gone):
            raise self._too_many_liars()
        raise PeerUnreachable(
            f"{name_parties(gone)} left, and dgkn can finish without only {self._t} of {len(parties)} parties.",
            hint="ask whether their engines are running, then submit again.",
            party=gone[0],
        )

    def _too_many_liars(self) -> CheckFailed:
        return CheckFailed(f"more than {self._t} of the parties sent false shares or left.", check="threshold")
