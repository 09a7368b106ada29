"""The back ends of programs, made to run one schedule after another."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, Protocol

from triplemint.common.errors import CheckFailed, name_parties
from triplemint.common.field import Vector
from triplemint.common.sharing import Shared
from triplemint.common.stock import KINDS, Kind, ProtocolName
from triplemint.online.backends.bgw import Bgw
from triplemint.online.backends.dgkn import Dgkn
from triplemint.online.backends.interface import Backend, Seat
from triplemint.online.backends.orlandi import Orlandi
from triplemint.online.backends.paillier import Paillier
from triplemint.online.backends.plain import Plain, PlainBackend
from triplemint.online.backends.post import gather, same, scatter
from triplemint.online.backends.robust import RobustOpener
from triplemint.online.backends.synchronisation import Timing
from triplemint.online.compiler.schedule import Schedule


class LiveBackend(Backend[Any], Protocol):
    def begin(self, schedule: Schedule, history: int) -> None:
        """Take up the next schedule. `history` bounds the elements computed since the last `settle`, its own too."""

    async def check(self) -> None:
        """Check all that was opened so far."""

    def settle(self, secrets: Sequence[Any]) -> None:
        """Drop what these sharings remember of how they were computed. It blocks."""


class _Orlandi(Orlandi):
    """One `Opener` serves the whole session, so the one rule of opening holds from step to step."""

    def begin(self, schedule: Schedule, history: int) -> None:
        self._schedule = schedule
        self._opener.history = history
        self._output_masks.clear()
        self._known_output_masks.clear()

    async def enter(self, own: Mapping[str, Vector]) -> list[Shared]:
        masks = self._schedule.entries or any(exit_.to for exit_ in self._schedule.exits)
        return await super().enter(own) if masks else []

    async def leave(self, secrets: Sequence[Shared]) -> list[Vector | None]:
        if list(map(len, secrets)) == [1] and not self._schedule.exits[0].to:
            return [await self._opener.open_one(secrets[0])]
        return await super().leave(secrets)

    async def check(self) -> None:
        await self._opener.check()

    def settle(self, secrets: Sequence[Shared]) -> None:
        for secret in secrets:
            secret.form.settle()


class _Memoryless(PlainBackend):
    def begin(self, schedule: Schedule, history: int) -> None:
        self._schedule = schedule

    async def check(self) -> None:
        pass

    def settle(self, secrets: Sequence[Plain]) -> None:
        pass


class _Paillier(_Memoryless, Paillier):
    pass


class _Bgw(_Memoryless, Bgw):
    def begin(self, schedule: Schedule, history: int) -> None:
        super().begin(schedule, history)
        self._handed_out = dict.fromkeys(self._handed_out, 0)


class _StrictOpener(RobustOpener):
    """Waits for all n shares, each by the channel's deadline, and stops at a false one."""

    async def open(self, kind: str, shares: Mapping[int, Vector]) -> Vector:
        session, own = self._session, shares[self._session.party]
        await scatter(session, kind, shares)
        return await self.correct({session.party: own, **await gather(session, kind, same(session.peers, len(own)))})

    async def correct(self, shares: Mapping[int, Vector], at: int = 0) -> Vector:
        if not len(own := shares[self._session.party]):
            return own
        values = await super().correct(shares, at)
        if liars := sorted(self._cheaters):
            raise CheckFailed(f"{name_parties(liars)} sent a false share.", party=liars[0], check="share")
        return values


class _Dgkn(_Memoryless, Dgkn):
    """Secure with abort. Any party can stop a session by sending no step, so there is no end to guarantee."""

    def __init__(self, schedule: Schedule, seat: Seat) -> None:
        super().__init__(schedule, seat)
        self._opener = _StrictOpener(seat.session, self._t, self.cheaters)

    async def enter(self, own: Mapping[str, Vector]) -> list[Plain]:
        self._stock.clear()
        if not self._schedule.entries:
            await self._fetch_stock()
            return []
        entered = await super().enter(own)
        for entry in self._schedule.entries:
            if entry.name in self.zeroed_inputs:
                detail = f"party {entry.party} gave an input that is not of its type."
                raise CheckFailed(detail, party=entry.party, check="range")
        return entered

    async def _synchronise(self, timing: Timing) -> None:
        """Each party goes on only with a certificate of its own. As it may abort, it need not know who else has one."""
        session, notary = self._session, self._notary
        statements = {party: session.digest("live-inputs", session.transcript, party) for party in session.parties}
        for party, signature in (await session.exchange("signature", notary.sign(statements[session.party]))).items():
            try:
                notary.verify(party, statements[party], signature)
            except CheckFailed:
                raise CheckFailed(f"party {party} did not sign the inputs.", party=party, check="signature") from None


LIVE: dict[ProtocolName, Callable[[Schedule, Seat], LiveBackend]] = {
    "orlandi": _Orlandi,
    "dgkn": _Dgkn,
    "bgw": _Bgw,
    "paillier": _Paillier,
}
# The others are made on the spot.
STOCKED: dict[ProtocolName, Sequence[Kind]] = {
    "orlandi": KINDS,
    "dgkn": KINDS,
    "bgw": (),
    "paillier": ("triple", "bit"),
}
