"""The latency and the pace of a live session: three parties, orlandi, loopback. `make bench-sessions` prints JSON.

The stock is made by real jobs. The three clients are plain websockets in this process. A time runs from the first
client's sending until all three have their answers.
"""

import argparse
import asyncio
import contextlib
import json
import statistics
import tempfile
import time
from collections.abc import AsyncIterator
from pathlib import Path
from typing import Any

import psutil
from websockets.asyncio.client import ClientConnection, connect

from triplemint.cli import measures
from triplemint.common.folder import PartyFolder
from triplemint.local import LocalCluster

PARTIES = 3
WARM_UP = 20
MUL = {"op": "mul", "out": "z", "args": ["x", "y"]}
OPEN = {"op": "open", "args": ["z"]}
ADD = {"op": "add", "out": "x", "args": ["x", "y"]}


class Clients:
    def __init__(self, sockets: list[ClientConnection]) -> None:
        self._sockets = sockets

    async def ask(self, *steps: dict[str, Any]) -> dict[str, Any]:
        """Send steps together, and return the last answer."""
        for party, socket in enumerate(self._sockets, 1):
            for step in steps:
                await socket.send(json.dumps(step if step.get("party", party) == party else step | {"values": None}))
        answers = [json.loads(await socket.recv()) for socket in self._sockets for _ in steps]
        assert not [answer for answer in answers if "error" in answer], answers
        return dict(answers[-1])


def dial(folder: PartyFolder, name: str) -> connect:
    url = f"ws{folder.settings.url('engine').removeprefix('http')}/v1/sessions/{name}"
    return connect(url, additional_headers={"Authorization": f"Bearer {folder.token}"}, proxy=None, ping_interval=None)


@contextlib.asynccontextmanager
async def session(cluster: LocalCluster, name: str, triples: int) -> AsyncIterator[Clients]:
    async with contextlib.AsyncExitStack() as stack:
        clients = Clients([await stack.enter_async_context(dial(folder, name)) for folder in cluster.folders.values()])
        await clients.ask(
            {"op": "start", "protocol": "orlandi", "reserve": {"triple": triples, "random": 2}},
            {"op": "input", "out": "x", "party": 1, "values": [6]},
            {"op": "input", "out": "y", "party": 2, "values": [7]},
        )
        yield clients


def engines(cluster: LocalCluster) -> list[psutil.Process]:
    return [psutil.Process(cluster.processes[party, "engine"].pid) for party in cluster.folders]


def engine_cpu(cluster: LocalCluster) -> float:
    return statistics.mean(sum(engine.cpu_times()[:2]) for engine in engines(cluster))


async def mul_then_open(cluster: LocalCluster, times: int, *, ahead: bool) -> dict[str, float]:
    """With `ahead` the Open is sent without waiting for the Mul's answer."""
    async with session(cluster, f"latency-{ahead}", WARM_UP + times) as clients:

        async def once() -> float:
            began = time.perf_counter()
            answer = await clients.ask(MUL, OPEN) if ahead else await clients.ask(MUL) and await clients.ask(OPEN)
            assert answer == {"values": [42]}
            return time.perf_counter() - began

        for _ in range(WARM_UP):
            await once()
        cpu = engine_cpu(cluster)
        seconds = sorted([await once() for _ in range(times)])
        cpu = engine_cpu(cluster) - cpu
        stats = (await clients.ask({"op": "end"}))["stats"]
    return {
        "median_ms": 1000 * statistics.median(seconds),
        "p95_ms": 1000 * seconds[times * 95 // 100],
        "engine_cpu_ms": 1000 * cpu / times,
        "rounds": (stats["batches"] + stats["rounds"] + stats["check_rounds"]) / (WARM_UP + times),
    }


async def long_session(cluster: LocalCluster, steps: int) -> dict[str, list[float]]:
    """Steps are sent 100 ahead: 98 sums that build on each other, a Mul and an Open. Figures are by tenths."""
    blocks, figures = steps // 1000, {"ms_a_step": [], "engine_mb": []}
    async with session(cluster, "long", 10 * blocks) as clients:
        for tenth in range(10):
            began = time.perf_counter()
            for _ in range(blocks):
                answer = await clients.ask(*[ADD] * 98, MUL, OPEN)
            figures["ms_a_step"].append(round(1000 * (time.perf_counter() - began) / (100 * blocks), 3))
            figures["engine_mb"].append(round(max(engine.memory_info().rss for engine in engines(cluster)) / 1e6, 1))
            assert answer == {"values": [7 * (6 + 7 * 98 * blocks * (tenth + 1))]}
    return figures


def main(times: int, steps: int) -> None:
    samples = measures.yardstick_samples()
    with tempfile.TemporaryDirectory() as path, LocalCluster.prepare(Path(path), PARTIES) as cluster:
        cluster.start_all(workers=1)
        with cluster.client(1) as client:
            jobs = client.order(2 * (WARM_UP + times) + steps // 100).jobs + client.order(6, kind="random").jobs
        for party in cluster.folders:
            with cluster.client(party) as client:
                assert all(client.job(job["id"], wait=3600)["state"] == "succeeded" for job in jobs)
        cluster.stop(cluster.workers())
        latencies = {
            "mul then open, one at a time": asyncio.run(mul_then_open(cluster, times, ahead=False)),
            "mul then open, sent together": asyncio.run(mul_then_open(cluster, times, ahead=True)),
        }
        long = asyncio.run(long_session(cluster, steps))
    yardstick = 1000 * statistics.median(samples + measures.yardstick_samples())
    report: dict[str, Any] = {"processor": measures.processor(), "yardstick_ms": round(yardstick, 2)}
    for name, figures in latencies.items():
        figures["yardsticks"] = figures["median_ms"] / yardstick
        report[name] = {key: round(value, 2) for key, value in figures.items()}
    print(json.dumps(report | {f"{steps:,} steps": long}, indent=2))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--times", type=int, default=500, help="of a Mul and an Open, in each of two ways")
    parser.add_argument("--steps", type=int, default=100_000, help="of the long session; at least 1,000")
    main(**vars(parser.parse_args()))
