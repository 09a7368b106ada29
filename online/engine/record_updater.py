"""Keeps a computation's record up to date as it runs."""

from collections.abc import Callable, Collection
from datetime import UTC, datetime

from triplemint.common.errors import Cancelled, CheckFailed, TriplemintError
from triplemint.common.stock import StockSpec
from triplemint.online.audit.chunk_store import write_ahead
from triplemint.online.audit.transcript import Transcript
from triplemint.online.engine.progress import Progress
from triplemint.online.engine.result_store import ComputationRecord, ResultStore, Stats, TranscriptInfo
from triplemint.online.engine.runner import Observer
from triplemint.online.engine.secret_versions import SecretReport
from triplemint.online.interpreter import Outcome


class RecordUpdater(Observer):
    """`stores` names the secrets that the computation stores. `progress` is set once its inputs are in use."""

    def __init__(self, record: ComputationRecord, results: ResultStore, stores: Collection[str] = ()) -> None:
        self.record = record
        self.stores = stores
        self.progress: Progress | None = None
        self._results = results
        self._opened: Callable[[], Outcome] | None = None
        self._transcript: Transcript | None = None

    @property
    def started(self) -> bool:
        return self.progress is not None

    def agreed(self, report: SecretReport, level: StockSpec) -> None:
        self.record.change(secrets=report, security=level.security, insecure=level.insecure)
        self._results.update(self.record)

    def reserving(self, reservation: str) -> None:
        self.record.reservation = reservation
        self._results.update(self.record)

    def running(self) -> None:
        self.record.change(state="running")

    def starting(self, progress: Progress) -> None:
        self.progress = progress

    def opened(self, outcome: Callable[[], Outcome]) -> None:
        self._opened = outcome

    async def transcribed(self, transcript: Transcript, asked_by: list[int]) -> None:
        await write_ahead(self._results.db, self.record.computation.name, transcript)
        self._transcript = transcript
        info = TranscriptInfo(digest=transcript.digest.hex(), bytes=len(transcript.file()), asked_by=asked_by)
        self.record.change(transcript=info)

    def succeeded(self, outcome: Outcome, stats: Stats) -> None:
        self.record.change(
            state="succeeded",
            ended_at=datetime.now(UTC),
            stats=stats,
            cheaters=outcome.cheaters,
            zeroed_inputs=outcome.zeroed_inputs,
        )
        # A store takes effect only with the commit that confirms it, so that success cannot be held in memory.
        save = self._results.update if self.stores else self._results.conclude
        save(self.record, outcome.outputs, self._transcript)

    def failed(self, error: TriplemintError) -> None:
        """Record a failure.

        Opened outputs are kept, since the other parties may have them and a rerun may be refused.
        """
        state = "cancelled" if isinstance(error, Cancelled) else "failed"
        self.record.change(state=state, ended_at=datetime.now(UTC), error=error.info())
        self.record.change(cancelled_before_start=state == "cancelled" and not self.started)
        if report := self.record.computation.secrets:
            report.stored.clear()
        outputs = None
        if self._opened and not isinstance(error, CheckFailed):
            outcome = self._opened()
            outputs = outcome.outputs or None
            self.record.change(cheaters=outcome.cheaters, zeroed_inputs=outcome.zeroed_inputs)
        self._results.conclude(self.record, outputs, self._transcript)
