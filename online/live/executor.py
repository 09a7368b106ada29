"""Runs a batch of steps as one schedule, so that independent steps share rounds."""

import asyncio
import weakref
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

from triplemint.common.algebra.field import Vector
from triplemint.common.mpc.session import offload, offload_field
from triplemint.common.stock import ProtocolName
from triplemint.online.backends import PROTOCOLS
from triplemint.online.backends.interface import PartyContext
from triplemint.online.compiler.circuit import Circuit, Wire
from triplemint.online.compiler.schedule import InputWire, OutputWire, Schedule, StoredWire, schedule, total_size
from triplemint.online.interpreter import Wires
from triplemint.online.live.fragment import Fragment, Held

# Unchecked openings and the history of values accumulate. They are cleared after this many gates or elements.
MATERIALISE_GATES = 1024
MATERIALISE_ELEMENTS = 2**20

Binding = tuple[Wire, Held]


@dataclass(slots=True, repr=False)
class CompiledStep:
    """One step's gates. All its `results` are computed, and those in `kept` receive their shares."""

    fragment: Fragment
    own: Mapping[str, Vector]
    results: Sequence[Wire]
    kept: Sequence[Binding]
    schedule: Schedule
    weight: int


def plan(
    fragment: Fragment, own: Mapping[str, Vector], results: Sequence[Wire], kept: Sequence[Binding]
) -> CompiledStep:
    """Schedule a step's fragment as if it ran alone, and estimate its work in elements."""
    circuit = fragment.circuit
    alone = _schedule(circuit, fragment.input_wires, fragment.output_wires, fragment.imports, results)
    # An output makes no gate, and one value can be named any number of times.
    elements = total_size(circuit.wires) + total_size([out.wire for out in fragment.output_wires])
    return CompiledStep(
        fragment, own, results, kept, alone, elements + 16 * max(len(circuit.wires), len(fragment.operations))
    )


def _schedule(
    circuit: Circuit,
    inputs: Sequence[InputWire],
    outputs: Sequence[OutputWire],
    imports: Sequence[Binding],
    results: Sequence[Wire],
) -> Schedule:
    """Schedule the gates. Ports only serve to place them and are then dropped, or they would be priced as loads."""
    loads, stores = [StoredWire("", wire) for wire, _ in imports], [StoredWire("", wire) for wire in results]
    full = schedule(circuit, inputs, outputs, loads, stores)
    return Schedule(full.inputs, full.layers, full.outputs, full.uses)


class Executor:
    def __init__(self, protocol: ProtocolName, context: PartyContext) -> None:
        self.backend = PROTOCOLS[protocol].backend(context)
        self._with_history: weakref.WeakSet[Held] = weakref.WeakSet()
        self._gates = self._elements = 0

    async def run(self, batch: Sequence[CompiledStep | None]) -> list[dict[str, Vector]]:
        """Run a batch, and return for each step the checked outputs that are for this party."""
        works = {position: work for position, work in enumerate(batch) if work is not None}
        opened: list[dict[str, Vector]] = [{} for _ in batch]
        if len(works) == 1:
            ((position, work),) = works.items()
            opened[position] = await self._evaluate([work], work.schedule, work.fragment.imports, work.own)
        elif works:
            joined = await offload(sum(work.weight for work in works.values()) // 16, partial(_merge, works))
            for key, values in (await self._evaluate(list(works.values()), *joined)).items():
                place, _, name = key.partition("/")
                opened[int(place)][name] = values
        if self._gates > MATERIALISE_GATES or self._elements > MATERIALISE_ELEMENTS:
            await self._materialise()
        return opened

    async def _evaluate(
        self, works: Sequence[CompiledStep], plan: Schedule, imports: Sequence[Binding], own: Mapping[str, Vector]
    ) -> dict[str, Vector]:
        for work in works:
            gates = work.fragment.circuit.wires
            self._gates += len(gates)
            self._elements += total_size(gates)
            # A circuit and its wires refer to each other, and would wait for the garbage collector.
            gates.clear()
        self.backend.begin(plan, self._elements)
        wires = Wires(plan, self.backend, offload_field)
        wires.write([wire for wire, _ in imports], [held.share for _, held in imports])
        outputs = await wires.run(own)
        for work in works:
            for wire, held in work.kept:
                held.share = wires.read(wire)
                self._with_history.add(held)
        return outputs

    async def _materialise(self) -> None:
        """Check all openings and drop all history. This takes a round, so all parties must do it at the same point."""
        await self.backend.check()
        await asyncio.to_thread(self.backend.materialise, [held.share for held in self._with_history])
        self._with_history.clear()
        self._gates = self._elements = 0


def _merge(works: Mapping[int, CompiledStep]) -> tuple[Schedule, list[Binding], dict[str, Vector]]:
    """Merge steps into one schedule. A value that an earlier step of the batch produces is wired to its later uses."""
    circuit = Circuit(next(iter(works.values())).fragment.circuit.security)
    inputs: list[InputWire] = []
    outputs: list[OutputWire] = []
    imports: list[Binding] = []
    own: dict[str, Vector] = {}
    made: dict[Held, Wire] = {}
    for position, work in works.items():
        fragment = work.fragment
        for wire, held in fragment.imports:
            if held in made:
                wire.gate, wire.operands, wire.apply = "local", (made[held],), _identity
            else:
                imports.append((wire, held))
        made.update((held, wire) for wire, held in work.kept)
        circuit.wires += fragment.circuit.wires
        inputs += [replace(entry, name=f"{position}/{entry.name}") for entry in fragment.input_wires]
        outputs += [replace(out, name=f"{position}/{out.name}") for out in fragment.output_wires]
        own |= {f"{position}/{name}": values for name, values in work.own.items()}
    for number, wire in enumerate(circuit.wires):
        wire.number = number
    results = [wire for work in works.values() for wire in work.results]
    return _schedule(circuit, inputs, outputs, imports, results), imports, own


def _identity(value: Any) -> Any:
    return value
