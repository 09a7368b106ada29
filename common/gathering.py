"""Meeting all other parties on one topic, and saying who is missing."""

import asyncio
import contextlib
from collections.abc import AsyncIterator
from functools import partial
from types import TracebackType
from typing import Self

from websockets.asyncio.connection import Connection
from websockets.asyncio.server import broadcast
from websockets.exceptions import ConnectionClosed

from triplemint.common.channel import FRAME_OVERHEAD, FrameChannel
from triplemint.common.errors import PeerUnreachable, Timeout, name_parties
from triplemint.common.mesh import Mesh
from triplemint.common.outbox import Outbox

_PROBE_SECONDS = 2.0
_FAREWELL_SECONDS = 30.0
# More than a peer can still have to send of any batch.
_BATCH_BYTES = 64 << 20
_SHORT_FRAME_BYTES = 4096


class Gathering:
    """`with Gathering(mesh, topic) as gathering: await gathering.complete(timeout)`, then use `links` or `channel`.

    Until all are there, a party may leave and come back. `topic` must be safe in a URL's path.
    """

    def __init__(self, mesh: Mesh, topic: str) -> None:
        self.links: dict[int, Connection] = {}
        # Seconds for which the links go on sending, once this party has finished.
        self.linger = _FAREWELL_SECONDS
        self._mesh = mesh
        self._topic = topic
        self._seen: set[int] = set()
        self._whole = asyncio.Event()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: type | None, error: BaseException | None, trace: TracebackType | None) -> None:
        for connection in self.links.values():
            self._mesh.hang_up(connection)

    @property
    def waiting_for(self) -> list[int]:
        return [] if self._whole.is_set() else [peer for peer in self._mesh.peers if peer not in self.links]

    async def complete(self, timeout: float) -> None:
        """Raises `PeerUnreachable` if a missing party is down, and `Timeout` if it is up but has not come."""
        tasks = [asyncio.create_task(self._meet(peer)) for peer in self._mesh.peers]
        probes: dict[int, asyncio.Task[bool]] = {}
        last_stretch = min(_PROBE_SECONDS, timeout / 2)
        try:
            if await self._whole_within(timeout - last_stretch):
                return
            probes = {peer: asyncio.create_task(self._mesh.probe(peer)) for peer in self.waiting_for}
            if await self._whole_within(last_stretch):
                return
            down = [peer for peer, probe in probes.items() if not (probe.done() and probe.result())]
        finally:
            for task in (*tasks, *probes.values()):
                task.cancel()

        if down := [peer for peer in down if peer not in self.links]:
            raise PeerUnreachable(
                f"{name_parties(down)} could not be reached within {timeout:g} s.",
                hint="ask whether it is running and its peer ports are open, then try again.",
                party=down[0],
            )
        # One that came and gave up before this party did is not the cause.
        absent = [peer for peer in self.waiting_for if peer not in self._seen] or self.waiting_for
        raise Timeout(
            f"{name_parties(absent)} did not join within {timeout:g} s.",
            hint="every party must submit under the same name; try again with a longer timeout.",
            party=absent[0],
        )

    @contextlib.asynccontextmanager
    async def outboxes(
        self, backlog: int = _BATCH_BYTES
    ) -> AsyncIterator[tuple[dict[int, Connection], dict[int, Outbox]]]:
        """The completed links, and an outbox for each. After the block, what is left is sent and the links close."""
        links, self.links = self.links, {}
        outboxes = {peer: Outbox(link.send, partial(_send_now, link)) for peer, link in links.items()}
        try:
            yield links, outboxes
        finally:
            for peer, connection in links.items():
                outbox = outboxes[peer]
                self._mesh.deliver_in_background(peer, outbox, _part(connection, outbox, self.linger, backlog))

    @contextlib.asynccontextmanager
    async def channel(self, *, timeout: float, backlog: int) -> AsyncIterator[FrameChannel]:
        """A channel over the completed links. When the block ends, the peers learn how."""
        async with self.outboxes(backlog) as (links, outboxes):
            channel = FrameChannel(
                self._mesh.party,
                len(links) + 1,
                lambda to, frame: outboxes[to].put(frame),
                timeout=timeout,
                backlog=backlog,
            )

            async def read(peer: int) -> None:
                with contextlib.suppress(ConnectionClosed):
                    while channel.hears(peer):
                        channel.deliver(peer, await links[peer].recv(decode=False))
                channel.disconnect(peer)

            readers = [asyncio.create_task(read(peer)) for peer in links]
            try:
                with channel.concluding():
                    yield channel
            finally:
                for reader in readers:
                    reader.cancel()
                await asyncio.wait(readers)

    async def _meet(self, peer: int) -> None:
        while True:
            self.links[peer] = connection = await self._mesh.link(peer, self._topic)
            self._seen.add(peer)
            if not self.waiting_for:
                self._whole.set()
            await connection.wait_closed()
            if self._whole.is_set():
                return
            del self.links[peer]

    async def _whole_within(self, seconds: float) -> bool:
        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout(seconds):
                await self._whole.wait()
        return self._whole.is_set()


def _send_now(connection: Connection, frame: bytes) -> bool:
    """Waking a task would cost as much as sending a short frame. `broadcast` is the library's send that never waits."""
    transport = connection.transport
    if len(frame) > _SHORT_FRAME_BYTES or transport.is_closing() or transport.get_write_buffer_size():
        return False
    broadcast([connection], frame)
    return True


async def _part(connection: Connection, outbox: Outbox, patience: float, backlog: int) -> None:
    async def discard() -> None:
        # Unread frames would keep the peer's closing frame from being seen. A flood is not worth reading.
        left = backlog
        with contextlib.suppress(ConnectionClosed):
            while left > 0:
                left -= len(await connection.recv()) + FRAME_OVERHEAD

    discarding = asyncio.create_task(discard())
    try:
        # Only the peer's closing frame shows that it has read all. Cutting the connection earlier could lose the rest.
        connection.close_timeout = patience
        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout(patience):
                await outbox.close(patience)
                await connection.close()
    finally:
        discarding.cancel()
        connection.transport.abort()
