"""The cost of running a program, computed without running it."""

from collections import defaultdict
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

from triplemint.common.protocols import min_parties
from triplemint.common.stock import KINDS, Kind, StockSpec
from triplemint.online.audit.replay import size_bound
from triplemint.online.audit.transcript import PROTOCOL
from triplemint.online.backends import PROTOCOLS
from triplemint.online.backends.interface import CostEstimate
from triplemint.online.compiler.schedule import Schedule, total_size
from triplemint.online.memory_estimate import run_memory
from triplemint.online.program import Program, Source


@dataclass(frozen=True)
class Cost:
    """The stock, rounds, traffic, leakage and memory of one run.

    `backlog` bounds the bytes that one honest party sends to another. `leakage` bounds the statistical distance that
    all `masked_openings` and range checks of wide masks leak together, at 2^−security each. `memory` is an upper
    estimate of the bytes that the run adds to each engine, and `transcript_bytes` one of a transcript's size, if the
    protocol has them. The other figures are exact.
    """

    needs: dict[Kind, int]
    rounds: int
    check_rounds: int
    backlog: int
    masked_openings: int
    leakage: float
    memory: int
    transcript_bytes: int | None = None

    def to_json(self) -> dict[str, Any]:
        return {
            "needs": dict(self.needs),
            "rounds": self.rounds,
            "check_rounds": self.check_rounds,
            "masked_openings": self.masked_openings,
            "leakage": self.leakage,
            "memory": self.memory,
            "transcript_bytes": self.transcript_bytes,
        }


class LineCost(NamedTuple):
    file: str
    line: int
    needs: dict[Kind, int]


def cost(program: Program, spec: StockSpec) -> Cost:
    total = schedule_cost(program.schedule(spec.security), spec, program.parties)
    return replace(total, transcript_bytes=size_bound(program, spec.security)) if spec.protocol == PROTOCOL else total


def schedule_cost(schedule: Schedule, spec: StockSpec, parties: int) -> Cost:
    schedule = PROTOCOLS[spec.protocol].schedule(schedule)
    estimate = _estimate(schedule, spec, parties)
    needs = estimate.needs
    openings = sum(total_size(layer.openings) for layer in schedule.layers)
    leakage = min((openings + estimate.mask_checks) / 2**spec.security, 1)
    memory = run_memory(schedule, spec.protocol, max(parties, min_parties(spec.protocol)), needs, estimate.traffic)
    return Cost(needs, estimate.rounds, estimate.check_rounds, estimate.traffic, openings, leakage, memory)


def explain(program: Program, spec: StockSpec) -> list[LineCost]:
    """Return the source lines that use stock, costliest first. Their needs add up to those of `cost`.

    A program read from JSON has no lines, so its rows give the program's name and the numbers of its operations.
    """
    lines: dict[Source, dict[Kind, int]] = defaultdict(lambda: dict.fromkeys(KINDS, 0))
    schedule = PROTOCOLS[spec.protocol].schedule(program.schedule(spec.security))
    for origin, kind, count in _estimate(schedule, spec, program.parties).spending:
        if count:
            lines[program.source(origin)][kind] += count
    rows = [LineCost(*source, needs) for source, needs in sorted(lines.items())]
    # A bit is made from a triple, and a random takes far less time than either.
    return sorted(rows, key=lambda row: (-row.needs["triple"] - row.needs["bit"], -row.needs["random"]))


def _estimate(schedule: Schedule, spec: StockSpec, parties: int) -> CostEstimate:
    """Ask the back end. A program that was compiled for no cluster is priced for the smallest that can run it."""
    return PROTOCOLS[spec.protocol].price(schedule, max(parties, min_parties(spec.protocol)))
