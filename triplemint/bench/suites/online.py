"""The `online` suite: what computations cost under each protocol, against MPyC in the same run."""

from collections.abc import Callable, Mapping
from functools import partial

from triplemint.bench import examples as example_files
from triplemint.bench import workloads
from triplemint.bench.baseline import MPYC, find_mpyc
from triplemint.bench.harness import Rows, Run, expect, table
from triplemint.bench.processes import lying_engine
from triplemint.bench.sessions import mul_then_open
from triplemint.bench.tables import prefixed
from triplemint.bench.workloads import Workload, online_cluster
from triplemint.common.protocols import min_parties
from triplemint.common.stock import ProtocolName
from triplemint.local_cluster import spawn

Sizes = Mapping[ProtocolName, int]

_PROTOCOLS: tuple[ProtocolName, ...] = ("orlandi", "dgkn", "bgw", "paillier")
_SYSTEM = {"system": "System", "parties": "Parties"}
_RATE = {
    **_SYSTEM,
    "count": "Operations",
    "per_second": "A second",
    "speedup": "Times MPyC's rate",
    "cpu_us": "CPU, µs",
}
_PRODUCTS = {**_RATE, "node_us": "of which the node, µs", "cpu_yardsticks": "Yardsticks"}


def _sizes(run: Run, parties: int, full: Sizes) -> Sizes:
    """Return the size of the workload under each protocol that the run asks for and the parties can use."""
    chosen = [name for name in full if run.protocol in (None, name) and parties >= min_parties(name)]
    return {name: run.scaled_count(full[name]) for name in chosen}


def _against_mpyc(run: Run, make: Callable[[int, int], Workload], parties: int, full: Sizes) -> Rows:
    """Yield a row for each protocol, and for MPyC, which runs the largest of the workloads."""
    mpyc, sized = find_mpyc(run), {name: make(parties, size) for name, size in _sizes(run, parties, full).items()}
    if not sized:
        return
    largest = max(sized.values(), key=lambda workload: workload.operations)
    with online_cluster(run, parties) as cluster:
        ours = {str(name): workload.prepared(run, cluster, name) for name, workload in sized.items()}
        measured = run.compare(largest.name, mpyc.subjects(largest, parties) | ours, MPYC)
    for system, figures in measured.items():
        yield {"system": system, "parties": parties, **figures}
    yield mpyc.note


# The workloads of orlandi and paillier are smaller, because their stock takes far longer to make than to spend.
@table(**_PRODUCTS)
def products(run: Run) -> Rows:
    """Products in one wide layer."""
    sizes: Sizes = {"orlandi": 25_000, "dgkn": 250_000, "bgw": 250_000, "paillier": 6400}
    return _against_mpyc(run, workloads.layers, run.parties or 4, sizes)


@table(**_PRODUCTS)
def layers(run: Run) -> Rows:
    """Products in ten narrow layers."""
    widths: Sizes = {"orlandi": 1500, "dgkn": 5000, "bgw": 5000, "paillier": 1500}
    return _against_mpyc(run, partial(workloads.layers, depth=10), run.parties or 4, widths)


@table(
    **_SYSTEM,
    count="Products",
    per_second="A second",
    cpu_us="CPU, µs",
    node_us="of which the node, µs",
    cpu_yardsticks="Yardsticks",
)
def checked(run: Run) -> Rows:
    """The CPU for an orlandi product, in ten layers of 5,000.

    It covers all of a party's processes, from submitting the program until the spent stock is erased.
    """
    for name, width in _sizes(run, n := run.parties or 4, {"orlandi": 5000}).items():
        with online_cluster(run, n) as cluster:
            measure = workloads.layers(n, width, depth=10).prepared(run, cluster, name)
            yield {"system": name, "parties": n, **run.repeat("ten layers", measure)}


@table(**_RATE)
def comparisons(run: Run) -> Rows:
    """Comparisons of 32-bit numbers.

    The baseline uses a 253-bit field, as triplemint does. MPyC and bgw make their random bits during the computation,
    and the other protocols take them from stock. orlandi and dgkn also prove that the inputs are in range.
    """
    sizes: Sizes = {"orlandi": 256, "dgkn": 2500, "bgw": 2500, "paillier": 25}
    return _against_mpyc(run, workloads.comparisons, run.parties or 4, sizes)


@table(**_SYSTEM, count="Steps", wall_us="One step, µs", slowdown="Times MPyC's time", cpu_us="CPU, µs")
def chains(run: Run) -> Rows:
    """A chain of products, one in each round.

    triplemint's CPU includes compiling the program, which precedes the parties' agreement.
    """
    parties = {name: run.parties or run.parties_for(name) for name in _PROTOCOLS}
    for n in sorted(set(parties.values())):
        yield from _against_mpyc(run, workloads.chain, n, {name: 2000 for name in parties if parties[name] == n})


@table(**_SYSTEM, count="Products", tenth_seconds="A tenth of them, s", seconds="All, s", growth="Growth in time")
def scaling(run: Run) -> Rows:
    """Ten times the products.

    A computation's fixed cost, such as its reservation, keeps the growth low where the layers are small.
    """
    with online_cluster(run, n := run.parties or 4) as cluster:
        for name, size in _sizes(run, n, {"orlandi": 2500, "dgkn": 1_000_000, "bgw": 1_000_000}).items():
            subjects = {k: workloads.layers(n, max(size // k, 1)).prepared(run, cluster, name) for k in (10, 1)}
            tenth, whole = run.compare(f"{name}: ten times the products", subjects, 10).values()
            growth = whole["slowdown"].scaled(10)
            yield {"system": name, "parties": n, **prefixed("tenth", tenth), **whole, "growth": growth}


@table(inputs="Inputs", parties="Parties", count="Products", seconds="Seconds", engine_peak_mb="Engine's peak, MB")
def memory(run: Run) -> Rows:
    """An engine's memory under dgkn, which holds all of a computation's stock at once.

    The peak is the highest of any engine since it started. The computations ran in this order.
    """
    with online_cluster(run, n := run.parties_for("dgkn")) as cluster:
        for inputs, make in (("few", workloads.layers), ("two for each product", workloads.long_inputs)):
            measure = make(n, run.scaled_count(1_000_000)).prepared(run, cluster, "dgkn")
            yield {"inputs": inputs, "parties": n, **run.repeat(f"inputs: {inputs}", measure)}


@table(example="Example", parties="Parties", **{name: name for name in _PROTOCOLS}, mpyc=MPYC)
def examples(run: Run) -> Rows:
    """The examples, in ms.

    Each runs on its own small data, so rounds and fixed costs set the time. Four have a version in MPyC.
    """
    if not (example_files.FOLDER / "data").is_dir():
        yield "Not measured: the examples come only with a checkout of the source."
        return
    mpyc, n = find_mpyc(run), run.parties_for("bgw", default=4)
    with online_cluster(run, n) as cluster:
        for name in run.size(list(example_files.FILES), ["dot", "auction"]):
            workload, protocols = example_files.example(name, n), _sizes(run, n, dict.fromkeys(_PROTOCOLS, 1))
            ours = {str(protocol): workload.prepared(run, cluster, protocol) for protocol in protocols}
            measured = run.compare(name, mpyc.subjects(workload, n) | ours)
            yield {
                "example": f"{name}.py",
                "parties": n,
                **{k.lower(): costs["wall_ms"] for k, costs in measured.items()},
            }
    yield mpyc.note


@table(
    sent="The steps are sent",
    parties="Parties",
    wall_ms="Time, ms",
    wall_yardsticks="Yardsticks",
    cpu_ms="Engine's CPU, ms",
)
def sessions(run: Run) -> Rows:
    """A Mul of one element and then a checked Open, in a live orlandi session."""
    n = run.parties or 3
    with online_cluster(run, n) as cluster, mul_then_open(run, cluster, run.scaled_count(500)) as subjects:
        for name, figures in run.compare("a live session", subjects).items():
            yield {"sent": name, "parties": n, **figures}


@table(cheaters="Cheaters", parties="Parties", count="Products", per_second="A second", cpu_us="CPU, µs")
def cheater(run: Run) -> Rows:
    """Products under dgkn, without and with a party that sends only wrong shares."""
    layer = workloads.layers(n := run.parties_for("dgkn"), run.scaled_count(200_000))
    with online_cluster(run, n) as cluster:
        yield {"parties": n, **run.repeat("honest parties", layer.prepared(run, cluster, "dgkn"))}
        # Party 1 cheats, because its shares are among those that an opening tries first.
        cluster.stop([(1, "engine")])
        arguments = "engine", "--dir", str(cluster.folders[1].path)
        with cluster.log(1, "engine").open("ab") as log:
            cluster.processes[1, "engine"] = spawn(*arguments, module=lying_engine.__name__, stdout=log, stderr=log)
        cluster.wait_until_ready()
        figures = run.repeat("one cheater", layer.prepared(run, cluster, "dgkn"))
        expect(figures["cheaters"].low == 1, "the cheater was not noticed.")
        yield {"parties": n, **figures}
