"""Measuring the online phase: the computations that benchmarks run, their stock, and the clusters that run them."""

import contextlib
import math
import secrets
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any

import numpy as np

import triplemint as tm
from triplemint.bench.harness import Measure, Run, expect
from triplemint.bench.jobs import clients_of, wait_at_all
from triplemint.bench.link import Links
from triplemint.bench.processes.mpyc_party import PROGRAMS, P
from triplemint.bench.usage import Costs, metered, peak_mb, per_operation, wait_until_idle
from triplemint.client import JsonObject
from triplemint.client.records import succeeded
from triplemint.common.protocols import min_parties
from triplemint.common.stock import KINDS, ProtocolName, StockSpec
from triplemint.local_cluster import WEAK_POLICY, LocalCluster
from triplemint.offline.plan import INSECURE_KEY_BITS
from triplemint.online.cost import cost
from triplemint.online.values import outputs_from_json


@dataclass(frozen=True)
class Workload:
    """A program and its inputs. Costs are for one of its `operations`. `name` is its key in MPyC's `PROGRAMS`."""

    name: str
    program: tm.Program
    inputs: Mapping[str, Any]
    operations: int = 1
    params: Mapping[str, int] | None = None

    @cached_property
    def expected(self) -> dict[str, Any]:
        return tm.simulate(self.program, self.inputs)

    def prepared(self, run: Run, cluster: LocalCluster, protocol: ProtocolName) -> Measure:
        """Make the stock for all the run's repeats, and return the function that measures one."""
        spec = stock_for(protocol)
        needs = cost(self.program, spec).needs
        make_stock(run, cluster, spec, {kind: run.repeats * needs[kind] for kind in KINDS})
        return partial(self.costs, cluster, protocol)

    def costs(self, cluster: LocalCluster, level: ProtocolName | StockSpec) -> Costs:
        """Compute once and check the result. The time runs from the parties' agreement to the last party's result."""
        name = f"bench-{secrets.token_hex(4)}"
        options = (level if isinstance(level, StockSpec) else stock_for(level)).model_dump()

        def compute() -> list[JsonObject]:
            for party, client in enumerate(clients, 1):
                own = {key: value for key, value in self.inputs.items() if self.program.inputs[key].party == party}
                client.submit(self.program, name=name, inputs=own, **options)
            results = [succeeded(client.follow(name)) for client in clients]
            # The nodes erase the spent stock afterwards, and that is part of the cost.
            wait_until_idle(cluster, "serve")
            return results

        with clients_of(cluster) as clients:
            computations, usage = metered(cluster, compute)
        for computation in computations:
            outputs = outputs_from_json(self.program, computation["outputs"])
            expect(all(value == self.expected[key] for key, value in outputs.items()))
        stats = {key: max(c["stats"][key] for c in computations) for key in ("seconds", "rounds", "bytes_sent")}
        return {
            **per_operation(self.operations, stats["seconds"], usage.highest()),
            "node_ms": 1000 * usage.highest("serve") / self.operations,
            "rounds": stats["rounds"],
            "sent_bytes": stats["bytes_sent"] / (len(clients) - 1) / self.operations,
            "engine_peak_mb": peak_mb(cluster, "engine"),
            "cheaters": max(len(computation["cheaters"]) for computation in computations),
        }


def layers(parties: int, width: int, depth: int = 1) -> Workload:
    """Return `depth` rounds of about `width` products each. There are few inputs, so the products set the cost."""
    rows, columns = _shape(width)
    x, y = [[k + 2] for k in range(rows)], [k + 3 for k in range(columns)]
    return _of_two_inputs("layers", parties, x, y, rows * columns * depth, depth=depth)


def chain(parties: int, steps: int) -> Workload:
    """Return single products, each of which needs the one before it and so takes a round."""
    return _of_two_inputs("chain", parties, 2, 3, steps, steps=steps)


def comparisons(parties: int, count: int) -> Workload:
    """Return about `count` comparisons of 32-bit numbers. Their differences fit 32 bits too, as MPyC needs."""
    rows, columns = _shape(count)
    x = [[k * 2**31 // rows - 2**30] for k in range(rows)]
    y = [2**30 - 1 - k * 2**31 // columns for k in range(columns)]
    return _of_two_inputs("comparisons", parties, x, y, rows * columns, {"dtype": tm.Int(32)})


def long_inputs(parties: int, length: int) -> Workload:
    """Return one layer of products in which every factor is an input."""
    return _of_two_inputs("layers", parties, list(range(length)), [-3] * length, length, depth=1)


def _of_two_inputs(
    name: str, parties: int, x: Any, y: Any, operations: int, options: Mapping[str, Any] = {}, **params: int
) -> Workload:
    @tm.program
    def benchmark(p: tm.Tracer) -> None:
        inputs = (
            p.input("x", party=1, shape=np.shape(x), **options),
            p.input("y", party=2, shape=np.shape(y), **options),
        )
        p.output("result", PROGRAMS[name](*inputs, **params))

    return Workload(name, benchmark.compile(parties), {"x": x, "y": y}, operations, params)


def _shape(count: int) -> tuple[int, int]:
    """Return the sides of a nearly square rectangle, whose area is exactly `count` if that has a suitable factor."""
    root = math.isqrt(count)
    rows = next((rows for rows in range(root, root // 2, -1) if count % rows == 0), root)
    return rows, count // rows


def numbers(*values: Any) -> list[Any]:
    """Flatten values into a list of integers and floats."""
    return [x if isinstance(x, int) else float(x) for value in values for x in np.array(value, object).ravel()]


def close_to(found: Sequence[float], expected: Sequence[float]) -> bool:
    """Compare integers exactly, as field elements. Fixed point rounds at random, so it need only be close."""
    return len(found) == len(expected) and all(
        (x - y) % P == 0 if isinstance(x, int) and isinstance(y, int) else abs(x - y) <= 1e-3 * max(abs(y), 1)
        for x, y in zip(found, expected, strict=True)
    )


def stock_for(protocol: ProtocolName) -> StockSpec:
    """Return the stock that computations use. Short Paillier keys make it sooner, and do not affect how it is spent."""
    return StockSpec(protocol=protocol, insecure=protocol in ("orlandi", "paillier"))


def make_stock(run: Run, cluster: LocalCluster, spec: StockSpec, counts: Mapping[str, int]) -> None:
    options: JsonObject = spec.model_dump() | ({"key_bits": INSECURE_KEY_BITS} if spec.insecure else {})
    with clients_of(cluster) as clients:
        for kind, count in counts.items():
            if count:
                run.progress(f"{spec.protocol}: making {count:,} {kind}s")
                wait_at_all(clients, [clients[0].order(count, kind=kind, **options)])


@contextlib.contextmanager
def online_cluster(run: Run, parties: int, links: Links | None = None) -> Iterator[LocalCluster]:
    """Yield a cluster that accepts insecure stock. Its engines have computed once, so start-up is not measured."""
    with run.cluster(parties, run.workers or 1, links, **WEAK_POLICY) as cluster:
        if parties >= min_parties("bgw"):
            layers(parties, 10_000 // parties).costs(cluster, "bgw")
        yield cluster
