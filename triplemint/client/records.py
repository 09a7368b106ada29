"""What jobs and computations have in common: a state, and perhaps an error."""

from triplemint.client import JsonObject
from triplemint.common.errors import ErrorInfo, from_info

UNFINISHED = ("queued", "waiting", "running")
# How long one request waits for a record to end, and so how often progress is shown.
POLL_SECONDS = 0.5


def succeeded(record: JsonObject) -> JsonObject:
    """Return a job or a computation unchanged, or raise its error if it has one."""
    if record["error"]:
        raise from_info(ErrorInfo(**record["error"]))
    return record
