"""The `wan` suite: the same work in turn on two clusters, one over loopback and one over shaped links."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import triplemint as tm
from triplemint.bench.frame import Part, Run
from triplemint.bench.jobs import job_costs, wait_for_workers, warm_up
from triplemint.bench.layers import Workload, wide_layer
from triplemint.bench.link import Links, shaped
from triplemint.bench.tables import Row, Table
from triplemint.bench.wires import PAYLOAD_SHARE
from triplemint.common.errors import TriplemintError
from triplemint.common.protocols import least_parties
from triplemint.common.stock import ProtocolName
from triplemint.local import LocalCluster

MBIT = 50
ROUND_TRIP_MS = 50
_COUNTS: dict[ProtocolName, int] = {"orlandi": 12_000, "dgkn": 1_000_000, "bgw": 200_000, "paillier": 5000}
_LAYERS: dict[ProtocolName, int] = {"orlandi": 2700, "dgkn": 180_000, "bgw": 180_000, "paillier": 4500}
_LINK = f"Each pair of parties has a link of {MBIT} Mbit/s each way, with a round trip of {ROUND_TRIP_MS} ms."


@tm.program
def _chain(p: tm.Tracer, steps: int) -> None:
    x, y = p.input("x", party=1), p.input("y", party=2)
    for _ in range(steps):
        x = x * y + 1
    p.output("sum", x)


@dataclass(frozen=True)
class _Comparison:
    jobs: list[Row]
    computations: list[Row]


def _settings(run: Run) -> list[tuple[ProtocolName, int]]:
    """With two parties, each has a core even on a small machine, so that waiting for the link shows the most."""
    if run.protocol or run.parties:
        protocol = run.protocol or "orlandi"
        return [(protocol, run.parties or max(3, least_parties(protocol)))]
    return run.size([("orlandi", 3), ("orlandi", 2), ("dgkn", 4), ("paillier", 3)], [("orlandi", 2)])


def _crews(run: Run, setting: tuple[ProtocolName, int]) -> list[int]:
    """Workers for each party. The whole suite also tries two where one waits the most."""
    whole = not (run.quick or run.protocol or run.parties or run.workers)
    return [1, 2] if whole and setting in (("orlandi", 2), ("dgkn", 4)) else [run.workers or 1]


def _compare(run: Run, protocol: ProtocolName, parties: int, workers: int) -> _Comparison:
    count, steps = run.count or run.size(_COUNTS[protocol], 30), run.size(20, 3)
    layer = wide_layer(parties, min(count * 9 // 10, _LAYERS[protocol]))
    chain = Workload(_chain.compile(parties, {"steps": steps}), {1: {"x": 1}, 2: {"y": 2}}, 2 ** (steps + 1) - 1, steps)
    comparison, setting = _Comparison([], []), {"protocol": protocol, "parties": parties}
    with run.cluster(parties, workers) as near, shaped(MBIT, ROUND_TRIP_MS) as links, run.folders(parties) as far:
        links.lay(far)
        far.start_all(workers)
        both = partial(_on_both, near, far, links)
        if protocol != "bgw":
            for cluster in (near, far):
                wait_for_workers(cluster, workers)
                warm_up(cluster, protocol)
            job = partial(job_costs, count=count, protocol=protocol)
            figures = run.repeat(f"{count:,} {protocol} triples, twice", partial(both, job))
            comparison.jobs.append(Row(setting) | {"count": count, "workers": workers, **figures})
        if workers != (run.workers or 1):
            return comparison
        for name, work in ((f"a layer of {layer.products:,} products", layer), (f"a chain of {steps}", chain)):
            for cluster in (near, far):
                work.stock(cluster, run.repeats, protocol=protocol)
            figures = run.repeat(f"{name}, twice", partial(both, partial(work.costs, protocol=protocol)))
            comparison.computations.append(Row(setting) | {"work": name, **figures})
    return comparison


def _on_both(
    near: LocalCluster, far: LocalCluster, links: Links, costs: Callable[[LocalCluster], dict[str, float]]
) -> dict[str, float]:
    loopback, before = costs(near), links.carried()
    link = costs(far)
    carried = (links.carried() - before) / (link["per_second"] * link["seconds"])
    if carried < link["sent_bytes"] / 2:
        raise TriplemintError(
            "the parties' traffic did not take the shaped links.", hint="please report this as a bug."
        )
    return {
        "loopback": loopback["per_second"],
        "link": link["per_second"],
        "percent": 100 * link["per_second"] / loopback["per_second"],
        "carried_bytes": carried,
        "ceiling": MBIT * 125_000 * PAYLOAD_SHARE / link["sent_bytes"],
        "loopback_ms": 1000 * loopback["seconds"],
        "link_ms": 1000 * link["seconds"],
        "rounds": link.get("rounds", 0),
    }


def link(run: Run) -> Table:
    with shaped(MBIT, ROUND_TRIP_MS) as links:
        measured = run.repeat("the link itself", partial(links.measure, run.size(2, 0.3)))
    rows: list[Row] = [
        {"what": "Round trip, ms", "set": ROUND_TRIP_MS, "measured": measured["round_trip_ms"]},
        {"what": "Payload of three connections, Mbit/s", "set": MBIT * PAYLOAD_SHARE, "measured": measured["mbit"]},
    ]
    note = f"TCP's and IP's headers take {1 - PAYLOAD_SHARE:.1%} of the {MBIT} Mbit/s."
    return Table("The shaped link", {"what": "Figure", "set": "Set", "measured": "Measured"}, rows, [note])


def jobs(run: Run) -> Table:
    cases = [(*setting, workers) for setting in _settings(run) for workers in _crews(run, setting)]
    rows = [row for case in cases for row in run.once(_compare, *case).jobs]
    columns = {
        "protocol": "Protocol",
        "parties": "Parties",
        "count": "Job",
        "workers": "Workers a party",
        "loopback": "Loopback",
        "link": "Link",
        "percent": "% of loopback",
        "ceiling": "What the link could carry",
        "carried_bytes": "Bytes a triple, with TLS",
    }
    return Table("Triples a second", columns, rows, [_LINK])


def computations(run: Run) -> Table:
    rows = [row for setting in _settings(run) for row in run.once(_compare, *setting, run.workers or 1).computations]
    columns = {"protocol": "Protocol", "parties": "Parties", "work": "Computation", "rounds": "Rounds"}
    columns |= {"loopback_ms": "Loopback, ms", "link_ms": "Link, ms"}
    return Table("Computations, from the parties' agreement to the result", columns, rows, [_LINK])


PARTS: dict[str, Part] = {"link": link, "jobs": jobs, "computations": computations}
