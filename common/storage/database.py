"""A service's SQLite store, with a single owner, durable commits, numbered migrations and encryption of secrets.

Damage is detected in three ways. A sealed (encrypted) value decrypts only in the place where it was written. Checksums
cover all other values, and are verified when the store is opened. A count of changes in the `.mark` file beside the
store reveals lost commits.

Data that a commit deletes or replaces leaves the store's files within 30 seconds, or at once with `empty_log`.
"""

import contextlib
import fcntl
import os
import sqlite3
from collections.abc import Callable, Iterator, Sequence
from typing import Any

from cryptography.exceptions import InvalidTag
from cryptography.hazmat.primitives.ciphers.aead import AESGCM

from triplemint.common.errors import Conflict, InvalidInput, StoreDamaged, TriplemintError
from triplemint.common.mpc.hashing import digest
from triplemint.common.party.folder import PartyFolder
from triplemint.common.party.identity import StoreName
from triplemint.common.storage.checksums import TableChecksums
from triplemint.common.storage.write_ahead_log import WriteAheadLog

# For `ON CONFLICT DO UPDATE` without a target (3.35), and `PRAGMA integrity_check` of a single table (3.33).
MIN_SQLITE = (3, 35)

_SEAL_VERSION = b"\x01"
_NONCE_BYTES = 12
_MARK_DIGITS = 20
_MAX_SHRINK_BYTES = 8 << 20
# A store from before incremental vacuum can shrink only by being rewritten in one piece, in memory.
_MAX_REWRITE_BYTES = 64 << 20
_INCREMENTAL_VACUUM = 2
_CANNOT_WRITE = (sqlite3.SQLITE_FULL, sqlite3.SQLITE_IOERR, sqlite3.SQLITE_CANTOPEN, sqlite3.SQLITE_READONLY)
_MALFORMED = (sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB)


class DiskFull(TriplemintError):
    """A write failed, and changed nothing. The same write may succeed later."""

    code = "disk_full"
    status = 507


class _Cursor(sqlite3.Cursor):
    """A cursor that translates errors while rows are fetched, since SQLite may reach a broken page only then."""

    translating_errors: Callable[[], contextlib.AbstractContextManager[None]]

    def __next__(self) -> Any:
        try:
            return super().__next__()
        except sqlite3.DatabaseError:
            with self.translating_errors():
                raise

    def fetchone(self) -> Any:
        return next(self, None)

    def fetchall(self) -> list[Any]:
        try:
            return super().fetchall()
        except sqlite3.DatabaseError:
            with self.translating_errors():
                raise


class Database:
    """An open store. `migrations[k]` is the SQL that takes it from version k to k + 1. Released ones never change.

    `large_tables` names the tables whose pages are not verified at each start.

    `behind` is set if the store has lost its latest commits. The first commit clears it, so the caller must deal with
    the loss in that commit, or call `refuse_if_behind`.
    """

    def __init__(
        self, folder: PartyFolder, service: StoreName, migrations: Sequence[str], *, large_tables: tuple[str, ...] = ()
    ) -> None:
        if sqlite3.sqlite_version_info < MIN_SQLITE:
            needed = ".".join(map(str, MIN_SQLITE))
            raise InvalidInput(
                f"triplemint needs SQLite {needed} or later, and this Python has {sqlite3.sqlite_version}.",
                hint="upgrade the system's SQLite library, or use a Python that comes with a newer one.",
            )
        self.path = folder.store_path(service)
        # The first damage that was found, and the error of the latest write if it failed.
        self.damage: StoreDamaged | None = None
        self.full: DiskFull | None = None
        # Callbacks that invalidate in-memory copies of what a rolled-back transaction wrote.
        self.on_rollback: list[Callable[[], None]] = []
        self._on_commit: list[Callable[[], object]] = []
        self._party = folder.party
        # The key depends on the cluster and the party, so that a store opens nowhere else.
        self._cipher = AESGCM(digest("store-key", folder.cluster.id, folder.party, service, folder.store_key))
        with contextlib.ExitStack() as stack:
            lock = stack.enter_context(self.path.with_suffix(".lock").open("w"))
            try:
                fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except BlockingIOError:
                raise Conflict(f"another {service} is running from {folder.path}.", hint="stop it first.") from None
            self._mark = os.open(self.path.with_suffix(".mark"), os.O_RDWR | os.O_CREAT, 0o600)
            stack.callback(os.close, self._mark)
            if not self.path.exists():
                os.ftruncate(self._mark, 0)
            self.path.touch(0o600)
            self._connection = stack.enter_context(contextlib.closing(sqlite3.connect(self.path, isolation_level=None)))
            self._connection.row_factory = sqlite3.Row
            self._log = WriteAheadLog(self._connection, self.path)
            stack.callback(self._log.cancel)
            try:
                with self._translating_errors():
                    self._prepare(migrations, large_tables)
                    mark = os.pread(self._mark, _MARK_DIGITS, 0)
                    self.behind = mark.isdigit() and int(mark) > self._checksums.changes
                    if not self.behind:
                        self._committed()
            except (sqlite3.DatabaseError, UnicodeError) as problem:
                if getattr(problem, "sqlite_errorcode", 0) & 0xFF == sqlite3.SQLITE_BUSY:
                    raise Conflict(f"another program has locked {self.path}.", hint="close it first.") from None
                raise self.damaged("its tables cannot be read") from None
            self._log.empty()
            self._resources = stack.pop_all()

    def close(self) -> None:
        self._resources.close()

    def execute(self, sql: str, *parameters: Any) -> sqlite3.Cursor:
        rows = self._connection.cursor(_Cursor)
        rows.translating_errors = self._translating_errors
        # Entering the context manager takes longer than most queries, so only an error does.
        try:
            rows.execute(sql, parameters)
            if rows.rowcount > 0 and not self._connection.in_transaction:
                self._committed()
        except sqlite3.DatabaseError:
            with self._translating_errors():
                raise
        return rows

    @contextlib.contextmanager
    def transaction(self) -> Iterator[None]:
        """Run the block atomically. It is durable when the outermost block ends. The block must not `await`."""
        if self._connection.in_transaction:
            yield
            return
        before = self._connection.total_changes
        try:
            with self._translating_errors(), self._connection:
                self._connection.execute("BEGIN IMMEDIATE")
                yield
        except Exception:
            self._on_commit.clear()
            for invalidate in self.on_rollback:
                invalidate()
            raise
        if self._connection.total_changes != before:
            with self._translating_errors():
                self._committed()
        actions, self._on_commit = self._on_commit, []
        for action in actions:
            action()

    def after_commit(self, action: Callable[[], object]) -> None:
        """Call `action` once the current transaction is on disk, or now if there is none. For logs and counters."""
        if self._connection.in_transaction:
            self._on_commit.append(action)
        else:
            action()

    def empty_log(self) -> bool:
        """Remove deleted and replaced data from the store's files now, or when the current transaction commits.

        Never blocks. Returns whether the data is gone already. If a reader is in the way, the store keeps retrying.
        """
        if self._connection.in_transaction:
            self.after_commit(self._log.empty)
            return False
        return self._log.empty()

    def log_bytes(self) -> int:
        return self._log.size()

    def unused_bytes(self) -> int:
        """Return the size of the free pages, which later writes use before the file grows."""
        return self._pragma("freelist_count") * self._pragma("page_size")

    def shrink(self, room: int) -> bool:
        """Give some unused pages back to the file system, writing up to `room` bytes. Returns whether to call again."""
        unused, page = self.unused_bytes(), self._pragma("page_size")
        if self._pragma("auto_vacuum") == _INCREMENTAL_VACUUM:
            pages = min(unused, room, _MAX_SHRINK_BYTES) // page
            script = f"PRAGMA incremental_vacuum({pages})" if pages else ""
        else:
            used = self._pragma("page_count") * page - unused
            script = "PRAGMA auto_vacuum = INCREMENTAL; VACUUM" if used < min(unused, room, _MAX_REWRITE_BYTES) else ""
        # The file shrinks only at a checkpoint. While none is possible, more work would only lengthen the log.
        if not script or not self._log.empty():
            return False
        with self._translating_errors():
            self._connection.executescript(script)
        return self._log.empty() and self.unused_bytes() > 0

    def seal(self, secret: bytes, *place: bytes | str | int) -> bytes:
        """Encrypt with AES-256-GCM. `place` is the associated data, so `unseal` must be given the same."""
        nonce = os.urandom(_NONCE_BYTES)
        return _SEAL_VERSION + nonce + self._cipher.encrypt(nonce, secret, digest("seal", *place))

    def unseal(self, sealed: bytes, *place: bytes | str | int) -> bytes:
        with contextlib.suppress(InvalidTag, ValueError, TypeError):
            if sealed[:1] == _SEAL_VERSION:
                nonce, ciphertext = sealed[1 : 1 + _NONCE_BYTES], memoryview(sealed)[1 + _NONCE_BYTES :]
                return self._cipher.decrypt(nonce, ciphertext, digest("seal", *place))
        raise self.damaged("a record was altered, or belongs to another key, party or cluster")

    def damaged(self, reason: str) -> StoreDamaged:
        """Record that the store is damaged, and return the error for the caller to raise."""
        error = StoreDamaged(
            f"{self.path} cannot be used: {reason}.",
            hint="restore keys/store.key and peers/ if they changed; otherwise stop the service, check the disk, "
            "and move the file away to start empty.",
        )
        self.damage = self.damage or error
        return error

    def refuse_if_behind(self) -> None:
        if self.behind:
            self.close()
            raise StoreDamaged(
                f"{self.path} cannot be used: it lacks its latest changes, so it was cut short, lost its -wal file, "
                "or is an older copy.",
                hint=f"move it away to start empty, or delete {self.path.stem}.mark to go on with what is left.",
            )

    def require_undamaged(self) -> None:
        if self.damage:
            raise self.damage.with_traceback(None)

    @contextlib.contextmanager
    def _translating_errors(self) -> Iterator[None]:
        """Translate SQLite's errors into `StoreDamaged` and `DiskFull`."""
        try:
            yield
        except sqlite3.DatabaseError as problem:
            code = getattr(problem, "sqlite_errorcode", None)
            if code is None and isinstance(problem, sqlite3.OperationalError):
                # Python's own message would quote the value, which may be secret.
                raise self.damaged("a text in it is garbled") from None
            if code is not None and code & 0xFF in _MALFORMED:
                raise self.damaged("it is cut short, or is not a whole SQLite file") from None
            if code is not None and code & 0xFF in _CANNOT_WRITE:
                self.full = DiskFull(
                    f"party {self._party} cannot write to {self.path.name}: {problem}.",
                    hint="its operator frees space on that disk, or mends it. Never delete a store's -wal file.",
                    party=self._party,
                )
                raise self.full from None
            raise

    def _pragma(self, name: str) -> int:
        return int(self.execute(f"PRAGMA {name}").fetchone()[0])

    def _prepare(self, migrations: Sequence[str], large_tables: tuple[str, ...]) -> None:
        connection = self._connection
        if not self._pragma("page_count"):
            connection.execute("PRAGMA auto_vacuum = INCREMENTAL")
        # The log would otherwise stay as large as the largest transaction.
        pragmas = ("journal_mode = WAL", "synchronous = FULL", f"journal_size_limit = {8 << 20}", "secure_delete = ON")
        # Without `fullfsync`, macOS leaves a commit in the drive's cache. Other systems ignore it.
        for pragma in (*pragmas, "fullfsync = ON", "foreign_keys = ON", "temp_store = MEMORY", "cell_size_check = ON"):
            connection.execute(f"PRAGMA {pragma}")
        (version,) = connection.execute("PRAGMA user_version").fetchone()
        if version > len(migrations):
            raise InvalidInput(
                f"{self.path} has format {version}, and this triplemint knows formats up to {len(migrations)}.",
                hint="upgrade triplemint.",
            )
        connection.execute("CREATE TABLE IF NOT EXISTS owner (proof BLOB NOT NULL)")
        if owner := connection.execute("SELECT proof FROM owner").fetchone():
            self.unseal(owner["proof"], "owner")
        self._checksums = TableChecksums(connection)
        if damage := self._checksums.verify(large_tables):
            raise self.damaged(damage)
        if version < len(migrations) or not connection.execute("SELECT 1 FROM tallies").fetchone():
            with connection:
                connection.executescript(
                    f"BEGIN; {';'.join(migrations[version:])}; PRAGMA user_version = {len(migrations)}"
                )
                if not owner:
                    connection.execute("INSERT INTO owner VALUES (?)", [self.seal(b"", "owner")])
                self._checksums.recompute()
        self._checksums.install_triggers()

    def _committed(self) -> None:
        """Update the `.mark` file. It is written after the commit and never synced, so it may lag but never leads."""
        self.full, self.behind = None, False
        with contextlib.suppress(OSError):
            os.pwrite(self._mark, b"%0*d" % (_MARK_DIGITS, self._checksums.changes), 0)
        self._log.empty_soon()
