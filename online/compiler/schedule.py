"""Sort a circuit's gates into layers of one communication round each.

Every gate runs as late as it can without adding a round. So independent products share a round wherever they stand in
the source, stock is drawn just before it is used, and gates that no output depends on do not run at all.

A circuit has two schedules, with masks of bits and with wide masks. Both come from the same pass of the compiler, so
ranges, roundings and refusals are the same under every protocol.
"""

from collections.abc import Callable, Iterator, Sequence
from copy import copy
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from typing import Any

from triplemint.common.algebra.field import Vector
from triplemint.common.stock import KINDS, Kind
from triplemint.online.compiler.circuit import Circuit, Wire
from triplemint.online.compiler.mask_groups import MaskGroup, WideMask, batches, repay_their_checks
from triplemint.online.io.limits import MAX_LIVE_ELEMENTS, check_limit


@dataclass(frozen=True)
class RangeProof:
    """The range proof of an input: the claim that x·y = 0 for each of `count` pairs.

    `factors(input, concatenate)` computes x and y by linear operations, so it works on shares and in the clear. An
    input of all zeros always satisfies the claim. So when a proof fails, a back end may either abort, or replace the
    input by zeros and continue. A semi-honest back end may skip the proof.
    """

    count: int
    factors: Callable[[Any, Callable[[Sequence[Any]], Any]], tuple[Any, Any]]


@dataclass(frozen=True)
class InputWire:
    """A wire whose value `party` supplies. For a table, `encode` makes that value from its cells and a salt."""

    name: str
    party: int
    wire: Wire
    range_proof: RangeProof | None = None
    encode: Callable[[Any, bytes], Vector] | None = None


@dataclass(frozen=True)
class OutputWire:
    """A wire that is opened to the parties in `to`, or to all if that is None."""

    name: str
    to: tuple[int, ...] | None
    wire: Wire
    origin: int


@dataclass(frozen=True)
class StoredWire:
    """A wire whose sharing is loaded from outside the run (a `Circuit.source("input", …)`), or is stored after it."""

    name: str
    wire: Wire


@dataclass(slots=True)
class Layer:
    """The gates of one round. Stock is drawn first, then the local gates run, then all products and openings.

    `masks` are made before all of these, and also serve later layers.
    """

    masks: list[MaskGroup] = field(default_factory=list)
    randoms: list[Wire] = field(default_factory=list)
    bits: list[Wire] = field(default_factory=list)
    local: list[Wire] = field(default_factory=list)
    products: list[Wire] = field(default_factory=list)
    openings: list[Wire] = field(default_factory=list)

    def __iter__(self) -> Iterator[Wire]:
        for group in self.masks:
            yield from group.wires
        for wires in (self.randoms, self.bits, self.local, self.products, self.openings):
            yield from wires


@dataclass(frozen=True)
class Schedule:
    """A circuit that is ready to run. The last layer has no round of its own, as the outputs follow it.

    `uses` counts the readers of each wire, indexed by the wire's number.
    """

    inputs: Sequence[InputWire]
    layers: Sequence[Layer]
    outputs: Sequence[OutputWire]
    uses: Sequence[int]
    loads: Sequence[StoredWire] = ()
    stores: Sequence[StoredWire] = ()
    _widen: Callable[[], "Schedule"] | None = field(default=None, repr=False, compare=False)

    @property
    def with_wide_masks(self) -> "Schedule":
        """The schedule for a protocol that has wide masks. It is this one if they would not repay their checks."""
        return self._wide or self

    @cached_property
    def _wide(self) -> "Schedule | None":
        wide = self._widen() if self._widen else None
        return wide if wide and repay_their_checks(wide.mask_groups) else None

    @property
    def mask_groups(self) -> list[MaskGroup]:
        return [group for layer in self.layers for group in layer.masks]

    @cached_property
    def peak_elements(self) -> int:
        """The peak number of elements that gates and outputs hold at once, not counting inputs and loads."""
        return _peak_elements(self)

    def spending(self) -> Iterator[tuple[int, Kind, int]]:
        """Yield the stock that the gates consume, as (operation, kind, count). A back end prices wide masks itself."""
        for layer in self.layers:
            for kind, wires in zip(KINDS, (layer.products, layer.randoms, layer.bits), strict=True):
                for wire in wires:
                    yield wire.origin, kind, wire.size


def total_size(wires: Sequence[Wire]) -> int:
    return sum(wire.size for wire in wires)


def schedule(
    circuit: Circuit,
    inputs: Sequence[InputWire],
    outputs: Sequence[OutputWire],
    loads: Sequence[StoredWire] = (),
    stores: Sequence[StoredWire] = (),
) -> Schedule:
    """Schedule the gates that the outputs and stores depend on. Raise `TooLarge` if they exceed a limit."""
    arrange = partial(_arrange, circuit, Schedule(inputs, (), outputs, (), loads, stores))
    result = arrange(wide=False)
    if any(wire.gate == "mask" for wire in circuit.wires):
        result = replace(result, _widen=partial(arrange, wide=True))
    supplied = total_size([entry.wire for entry in inputs] + [load.wire for load in loads])
    check_limit(supplied + result.peak_elements, MAX_LIVE_ELEMENTS, "elements in memory at once")
    return result


def _arrange(circuit: Circuit, ports: Schedule, *, wide: bool) -> Schedule:
    """Return `ports` with the layers that compute them."""
    wires = [_resolved(wire, wide) if wire.gate == "either" else wire for wire in circuit.wires]
    uses = [0] * len(circuit.wires)
    # How many rounds must still follow once a wire has its value.
    rounds_after = [0] * len(circuit.wires)
    for wire in [out.wire for out in ports.outputs] + [store.wire for store in ports.stores]:
        uses[wire.number] += 1
    for wire in reversed(wires):
        if uses[wire.number]:
            rounds_after[wire.number] += wire.gate in ("mul", "open")
            for operand in wire.operands:
                uses[operand.number] += 1
                rounds_after[operand.number] = max(rounds_after[operand.number], rounds_after[wire.number])

    layers = [Layer() for _ in range(max(rounds_after) + 1)]
    masks: list[list[WideMask]] = [[] for _ in layers]
    for wire in wires:
        if uses[wire.number] and isinstance(wire, WideMask):
            masks[-1 - rounds_after[wire.number]].append(wire)
        elif uses[wire.number] and wire.gate != "input":
            getattr(layers[-1 - rounds_after[wire.number]], _LAYER_FIELDS[wire.gate]).append(wire)
    for number, groups in batches(masks, circuit.security).items():
        layers[number].masks = groups
    return replace(ports, layers=layers, uses=uses)


def _resolved(either: Wire, wide: bool) -> Wire:
    """Return a gate with the same number, which passes on the chosen operand."""
    wire = copy(either)
    wire.gate, wire.operands = "join", (either.operands[wide],)
    return wire


_LAYER_FIELDS = {
    "random": "randoms",
    "bit": "bits",
    "local": "local",
    "join": "local",
    "mul": "products",
    "open": "openings",
}


def _peak_elements(schedule: Schedule) -> int:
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
    # A round copies its operands. Outputs and stores are copied too, once for each time that they are named.
    return most + total_size([out.wire for out in schedule.outputs] + [store.wire for store in schedule.stores])
