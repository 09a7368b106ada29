"""One computation's use of stored secrets: taking turns, agreeing on versions, and storing new ones.

A party writes a new version as pending, says so, and confirms it when a quorum has said so: all n, or n − t under a
robust protocol. It reports success in the same transaction. So a store has taken effect if and only if some party has
confirmed it, and the next computation finds out by asking everyone. docs/secrets.md gives the argument.
"""

from collections.abc import Mapping
from types import TracebackType
from typing import Self

from pydantic import BaseModel, Field, ValidationError

from triplemint.common.channel import malformed
from triplemint.common.errors import Conflict, TriplemintError, name_parties
from triplemint.common.protocols import TRAITS
from triplemint.common.session import Session
from triplemint.common.stock import Grade, ProtocolName
from triplemint.online.backends import PROTOCOLS
from triplemint.online.backends.interface import Packed
from triplemint.online.compiler.stored import AlreadyStored, Layout, SecretUnfit, UnknownSecret, widening
from triplemint.online.document import SAFE_INTEGER
from triplemint.online.dtypes import dtype_to_json
from triplemint.online.engine.secrets import Holding, Secrets, Version

# A holding travels as JSON, padded to a length that two of the longest versions fit.
HOLDING_BYTES = 1024
# Party 1 gives up on a locked name before the others give up on party 1, so that they learn why.
_LOCK_PATIENCE = 0.9


class SecretReport(BaseModel):
    """What a computation did with stored secrets. The numbers are versions."""

    loaded: dict[str, int] = {}
    stored: dict[str, int] = {}
    discarded: dict[str, int] = Field({}, description="Left by a computation that succeeded at no party.")
    recovered: list[str] = Field([], description="dgkn: secrets of which this party's share was missing or wrong.")
    weaker: list[str] = Field([], description="Loaded secrets that were stored at a lower level than this run's.")


class SecretUse:
    """`with SecretUse(…) as use:` `await use.agree(…)`, run a schedule with `use` as its keeper, `use.confirm(…)`.

    `given` are sharings that the schedule loads and that are not stored secrets.
    """

    def __init__(
        self,
        secrets: Secrets,
        computation: str,
        grade: Grade,
        loads: Mapping[str, Layout],
        stores: Mapping[str, Layout],
        given: Mapping[str, Packed],
    ) -> None:
        self.report = SecretReport()
        self.given = dict(given)
        self._secrets = secrets
        self._computation = computation
        self._grade = grade
        self._loads = loads
        self._stores = stores
        self._locked: set[str] = set()
        self._old: dict[str, Version] = {}
        self._new: dict[str, Version] = {}

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: type | None, error: BaseException | None, trace: TracebackType | None) -> None:
        self._unlock(self._locked)

    async def agree(self, session: Session, timeout: float) -> None:
        if not (names := sorted({*self._loads, *self._stores})):
            return
        await self._take_turn(session, names, timeout * _LOCK_PATIENCE)
        own = b"".join(self._secrets.holding(name).model_dump_json().encode().ljust(HOLDING_BYTES) for name in names)
        said = await session.broadcast("versions", own)
        holdings = {name: {j: _read_holding(j, said[j], k) for j in said} for k, name in enumerate(names)}

        for name in names:
            version = self._settle(name, holdings[name], session.party)
            if name in self._loads:
                self._load(session, name, version, holdings[name])
            if name in self._stores:
                self._new[name] = self._next(session, name, holdings[name])

    def loaded(self, recovered: Mapping[str, bytes]) -> None:
        for name in sorted(recovered.keys() & self._old.keys()):
            with self._secrets.db.transaction():
                self._secrets.write(name, self._old[name], recovered[name])
                self._secrets.confirm(name, self._old[name], everywhere=False)
            self.report.recovered.append(name)
        self.given.clear()
        self._unlock(self._locked - self._stores.keys())

    def keep(self, packed: Mapping[str, bytes]) -> None:
        with self._secrets.db.transaction():
            for name, version in self._new.items():
                self._secrets.write(name, version, packed[name])

    def confirm(self, *, everywhere: bool) -> None:
        """Once the back end has the acknowledgements. Record the computation's success in the same transaction."""
        with self._secrets.db.transaction():
            for name, version in self._new.items():
                self._secrets.confirm(name, version, everywhere=everywhere)
                self.report.stored[name] = version.version

    async def _take_turn(self, session: Session, names: list[str], patience: float) -> None:
        """Party 1 locks first. Otherwise two computations could each hold a name at one party, and wait for ever."""
        if session.party != 1:
            await session.channel.receive(1, "turn", 0)
        await self._secrets.lock(names, self._computation, patience)
        self._locked = set(names)
        if session.party == 1:
            for peer in session.peers:
                session.channel.send(peer, "turn", b"")

    def _settle(self, name: str, holdings: Mapping[int, Holding], party: int) -> Version | None:
        """The highest version that any party has confirmed. If a quorum holds it, nothing is in doubt afterwards."""
        confirmed = [holding.current for holding in holdings.values() if holding.current]
        newest = max(confirmed, key=lambda version: version.version, default=None)
        lacking = _lacking(newest, holdings) if newest else []
        disputed = newest is not None and (
            len(lacking) > _spare(newest.protocol, len(holdings))
            or any(version.version == newest.version and version != newest for version in confirmed)
        )
        if newest and disputed and name in self._loads:
            raise _mismatch(name, newest, holdings, party)

        with self._secrets.db.transaction():
            if pending := self._secrets.holding(name).pending:
                self._secrets.decide(pending.id, stored=pending in confirmed)
            if disputed:
                return None
            if newest and newest == self._secrets.holding(name).current:
                self._secrets.confirm(name, newest, everywhere=not lacking)
        for holding in holdings.values():
            if holding.pending and holding.pending.version > (newest.version if newest else 0):
                self.report.discarded[name] = holding.pending.version
        return newest

    def _load(self, session: Session, name: str, version: Version | None, holdings: Mapping[int, Holding]) -> None:
        if version is None:
            raise _unknown(name, "no party has")
        lacking = _lacking(version, holdings)
        own = self._secrets.holding(name).current
        if own != version and (session.party not in lacking or (own and own.version >= version.version)):
            raise Conflict(
                f'a store of "{name}" was in doubt, and was settled the other way for a secret stored with it.',
                hint="some party's word on the two differs. See `triplemint secrets list` before you submit again.",
            )
        if name in self._stores and version.computation == self._computation:
            raise AlreadyStored(
                f'an earlier run of "{version.computation}" stored version {version.version} of "{name}", even if it '
                "failed here. This run would apply it twice.",
                hint="go on to the next computation; or, to apply it again, use another name.",
            )
        shift = _fit(name, version, self._loads[name], self._grade.protocol)
        if version.security < self._grade.security or (version.insecure and not self._grade.insecure):
            self.report.weaker.append(name)
        shares = b"" if session.party in lacking else self._secrets.shares(name, version)
        self.given[name] = Packed(shares, shift, frozenset(lacking))
        self._old[name] = version
        self.report.loaded[name] = version.version

    def _next(self, session: Session, name: str, holdings: Mapping[int, Holding]) -> Version:
        highest = max((v.version for h in holdings.values() for v in (h.current, h.pending) if v), default=0)
        if highest == SAFE_INTEGER:
            raise Conflict(f'some party says that "{name}" has its last version.', hint="use another name.")
        layout = self._stores[name]
        return Version(
            **self._grade.model_dump(),
            version=highest + 1,
            id=session.id.hex(),
            computation=self._computation,
            shape=layout.shape,
            dtype=dtype_to_json(layout.dtype),
        )

    def _unlock(self, names: set[str]) -> None:
        self._secrets.unlock(names)
        self._locked = self._locked - names


def require_loadable(secrets: Secrets, name: str, wanted: Layout, protocol: ProtocolName) -> None:
    """What one party can tell alone. Under a robust protocol that is nothing: it may have missed a version."""
    holding = secrets.holding(name)
    if PROTOCOLS[protocol].robust or holding.pending:
        return
    if holding.current is None:
        raise _unknown(name, "this party does not have")
    _fit(name, holding.current, wanted, protocol)


def _fit(name: str, version: Version, wanted: Layout, protocol: ProtocolName) -> int:
    if version.protocol != protocol:
        raise SecretUnfit(
            f'the secret "{name}" was stored under {version.protocol}, and cannot be loaded under {protocol}.',
            hint=f"run the program with --protocol {version.protocol}.",
        )
    return widening(name, version.layout, wanted)


def _read_holding(sender: int, data: bytes, position: int) -> Holding:
    try:
        return Holding.model_validate_json(data[position * HOLDING_BYTES : (position + 1) * HOLDING_BYTES])
    except ValidationError:
        raise malformed(sender, "versions of a secret that cannot be read") from None


def _lacking(version: Version, holdings: Mapping[int, Holding]) -> list[int]:
    return [party for party, holding in holdings.items() if version not in (holding.current, holding.pending)]


def _spare(protocol: ProtocolName, parties: int) -> int:
    """How many parties' shares can be recovered from the others'."""
    return TRAITS[protocol].threshold(parties) if PROTOCOLS[protocol].robust else 0


def _unknown(name: str, who: str) -> UnknownSecret:
    hint = "run the program that stores it first; `triplemint secrets list` shows what there is."
    return UnknownSecret(f'{who} a secret called "{name}".', hint=hint)


def _mismatch(name: str, newest: Version, holdings: Mapping[int, Holding], party: int) -> TriplemintError:
    """For a version that this party has not confirmed it has only another's word, which may frame an honest one."""
    rivals = {j: h.current for j, h in holdings.items() if h.current and h.current.version == newest.version}
    holder = party if party in rivals else min(rivals)
    version = rivals[holder]
    lacking = sorted({*_lacking(version, holdings), *(j for j, rival in rivals.items() if rival != version)})
    claim, hint = "has", "it was deleted there, or restored from an older backup."
    if holder != party:
        claim, hint = "says that it has", f"if that is true, {hint}"
    return TriplemintError(
        f'party {holder} {claim} version {version.version} of the secret "{name}", stored by "{version.computation}", '
        f"and {name_parties(lacking)} {'do' if len(lacking) > 1 else 'does'} not.",
        hint=f"{hint} Restore a newer one, or store the secret anew.",
        party=lacking[0],
        **({} if holder == party else {"reported_by": holder}),
    ).with_code("secret_mismatch")
