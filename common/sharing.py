"""Shared vectors, and the linear operations that need no messages.

Only value shares are carried through an operation. Beside them goes a `Form`: the linear map by which the result came
from committed sharings. A check pushes its coefficients backwards through the forms (`pull_back`), and only then takes
commitments and ρ's from those sharings. That is one pass over the operations, and no group operation for any of them.
"""

import heapq
import itertools
from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple

from triplemint.common.commitments import Committed
from triplemint.common.field import Accumulator, Indices, Vector, fold, transpose

# Given the weights on an operation's result, adds to the weights on its operands (the transposed map).
Transposed = Callable[[Vector, Sequence[Accumulator]], None]

_serials = itertools.count()


class Form:
    """How a vector depends on its `operands`, plus a public `offset`; or, with a `source`, that it is committed."""

    __slots__ = ("length", "offset", "operands", "serial", "source", "transposed")

    def __init__(
        self,
        length: int,
        operands: tuple["Form", ...] = (),
        transposed: Transposed | None = None,
        *,
        offset: Vector | None = None,
        source: Committed | None = None,
    ) -> None:
        self.length = length
        self.operands = operands
        self.transposed = transposed
        self.offset = offset
        self.source = source
        self.serial = next(_serials)


class Shared:
    """One party's view of a secret vector. A public operand has the same length, or one element."""

    __slots__ = ("form", "party", "values")

    def __init__(self, party: int, values: Vector, form: Form) -> None:
        self.party = party
        self.values = values
        self.form = form

    @classmethod
    def of(cls, party: int, source: Committed) -> "Shared":
        return cls(party, source.shares.values, Form(len(source), source=source))

    @classmethod
    def constant(cls, party: int, values: Vector) -> "Shared":
        return cls(party, values if party == 1 else Vector.zeros(len(values)), Form(len(values), offset=values))

    @classmethod
    def concatenate(cls, parts: Sequence["Shared"]) -> "Shared":
        if len(parts) == 1:
            return parts[0]
        bounds = list(itertools.accumulate(map(len, parts), initial=0))

        def split(weights: Vector, operands: Sequence[Accumulator]) -> None:
            for operand, (start, stop) in zip(operands, itertools.pairwise(bounds), strict=True):
                operand.add(weights[start:stop])

        values = Vector.concatenate([part.values for part in parts])
        return cls(parts[0].party, values, Form(len(values), tuple(part.form for part in parts), split))

    def __len__(self) -> int:
        return self.form.length

    def __repr__(self) -> str:
        return f"<Shared of {len(self)}>"

    def __add__(self, other: "Shared | Vector") -> "Shared":
        if isinstance(other, Shared):
            return self._combine(other, self.values + other.values, _to_each)
        offset = self._public(other)
        if len(offset) != len(self):
            offset = Vector.zeros(len(self)) + offset
        values = self.values + offset if self.party == 1 else self.values
        return Shared(self.party, values, Form(len(self), (self.form,), _to_each, offset=offset))

    def __sub__(self, other: "Shared | Vector") -> "Shared":
        if isinstance(other, Shared):
            return self._combine(other, self.values - other.values, _to_difference)
        return self + -other

    def __neg__(self) -> "Shared":
        return self._map(-self.values, lambda weights, to: to[0].add(-weights))

    def __mul__(self, factors: Vector) -> "Shared":
        return self._map(self.values * self._public(factors), lambda weights, to: to[0].add(weights * factors))

    def __getitem__(self, key: slice | Indices) -> "Shared":
        """A slice without a step, or an array of indices, which may repeat."""
        if not isinstance(key, slice):
            return self._map(self.values[key], lambda weights, to: to[0].add_at(weights, key))
        start, stop, step = key.indices(len(self))
        if step != 1:
            raise ValueError("a slice of a sharing has no step")
        if stop - start == len(self):
            return self
        return self._map(self.values[key], lambda weights, to: to[0].add(weights, start))

    def fold(self, places: Indices, length: int) -> "Shared":
        """`length` sums, where element k is added to sum number `places[k]`."""
        return self._map(fold(self.values, places, length), lambda weights, to: to[0].add(weights[places]))

    def row_products(self, matrix: Vector, width: int) -> "Shared":
        """Cut the vector into rows of `width`, and replace each with its products with the rows of `matrix`."""

        def transposed(weights: Vector, to: Sequence[Accumulator]) -> None:
            to[0].add(weights.row_products(transpose(matrix, width), len(matrix) // width))

        return self._map(self.values.row_products(matrix, width), transposed)

    def _public(self, operand: Vector) -> Vector:
        if len(operand) not in (1, len(self)):
            raise ValueError(f"lengths {len(self)} and {len(operand)} differ")
        return operand

    def _map(self, values: Vector, transposed: Transposed) -> "Shared":
        return Shared(self.party, values, Form(len(values), (self.form,), transposed))

    def _combine(self, other: "Shared", values: Vector, transposed: Transposed) -> "Shared":
        if len(self) != len(other):
            raise ValueError(f"lengths {len(self)} and {len(other)} differ")
        return Shared(self.party, values, Form(len(values), (self.form, other.form), transposed))


class Triples(NamedTuple):
    """Sharings with c = ab."""

    a: Shared
    b: Shared
    c: Shared


def _to_each(weights: Vector, operands: Sequence[Accumulator]) -> None:
    for operand in operands:
        operand.add(weights)


def _to_difference(weights: Vector, operands: Sequence[Accumulator]) -> None:
    operands[0].add(weights)
    operands[1].add(-weights)


def pull_back(weighted: Iterable[tuple[Form, Vector]]) -> tuple[list[tuple[Committed, Vector]], Vector]:
    """Rewrite Σ weights·form as Σ weights·source + constant, over committed sources."""
    sums: dict[Form, Accumulator] = {}
    queue: list[tuple[int, Form]] = []

    def sum_for(form: Form) -> Accumulator:
        if form not in sums:
            sums[form] = Accumulator(form.length)
            heapq.heappush(queue, (-form.serial, form))
        return sums[form]

    for form, weights in weighted:
        sum_for(form).add(weights)

    # A form is younger than its operands, so taking the youngest first finds each one's weights complete.
    sources = []
    constant = Vector.zeros(1)
    while queue:
        _, form = heapq.heappop(queue)
        weights = sums.pop(form).finish()
        if form.offset is not None:
            constant += weights.dot(form.offset)
        if form.source is not None:
            sources.append((form.source, weights))
        if form.transposed is not None:
            form.transposed(weights, [sum_for(operand) for operand in form.operands])
    return sources, constant
