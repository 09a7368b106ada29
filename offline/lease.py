"""What a worker and its own node say to each other. The socket is the worker's lease on one attempt at one batch.

Every frame starts with an address byte: a party's number for the protocol's frames from or to that party (with nothing
after it, the node says that the party's connection has ended), `NOTE` for JSON, `UPLOAD` for a piece of the result.
"""

from typing import Annotated, Literal

from pydantic import Field, TypeAdapter

from triplemint.common.errors import ErrorInfo
from triplemint.common.stock import Document
from triplemint.offline.plan import BatchPlan, JobSpec

LEASE_PATH = "/v1/worker"
PRESENCE_PATH = "/v1/worker/presence"
HEARTBEAT_SECONDS, SILENCE_SECONDS = 10.0, 45.0
NOTE, UPLOAD = b"\x00", b"\xff"


class Call(Document):
    """What the node says on the socket that a worker process keeps open. The worker sends only empty heartbeats."""

    version: Literal[1] = 1
    cluster: str
    party: int
    wanted: bool


class Assignment(Document):
    """The node's only note. A worker that is not needed has its socket closed."""

    version: Literal[1] = 1
    cluster: str
    party: int
    parties: int
    job: str
    position: int
    attempt: str
    spec: JobSpec
    plan: BatchPlan
    round_timeout: float


class Progress(Document):
    note: Literal["progress"] = "progress"
    fraction: float = Field(ge=0, le=1)


class Revealing(Document):
    """Sent ahead of the worker's coin reveal."""

    note: Literal["revealing"] = "revealing"


class Failed(Document):
    note: Literal["failed"] = "failed"
    error: ErrorInfo


class Finished(Document):
    """The upload is whole, and every check has passed."""

    note: Literal["finished"] = "finished"
    bytes_sent: int = Field(ge=0)


WorkerNote = Progress | Revealing | Failed | Finished
WORKER_NOTES: TypeAdapter[WorkerNote] = TypeAdapter(Annotated[WorkerNote, Field(discriminator="note")])


def note_frame(note: Document) -> bytes:
    return NOTE + note.model_dump_json().encode()
