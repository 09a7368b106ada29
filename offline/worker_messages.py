"""What a worker and its own node say to each other. The socket is the worker's lease on one attempt at one batch.

Every frame starts with an address byte. `NOTE` precedes JSON, `UPLOAD` a piece of the result, and a party's number a
frame of the protocol from or to that party. A number with nothing after it means that the party has disconnected.
A worker sends a frame that is the same for every peer only once, addressed to `ALL_PEERS`.
"""

from typing import Annotated, Literal

from pydantic import Field, TypeAdapter

from triplemint.common.errors import ErrorInfo
from triplemint.common.stock import StrictModel
from triplemint.offline.plan import BatchPlan, JobSpec

LEASE_PATH = "/v1/worker"
PRESENCE_PATH = "/v1/worker/presence"
HEARTBEAT_SECONDS, SILENCE_SECONDS = 10.0, 45.0
NOTE, UPLOAD = b"\x00", b"\xff"
ALL_PEERS = 0xFE


class WorkAvailable(StrictModel):
    """Tells a worker process, over the socket that it keeps open, whether a batch is waiting for a worker."""

    version: Literal[1] = 1
    cluster: str
    party: int
    wanted: bool


class Assignment(StrictModel):
    """The batch that the node gives a worker. If the worker is not needed, the node closes the socket instead."""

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


class Progress(StrictModel):
    note: Literal["progress"] = "progress"
    fraction: float = Field(ge=0, le=1)


class Revealing(StrictModel):
    """Sent ahead of the worker's coin reveal."""

    note: Literal["revealing"] = "revealing"


class Failed(StrictModel):
    note: Literal["failed"] = "failed"
    error: ErrorInfo


class Finished(StrictModel):
    """The upload is complete, and every check has passed."""

    note: Literal["finished"] = "finished"
    bytes_sent: int = Field(ge=0)


WorkerNote = Progress | Revealing | Failed | Finished
WORKER_NOTES: TypeAdapter[WorkerNote] = TypeAdapter(Annotated[WorkerNote, Field(discriminator="note")])


def note_frame(note: StrictModel) -> bytes:
    return NOTE + note.model_dump_json().encode()
