"""The `triples` suite: what a verified triple costs, and what that depends on."""

from functools import partial

from triplemint.bench.frame import Part, Run
from triplemint.bench.jobs import PHASE, job_costs, wait_for_workers, warm_up
from triplemint.bench.operations import Operations
from triplemint.bench.sizes import COUNTS, QUICK_SHARE
from triplemint.bench.tables import Figure, Row, Table, line_through
from triplemint.common.protocols import least_parties
from triplemint.common.stock import ProtocolName
from triplemint.offline.paillier import Scheme
from triplemint.offline.plan import JobSpec
from triplemint.offline.recipes import plan_job

_CPU = {"cpu_ms": "CPU, ms", "cpu_yardsticks": "Yardsticks"}
_COSTS = {**_CPU, "per_second": "A second", "sent_bytes": "Bytes to each peer", "worker_peak_mb": "Worker's peak, MB"}
_CANDIDATES = {"candidates": "Candidates a triple"}
_PHASES = {
    "key": "Making the batch's key",
    "encrypt": "Encrypting α",
    "multiply": "Answering each peer's α with a γ",
    "receive": "Checking and adding peers' ciphertexts",
    "decrypt": "Decrypting",
    "commit": "Committing to candidates",
    "cut-and-choose": "Cut-and-choose",
    "test": "TripleTest",
    "distil": "Distilling",
    "finish": "Fresh commitments, and the last checks",
    "plan": "The node: planning the job",
    "node": "The node: relaying and storing",
    "other": "All else",
}


def _parties(run: Run, protocol: ProtocolName) -> int:
    return max(run.parties or 3, least_parties(protocol))


def reference(run: Run, protocol: ProtocolName, kernel: str) -> dict[str, Figure]:
    """The job that the headline and the first tables share."""
    count = run.count or run.size(COUNTS[protocol], COUNTS[protocol] // QUICK_SHARE)
    with run.cluster(_parties(run, protocol), run.workers or 1, engines=False, kernel=kernel) as cluster:
        warm_up(cluster, protocol)
        label = f"{count:,} {protocol} triples" + ("" if protocol == "dgkn" else f" on {kernel}")
        return run.repeat(label, partial(job_costs, cluster, count, protocol=protocol))


def kernels(run: Run) -> Table:
    rows: list[Row] = [{"kernel": kernel, **run.once(reference, "orlandi", kernel)} for kernel in run.kernels()]
    title = f"A verified orlandi triple at one of {_parties(run, 'orlandi')} parties"
    return Table(title, {"kernel": "Kernel", "produced": "Job", **_COSTS}, rows)


def phases(run: Run) -> Table:
    costs = run.once(reference, "orlandi", run.kernel)
    bare = Operations(Scheme(kernel=run.kernel), run.size(64 if run.kernel == "gmpy2" else 512, 16))
    each = 1000 * costs["candidates"].median

    def alone() -> dict[str, float]:
        return {
            "encrypt": each * bare.seconds("encrypt_crt"),
            "multiply": each * bare.seconds("answer") * (_parties(run, "orlandi") - 1),
            "decrypt": each * bare.seconds("decrypt_crt"),
        }

    limits, total = run.repeat("the kernel alone", alone), costs["cpu_ms"]
    spent = {key.removeprefix(PHASE): figure for key, figure in costs.items() if key.startswith(PHASE)}
    rows: list[Row] = [
        {
            "phase": _PHASES.get(key, key),
            "cpu_ms": spent[key],
            "share": round(100 * spent[key].median / total.median, 1),
            "alone_ms": limits.get(key),
        }
        for key in _PHASES | spent
        if key in spent
    ]
    limit = sum(figure.median for figure in limits.values())
    rows.append({"phase": "In all", "cpu_ms": total, "share": 100, "alone_ms": limit})
    columns = {"phase": "Phase", "cpu_ms": "CPU, ms", "share": "Share, %", "alone_ms": "The kernel alone, ms"}
    note = (
        f"A triple takes {costs['candidates'].median:.2f} candidates. The kernel alone does their Paillier operations "
        f"in a bare loop, which comes to {limit / total.median:.0%} of the whole."
    )
    return Table(f"A triple's CPU by phase, on {run.kernel}", columns, rows, [note])


def _node_row(run: Run, protocol: ProtocolName) -> Row:
    costs, parties = run.once(reference, protocol, run.kernel), _parties(run, protocol)
    node, worker = costs["node_ms"], costs["worker_ms"].median
    return {
        **costs,
        "protocol": protocol,
        "parties": parties,
        "node_us": node.scaled(1000),
        "worker_us": costs["worker_ms"].scaled(1000),
        "worker_mbit": 8 * costs["sent_bytes"].median * (parties - 1) / worker / 1000,
        "workers_fed": round(worker / node.median, 1),
    }


def node(run: Run) -> Table:
    columns = {
        "protocol": "Protocol",
        "parties": "Parties",
        "node_us": "Node, µs",
        "worker_us": "Worker, µs",
        "workers_fed": "Workers that a node can feed",
        "worker_mbit": "Mbit/s that a busy worker sends",
    }
    note = "A node uses one core, so it can feed as many workers as a worker's CPU is times its own."
    return Table("CPU for a triple at the node and at a worker", columns, [_node_row(run, "orlandi")], [note])


def protocols(run: Run) -> Table:
    rows = [_node_row(run, protocol) for protocol in ("dgkn", "paillier")]
    columns = {"protocol": "Protocol", "parties": "Parties", "produced": "Job", **_COSTS}
    return Table("A triple of the other protocols", {**columns, "workers_fed": "Workers a node"}, rows)


def sizes(run: Run) -> Table:
    """In rising order, since a worker's peak memory never falls."""
    parties = _parties(run, "orlandi")
    with run.cluster(parties, engines=False) as cluster:
        warm_up(cluster)
        counts = run.size((10, 100, 1000), (10, 50))
        rows = [run.repeat(f"{count:,} triples", partial(job_costs, cluster, count)) for count in counts]
    columns = {"produced": "Batch", **_CANDIDATES, **_COSTS}
    return Table(f"Small batches, at one of {parties} parties", columns, rows)


def parties(run: Run) -> Table:
    count, rows, cpu = run.count or run.size(200, 10), list[Row](), {}
    for n in run.size((2, 3, 5, 7), (2, 3)):
        with run.cluster(n, engines=False) as cluster:
            warm_up(cluster)
            costs = run.repeat(f"{count:,} triples among {n}", partial(job_costs, cluster, count))
        rows.append({"parties": n, **costs, "peer_ms": costs["cpu_ms"].scaled(1 / (n - 1))})
        cpu[n] = costs["cpu_ms"].median
    slope, error = line_through(cpu)
    line = f", on a line to within {error:.0%} of the largest figure" if len(cpu) > 2 else ""
    note = f"Each further party adds {slope:.2f} ms{line}."
    columns = {"parties": "Parties", **_COSTS, "peer_ms": "CPU a peer, ms"}
    return Table(f"As parties are added, in jobs of {count:,}", columns, rows, [note])


def workers(run: Run) -> Table:
    counts, count, n = run.size((1, 2, 4), (1, 2)), run.count or run.size(100, 10), run.parties or 2
    rows: list[Row] = []
    with run.folders(n) as cluster:
        for pool in counts:
            cluster.start_all(pool, engines=False)
            wait_for_workers(cluster, pool)
            job_costs(cluster, 1, jobs=pool, kind="random")
            measure = partial(job_costs, cluster, count, jobs=max(counts))
            rows.append({"workers": pool, **run.repeat(f"{pool} workers for each party", measure)})
    note = "The rate can grow only while the machine has a core for each worker of each party."
    title = f"As workers are added, with {n} parties and {max(counts)} batches of {count:,} at once"
    return Table(title, {"workers": "Workers", **_COSTS}, rows, [note])


def tenfold(run: Run) -> Table:
    """The smaller job is one batch of full size, as a worker's memory follows the size of its batch."""
    rows: list[Row] = []
    chosen: list[ProtocolName] = [run.protocol] if run.protocol else ["orlandi", "dgkn"]
    for protocol in chosen:
        n = run.parties or least_parties(protocol)
        full = plan_job(JobSpec(count=10_000_000, protocol=protocol), n).batches[0].outputs
        count = run.count or run.size(full, 10)
        with run.cluster(n, engines=False) as cluster:
            warm_up(cluster, protocol)
            small, large = (
                run.repeat(f"{size:,} {protocol} triples", partial(job_costs, cluster, size, protocol=protocol))
                for size in (count, 10 * count)
            )
        rows.append(
            {
                "protocol": protocol,
                "parties": n,
                "produced": small["produced"],
                "time": large["wall_ms"].scaled(10 / small["wall_ms"].median),
                "cpu": large["cpu_ms"].scaled(10 / small["cpu_ms"].median),
                "small_mb": small["worker_peak_mb"].high,
                "large_mb": large["worker_peak_mb"].high,
            }
        )
    columns = {
        "protocol": "Protocol",
        "parties": "Parties",
        "produced": "Smaller job",
        "time": "Times the time",
        "cpu": "Times the CPU",
        "small_mb": "Worker's peak before, MB",
        "large_mb": "after",
    }
    return Table("Ten times the triples", columns, rows)


PARTS: dict[str, Part] = {
    "kernels": kernels,
    "phases": phases,
    "node": node,
    "tenfold": tenfold,
    "parties": parties,
    "sizes": sizes,
    "workers": workers,
    "protocols": protocols,
}
