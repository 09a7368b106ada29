"""Run one attempt at this node: relay a worker's frames to and from the other nodes, and collect its result."""

import asyncio
import contextlib
import time
from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field

from pydantic import ValidationError
from starlette.websockets import WebSocket, WebSocketDisconnect
from websockets.exceptions import ConnectionClosed

from triplemint.api.core.counters import NodeCounters
from triplemint.api.core.peer_state import Proposal
from triplemint.common.errors import Timeout, TriplemintError, from_info
from triplemint.common.net.mesh import Mesh
from triplemint.common.net.rendezvous import Rendezvous
from triplemint.common.net.resumable import ResumableStream
from triplemint.common.protocols import item_bytes
from triplemint.common.runtime.tasks import spawn
from triplemint.offline.worker_messages import (
    ALL_PEERS,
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

_RENDEZVOUS_SECONDS = 20.0


class Lease:
    """The socket of a worker that is waiting for a batch or running one. It stays open until `release`."""

    def __init__(self, socket: WebSocket, worker: str) -> None:
        self.worker = worker
        self._socket = socket
        self._frames: asyncio.Queue[bytes | None] = asyncio.Queue(8)
        self._released = asyncio.Event()
        self.gone = False

    async def hold(self) -> None:
        """Wait until the node has released the worker, or the worker has left and all its frames are queued."""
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
    # Awaited before the worker's share of the coin flip is relayed.
    before_reveal: Callable[[Proposal], Awaitable[None]]
    began_at: float = field(default_factory=time.time)
    connected: bool = False
    revealed: bool = False
    fraction: float = 0.0

    async def run(self, mesh: Mesh, counters: NodeCounters) -> tuple[bytes, int]:
        """Return the items, and the bytes that the worker sent. Raises `TriplemintError` if the attempt fails."""
        with Rendezvous(mesh, f"attempt/{self.proposal.id}") as rendezvous:
            await rendezvous.complete(_RENDEZVOUS_SECONDS)
            self.connected, rendezvous.linger = True, self.assignment.round_timeout
            await self.lease.send(note_frame(self.assignment))
            async with rendezvous.raw_streams() as streams:
                forwarders = [spawn(self._forward(peer, stream, counters)) for peer, stream in streams.items()]
                collecting = asyncio.create_task(self._collect(streams, counters))
                try:
                    await asyncio.wait([collecting, *forwarders], return_when=asyncio.FIRST_COMPLETED)
                    # If a peer has left, the worker has at most one round to go. Do not wait longer for a frozen
                    # worker.
                    return await asyncio.wait_for(collecting, self.assignment.round_timeout)
                except TimeoutError:
                    party = self.assignment.party
                    raise Timeout(f"party {party}'s worker has stopped answering.", party=party) from None
                finally:
                    for task in (collecting, *forwarders):
                        task.cancel()
                    await asyncio.wait(forwarders)

    async def _forward(self, peer: int, stream: ResumableStream, counters: NodeCounters) -> None:
        address = bytes([peer])
        with contextlib.suppress(ConnectionClosed):
            while True:
                frame = await stream.recv()
                counters.received.labels(peer).inc(len(frame))
                await self.lease.send(address + frame)
        await self.lease.send(address)

    async def _collect(self, streams: dict[int, ResumableStream], counters: NodeCounters) -> tuple[bytes, int]:
        spec = self.assignment.spec
        expected = self.assignment.plan.outputs * item_bytes(spec.protocol, spec.kind)
        pieces: list[memoryview] = []
        uploaded = 0
        while frame := await self.lease.receive():
            if frame[0] in streams or frame[0] == ALL_PEERS:
                body = frame[1:]
                for peer in streams if frame[0] == ALL_PEERS else [frame[0]]:
                    streams[peer].put(body)
                    counters.sent.labels(peer).inc(len(body))
            elif frame.startswith(UPLOAD) and uploaded < expected:
                pieces.append(memoryview(frame)[1:])
                uploaded += len(frame) - 1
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
                    case Finished() if uploaded == expected:
                        return b"".join(pieces), note.bytes_sent
                    case _:
                        break
            else:
                break
        party = self.assignment.party
        raise TriplemintError(f"party {party} lost its worker.", party=party).with_code("worker_lost")
