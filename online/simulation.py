"""Run a program in the clear, on one machine, with all parties' inputs."""

from collections.abc import Mapping, MutableMapping
from typing import Any, NamedTuple

from triplemint.common import stock
from triplemint.common.algebra.field import Vector, vector
from triplemint.common.errors import Conflict, InvalidInput, quoted
from triplemint.common.party.names import Parties, count_and_names
from triplemint.common.stock import StockSpec
from triplemint.online.backends import PROTOCOLS
from triplemint.online.backends.cleartext import Cleartext
from triplemint.online.backends.interface import PackedShares
from triplemint.online.collection_estimate import simulated_secrets
from triplemint.online.frontend.program_function import ProgramFunction
from triplemint.online.interpreter import InMemoryStorage, evaluate_locally
from triplemint.online.io.parse_input import read_array
from triplemint.online.io.specs import Input
from triplemint.online.program import Program
from triplemint.online.values import arrays_from_json, arrays_to_json, outputs_from_json, outputs_to_json, read_inputs

# Encoding this many input bits takes about 100 MB, and longer than it takes to compile most programs again.
_LONG_RANGE_PROOFS = 1 << 20


class SimulationResult(NamedTuple):
    """All outputs, including private ones, and all stored secrets, as JSON."""

    outputs: dict[str, Any]
    stored: dict[str, Any]


def simulate(program: Program, inputs: Mapping[str, object], spec: StockSpec | None = None) -> dict[str, Any]:
    """Return all outputs as JSON. They equal those of a real run, unless the program draws random values."""
    return simulate_with_stores(program, inputs, spec).outputs


def simulate_with_stores(
    program: Program,
    inputs: Mapping[str, object],
    spec: StockSpec | None = None,
    secrets: Mapping[str, object] | None = None,
) -> SimulationResult:
    """Simulate a program. A loaded secret comes from `inputs` if no input has its name, or else from `secrets`."""
    spec = spec or StockSpec()
    program = _without_long_range_proofs(program, spec.security)
    schedule = PROTOCOLS[spec.protocol].schedule(program.schedule(spec.security))
    known = dict(secrets or {})
    if isinstance(inputs, Mapping):
        for collection in program.collections.values():
            known |= simulated_secrets(program, collection, inputs)
        loads = inputs.keys() & ({*program.loads, *program.collections} - program.inputs.keys())
        known |= {name: inputs[name] for name in loads}
        inputs = {name: value for name, value in inputs.items() if name not in loads}
    encoded = read_inputs(program, None, inputs).encoded
    # The values as they were given can take more memory than the whole computation.
    del inputs
    memory = InMemoryStorage({name: _loaded(program, load, known) for name, load in program.loads_as_inputs.items()})
    values = evaluate_locally(schedule, Cleartext(), encoded, memory)
    stored = {name: Vector.from_bytes(data) for name, data in memory.kept.items()}
    return SimulationResult(outputs_to_json(program, values), arrays_to_json(program.stores, stored))


def _without_long_range_proofs(program: Program, security: int) -> Program:
    """Drop large range proofs. They encode inputs bit by bit, and a simulation checks ranges in the clear anyway."""
    if sum(entry.wire.size for entry in program.schedule(security).inputs if entry.range_proof) < _LONG_RANGE_PROOFS:
        return program
    document = program.to_json()
    for operation in document["operations"]:
        if operation["op"] in ("input", "table"):
            operation["trusted_range"] = True
    return Program.from_json(document, program.parties)


def _loaded(program: Program, loaded: Input, known: Mapping[str, object]) -> PackedShares:
    if loaded.name not in known:
        name = quoted(loaded.name)
        hint = f"pass --input {loaded.name}=VALUE, or from Python secrets={{{name}: …}}."
        if loaded.name in program.inputs:
            hint = f"an input has the same name: rename it, or from Python pass secrets={{{name}: …}}."
        raise InvalidInput(f"the program loads the secret {name}, and a simulation needs its value.", hint=hint)
    return PackedShares(vector(read_array(loaded, known[loaded.name])).to_bytes())


def simulate_in_python(
    program: ProgramFunction | Program,
    inputs: Mapping[str, object] | None = None,
    *,
    params: Mapping[str, object] | None = None,
    parties: Parties | None = None,
    secrets: MutableMapping[str, Any] | None = None,
    **level: Any,
) -> dict[str, Any]:
    """Run a program in the clear, with all parties' inputs. Return every output as `Party.run` would.

    `secrets` stands for the parties' stored secrets: the program loads from it and stores to it.
    """
    if isinstance(program, ProgramFunction):
        program = program.compile(parties, params)
    elif not isinstance(program, Program):
        raise InvalidInput("tm.simulate takes a program.", hint="write @tm.program above the function.")
    elif params or (parties is not None and count_and_names(parties)[0] != program.parties):
        raise InvalidInput("this program is already compiled.", hint="pass params and parties to its compile().")
    elif parties is not None and (names := count_and_names(parties)[1]):
        program.require_party_names(names)
    if secrets is not None and not isinstance(secrets, MutableMapping):
        raise InvalidInput("the secrets must be given by name.", hint='write secrets={"total": …}.')
    for name in sorted((program.stores.keys() & (secrets or {})) - program.loads.keys() - program.replaces):
        raise Conflict(
            f"the program would overwrite the secret {quoted(name)} without loading it.",
            hint=f"store under another name; or, to overwrite it, write p.store({quoted(name)}, …, replace=True).",
        )
    outputs, stored = simulate_with_stores(
        program, {} if inputs is None else inputs, stock.stock_spec(**level), secrets
    )
    if secrets is not None:
        secrets.update(arrays_from_json(program.stores, stored))
    return outputs_from_json(program, outputs)
