"""One party's side of a computation, from ordering its stock to its end.

The engine's timeout starts at the submission, so a run submits only once its stock is there. The parties that have
submitted meanwhile may time out. Their runs then wait for the same stock, and submit again.
"""

import contextlib
import json
import math
import time
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from functools import cached_property
from secrets import token_urlsafe
from typing import Protocol

from triplemint.client import JsonObject
from triplemint.client.records import POLL_SECONDS, UNFINISHED, succeeded
from triplemint.client.stock import jobs_making, shortfall
from triplemint.common.errors import Forbidden, InsufficientStock, NotFound, Timeout, TriplemintError
from triplemint.common.stock import Kind, StockSpec
from triplemint.online.cost import cost
from triplemint.online.program import Program

# How often a run may order or submit. Other computations can take its stock each time, and party 1 can claim they did.
MAX_ATTEMPTS = 10


class Client(Protocol):
    """The methods of `Party` that a run uses."""

    @property
    def id(self) -> int: ...
    @property
    def parties(self) -> int: ...
    @property
    def names(self) -> list[str]: ...
    def inventory(self) -> list[JsonObject]: ...
    def jobs(self) -> list[JsonObject]: ...
    def job(self, id: str, wait: float = 0) -> JsonObject: ...
    def computation(self, name: str) -> JsonObject: ...
    def follow(self, name: str, on_progress: Callable[[JsonObject], None]) -> JsonObject: ...


class Observer:
    """Receives the progress of a run. Each method does nothing unless it is overridden."""

    def progressed(self, computation: JsonObject) -> None: ...

    @contextlib.contextmanager
    def awaiting_stock(self, *, again: bool) -> Iterator[Callable[[list[JsonObject]], None]]:
        """Yield a function that shows the jobs. `again` means that stock had been there, and was taken."""
        yield lambda jobs: None


class CallbackObserver(Observer):
    """Passes the computation to a function about twice a second, until it ends."""

    def __init__(self, on_progress: Callable[[JsonObject], None]) -> None:
        self._on_progress = on_progress

    def progressed(self, computation: JsonObject) -> None:
        self._on_progress(computation)


class Steps(ABC):
    """`send` submits `body` under an idempotency key. `order` tops up the stock, and is None if this party does not.

    `key` is that of the submission which may be waiting or running, and None while there is none. A caller that is
    interrupted must withdraw that submission.
    """

    def __init__(
        self,
        client: Client,
        name: str,
        body: JsonObject,
        send: Callable[[str], JsonObject],
        order: Callable[[dict[Kind, int]], list[JsonObject]] | None,
    ) -> None:
        self.name = name
        self.key: str | None = None
        self._client = client
        self._body = body
        self._spec = StockSpec(**{field: body[field] for field in StockSpec.model_fields})
        self._send = send
        self._order = order
        self._had_stock = False

    def submit(self, observer: Observer) -> JsonObject:
        """Make the missing stock if this party orders it. Then submit, and return without waiting."""
        if self._order and any(self._needs.values()):
            for attempt in range(MAX_ATTEMPTS):
                if not self._missing() or (attempt == 0 and not self._engine_would_accept()):
                    break
                jobs = self._ordered(self._order)
                with observer.awaiting_stock(again=self._had_stock) as show:
                    self._await(jobs, show)
                self._had_stock = True
            self._had_stock = True
        self.key = token_urlsafe()
        return self._send(self.key)

    def finish(self, observer: Observer) -> JsonObject:
        """Submit, and return the computation once it has ended, whether or not it succeeded.

        It is submitted again only after a failure that lack of stock explains, and that came before any input was used.
        """
        for attempts_left in reversed(range(MAX_ATTEMPTS)):
            self.submit(observer)
            computation, earlier_pools = self._follow(observer)
            self.key, error = None, computation["error"]
            if not error or not attempts_left:
                break
            if self._order and error["code"] == InsufficientStock.code:
                continue
            if not (_is_join_timeout(error) and self._stock_arrives(earlier_pools, observer)):
                break
        return computation

    @property
    @abstractmethod
    def _needs(self) -> dict[Kind, int]: ...

    @abstractmethod
    def _validate(self) -> None:
        """Raise if the engine would refuse the body."""

    @abstractmethod
    def _await_end(self, on_progress: Callable[[JsonObject], None]) -> JsonObject:
        """Return the submitted computation once it has ended."""

    def _missing(self) -> dict[Kind, int]:
        return shortfall(self._needs, self._spec, self._client.inventory())

    def _engine_would_accept(self) -> bool:
        """Raise if the submission is invalid. Return False if its name is taken, which the engine explains best."""
        self._validate()
        try:
            earlier = self._client.computation(self.name)
        except NotFound:
            return True
        return earlier["state"] in ("failed", "cancelled") and earlier["outputs"] is None

    def _ordered(self, order: Callable[[dict[Kind, int]], list[JsonObject]]) -> list[JsonObject]:
        try:
            return order(self._needs)
        except Forbidden as error:
            error.hint = "ordering stock needs the scope jobs. Use such a token, or have another party order it."
            raise

    def _await(
        self, jobs: list[JsonObject], show: Callable[[list[JsonObject]], None], patience: float = math.inf
    ) -> bool:
        """Wait until the jobs have ended or made enough. Return False if they wait `patience` seconds for a party."""
        moved_at = time.monotonic()
        while True:
            show(jobs)
            unfinished = [job for job in jobs if job["state"] in UNFINISHED]
            # A job that was under way already may be far larger than this run needs, and may fail after making enough.
            if not self._missing():
                if unfinished:
                    show([self._client.job(job["id"]) for job in jobs])
                return True
            for job in jobs:
                succeeded(job)
            if not unfinished:
                return True
            if not all(job["waiting_for"] for job in unfinished):
                moved_at = time.monotonic()
            elif time.monotonic() - moved_at > patience:
                return False
            jobs = [self._client.job(job["id"], POLL_SECONDS if job is unfinished[0] else 0) for job in jobs]

    def _follow(self, observer: Observer) -> tuple[JsonObject, list[JsonObject] | None]:
        """Return the ended computation, and the pools as they were when it first had to wait for another party."""
        pools, asked = None, False

        def on_progress(computation: JsonObject) -> None:
            nonlocal pools, asked
            if computation["waiting_for"] and not asked:
                asked = True
                # A run needs neither the node's address nor a token that may read there.
                with contextlib.suppress(TriplemintError):
                    pools = self._client.inventory()
            observer.progressed(computation)

        return self._await_end(on_progress), pools

    def _stock_arrives(self, earlier_pools: list[JsonObject] | None, observer: Observer) -> bool:
        """Return whether the run's stock was being made while it waited for the others, once that stock is there."""
        try:
            jobs, missing = self._client.jobs(), self._missing()
        except TriplemintError:
            return False
        if not missing:
            return earlier_pools is not None and bool(shortfall(self._needs, self._spec, earlier_pools))
        # The jobs were read first, so they still count any batch that has been stored since.
        if not (making := jobs_making(missing, self._spec, jobs)):
            return False
        with observer.awaiting_stock(again=self._had_stock) as show:
            return self._await(making, show, self._body["timeout"])


class Run(Steps):
    """The steps of running a program."""

    def __init__(
        self,
        client: Client,
        name: str,
        program: Program,
        body: JsonObject,
        send: Callable[[str], JsonObject],
        order: Callable[[dict[Kind, int]], list[JsonObject]] | None,
    ) -> None:
        super().__init__(client, name, body, send, order)
        self.program = program

    @cached_property
    def _needs(self) -> dict[Kind, int]:
        return dict(cost(self.program, self._spec).needs)

    def _validate(self) -> None:
        # Imported here because it loads much of the engine, which only a run that lacks stock needs.
        from triplemint.online.engine.submission import read_submission

        read_submission(json.dumps(self._body).encode(), self._client.id, self._client.parties, self._client.names)

    def _await_end(self, on_progress: Callable[[JsonObject], None]) -> JsonObject:
        return self._client.follow(self.name, on_progress)


def _is_join_timeout(error: JsonObject) -> bool:
    """Return whether some party never submitted. A peer cannot cause this text, because its aborts carry none."""
    return error["code"] == Timeout.code and "did not join" in error["detail"]
