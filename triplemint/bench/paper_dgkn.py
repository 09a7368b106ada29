"""Table 1 of DGKN, on whole clusters: a node, an engine and a worker for each of up to 25 parties."""

from functools import partial

from triplemint.bench import published
from triplemint.bench.frame import Run
from triplemint.bench.jobs import job_costs, warm_up
from triplemint.bench.layers import wide_layer
from triplemint.bench.tables import Figure, Row, Table, line_through
from triplemint.common.protocols import require_fit
from triplemint.offline.dgkn.batch import MAX_PRSS_PARTIES, choose_generator
from triplemint.offline.dgkn.prss import streams_per_triple
from triplemint.offline.plan import JobSpec

# The paper's 1,000 products would take less time here than a computation takes to start. This is for all parties.
_PRODUCTS = 240_000
_PRSS_ELEMENTS = 20_000_000
# Not in the paper: the two generators cross about here.
_CLOSE_CALLS = (5, 6, 8)

Measured = dict[str, dict[str, Figure]]


def _sizes(run: Run, *more: int) -> list[int]:
    if run.parties:
        require_fit("dgkn", run.parties)
    return [run.parties] if run.parties else run.size(sorted([*published.DGKN_PARTIES, *more]), [4])


def _measure(run: Run, n: int) -> Measured:
    layer = wide_layer(n, run.count or run.size(_PRODUCTS // n, 1000))
    counts = {"hyper": layer.products}
    if n <= MAX_PRSS_PARTIES:
        counts["prss"] = min(layer.products, _PRSS_ELEMENTS // streams_per_triple(n))
    measured: Measured = {}
    engines = n in _sizes(run)
    with run.cluster(n, engines=engines) as cluster:
        warm_up(cluster, "dgkn")
        for generator, count in counts.items():
            job = partial(job_costs, cluster, count, protocol="dgkn", generator=generator)
            measured[generator] = run.repeat(f"{count:,} triples by {generator} among {n}", job)
        if engines:
            layer.stock(cluster, run.repeats, protocol="dgkn")
            wide_layer(n, 1).costs(cluster, protocol="bgw")
            for key, protocol in (("passive", "bgw"), ("active", "dgkn")):
                label = f"{layer.products:,} products under {protocol} among {n}"
                measured[key] = run.repeat(label, partial(layer.costs, cluster, protocol=protocol))
    return measured


def _row(n: int, measured: Measured, *keys: str) -> Row:
    row: Row = {"parties": n}
    for key in keys:
        row[f"{key}_paper_ms"] = published.DGKN_MS[key].get(n)
        for clock in ("wall", "cpu") if key in measured else ():
            row[f"{key}_{clock}_us"] = measured[key][f"{clock}_ms"].scaled(1000)
    return row


def _columns(**headings: str) -> dict[str, str]:
    parts = {"paper_ms": "{}: paper, ms", "wall_us": "here, µs", "cpu_us": "CPU, µs"}
    return {"parties": "Parties"} | {
        f"{key}_{part}": text.format(heading) for key, heading in headings.items() for part, text in parts.items()
    }


def _growth(measured: dict[int, Measured], key: str, subject: str) -> list[str]:
    cpu = {n: 1000 * figures[key]["cpu_ms"].median for n, figures in measured.items()}
    if len(cpu) < 3:
        return []
    slope, error = line_through(cpu)
    return [f"{subject} grows by {slope:.2g} µs of CPU a party, on a line to within {error:.0%} of the largest figure."]


def online(run: Run) -> Table:
    measured = {n: run.once(_measure, n) for n in _sizes(run)}
    rows = [
        _row(n, m, "passive", "active")
        | {"ratio": round(m["active"]["cpu_ms"].median / m["passive"]["cpu_ms"].median, 1)}
        for n, m in measured.items()
    ]
    columns = {**_columns(passive="Passive", active="Active"), "ratio": "Active ÷ passive, CPU"}
    notes = [published.DGKN_MACHINES, *_growth(measured, "passive", "bgw"), *_growth(measured, "active", "dgkn")]
    return Table("DGKN, Table 1: one product online", columns, rows, notes)


def triples(run: Run) -> Table:
    measured = {n: run.once(_measure, n) for n in _sizes(run, *_CLOSE_CALLS)}
    rows, losses = [], {}
    for n, figures in measured.items():
        cpu = {key: figures[key]["cpu_ms"].median for key in ("prss", "hyper") if key in figures}
        default = choose_generator(JobSpec(count=1, protocol="dgkn"), n)
        rows.append(_row(n, figures, "prss", "hyper") | {"cheaper": min(cpu, key=cpu.__getitem__), "default": default})
        losses[n] = cpu[default] / min(cpu.values()) - 1
    worst = max(losses, key=losses.__getitem__)
    verdict = "The default generator is the cheaper one at every size."
    if losses[worst]:
        verdict = f"The default generator is at its worst with {worst} parties: {losses[worst]:.0%} more CPU."
    columns = {**_columns(prss="PRSS", hyper="Hyper"), "cheaper": "Cheaper", "default": "Default"}
    notes = [published.DGKN_MACHINES, *_growth(measured, "hyper", "hyper"), verdict]
    return Table("DGKN, Table 1: one triple", columns, rows, notes)
