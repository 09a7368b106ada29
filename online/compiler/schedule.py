"""Cutting a circuit into layers of one round each.

Every gate runs as late as it can without adding a round. So independent products share a round wherever they stand in
the source, stock is drawn just before it is used, and gates that no output depends on do not run at all.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

from triplemint.common.stock import KINDS, Kind
from triplemint.online.compiler.circuit import Circuit, Wire
from triplemint.online.limits import MAX_LIVE_ELEMENTS, MAX_STOCK, within


@dataclass(frozen=True)
class Conditions:
    """What an owner must prove of the vector that it enters: that x·y = 0 in each of `count` places.

    `factors(entered, concatenate)` gives x and y by linear operations, so it works on shares and in the clear.
    A vector of zeros always meets them. So a back end may abort when they fail, or put zeros in the vector's place and
    go on, or, if it trusts the owners, not look at them.
    """

    count: int
    factors: Callable[[Any, Callable[[Sequence[Any]], Any]], tuple[Any, Any]]


@dataclass(frozen=True)
class Entry:
    name: str
    party: int
    wire: Wire
    conditions: Conditions | None = None


@dataclass(frozen=True)
class Exit:
    """An output. With `to` None it is for all."""

    name: str
    to: tuple[int, ...] | None
    wire: Wire
    origin: int


@dataclass(frozen=True)
class Port:
    """A sharing that comes from outside the run, on a wire made by `Circuit.source("input", …)`, or is handed back."""

    name: str
    wire: Wire


@dataclass(slots=True)
class Layer:
    """In order: draw stock, run the local gates, then take one round for all products and openings."""

    randoms: list[Wire] = field(default_factory=list)
    bits: list[Wire] = field(default_factory=list)
    local: list[Wire] = field(default_factory=list)
    products: list[Wire] = field(default_factory=list)
    openings: list[Wire] = field(default_factory=list)

    def __iter__(self) -> Iterator[Wire]:
        for wires in (self.randoms, self.bits, self.local, self.products, self.openings):
            yield from wires


@dataclass(frozen=True)
class Schedule:
    """The last layer has no round of its own: the outputs follow it. `uses` counts each wire's readers, by number."""

    entries: Sequence[Entry]
    layers: Sequence[Layer]
    exits: Sequence[Exit]
    uses: Sequence[int]
    loads: Sequence[Port] = ()
    stores: Sequence[Port] = ()

    @cached_property
    def most_live(self) -> int:
        """The most elements that gates and outputs hold at once, not counting the entries and loads."""
        return _most_live(self)

    def spending(self) -> Iterator[tuple[int, Kind, int]]:
        """The stock that the gates spend, as (operation, kind, count)."""
        for layer in self.layers:
            for kind, wires in zip(KINDS, (layer.products, layer.randoms, layer.bits), strict=True):
                for wire in wires:
                    yield wire.origin, kind, wire.size


def total_size(wires: Sequence[Wire]) -> int:
    return sum(wire.size for wire in wires)


def schedule(
    circuit: Circuit,
    entries: Sequence[Entry],
    exits: Sequence[Exit],
    loads: Sequence[Port] = (),
    stores: Sequence[Port] = (),
) -> Schedule:
    uses = [0] * len(circuit.wires)
    # How many rounds must still follow once a wire has its value.
    rounds_after = [0] * len(circuit.wires)
    for wire in [exit_.wire for exit_ in exits] + [store.wire for store in stores]:
        uses[wire.number] += 1
    for wire in reversed(circuit.wires):
        if uses[wire.number]:
            rounds_after[wire.number] += wire.gate in ("mul", "open")
            for operand in wire.operands:
                uses[operand.number] += 1
                rounds_after[operand.number] = max(rounds_after[operand.number], rounds_after[wire.number])

    layers = [Layer() for _ in range(max(rounds_after) + 1)]
    for wire in circuit.wires:
        if uses[wire.number] and wire.gate != "input":
            getattr(layers[-1 - rounds_after[wire.number]], _PLACES[wire.gate]).append(wire)

    result = Schedule(entries, layers, exits, uses, loads, stores)
    entered = total_size([entry.wire for entry in entries] + [load.wire for load in loads])
    proved = sum(entry.conditions.count for entry in entries if entry.conditions)
    within(entered + proved + sum(count for _, _, count in result.spending()), MAX_STOCK, "items of stock")
    within(entered + result.most_live, MAX_LIVE_ELEMENTS, "elements in memory at once")
    return result


_PLACES = {"random": "randoms", "bit": "bits", "local": "local", "join": "local", "mul": "products", "open": "openings"}


def _most_live(schedule: Schedule) -> int:
    uses = list(schedule.uses)
    live = most = 0
    for layer in schedule.layers:
        for wire in layer:
            live += wire.size
            most = max(most, live)
            for operand in wire.operands:
                uses[operand.number] -= 1
                if not uses[operand.number]:
                    live -= operand.size
    # A round copies its operands, and so do the outputs, once for every time that they are named.
    return most + total_size([exit_.wire for exit_ in schedule.exits] + [store.wire for store in schedule.stores])
