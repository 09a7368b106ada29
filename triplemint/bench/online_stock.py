"""The clusters that the `online` suite computes on, and their stock, which the parties really make."""

import contextlib
from collections.abc import Iterator, Sequence
from typing import Any

from triplemint.bench.frame import Run
from triplemint.bench.jobs import make
from triplemint.bench.layers import wide_layer
from triplemint.common.protocols import TRAITS, least_parties
from triplemint.common.stock import KINDS, Grade, ProtocolName
from triplemint.local import WEAK_POLICY, LocalCluster
from triplemint.offline.plan import INSECURE_KEY_BITS, OPTIONS
from triplemint.online.cost import cost
from triplemint.online.program import Program

TIMING = (
    "Our time runs from the parties' agreement to the result, and includes the reservation, the inputs, the checks and "
    "TLS. MPyC is passively secure, and its time has none of these. CPU is over all of a party's processes."
)
SHORT_KEYS = (
    f"To save time, stock for orlandi and paillier is made with insecure keys of {INSECURE_KEY_BITS} bits. The keys "
    "are gone once it is made, so it is spent exactly as any other."
)


def protocols(run: Run, parties: int) -> list[ProtocolName]:
    return [name for name in TRAITS if run.protocol in (None, name) and parties >= least_parties(name)]


def level(protocol: ProtocolName) -> dict[str, Any]:
    return {"protocol": protocol, "insecure": "key_bits" in OPTIONS.get(protocol, ())}


@contextlib.contextmanager
def warm_cluster(run: Run, parties: int) -> Iterator[LocalCluster]:
    """Its engines have computed once, so that no measurement pays for what a process does only the first time."""
    with run.cluster(parties, run.workers or 1, **WEAK_POLICY) as cluster:
        if parties >= least_parties("bgw"):
            wide_layer(parties, 10_000).costs(cluster, protocol="bgw")
        yield cluster


def supply(run: Run, cluster: LocalCluster, protocol: ProtocolName, programs: Sequence[Program]) -> None:
    """Make the stock for one run of each program, in one job a kind."""
    grade = level(protocol)
    keys = {"key_bits": INSECURE_KEY_BITS} if grade["insecure"] else {}
    needs = [cost(program, Grade(**grade)).needs for program in programs]
    for kind in KINDS:
        if count := sum(need[kind] for need in needs):
            run.say(f"{protocol}: making {count:,} {kind}s")
            make(cluster, count, kind=kind, **grade, **keys)
