"""Connect to all other parties on one topic, and report who is missing."""

import asyncio
import contextlib
import math
from collections import deque
from collections.abc import AsyncIterator, Callable, Iterator
from functools import partial
from types import TracebackType
from typing import Self

from triplemint.common.errors import PeerUnreachable, Timeout, name_parties
from triplemint.common.mpc.channel import FrameChannel
from triplemint.common.net.mesh import Mesh
from triplemint.common.net.resumable import ResumableStream
from triplemint.common.runtime.notifier import ChangeNotifier
from triplemint.common.runtime.spill_queue import Queue, SpillQueue
from triplemint.common.runtime.tasks import spawn

_PROBE_SECONDS = 2.0
_CLOSE_SECONDS, _LINGER_SECONDS = 5.0, 30.0
# An upper bound on what a peer can still have to send of any batch.
_BATCH_BYTES = 64 << 20


class Rendezvous:
    """Opens a stream to every peer. Enter it, await `complete`, and then use `channel` or `raw_streams`.

    Until all parties have joined, a party may leave and come back. `topic` must be safe in a URL path.
    """

    def __init__(self, mesh: Mesh, topic: str) -> None:
        self.streams: dict[int, ResumableStream] = {}
        # The minimum number of seconds for which a stream redials a broken link, and keeps sending after it is closed.
        self.linger = _LINGER_SECONDS
        self._mesh = mesh
        self._topic = topic
        self._seen: set[int] = set()
        self._all_joined = asyncio.Event()
        self._changes = ChangeNotifier()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: type | None, error: BaseException | None, trace: TracebackType | None) -> None:
        streams, self.streams = self.streams, {}
        for stream in streams.values():
            if stream.connected:
                self._mesh.in_background(stream.close(_CLOSE_SECONDS, 0))
            else:
                stream.end()

    @property
    def waiting_for(self) -> list[int]:
        """The peers that have not joined yet."""
        joined = [peer for peer, stream in self.streams.items() if stream.connected]
        return [] if self._all_joined.is_set() else [peer for peer in self._mesh.peers if peer not in joined]

    async def complete(self, timeout: float) -> None:
        """Wait for all peers. Raises `PeerUnreachable` if one is down, and `Timeout` if one is up but does not join."""
        tasks = [spawn(self._connect_to(peer)) for peer in self._mesh.peers]
        probes: dict[int, asyncio.Task[bool]] = {}
        probe_seconds = min(_PROBE_SECONDS, timeout / 2)
        try:
            if await self._all_joined_within(timeout - probe_seconds):
                return
            probes = {peer: asyncio.create_task(self._mesh.probe(peer)) for peer in self.waiting_for}
            if await self._all_joined_within(probe_seconds):
                return
            down = [peer for peer, probe in probes.items() if not (probe.done() and probe.result())]
        finally:
            for task in (*tasks, *probes.values()):
                task.cancel()

        if down := [peer for peer in down if peer in self.waiting_for]:
            raise self._mesh.incompatibility(*down) or PeerUnreachable(
                f"{name_parties(down)} could not be reached within {timeout:g} s.",
                hint="ask whether it is running and its peer ports are open, then try again.",
                party=down[0],
            )
        # Do not blame a peer that joined, and then timed out before this party did.
        absent = [peer for peer in self.waiting_for if peer not in self._seen] or self.waiting_for
        raise Timeout(
            f"{name_parties(absent)} did not join within {timeout:g} s.",
            hint="every party must submit under the same name; try again with a longer timeout.",
            party=absent[0],
        )

    @contextlib.asynccontextmanager
    async def raw_streams(self) -> AsyncIterator[dict[int, ResumableStream]]:
        """Yield the stream to each peer. Frames still queued after the block are sent in the background."""
        with self._hand_over(_BATCH_BYTES, 0) as streams:
            for stream in streams.values():
                stream.on_change = partial(_end_if_suspected, stream)
                stream.on_change()
            yield streams

    @contextlib.asynccontextmanager
    async def channel(self, *, timeout: float, backlog: int, spill: bool = False) -> AsyncIterator[FrameChannel]:
        """Yield a channel over the streams. When the block ends, the peers are told whether it succeeded or aborted.

        With `spill`, long queues of unsent and unread frames overflow to disk.
        """
        new_queue: Callable[[], Queue] = partial(SpillQueue, self._mesh.folder.path) if spill else deque
        with self._hand_over(backlog, timeout) as streams:
            channel = FrameChannel(
                self._mesh.party,
                len(streams) + 1,
                lambda to, frame: streams[to].put(frame),
                timeout=timeout,
                backlog=backlog,
                new_queue=new_queue,
            )

            def deliver(peer: int, frame: bytes) -> bool:
                channel.deliver(peer, frame)
                return channel.hears(peer)

            def on_change(peer: int) -> None:
                channel.suspect(peer, streams[peer].peer_suspected)
                if streams[peer].ended:
                    channel.disconnect(peer)
                elif not channel.hears(peer):
                    _end_if_suspected(streams[peer])

            for peer, stream in streams.items():
                stream.buffer.waiting = new_queue()
                stream.deliver_to(partial(deliver, peer))
                stream.on_change, stream.on_progress = partial(on_change, peer), channel.note_progress
                on_change(peer)
            try:
                with channel.concluding():
                    yield channel
            finally:
                for peer, stream in streams.items():
                    # A peer that waits without a timeout must get its frames, even if its port refuses connections.
                    must_deliver = math.isinf(channel.timeout) and channel.hears(peer)
                    stream.on_change = _nothing if must_deliver else partial(_end_if_suspected, stream)
                    stream.on_progress = _nothing

    @contextlib.contextmanager
    def _hand_over(self, backlog: int, timeout: float) -> Iterator[dict[int, ResumableStream]]:
        """Hand the streams over for the duration of the block, and then close them in the background."""

        def seconds() -> float:
            return max(self.linger, timeout)

        streams, self.streams = self.streams, {}
        for stream in streams.values():
            stream.reconnect_timeout = seconds
        try:
            yield streams
        finally:
            for peer, stream in streams.items():
                delivery = self._mesh.deliver_in_background(peer, stream.buffer, stream.close(seconds(), backlog))
                # A task that is cancelled before it starts never runs its `finally` block.
                delivery.add_done_callback(lambda _, stream=stream: stream.end())  # type: ignore[misc]

    async def _connect_to(self, peer: int) -> None:
        while True:
            self.streams[peer] = stream = ResumableStream(self._mesh, peer, self._topic, self._on_stream_change)
            await self._changes.until(partial(_is_lost, stream), None)
            if self._all_joined.is_set():
                return
            stream.end()
            await asyncio.sleep(0.02)

    def _on_stream_change(self) -> None:
        self._seen.update(peer for peer, stream in self.streams.items() if stream.connected)
        if not self.waiting_for:
            self._all_joined.set()
        self._changes.notify()

    async def _all_joined_within(self, seconds: float) -> bool:
        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout(seconds):
                await self._all_joined.wait()
        return self._all_joined.is_set()


def _is_lost(stream: ResumableStream) -> bool:
    return stream.ended or stream.peer_suspected


def _end_if_suspected(stream: ResumableStream) -> None:
    if stream.peer_suspected:
        stream.end()


def _nothing() -> None:
    pass
