"""A worker's life during one task: dial the node, wait in line, run one batch through that socket, upload it."""

import asyncio
import contextlib
import logging
import threading
from collections.abc import Callable

from websockets.asyncio.client import ClientConnection
from websockets.exceptions import ConnectionClosed, WebSocketException

from triplemint.common.channel import FRAME_BYTES, FrameChannel
from triplemint.common.errors import TriplemintError
from triplemint.common.link import close_in_time
from triplemint.common.logs import log_about
from triplemint.common.mesh import WIRE_VERSION
from triplemint.common.outbox import Outbox
from triplemint.common.session import Session
from triplemint.common.tasks import spawn
from triplemint.offline.batch import Batch
from triplemint.offline.lease import LEASE_PATH, UPLOAD, Assignment, Failed, Finished, Progress, Revealing, note_frame
from triplemint.offline.recipes import RECIPES, make_batch
from triplemint.workers.home import Home

log = logging.getLogger(__name__)


async def work(home: Home, stopping: threading.Event, silences: Callable[[], int] = lambda: 0) -> None:
    """Returns when the batch has ended in any way, the node has none to give, or `stopping` is set.

    So it does when `silences` grows: how often the node has stopped answering on the worker's standing socket.
    """
    serving, earlier = asyncio.create_task(_serve(home)), silences()
    while not stopping.is_set() and silences() == earlier:
        if (await asyncio.wait([serving], timeout=0.2))[0]:
            return serving.result()
    serving.cancel()
    await asyncio.wait([serving])
    return None


async def _serve(home: Home) -> None:
    try:
        node = await home.dial(LEASE_PATH)
    except (OSError, EOFError, WebSocketException) as problem:
        log.warning("cannot reach the node at %s: %s", home.url, problem)
        return
    try:
        with contextlib.suppress(ConnectionClosed):
            assignment = Assignment.model_validate_json((await node.recv(decode=False))[1:])
            await _attempt(node, assignment, home.kernel)
    finally:
        await close_in_time(node)


async def _attempt(node: ClientConnection, assignment: Assignment, kernel: str) -> None:
    log_about(job=assignment.job, batch=assignment.position)
    outbox = Outbox(node.send)
    batch = Batch(
        assignment.spec,
        assignment.plan,
        kernel,
        on_progress=lambda fraction: outbox.put(note_frame(Progress(fraction=fraction))),
        on_reveal=lambda: outbox.put(note_frame(Revealing())),
    )
    channel = FrameChannel(
        assignment.party,
        assignment.parties,
        lambda to, frame: outbox.put(bytes([to]) + frame),
        timeout=assignment.round_timeout,
        backlog=RECIPES[batch.spec.protocol].backlog(batch, assignment.parties),
    )
    reader = spawn(_read(node, channel))
    where = f"job {assignment.job}, batch {assignment.position}"
    try:
        with channel.concluding():
            items = await _run(channel, assignment, batch, reader)
        for start in range(0, len(items), FRAME_BYTES):
            outbox.put(UPLOAD + items[start : start + FRAME_BYTES])
        outbox.put(note_frame(Finished(bytes_sent=channel.bytes_sent)))
        log.info("%s: made %d of kind %s", where, batch.plan.outputs, batch.spec.kind)
    except TriplemintError as error:
        outbox.put(note_frame(Failed(error=error.info())))
        log.warning("%s: %s", where, error.detail)
    except BaseException:
        reader.cancel()
        await outbox.close(0)
        raise
    # The node closes the socket once it has acted on the last note.
    await asyncio.wait([reader], timeout=assignment.round_timeout)
    await outbox.close(0)


async def _run(channel: FrameChannel, assignment: Assignment, batch: Batch, reader: asyncio.Task[None]) -> bytes:
    """Make the batch, but stop computing as soon as a peer or the node has given up."""

    async def protocol() -> bytes:
        # The version has no term of its own: to an older worker, a further term would look like cheating.
        terms = {
            "attempt or worker version": f"{assignment.job}/{assignment.position}/{assignment.attempt}/{WIRE_VERSION}",
            "job": batch.spec.model_dump_json(),
            "plan": batch.plan.model_dump_json(),
        }
        return await make_batch(await Session.start(channel, bytes.fromhex(assignment.cluster), terms), batch)

    making, failure = asyncio.create_task(protocol()), asyncio.create_task(channel.failure())
    # It can still fail as it is cancelled, which is no news then.
    making.add_done_callback(lambda task: task.cancelled() or task.exception())
    try:
        await asyncio.wait([making, failure, reader], return_when=asyncio.FIRST_COMPLETED)
        if making.done():
            return making.result()
        raise failure.result() if failure.done() else TriplemintError("the node ended the attempt.")
    finally:
        making.cancel()
        failure.cancel()


async def _read(node: ClientConnection, channel: FrameChannel) -> None:
    with contextlib.suppress(ConnectionClosed):
        while True:
            frame = await node.recv(decode=False)
            if len(frame) > 1:
                channel.deliver(frame[0], frame[1:])
            else:
                channel.disconnect(frame[0])
