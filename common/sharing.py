"""Shared vectors, and the linear operations that need no messages.

Only value shares are carried through an operation. Beside them goes a `Form`: the linear map by which the result came
from committed sharings. A check pushes its coefficients backwards through the forms (`pull_back`), and only then takes
commitments and ρ's from those sharings. That is one pass over the operations, and no group operation for any of them.

A value that lives through many checks would be walked again by each. So a form that checks keep coming back to is
settled: its commitments and ρ's are computed forwards, once, and its history is dropped.
"""

import heapq
import itertools
import operator
from collections.abc import Callable, Iterable, Sequence
from functools import partial
from typing import NamedTuple

from triplemint.common.commitments import Committed
from triplemint.common.field import Accumulator, Indices, Vector, fold, transpose
from triplemint.common.trail import Trail

# Given the weights on an operation's result, adds to the weights on its operands (the transposed map).
Transposed = Callable[[Vector, Sequence[Accumulator]], None]

# The same operation on the operands' commitments and ρ's.
Forward = Callable[..., Trail]

# Settling a form costs about as much as this many walks over it.
_VISITS_TO_SETTLE = 4

_serials = itertools.count()


class Form:
    """How a vector depends on its `operands`, plus a public `offset`; or, with a `source`, that it is committed."""

    __slots__ = ("forward", "length", "offset", "operands", "selects", "serial", "source", "transposed", "visits")

    def __init__(
        self,
        length: int,
        operands: tuple["Form", ...] = (),
        transposed: Transposed | None = None,
        forward: Forward | None = None,
        *,
        selects: bool = False,
        offset: Vector | None = None,
        source: Committed | None = None,
    ) -> None:
        self.length = length
        self.operands = operands
        self.transposed = transposed
        self.offset = offset
        self.forward = forward
        self.selects = selects
        self.source: Committed | Trail | None = source
        self.serial = next(_serials)
        self.visits = 0

    @property
    def settled(self) -> bool:
        return isinstance(self.source, Trail)

    def shifted(self, offset: Vector) -> "Form":
        return Form(self.length, (self,), _to_each, _unchanged, offset=offset)

    def settle(self) -> None:
        """Become a source, as does every form that this one depends on."""
        found, stack = {self}, [self]
        while stack:
            for operand in stack.pop().operands:
                if operand not in found:
                    found.add(operand)
                    stack.append(operand)
        # Oldest last, so that each form can be freed as soon as those that read it are settled.
        pending = sorted((form for form in found if not form.settled), key=lambda form: -form.serial)
        found.clear()
        while pending:
            form = pending.pop()
            if form.forward is not None:
                trail = form.forward(*(operand.source for operand in form.operands))
            else:
                trail = Trail.of(form.source) if isinstance(form.source, Committed) else Trail.zeros(form.length)
            form.source = trail if form.offset is None else trail.shifted(form.offset)
            form.operands, form.transposed, form.forward, form.offset = (), None, None, None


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
        return cls(parts[0].party, values, Form(len(values), tuple(part.form for part in parts), split, Trail.joined))

    def __len__(self) -> int:
        return self.form.length

    def __repr__(self) -> str:
        return f"<Shared of {len(self)}>"

    def __add__(self, other: "Shared | Vector") -> "Shared":
        if isinstance(other, Shared):
            return self._combine(other, self.values + other.values, _to_each, operator.add)
        offset = self._public(other)
        if len(offset) != len(self):
            offset = Vector.zeros(len(self)) + offset
        values = self.values + offset if self.party == 1 else self.values
        return Shared(self.party, values, self.form.shifted(offset))

    def __sub__(self, other: "Shared | Vector") -> "Shared":
        if isinstance(other, Shared):
            return self._combine(other, self.values - other.values, _to_difference, operator.sub)
        return self + -other

    def __neg__(self) -> "Shared":
        return self._map(-self.values, lambda weights, to: to[0].add(-weights), operator.neg)

    def __mul__(self, factors: Vector) -> "Shared":
        values = self.values * self._public(factors)
        return self._map(values, lambda weights, to: to[0].add(weights * factors), lambda trail: trail * factors)

    def __getitem__(self, key: slice | Indices) -> "Shared":
        """A slice without a step, or an array of indices, which may repeat."""
        if not isinstance(key, slice):
            return self._select(key, lambda weights, to: to[0].add_at(weights, key))
        start, stop, step = key.indices(len(self))
        if step != 1:
            raise ValueError("a slice of a sharing has no step")
        if stop - start == len(self):
            return self
        return self._select(key, lambda weights, to: to[0].add(weights, start))

    def fold(self, places: Indices, length: int) -> "Shared":
        """`length` sums, where element k is added to sum number `places[k]`."""
        values = fold(self.values, places, length)
        return self._map(values, lambda weights, to: to[0].add(weights[places]), lambda t: t.fold(places, length))

    def row_products(self, matrix: Vector, width: int) -> "Shared":
        """Cut the vector into rows of `width`, and replace each with its products with the rows of `matrix`."""

        def transposed(weights: Vector, to: Sequence[Accumulator]) -> None:
            to[0].add(weights.row_products(transpose(matrix, width), len(matrix) // width))

        return self._map(self.values.row_products(matrix, width), transposed, lambda t: t.row_products(matrix, width))

    def _public(self, operand: Vector) -> Vector:
        if len(operand) not in (1, len(self)):
            raise ValueError(f"lengths {len(self)} and {len(operand)} differ")
        return operand

    def _map(self, values: Vector, transposed: Transposed, forward: Forward) -> "Shared":
        return Shared(self.party, values, Form(len(values), (self.form,), transposed, forward))

    def _select(self, key: slice | Indices, transposed: Transposed) -> "Shared":
        values = self.values[key]
        form = Form(len(values), (self.form,), transposed, operator.itemgetter(key), selects=True)
        return Shared(self.party, values, form)

    def _combine(self, other: "Shared", values: Vector, transposed: Transposed, forward: Forward) -> "Shared":
        if len(self) != len(other):
            raise ValueError(f"lengths {len(self)} and {len(other)} differ")
        return Shared(self.party, values, Form(len(values), (self.form, other.form), transposed, forward))


class Triples(NamedTuple):
    """Sharings with c = ab."""

    a: Shared
    b: Shared
    c: Shared

    # These two are each one form, where the operators would make five: a chain of products is mostly this.

    def blind(self, x: Shared, y: Shared) -> Shared:
        """d = x − a, and after it e = y − b."""
        a, b, _ = self
        if not x.form.length == y.form.length == a.form.length:
            raise ValueError(f"lengths {len(x)}, {len(y)} and {len(a)} differ")
        values = Vector.concatenate([x.values - a.values, y.values - b.values])
        return Shared(x.party, values, Form(len(values), (x.form, y.form, a.form, b.form), _to_blinded, _blinded))

    def product(self, d: Vector, e: Vector) -> Shared:
        """xy = c + d·b + e·a + de."""
        a, b, c = self
        offset = d * e
        values = c.values + Vector.sum_of_products([(b.values, d), (a.values, e)])
        form = Form(len(c), (a.form, b.form, c.form), partial(_to_triple, d, e), partial(_product, d, e), offset=offset)
        return Shared(c.party, values + offset if c.party == 1 else values, form)


def _blinded(x: Trail, y: Trail, a: Trail, b: Trail) -> Trail:
    return Trail.joined(x - a, y - b)


def _to_blinded(weights: Vector, operands: Sequence[Accumulator]) -> None:
    x, y, a, b = operands
    half = len(weights) // 2
    on_d, on_e = weights[:half], weights[half:]
    x.add(on_d)
    y.add(on_e)
    a.add(-on_d)
    b.add(-on_e)


def _product(d: Vector, e: Vector, a: Trail, b: Trail, c: Trail) -> Trail:
    return c + b * d + a * e


def _to_triple(d: Vector, e: Vector, weights: Vector, operands: Sequence[Accumulator]) -> None:
    a, b, c = operands
    a.add(weights * e)
    b.add(weights * d)
    c.add(weights)


def _unchanged(trail: Trail) -> Trail:
    return trail


def _to_each(weights: Vector, operands: Sequence[Accumulator]) -> None:
    for operand in operands:
        operand.add(weights)


def _to_difference(weights: Vector, operands: Sequence[Accumulator]) -> None:
    operands[0].add(weights)
    operands[1].add(-weights)


def pull_back(weighted: Iterable[tuple[Form, Vector]]) -> tuple[list[tuple[Committed | Trail, Vector]], Vector]:
    """Rewrite Σ weights·form as Σ weights·source + constant, over committed sources."""
    sums: dict[Form, Accumulator] = {}
    queue: list[tuple[int, Form]] = []

    def sum_for(form: Form) -> Accumulator:
        if (found := sums.get(form)) is None:
            found = sums[form] = Accumulator(form.length)
            heapq.heappush(queue, (-form.serial, form))
        return found

    for form, weights in weighted:
        sum_for(form).add(weights)

    # A form is younger than its operands, so taking the youngest first finds each one's weights complete.
    sources = []
    constant = Vector.zeros(1)
    while queue:
        _, form = heapq.heappop(queue)
        weights = sums.pop(form).finish()
        form.visits += 1
        # A few elements of a settled vector must not cost a check as much as all of it.
        narrow = form.selects and any(o.settled and o.length > 2 * form.length for o in form.operands)
        if narrow or form.visits == _VISITS_TO_SETTLE:
            form.settle()
        if isinstance(form.source, Trail):
            constant += weights.dot(form.source.offset)
        if form.offset is not None:
            constant += weights.dot(form.offset)
        if form.source is not None:
            sources.append((form.source, weights))
        if form.transposed is not None:
            form.transposed(weights, [sum_for(operand) for operand in form.operands])
    return sources, constant
