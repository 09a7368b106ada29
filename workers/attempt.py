"""One task of a worker: dial the node, wait for an assignment, run the batch through that socket, and upload it."""

import asyncio
import contextlib
import logging
import threading
from collections.abc import Callable

from websockets.asyncio.client import ClientConnection
from websockets.exceptions import ConnectionClosed, WebSocketException

from triplemint.common.errors import TriplemintError
from triplemint.common.mpc.channel import FRAME_BYTES, FrameChannel
from triplemint.common.mpc.session import ProtocolSession
from triplemint.common.net.mesh import WIRE_VERSION
from triplemint.common.net.send_queue import SendQueue
from triplemint.common.net.websocket import close_in_time
from triplemint.common.runtime.logs import log_about
from triplemint.common.runtime.tasks import spawn
from triplemint.offline.batch import Batch
from triplemint.offline.registry import make_batch, preprocessor
from triplemint.offline.worker_messages import (
    ALL_PEERS,
    LEASE_PATH,
    UPLOAD,
    Assignment,
    Failed,
    Finished,
    Progress,
    Revealing,
    note_frame,
)
from triplemint.workers.node_address import NodeAddress

log = logging.getLogger(__name__)


async def work(node_address: NodeAddress, stopping: threading.Event, silences: Callable[[], int] = lambda: 0) -> None:
    """Run at most one batch.

    Returns when the batch has ended in any way, when the node has none to assign, or when `stopping` is set. It also
    returns if `silences()` increases, which counts how often the node has stopped answering on the presence socket.
    """
    serving, earlier = asyncio.create_task(_serve(node_address)), silences()
    while not stopping.is_set() and silences() == earlier:
        if (await asyncio.wait([serving], timeout=0.2))[0]:
            return serving.result()
    serving.cancel()
    await asyncio.wait([serving])
    return None


async def _serve(node_address: NodeAddress) -> None:
    try:
        node = await node_address.dial(LEASE_PATH)
    except (OSError, EOFError, WebSocketException) as problem:
        log.warning("cannot reach the node at %s: %s", node_address.url, problem)
        return
    try:
        with contextlib.suppress(ConnectionClosed):
            assignment = Assignment.model_validate_json((await node.recv(decode=False))[1:])
            await _attempt(node, assignment, node_address.kernel)
    finally:
        await close_in_time(node)


class _RelayedChannel(FrameChannel):
    """A channel through the node, which copies a multicast to each peer."""

    def multicast(self, kind: str, payload: bytes) -> None:
        before = self.bytes_sent
        self.send(ALL_PEERS, kind, payload)
        self.bytes_sent += (self.bytes_sent - before) * (self.parties - 2)


async def _attempt(node: ClientConnection, assignment: Assignment, kernel: str) -> None:
    log_about(job=assignment.job, batch=assignment.position)
    send_queue = SendQueue(node.send)
    batch = Batch(
        assignment.spec,
        assignment.plan,
        kernel,
        on_progress=lambda fraction: send_queue.put(note_frame(Progress(fraction=fraction))),
        on_reveal=lambda: send_queue.put(note_frame(Revealing())),
    )
    channel = _RelayedChannel(
        assignment.party,
        assignment.parties,
        lambda to, frame: send_queue.put(bytes([to]) + frame),
        timeout=assignment.round_timeout,
        backlog=preprocessor(batch.spec).backlog(batch, assignment.parties),
    )
    reader = spawn(_read(node, channel))
    where = f"job {assignment.job}, batch {assignment.position}"
    try:
        with channel.concluding():
            items = await _run(channel, assignment, batch, reader)
        for start in range(0, len(items), FRAME_BYTES):
            send_queue.put(UPLOAD + items[start : start + FRAME_BYTES])
        send_queue.put(note_frame(Finished(bytes_sent=channel.bytes_sent)))
        log.info("%s: made %d of kind %s", where, batch.plan.outputs, batch.spec.kind)
    except TriplemintError as error:
        send_queue.put(note_frame(Failed(error=error.info())))
        log.warning("%s: %s", where, error.detail)
    except BaseException:
        reader.cancel()
        send_queue.close()
        raise
    # The node closes the socket once it has acted on the last note.
    await asyncio.wait([reader], timeout=assignment.round_timeout)
    send_queue.close()


async def _run(channel: FrameChannel, assignment: Assignment, batch: Batch, reader: asyncio.Task[None]) -> bytes:
    """Run the batch's protocol, and stop computing as soon as a peer or the node has aborted."""

    async def protocol() -> bytes:
        # Keep the number of terms at three. A message of another length counts as cheating, not as a mismatch.
        terms = {
            "wire version": WIRE_VERSION,
            "attempt": f"{assignment.job}/{assignment.position}/{assignment.attempt}",
            "job or plan": batch.spec.model_dump_json() + batch.plan.model_dump_json(),
        }
        return await make_batch(await ProtocolSession.start(channel, bytes.fromhex(assignment.cluster), terms), batch)

    running, failure = asyncio.create_task(protocol()), asyncio.create_task(channel.failure())
    # The task can still fail while it is being cancelled. Retrieve that error, so that asyncio does not log it.
    running.add_done_callback(lambda task: task.cancelled() or task.exception())
    try:
        await asyncio.wait([running, failure, reader], return_when=asyncio.FIRST_COMPLETED)
        if running.done():
            return running.result()
        raise failure.result() if failure.done() else TriplemintError("the node ended the attempt.")
    finally:
        running.cancel()
        failure.cancel()


async def _read(node: ClientConnection, channel: FrameChannel) -> None:
    with contextlib.suppress(ConnectionClosed):
        while True:
            frame = await node.recv(decode=False)
            if len(frame) > 1:
                channel.deliver(frame[0], frame[1:])
            else:
                channel.disconnect(frame[0])
