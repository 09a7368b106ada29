"""Real links and streams over in-memory wires, which carry as many bytes at a time as the test says."""

import asyncio
from http import HTTPStatus

from websockets.client import ClientProtocol
from websockets.datastructures import Headers
from websockets.exceptions import InvalidStatus
from websockets.http11 import Response
from websockets.protocol import OPEN
from websockets.server import ServerProtocol
from websockets.uri import parse_uri

from triplemint.common.net.mesh import Mesh
from triplemint.common.net.resumable import ResumableStream
from triplemint.common.net.websocket import FrameConnection

HIGH_WATER = 1 << 16


class Wire(asyncio.Transport):
    """One end. What its link writes stays in `sent` until it is carried."""

    def __init__(self, dials):
        super().__init__()
        self.sent, self.reading, self.closed, self.other = bytearray(), True, False, None
        self.link = FrameConnection(
            ClientProtocol(parse_uri("ws://peer"), state=OPEN) if dials else ServerProtocol(state=OPEN)
        )
        self.link._sends_mask = dials
        self.link.connection_made(self)

    def write(self, data):
        self.sent += data
        if len(self.sent) > HIGH_WATER and not self.link.paused:
            self.link.pause_writing()

    def carry(self, size):
        """An end that has closed is noticed once all that it sent has come."""
        if self.other.closed or not self.other.reading:
            return
        data = bytes(self.sent[:size])
        del self.sent[:size]
        if data:
            self.other.link.data_received(data)
        elif self.closed:
            self.other.abort()
        if self.link.paused and len(self.sent) <= HIGH_WATER and not self.closed:
            self.link.resume_writing()

    def abort(self):
        if not self.closed:
            self.closed = True
            asyncio.get_running_loop().call_soon(self.link.connection_lost, None)

    close = abort

    def is_closing(self):
        return self.closed

    def can_write_eof(self):
        return False

    def set_write_buffer_limits(self, high=None, low=None):
        pass

    def pause_reading(self):
        self.reading = False

    def resume_reading(self):
        self.reading = True


class FakeMesh(Mesh):
    """The part of a mesh that a stream needs."""

    def __init__(self, party, wires):
        self.party, self.wires, self.other = party, wires, None
        self.streams, self._background, self._arrived = {}, set(), asyncio.Queue()

    async def dial(self, peer, topic, resume):
        stream = self.other.streams.get((self.party, topic, resume.token))
        if not stream and resume.known:
            raise InvalidStatus(Response(HTTPStatus.GONE, "Gone", Headers()))
        near, far = Wire(dials=True), Wire(dials=False)
        near.other, far.other = far, near
        self.wires += [near, far]
        if stream:
            stream.link_received(far.link, resume)
        else:
            self.other._arrived.put_nowait((far.link, resume))
        return near.link

    async def claim(self, peer, topic):
        return await self._arrived.get()


def stream_pair():
    """Return a listener's stream, a dialler's stream, and the list of all wires between them."""
    wires = []
    first, second = FakeMesh(1, wires), FakeMesh(2, wires)
    first.other, second.other = second, first
    return ResumableStream(first, 2, "topic", lambda: None), ResumableStream(second, 1, "topic", lambda: None), wires


async def carry_until(condition, wires, size=1 << 30, pause=0.01, seconds=600):
    async with asyncio.timeout(seconds):
        while not condition():
            for wire in list(wires):
                wire.carry(size)
            await asyncio.sleep(pause)
