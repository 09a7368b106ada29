"""One websocket between two parties, with a short path for frames.

The library makes and closes the connection. In between, its parser, queue and tasks would cost several times what a
small frame's encryption and system calls do, so a tapped link reads and writes whole data frames itself (RFC 6455,
section 5.2) and hands them over from the socket's callback.
"""

import asyncio
import struct
from typing import Protocol

from websockets.asyncio.client import ClientConnection
from websockets.asyncio.connection import Connection
from websockets.asyncio.server import ServerConnection
from websockets.frames import CloseCode, Frame, Opcode
from websockets.protocol import CONNECTING, OPEN, Event
from websockets.utils import apply_mask

from triplemint.common.channel import MAX_FRAME_BYTES

MAX_HANDSHAKE_BYTES = 4096
TEXT, BINARY, _CLOSE = 0x81, 0x82, 0x88
_MASKED = 0x80
# A mask keeps a script in a browser from choosing what a proxy sees. No proxy sees into TLS with pinned certificates.
_NO_MASK = bytes(4)
_SHORT, _MEDIUM, _LONG = struct.Struct("BB"), struct.Struct(">BBH"), struct.Struct(">BBQ")


class Tap(Protocol):
    def frame_received(self, frame: bytes) -> None: ...

    def text_received(self, text: bytes) -> None: ...

    def drained(self) -> None:
        """The link is `writable` again."""

    def link_ended(self, *, for_good: bool) -> None:
        """`for_good` if the peer closed the link or broke its rules, which no network does under TLS."""


class Link(Connection):
    """Once open, it keeps the peer's frames back until it is tapped, or left to the library by `untap`."""

    _sends_mask: bool
    # Bytes so far, whole frames or not.
    heard = 0
    tap: Tap | None = None
    held = True
    # Whether the other side ended the connection, and not this host's own patience.
    reset = False
    _plain = False
    _stalled = False
    # The start of a frame, or all that came while the link was held.
    _rest: bytes | bytearray = b""
    _awaited = 0

    @property
    def writable(self) -> bool:
        return not self.paused and self.protocol.state is OPEN and not self.transport.is_closing()

    def write(self, frame: bytes, kind: int = BINARY) -> None:
        size = len(frame)
        bit, mask = (_MASKED, _NO_MASK) if self._sends_mask else (0, b"")
        if size < 126:
            self.transport.write(_SHORT.pack(kind, bit | size) + mask + frame)
        elif size < 1 << 16:
            self.transport.write(_MEDIUM.pack(kind, bit | 126, size) + mask + frame)
        else:
            self.transport.writelines((_LONG.pack(kind, bit | 127, size) + mask, frame))

    def write_close(self) -> None:
        self.protocol.send_close(CloseCode.NORMAL_CLOSURE)
        self.send_data()

    def release(self) -> None:
        """Undo `held = True`."""
        self.held = False
        if self._stalled and not self.connection_lost_waiter.done():
            self._stalled = False
            self.transport.resume_reading()
        self._consume(b"")

    def untap(self) -> None:
        """From here on this is the library's connection, with its `recv` and `send`."""
        self.tap, self._plain = None, True
        self.release()

    def cut(self) -> None:
        self.tap, self.held, self._rest = None, True, b""
        self.transport.abort()

    def data_received(self, data: bytes) -> None:
        self.heard += len(data)
        # Line by line, so that the library is given no part of a frame that follows the handshake.
        while data and self.protocol.state is CONNECTING and not self._has_head():
            line, end, data = data.partition(b"\n")
            if self.heard - len(data) > MAX_HANDSHAKE_BYTES:
                return self.cut()
            super().data_received(line + end)
        return self._consume(data)

    def process_event(self, event: Event) -> None:
        # No party sends pings. The library would queue a pong for each, without limit, for a peer that never reads.
        if isinstance(event, Frame) and event.opcode in (Opcode.PING, Opcode.PONG):
            self.transport.abort()
        else:
            super().process_event(event)

    def resume_writing(self) -> None:
        super().resume_writing()
        if self.tap:
            self.tap.drained()

    def connection_lost(self, exc: Exception | None) -> None:
        super().connection_lost(exc)
        self.reset = exc is None or isinstance(exc, ConnectionError)
        if tap := self.tap:
            self.tap, self.held = None, True
            tap.link_ended(for_good=False)

    def _has_head(self) -> bool:
        return (self.request if isinstance(self, ServerConnection) else self.response) is not None

    def _consume(self, data: bytes | bytearray) -> None:
        if self._rest:
            self._rest += data
            if len(self._rest) < self._awaited and not (self._plain or self.held):
                return
            data, self._rest = bytes(self._rest), b""
        if self._plain:
            if data and not self.connection_lost_waiter.done():
                super().data_received(bytes(data))
            return
        start = self._read_frames(bytes(data))
        if start < len(data):
            self._rest = bytearray(memoryview(data)[start:])
            if self._plain:
                self._consume(b"")
            elif self.held and not self._stalled and not self.transport.is_closing():
                self._stalled = True
                self.transport.pause_reading()

    def _read_frames(self, data: bytes) -> int:
        """Returns how many bytes it has dealt with."""
        start, end = 0, len(data)
        self._awaited = 0
        while start < end:
            kind, tap = data[start], self.tap
            if kind == _CLOSE:
                self._plain, self.tap = True, None
                if tap:
                    tap.link_ended(for_good=True)
                return start
            if self.held or tap is None or end - start < 2:
                return start
            masked, size, body = data[start + 1] >= _MASKED, data[start + 1] & 127, start + 2
            if size >= 126:
                body += 2 if size == 126 else 8
                if body > end:
                    return start
                size = int.from_bytes(data[start + 2 : body], "big")
            if kind not in (BINARY, TEXT) or masked == self._sends_mask or size > MAX_FRAME_BYTES:
                self.cut()
                tap.link_ended(for_good=True)
                return end
            body += 4 * masked
            if body + size > end:
                self._awaited = body + size - start
                return start
            start = body + size
            frame = data[body:start]
            if masked and data[body - 4 : body] != _NO_MASK:
                frame = apply_mask(frame, data[body - 4 : body])
            if kind == BINARY:
                tap.frame_received(frame)
            else:
                tap.text_received(frame)
        return start


class Dialled(Link, ClientConnection):
    _sends_mask = True


class Accepted(Link, ServerConnection):
    _sends_mask = False


async def close_in_time(connection: Connection) -> None:
    """The library's `close_timeout` starts only once the other side has read what is waiting, which may be never."""
    try:
        async with asyncio.timeout(connection.close_timeout):
            await connection.close()
    except TimeoutError:
        pass
    finally:
        connection.transport.abort()
