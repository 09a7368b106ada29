"""One attempt at this node: carry a worker's frames to and from the other nodes, and collect its result."""

import asyncio
import contextlib
import time
from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field

from pydantic import ValidationError
from starlette.websockets import WebSocket, WebSocketDisconnect
from websockets.exceptions import ConnectionClosed

from triplemint.api.meters import NodeMeters
from triplemint.api.view import Proposal
from triplemint.common.errors import Timeout, TriplemintError, from_info
from triplemint.common.gathering import Gathering
from triplemint.common.mesh import Mesh
from triplemint.common.protocols import item_bytes
from triplemint.common.tasks import spawn
from triplemint.common.tether import Tether
from triplemint.offline.lease import (
    NOTE,
    UPLOAD,
    WORKER_NOTES,
    Assignment,
    Failed,
    Finished,
    Progress,
    Revealing,
    note_frame,
)

_MEETING_SECONDS = 20.0


class Lease:
    """A worker on the line. Its socket stays open until `release`."""

    def __init__(self, socket: WebSocket, worker: str) -> None:
        self.worker = worker
        self._socket = socket
        self._frames: asyncio.Queue[bytes | None] = asyncio.Queue(8)
        self._released = asyncio.Event()
        self.gone = False

    async def hold(self) -> None:
        """Returns when the node has released the worker, or the worker has left and all that it sent is queued."""
        tasks = [spawn(self._read()), asyncio.create_task(self._released.wait())]
        try:
            await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED)
        finally:
            self.gone = True
            for task in tasks:
                task.cancel()
        with contextlib.suppress(WebSocketDisconnect, RuntimeError):
            await self._socket.close()

    def release(self) -> None:
        self._released.set()

    def abandon(self) -> None:
        """End the lease as if the worker had left."""
        self.gone = True
        self.release()
        while not self._frames.empty():
            self._frames.get_nowait()
        self._frames.put_nowait(None)

    async def receive(self) -> bytes | None:
        return await self._frames.get()

    async def send(self, frame: bytes) -> None:
        with contextlib.suppress(WebSocketDisconnect, RuntimeError, ConnectionAbortedError):
            await self._socket.send_bytes(frame)

    async def _read(self) -> None:
        while frame := (await self._socket.receive()).get("bytes"):
            await self._frames.put(frame)
        await self._frames.put(None)


@dataclass(eq=False)
class Attempt:
    proposal: Proposal
    assignment: Assignment
    lease: Lease
    # Awaited before the worker's part of the coin is passed on.
    before_reveal: Callable[[Proposal], Awaitable[None]]
    began_at: float = field(default_factory=time.time)
    met: bool = False
    revealed: bool = False
    fraction: float = 0.0

    async def run(self, mesh: Mesh, meters: NodeMeters) -> tuple[bytes, int]:
        """The items, and the bytes that the worker sent. Raises `TriplemintError` if the attempt has failed."""
        with Gathering(mesh, f"attempt/{self.proposal.id}") as gathering:
            await gathering.complete(_MEETING_SECONDS)
            self.met, gathering.linger = True, self.assignment.round_timeout
            await self.lease.send(note_frame(self.assignment))
            async with gathering.outboxes() as (links, outboxes):
                forwarders = [spawn(self._forward(peer, link, meters)) for peer, link in links.items()]
                collecting = asyncio.create_task(self._collect(outboxes, meters))
                try:
                    await asyncio.wait([collecting, *forwarders], return_when=asyncio.FIRST_COMPLETED)
                    # A peer has left, so the worker has one round left at most. One that has frozen must not stay.
                    return await asyncio.wait_for(collecting, self.assignment.round_timeout)
                except TimeoutError:
                    party = self.assignment.party
                    raise Timeout(f"party {party}'s worker has stopped answering.", party=party) from None
                finally:
                    for task in (collecting, *forwarders):
                        task.cancel()
                    await asyncio.wait(forwarders)

    async def _forward(self, peer: int, link: Tether, meters: NodeMeters) -> None:
        address = bytes([peer])
        with contextlib.suppress(ConnectionClosed):
            while True:
                frame = await link.recv()
                meters.received.labels(peer).inc(len(frame))
                await self.lease.send(address + frame)
        await self.lease.send(address)

    async def _collect(self, outboxes: dict[int, Tether], meters: NodeMeters) -> tuple[bytes, int]:
        spec = self.assignment.spec
        expected = self.assignment.plan.outputs * item_bytes(spec.protocol, spec.kind)
        items = bytearray()
        while frame := await self.lease.receive():
            if frame[0] in outboxes:
                outboxes[frame[0]].put(frame[1:])
                meters.sent.labels(frame[0]).inc(len(frame) - 1)
            elif frame.startswith(UPLOAD) and len(items) < expected:
                items += frame[1:]
            elif frame.startswith(NOTE):
                try:
                    note = WORKER_NOTES.validate_json(frame[1:])
                except ValidationError:
                    break
                match note:
                    case Progress():
                        self.fraction = note.fraction
                    case Revealing():
                        await self.before_reveal(self.proposal)
                        self.revealed = True
                    case Failed():
                        raise from_info(note.error)
                    case Finished() if len(items) == expected:
                        return bytes(items), note.bytes_sent
                    case _:
                        break
            else:
                break
        party = self.assignment.party
        raise TriplemintError(f"party {party} lost its worker.", party=party).with_code("worker_lost")
