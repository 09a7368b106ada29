"""The `tables` suite: the two examples of tables at their full size, from ordering the stock to the result."""

import random
import runpy
from collections.abc import Callable
from typing import Any

from triplemint.bench.examples import FOLDER
from triplemint.bench.harness import Rows, Run, table
from triplemint.bench.jobs import clients_of, wait_at_all
from triplemint.bench.usage import Costs, metered
from triplemint.bench.workloads import Workload
from triplemint.common.protocols import min_parties
from triplemint.common.stock import ProtocolName, StockSpec
from triplemint.online.cost import cost

_PROTOCOLS: tuple[ProtocolName, ...] = ("dgkn", "orlandi")


def _staff(rng: random.Random, rows: int) -> dict[str, Any]:
    def person() -> dict[str, Any]:
        rank, sex = rng.choice(["Asst", "Assoc", "Prof"]), rng.choice("FM")
        return {"rank": rank, "sex": sex, "salary": rng.randrange(40_000, 250_000)}

    return {f"staff{party}": [person() for _ in range(rows)] for party in (1, 2, 3)}


def _customers(rng: random.Random, rows: int) -> dict[str, Any]:
    ours, theirs = ([f"customer{k}@example.org" for k in rng.sample(range(2 * rows), rows)] for _ in range(2))
    return {
        "ours": {"email": ours, "balance": [rng.randrange(-(10**5), 10**7) / 100 for _ in ours]},
        "theirs": {"email": theirs, "student": rng.choices(["No", "Yes"], k=rows)},
    }


# Each example's made-up data, its parties, and the rows of each party.
_EXAMPLES: dict[str, tuple[Callable[[random.Random, int], dict[str, Any]], int, int]] = {
    "pay": (_staff, 3, 2000),
    "overlap": (_customers, 2, 5000),
}


@table(
    example="Example",
    protocol="Protocol",
    parties="Parties",
    rows="Rows each",
    items="Triples + bits",
    stock_seconds="Stock, s",
    stock_cpu="Its CPU, s",
    seconds="Run, s",
    run_cpu="Its CPU, s",
    growth="Times the tenth's CPU",
    engine_peak_mb="Engine, MB",
)
def examples(run: Run) -> Rows:
    """Tables.

    Each row is a single run on a new cluster. The stock of `orlandi` is from the lattice generator.
    """
    if not FOLDER.is_dir():
        yield "Not measured: the examples come only with a checkout of the source."
        return
    for protocol in [run.protocol] if run.protocol else _PROTOCOLS:
        for name, (make, owners, rows) in _EXAMPLES.items():
            parties, baseline = max(owners, min_parties(protocol)), 0.0
            for length in run.size((rows // 10, rows), (2,)):
                program = runpy.run_path(str(FOLDER / f"{name}.py"))[name].compile(parties, {"max_rows": length})
                costs = _measure(run, Workload(name, program, make(random.Random(0), length)), protocol)
                cpu = costs["stock_cpu"] + costs["run_cpu"]
                baseline = baseline or cpu
                sizes = {"parties": parties, "rows": length, "growth": cpu / baseline}
                yield {"example": f"{name}.py", "protocol": protocol, **sizes, **costs}


def _measure(run: Run, workload: Workload, protocol: ProtocolName) -> Costs:
    spec = StockSpec(protocol=protocol)
    needs = cost(workload.program, spec).needs
    with run.cluster(workload.program.parties, 1, generator="lattice") as cluster, clients_of(cluster) as clients:
        run.progress(f"{workload.name}: making the stock for {needs['triple']:,} {protocol} products")
        _, making = metered(
            cluster, lambda: wait_at_all(clients, [clients[0].prepare(workload.program, protocol=protocol)])
        )
        costs = workload.costs(cluster, spec)
    run.sample_yardstick(3)
    stock = {"items": needs["triple"] + needs["bit"], "stock_seconds": making.seconds, "stock_cpu": making.highest()}
    return {**costs, **stock, "run_cpu": costs["cpu_ms"] / 1000}
