"""The one message that nodes send each other: the sender's current state, as far as it concerns the receiver.

A node sends it whenever it changes. It describes state and never events, so a lost connection or a crash needs no
recovery protocol: the next exchange brings both sides up to date. Every field is untrusted input.
"""

from datetime import UTC, datetime
from typing import Annotated

from pydantic import AwareDatetime, Field, field_validator

from triplemint.common.party.settings import OrlandiGenerator
from triplemint.common.stock import MAX_PARTIES, NAME_PATTERN, Amount, Kind, StockSpec, StrictModel
from triplemint.offline.plan import JobSpec, Plan

LEADER = 1

MAX_ACTIVE_JOBS = 1000
MAX_WORKERS = 256
MAX_OPEN_RESERVATIONS = 1000
MAX_RANGES = 20_000
# A message carries at most this many entries of a list whose remainder can wait for the next message.
PAGE = 16
ECHO_PAGE = 64
MAX_STATE_BYTES = 32 << 20

Id = Annotated[str, Field(pattern=r"^[0-9a-f]{32}$")]
Digest = Annotated[str, Field(pattern=r"^[0-9a-f]{64}$")]
Party = Annotated[int, Field(ge=1, le=MAX_PARTIES)]
Counter = Annotated[int, Field(ge=0, lt=2**62)]
Signature = Annotated[str, Field(pattern=r"^[0-9a-f]{128}$")]
Signatures = dict[Party, Signature]
Priority = Annotated[int, Field(strict=True, ge=-100, le=100, description="The highest gets the next free workers.")]


class Scheduling(StrictModel):
    """What a job says beside the stock that it orders."""

    label: str | None = Field(None, max_length=200, description="One line of free text, which all parties see.")
    priority: Priority = 0
    start_at: AwareDatetime | None = Field(None, description="No batch starts earlier. With a time zone.")

    @field_validator("label")
    @classmethod
    def _one_line(cls, label: str | None) -> str | None:
        if label and any(character < " " or "\x7f" <= character <= "\x9f" for character in label):
            raise ValueError("it must be one line, without control characters")
        return label

    @field_validator("start_at")
    @classmethod
    def _in_utc(cls, start_at: datetime | None) -> datetime | None:
        if start_at and not 1970 <= start_at.year < 9999:
            raise ValueError("its year is out of range")
        return start_at and start_at.astimezone(UTC)


class Offer(StrictModel):
    """A new job, which the party that ordered it asks the receiver to accept."""

    id: Id
    spec: JobSpec
    plan: Plan
    scheduling: Scheduling = Scheduling()


class JobFailure(StrictModel):
    """Why the sender will do no more for a job."""

    id: Id
    code: str = Field(pattern=r"^[a-z_]{1,40}$")
    detail: str = Field(max_length=1000, pattern=r"^\P{C}*$")
    party: Party | None
    rule: str | None = Field(None, pattern=r"^[a-z_]{1,40}$", description="The rule of a policy that refused it.")


class Proposal(StrictModel):
    """An attempt at one batch."""

    id: Id
    job: Id
    position: Amount


class PendingReservation(StrictModel):
    """A reservation that awaits a decision. `ticket` is its unique id, and `terms` a digest of its request."""

    name: str = Field(pattern=NAME_PATTERN)
    ticket: Id
    terms: Digest


class Range(StrictModel):
    """The items of a batch from `start` up to, but not including, `stop`."""

    batch: Id
    start: Amount
    stop: Amount

    def __len__(self) -> int:
        return self.stop - self.start


class Discard(StockSpec):
    """A request that all parties give up at most `count` items of exactly this pool. `ticket` is its unique id."""

    ticket: Id
    kind: Kind
    count: Counter


class Decision(StrictModel):
    """Party 1's answer to n matching reservations or to one `discard`: either item `ranges`, or a `shortage`."""

    number: Counter
    tickets: dict[Party, Id]
    ranges: dict[Kind, Annotated[list[Range], Field(max_length=MAX_RANGES)]] = {}
    shortage: dict[Kind, Counter] = {}
    discard: Discard | None = None


class PeerState(StrictModel):
    instance: Id | None = Field(None, description="New each time that the sender's node starts.")
    newcomer: Id | None = Field(None, description="Another instance, which claims to be the receiver's node too.")
    proof: Signature | None = Field(None, description="The sender's signature on the receiver's `newcomer`.")

    epoch: Counter = 0
    rolled_back: Party | None = Field(None, description="The party whose out-of-date store began this epoch.")
    rollback_sources: list[Party] = Field(
        default_factory=list,
        max_length=MAX_PARTIES,
        description="The parties through which that claim reached the sender, in order. Empty if it found out itself.",
    )
    clock: Counter = 0
    witnessed: Counter = Field(0, description="The highest clock that the sender has seen from the receiver.")

    generator: OrlandiGenerator = Field("paillier", description="The sender's setting. `lattice` is its consent.")
    halted: bool = False
    disk_low: bool = Field(False, description="The sender has no room for another batch.")
    jobs: list[Id] = Field(
        default_factory=list, max_length=MAX_ACTIVE_JOBS, description="Jobs that are active at the sender."
    )
    offers: list[Offer] = Field(default_factory=list, max_length=PAGE)
    failures: list[JobFailure] = Field(default_factory=list, max_length=PAGE)

    worker_slots: int = Field(0, ge=0, le=MAX_WORKERS, description="Batches that its workers can run at a time.")
    idle_workers: int = Field(0, ge=0, le=MAX_WORKERS, description="Workers that are waiting for an assignment.")
    attempts: list[Proposal] = Field(
        default_factory=list, max_length=MAX_WORKERS, description="Under way; from party 1, proposals."
    )
    closed: list[Id] = Field(
        default_factory=list, max_length=MAX_WORKERS, description="Proposals that the sender refused or has ended."
    )

    pending: list[Id] = Field(
        default_factory=list, max_length=2 * MAX_WORKERS, description="Batches that lack signatures."
    )
    signatures: dict[Id, Signatures] = Field(default_factory=dict, max_length=4 * MAX_WORKERS)
    missing: list[Id] = Field(
        default_factory=list, max_length=2 * MAX_WORKERS, description="Batches that the sender will never hold."
    )

    reservations: list[PendingReservation] = Field(default_factory=list, max_length=MAX_OPEN_RESERVATIONS)
    discard: Discard | None = None
    applied: Counter = Field(0, description="The last of party 1's decisions that the sender has dealt with.")
    decisions: list[Decision] = Field(default_factory=list, max_length=PAGE)
    echoes: dict[Counter, Digest | None] = Field(
        default_factory=dict, max_length=ECHO_PAGE, description="The digest of what each decision assigned to it."
    )
    compared: Counter = Field(0, description="The sender needs the receiver's echoes of later decisions only.")

    wants_turn: Id | None = None
    turn: Id | None = None
