"""Running a program in the clear, on one machine, with all parties' inputs."""

from collections.abc import Callable, Coroutine, Mapping
from typing import Any, TypeVar

from triplemint.common import stock
from triplemint.common.errors import InvalidInput
from triplemint.common.stock import Grade
from triplemint.online.backends.clear import Clear
from triplemint.online.interpreter import evaluate
from triplemint.online.program import Program
from triplemint.online.tracing import ProgramFunction
from triplemint.online.values import outputs_from_json, outputs_to_json, read_inputs

T = TypeVar("T")


def simulate(program: Program, inputs: Mapping[str, object], grade: Grade | None = None) -> dict[str, Any]:
    """Every output as JSON, private ones too. They equal a real run's, unless the program draws random values."""
    schedule = program.schedule((grade or Grade()).security)
    entered = read_inputs(program, None, inputs).entered
    return outputs_to_json(program, _finish(evaluate(schedule, Clear(schedule), entered, _at_once)))


def simulate_in_python(
    program: ProgramFunction | Program,
    inputs: Mapping[str, object] | None = None,
    *,
    params: Mapping[str, object] | None = None,
    parties: int | None = None,
    **level: Any,
) -> dict[str, Any]:
    """Run a program in the clear, with all parties' inputs. Every output is given as `Party.run` would give it."""
    if isinstance(program, ProgramFunction):
        program = program.compile(parties, params)
    elif not isinstance(program, Program):
        raise InvalidInput("tm.simulate takes a program.", hint="write @tm.program above the function.")
    elif params or parties not in (None, program.parties):
        raise InvalidInput("this program is already compiled.", hint="pass params and parties to its compile().")
    return outputs_from_json(program, simulate(program, {} if inputs is None else inputs, stock.grade(**level)))


async def _at_once(elements: int, work: Callable[[], T]) -> T:
    return work()


def _finish(coroutine: Coroutine[Any, Any, T]) -> T:
    """Run a coroutine that waits for nothing. This needs no event loop, so it also works in a notebook's."""
    try:
        while True:
            coroutine.send(None)
    except StopIteration as end:
        result: T = end.value
        return result
