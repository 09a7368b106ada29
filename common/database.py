"""A service's SQLite file: one owner, durable commits, numbered migrations, and sealing for what is secret."""

import contextlib
import fcntl
import os
import sqlite3
from collections.abc import Iterator, Sequence
from typing import Any

from cryptography.exceptions import InvalidTag
from cryptography.hazmat.primitives.ciphers.aead import AESGCM

from triplemint.common.errors import Conflict, InvalidInput, StoreDamaged
from triplemint.common.folder import PartyFolder
from triplemint.common.identity import StoreName
from triplemint.common.labels import digest

_SEAL_VERSION = b"\x01"
_NONCE_BYTES = 12


class Database:
    """`migrations[k]` is the SQL that takes the file from version k to k + 1. Released ones never change."""

    def __init__(self, folder: PartyFolder, service: StoreName, migrations: Sequence[str]) -> None:
        self.path = folder.store_path(service)
        # The key depends on the cluster and the party, so that a store opens nowhere else.
        self._cipher = AESGCM(digest("store-key", folder.cluster.id, folder.party, service, folder.store_key))
        with contextlib.ExitStack() as stack:
            lock = stack.enter_context(self.path.with_suffix(".lock").open("w"))
            try:
                fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except BlockingIOError:
                raise Conflict(f"another {service} is running from {folder.path}.", hint="stop it first.") from None
            self.path.touch(0o600)
            self._connection = stack.enter_context(contextlib.closing(sqlite3.connect(self.path, isolation_level=None)))
            self._connection.row_factory = sqlite3.Row
            try:
                self._prepare(migrations)
            except sqlite3.DatabaseError as problem:
                raise self._damaged(str(problem)) from None
            self._resources = stack.pop_all()

    def close(self) -> None:
        self._resources.close()

    def execute(self, sql: str, *parameters: Any) -> sqlite3.Cursor:
        return self._connection.execute(sql, parameters)

    @contextlib.contextmanager
    def transaction(self) -> Iterator[None]:
        """All or nothing, and on disk when the outermost block ends. Never `await` inside one."""
        if self._connection.in_transaction:
            yield
            return
        with self._connection:
            self._connection.execute("BEGIN IMMEDIATE")
            yield

    def seal(self, secret: bytes, *place: bytes | str | int) -> bytes:
        """Encrypt with AES-256-GCM. `place` says where it belongs: it will not open anywhere else."""
        nonce = os.urandom(_NONCE_BYTES)
        return _SEAL_VERSION + nonce + self._cipher.encrypt(nonce, secret, digest("seal", *place))

    def unseal(self, sealed: bytes, *place: bytes | str | int) -> bytes:
        nonce, ciphertext = sealed[1 : 1 + _NONCE_BYTES], sealed[1 + _NONCE_BYTES :]
        if sealed.startswith(_SEAL_VERSION):
            with contextlib.suppress(InvalidTag, ValueError):
                return self._cipher.decrypt(nonce, ciphertext, digest("seal", *place))
        raise self._damaged("a record was altered, or belongs to another key, party or cluster")

    def _prepare(self, migrations: Sequence[str]) -> None:
        for pragma in ("journal_mode = WAL", "synchronous = FULL", "secure_delete = ON", "foreign_keys = ON"):
            self.execute(f"PRAGMA {pragma}")
        # The log would otherwise stay as large as the largest transaction, such as the erasure of a reservation.
        self.execute(f"PRAGMA journal_size_limit = {8 << 20}")
        (version,) = self.execute("PRAGMA user_version").fetchone()
        if version > len(migrations):
            raise InvalidInput(
                f"{self.path} has format {version}, and this triplemint knows formats up to {len(migrations)}.",
                hint="upgrade triplemint.",
            )
        self.execute("CREATE TABLE IF NOT EXISTS owner (proof BLOB NOT NULL)")
        if row := self.execute("SELECT proof FROM owner").fetchone():
            self.unseal(row["proof"], "owner")
        else:
            self.execute("INSERT INTO owner VALUES (?)", self.seal(b"", "owner"))
        for number, script in enumerate(migrations[version:], version + 1):
            self._connection.executescript(f"BEGIN; {script}; PRAGMA user_version = {number}; COMMIT")

    def _damaged(self, reason: str) -> StoreDamaged:
        return StoreDamaged(
            f"{self.path} cannot be used: {reason}.",
            hint="restore keys/store.key and peers/ if they changed; otherwise move the file away to start empty.",
        )
