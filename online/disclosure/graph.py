"""A program's operations as the analysis sees them, and the budget that bounds its work."""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from fractions import Fraction
from typing import Any, Literal

import numpy as np

from triplemint.common.algebra.field import Indices
from triplemint.common.errors import TooLarge
from triplemint.common.stock import DEFAULT_SECURITY
from triplemint.online.compiler.passes import Passes
from triplemint.online.compiler.real.value import Value
from triplemint.online.io.shapes import Shape, positions

# The elements that the analysis may handle in all, in one array, and at one time.
MAX_ANALYSIS_WORK = 2**27
MAX_ANALYSED_ARRAY = 2**21
MAX_ANALYSED_LIVE = 2**22
# Inputs, loads and collections, times operations.
MAX_SOURCE_PAIRS = 2**30
# What one operation costs besides its elements, counted in elements.
OPERATION_WORK = 150

Kind = Literal["source", "constant", "move", "elementwise", "reduction", "choice", "sink"]
# A "move" copies elements to public places, and a "choice" to secret ones. Every operation of the program format needs
# a kind here and a rule in `dependence.RULES`. Whatever is computed from one that has none is reported as raw.
KINDS: dict[str, Kind] = {
    **dict.fromkeys(("input", "table", "collection", "column", "load", "random", "random_bits"), "source"),
    "constant": "constant",
    **dict.fromkeys(("view", "take", "concatenate"), "move"),
    **dict.fromkeys(("neg", "add", "sub", "mul", "div", "floordiv", "mod", "abs", "astype"), "elementwise"),
    **dict.fromkeys(("sqrt", "exp", "log", "sigmoid", "power", "maximum", "minimum"), "elementwise"),
    **dict.fromkeys(("lt", "eq", "not", "and", "or", "xor", "where", "defined_if"), "elementwise"),
    **dict.fromkeys(("sum", "matmul", "solve", "order_statistic", "laplace"), "reduction"),
    **dict.fromkeys(("sort", "top_k", "sort_rows", "compact", "lookup", "gather", "uses"), "choice"),
    **dict.fromkeys(("output", "output_records", "output_object", "store"), "sink"),
}
_NAMED = ("input", "table", "collection", "load")


class GaveUp(Exception):
    """The analysis cannot finish within its budget."""


class Budget:
    def __init__(self) -> None:
        self._left = MAX_ANALYSIS_WORK

    def spend(self, elements: int) -> None:
        """Count work before it is done."""
        self._left -= elements
        if self._left < 0:
            raise GaveUp


@dataclass(frozen=True, eq=False)
class Node:
    """An operation, with the shape and bounds that the compiler derived for its result."""

    number: int
    op: str
    fields: Mapping[str, Any]
    args: Sequence["Node"]
    value: Value | None

    @property
    def kind(self) -> Kind | None:
        return KINDS.get(self.op)

    @property
    def shape(self) -> Shape:
        return self.value.shape if self.value else ()

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def is_bit(self) -> bool:
        return self.value is not None and self.value.is_bit

    def positions(self) -> Indices:
        """Return the flat positions in its operand that a "view" or a "take" reads."""
        if self.op == "take":
            return np.array(self.fields["indices"], np.int64)
        return positions(self.fields["offset"], self.shape, tuple(self.fields["strides"]))


class Graph:
    """The operations of a valid program. A set of its `sources` is an integer, with a bit for each."""

    def __init__(self, operations: Sequence[Mapping[str, Any]], parties: int) -> None:
        self.operations, self._parties = operations, parties
        self.sources = [operation for operation in operations if operation["op"] in _NAMED]
        if len(self.sources) * len(operations) > MAX_SOURCE_PAIRS:
            raise too_many_inputs()
        self.sinks = [number for number, each in enumerate(operations) if KINDS.get(each["op"]) == "sink"]
        # For each operation: the sources that it is computed from, and whether all operations on the way are known.
        self.behind, self.understood, bit = list[int](), list[bool](), 1
        for operation in operations:
            args, sources = operation.get("args", ()), 0
            for arg in args:
                sources |= self.behind[arg]
            if operation["op"] in _NAMED:
                sources, bit = bit, bit << 1
            self.behind.append(sources)
            self.understood.append(operation["op"] in KINDS and all(self.understood[arg] for arg in args))
        self._owned = dict.fromkeys(range(parties + 1), 0)
        for index, source in enumerate(self.sources):
            if "party" in source:
                self._owned[source["party"]] |= 1 << index

    def owned_by(self, party: int) -> int:
        return self._owned[party]

    def members(self, sources: int) -> Iterator[Mapping[str, Any]]:
        while sources:
            yield self.sources[(sources & -sources).bit_length() - 1]
            sources &= sources - 1

    def recipients(self, sink: int) -> Sequence[int]:
        """Return the parties that get an output. A later program could open a stored secret to any."""
        return sorted(set(self.operations[sink].get("to", range(1, self._parties + 1))))

    def noise_scales(self) -> dict[int, Fraction]:
        """Return the smallest scale of the noise behind each operation that has any."""
        scales = dict[int, Fraction]()
        for number, operation in enumerate(self.operations):
            found = [scales[arg] for arg in operation.get("args", ()) if arg in scales]
            if operation["op"] == "laplace":
                found.append(Fraction(int(operation["scale"]), int(operation.get("denominator", 1))))
            if found:
                scales[number] = min(found)
        return scales

    def nodes(self, budget: Budget) -> list[Node]:
        """Return the sinks that are understood, and all that they are computed from, in order."""
        wanted = {number for number in self.sinks if self.understood[number]}
        budget.spend(2 * OPERATION_WORK * len(self.operations))
        passes = Passes(self._parties, DEFAULT_SECURITY)
        for operation in self.operations:
            passes.add(operation)
        for number in reversed(range(len(self.operations))):
            if number in wanted:
                wanted.update(self.operations[number].get("args", ()))
        nodes = dict[int, Node]()
        for number in sorted(wanted):
            fields = self.operations[number]
            args = [nodes[arg] for arg in fields.get("args", ())]
            if fields["op"] == "sum" and 0 in fields["axes"]:
                args = [_unsorted(args[0], budget)]
            nodes[number] = Node(number, fields["op"], fields, args, passes.draft.results[number])
        return list(nodes.values())


def _unsorted(node: Node, budget: Budget) -> Node:
    """Undo sorts and reversals, which change no sum along the first axis. Terms of that sum can then cancel."""
    inner = node
    while True:
        budget.spend(10)
        if inner.op == "sort" and len(inner.args) == 1 and not inner.fields.get("indices"):
            node = inner = inner.args[0]
        elif inner.op == "view" and inner.shape == inner.args[0].shape and inner.fields["strides"] in ([1], [-1]):
            inner = inner.args[0]
        else:
            return node


def too_many_inputs() -> TooLarge:
    return TooLarge(
        "the program has too many separate inputs and outputs to give an account of what it reveals.",
        hint="declare a few arrays or tables instead of an input or an output for each value.",
    )
