"""Measuring the latency of a live session. Every party's client is a plain websocket in this process."""

import contextlib
import json
import secrets
from collections.abc import Iterator
from functools import partial
from typing import Any

from websockets.sync.client import ClientConnection, connect

from triplemint.bench.harness import Measure, Run, expect
from triplemint.bench.usage import Costs, metered, per_operation
from triplemint.bench.workloads import make_stock, stock_for
from triplemint.local_cluster import LocalCluster

_MUL = {"op": "mul", "out": "z", "args": ["x", "y"]}
_OPEN = {"op": "open", "args": ["z"]}


@contextlib.contextmanager
def mul_then_open(run: Run, cluster: LocalCluster, times: int) -> Iterator[dict[str, Measure]]:
    """Start an orlandi session, and yield a measure of `times` Muls and Opens for each way of sending them."""
    name, spec = f"bench-{secrets.token_hex(4)}", stock_for("orlandi")
    needs = {"triple": 2 * times * run.repeats, "random": 2}
    make_stock(run, cluster, spec, needs)
    sockets: list[ClientConnection] = []

    def send(*steps: dict[str, Any]) -> Any:
        for party, socket in enumerate(sockets, 1):
            for step in steps:
                socket.send(json.dumps(step if step.get("party", party) == party else step | {"values": None}))
        answers = [json.loads(socket.recv()) for socket in sockets for _ in steps]
        expect(not any("error" in answer for answer in answers), f"a step of the session failed: {answers}")
        return answers[-1]

    def costs(*messages: list[dict[str, Any]]) -> Costs:
        answers, usage = metered(cluster, lambda: [[send(*steps) for steps in messages][-1] for _ in range(times)])
        expect(answers == [{"values": [42]}] * times)
        return per_operation(times, usage.seconds, usage.highest("engine"))

    with contextlib.ExitStack() as stack:
        for folder in cluster.folders.values():
            url = f"ws{folder.settings.url('engine').removeprefix('http')}/v1/sessions/{name}"
            headers = {"Authorization": f"Bearer {folder.token}"}
            sockets.append(stack.enter_context(connect(url, additional_headers=headers, proxy=None)))
        send({"op": "start", **spec.model_dump(), "reserve": needs})
        send(
            {"op": "input", "out": "x", "party": 1, "values": [6]},
            {"op": "input", "out": "y", "party": 2, "values": [7]},
        )
        yield {"one at a time": partial(costs, [_MUL], [_OPEN]), "together": partial(costs, [_MUL, _OPEN])}
