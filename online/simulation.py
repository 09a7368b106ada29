"""Running a program in the clear, on one machine, with all parties' inputs."""

from collections.abc import Callable, Coroutine, Mapping, MutableMapping
from typing import Any, NamedTuple, TypeVar

from triplemint.common import stock
from triplemint.common.errors import Conflict, InvalidInput
from triplemint.common.field import Vector, vector
from triplemint.common.stock import Grade
from triplemint.online.backends.clear import Clear
from triplemint.online.backends.interface import Packed
from triplemint.online.collections.planning import simulated_secrets
from triplemint.online.compiler.inputs import Input
from triplemint.online.document import quoted
from triplemint.online.elements import read_array
from triplemint.online.interpreter import Memory, evaluate
from triplemint.online.program import Program
from triplemint.online.tracing import ProgramFunction
from triplemint.online.values import arrays_from_json, arrays_to_json, outputs_from_json, outputs_to_json, read_inputs

T = TypeVar("T")

# Entering this many bits takes about 100 MB, and longer than it takes to compile most programs again.
_LONG_RANGE_PROOFS = 1 << 20


class Rehearsal(NamedTuple):
    """Every output as JSON, private ones too, and likewise what the program stores."""

    outputs: dict[str, Any]
    stored: dict[str, Any]


def simulate(program: Program, inputs: Mapping[str, object], grade: Grade | None = None) -> dict[str, Any]:
    """Every output as JSON, private ones too. They equal a real run's, unless the program draws random values."""
    return rehearse(program, inputs, grade).outputs


def rehearse(
    program: Program,
    inputs: Mapping[str, object],
    grade: Grade | None = None,
    secrets: Mapping[str, object] | None = None,
) -> Rehearsal:
    """A loaded secret's value is taken from `inputs`, unless an input has that name; or else from `secrets`."""
    security = (grade or Grade()).security
    program = _without_long_range_proofs(program, security)
    schedule = program.schedule(security)
    known = dict(secrets or {})
    if isinstance(inputs, Mapping):
        for collection in program.collections.values():
            known |= simulated_secrets(program, collection, inputs)
        loads = inputs.keys() & ({*program.loads, *program.collections} - program.inputs.keys())
        known |= {name: inputs[name] for name in loads}
        inputs = {name: value for name, value in inputs.items() if name not in loads}
    entered = read_inputs(program, None, inputs).entered
    # The values as they were given can take more memory than the whole computation.
    del inputs
    memory = Memory({name: _loaded(program, spec, known) for name, spec in program.loads_as_inputs.items()})
    values = without_loop(evaluate(schedule, Clear(schedule), entered, at_once, memory))
    stored = {name: Vector.from_bytes(data) for name, data in memory.kept.items()}
    return Rehearsal(outputs_to_json(program, values), arrays_to_json(program.stores, stored))


def _without_long_range_proofs(program: Program, security: int) -> Program:
    """An input with a range proof is entered bit by bit. A simulation checks ranges in the clear, and needs no bits."""
    if sum(entry.wire.size for entry in program.schedule(security).entries if entry.conditions) < _LONG_RANGE_PROOFS:
        return program
    document = program.to_json()
    for operation in document["operations"]:
        if operation["op"] in ("input", "table"):
            operation["trusted_range"] = True
    return Program.from_json(document, program.parties)


def _loaded(program: Program, spec: Input, known: Mapping[str, object]) -> Packed:
    if spec.name not in known:
        name = quoted(spec.name)
        hint = f"pass --input {spec.name}=VALUE, or from Python secrets={{{name}: …}}."
        if spec.name in program.inputs:
            hint = f"an input has the same name: rename it, or from Python pass secrets={{{name}: …}}."
        raise InvalidInput(f"the program loads the secret {name}, and a simulation needs its value.", hint=hint)
    return Packed(vector(read_array(spec, known[spec.name])).to_bytes())


def simulate_in_python(
    program: ProgramFunction | Program,
    inputs: Mapping[str, object] | None = None,
    *,
    params: Mapping[str, object] | None = None,
    parties: int | None = None,
    secrets: MutableMapping[str, Any] | None = None,
    **level: Any,
) -> dict[str, Any]:
    """Run a program in the clear, with all parties' inputs. Every output is given as `Party.run` would give it.

    `secrets` stands for the parties' stores: the program loads from it, and what it stores is put there.
    """
    if isinstance(program, ProgramFunction):
        program = program.compile(parties, params)
    elif not isinstance(program, Program):
        raise InvalidInput("tm.simulate takes a program.", hint="write @tm.program above the function.")
    elif params or parties not in (None, program.parties):
        raise InvalidInput("this program is already compiled.", hint="pass params and parties to its compile().")
    if secrets is not None and not isinstance(secrets, MutableMapping):
        raise InvalidInput("the secrets must be given by name.", hint='write secrets={"total": …}.')
    for name in sorted((program.stores.keys() & (secrets or {})) - program.loads.keys() - program.replaces):
        raise Conflict(
            f"the program would overwrite the secret {quoted(name)} without loading it.",
            hint=f"store under another name; or, to overwrite it, write p.store({quoted(name)}, …, replace=True).",
        )
    outputs, stored = rehearse(program, {} if inputs is None else inputs, stock.grade(**level), secrets)
    if secrets is not None:
        secrets.update(arrays_from_json(program.stores, stored))
    return outputs_from_json(program, outputs)


async def at_once(elements: int, work: Callable[[], T]) -> T:
    return work()


def without_loop(coroutine: Coroutine[Any, Any, T]) -> T:
    """Run a coroutine that waits for nothing. This needs no event loop, so it also works in a notebook's."""
    try:
        while True:
            coroutine.send(None)
    except StopIteration as end:
        result: T = end.value
        return result
