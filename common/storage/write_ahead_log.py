"""Emptying a store's write-ahead log.

`secure_delete` overwrites deleted rows, but in WAL mode the overwritten page is only appended to the log. The earlier
copies stay in the log and in the store's file until a checkpoint has copied every page and truncated the log. No
checkpoint can do that while another program reads the store.
"""

import asyncio
import contextlib
import logging
import sqlite3
from pathlib import Path

# The longest that a commit waits for its checkpoint, and the pause before a failed checkpoint is tried again.
# The first leaves room, within the 30 seconds that are promised, for a node to postpone the erasure of spent stock.
DELAY_SECONDS = 27.0
RETRY_SECONDS = 1.0
# Shorter obstructions, such as a backup, are not worth a line in the service's log.
_QUIET_FAILURES = 30

log = logging.getLogger(__name__)


class WriteAheadLog:
    """Schedules checkpoints on the running event loop. Without a loop, they wait for the next call."""

    def __init__(self, connection: sqlite3.Connection, path: Path) -> None:
        self._connection = connection
        self._path = path
        self._timer: asyncio.TimerHandle | None = None
        self._failures = 0

    def empty_soon(self) -> None:
        """Empty the log within `DELAY_SECONDS`."""
        if self._timer is None:
            self._schedule(DELAY_SECONDS)

    def empty(self) -> bool:
        """Checkpoint now, without waiting for readers. If that fails, return False and retry until it succeeds."""
        self.cancel()
        if obstacle := self._checkpoint():
            self._failures += 1
            if self._failures == _QUIET_FAILURES:
                log.warning("erased data remains in %s and its -wal file, because %s; retrying", self._path, obstacle)
            self._schedule(RETRY_SECONDS)
            return False
        if self._failures >= _QUIET_FAILURES:
            log.info("erased data has now left %s and its -wal file", self._path)
        self._failures = 0
        return True

    def size(self) -> int:
        return self._path.with_name(f"{self._path.name}-wal").stat().st_size

    def cancel(self) -> None:
        if self._timer:
            self._timer.cancel()
        self._timer = None

    def _schedule(self, seconds: float) -> None:
        with contextlib.suppress(RuntimeError):
            self._timer = asyncio.get_running_loop().call_later(seconds, self.empty)

    def _checkpoint(self) -> str | None:
        """Run a checkpoint. Return what prevented it, or None if it succeeded."""
        (busy_timeout,) = self._connection.execute("PRAGMA busy_timeout").fetchone()
        self._connection.execute("PRAGMA busy_timeout = 0")
        try:
            # SQLite reports a reader in the result, and raises no error.
            blocked, _, _ = self._connection.execute("PRAGMA wal_checkpoint(TRUNCATE)").fetchone()
        except sqlite3.DatabaseError as problem:
            return f"the checkpoint failed ({problem})"
        finally:
            self._connection.execute(f"PRAGMA busy_timeout = {busy_timeout}")
        return "another program is reading the store" if blocked else None
