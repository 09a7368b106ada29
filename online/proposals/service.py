"""The lifecycle of a proposal at one engine: propose, review, approve, reject, withdraw, expire, and start its run."""

import asyncio
import contextlib
import json
import logging
import os
import time
from collections.abc import AsyncIterator, Awaitable, Callable
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import TypeVar

from triplemint.common.errors import (
    Busy,
    Conflict,
    InvalidInput,
    NotFound,
    TooLarge,
    Unavailable,
)
from triplemint.common.party.policy import require_allowed
from triplemint.common.runtime.tasks import keep_running, spawn
from triplemint.online.engine.admission import MAX_COMPILING
from triplemint.online.engine.computations import Engine
from triplemint.online.engine.submission import Submission, SubmissionBody, submission_from
from triplemint.online.proposals.consent import HasLeft, never, require_client, require_digest, require_raw_allowed
from triplemint.online.proposals.exchange import Exchange, keep_exchanging
from triplemint.online.proposals.execution import Execution
from triplemint.online.proposals.ledger import Ledger, seconds_left
from triplemint.online.proposals.messages import MAX_PROGRAM_BYTES, DecisionKind, Terms, program_hash
from triplemint.online.proposals.review import review_program
from triplemint.online.proposals.schemas import ApproveRequest, ProposeRequest, parse_request, submission_for
from triplemint.online.proposals.store import Entry, ProposalStore

T = TypeVar("T")

# How long a request waits for this engine's review, and for the connected peers to confirm a decision.
_REVIEW_SECONDS, _ANNOUNCE_SECONDS = 30.0, 2.0
_REVIEW_TRIES, _REVIEW_PAUSE = 3, 2.0
# The clock may jump, as when a machine wakes up, so expiry is checked at least this often.
_EXPIRY_SECONDS = 30.0

log = logging.getLogger(__name__)


class Proposals:
    """Manages this party's proposals. Create it with `running`, inside `Engine.running`."""

    def __init__(self, engine: Engine, store: ProposalStore) -> None:
        self.engine = engine
        self.ledger = Ledger(engine.folder, store)
        self.ledger.on_change = self._advance
        self.names = list(engine.folder.cluster.names)
        self.executions: dict[bytes, Execution] = {}
        self._folder = engine.folder
        self._store = store
        self._linked: dict[int, Exchange] = {}
        self._threads = ThreadPoolExecutor(MAX_COMPILING, "proposal")
        self._loading = asyncio.Semaphore(MAX_COMPILING)
        self._own_review = asyncio.Lock()
        self._runs: set[asyncio.Task[None]] = set()
        self._closing = False

    @classmethod
    @contextlib.asynccontextmanager
    async def running(cls, engine: Engine) -> AsyncIterator["Proposals"]:
        with contextlib.closing(ProposalStore(engine.folder)) as store:
            self = cls(engine, store)
            engine.name_checks.append(self._require_not_approved)
            for entry in list(store.entries.values()):
                self.ledger.settle(entry)
            exchange = partial(
                keep_exchanging,
                engine.mesh,
                self.ledger,
                linked=self._linked,
                on_cheating=engine.counters.count_cheating,
            )
            loops: list[Callable[[], Awaitable[None]]] = [self._keep_expiring]
            loops += [partial(exchange, peer) for peer in engine.folder.peers]
            loops += [partial(self._keep_reviewing, party) for party in range(1, len(self.names) + 1)]
            tasks = [spawn(keep_running("a task for proposals", loop)) for loop in loops]
            try:
                yield self
            finally:
                self._closing = True
                tasks += self._runs
                for task in tasks:
                    task.cancel()
                await asyncio.wait(tasks)

    def find(self, name: str, digest: str | None = None) -> Entry:
        self._expire()
        if not (found := [entry for entry in self.ledger.named(name) if digest in (None, entry.id.hex())]):
            detail = f'there is no proposal called "{name}"{"" if digest is None else " with that digest"}.'
            raise NotFound(detail, hint="`triplemint proposals list` shows all.")
        return found[0]

    def all(self) -> list[Entry]:
        """Return the proposal that each name stands for, newest first."""
        self._expire()
        entries = self._store.entries.values()
        by_name = {entry.terms.name: entry for entry in sorted(entries, key=lambda entry: entry.rank)}
        return [entry for entry in reversed(entries) if by_name[entry.terms.name] is entry]

    def awaits_this_party(self, entry: Entry) -> bool:
        return entry.is_open and "consent" not in entry.parts and not self.ledger.has_decided(entry, "ready")

    async def reviewed(self, name: str, digest: str | None = None) -> Entry:
        """Return a proposal, after waiting a while for its review if that is under way."""
        entry = self.find(name, digest)
        await self.ledger.changes.until(lambda: "review" in entry.parts or not entry.is_open, _REVIEW_SECONDS)
        return entry

    async def program(self, name: str) -> tuple[Entry, bytes]:
        """Return a proposal that this party can approve, and its program."""
        self._require_approvable(entry := await self.reviewed(name))
        return entry, self._store.read(entry, "program")

    async def propose(self, name: str, body: bytes, client_has_left: HasLeft = never) -> Entry:
        folder = self._folder
        self._expire()
        self.ledger.require_room(name, folder.party)
        request, submission, program = await self._in_thread(partial(self._compile_proposal, body))
        self._require_runnable(name, submission)
        async with self._own_review:
            review = await review_program(program, submission.spec, self.names)
        require_raw_allowed(review, folder.card.name, request.allow_raw)
        await require_client(name, client_has_left)
        self._require_runnable(name, submission)
        now = round(1000 * time.time())
        terms = Terms(
            name=name,
            proposer=folder.party,
            nonce=os.urandom(32),
            created=now,
            expires=now + 1000 * request.expires_in,
            program=program_hash(program),
            params=request.params or {},
            spec=submission.spec,
            transcript=request.transcript,
            note=request.note,
        )
        return await self._announce(self.ledger.propose(terms, {"program": program, "review": review, "consent": body}))

    async def approve(self, name: str, body: bytes, client_has_left: HasLeft = never) -> Entry:
        request = await self._in_thread(partial(parse_request, ApproveRequest, body))
        entry, program = await self.program(name)
        require_digest(entry, self.ledger.named(name), request.digest)
        require_raw_allowed(self._store.read(entry, "review"), self._folder.card.name, request.allow_raw)
        submission = await self._compile(entry.terms, program, body)
        await require_client(name, client_has_left)
        self._expire()
        self._require_approvable(entry)
        self._require_runnable(name, submission)
        self.ledger.decide(entry, "approve", consent=body)
        return await self._announce(entry)

    async def veto(self, name: str, kind: DecisionKind, reason: str = "") -> Entry:
        """Reject or withdraw a proposal. Repeating either changes nothing."""
        entry, ledger = self.find(name), self.ledger
        if ledger.has_decided(entry, kind):
            return entry
        self._require_open(entry)
        if ledger.has_decided(entry, "ready"):
            hint = f"if it has not started, `triplemint computations withdraw {name}` stops it."
            raise Conflict(f'all parties have approved "{name}", and this party has joined its run.', hint=hint)
        if kind == "withdraw" and not ledger.has_decided(entry, "approve"):
            hint = f"to end it, use `triplemint proposals reject {name}`."
            raise Conflict(f'this party has neither proposed nor approved "{name}".', hint=hint)
        ledger.decide(entry, kind, reason)
        return await self._announce(entry)

    def _advance(self, entry: Entry) -> None:
        """Start the computation of a proposal that all have approved, or end one that this party can no longer run."""
        engine, ledger, name = self.engine, self.ledger, entry.terms.name
        if entry.id in self.executions or self._closing:
            return
        if "consent" not in entry.parts:
            if entry.is_open and ledger.has_decided(entry, "ready"):
                ledger.end(entry, "stop", "its engine stopped while outputs were opened, or has lost its inputs.")
        elif ledger.state(entry) == "approved":
            if engine.is_taken(name):
                ledger.end(entry, "stop", f'it already has a computation called "{name}".')
                return
            execution = Execution(engine, ledger, entry, self._linked, self._load)
            self._runs.add(task := engine.start(execution, execution, execution.run))
            self.executions[entry.id] = execution
            task.add_done_callback(partial(self._conclude, entry))

    def _conclude(self, entry: Entry, task: asyncio.Task[None]) -> None:
        """Tell the others how the computation ended, which also erases the inputs. A shutdown ends nothing."""
        self._runs.discard(task)
        computation = self.executions[entry.id].record.computation
        try:
            if computation.state == "succeeded":
                self.ledger.decide(entry, "finish")
            elif computation.error:
                self.ledger.end(entry, "stop", computation.error.detail, computation.error.code)
            elif not self._closing:
                self.ledger.end(entry, "withdraw", "it withdrew the computation.", "cancelled")
        finally:
            del self.executions[entry.id]

    async def _keep_reviewing(self, proposer: int) -> None:
        """Review one party's programs, one at a time. A costly one thus delays only that party's other proposals."""

        def unreviewed() -> list[Entry]:
            own = (entry for entry in self._store.entries.values() if entry.terms.proposer == proposer)
            return [entry for entry in own if "program" in entry.parts and "review" not in entry.parts]

        while True:
            await self.ledger.changes.until(lambda: bool(unreviewed()), None)
            entry = unreviewed()[0]
            program = self._store.read(entry, "program")
            for tries_left in reversed(range(_REVIEW_TRIES)):
                try:
                    self.ledger.add_review(entry, await review_program(program, entry.terms.spec, self.names))
                    break
                except (InvalidInput, Unavailable) as error:
                    if isinstance(error, InvalidInput) or not tries_left:
                        self.ledger.end(entry, "reject", error.detail)
                        break
                await asyncio.sleep(_REVIEW_PAUSE)
            if self.awaits_this_party(entry):
                log.info('proposal "%s" of party %d waits for this party', entry.terms.name, proposer)

    async def _keep_expiring(self) -> None:
        while True:
            self._expire()
            left = [seconds_left(entry.terms) for entry in self._store.entries.values() if entry.is_open]
            pause = min([_EXPIRY_SECONDS, *(max(seconds, 1) for seconds in left)])
            await self.ledger.changes.since(self.ledger.changes.count, pause)

    def _expire(self) -> None:
        self.ledger.expire({id for id, execution in self.executions.items() if execution.started})

    async def _announce(self, entry: Entry) -> Entry:
        """Wait briefly until the connected peers know of a decision, so that a client can ask any engine."""
        peers = self._linked.values()
        await self.ledger.changes.until(lambda: all(peer.has_heard(entry) for peer in peers), _ANNOUNCE_SECONDS)
        return entry

    def _compile_proposal(self, body: bytes) -> tuple[ProposeRequest, Submission, bytes]:
        request = parse_request(ProposeRequest, body)
        document = {field: getattr(request, field) for field in SubmissionBody.model_fields}
        submission = submission_from(document, self._folder.party, len(self.names), self.names)
        program = json.dumps(submission.program.to_json(), separators=(",", ":")).encode()
        if len(program) > MAX_PROGRAM_BYTES:
            raise TooLarge(
                f"the program has {len(program):,} bytes of JSON, and a proposal may have {MAX_PROGRAM_BYTES:,}.",
                hint="use whole arrays instead of Python loops, and give large constants as inputs.",
            )
        return request, submission, program

    async def _load(self, entry: Entry) -> Submission:
        """Compile a proposal with its inputs. They stay on disk until there is a thread for them."""
        async with self._loading:
            if not {"program", "consent"} <= entry.parts:
                raise Unavailable("its inputs have been erased.")
            program, consent = self._store.read(entry, "program"), self._store.read(entry, "consent")
            return await self._compile(entry.terms, program, consent)

    async def _compile(self, terms: Terms, program: bytes, consent: bytes) -> Submission:
        return await self._in_thread(partial(submission_for, terms, program, consent, self._folder.party, self.names))

    async def _in_thread(self, work: Callable[[], T]) -> T:
        return await asyncio.get_running_loop().run_in_executor(self._threads, work)

    def _require_open(self, entry: Entry) -> None:
        if not entry.is_open:
            name, state = entry.terms.name, self.ledger.state(entry)
            hint = f"see `triplemint {'computations' if state == 'approved' else 'proposals'} show {name}`."
            outcome = "has already started" if state == "approved" else f"has ended: its state is {state}"
            raise Conflict(f'"{name}" {outcome}.', hint=hint)

    def _require_approvable(self, entry: Entry) -> None:
        name = entry.terms.name
        self._require_open(entry)
        if not self.awaits_this_party(entry):
            hint = f"to take that back, use `triplemint proposals withdraw {name}`."
            raise Conflict(f'this party has already approved "{name}". Its inputs were not replaced.', hint=hint)
        if "review" not in entry.parts:
            raise Busy(
                f'this engine has not yet received and reviewed the program of "{name}".', hint="try again later."
            )

    def _require_runnable(self, name: str, submission: Submission) -> None:
        require_allowed(self._folder, submission.spec)
        if self.engine.is_taken(name):
            hint = (
                "propose it under a new name. To reuse this one, every party must save its result and run "
                f"`triplemint computations delete {name}`."
            )
            raise Conflict(f'this party already has a computation called "{name}".', hint=hint)
        self.engine.require_runnable(name, submission)

    def _require_not_approved(self, name: str) -> None:
        if any("consent" in entry.parts for entry in self.ledger.named(name)):
            hint = f"choose a new name, or free this one with `triplemint proposals withdraw {name}`."
            raise Conflict(f'this party has approved a proposal called "{name}", which runs by itself.', hint=hint)
