"""Computations as benchmarks run them, and the simplest of them: one wide layer of products."""

import secrets
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import triplemint as tm
from triplemint.bench.frame import expect
from triplemint.bench.jobs import everywhere
from triplemint.bench.machine import metered
from triplemint.client import Document, succeeded
from triplemint.local import LocalCluster


@tm.program
def _wide_layer(p: tm.Tracer, rows: int, columns: int) -> None:
    """rows × columns products in one round, from few inputs, so that the products are what is measured."""
    x = p.input("x", party=1, shape=(rows, 1))
    y = p.input("y", party=2, shape=columns)
    p.output("sum", (x * y).sum())


def layer_shape(products: int) -> tuple[int, int]:
    rows = int(products**0.5)
    return rows, products // rows


@dataclass(frozen=True)
class Workload:
    """A program with each party's inputs. Its output `sum` must be `expected`. Costs are for one of its `products`."""

    program: tm.Program
    inputs: Mapping[int, Document]
    expected: int
    products: int

    def stock(self, cluster: LocalCluster, times: int, **level: Any) -> None:
        with cluster.client(1) as client:
            for job in client.prepare(self.program, times=times, **level).jobs:
                everywhere(cluster, job)

    def costs(self, cluster: LocalCluster, **level: Any) -> dict[str, float]:
        """Run it once. The time is from the parties' agreement to the result, at the slowest party."""
        clients, name = [cluster.client(party) for party in cluster.folders], f"bench-{secrets.token_hex(4)}"
        inputs = [self.inputs.get(client.id) for client in clients]

        def run() -> list[Document]:
            for client, own in zip(clients, inputs, strict=True):
                client.submit(self.program, name=name, inputs=own, **level)
            return [succeeded(client.follow(name)) for client in clients]

        try:
            computations, spent = metered(cluster, run)
        finally:
            for client in clients:
                client.close()
        expect(all(int(computation["outputs"]["sum"]) == self.expected for computation in computations))
        seconds, rounds, sent = (
            max(c["stats"][key] for c in computations) for key in ("seconds", "rounds", "bytes_sent")
        )
        return {
            "seconds": seconds,
            "rounds": rounds,
            "per_second": self.products / seconds,
            "wall_ms": 1000 * seconds / self.products,
            "cpu_ms": 1000 * spent.party_cpu() / self.products,
            "sent_bytes": sent / (len(clients) - 1) / self.products,
        }


def wide_layer(parties: int, products: int) -> Workload:
    """Of about so many products."""
    rows, columns = layer_shape(products)
    program = _wide_layer.compile(parties, {"rows": rows, "columns": columns})
    inputs: dict[int, Document] = {1: {"x": [[k] for k in range(rows)]}, 2: {"y": list(range(columns))}}
    return Workload(program, inputs, sum(range(rows)) * sum(range(columns)), rows * columns)
