"""Shaped links between the parties of a local cluster, and the measurement that shows them to be so."""

import contextlib
import socket
import statistics
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from itertools import permutations

from triplemint.bench.child import Child, child
from triplemint.local import HOST, LocalCluster

_PATIENCE = 120.0
_PINGS = 5
_STREAMS = 3


@dataclass(frozen=True)
class Links:
    """One link for each pair of parties, with the full rate in each direction."""

    relay: Child
    mbit: float
    round_trip_ms: float

    def route(self, source: int, target: int, port: int) -> int:
        """The port that `source` dials to reach this port of `target`."""
        self.relay.send([source, target, port])
        return int(self.relay.receive())

    def carried(self) -> int:
        """Bytes so far, in one direction of one link, on average."""
        self.relay.send(None)
        return int(self.relay.receive())

    def lay(self, cluster: LocalCluster) -> None:
        """Before the cluster starts: give each party cards of the others whose ports lead through the links."""
        for source, target in permutations(cluster.folders, 2):
            folder = cluster.folders[target]
            ports = {service: self.route(source, target, port) for service, port in folder.card.ports.items()}
            cluster.folders[source].add_peers([folder.card.reissue(folder.signing_key, ports=ports)])

    def measure(self, seconds: float) -> dict[str, float]:
        """The round trip, and the payload that several connections together get from party 2 to party 1."""
        with socket.create_server((HOST, 0)) as server, contextlib.ExitStack() as stack:
            server.settimeout(_PATIENCE)
            port, ends = self.route(2, 1, server.getsockname()[1]), []
            for _ in range(_STREAMS):
                near = stack.enter_context(socket.create_connection((HOST, port), _PATIENCE))
                ends.append((near, stack.enter_context(server.accept()[0])))
                ends[-1][1].settimeout(_PATIENCE)
            round_trip = statistics.median(_ping(*ends[0]) for _ in range(_PINGS))

            payload, began = bytes(round(seconds * self.mbit * 125_000 / _STREAMS)), time.perf_counter()
            with ThreadPoolExecutor(2 * _STREAMS) as pool:
                sending = [pool.submit(near.sendall, payload) for near, _ in ends]
                for task in sending + [pool.submit(_swallow, far, len(payload)) for _, far in ends]:
                    task.result()
            took = time.perf_counter() - began - self.round_trip_ms / 2000
        return {"round_trip_ms": 1000 * round_trip, "mbit": _STREAMS * len(payload) / took / 125_000}


@contextlib.contextmanager
def shaped(mbit: float, round_trip_ms: float) -> Iterator[Links]:
    with child("triplemint.bench.wires") as relay:
        relay.send([mbit, round_trip_ms])
        yield Links(relay, mbit, round_trip_ms)


def _ping(near: socket.socket, far: socket.socket) -> float:
    began = time.perf_counter()
    near.sendall(b"?")
    far.sendall(far.recv(1))
    near.recv(1)
    return time.perf_counter() - began


def _swallow(connection: socket.socket, size: int) -> None:
    while size:
        if not (data := connection.recv(size)):
            raise ConnectionError("the shaped link closed early")
        size -= len(data)
