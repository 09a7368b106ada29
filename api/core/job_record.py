"""A job as a node stores it."""

import time
from typing import Literal

from triplemint.api.core.peer_state import Scheduling
from triplemint.common.errors import CheckFailed, ErrorInfo
from triplemint.common.stock import StrictModel
from triplemint.offline.plan import JobSpec, Plan

JobState = Literal["queued", "running", "succeeded", "failed", "cancelled"]

AT_ONCE = Scheduling()


class JobRecord(StrictModel):
    id: str
    origin: int
    spec: JobSpec
    plan: Plan
    created_at: float
    scheduling: Scheduling = AT_ONCE
    state: JobState = "queued"
    accepted: bool = False
    produced: int = 0
    # The items of all attempts that were started, whether or not they succeeded.
    attempted: int = 0
    bytes_sent: int = 0
    started_at: float | None = None
    ended_at: float | None = None
    ended_by: int | None = None
    error: ErrorInfo | None = None

    @property
    def active(self) -> bool:
        return self.state in ("queued", "running")

    @property
    def failed_a_check(self) -> bool:
        return self.error is not None and self.error.code == CheckFailed.code

    @property
    def due_at(self) -> float:
        return self.scheduling.start_at.timestamp() if self.scheduling.start_at else 0.0

    @property
    def due(self) -> bool:
        return self.due_at <= time.time()
