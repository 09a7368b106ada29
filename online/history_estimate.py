"""Estimate the memory that orlandi's deferred checks hold, from a schedule alone.

A sharing keeps its `LinearExpr` until no live value and no unchecked opening depends on it. The expression keeps the
stock and the public operands that it came from, until enough checks have reached it that it is materialised. One pass
backwards through the schedule finds the layers in which that happens to each wire. All figures are bytes.
"""

import itertools
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

from triplemint.common.algebra.field import ELEMENT_BYTES
from triplemint.common.pedersen.opening import FOLDED_ELEMENTS, OPENING_ELEMENTS
from triplemint.common.pedersen.shared import VISITS_TO_MATERIALISE
from triplemint.common.stock import SHARING_BYTES
from triplemint.online.compiler.circuit import Wire
from triplemint.online.compiler.schedule import Layer, Schedule, total_size

# An element whose commitment is materialised: the decoded point, its two ρ's and its offset.
MATERIALISED_ELEMENT = 256
# A stored sharing, and the weights and copies that a check makes for it.
_SOURCE_ELEMENT = SHARING_BYTES + 2 * ELEMENT_BYTES
_SHIFTED_SOURCE = _SOURCE_ELEMENT + ELEMENT_BYTES
# A product's triple, and its d, e and de.
_PRODUCT = 3 * _SOURCE_ELEMENT + 3 * ELEMENT_BYTES
# An opened value and its χ.
_CLAIM_ELEMENT = 2 * ELEMENT_BYTES
_INDEX = 8
_FEW_READERS = 16
# A wide mask while it is made and checked: copies of its random, its offsets, and its column of the matrix.
_NEW_MASK = 768


@dataclass(slots=True)
class _Life:
    """The last layer in which an expression is held, and the layers of the first few checks that reach it."""

    end: int = 0
    visits: tuple[int, ...] = ()

    @property
    def materialised_in(self) -> int | None:
        return self.visits[-1] if len(self.visits) == VISITS_TO_MATERIALISE else None

    @property
    def history_end(self) -> int:
        return self.end if self.materialised_in is None else min(self.end, self.materialised_in)

    def extend(self, end: int, visits: tuple[int, ...]) -> None:
        self.end = max(self.end, end)
        if self.visits and visits != self.visits:
            visits = tuple(sorted({*self.visits, *visits})[:VISITS_TO_MATERIALISE])
        self.visits = visits


class _Timeline:
    """The bytes that are held in each layer."""

    def __init__(self, layers: int) -> None:
        self._changes = [0] * (layers + 1)
        # By layer: the gates that are materialised then, youngest first, and the elements that each holds only briefly.
        self._materialised = defaultdict[int, list[tuple[Wire | None, int]]](list)

    def hold(self, start: int, end: int, size: int) -> None:
        self._changes[start] += size
        self._changes[end + 1] -= size

    def add(self, start: int, life: _Life, history: int, elements: int, wire: Wire | None = None) -> None:
        self.hold(start, max(start, life.history_end), history)
        if (layer := life.materialised_in) is not None:
            kept = life.end > layer
            if kept:
                self.hold(layer, life.end, MATERIALISED_ELEMENT * elements)
            self._materialised[layer].append((wire, 0 if kept else elements))

    def peak(self) -> int:
        return max(
            size + MATERIALISED_ELEMENT * _most_at_once(self._materialised.get(layer, ()))
            for layer, size in enumerate(itertools.accumulate(self._changes))
        )


def _most_at_once(gates: Sequence[tuple[Wire | None, int]]) -> int:
    """Materialising repeats the gates in order, and frees each after its last reader. This follows that backwards."""
    sizes = {wire.number: elements for wire, elements in gates if wire}
    live: dict[int, int] = {}
    held = most = 0
    for wire, elements in gates:
        for operand in wire.operands if wire and wire.gate != "mul" else ():
            if operand.number not in live:
                live[operand.number] = size = sizes.get(operand.number, 0)
                held += size
        if wire:
            held -= live.pop(wire.number, 0)
        most = max(most, held + elements)
    return most


def history_memory(schedule: Schedule) -> int:
    layers, last = schedule.layers, len(schedule.layers) - 1
    # Storing materialises a value. It is treated as enough further checks, after the last layer.
    storing = tuple(range(last + 1, last + 1 + VISITS_TO_MATERIALISE))
    timeline, lives = _Timeline(storing[-1] + 1), defaultdict[int, _Life](_Life)
    for out in schedule.outputs:
        lives[out.wire.number].extend(last, (last,))
    for store in schedule.stores:
        lives[store.wire.number].extend(storing[-1], storing)

    def together(wires: Sequence[Wire]) -> _Life:
        """The life of one expression of which these wires are slices."""
        whole = _Life()
        for wire in wires:
            life = lives.pop(wire.number)
            whole.extend(life.end if len(wires) == 1 else life.history_end, life.visits)
            if len(wires) > 1:
                timeline.add(number, life, 0, wire.size, wire)
        return whole

    for number, check in reversed(list(enumerate(_next_checks(layers)))):
        layer = layers[number]
        for wire in (*layer.products, *layer.openings):
            for operand in wire.operands:
                lives[operand.number].extend(check, (check,))
        timeline.hold(number, check, _CLAIM_ELEMENT * _opened(layer))
        if count := total_size(layer.products):
            # The check of d and e reaches the triples too. They are three sharings for each product.
            life = together(layer.products)
            triples = _Life(life.history_end, life.visits)
            triples.extend(check, (check,))
            timeline.add(number, triples, _PRODUCT * count, 3 * count)
            timeline.add(number, life, 0, count, _only(layer.products))
        for wire in reversed(layer.local):
            if wire.secret:
                life = lives.pop(wire.number)
                timeline.add(number, life, _public_bytes(wire, schedule.uses), wire.size, wire)
                for operand in wire.operands:
                    if operand.secret:
                        lives[operand.number].extend(life.history_end, life.visits)
        for wires in (layer.randoms, layer.bits):
            if count := total_size(wires):
                timeline.add(number, together(wires), _SOURCE_ELEMENT * count, count, _only(wires))
        for group in layer.masks:
            timeline.hold(number, number, _NEW_MASK * group.size)
            for wire in group.wires:
                timeline.add(number, lives.pop(wire.number), _SHIFTED_SOURCE * wire.size, wire.size, wire)

    supplied = [entry.wire for entry in schedule.inputs] + [load.wire for load in schedule.loads]
    for wire in supplied:
        timeline.hold(0, lives[wire.number].end, MATERIALISED_ELEMENT * wire.size)
    return timeline.peak()


def _only(wires: Sequence[Wire]) -> Wire | None:
    return wires[0] if len(wires) == 1 else None


def _opened(layer: Layer) -> int:
    return 2 * total_size(layer.products) + total_size(layer.openings)


def _next_checks(layers: Sequence[Layer]) -> list[int]:
    """Return, for each layer, the one in which its openings are checked or folded. This mirrors `Opener`."""
    checks: list[int] = []
    unchecked = 0
    for number, layer in enumerate(layers):
        if layer.masks or layer.openings or unchecked >= FOLDED_ELEMENTS:
            checks += [number] * (number - len(checks))
            unchecked = 0
        unchecked += _opened(layer) + OPENING_ELEMENTS
    return checks + [len(layers) - 1] * (len(layers) - len(checks))


def _public_bytes(wire: Wire, uses: Sequence[int]) -> int:
    """Estimate the offsets, factors or indices that a linear gate's expression keeps."""
    if public := [operand.size for operand in wire.operands if not operand.secret]:
        return ELEMENT_BYTES * max(wire.size, *public)
    operand, *others = wire.operands
    if others:
        return 0
    # A sum keeps an index for each term. Many readers of one operand are taken to be selections from it.
    return _INDEX * max(wire.size, operand.size * (uses[operand.number] <= _FEW_READERS))
