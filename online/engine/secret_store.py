"""Stores this party's shares of secrets, encrypted, by name and version.

A version is written as pending, and is confirmed once this party knows that enough parties hold it. A name has at most
one pending version, and its current version is the highest confirmed one. Names with a slash are internal to the
engine: no program can store them, and they are not listed.
"""

from collections.abc import Collection
from datetime import UTC, datetime
from typing import Annotated, Any, NamedTuple

from pydantic import BaseModel, Field, field_validator

from triplemint.common.errors import Busy, Conflict, InvalidInput, NotFound
from triplemint.common.runtime.notifier import ChangeNotifier
from triplemint.common.stock import StockSpec, StrictModel
from triplemint.common.storage.database import Database
from triplemint.online.compiler.stored_types import Layout
from triplemint.online.io.dtypes import dtype_from_json
from triplemint.online.io.json_fields import SAFE_INTEGER
from triplemint.online.io.limits import MAX_AXES, MAX_ELEMENTS

MAX_SECRETS = 10_000


class Version(StockSpec):
    """The public description of one version. It is the same at every party that holds it.

    `security` and `insecure` give the weakest level of any computation that its value has passed through.
    """

    version: int = Field(ge=1, le=SAFE_INTEGER)
    id: str = Field(pattern=r"^[0-9a-f]{64}$", description="The id of the run that stored it.")
    computation: str = Field(pattern=r"^[A-Za-z0-9 .:_/-]{1,160}$", description="The computation that stored it.")
    shape: tuple[Annotated[int, Field(ge=0, le=MAX_ELEMENTS)], ...] = Field(max_length=MAX_AXES)
    dtype: dict[str, Any]
    since: int = Field(1, ge=1, le=SAFE_INTEGER, description="The version from which updates led to this one.")
    made_at: StockSpec | None = Field(
        None, description="The level of the computation that stored it, if that is above the secret's own."
    )

    @field_validator("dtype")
    @classmethod
    def _is_a_type(cls, dtype: dict[str, Any]) -> dict[str, Any]:
        try:
            dtype_from_json(dtype)
        except InvalidInput:
            raise ValueError("not a type") from None
        return dtype

    @property
    def min_level_to_load(self) -> StockSpec:
        """The lowest level that may load it. A lower one would protect the value less than the storing run did."""
        return self.made_at or StockSpec(protocol=self.protocol, security=self.security, insecure=self.insecure)

    @property
    def layout(self) -> Layout:
        return Layout(self.shape, dtype_from_json(self.dtype))


class Holding(StrictModel):
    """The versions that one party holds under one name."""

    current: Version | None = None
    pending: Version | None = None


class StoredSecret(Version):
    """The current version of a secret; or its first, while that is pending."""

    name: str
    stored_at: datetime
    confirmed: bool = Field(description="If false, this party does not know whether the store took effect.")
    pending: int | None = Field(description="A version in doubt. The next computation on this name resolves it.")
    previous: int | None = Field(description="dgkn: an older version, kept until every party has this one.")


class SecretList(BaseModel):
    secrets: list[StoredSecret]


class _Row(NamedTuple):
    version: Version
    confirmed: bool
    stored_at: str


class SecretStore:
    def __init__(self, db: Database) -> None:
        self.db = db
        self._locked: dict[str, str] = {}
        self._unlocks = ChangeNotifier()

    def holding(self, name: str) -> Holding:
        rows = self._rows(name)
        return Holding(
            current=next((row.version for row in rows if row.confirmed), None),
            pending=next((row.version for row in rows if not row.confirmed), None),
        )

    def shares(self, name: str, version: Version) -> bytes:
        (sealed,) = self.db.execute("SELECT shares FROM secrets WHERE name = ? AND id = ?", name, version.id).fetchone()
        return self.db.unseal(sealed, "secret-shares", name, version.id)

    def write(self, name: str, version: Version, shares: bytes) -> None:
        """Write a version as the pending one, replacing any other."""
        with self.db.transaction():
            self.discard_pending(name)
            self.db.execute(
                "INSERT OR REPLACE INTO secrets VALUES (?, ?, ?, FALSE, ?, ?, ?)",
                *(name, version.id, version.version, datetime.now(UTC).isoformat()),
                self.db.seal(version.model_dump_json().encode(), "secret", name, version.id, version.version),
                self.db.seal(shares, "secret-shares", name, version.id),
            )

    def confirm(self, name: str, version: Version, *, everywhere: bool) -> None:
        """Make a version current. Unless all parties hold it, the previous version is kept too."""
        with self.db.transaction():
            self.db.execute("UPDATE secrets SET confirmed = TRUE WHERE name = ? AND id = ?", name, version.id)
            older = [row.version for row in self._rows(name) if row.confirmed and row.version.id != version.id]
            for stored in (*older, version):
                self.note_update(name, stored.computation, stored.version)
            for old in older[0 if everywhere else 1 :]:
                self.db.execute("DELETE FROM secrets WHERE name = ? AND id = ?", name, old.id)
            oldest = min(kept.since for kept in [version, *older[: 0 if everywhere else 1]])
            self.db.execute("DELETE FROM updates WHERE name = ? AND number < ?", name, oldest)

    def note_update(self, name: str, computation: str, number: int) -> None:
        """Remember that a computation stored a version, until the secret is replaced or deleted."""
        self.db.execute(
            "INSERT INTO updates SELECT ?, ?, ?"
            " WHERE EXISTS (SELECT 1 FROM secrets WHERE name = ? AND number >= ?)"
            " ON CONFLICT (name, computation) DO UPDATE SET number = excluded.number WHERE number < excluded.number",
            *(name, computation, number, name, number),
        )

    def stored_by(self, name: str, current: Version, computation: str) -> int | None:
        """Return the version that a computation stored, if it is `current` or was updated to give `current`."""
        if current.computation == computation:
            return current.version
        query = "SELECT number FROM updates WHERE name = ? AND computation = ? AND number BETWEEN ? AND ?"
        row = self.db.execute(query, name, computation, current.since, current.version).fetchone()
        return None if row is None else int(row["number"])

    def decide(self, version_id: str, *, stored: bool) -> None:
        """Confirm or discard everything that one run left pending.

        If names were decided one by one, a cheater could keep half of a transfer.
        """
        query = "SELECT name FROM secrets WHERE NOT confirmed AND id = ?"
        with self.db.transaction():
            for (name,) in self.db.execute(query, version_id).fetchall():
                if stored and (version := self.holding(name).pending):
                    self.confirm(name, version, everywhere=False)
                else:
                    self.discard_pending(name)

    def discard_pending(self, name: str) -> None:
        self.db.execute("DELETE FROM secrets WHERE name = ? AND NOT confirmed", name)

    def in_doubt(self, computation: str) -> list[str]:
        """Return the names whose pending version this computation wrote."""
        names = [name for (name,) in self.db.execute("SELECT name FROM secrets WHERE NOT confirmed ORDER BY name")]
        return [name for name in names if (v := self.holding(name).pending) and v.computation == computation]

    def require_room(self, names: Collection[str]) -> None:
        if new := [name for name in names if not self._rows(name)]:
            (held,) = self.db.execute("SELECT COUNT(DISTINCT name) FROM secrets").fetchone()
            if held + len(new) > MAX_SECRETS:
                detail = f"this party holds {held:,} secrets, and the limit is {MAX_SECRETS:,}."
                raise Busy(detail, hint="free some with `triplemint secrets delete NAME`.")

    def describe(self, name: str) -> StoredSecret:
        if not (rows := self._rows(name)):
            raise NotFound(f'there is no secret called "{name}".', hint="`triplemint secrets list` shows all.")
        shown, *older = [row for row in rows if row.confirmed] or rows
        return StoredSecret(
            **shown.version.model_dump(),
            name=name,
            stored_at=datetime.fromisoformat(shown.stored_at),
            confirmed=shown.confirmed,
            pending=next((row.version.version for row in rows if not row.confirmed), None),
            previous=older[0].version.version if older else None,
        )

    def page(self, limit: int, after: str) -> list[StoredSecret]:
        query = "SELECT DISTINCT name FROM secrets WHERE name > ? AND NOT instr(name, '/') ORDER BY name LIMIT ?"
        return [self.describe(name) for (name,) in self.db.execute(query, after, limit).fetchall()]

    def delete(self, name: str, version: int | None = None) -> StoredSecret:
        """Erase this party's shares of every version, or of one. Return the secret as it was."""
        if name in self._locked:
            computation = self._locked[name]
            raise Conflict(
                f'the computation "{computation}" is using the secret "{name}".', hint="wait, or withdraw it."
            )
        secret = self.describe(name)
        if version is not None and all(row.version.version != version for row in self._rows(name)):
            raise NotFound(f'this party has no version {version} of "{name}".', hint="see `triplemint secrets list`.")
        with self.db.transaction():
            self.db.execute("DELETE FROM secrets WHERE name = ? AND number = coalesce(?, number)", name, version)
            highest = max((row.version.version for row in self._rows(name) if row.confirmed), default=0)
            self.db.execute("DELETE FROM updates WHERE name = ? AND number > ?", name, highest)
        self.db.empty_log()
        return secret

    async def lock(self, names: Collection[str], computation: str, timeout: float) -> None:
        """Lock all the names at once, so that two computations cannot deadlock at this party."""
        await self._unlocks.until(lambda: self._locked.keys().isdisjoint(names), timeout)
        for name in self._locked.keys() & names:
            raise Busy(
                f'the computation "{self._locked[name]}" did not release the secret "{name}" within {timeout:g} s.',
                hint="submit again when it has ended, or withdraw it.",
            )
        self._locked |= dict.fromkeys(names, computation)

    def unlock(self, names: Collection[str]) -> None:
        for name in names:
            del self._locked[name]
        self._unlocks.notify()

    def _rows(self, name: str) -> list[_Row]:
        """Return a name's versions, highest first."""
        query = "SELECT id, number, confirmed, stored_at, record FROM secrets WHERE name = ? ORDER BY number DESC"
        return [
            _Row(Version.model_validate_json(self.db.unseal(sealed, "secret", name, id, number)), bool(confirmed), at)
            for id, number, confirmed, at, sealed in self.db.execute(query, name)
        ]
