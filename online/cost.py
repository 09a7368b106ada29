"""What a run of a program takes, worked out without running it."""

from collections import defaultdict
from dataclasses import dataclass
from typing import Any, NamedTuple

from triplemint.common.protocols import least_parties
from triplemint.common.stock import KINDS, Grade, Kind
from triplemint.online.backends import PROTOCOLS
from triplemint.online.backends.interface import Price
from triplemint.online.compiler.schedule import Schedule, total_size
from triplemint.online.footprint import run_memory
from triplemint.online.program import Program, Source


@dataclass(frozen=True)
class Cost:
    """`backlog` bounds the bytes that one honest party sends to another.

    `leakage` bounds the statistical distance that all `masked_openings` together give away: 2^−security each.
    `memory` is an upper estimate of the bytes that the run adds to each engine. The other figures are exact.
    """

    needs: dict[Kind, int]
    rounds: int
    check_rounds: int
    backlog: int
    masked_openings: int
    leakage: float
    memory: int

    def to_json(self) -> dict[str, Any]:
        return {
            "needs": dict(self.needs),
            "rounds": self.rounds,
            "check_rounds": self.check_rounds,
            "masked_openings": self.masked_openings,
            "leakage": self.leakage,
            "memory": self.memory,
        }


class LineCost(NamedTuple):
    file: str
    line: int
    needs: dict[Kind, int]


def cost(program: Program, grade: Grade) -> Cost:
    return schedule_cost(program.schedule(grade.security), grade, program.parties)


def schedule_cost(schedule: Schedule, grade: Grade, parties: int) -> Cost:
    price = _price(schedule, grade, parties)
    needs = dict.fromkeys(KINDS, 0)
    for _, kind, count in price.spending:
        needs[kind] += count
    openings = sum(total_size(layer.openings) for layer in schedule.layers)
    leakage = min(openings / 2**grade.security, 1)
    memory = run_memory(schedule, grade.protocol, max(parties, least_parties(grade.protocol)), needs, price.traffic)
    return Cost(needs, price.rounds, price.check_rounds, price.traffic, openings, leakage, memory)


def explain(program: Program, grade: Grade) -> list[LineCost]:
    """The source lines that spend stock, the costliest first. Together they need just what `cost` says.

    A program read from JSON has no lines: its rows give the program's name, and the numbers of its operations.
    """
    lines: dict[Source, dict[Kind, int]] = defaultdict(lambda: dict.fromkeys(KINDS, 0))
    for origin, kind, count in _price(program.schedule(grade.security), grade, program.parties).spending:
        if count:
            lines[program.sources[origin] if program.sources else Source(program.name, origin)][kind] += count
    rows = [LineCost(*source, needs) for source, needs in sorted(lines.items())]
    # A bit is made from a triple, and a random takes far less time than either.
    return sorted(rows, key=lambda row: (-row.needs["triple"] - row.needs["bit"], -row.needs["random"]))


def _price(schedule: Schedule, grade: Grade, parties: int) -> Price:
    """A program that was compiled for no cluster is priced for the smallest that can run it."""
    return PROTOCOLS[grade.protocol].price(schedule, max(parties, least_parties(grade.protocol)))
