"""Keep stock from filling the node's disk.

A job is accepted only if all active jobs fit and leave some headroom free. If the disk fills anyway, no batch starts
until there is room again. A small reserve file is deleted when a write fails, so that jobs can still be cancelled.
"""

import contextlib
import logging
import resource
import shutil
import time
from collections.abc import Callable, Collection
from typing import Any, Literal

from pydantic import BaseModel, Field

from triplemint.api.core.context import Context
from triplemint.api.core.job_record import JobRecord
from triplemint.api.core.peer_state import PeerState
from triplemint.common.protocols import item_bytes
from triplemint.common.storage.database import DiskFull

# The headroom is a tenth of the disk, up to this.
MAX_HEADROOM = 500_000_000
RESERVE_BYTES = 2_000_000
_FULL_BYTES = 100_000
# The factor by which SQLite's pages and the encryption enlarge the items.
_OVERHEAD = 1.05
# SQLite lets its write-ahead log grow by this much between checkpoints.
_LOG_BYTES = 4_200_000
# Recovery is logged only after this long, so that a disk at its limit does not flood the log.
_RECOVERY_SECONDS = 10.0
_REMEDY = "free space on that disk, cancel jobs, or give up stock with `triplemint inventory discard`."

DiskState = Literal["ok", "low", "full"]

log = logging.getLogger(__name__)


class DiskStatus(BaseModel):
    state: DiskState = Field(description="low: no batch starts. full: writes fail, or are about to.")
    free_bytes: int
    headroom_bytes: int = Field(description="What stock must leave free.")
    detail: str | None = Field(description="What is wrong and what to do, unless the state is ok.")


class DiskSpace:
    """Tracks free space. `jobs()` returns the active jobs, and `running()` the number of running batches."""

    def __init__(self, context: Context, jobs: Callable[[], Collection[JobRecord]], running: Callable[[], int]) -> None:
        self._context = context
        self._db = context.db
        self._jobs = jobs
        self._running = running
        self._reserve = self._db.path.with_suffix(".reserve")
        self._has_reserve = False
        self._reclaiming = False
        self.state: DiskState = "ok"
        self._logged: dict[DiskState, float] = {}

    def require_room(self, job: JobRecord) -> None:
        """Raise `DiskFull` unless the stock of this job fits beside that of the active ones."""
        jobs = [*self._jobs(), job]
        if (missing := self._shortfall(sum(map(_bytes_left, jobs)), max(map(_batch_bytes, jobs)))) > 0:
            party = self._context.party
            raise DiskFull(
                f"party {party}'s disk has no room for this job: it takes {_megabytes(_bytes_left(job))}, "
                f"and {_megabytes(missing)} more would have to be free.",
                hint=f"order less, or ask party {party}'s operator to {_REMEDY}",
                party=party,
            )

    def has_room_for_a_batch(self) -> bool:
        jobs = self._jobs()
        batch = max(map(_batch_bytes, jobs), default=0)
        stock = min(sum(map(_bytes_left, jobs)), batch * (self._running() + 1))
        return self._db.full is None and self._shortfall(stock, batch) <= 0

    def paused_parties(self) -> list[int]:
        paused = [peer for peer, state in self._context.peer_states.items() if state.disk_low]
        return sorted(paused + [self._context.party] * (self.state != "ok"))

    def status(self) -> DiskStatus:
        free, headroom = self._measure()
        state, party = self.state, self._context.party
        details = {
            "ok": None,
            "low": f"party {party}'s disk is nearly full, so no stock is made. To go on, {_REMEDY}",
            "full": f"party {party} cannot write to {self._db.path.name}, as its disk is full or faulty. "
            f"To go on, {_REMEDY} Never delete a store's -wal file.",
        }
        return DiskStatus(state=state, free_bytes=free, headroom_bytes=headroom, detail=details[state])

    def trouble(self) -> DiskFull | None:
        """Return the error that the node reports while its disk is full, and otherwise None."""
        return DiskFull(str(self.status().detail), party=self._context.party) if self.state == "full" else None

    def release_reserve(self) -> None:
        self._has_reserve = False
        with contextlib.suppress(OSError):
            self._reserve.unlink()

    def reclaim(self) -> None:
        """Start returning the store's unused pages to the file system, a few at a time."""
        self._reclaiming = True

    def reconcile(self) -> None:
        state: DiskState = "ok" if self.has_room_for_a_batch() else "low"
        if self._db.full or self._measure()[0] < _FULL_BYTES:
            state = "full"
        if state != self.state:
            self.state = state
            self._context.changes.notify()
        self._log_state()
        if self._db.full:
            self.release_reserve()
            self._db.empty_log()
            # Only a write that succeeds shows that the trouble is over.
            self._context.set_meta("written", time.time())
        elif state == "ok" and not self._has_reserve:
            self._make_reserve()
        if self._reclaiming or state != "ok":
            self._reclaiming = self._db.shrink(self._measure()[0] // 4)
            if self._reclaiming:
                self._context.changes.notify()

    def state_for(self, peer: int, theirs: PeerState) -> dict[str, Any]:
        return {"disk_low": self.state != "ok"}

    def _measure(self) -> tuple[int, int]:
        """Return the free bytes and the headroom. A limit on the size of files counts as a smaller disk."""
        total, _, free = shutil.disk_usage(self._db.path.parent)
        limit, _ = resource.getrlimit(resource.RLIMIT_FSIZE)
        if limit != resource.RLIM_INFINITY:
            total, free = min(total, limit), min(free, max(limit - self._db.path.stat().st_size, 0))
        return free, min(total // 10, MAX_HEADROOM)

    def _shortfall(self, stock: int, batch: int) -> int:
        """Return how many more bytes must be free to store `stock` bytes, in batches of up to `batch` bytes."""
        free, headroom = self._measure()
        # A batch is written to the write-ahead log first.
        log_bytes = batch + min(stock, _LOG_BYTES)
        if stock + log_bytes + headroom > free:
            stock, log_bytes = max(stock - self._db.unused_bytes(), 0), max(log_bytes - self._db.log_bytes(), 0)
        return stock + log_bytes + headroom - free

    def _make_reserve(self) -> None:
        if self._measure()[0] > 2 * RESERVE_BYTES:
            try:
                self._reserve.touch(0o600)
                self._reserve.write_bytes(bytes(RESERVE_BYTES))
                self._has_reserve = True
            except OSError:
                self.release_reserve()

    def _log_state(self) -> None:
        now = time.monotonic()
        if self.state != "ok":
            if self.state not in self._logged:
                level = logging.ERROR if self.state == "full" else logging.WARNING
                log.log(level, "%s", self._db.full or self.status().detail)
            self._logged[self.state] = now
        elif self._logged and now - max(self._logged.values()) > _RECOVERY_SECONDS:
            self._logged.clear()
            log.info("the disk has room again")


def _bytes_left(job: JobRecord) -> int:
    return _stored_bytes(job, job.plan.outputs - job.produced)


def _batch_bytes(job: JobRecord) -> int:
    return _stored_bytes(job, max(batch.outputs for batch in job.plan.batches))


def _stored_bytes(job: JobRecord, items: int) -> int:
    return int(items * item_bytes(job.spec.protocol, job.spec.kind) * _OVERHEAD)


def _megabytes(size: int) -> str:
    return f"{max(size / 10**6, 0.1):,.1f} MB"
