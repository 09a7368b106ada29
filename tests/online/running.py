"""Running programs among parties in one process, on a dealer's stock."""

import itertools
import json
from fractions import Fraction
from functools import cache, partial

import numpy as np

import triplemint as tm
from tests.dealers import deal_stock, signer
from tests.parties import run_parties
from triplemint.common.protocols import item_bytes
from triplemint.common.stock import KINDS, StockSpec
from triplemint.online.cost import cost
from triplemint.online.interpreter import run_schedule
from triplemint.online.program import Program
from triplemint.online.values import inputs_to_json, outputs_from_json, outputs_to_json, read_inputs

DEALT = 1009


@cache
def dealt(parties, kind, protocol="orlandi"):
    return deal_stock(protocol, parties, kind, DEALT)


class CyclingStock:
    """Dealing is slow, so the same items go round. That would leak secrets, but changes no result."""

    def __init__(self, parties, party, protocol="orlandi"):
        self.parties, self.party, self.protocol = parties, party, protocol
        self.taken = dict.fromkeys(KINDS, 0)

    async def take(self, kind, count):
        start = self.taken[kind] % DEALT
        self.taken[kind] += count
        items = dealt(self.parties, kind, self.protocol)[self.party] * ((start + count) // DEALT + 1)
        width = item_bytes(self.protocol, kind)
        return items[start * width : (start + count) * width]


def through_json(value):
    return json.loads(json.dumps(value))


async def execute(program, spec, session, stock, inputs, signer=None, storage=None):
    """Run one party's side of a program, without an engine."""
    schedule, finish = program.schedule(spec.security), partial(outputs_to_json, program)
    return await run_schedule(schedule, spec, session, stock, inputs.encoded, signer, storage, finish)


def protocol_for(program, inputs, spec=None, signer=signer):
    """One party's side, with the program and the inputs sent as a client sends them."""
    received = Program.from_json(through_json(program.to_json()), program.parties)
    spec = spec or StockSpec()

    async def protocol(session):
        own = {name: value for name, value in inputs.items() if program.inputs[name].party == session.party}
        given = read_inputs(received, session.party, through_json(inputs_to_json(program, session.party, own)))
        session.channel.backlog = cost(received, spec).backlog
        stock = CyclingStock(program.parties, session.party, spec.protocol)
        return await execute(received, spec, session, stock, given, signer(session.party))

    return protocol


async def attempt(function, inputs, parties=3, cheats=None):
    return await run_parties(parties, protocol_for(function.compile(parties), inputs), cheats)


async def run_each(function, inputs, parties=2, spec=None):
    """Every party's outputs of an honest run, which must take exactly what `cost` says."""
    program = function.compile(parties)
    expected = cost(program, spec or StockSpec())
    outcomes = await run_parties(parties, protocol_for(program, inputs, spec))
    for outcome in outcomes.values():
        if isinstance(outcome, BaseException):
            raise outcome
        assert outcome.used == expected.needs
        assert (outcome.rounds, outcome.check_rounds) == (expected.rounds, expected.check_rounds)
    return {party: outputs_from_json(program, through_json(outcome.outputs)) for party, outcome in outcomes.items()}


async def run(function, inputs, parties=2, spec=None):
    first, *others = (await run_each(function, inputs, parties, spec)).values()
    assert all(other == first for other in others)
    return first


async def run_and_simulate(function, inputs, parties=2, spec=None):
    """The outputs of a real run, which the simulator must give too."""
    outputs = await run(function, inputs, parties, spec)
    assert tm.simulate(function, inputs, parties=parties, **(spec or StockSpec()).model_dump()) == outputs
    return outputs


def program_of(formula, *operands, trusted=True):
    """A program that outputs `formula` of inputs given as (dtype, values); and those inputs."""
    arrays = [np.array(values, dtype=object) for _, values in operands]

    @tm.program
    def applied(p):
        shapes = [(dtype, array.shape) for (dtype, _), array in zip(operands, arrays, strict=True)]
        secrets = [p.input(f"x{k}", 1 + k % 2, shape, dtype, trusted) for k, (dtype, shape) in enumerate(shapes)]
        p.output("result", formula(*secrets))

    return applied, {f"x{k}": array for k, array in enumerate(arrays)}


def simulated(formula, *operands, **level):
    return tm.simulate(*program_of(formula, *operands), **level)["result"]


async def computed(formula, *operands, trusted=True):
    return (await run_and_simulate(*program_of(formula, *operands, trusted=trusted)))["result"]


def samples(dtype, count, rng):
    """Exact values of a type: its ends, those around zero, and then some of every magnitude."""
    edges = [dtype.low, dtype.high, 0, -1, 1, dtype.low + 1, 2, -2]
    spread = (rng.randint(dtype.low, dtype.high) >> rng.choice([0, rng.randrange(dtype.bits)]) for _ in range(count))
    powers = (rng.choice([1, -1]) * (1 << rng.randrange(dtype.bits)) + rng.randint(-1, 1) for _ in range(count // 4))
    mixed = [*spread, *powers]
    rng.shuffle(mixed)
    values = [value for value in (*edges, *mixed) if dtype.low <= value <= dtype.high][:count]
    return [Fraction(value, 1 << dtype.fraction_bits) for value in values] if isinstance(dtype, tm.Fixed) else values


def pairs(left, right, count, rng):
    """Two lists that pair the ends and zeros of one type with those of the other, and then values at random."""
    a, b = samples(left, count, rng), samples(right, count, rng)
    chosen = [*itertools.product(a[:4], b[:4]), *zip(a[4:], rng.sample(b, count), strict=False)][:count]
    return [x for x, _ in chosen], [y for _, y in chosen]
