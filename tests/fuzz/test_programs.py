"""A program that loads has a cost under every protocol, and runs. The same holds for a session's step."""

import json
import math
import random
from typing import get_args

from tests.fuzz.mutation import damaged_document, damaged_json, to_text
from tests.fuzz.programs import HUGE, Grown, edge_values
from tests.online.live.sessions import PLENTY, given, opening, step
from tests.online.test_program_format import everything
from triplemint.common.errors import ErrorInfo, InvalidInput, TriplemintError, from_info
from triplemint.common.stock import ProtocolName, StockSpec
from triplemint.online.compiler.stored_types import UNDEFINED_STORE, UndefinedStore
from triplemint.online.cost import cost, explain
from triplemint.online.engine.submission import read_submission
from triplemint.online.io.parse_input import DuplicateRows
from triplemint.online.live.messages import read_message, read_start
from triplemint.online.live.steps import Step, StepReader
from triplemint.online.program import Program
from triplemint.online.simulation import simulate_with_stores


def price_and_run(program, rng):
    for protocol in get_args(ProtocolName):
        json.dumps(cost(program, StockSpec(protocol=protocol)).to_json(), allow_nan=False)
    explain(program, StockSpec())
    assert Program.from_json(program.to_json(), program.parties).digest == program.digest

    schedule = program.schedule(40)
    wires = [*(wire for layer in schedule.layers for wire in layer), *(e.wire for e in schedule.inputs)]
    specs = [*program.inputs.values(), *program.loads.values(), *program.outputs.values()]
    lists = sum(math.prod(n or 1 for n in getattr(spec, "shape", ())) for spec in specs)
    if lists + sum(wire.size for wire in wires) < 10**6:
        inputs = {name: edge_values(rng, spec) for name, spec in program.inputs.items()}
        secrets = {name: edge_values(rng, spec) for name, spec in program.loads_as_inputs.items()}
        inputs |= {name: [] for name in program.collections if name not in inputs}
        try:
            json.dumps(simulate_with_stores(program, inputs, secrets=secrets).outputs, allow_nan=False)
        except UndefinedStore:
            assert UNDEFINED_STORE in [out.name for out in schedule.outputs]
        except DuplicateRows:
            assert any(operation["op"] == "lookup" for operation in program.to_json()["operations"])
        except InvalidInput as error:
            if not program.collections:
                raise AssertionError("the program loaded, and does not run") from error
    # Longer masks may leave too little room, which is a clean refusal.
    cost(program, StockSpec(security=rng.choice([1, 40, 128])))


def load_and_run(grown):
    price_and_run(Program.from_json(grown.document(), 2), grown.rng)


def test_grown_programs(sweep):
    sweep(40, Grown, load_and_run)


def test_grown_programs_of_huge_shapes(sweep):
    sweep(16, lambda rng: Grown(rng, HUGE), load_and_run)


def test_damaged_submissions(sweep):
    program, rng = everything.compile(), random.Random(0)
    inputs = {name: edge_values(rng, spec) for name, spec in program.inputs.items() if spec.party == 1}
    inputs["t"]["unused"] = [1]
    honest = {"program": program.to_json(), "inputs": inputs, "protocol": "orlandi", "security": 40, "timeout": 2.5}

    def make(rng):
        key = rng.choice(["program", "inputs", "inputs", "security", "timeout"])
        rest = to_text({name: value for name, value in honest.items() if name != key})
        return b'%s,"%s":%s}' % (rest[:-1].encode(), key.encode(), damaged_document(rng, honest[key]))

    def read(data):
        if (loaded := read_submission(data, 1, 2).program).digest != program.digest:
            price_and_run(loaded, rng)

    sweep(30, make, read)


STEPS = [
    given("x", 1, 3, "-4", dtype={"type": "int", "bits": 8}),
    step("input", "y", party=2, size=2, dtype={"type": "fixed", "bits": 8, "fraction_bits": 2}),
    step("random_bits", "b", size=2),
    step("mul", "z", "x", [0.5, 2]),
    step("where", "w", "b", "x", 1),
    step("view", "v", "y", offset=0, shape=[2, 2], strides=[0, 1]),
    step("top_k", "t", "x", k=1),
    step(
        "run",
        "r",
        operations=[
            {"op": "value", "name": "x"},
            {"op": "input", "name": "i", "party": 1, "shape": [], "dtype": {"type": "bit"}},
        ],
        values={"i": 1},
        keep=[1],
        free=["w"],
    ),
    opening("x", "y", 3, to=[1]),
    {"op": "reserve", "reserve": {"triple": 5}},
    {"op": "free", "args": ["z"]},
    {"op": "end"},
]


def test_session_steps(sweep):
    def make(rng):
        position = rng.randrange(len(STEPS))
        return position, damaged_json(rng, STEPS[position])

    def read(given):
        position, text = given
        reader = StepReader(1, 2, StockSpec())
        reader.balance = dict(PLENTY)
        assert all(isinstance(reader.read(json.dumps(earlier)), Step) for earlier in STEPS[:position])
        # The reader returns a refusal as a response, and never raises it.
        try:
            answer = reader.read(text)
        except TriplemintError as error:
            raise AssertionError from error
        if not isinstance(answer, Step):
            raise from_info(ErrorInfo(**json.loads(json.dumps(answer, allow_nan=False))["error"]))

    sweep(80, make, read, TriplemintError)


def test_session_starts(sweep):
    honest = {"op": "start", "protocol": "dgkn", "security": 40, "reserve": {"bit": 1}, "timeout": 1.5, "token": "t"}
    sweep(500, lambda rng: damaged_json(rng, honest), lambda text: read_start(read_message(text)))
