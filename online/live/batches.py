"""Running several steps as one schedule, so that those which do not depend on each other share rounds."""

import asyncio
import weakref
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

from triplemint.common.field import Vector
from triplemint.common.session import compute
from triplemint.common.stock import ProtocolName
from triplemint.online.backends.interface import Seat
from triplemint.online.compiler.circuit import Circuit, Wire
from triplemint.online.compiler.schedule import Entry, Exit, Port, Schedule, schedule, total_size
from triplemint.online.interpreter import Wires
from triplemint.online.live.backends import LIVE
from triplemint.online.live.fragment import Fragment, Held

# Under orlandi, unchecked openings and the history of values pile up. They are cleared after so many gates or elements.
SETTLE_GATES = 1024
SETTLE_ELEMENTS = 2**20

Binding = tuple[Wire, Held]


@dataclass(slots=True, repr=False)
class Work:
    """One step's gates. All its `results` are computed, and those in `kept` get their shares."""

    fragment: Fragment
    own: Mapping[str, Vector]
    results: Sequence[Wire]
    kept: Sequence[Binding]
    schedule: Schedule
    weight: int


def plan(fragment: Fragment, own: Mapping[str, Vector], results: Sequence[Wire], kept: Sequence[Binding]) -> Work:
    circuit = fragment.circuit
    alone = _schedule(circuit, fragment.entries, fragment.exits, fragment.imports, results)
    # An output makes no gate, and one value can be named any number of times.
    elements = total_size(circuit.wires) + total_size([exit_.wire for exit_ in fragment.exits])
    return Work(fragment, own, results, kept, alone, elements + 16 * max(len(circuit.wires), len(fragment.operations)))


def _schedule(
    circuit: Circuit,
    entries: Sequence[Entry],
    exits: Sequence[Exit],
    imports: Sequence[Binding],
    results: Sequence[Wire],
) -> Schedule:
    """The ports serve only to place the gates. The back end would charge for sharings that come from a disk."""
    loads, stores = [Port("", wire) for wire, _ in imports], [Port("", wire) for wire in results]
    full = schedule(circuit, entries, exits, loads, stores)
    return Schedule(full.entries, full.layers, full.exits, full.uses)


class Machine:
    def __init__(self, protocol: ProtocolName, seat: Seat) -> None:
        self.backend = LIVE[protocol](Schedule([], [], [], []), seat)
        self._unsettled: weakref.WeakSet[Held] = weakref.WeakSet()
        self._gates = self._elements = 0

    async def run(self, batch: Sequence[Work | None]) -> list[dict[str, Vector]]:
        """For each step, the checked outputs that are for this party."""
        works = {position: work for position, work in enumerate(batch) if work is not None}
        opened: list[dict[str, Vector]] = [{} for _ in batch]
        if len(works) == 1:
            ((position, work),) = works.items()
            opened[position] = await self._evaluate([work], work.schedule, work.fragment.imports, work.own)
        elif works:
            joined = await compute(sum(work.weight for work in works.values()) // 16, partial(_joined, works))
            for key, values in (await self._evaluate(list(works.values()), *joined)).items():
                place, _, name = key.partition("/")
                opened[int(place)][name] = values
        if self._gates > SETTLE_GATES or self._elements > SETTLE_ELEMENTS:
            await self._settle()
        return opened

    async def _evaluate(
        self, works: Sequence[Work], plan: Schedule, imports: Sequence[Binding], own: Mapping[str, Vector]
    ) -> dict[str, Vector]:
        for work in works:
            gates = work.fragment.circuit.wires
            self._gates += len(gates)
            self._elements += total_size(gates)
            # A circuit and its wires refer to each other, and would wait for the garbage collector.
            gates.clear()
        self.backend.begin(plan, self._elements)
        wires = Wires(plan, self.backend, compute)
        wires.write([wire for wire, _ in imports], [held.share for _, held in imports])
        outputs = await wires.run(own)
        for work in works:
            for wire, held in work.kept:
                held.share = wires.read(wire)
                self._unsettled.add(held)
        return outputs

    async def _settle(self) -> None:
        """The counts that lead here are the same at every party, as they must be: the check takes a round."""
        await self.backend.check()
        await asyncio.to_thread(self.backend.settle, [held.share for held in self._unsettled])
        self._unsettled.clear()
        self._gates = self._elements = 0


def _joined(works: Mapping[int, Work]) -> tuple[Schedule, list[Binding], dict[str, Vector]]:
    """Where a step takes a value that an earlier one of the batch makes, its wire is connected to that one's."""
    circuit = Circuit(next(iter(works.values())).fragment.circuit.security)
    entries: list[Entry] = []
    exits: list[Exit] = []
    imports: list[Binding] = []
    own: dict[str, Vector] = {}
    made: dict[Held, Wire] = {}
    for position, work in works.items():
        fragment = work.fragment
        for wire, held in fragment.imports:
            if held in made:
                wire.gate, wire.operands, wire.apply = "local", (made[held],), _same
            else:
                imports.append((wire, held))
        made.update((held, wire) for wire, held in work.kept)
        circuit.wires += fragment.circuit.wires
        entries += [replace(entry, name=f"{position}/{entry.name}") for entry in fragment.entries]
        exits += [replace(exit_, name=f"{position}/{exit_.name}") for exit_ in fragment.exits]
        own |= {f"{position}/{name}": values for name, values in work.own.items()}
    for number, wire in enumerate(circuit.wires):
        wire.number = number
    results = [wire for work in works.values() for wire in work.results]
    return _schedule(circuit, entries, exits, imports, results), imports, own


def _same(value: Any) -> Any:
    return value
