"""What a node spends on relaying and storing a triple, and so how many workers one core of it can feed.

    python benchmarks/relay.py [--count 40000] [--worker-ms 2]

Three real nodes run an orlandi job. Their workers are stand-ins that compute nothing: each sends its peers as many
bytes as a batch does, in as many rounds, and uploads zeros. The stores are thrown away.
"""

import argparse
import asyncio
import contextlib
import tempfile
from pathlib import Path

import psutil
import uvloop
from websockets.asyncio.client import ClientConnection
from websockets.exceptions import ConnectionClosed

from triplemint.common.channel import FRAME_BYTES
from triplemint.common.protocols import item_bytes
from triplemint.local import LocalCluster
from triplemint.offline.lease import LEASE_PATH, UPLOAD, Assignment, Finished, Progress, note_frame
from triplemint.workers.home import Home

BYTES_PER_PEER, ROUNDS = 3300, 20


async def send(node: ClientConnection, address: bytes, size: int) -> None:
    for start in range(0, size, FRAME_BYTES):
        await node.send(address + bytes(min(FRAME_BYTES, size - start)))


async def pretend(node: ClientConnection) -> None:
    assignment = Assignment.model_validate_json((await node.recv(decode=False))[1:])
    peers = [party for party in range(1, assignment.parties + 1) if party != assignment.party]
    outputs, heard = assignment.plan.outputs, dict.fromkeys(peers, 0)
    size = outputs * BYTES_PER_PEER // ROUNDS
    for done in range(1, ROUNDS + 1):
        for peer in peers:
            await send(node, bytes([peer]), size)
        while min(heard.values()) < done * size:
            frame = await node.recv(decode=False)
            heard[frame[0]] += len(frame) - 1
        await node.send(note_frame(Progress(fraction=done / ROUNDS)))
    await send(node, UPLOAD, outputs * item_bytes("orlandi", "triple"))
    await node.send(note_frame(Finished(bytes_sent=size * ROUNDS * len(peers))))
    await node.wait_closed()


async def stand_in(home: Home) -> None:
    while True:
        with contextlib.suppress(ConnectionClosed):
            async with await home.dial(LEASE_PATH) as node:
                await pretend(node)
        await asyncio.sleep(0.2)


async def measure(cluster: LocalCluster, count: int, worker_ms: float) -> None:
    nodes = [psutil.Process(cluster.processes[party, "serve"].pid) for party in cluster.folders]
    workers = [asyncio.create_task(stand_in(Home.of(folder))) for folder in cluster.folders.values()]
    with cluster.client(1) as client:
        await asyncio.to_thread(lambda: client.order(count // 10).wait())
        before = [sum(node.cpu_times()[:2]) for node in nodes]
        (job,) = await asyncio.to_thread(lambda: client.order(count).wait())
    for party, node, earlier in zip(cluster.folders, nodes, before, strict=True):
        cost = (sum(node.cpu_times()[:2]) - earlier) / job["produced"]
        print(f"node {party}: {cost * 1e6:.0f} µs a triple; feeds {worker_ms / 1e3 / cost:.0f} workers")
    for worker in workers:
        worker.cancel()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--count", type=int, default=40_000)
    parser.add_argument("--worker-ms", type=float, default=2.0, help="a worker's CPU for one triple")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as path, LocalCluster.prepare(Path(path), 3) as cluster:
        cluster.start_all(0)
        uvloop.run(measure(cluster, options.count, options.worker_ms))


if __name__ == "__main__":
    main()
