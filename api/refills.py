"""Refill rules: whenever a pool is below `low`, order what it lacks of `target`.

A rule is one party's own. Its orders are top-ups, which take turns and count the jobs under way, so several parties'
rules for one pool make the stock once.
"""

import asyncio
import logging
import time
from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field
from datetime import UTC, datetime
from typing import Annotated, Literal, Self

from pydantic import Field, model_validator

from triplemint.api.context import Context
from triplemint.api.jobs import JobRecord, Jobs
from triplemint.api.stock_store import StockStore
from triplemint.api.view import Priority, Scheduling
from triplemint.common.errors import ErrorInfo, NotFound, TriplemintError, name_parties
from triplemint.common.policy import refusal, require_allowed
from triplemint.common.protocols import require_fit
from triplemint.common.stock import DEFAULT_SECURITY, MAX_COUNT, Document, Grade, Kind, ProtocolName, Security
from triplemint.offline.plan import require_stock

FIRST_PAUSE = 30.0
LONGEST_PAUSE = 3600.0
_LOOK_SECONDS = 5.0

Mark = Annotated[int, Field(strict=True, ge=1, le=MAX_COUNT)]
TopUpper = Callable[[Grade, dict[Kind, int], Scheduling], Awaitable[list[JobRecord]]]

log = logging.getLogger(__name__)


class RefillMarks(Document):
    low: Mark = Field(description="Order when fewer items than this are available.")
    target: Mark = Field(description="Order enough to have this many.")
    security: Security = DEFAULT_SECURITY
    insecure: bool = Field(False, strict=True)
    priority: Priority = 0

    @model_validator(mode="after")
    def _in_order(self) -> Self:
        if self.target < self.low:
            raise ValueError("target must be at least low")
        return self


class RefillRule(RefillMarks):
    protocol: ProtocolName
    kind: Kind

    @property
    def grade(self) -> Grade:
        return Grade(protocol=self.protocol, security=self.security, insecure=self.insecure)


class Refill(RefillRule):
    available: int = Field(description="In this pool and the stronger ones that serve it.")
    state: Literal["stocked", "filling", "paused"]
    jobs: list[str] = Field(description="The jobs that it waits for, whoever ordered them.")
    waiting: str | None = Field(description="Why it is paused, if it is.")
    error: ErrorInfo | None = Field(description="Why its last order came to nothing, if it did.")
    retry_at: datetime | None


@dataclass
class _Watch:
    rule: RefillRule
    jobs: list[str] = field(default_factory=list)
    error: ErrorInfo | None = None
    pause: float = 0.0
    retry_at: float = 0.0

    def back_off(self, error: ErrorInfo) -> None:
        self.pause = min(2 * self.pause or FIRST_PAUSE, LONGEST_PAUSE)
        self.error, self.retry_at = error, time.time() + self.pause
        log.warning("refill of %s %ss waits %g s: %s", self.rule.protocol, self.rule.kind, self.pause, error.detail)


class Refills:
    def __init__(self, context: Context, stock: StockStore, jobs: Jobs, top_up: TopUpper) -> None:
        self._context = context
        self._stock = stock
        self._jobs = jobs
        self._top_up = top_up
        rules = (RefillRule.model_validate_json(rule) for (rule,) in context.db.execute("SELECT rule FROM refills"))
        self._watches = {(rule.protocol, rule.kind): _Watch(rule) for rule in rules}

    def put(self, rule: RefillRule) -> Refill:
        """In place of any rule for that protocol and kind. It starts with no pause."""
        folder = self._context.folder
        require_fit(rule.protocol, len(folder.cluster))
        require_stock(rule.grade)
        require_allowed(folder, rule.grade)
        if rule.target > (cap := folder.settings.stock_cap):
            raise refusal(folder, "stock_cap", f"it keeps at most {cap:,} items", "lower the target")
        self._context.db.execute(
            "INSERT OR REPLACE INTO refills VALUES (?, ?, ?)", rule.protocol, rule.kind, rule.model_dump_json()
        )
        self._watches[rule.protocol, rule.kind] = watch = _Watch(rule)
        self._context.changes.notify()
        return self._describe(watch)

    def get(self, protocol: ProtocolName, kind: Kind) -> Refill:
        if watch := self._watches.get((protocol, kind)):
            return self._describe(watch)
        raise NotFound(f"this party has no refill rule for {protocol} {kind}s.", hint="see `triplemint refills list`.")

    def remove(self, protocol: ProtocolName, kind: Kind) -> Refill:
        """Jobs that the rule has ordered go on."""
        refill = self.get(protocol, kind)
        self._context.db.execute("DELETE FROM refills WHERE protocol = ? AND kind = ?", protocol, kind)
        del self._watches[protocol, kind]
        return refill

    def all(self) -> list[Refill]:
        return [self.get(*key) for key in sorted(self._watches)]

    async def keep_stocked(self) -> None:
        changes = self._context.changes
        while True:
            seen = changes.count
            await self.attend()
            # A busy node changes all the time, and a refill is in no such hurry.
            await asyncio.sleep(0.2)
            await changes.since(seen, _LOOK_SECONDS)

    async def attend(self) -> None:
        for key in list(self._watches):
            if watch := self._watches.get(key):
                try:
                    await self._attend(watch)
                except TriplemintError as error:
                    watch.back_off(error.info())
                except Exception:
                    log.exception("a refill failed")
                    watch.back_off(TriplemintError("the node failed.", hint="its log has the cause.").info())

    async def _attend(self, watch: _Watch) -> None:
        rule = watch.rule
        if any(job in self._jobs.active for job in watch.jobs):
            return
        if ended := [self._jobs.get(job) for job in watch.jobs]:
            watch.jobs = []
            if errors := [job.error for job in ended if job.error]:
                watch.back_off(errors[0])
            else:
                watch.error, watch.pause = None, 0.0
        if self._stock.available(rule.grade, rule.kind) < rule.low and not self._obstacle(watch):
            scheduling = Scheduling(label="refill", priority=rule.priority)
            watch.jobs = [job.id for job in await self._top_up(rule.grade, {rule.kind: rule.target}, scheduling)]

    def _obstacle(self, watch: _Watch) -> str | None:
        """An order now would only be refused; or, with a peer unheard, might double one of that peer's."""
        if halted := self._jobs.halted_parties():
            return f"waiting for `triplemint resume` at {name_parties(halted)}"
        if absent := self._context.absent:
            return f"waiting for the node of {name_parties(absent)}"
        if watch.error and time.time() < watch.retry_at:
            return "waiting to try again"
        return None

    def _describe(self, watch: _Watch) -> Refill:
        available = self._stock.available(watch.rule.grade, watch.rule.kind)
        jobs = [job for job in watch.jobs if job in self._jobs.active]
        wanting = available < watch.rule.low
        waiting = self._obstacle(watch) if wanting and not jobs else None
        return Refill(
            **watch.rule.model_dump(),
            available=available,
            state="paused" if waiting else "filling" if wanting or jobs else "stocked",
            jobs=jobs,
            waiting=waiting,
            error=watch.error if wanting else None,
            retry_at=datetime.fromtimestamp(watch.retry_at, UTC) if waiting and time.time() < watch.retry_at else None,
        )
