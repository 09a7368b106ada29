"""Real links and tethers over wires in memory, which carry as many bytes at a time as the test says."""

import asyncio
from http import HTTPStatus

from websockets.client import ClientProtocol
from websockets.datastructures import Headers
from websockets.exceptions import InvalidStatus
from websockets.http11 import Response
from websockets.protocol import OPEN
from websockets.server import ServerProtocol
from websockets.uri import parse_uri

from triplemint.common.link import Link
from triplemint.common.mesh import Mesh
from triplemint.common.tether import Tether

HIGH_WATER = 1 << 16


class Wire(asyncio.Transport):
    """One end. What its link writes stays in `sent` until it is carried."""

    def __init__(self, dials):
        super().__init__()
        self.sent, self.reading, self.closed, self.other = bytearray(), True, False, None
        self.link = Link(ClientProtocol(parse_uri("ws://peer"), state=OPEN) if dials else ServerProtocol(state=OPEN))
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


class Exchange(Mesh):
    """What a tether needs of a mesh."""

    def __init__(self, party, wires):
        self.party, self.wires, self.other = party, wires, None
        self.tethers, self._background, self._arrived = {}, set(), asyncio.Queue()

    async def dial(self, peer, topic, ticket):
        tether = self.other.tethers.get((self.party, topic, ticket.token))
        if not tether and ticket.known:
            raise InvalidStatus(Response(HTTPStatus.GONE, "Gone", Headers()))
        near, far = Wire(dials=True), Wire(dials=False)
        near.other, far.other = far, near
        self.wires += [near, far]
        if tether:
            tether.called(far.link, ticket)
        else:
            self.other._arrived.put_nowait((far.link, ticket))
        return near.link

    async def claim(self, peer, topic):
        return await self._arrived.get()


def tethered():
    """A listener's tether, a dialler's, and the list of all wires between them."""
    wires = []
    first, second = Exchange(1, wires), Exchange(2, wires)
    first.other, second.other = second, first
    return Tether(first, 2, "topic", lambda: None), Tether(second, 1, "topic", lambda: None), wires


async def carry_until(condition, wires, size=1 << 30, pause=0.01, seconds=600):
    async with asyncio.timeout(seconds):
        while not condition():
            for wire in list(wires):
                wire.carry(size)
            await asyncio.sleep(pause)
