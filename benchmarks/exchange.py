"""What a round costs in transport: three processes swap messages through the engines' links, and through bare TCP.

    python benchmarks/exchange.py [--rounds 5000] [--repeats 5]

In a round each party sends one message to both others and waits for theirs. Times are party 1's, and are the medians.
"""

import argparse
import asyncio
import multiprocessing
import statistics
import tempfile
import time
from collections.abc import Awaitable, Callable
from pathlib import Path

import uvloop

from triplemint.common.folder import PartyFolder
from triplemint.common.gathering import Gathering
from triplemint.common.mesh import Mesh
from triplemint.local import LocalCluster

SMALL, LARGE = 96, 4 << 20
Streams = list[tuple[asyncio.StreamReader, asyncio.StreamWriter]]


async def bare_streams(folder: PartyFolder) -> Streams:
    accepted: asyncio.Queue[tuple[asyncio.StreamReader, asyncio.StreamWriter]] = asyncio.Queue()
    port = folder.settings.node_peer_port
    async with await asyncio.start_server(lambda *pair: accepted.put_nowait(pair), "127.0.0.1", port, limit=LARGE):
        streams: Streams = []
        while len(streams) < folder.party - 1:
            try:
                endpoint = folder.cluster.card(len(streams) + 1).endpoint("node")
                streams.append(await asyncio.open_connection(*endpoint, limit=LARGE))
            except ConnectionRefusedError:
                await asyncio.sleep(0.05)
        return streams + [await accepted.get() for peer in folder.peers if peer > folder.party]


async def timed(one_round: Callable[[bytes], Awaitable[None]], size: int, rounds: int) -> tuple[float, float]:
    message = bytes(size)
    await one_round(message)
    cpu, wall = time.process_time(), time.perf_counter()
    for _ in range(rounds):
        await one_round(message)
    return (time.process_time() - cpu) / rounds, (time.perf_counter() - wall) / rounds


async def take_part(folder: PartyFolder, rounds: int, repeats: int) -> None:
    mesh, streams = Mesh(folder, "engine"), await bare_streams(folder)

    async def bare(message: bytes) -> None:
        for _, writer in streams:
            writer.write(message)
        for reader, _ in streams:
            await reader.readexactly(len(message))

    async def linked(message: bytes) -> None:
        for peer in mesh.peers:
            channel.send(peer, "open", message)
        for peer in mesh.peers:
            await channel.receive(peer, "open", len(message))

    async with mesh.listening():
        with Gathering(mesh, "benchmark") as gathering:
            await gathering.complete(60)
            async with gathering.channel(timeout=60, backlog=4 * LARGE) as channel:
                for size, count in ((SMALL, rounds), (LARGE, max(1, rounds // 500))):
                    runs = [[await timed(way, size, count) for way in (linked, bare)] for _ in range(repeats)]
                    if folder.party == 1:
                        report(size, runs)


def report(size: int, runs: list[list[tuple[float, float]]]) -> None:
    for index, name in enumerate(("CPU", "wall")):
        ours, bare = (statistics.median(run[way][index] for run in runs) * 1e6 for way in (0, 1))
        print(f"{size:>9,} bytes, {name:<4}: {ours:>9,.0f} µs a round; bare TCP {bare:>9,.0f} µs; {ours / bare:.2f} ×")


def party(path: Path, rounds: int, repeats: int) -> None:
    uvloop.run(take_part(PartyFolder(path), rounds, repeats))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=5000)
    parser.add_argument("--repeats", type=int, default=5)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as path:
        processes = [
            multiprocessing.Process(target=party, args=(folder.path, options.rounds, options.repeats), daemon=True)
            for folder in LocalCluster.prepare(Path(path), 3).folders.values()
        ]
        for process in processes:
            process.start()
        for process in processes:
            process.join()
    raise SystemExit(any(process.exitcode for process in processes))


if __name__ == "__main__":
    main()
