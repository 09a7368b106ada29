"""A process that carries TCP connections between ports of this machine as a slow, long link would. It needs no root.

Each ordered pair of parties has a wire, which all their connections share. Bytes take their turn on it at its rate,
headers included, and arrive half a round trip later. A new connection waits a round trip first, as TCP's handshake
does. Nothing is lost, and there is no slow start.
"""

import asyncio
import contextlib
import time
from collections import defaultdict
from dataclasses import dataclass
from functools import partial

from triplemint.bench.child import answer, requests
from triplemint.local import HOST

# An IP packet of 1,500 bytes carries 1,448 over TCP.
PAYLOAD_SHARE = 1448 / 1500
_CHUNK_BYTES = 32 * 1024
# How far a sender may get ahead of the wire. It keeps the wire busy while this process waits for a core.
_BUFFER_SECONDS = 0.02
_CHUNKS_IN_FLIGHT = 1024


@dataclass
class Wire:
    bytes_per_second: float
    delay: float
    free_at: float = 0.0
    carried: int = 0

    async def carry(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        """One direction of one connection, to its end."""
        flying: asyncio.Queue[tuple[float, bytes]] = asyncio.Queue(_CHUNKS_IN_FLIGHT)
        sending = asyncio.create_task(self._send(reader, flying))
        try:
            with contextlib.suppress(OSError):
                while True:
                    arrival, data = await flying.get()
                    await asyncio.sleep(arrival - time.monotonic())
                    if not data:
                        return writer.write_eof()
                    writer.write(data)
                    await writer.drain()
        finally:
            sending.cancel()

    async def _send(self, reader: asyncio.StreamReader, flying: asyncio.Queue[tuple[float, bytes]]) -> None:
        with contextlib.suppress(OSError):
            while data := await reader.read(_CHUNK_BYTES):
                self.carried += len(data)
                self.free_at = sent = max(self.free_at, time.monotonic()) + len(data) / self.bytes_per_second
                await flying.put((sent + self.delay, data))
                await asyncio.sleep(sent - time.monotonic() - _BUFFER_SECONDS)
        await flying.put((time.monotonic() + self.delay, b""))


async def _connect(
    out: Wire, back: Wire, port: int, reader: asyncio.StreamReader, writer: asyncio.StreamWriter
) -> None:
    with contextlib.closing(writer), contextlib.suppress(OSError):
        await asyncio.sleep(out.delay + back.delay)
        far_reader, far_writer = await asyncio.open_connection(HOST, port)
        with contextlib.closing(far_writer):
            await asyncio.gather(out.carry(reader, far_writer), back.carry(far_reader, writer))


async def serve() -> None:
    """The first request has the link's shape. To a route [from, to, port] the answer is the port that leads there.

    To null, it is the bytes that a wire has carried, on average.
    """
    incoming = requests()
    mbit, round_trip_ms = await anext(incoming)
    wires: dict[tuple[int, int], Wire] = defaultdict(lambda: Wire(mbit * 125_000 * PAYLOAD_SHARE, round_trip_ms / 2000))
    servers = []
    async for route in incoming:
        if route is None:
            answer(sum(wire.carried for wire in wires.values()) // max(len(wires), 1))
        else:
            source, target, port = route
            connect = partial(_connect, wires[source, target], wires[target, source], port)
            servers.append(await asyncio.start_server(connect, HOST, 0))
            answer(servers[-1].sockets[0].getsockname()[1])


if __name__ == "__main__":
    asyncio.run(serve())
