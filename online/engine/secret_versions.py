"""One computation's use of stored secrets: locking them, agreeing on versions, and storing new ones.

A party writes a new version as pending, acknowledges it, and confirms it once a quorum has acknowledged: all n parties,
or n − t under a robust protocol. It records success in the same transaction. So a store has taken effect if and only if
some party has confirmed it, and the next computation finds out by asking every party.
docs/design/collections-and-secrets.md
gives the argument.
"""

import contextlib
from collections.abc import Collection, Mapping
from types import TracebackType
from typing import Self

from pydantic import BaseModel, Field, ValidationError

from triplemint.common.errors import Conflict, TriplemintError, name_parties
from triplemint.common.mpc.channel import malformed
from triplemint.common.mpc.session import ProtocolSession
from triplemint.common.protocols import PROTOCOL_INFO
from triplemint.common.stock import ProtocolName, StockSpec
from triplemint.online.backends import PROTOCOLS
from triplemint.online.backends.interface import PackedShares
from triplemint.online.compiler.stored_types import AlreadyStored, Layout, SecretUnfit, UnknownSecret, widening
from triplemint.online.engine.secret_store import Holding, SecretStore, Version
from triplemint.online.io.dtypes import dtype_to_json
from triplemint.online.io.json_fields import SAFE_INTEGER

# A holding travels as JSON, padded to a length that two of the longest versions fit.
HOLDING_BYTES = 1280
# Party 1 gives up on a locked name before the others give up on party 1, so that they learn why.
_LOCK_TIMEOUT_SHARE = 0.9


class SecretReport(BaseModel):
    """What a computation did with stored secrets. The numbers are versions."""

    loaded: dict[str, int] = {}
    stored: dict[str, int] = {}
    discarded: dict[str, int] = Field({}, description="Left by a computation that succeeded at no party.")
    recovered: list[str] = Field([], description="dgkn: secrets of which this party's share was missing or wrong.")
    weaker: list[str] = Field([], description="Loaded secrets whose level is below this run's, and so is the result's.")


class SecretUse:
    """The `SecretStorage` of one run. Inside its `with` block, call `agree`, run the schedule, and call `confirm`.

    `given` holds sharings that the schedule loads but that are not stored secrets. `creates` names the stores that must
    not overwrite a secret. After `agree`, `level` is the weakest among the run's level and those of its loads.
    """

    def __init__(
        self,
        secrets: SecretStore,
        computation: str,
        spec: StockSpec,
        loads: Mapping[str, Layout],
        stores: Mapping[str, Layout],
        given: Mapping[str, PackedShares],
        creates: Collection[str] = (),
    ) -> None:
        self.report = SecretReport()
        self.level = spec
        self.given = dict(given)
        self._secrets = secrets
        self._computation = computation
        self._spec = spec
        self._loads = loads
        self._stores = stores
        self._creates = creates
        self._locked: set[str] = set()
        self._old: dict[str, Version] = {}
        self._new: dict[str, Version] = {}

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: type | None, error: BaseException | None, trace: TracebackType | None) -> None:
        self._unlock(self._locked)

    async def agree(self, session: ProtocolSession, timeout: float) -> None:
        """Lock the secrets, exchange versions with the other parties, and choose those to load and to store."""
        if not (names := sorted({*self._loads, *self._stores})):
            return
        await self._lock_in_order(session, names, timeout * _LOCK_TIMEOUT_SHARE)
        own = b"".join(self._secrets.holding(name).model_dump_json().encode().ljust(HOLDING_BYTES) for name in names)
        received = await session.broadcast("versions", own)
        holdings = {name: {j: _read_holding(j, received[j], k) for j in received} for k, name in enumerate(names)}

        for name in names:
            version = self._resolve(name, holdings[name], session.party)
            if name in self._loads:
                self._load(session, name, version, holdings[name])
            if name in self._creates:
                self._require_new(name, holdings[name], session.party)
        self._new = {name: self._next_version(session, name, holdings[name]) for name in names if name in self._stores}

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
        """Confirm the new versions, once they are acknowledged. The caller records success in the same transaction."""
        with self._secrets.db.transaction() if self._new else contextlib.nullcontext():
            for name, version in self._new.items():
                self._secrets.confirm(name, version, everywhere=everywhere)
                self.report.stored[name] = version.version

    async def _lock_in_order(self, session: ProtocolSession, names: list[str], timeout: float) -> None:
        """Lock the names after party 1 has. Otherwise two computations could each lock at one party, and deadlock."""
        if session.party != 1:
            await session.channel.receive(1, "turn", 0)
        await self._secrets.lock(names, self._computation, timeout)
        self._locked = set(names)
        if session.party == 1:
            for peer in session.peers:
                session.channel.send(peer, "turn", b"")

    def _resolve(self, name: str, holdings: Mapping[int, Holding], party: int) -> Version | None:
        """Return the highest version that any party has confirmed, and confirm or discard this party's pending one."""
        confirmed = [holding.current for holding in holdings.values() if holding.current]
        newest = max(confirmed, key=lambda version: version.version, default=None)
        lacking = _lacking(newest, holdings) if newest else []
        disputed = newest is not None and (
            len(lacking) > _recoverable_parties(newest.protocol, len(holdings))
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

    def _load(
        self, session: ProtocolSession, name: str, version: Version | None, holdings: Mapping[int, Holding]
    ) -> None:
        if version is None:
            raise _unknown(name, "no party has")
        lacking = _lacking(version, holdings)
        own = self._secrets.holding(name).current
        if own != version and (session.party not in lacking or (own and own.version >= version.version)):
            raise Conflict(
                f'a store of "{name}" was in doubt, and the parties disagree on whether it took effect.',
                hint="some party reported it differently from a secret that was stored with it. "
                "See `triplemint secrets list` before you submit again.",
            )
        if name in self._stores:
            self._require_first_run(name, version)
        shift = _require_fit(name, version, self._loads[name], self._spec)
        if _is_below(version, self._spec):
            self.report.weaker.append(name)
            self.level = StockSpec(
                protocol=self.level.protocol,
                security=min(self.level.security, version.security),
                insecure=self.level.insecure or version.insecure,
            )
        shares = b"" if session.party in lacking else self._secrets.shares(name, version)
        self.given[name] = PackedShares(shares, shift, frozenset(lacking))
        self._old[name] = version
        self.report.loaded[name] = version.version

    def _require_first_run(self, name: str, version: Version) -> None:
        if number := self._secrets.stored_by(name, version, self._computation):
            raise AlreadyStored(
                f'an earlier run of "{self._computation}" stored version {number} of "{name}", even if it failed here '
                "or its result was deleted. This run would apply it twice.",
                hint="go on to the next computation; or, to apply it again, use another name.",
            )

    def _require_new(self, name: str, holdings: Mapping[int, Holding], party: int) -> None:
        """Refuse to overwrite a secret. Only this party's own version proves a store, as a peer's is untrusted."""
        if own := self._secrets.holding(name).current:
            self._require_first_run(name, own)
            raise _exists(name, own)
        for holder, holding in holdings.items():
            if holder != party and holding.current:
                raise _claimed(name, holding.current, holder)

    def _next_version(self, session: ProtocolSession, name: str, holdings: Mapping[int, Holding]) -> Version:
        highest = max((v.version for h in holdings.values() for v in (h.current, h.pending) if v), default=0)
        if highest == SAFE_INTEGER:
            raise Conflict(f'some party says that "{name}" has its last version.', hint="use another name.")
        layout = self._stores[name]
        return Version(
            **self.level.model_dump(),
            made_at=self._spec if self.report.weaker else None,
            version=highest + 1,
            since=self._old[name].since if name in self._old else highest + 1,
            id=session.id.hex(),
            computation=self._computation,
            shape=layout.shape,
            dtype=dtype_to_json(layout.dtype),
        )

    def _unlock(self, names: set[str]) -> None:
        self._secrets.unlock(names)
        self._locked = self._locked - names


def require_loadable(secrets: SecretStore, name: str, wanted: Layout, spec: StockSpec) -> None:
    """Refuse a load that this party alone can tell will fail. A robust protocol can recover a missed version."""
    holding = secrets.holding(name)
    if PROTOCOLS[spec.protocol].robust or holding.pending:
        return
    if holding.current is None:
        raise _unknown(name, "this party does not have")
    _require_fit(name, holding.current, wanted, spec)


def require_creatable(secrets: SecretStore, name: str, computation: str) -> None:
    """Refuse to overwrite a secret.

    A rerun of the storing computation is refused later, so that all parties learn why.
    """
    if (version := secrets.holding(name).current) and not secrets.stored_by(name, version, computation):
        raise _exists(name, version)


def secret_title(name: str) -> str:
    """Name a stored secret as its users know it."""
    return f'the collection "{name.split("/")[1]}"' if "/" in name else f'the secret "{name}"'


def level_text(spec: StockSpec) -> str:
    return f"security {spec.security}" + " with insecure stock" * spec.insecure


def _is_below(spec: StockSpec, other: StockSpec) -> bool:
    return spec.security < other.security or (spec.insecure and not other.insecure)


def _require_fit(name: str, version: Version, wanted: Layout, spec: StockSpec) -> int:
    """Raise unless a run can load this version, and return the shift that converts it to the wanted type."""
    if version.protocol != spec.protocol:
        raise SecretUnfit(
            f"{secret_title(name)} was stored under {version.protocol}, and cannot be loaded under {spec.protocol}.",
            hint=f"run the program with --protocol {version.protocol}.",
        )
    if _is_below(spec, least := version.min_level_to_load):
        raise SecretUnfit(
            f"{secret_title(name)} was made at {level_text(least)}, and a run at {level_text(spec)} could leak it.",
            hint=f"run the program with --security {least.security}{'' if least.insecure else ' and no --insecure'}.",
        )
    return widening(name, version.layout, wanted)


def _exists(name: str, version: Version) -> Conflict:
    return Conflict(
        f'the program would overwrite the secret "{name}" without loading it: this party has version '
        f'{version.version}, stored by "{version.computation}".',
        hint=f'store under another name; or, to overwrite it, write p.store("{name}", …, replace=True).',
    )


def _claimed(name: str, version: Version, holder: int) -> Conflict:
    return Conflict(
        f'party {holder} says that it has version {version.version} of the secret "{name}", stored by '
        f'"{version.computation}". This party has none. The program would overwrite it without loading it.',
        hint="ask the other parties whether they have it. Store under another name; or, to overwrite it, write "
        f'p.store("{name}", …, replace=True).',
        reported_by=holder,
    )


def _read_holding(sender: int, data: bytes, position: int) -> Holding:
    try:
        return Holding.model_validate_json(data[position * HOLDING_BYTES : (position + 1) * HOLDING_BYTES])
    except ValidationError:
        raise malformed(sender, "versions of a secret that cannot be read") from None


def _lacking(version: Version, holdings: Mapping[int, Holding]) -> list[int]:
    return [party for party, holding in holdings.items() if version not in (holding.current, holding.pending)]


def _recoverable_parties(protocol: ProtocolName, parties: int) -> int:
    """Return how many parties' shares can be recovered from the others'."""
    return PROTOCOL_INFO[protocol].threshold(parties) if PROTOCOLS[protocol].robust else 0


def _unknown(name: str, who: str) -> UnknownSecret:
    if "/" in name:
        hint = "close it first at every party. If a party was restored, restore a backup made after the closing."
        return UnknownSecret(f"{who} {secret_title(name)}.", hint=hint)
    hint = "run the program that stores it first; `triplemint secrets list` shows what there is."
    return UnknownSecret(f'{who} a secret called "{name}".', hint=hint)


def _mismatch(name: str, newest: Version, holdings: Mapping[int, Holding], party: int) -> TriplemintError:
    """Build the error for a disputed version.

    A version that only a peer reports may be a lie to frame an honest party.
    """
    rivals = {j: h.current for j, h in holdings.items() if h.current and h.current.version == newest.version}
    holder = party if party in rivals else min(rivals)
    version = rivals[holder]
    lacking = sorted({*_lacking(version, holdings), *(j for j, rival in rivals.items() if rival != version)})
    claim, hint = "has", "it was deleted there, or restored from an older backup."
    if holder != party:
        claim, hint = "says that it has", f"if that is true, {hint}"
    return TriplemintError(
        f'party {holder} {claim} version {version.version} of {secret_title(name)}, stored by "{version.computation}", '
        f"and {name_parties(lacking)} {'do' if len(lacking) > 1 else 'does'} not.",
        hint=f"{hint} Restore a newer one" + ("." if "/" in name else ", or store the secret anew with replace=True."),
        party=lacking[0],
        **({} if holder == party else {"reported_by": holder}),
    ).with_code("secret_mismatch")
