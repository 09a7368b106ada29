"""One websocket between two parties (a link), with a fast path for data frames.

The `websockets` library opens and closes the connection. In between, a link that has a `receiver` reads and writes data
frames itself (RFC 6455, section 5.2), and delivers them from the socket's callback. The library's reader makes a chain
of dependent products about 15% slower. tests/networks/test_fuzz.py checks that both read the same frames.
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

from triplemint.common.mpc.channel import MAX_FRAME_BYTES

MAX_HANDSHAKE_BYTES = 4096
TEXT, BINARY, _CLOSE = 0x81, 0x82, 0x88
_MASKED = 0x80
# Masking stops a browser script from choosing the bytes that a proxy sees. No proxy can see into TLS with pinned
# certificates, so the mask is zero.
_NO_MASK = bytes(4)
_SHORT, _MEDIUM, _LONG = struct.Struct("BB"), struct.Struct(">BBH"), struct.Struct(">BBQ")


class FrameHandler(Protocol):
    """Receives the frames and events of a `FrameConnection`."""

    def frame_received(self, frame: bytes) -> None: ...

    def text_received(self, text: bytes) -> None: ...

    def drained(self) -> None:
        """Called when the link is `writable` again."""

    def link_ended(self, *, permanent: bool) -> None:
        """Called once. `permanent` means that the peer closed the link or violated the protocol.

        Under TLS, a network fault can cause neither.
        """


class FrameConnection(Connection):
    """A link. It holds back incoming frames until it has a `receiver` and is released, or `use_recv` is called."""

    _sends_mask: bool
    # Counts partial frames too, so that a slow link is not mistaken for a silent one.
    bytes_received = 0
    receiver: FrameHandler | None = None
    held = True
    # Whether the other side closed or reset the connection, as opposed to a local timeout.
    reset = False
    _library_reads = False
    _reading_paused = False
    # An incomplete frame, or everything that arrived while the link was held.
    _unparsed: bytes | bytearray = b""
    _frame_bytes = 0

    @property
    def writable(self) -> bool:
        return not self.paused and self.protocol.state is OPEN and not self.transport.is_closing()

    def write(self, frame: bytes, kind: int = BINARY) -> None:
        """Write one frame without waiting. The caller must respect `writable`, or the buffer grows without limit."""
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
        """Clear `held`, and deliver the frames that were held back."""
        self.held = False
        if self._reading_paused and not self.connection_lost_waiter.done():
            self._reading_paused = False
            self.transport.resume_reading()
        self._consume(b"")

    def use_recv(self) -> None:
        """Leave the connection to the library, so that its `recv` and `send` can be used."""
        self.receiver, self._library_reads = None, True
        self.release()

    def cut(self) -> None:
        """Abort the connection without notifying the receiver."""
        self.receiver, self.held, self._unparsed = None, True, b""
        self.transport.abort()

    def data_received(self, data: bytes) -> None:
        self.bytes_received += len(data)
        # Line by line, so that the library is given no part of a frame that follows the handshake.
        while data and self.protocol.state is CONNECTING and not self._has_handshake():
            line, end, data = data.partition(b"\n")
            if self.bytes_received - len(data) > MAX_HANDSHAKE_BYTES:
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
        if self.receiver:
            self.receiver.drained()

    def connection_lost(self, exc: Exception | None) -> None:
        super().connection_lost(exc)
        self.reset = exc is None or isinstance(exc, ConnectionError)
        if receiver := self.receiver:
            self.receiver, self.held = None, True
            receiver.link_ended(permanent=False)

    def _has_handshake(self) -> bool:
        return (self.request if isinstance(self, ServerConnection) else self.response) is not None

    def _consume(self, data: bytes | bytearray) -> None:
        if self._unparsed:
            self._unparsed += data
            if len(self._unparsed) < self._frame_bytes and not (self._library_reads or self.held):
                return
            data, self._unparsed = bytes(self._unparsed), b""
        if self._library_reads:
            if data and not self.connection_lost_waiter.done():
                super().data_received(bytes(data))
            return
        start = self._read_frames(bytes(data))
        if start < len(data):
            self._unparsed = bytearray(memoryview(data)[start:])
            if self._library_reads:
                self._consume(b"")
            elif self.held and not self._reading_paused and not self.transport.is_closing():
                self._reading_paused = True
                self.transport.pause_reading()

    def _read_frames(self, data: bytes) -> int:
        """Deliver the complete frames in `data`, and return the number of bytes consumed."""
        start, end = 0, len(data)
        self._frame_bytes = 0
        while start < end:
            kind, receiver = data[start], self.receiver
            if kind == _CLOSE:
                self._library_reads, self.receiver = True, None
                if receiver:
                    receiver.link_ended(permanent=True)
                return start
            if self.held or receiver is None or end - start < 2:
                return start
            masked, size, body = data[start + 1] >= _MASKED, data[start + 1] & 127, start + 2
            if size >= 126:
                body += 2 if size == 126 else 8
                if body > end:
                    return start
                size = int.from_bytes(data[start + 2 : body], "big")
            if kind not in (BINARY, TEXT) or masked == self._sends_mask or size > MAX_FRAME_BYTES:
                self.cut()
                receiver.link_ended(permanent=True)
                return end
            body += 4 * masked
            if body + size > end:
                self._frame_bytes = body + size - start
                return start
            start = body + size
            frame = data[body:start]
            if masked and data[body - 4 : body] != _NO_MASK:
                frame = apply_mask(frame, data[body - 4 : body])
            if kind == BINARY:
                receiver.frame_received(frame)
            else:
                receiver.text_received(frame)
        return start


class ClientFrameConnection(FrameConnection, ClientConnection):
    _sends_mask = True


class ServerFrameConnection(FrameConnection, ServerConnection):
    _sends_mask = False


async def close_in_time(connection: Connection) -> None:
    """Close within `close_timeout`. The library starts that timer only once the peer has read all pending data."""
    try:
        async with asyncio.timeout(connection.close_timeout):
            await connection.close()
    except TimeoutError:
        pass
    finally:
        connection.transport.abort()
