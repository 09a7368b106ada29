"""The `triples` suite: what a verified triple costs, and what that depends on."""

from dataclasses import asdict, replace
from functools import partial

from triplemint.bench.exports import export_costs
from triplemint.bench.harness import Rows, Run, table
from triplemint.bench.jobs import PHASE, Setup, job_row, measure_jobs
from triplemint.bench.operations import PaillierBatch
from triplemint.bench.tables import Figures
from triplemint.common.stock import ProtocolName
from triplemint.offline.paillier.scheme import Scheme
from triplemint.offline.plan import JobSpec
from triplemint.offline.registry import plan_job

_JOB = {"parties": "Parties", "produced": "Triples"}
_CPU = {"cpu_ms": "CPU, ms", "cpu_yardsticks": "Yardsticks"}
_COSTS = {**_CPU, "per_second": "A second", "sent_bytes": "Bytes to each peer", "worker_peak_mb": "Worker's peak, MB"}
_PHASES = {
    "key": "Generating the batch's key",
    "encrypt": "Encrypting α",
    "encode": "Encoding the polynomials",
    "multiply": "Cross products with each peer",
    "receive": "Receiving and checking peers' messages",
    "decrypt": "Decrypting",
    "evaluate": "Evaluating at the random points",
    "commit": "Making and adding commitments",
    "cut-and-choose": "Cut-and-choose",
    "test": "TripleTest (sacrifice)",
    "distil": "Distilling",
    "finish": "Finishing the items",
    "plan": "The node: planning the job",
    "node": "The node: relaying and storing",
    "other": "Everything else",
}


@table(kernel="Kernel", **_JOB, **_COSTS)
def kernels(run: Run) -> Rows:
    """An orlandi triple, by kernel."""
    return (job_row(run, kernel=kernel) for kernel in run.kernels())


@table(kind="Item", kernel="Kernel", parties="Parties", produced="Items", **_COSTS, node_us="Node, µs")
def lattice(run: Run) -> Rows:
    """An orlandi triple and a bit from the lattice generator."""
    return (job_row(run, generator="lattice", kind=kind) for kind in ("triple", "bit"))


@table(
    kernel="Kernel",
    parties="Parties",
    count="Triples",
    **_CPU,
    conversion_ms="of which the conversion, ms",
    sent_bytes="Bytes to each peer",
    engine_peak_mb="Engine's peak, MB",
)
def export(run: Run) -> Rows:
    """A triple exported to MP-SPDZ.

    The figures include making its four lattice triples, and the client that writes the files.
    """
    parties, count = run.parties_for("orlandi"), run.scaled_count(200_000)
    costs = run.repeat(f"exporting {count:,} triples", partial(export_costs, run, parties, count))
    yield {**costs, "kernel": run.kernel, "parties": parties, "count": count}


@table(phase="Phase", cpu_ms="CPU, ms", share="Share, %", alone_ms="The kernel alone, ms")
def phases(run: Run) -> Rows:
    """An orlandi triple's CPU, by phase.

    Where there are Paillier operations, the last column times the same ones in a bare loop.
    """
    costs = measure_jobs(run, setup := Setup.of(run))
    total, alone = costs["cpu_ms"], {} if setup.generator == "lattice" else _paillier_alone(run, setup, costs)
    spent = {key.removeprefix(PHASE): figure for key, figure in costs.items() if key.startswith(PHASE)}
    for key in filter(spent.__contains__, _PHASES | spent):
        share = round(100 * spent[key].median / total.median, 1)
        yield {"phase": _PHASES.get(key, key), "cpu_ms": spent[key], "share": share, "alone_ms": alone.get(key)}
    yield {"phase": "Total", "cpu_ms": total, "share": 100, "alone_ms": sum(ms.median for ms in alone.values()) or None}


def _paillier_alone(run: Run, setup: Setup, costs: Figures) -> Figures:
    batch = PaillierBatch(Scheme(kernel=run.kernel), run.size(64 if run.kernel == "gmpy2" else 512, 16))
    steps = {"encrypt": ("encrypt_crt", 1), "multiply": ("answer", setup.parties - 1), "decrypt": ("decrypt_crt", 1)}
    timed = run.compare("the kernel alone", batch.subjects(step for step, _ in steps.values()))
    return {
        key: timed[step]["cpu_ms"].scaled(times * costs["candidates"].median) for key, (step, times) in steps.items()
    }


@table(
    protocol="Protocol",
    parties="Parties",
    node_us="Node, µs",
    worker_us="Worker, µs",
    workers_fed="Workers that a node can feed",
    worker_mbit="Mbit/s that a busy worker sends",
)
def node(run: Run) -> Rows:
    """CPU for a triple at the node and at a worker.

    A node uses one core, so the number of workers that it can feed is a worker's CPU divided by its own.
    """
    yield job_row(run)


@table(
    protocol="Protocol",
    **_JOB,
    time="Growth in time",
    cpu="Growth in CPU",
    small_mb="Worker's peak before, MB",
    large_mb="after",
)
def tenfold(run: Run) -> Rows:
    """Ten times the triples.

    The smaller job is one batch of full size, because a worker's memory follows the size of its batch.
    """
    chosen: list[ProtocolName] = [run.protocol] if run.protocol else ["orlandi", "dgkn"]
    for protocol in chosen:
        n = run.parties_for(protocol, default=2)
        setup = Setup.of(run, protocol, parties=n)
        full_batch = (
            plan_job(JobSpec(count=10_000_000, protocol=protocol, generator=setup.generator), n).batch(0).outputs
        )
        setup = replace(setup, count=run.count or run.size(full_batch, 10))
        with setup.cluster(run) as cluster:
            jobs = setup, replace(setup, count=10 * setup.count)
            small, large = (run.repeat(str(job), partial(job.costs, cluster)) for job in jobs)
        time, cpu = (large[key].scaled(10 / small[key].median) for key in ("wall_ms", "cpu_ms"))
        peaks = {"small_mb": small["worker_peak_mb"].high, "large_mb": large["worker_peak_mb"].high}
        yield {**asdict(setup), **small, "time": time, "cpu": cpu, **peaks}


@table(**_JOB, **_COSTS)
def parties(run: Run) -> Rows:
    """An orlandi triple, by the number of parties."""
    return (job_row(run, parties=n, count=run.count or run.size(200, 10)) for n in run.size((2, 3, 5, 7), (2, 3)))


@table(**_JOB, candidates="Candidates a triple", **_COSTS)
def sizes(run: Run) -> Rows:
    """An orlandi triple in small batches."""
    with (setup := Setup.of(run)).cluster(run) as cluster:
        # In rising order, because a worker's peak memory never falls.
        for job in (replace(setup, count=count) for count in run.size((10, 100, 1000), (10, 50))):
            yield {**asdict(job), **run.repeat(str(job), partial(job.costs, cluster))}


@table(workers="Workers", **_JOB, **_COSTS)
def workers(run: Run) -> Rows:
    """An orlandi triple, by the number of workers.

    There are as many batches at once as the largest pool has workers. The rate can grow only while the machine has a
    core for each worker of each party.
    """
    pools, count = run.size((1, 2, 4), (1, 2)), run.count or run.size(100, 10)
    return (job_row(run, parties=run.parties or 2, count=count, workers=pool, jobs=max(pools)) for pool in pools)


@table(protocol="Protocol", **_JOB, **_COSTS, workers_fed="Workers that a node can feed")
def protocols(run: Run) -> Rows:
    """A triple of the other protocols."""
    yield job_row(run, "dgkn")
    yield job_row(run, "paillier")
