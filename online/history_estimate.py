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
        # Elements that are materialised only to compute those that depend on them.
        self._passing = [0] * layers

    def hold(self, start: int, end: int, size: int) -> None:
        self._changes[start] += size
        self._changes[end + 1] -= size

    def add(self, start: int, life: _Life, history: int, elements: int) -> None:
        self.hold(start, max(start, life.history_end), history)
        if (layer := life.materialised_in) is not None:
            if life.end > layer:
                self.hold(layer, life.end, MATERIALISED_ELEMENT * elements)
            else:
                self._passing[layer] += elements

    def peak(self, live_elements: int) -> int:
        """Materialising repeats the gates in order, and so holds no more elements at once than they did."""
        held = zip(itertools.accumulate(self._changes), self._passing, strict=False)
        return max(size + MATERIALISED_ELEMENT * min(passing, live_elements) for size, passing in held)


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
                timeline.add(number, life, 0, wire.size)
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
            life.extend(check, (check,))
            timeline.add(number, _Life(life.history_end, life.visits), _PRODUCT * count, 3 * count)
            timeline.add(number, life, 0, count)
        for wire in reversed(layer.local):
            if wire.secret:
                life = lives.pop(wire.number)
                timeline.add(number, life, _public_bytes(wire), wire.size)
                for operand in wire.operands:
                    if operand.secret:
                        lives[operand.number].extend(life.history_end, life.visits)
        for wires in (layer.randoms, layer.bits):
            if count := total_size(wires):
                timeline.add(number, together(wires), _SOURCE_ELEMENT * count, count)
        for group in layer.masks:
            timeline.hold(number, number, _NEW_MASK * group.size)
            for wire in group.wires:
                timeline.add(number, lives.pop(wire.number), _SHIFTED_SOURCE * wire.size, wire.size)

    for entry in schedule.inputs:
        if entry.range_proof:
            lives[entry.wire.number].extend(0, (-1,))
    supplied = [entry.wire for entry in schedule.inputs] + [load.wire for load in schedule.loads]
    for wire in supplied:
        timeline.add(0, lives[wire.number], _SHIFTED_SOURCE * wire.size, wire.size)
    return timeline.peak(schedule.peak_elements + total_size(supplied))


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


def _public_bytes(wire: Wire) -> int:
    """Bound the offsets, factors or indices that a linear gate's expression keeps."""
    if public := [operand.size for operand in wire.operands if not operand.secret]:
        return ELEMENT_BYTES * max(wire.size, *public)
    return _INDEX * max(wire.size, wire.operands[0].size) if len(wire.operands) == 1 else 0
