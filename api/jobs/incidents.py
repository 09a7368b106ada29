"""Incidents: batches that were aborted after this party revealed its share of the coin flip.

The coin selects what is tested. A cheater could abort whenever it would be caught, so such aborts are counted.
"""

import logging
import time

from pydantic import BaseModel, Field

from triplemint.api.core.context import Context
from triplemint.api.jobs.service import TOO_MANY_INCIDENTS, Jobs
from triplemint.common.errors import TriplemintError

MAX_INCIDENTS_PER_JOB = 3
_WINDOW_DAYS = 30
_TOGETHER_SECONDS = 5.0

log = logging.getLogger(__name__)


class Incident(BaseModel):
    at: float
    job: str | None
    party: int | None
    name: str | None
    reported_by: int | None = Field(description="Set if `party` is named only on this other party's word.")
    detail: str


class Incidents:
    def __init__(self, context: Context, jobs: Jobs) -> None:
        self._context = context
        self._jobs = jobs

    def note(self, job: str | None, party: int | None, detail: str, reported_by: int | None = None) -> None:
        """Record an incident. A cheater can order new jobs, so too many incidents across all jobs halt the node."""
        context, now = self._context, time.time()
        since = max(now - _WINDOW_DAYS * 86_400, context.get_meta("resumed", 0))
        with context.db.transaction():
            context.db.execute(
                "INSERT INTO incidents (at, job, party, reported_by, detail) VALUES (?, ?, ?, ?, ?)",
                *(now, job, party, reported_by, detail),
            )
            (count,) = context.db.execute("SELECT COUNT(*) FROM incidents WHERE at > ?", since).fetchone()
            if count > context.folder.settings.incident_limit:
                self._jobs.halt_for(f"there were {count} incidents within {_WINDOW_DAYS} days. The last time, {detail}")
        where = f" in job {job}" if job else ""
        context.db.after_commit(lambda: log.warning("incident%s: %s", where, detail, extra={"job": job}))

    def lost_batch(
        self, job: str, party: int | None, detail: str, began_at: float, reported_by: int | None = None
    ) -> None:
        """Record a lost batch. Concurrent attempts that are lost together count once. The fourth fails the job."""
        db = self._context.db
        count, latest = db.execute("SELECT COUNT(*), MAX(at) FROM incidents WHERE job = ?", job).fetchone()
        if count and began_at < latest and time.time() - latest < _TOGETHER_SECONDS:
            return
        with db.transaction():
            self.note(job, party, detail, reported_by)
            if count >= MAX_INCIDENTS_PER_JOB:
                error = TriplemintError(
                    f"{count + 1} batches were lost after their coins were revealed. The last time, {detail}",
                    party=party,
                )
                self._jobs.end(job, error.with_code(TOO_MANY_INCIDENTS).info())

    def latest(self, limit: int) -> list[Incident]:
        names = {party: card.name for party, card in enumerate(self._context.folder.cluster.cards, 1)}
        rows = self._context.db.execute("SELECT * FROM incidents ORDER BY seq DESC LIMIT ?", limit)
        return [Incident(**row, name=names.get(row["party"])) for row in rows]
