"""Slow links between the parties of a local cluster, simulated by a TCP relay in a thread. It needs no root.

Each ordered pair of parties has a wire, which all their connections share. Bytes queue for the wire at its rate, and
arrive half a round trip later. A new connection first waits a round trip, as TCP's handshake does. Nothing is lost,
and there is no slow start.
"""

import asyncio
import contextlib
import statistics
import threading
import time
from collections import defaultdict
from collections.abc import Coroutine
from dataclasses import dataclass
from itertools import permutations
from typing import Any, Self, TypeVar

from triplemint.bench.usage import Costs
from triplemint.local_cluster import HOST, LocalCluster

T = TypeVar("T")

# An IP packet of 1,500 bytes carries 1,448 over TCP.
PAYLOAD_SHARE = 1448 / 1500
_CHUNK_BYTES = 32 * 1024
_CHUNKS_IN_FLIGHT = 1024
# How far a sender may get ahead of the wire. This keeps the wire busy while the relay waits for a core.
_BUFFER_SECONDS = 0.02


@dataclass
class _Wire:
    bytes_per_second: float
    delay: float
    free_at: float = 0.0
    carried: int = 0

    async def carry(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        """Relay one direction of one connection until it ends."""
        in_flight: asyncio.Queue[tuple[float, bytes]] = asyncio.Queue(_CHUNKS_IN_FLIGHT)
        sending = asyncio.create_task(self._send(reader, in_flight))
        try:
            while True:
                arrival, data = await in_flight.get()
                await asyncio.sleep(arrival - time.monotonic())
                if not data:
                    return writer.write_eof()
                writer.write(data)
                await writer.drain()
        finally:
            sending.cancel()

    async def _send(self, reader: asyncio.StreamReader, in_flight: asyncio.Queue[tuple[float, bytes]]) -> None:
        with contextlib.suppress(OSError):
            while data := await reader.read(_CHUNK_BYTES):
                self.carried += len(data)
                self.free_at = sent = max(self.free_at, time.monotonic()) + len(data) / self.bytes_per_second
                await in_flight.put((sent + self.delay, data))
                await asyncio.sleep(sent - time.monotonic() - _BUFFER_SECONDS)
        await in_flight.put((time.monotonic() + self.delay, b""))


class Links:
    """One link for each pair of parties, with the full rate in each direction. Use it as a context manager."""

    def __init__(self, mbit: float, round_trip_ms: float) -> None:
        self.bytes_per_second, self._delay = mbit * 125_000 * PAYLOAD_SHARE, round_trip_ms / 2000
        self._wires = defaultdict[tuple[int, int], _Wire](lambda: _Wire(self.bytes_per_second, self._delay))
        self._servers: list[asyncio.Server] = []
        self._runner = asyncio.Runner(loop_factory=asyncio.new_event_loop)
        self._loop = self._runner.get_loop()
        self._thread = threading.Thread(target=self._loop.run_forever, daemon=True)

    def __enter__(self) -> Self:
        self._thread.start()
        return self

    def __exit__(self, *exception: object) -> None:
        self._loop.call_soon_threadsafe(self._loop.stop)
        self._thread.join()
        for server in self._servers:
            server.close()
        self._runner.close()

    def connect(self, cluster: LocalCluster) -> None:
        """Give each party cards for its peers whose ports lead through the links. The cluster must not be running."""
        for source, target in permutations(cluster.folders, 2):
            folder = cluster.folders[target]
            ports = {name: self._call(self._route(source, target, port)) for name, port in folder.card.ports.items()}
            cluster.folders[source].add_peers([folder.card.reissue(folder.signing_key, ports=ports)])

    def carried(self) -> float:
        """Return the bytes that a wire has carried so far, on average."""
        return statistics.mean(wire.carried for wire in self._wires.values())

    def calibrate(self, seconds: float) -> Costs:
        """Measure a link's round trip, and the payload that three connections carry over it together."""
        return self._call(self._calibrate(seconds))

    def _call(self, coroutine: Coroutine[Any, Any, T]) -> T:
        return asyncio.run_coroutine_threadsafe(coroutine, self._loop).result()

    async def _route(self, source: int, target: int, port: int) -> int:
        """Return a new port through which `source` reaches this port of `target`."""
        out, back = self._wires[source, target], self._wires[target, source]

        async def relay(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
            # asyncio would log a handler that is cancelled when the relay stops.
            with contextlib.closing(writer), contextlib.suppress(OSError, asyncio.CancelledError):
                await asyncio.sleep(2 * self._delay)
                far_reader, far_writer = await asyncio.open_connection(HOST, port)
                with contextlib.closing(far_writer):
                    await asyncio.gather(out.carry(reader, far_writer), back.carry(far_reader, writer))

        self._servers.append(await asyncio.start_server(relay, HOST, 0))
        return int(self._servers[-1].sockets[0].getsockname()[1])

    async def _calibrate(self, seconds: float) -> Costs:
        async def echo(size: int, streams: list[tuple[asyncio.StreamReader, asyncio.StreamWriter]]) -> float:
            began = time.perf_counter()
            for _, writer in streams:
                writer.write(bytes(size))
            await asyncio.gather(*(reader.readexactly(size) for reader, _ in streams))
            return time.perf_counter() - began

        async def mirror(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
            with contextlib.closing(writer), contextlib.suppress(asyncio.CancelledError):
                while data := await reader.read(_CHUNK_BYTES):
                    writer.write(data)

        self._servers.append(await asyncio.start_server(mirror, HOST, 0))
        port = await self._route(2, 1, self._servers[-1].sockets[0].getsockname()[1])
        streams = [await asyncio.open_connection(HOST, port) for _ in range(3)]
        round_trip = statistics.median([await echo(1, streams) for _ in range(5)])
        size = round(seconds * self.bytes_per_second / len(streams))
        elapsed = await echo(size, streams) - 2 * self._delay
        for _, writer in streams:
            writer.close()
        return {"round_trip_ms": 1000 * round_trip, "mbit": len(streams) * size / elapsed / 125_000}
