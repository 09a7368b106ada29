"""The `wan` suite: the same work on two clusters in turn, one over loopback and one over slow links."""

from dataclasses import asdict
from functools import partial

from triplemint.bench import workloads
from triplemint.bench.harness import Measure, Rows, Run, expect, table
from triplemint.bench.jobs import Setup
from triplemint.bench.link import PAYLOAD_SHARE, Links
from triplemint.bench.tables import Figures
from triplemint.bench.usage import Costs
from triplemint.bench.workloads import online_cluster
from triplemint.common.stock import ProtocolName
from triplemint.offline.plan import JobSpec
from triplemint.offline.registry import resolve_defaults

_MBIT = 50
_ROUND_TRIP_MS = 50
_NOTE = f"Each pair of parties has a link of {_MBIT} Mbit/s each way, with a round trip of {_ROUND_TRIP_MS} ms."
_TRIPLES: dict[ProtocolName, int] = {"orlandi": 12_000, "dgkn": 1_000_000, "paillier": 5000}
_PRODUCTS: dict[ProtocolName, int] = {"orlandi": 2700, "dgkn": 180_000, "bgw": 180_000, "paillier": 4500}


def _clusters(run: Run) -> list[tuple[ProtocolName, int]]:
    """Return protocols and numbers of parties. Two parties have a core each, so their waiting shows the most."""
    if run.protocol or run.parties or run.generator:
        return [(run.protocol or "orlandi", run.parties_for(run.protocol or "orlandi"))]
    return run.size([("orlandi", 3), ("orlandi", 2), ("dgkn", 4), ("paillier", 3)], [("orlandi", 2)])


def _compare(
    run: Run, label: str, links: Links, over_loopback: Measure, over_links: Measure
) -> tuple[Figures, Figures]:
    def counting_bytes() -> Costs:
        before, costs = links.carried(), over_links()
        carried = (links.carried() - before) / costs["count"]
        expect(carried >= costs["sent_bytes"] / 2, "the parties' traffic did not go through the slow links.")
        return costs | {"carried_bytes": carried, "ceiling": links.bytes_per_second / costs["sent_bytes"]}

    measured = run.compare(label, {"loopback": over_loopback, "link": counting_bytes}, "loopback")
    return measured["loopback"], measured["link"]


@table(what="Figure", set="Set", measured="Measured")
def link(run: Run) -> Rows:
    """The simulated link.

    The payload is the link's rate less the headers of TCP and IP.
    """
    with Links(_MBIT, _ROUND_TRIP_MS) as links:
        measured = run.repeat("the link itself", partial(links.calibrate, run.size(2, 0.3)))
    yield {"what": "Round trip, ms", "set": _ROUND_TRIP_MS, "measured": measured["round_trip_ms"]}
    yield {"what": "Payload of three connections, Mbit/s", "set": _MBIT * PAYLOAD_SHARE, "measured": measured["mbit"]}


@table(
    protocol="Protocol",
    generator="Generator",
    parties="Parties",
    count="Triples",
    workers="Workers a party",
    loopback="Loopback",
    link="Link",
    percent="% of loopback",
    ceiling="The link's capacity",
    carried_bytes="Bytes a triple, with TLS",
)
def jobs(run: Run) -> Rows:
    """Triples a second on a slow link."""
    for protocol, n in (pair for pair in _clusters(run) if pair[0] in _TRIPLES):
        # The whole suite also tries a second worker where one waits the most.
        also_two = (protocol, n) in (("orlandi", 2), ("dgkn", 4)) and not (
            run.quick or run.protocol or run.parties or run.generator
        )
        for workers in [run.workers] if run.workers else [1, 2] if also_two else [1]:
            setup = Setup.of(
                run, protocol, parties=n, count=run.count or run.size(_TRIPLES[protocol], 30), workers=workers
            )
            with Links(_MBIT, _ROUND_TRIP_MS) as links, setup.cluster(run) as near, setup.cluster(run, links) as far:
                fast, slow = _compare(run, str(setup), links, partial(setup.costs, near), partial(setup.costs, far))
            rates = {"loopback": fast["per_second"], "link": slow["per_second"], "percent": slow["speedup"].scaled(100)}
            job = resolve_defaults(JobSpec(count=setup.count, protocol=protocol, generator=setup.generator), n)
            yield {**slow, **asdict(setup), **rates, "generator": job.generator}
    yield _NOTE


@table(
    protocol="Protocol",
    parties="Parties",
    work="Computation",
    rounds="Rounds",
    loopback_ms="Loopback, ms",
    link_ms="Link, ms",
)
def computations(run: Run) -> Rows:
    """Computations on a slow link, from the parties' agreement to the result."""
    for protocol, n in _clusters(run):
        layer = workloads.layers(n, min(run.scaled_count(_PRODUCTS[protocol]), _PRODUCTS[protocol]))
        chain = workloads.chain(n, run.size(20, 3))
        with (
            Links(_MBIT, _ROUND_TRIP_MS) as links,
            online_cluster(run, n) as near,
            online_cluster(run, n, links) as far,
        ):
            for shape, workload in (("layer", layer), ("chain", chain)):
                work = f"a {shape} of {workload.operations:,} products"
                fast, slow = _compare(run, work, links, *(workload.prepared(run, at, protocol) for at in (near, far)))
                times = {"loopback_ms": fast["seconds"].scaled(1000), "link_ms": slow["seconds"].scaled(1000)}
                yield {"protocol": protocol, "parties": n, "work": work, **slow, **times}
    yield _NOTE
