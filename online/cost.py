"""What a run of a program takes, exactly, worked out without running it."""

from dataclasses import dataclass
from typing import Any

from triplemint.common.stock import KINDS, Grade, Kind
from triplemint.online.backends import PROTOCOLS
from triplemint.online.program import Program


@dataclass(frozen=True)
class Cost:
    """`backlog` bounds the bytes that one honest party sends to another."""

    needs: dict[Kind, int]
    rounds: int
    check_rounds: int
    backlog: int

    def to_json(self) -> dict[str, Any]:
        return {"needs": dict(self.needs), "rounds": self.rounds, "check_rounds": self.check_rounds}


def cost(program: Program, grade: Grade) -> Cost:
    price = PROTOCOLS[grade.protocol].price(program.schedule(grade.security))
    needs = dict.fromkeys(KINDS, 0)
    for _, kind, count in price.spending:
        needs[kind] += count
    return Cost(needs, price.rounds, price.check_rounds, price.traffic)
