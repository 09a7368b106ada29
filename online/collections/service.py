"""The lifecycle of a collection at one engine: open, invite, count, close, delete."""

import asyncio
import contextlib
import logging
import math
import time
from collections.abc import AsyncIterator, Awaitable, Callable
from datetime import UTC, datetime
from functools import partial
from typing import NamedTuple
from urllib.parse import urlsplit

from triplemint.common.errors import Busy, Cancelled, Conflict, InvalidInput, NotFound, TriplemintError, name_parties
from triplemint.common.net.rendezvous import Rendezvous
from triplemint.common.party.policy import require_allowed
from triplemint.common.party.settings import is_loopback
from triplemint.common.protocols import require_fit
from triplemint.common.runtime.logs import log_about
from triplemint.common.runtime.notifier import ChangeNotifier
from triplemint.common.runtime.tasks import spawn
from triplemint.online.collections.coordination import OpenCloseProtocol
from triplemint.online.collections.invitations import Invitation
from triplemint.online.collections.schemas import Collection, InviteRequest, IssuedInvitation, OpenRequest
from triplemint.online.collections.store import CollectionRecord, CollectionStore
from triplemint.online.collections.submission_handler import SubmissionHandler
from triplemint.online.compiler.collection_inputs import COLUMN, secret_names
from triplemint.online.engine.computations import Engine, internal_error, interrupted
from triplemint.online.engine.submission import Submission

MAX_COLLECTIONS = 256

log = logging.getLogger(__name__)


class _Operation(NamedTuple):
    """An opening or a closing that is in progress."""

    rendezvous: Rendezvous
    task: asyncio.Task[None]


class Collections:
    """Manages this party's collections. Create it with `running`, inside `Engine.running`."""

    def __init__(self, engine: Engine, store: CollectionStore) -> None:
        self.changes = ChangeNotifier()
        self.handler = SubmissionHandler(engine.folder, store)
        self._engine = engine
        self._folder = engine.folder
        self._store = store
        self._protocol = OpenCloseProtocol(engine, store)
        self._active: dict[str, _Operation] = {}

    @classmethod
    @contextlib.asynccontextmanager
    async def running(cls, engine: Engine) -> AsyncIterator["Collections"]:
        stopped = interrupted("try again.")
        with contextlib.closing(CollectionStore(engine.folder)) as store:
            self = cls(engine, store)
            for name, record in list(store.records.items()):
                self._protocol.release(name)
                if record.state == "opening" or (record.state == "stopped" and record.error is None):
                    self._end(name, stopped)
            engine.submission_checks.append(self._require_readable)
            try:
                yield self
            finally:
                await asyncio.gather(*(self._stop(name, stopped) for name in list(self._active)))

    def open(self, name: str, request: OpenRequest) -> None:
        terms, parties = request.terms, len(self._folder.cluster)
        require_fit(terms.protocol, parties)
        require_allowed(self._folder, terms)
        if terms.issuers[-1] > parties:
            raise InvalidInput(f"there is no party {terms.issuers[-1]}.", hint=f"name issuers from 1 to {parties}.")
        own = self._folder.settings.url("engine")
        if not request.url and is_loopback(urlsplit(own).hostname or "") and not is_loopback(self._folder.card.host):
            raise InvalidInput(
                f"this engine serves at {own}, where no contributor can reach it.",
                hint="forward /contribute/ to it from a public address, and give that address as --url.",
            )
        earlier = self._store.records.get(name)
        if earlier and earlier.state in ("opening", "open") and earlier.terms.model_dump() == terms.model_dump():
            return
        if (earlier and earlier.state != "failed") or self._secrets_held(name):
            raise Conflict(
                f'there is already a collection called "{name}", which is closed or has other terms.',
                hint=f"choose a new name, or free this one with `triplemint collections delete {name}`.",
            )
        if not earlier and len(self._store.records) >= MAX_COLLECTIONS:
            raise Busy(f"this party has {MAX_COLLECTIONS} collections, which is the limit.", hint="delete some.")
        self._store.forget(name)
        self._store.save(CollectionRecord(name=name, terms=terms, created_at=datetime.now(UTC)))
        self._start(name, "open", partial(self._protocol.open, name, request))

    def close(self, name: str, timeout: float) -> None:
        record = self._record(name)
        if record.charter is None:
            raise Conflict(f'"{name}" has not opened.', hint=f"see `triplemint collections show {name}`.")
        if record.state != "closed" and name not in self._active:
            self._store.change(name, error=None)
            self._start(name, "close", partial(self._protocol.close, record.charter, timeout))

    async def invite(self, name: str, request: InviteRequest) -> list[IssuedInvitation]:
        record, party = self._record(name), self._folder.party
        terms, manifest = record.terms, record.charter
        if record.state != "open" or manifest is None:
            raise Conflict(f'"{name}" is not open.', hint=f"see `triplemint collections show {name}`.")
        if party not in terms.issuers:
            raise Conflict(
                f'the parties agreed that only {name_parties(terms.issuers)} may invite to "{name}".',
                hint="ask there, or name more issuers when you open the next collection.",
            )
        own = range(terms.issuers.index(party), terms.max_rows, len(terms.issuers))
        if request.row is None:
            rows = own[record.invited : record.invited + request.count]
            if len(rows) < request.count:
                detail = f"this party has {len(rows):,} of its {len(own):,} rows left to invite to."
                raise Conflict(detail, hint="ask for fewer, or invite to an unused row again with --row.")
            self._store.change(name, invited=record.invited + len(rows))
        else:
            rows = range(request.row, request.row + 1)
            if request.count != 1 or request.row not in own[: record.invited]:
                raise InvalidInput("--row renews one invitation that this party issued.", hint="leave it out.")
            if self._store.slot(manifest, request.row).row:
                raise Conflict(f"row {request.row} already holds a value.", hint="invite to another row.")
        expires, key = math.ceil(time.time()) + request.expires_in, self._folder.signing_key

        def issue(row: int) -> IssuedInvitation:
            text = Invitation.issue(manifest, row, expires, key).text()
            return IssuedInvitation(row=row, expires_at=datetime.fromtimestamp(expires, UTC), invitation=text)

        return await asyncio.to_thread(lambda: [issue(row) for row in rows])

    def is_active(self, name: str) -> bool:
        return name in self._active

    def get(self, name: str) -> Collection:
        record, operation, filled = self._record(name), self._active.get(name), self._store.filled(name)
        terms = record.terms
        needs = terms.closing_needs(len(filled) if record.gathered else terms.max_rows)
        return Collection(
            **terms.model_dump(),
            **record.model_dump(include={"name", "invited", "spoiled", "cheaters", "error", "created_at"}),
            state="closing" if operation and record.charter else record.state,
            waiting_for=operation.rendezvous.waiting_for if operation else [],
            rows=len(filled),
            filled=filled,
            needs={} if record.state == "closed" else needs,
        )

    def all(self) -> list[Collection]:
        return [self.get(name).model_copy(update={"filled": None}) for name in reversed(list(self._store.records))]

    async def delete(self, name: str) -> Collection | None:
        """Erase this party's masks, rows and shares. Return None if there were only shares, as after a restore."""
        if name in self._active:
            await self._stop(name, Cancelled("this party deleted the collection.", party=self._folder.party))
        held = self._secrets_held(name)
        collection = None if held and name not in self._store.records else self.get(name)
        for secret in held:
            self._engine.secrets.delete(secret)
        self._store.forget(name)
        return collection

    def _require_readable(self, submission: Submission) -> None:
        """Refuse a program that could not load a collection, with an error about the collection and not its secrets."""
        for name, wanted in submission.program.collections.items():
            if self._secrets_held(name) and name not in self._store.records:
                continue
            terms = (record := self._record(name)).terms
            if not self._secrets_held(name):
                _require_recoverable(record)
            found = (wanted.max_rows, wanted.columns[COLUMN], submission.spec.protocol)
            if found != (terms.max_rows, terms.type, terms.protocol):
                raise InvalidInput(
                    f'"{name}" has {terms.max_rows:,} rows of {terms.type} under {terms.protocol}, and the program '
                    "reads {:,} of {} under {}.".format(*found),
                    hint="give p.collection and --protocol what the collection was opened with.",
                )

    def _record(self, name: str) -> CollectionRecord:
        if name not in self._store.records:
            raise NotFound(f'there is no collection called "{name}".', hint="`triplemint collections list` shows all.")
        # Closing has succeeded once the secrets are confirmed, which a later computation may have done.
        if self._store.records[name].state == "stopped" and self._protocol.is_stored(name):
            self._store.conclude(name, state="closed", error=None)
        return self._store.records[name]

    def _secrets_held(self, name: str) -> list[str]:
        holdings = {secret: self._engine.secrets.holding(secret) for secret in secret_names(name)}
        return [secret for secret, holding in holdings.items() if holding.current or holding.pending]

    def _start(self, name: str, purpose: str, run: Callable[[Rendezvous], Awaitable[None]]) -> None:
        rendezvous = Rendezvous(self._engine.mesh, f"collection/{name}/{purpose}")

        async def supervise() -> None:
            log_about(collection=name)
            try:
                with rendezvous:
                    await run(rendezvous)
                self._end(name, None)
            except TriplemintError as error:
                self._end(name, error)
            except Exception:
                self._end(name, internal_error("collection", name))

        self._active[name] = _Operation(rendezvous, spawn(supervise()))

    async def _stop(self, name: str, reason: TriplemintError) -> None:
        operation = self._active[name]
        operation.task.cancel()
        await asyncio.wait([operation.task])
        if self._active.get(name) is operation:
            self._end(name, reason)

    def _end(self, name: str, error: TriplemintError | None) -> None:
        self._active.pop(name, None)
        self.changes.notify()
        record = self._record(name)
        if error and record.state == "opening":
            self._store.conclude(name, state="failed", error=error.info())
        elif error and record.state != "closed":
            info, hint = error.info(), record.advice_after_restore if record.restored else None
            if self._secrets_held(name) and not hint:
                hint = "if it is closed at any other party, run the program all the same; otherwise close it again."
            if hint:
                info = info.model_copy(update={"detail": f"{error.detail} Hint: {hint}", "hint": hint})
            self._store.change(name, error=info)
        record = self._store.records[name]
        self._engine.counters.count_cheating(error, record.cheaters if record.state == "closed" else ())
        log.info(
            'collection "%s" is %s %s', name, record.state, error.code if error else "", extra={"collection": name}
        )


def _require_recoverable(record: CollectionRecord) -> None:
    """Refuse a run at a party that has no shares of a collection, unless it lost them and the run can recover them.

    Any other party without shares knows that no closing has succeeded, and must not believe a peer that claims one has.
    """
    name = record.name
    if not record.restored and record.state != "closed":
        hint = f"every party must first run `triplemint collections close {name}`."
        raise Conflict(f'the collection "{name}" is not closed.', hint=hint)
    if not record.is_recoverable:
        raise Conflict(
            f'this party has no shares of the collection "{name}": it was restored to a time before closing.',
            hint=record.advice_after_restore if record.restored else "restore a newer backup, made after closing.",
        )
