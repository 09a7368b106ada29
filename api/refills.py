"""Refill rules: whenever a pool falls below `low`, order enough to reach `target`.

Each party has its own rules. Their orders are top-ups, which hold the order lock and count the active jobs, so the
stock is made only once even if several parties have a rule for the same pool.
"""

import asyncio
import logging
import time
from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field
from datetime import UTC, datetime
from typing import Annotated, Literal, Self

from pydantic import Field, model_validator

from triplemint.api.core.context import Context
from triplemint.api.core.job_record import JobRecord
from triplemint.api.core.peer_state import Priority, Scheduling
from triplemint.api.inventory.store import StockStore
from triplemint.api.jobs.service import Jobs
from triplemint.common.errors import ErrorInfo, NotFound, TriplemintError, name_parties
from triplemint.common.party.policy import refusal, require_allowed
from triplemint.common.protocols import require_fit
from triplemint.common.stock import DEFAULT_SECURITY, MAX_COUNT, Kind, ProtocolName, Security, StockSpec, StrictModel
from triplemint.offline.plan import require_stock

FIRST_PAUSE = 30.0
LONGEST_PAUSE = 3600.0
_POLL_SECONDS = 5.0

Mark = Annotated[int, Field(strict=True, ge=1, le=MAX_COUNT)]
OrderMissing = Callable[[StockSpec, dict[Kind, int], Scheduling], Awaitable[list[JobRecord]]]

log = logging.getLogger(__name__)


class RefillMarks(StrictModel):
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
    def stock_spec(self) -> StockSpec:
        return StockSpec(protocol=self.protocol, security=self.security, insecure=self.insecure)


class Refill(RefillRule):
    available: int = Field(description="In this pool and the stronger ones that serve it.")
    state: Literal["stocked", "filling", "paused"]
    jobs: list[str] = Field(description="The jobs that it waits for, whoever ordered them.")
    waiting: str | None = Field(description="Why it is paused, if it is.")
    error: ErrorInfo | None = Field(description="Why its last order came to nothing, if it did.")
    retry_at: datetime | None


@dataclass
class _RuleState:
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
    def __init__(self, context: Context, stock: StockStore, jobs: Jobs, top_up: OrderMissing) -> None:
        self._context = context
        self._stock = stock
        self._jobs = jobs
        self._top_up = top_up
        rules = (RefillRule.model_validate_json(rule) for (rule,) in context.db.execute("SELECT rule FROM refills"))
        self._rules = {(rule.protocol, rule.kind): _RuleState(rule) for rule in rules}

    def put(self, rule: RefillRule) -> Refill:
        """Set the rule for a protocol and kind. It replaces any earlier rule, and clears its back-off."""
        folder = self._context.folder
        require_fit(rule.protocol, len(folder.cluster))
        require_stock(rule.stock_spec)
        require_allowed(folder, rule.stock_spec)
        if rule.target > (cap := folder.settings.stock_cap):
            raise refusal(folder, "stock_cap", f"it keeps at most {cap:,} items", "lower the target")
        self._context.db.execute(
            "INSERT OR REPLACE INTO refills VALUES (?, ?, ?)", rule.protocol, rule.kind, rule.model_dump_json()
        )
        self._rules[rule.protocol, rule.kind] = entry = _RuleState(rule)
        self._context.changes.notify()
        return self._describe(entry)

    def get(self, protocol: ProtocolName, kind: Kind) -> Refill:
        if entry := self._rules.get((protocol, kind)):
            return self._describe(entry)
        raise NotFound(f"this party has no refill rule for {protocol} {kind}s.", hint="see `triplemint refills list`.")

    def remove(self, protocol: ProtocolName, kind: Kind) -> Refill:
        """Remove a rule. Jobs that it has ordered continue."""
        refill = self.get(protocol, kind)
        self._context.db.execute("DELETE FROM refills WHERE protocol = ? AND kind = ?", protocol, kind)
        del self._rules[protocol, kind]
        return refill

    def all(self) -> list[Refill]:
        return [self.get(*key) for key in sorted(self._rules)]

    async def keep_stocked(self) -> None:
        changes = self._context.changes
        while True:
            seen = changes.count
            await self.check_rules()
            # A busy node changes all the time, and refills need not be checked that often.
            await asyncio.sleep(0.2)
            await changes.since(seen, _POLL_SECONDS)

    async def check_rules(self) -> None:
        """Order stock for every rule whose pool is low."""
        for key in list(self._rules):
            if entry := self._rules.get(key):
                try:
                    await self._check_rule(entry)
                except TriplemintError as error:
                    entry.back_off(error.info())
                except Exception:
                    log.exception("a refill failed")
                    entry.back_off(TriplemintError("the node failed.", hint="its log has the cause.").info())

    async def _check_rule(self, entry: _RuleState) -> None:
        rule = entry.rule
        if any(job in self._jobs.active for job in entry.jobs):
            return
        if ended := [self._jobs.get(job) for job in entry.jobs]:
            entry.jobs = []
            if errors := [job.error for job in ended if job.error]:
                entry.back_off(errors[0])
            else:
                entry.error, entry.pause = None, 0.0
        if self._stock.available(rule.stock_spec, rule.kind) < rule.low and not self._obstacle(entry):
            scheduling = Scheduling(label="refill", priority=rule.priority)
            entry.jobs = [job.id for job in await self._top_up(rule.stock_spec, {rule.kind: rule.target}, scheduling)]

    def _obstacle(self, entry: _RuleState) -> str | None:
        """Return why the rule must wait, or None. An order would be refused, or duplicate one of an absent peer."""
        if halted := self._jobs.halted_parties():
            return f"waiting for `triplemint resume` at {name_parties(halted)}"
        if absent := self._context.absent:
            return f"waiting for the node of {name_parties(absent)}"
        if entry.error and time.time() < entry.retry_at:
            return "waiting to try again"
        return None

    def _describe(self, entry: _RuleState) -> Refill:
        available = self._stock.available(entry.rule.stock_spec, entry.rule.kind)
        jobs = [job for job in entry.jobs if job in self._jobs.active]
        is_low = available < entry.rule.low
        waiting = self._obstacle(entry) if is_low and not jobs else None
        return Refill(
            **entry.rule.model_dump(),
            available=available,
            state="paused" if waiting else "filling" if is_low or jobs else "stocked",
            jobs=jobs,
            waiting=waiting,
            error=entry.error if is_low else None,
            retry_at=datetime.fromtimestamp(entry.retry_at, UTC) if waiting and time.time() < entry.retry_at else None,
        )
