"""Meeting all other parties on one topic, and saying who is missing."""

import asyncio
import contextlib
import math
from collections.abc import AsyncIterator, Iterator
from functools import partial
from types import TracebackType
from typing import Self

from triplemint.common.changes import Changes
from triplemint.common.channel import FrameChannel
from triplemint.common.errors import PeerUnreachable, Timeout, name_parties
from triplemint.common.mesh import Mesh
from triplemint.common.tasks import spawn
from triplemint.common.tether import Tether

_PROBE_SECONDS = 2.0
_LEAVING_SECONDS, _FAREWELL_SECONDS = 5.0, 30.0
# More than a peer can still have to send of any batch.
_BATCH_BYTES = 64 << 20


class Gathering:
    """`with Gathering(mesh, topic) as gathering: await gathering.complete(timeout)`, then use `links` or `channel`.

    Until all are there, a party may leave and come back. `topic` must be safe in a URL's path.
    """

    def __init__(self, mesh: Mesh, topic: str) -> None:
        self.links: dict[int, Tether] = {}
        # The least seconds for which a broken link is tried again, and the links go on sending after the end.
        self.linger = _FAREWELL_SECONDS
        self._mesh = mesh
        self._topic = topic
        self._seen: set[int] = set()
        self._whole = asyncio.Event()
        self._changes = Changes()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: type | None, error: BaseException | None, trace: TracebackType | None) -> None:
        links, self.links = self.links, {}
        for link in links.values():
            if link.connected:
                self._mesh.in_background(link.close(_LEAVING_SECONDS, 0))
            else:
                link.end()

    @property
    def waiting_for(self) -> list[int]:
        there = [peer for peer, link in self.links.items() if link.connected]
        return [] if self._whole.is_set() else [peer for peer in self._mesh.peers if peer not in there]

    async def complete(self, timeout: float) -> None:
        """Raises `PeerUnreachable` if a missing party is down, and `Timeout` if it is up but has not come."""
        tasks = [spawn(self._meet(peer)) for peer in self._mesh.peers]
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

        if down := [peer for peer in down if peer in self.waiting_for]:
            raise self._mesh.incompatibility(*down) or PeerUnreachable(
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
    async def outboxes(self, backlog: int = _BATCH_BYTES) -> AsyncIterator[tuple[dict[int, Tether], dict[int, Tether]]]:
        """The completed links, to `recv` from and to `put` into. After the block, what is left is sent."""
        with self._taken(backlog, 0) as links:
            for link in links.values():
                link.on_change = partial(_end_if_doubted, link)
                link.on_change()
            yield links, links

    @contextlib.asynccontextmanager
    async def channel(self, *, timeout: float, backlog: int) -> AsyncIterator[FrameChannel]:
        """A channel over the completed links. When the block ends, the peers learn how."""
        with self._taken(backlog, timeout) as links:
            channel = FrameChannel(
                self._mesh.party,
                len(links) + 1,
                lambda to, frame: links[to].put(frame),
                timeout=timeout,
                backlog=backlog,
            )

            def deliver(peer: int, frame: bytes) -> bool:
                channel.deliver(peer, frame)
                return channel.hears(peer)

            def follow(peer: int) -> None:
                channel.doubt(peer, links[peer].doubted)
                if links[peer].ended:
                    channel.disconnect(peer)
                elif not channel.hears(peer):
                    _end_if_doubted(links[peer])

            for peer, link in links.items():
                link.deliver_to(partial(deliver, peer))
                link.on_change, link.on_progress = partial(follow, peer), channel.note_progress
                follow(peer)
            try:
                with channel.concluding():
                    yield channel
            finally:
                for peer, link in links.items():
                    # A peer that may wait for ever is owed its frames whatever its port seems to say.
                    owed = math.isinf(channel.timeout) and channel.hears(peer)
                    link.on_change, link.on_progress = _nothing if owed else partial(_end_if_doubted, link), _nothing

    @contextlib.contextmanager
    def _taken(self, backlog: int, timeout: float) -> Iterator[dict[int, Tether]]:
        def patience() -> float:
            return max(self.linger, timeout)

        links, self.links = self.links, {}
        for link in links.values():
            link.patience = patience
        try:
            yield links
        finally:
            for peer, link in links.items():
                delivery = self._mesh.deliver_in_background(peer, link.spool, link.close(patience(), backlog))
                # It may be given up before it has begun.
                delivery.add_done_callback(lambda _, link=link: link.end())  # type: ignore[misc]

    async def _meet(self, peer: int) -> None:
        while True:
            self.links[peer] = link = Tether(self._mesh, peer, self._topic, self._take_stock)
            await self._changes.until(partial(_is_lost, link), None)
            if self._whole.is_set():
                return
            link.end()
            await asyncio.sleep(0.02)

    def _take_stock(self) -> None:
        self._seen.update(peer for peer, link in self.links.items() if link.connected)
        if not self.waiting_for:
            self._whole.set()
        self._changes.notify()

    async def _whole_within(self, seconds: float) -> bool:
        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout(seconds):
                await self._whole.wait()
        return self._whole.is_set()


def _is_lost(link: Tether) -> bool:
    return link.ended or link.doubted


def _end_if_doubted(link: Tether) -> None:
    if link.doubted:
        link.end()


def _nothing() -> None:
    pass
