"""The `online` suite: what computations cost under each protocol, beside MPyC, and whether that meets the targets."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import partial

from triplemint.bench import online_workloads as workloads
from triplemint.bench.frame import Part, Run
from triplemint.bench.layers import wide_layer
from triplemint.bench.machine import peak_mb
from triplemint.bench.online_baseline import Mpyc
from triplemint.bench.online_examples import examples
from triplemint.bench.online_stock import SHORT_KEYS, TIMING, level, protocols, supply, warm_cluster
from triplemint.bench.tables import Figure, Row, Table
from triplemint.common.stock import ProtocolName

# Stock for the protocols with Paillier keys takes a thousand times longer to make than to spend.
_PRODUCTS: dict[ProtocolName, int] = {"bgw": 250_000, "dgkn": 250_000, "orlandi": 25_000, "paillier": 6400}
_COMPARISONS: dict[ProtocolName, int] = {"bgw": 2500, "dgkn": 2500, "orlandi": 256, "paillier": 25}
_STEPS: dict[ProtocolName, int] = dict.fromkeys(_PRODUCTS, 2000)
_TENFOLD: dict[ProtocolName, int] = {"bgw": 1_000_000, "dgkn": 1_000_000, "orlandi": 2500}
_QUICK_SHARE = 100


def _target(what: str, measured: Figure | float | None, bound: float | None, sense: str, unit: str = "×") -> Row:
    row: Row = {"target": what, "measured": measured}
    if bound is not None:
        row["goal"] = f"at {sense} {bound:,g} {unit}"
        if measured is not None:
            middle = measured.median if isinstance(measured, Figure) else measured
            row["met"] = "yes" if (middle >= bound if sense == "least" else middle <= bound) else "no"
    return row


def _sizes(run: Run, full: Mapping[ProtocolName, int], parties: int) -> dict[ProtocolName, int]:
    sizes = {name: full[name] for name in protocols(run, parties) if name in full}
    return {name: run.count or run.size(size, max(size // _QUICK_SHARE, 1)) for name, size in sizes.items()}


def _beside_mpyc(
    run: Run,
    what: str,
    make: Callable[[int, int], workloads.Pair],
    sizes: Mapping[ProtocolName, int],
    parties: int,
    other_task: str = "",
) -> dict[str, dict[str, Figure]]:
    """For each protocol, and for MPyC on the widest workload: the costs of one operation, and its time over MPyC's."""
    mpyc, pairs = Mpyc.find(run), {name: make(parties, size) for name, size in sizes.items()}
    if not pairs:
        return {}
    widest = max(pairs.values(), key=lambda pair: pair.ours.products)
    twins = {"MPyC": widest.twin} if mpyc.python else {}
    if twins and other_task:
        twins["MPyC in a field of its own choice"] = replace(widest.twin, task=other_task)

    def measure() -> dict[str, float]:
        spent = {}
        for name, twin in twins.items():
            costs = mpyc.costs(twin, parties)
            spent[name] = (widest.ours.products, costs["seconds"], costs["cpu"] / widest.ours.products)
        for name, (ours, _) in pairs.items():
            costs = ours.costs(cluster, **level(name))
            spent[name] = (ours.products, costs["seconds"], costs["cpu_ms"] / 1000)
        figures: dict[str, float] = {}
        for name, (count, seconds, cpu) in spent.items():
            own = {"count": count, "per_second": count / seconds, "step_us": 1e6 * seconds / count, "cpu_us": 1e6 * cpu}
            if twins:
                time = seconds / count / (spent["MPyC"][1] / spent["MPyC"][0])
                own |= {"time": time, "speed": 1 / time}
            figures |= {f"{name}/{key}": value for key, value in own.items()}
        return figures

    with warm_cluster(run, parties) as cluster:
        for name, pair in pairs.items():
            supply(run, cluster, name, [pair.ours.program] * run.repeats)
        results: dict[str, dict[str, Figure]] = {}
        for label, figure in run.repeat(what, measure).items():
            system, key = label.split("/")
            results.setdefault(system, {})[key] = figure
    return results


def _rates(run: Run, what: str, results: Mapping[str, Mapping[str, Figure]], goals: Mapping[str, float]) -> Table:
    """The goals are for four parties."""
    parties = run.parties or 4
    goals = goals if parties == 4 else {}
    rows = [
        {**figures, **_target(f"{name}: {what} a second", figures.get("speed"), goals.get(name), "least")}
        for name, figures in results.items()
    ]
    columns = {"target": "Rate", "count": "At once", "per_second": "A second", "cpu_us": "CPU for one (µs)"}
    columns |= {"measured": "Against MPyC", "goal": "Target", "met": "Met"}
    return Table(f"Online {what}, {parties} parties", columns, [*rows], [Mpyc.find(run).note, TIMING, SHORT_KEYS])


def products(run: Run) -> Table:
    parties = run.parties or 4
    results = _beside_mpyc(run, "products", workloads.products, _sizes(run, _PRODUCTS, parties), parties)
    return _rates(run, "products", results, {"bgw": 5, "dgkn": 2, "orlandi": 0.25})


def comparisons(run: Run) -> Table:
    parties = run.parties or 4
    sizes = _sizes(run, _COMPARISONS, parties)
    results = _beside_mpyc(run, "comparisons", workloads.comparisons, sizes, parties, "narrow comparisons")
    table = _rates(run, "32-bit comparisons", results, {"dgkn": 3, "orlandi": 0.5})
    table.notes[1:] = [
        "MPyC's first row is in a field of 253 bits, as ours is, and its second in one of 74. It makes its random bits "
        "on the spot, as bgw does. The other protocols take theirs from stock, and the active ones also prove that "
        "their inputs are in range."
    ]
    return table


def chains(run: Run) -> Table:
    parties = run.parties or (4 if run.protocol == "dgkn" else 3)
    rows: list[Mapping[str, Figure | float | str | None]] = []
    groups = [(parties, _sizes(run, _STEPS, parties))]
    if not (run.parties or run.protocol):
        groups.append((4, _sizes(run, {"dgkn": _STEPS["dgkn"]}, 4)))
    for n, sizes in groups:
        for name, figures in _beside_mpyc(run, f"chains, {n} parties", workloads.chain, sizes, n).items():
            what, bound = f"{name}: a step of a chain, {n} parties", 2 if (name, n) == ("orlandi", 3) else None
            rows.append({**figures, **_target(what, figures.get("time"), bound, "most")})
    columns = {"target": "Time", "count": "Steps", "step_us": "One step (µs)", "cpu_us": "CPU for one (µs)"}
    columns |= {"measured": "Against MPyC", "goal": "Target", "met": "Met"}
    note = "Each product needs the one before it. Our CPU includes compiling the program, which precedes the agreement."
    return Table("A chain of products", columns, rows, [Mpyc.find(run).note, note])


def scaling(run: Run) -> Table:
    parties, rows = run.parties or 4, []

    def measure(name: ProtocolName) -> dict[str, float]:
        few, many = (layer.costs(cluster, **level(name)) for layer in layers)
        return {"few": few["seconds"], "many": many["seconds"], "ratio": 10 * many["wall_ms"] / few["wall_ms"]}

    with warm_cluster(run, parties) as cluster:
        for name, size in _sizes(run, _TENFOLD, parties).items():
            layers = [wide_layer(parties, count) for count in (max(size // 10, 1), size)]
            supply(run, cluster, name, [layer.program for layer in layers] * run.repeats)
            figures = run.repeat(f"{name}: ten times the products", partial(measure, name))
            target = _target(f"{name}: the time for ten times the products", figures["ratio"], 11, "most")
            rows.append({**figures, **target, "count": layers[1].products})
    columns = {"target": "Growth", "count": "Products", "few": "A tenth of them (s)", "many": "All (s)"}
    columns |= {"measured": "Ratio", "goal": "Target", "met": "Met"}
    note = "A computation's fixed cost, such as its reservation, keeps the ratio low where the layers are small."
    return Table(f"Ten times the products, {parties} parties", columns, [*rows], [note])


def memory(run: Run) -> Table:
    """Always of dgkn, which holds all of a computation's stock at once."""
    parties, count, rows = max(run.parties or 4, 4), run.count or run.size(1_000_000, 10_000), []
    cases = {"few inputs": wide_layer(parties, count), "two inputs as long": workloads.long_inputs(parties, count)}
    with warm_cluster(run, parties) as cluster:
        supply(run, cluster, "dgkn", [workload.program for workload in cases.values()])
        for label, workload in cases.items():
            run.say(f"dgkn: {workload.products:,} products of {label}")
            seconds = workload.costs(cluster, protocol="dgkn")["seconds"]
            what, bound = f"dgkn: {workload.products:,} products of {label}", 1000 if count == 1_000_000 else None
            rows.append({"seconds": seconds, **_target(what, peak_mb(cluster, "engine"), bound, "most", "MB")})
    columns = {"target": "An engine's memory", "seconds": "Seconds", "measured": "Peak (MB)"}
    note = "The peak is the highest of any engine since it started. The computations ran in this order."
    return Table(f"Memory, {parties} parties", columns | {"goal": "Target", "met": "Met"}, [*rows], [note])


PARTS: dict[str, Part] = {
    "products": products,
    "comparisons": comparisons,
    "chains": chains,
    "scaling": scaling,
    "memory": memory,
    "examples": examples,
}
