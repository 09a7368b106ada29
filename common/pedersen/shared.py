"""Shared vectors under Pedersen commitments, and the linear operations that need no messages.

An operation computes only the value shares. Beside them it records a `LinearExpr`: the linear map from committed
sharings to the result. A check pushes its coefficients backwards through these expressions (`pull_back`), and only then
reads the commitments and ρ's of those sharings. That takes one pass over the operations, and no group operation.

A value that outlives many checks would be traversed by each of them. So an expression that checks keep reaching is
materialised: its commitments and ρ's are computed forwards, once, and its history is dropped.
"""

import heapq
import itertools
import operator
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import partial
from typing import NamedTuple

from triplemint.common.algebra.field import Accumulator, Indices, Vector, scatter_add, transpose
from triplemint.common.pedersen.commitment_state import CommitmentState
from triplemint.common.pedersen.commitments import Committed

# Given the weights on an operation's result, adds to the weights on its operands (the transposed map).
Transposed = Callable[[Vector, Sequence[Accumulator]], None]

# The same operation on the operands' commitments and ρ's.
Forward = Callable[..., CommitmentState]

# Materialising an expression costs about as much as this many traversals of it.
VISITS_TO_MATERIALISE = 4

_serials = itertools.count()


class LinearExpr:
    """How a vector depends on its `operands`, plus a public `offset`; or, with a `source`, that it is committed."""

    __slots__ = ("forward", "length", "offset", "operands", "selects", "serial", "source", "transposed", "visits")

    def __init__(
        self,
        length: int,
        operands: tuple["LinearExpr", ...] = (),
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
        self.source: Committed | CommitmentState | None = source
        self.serial = next(_serials)
        self.visits = 0

    @property
    def materialised(self) -> bool:
        return isinstance(self.source, CommitmentState)

    def shifted(self, offset: Vector) -> "LinearExpr":
        return LinearExpr(self.length, (self,), _to_each, _unchanged, offset=offset)

    def materialise(self) -> None:
        """Compute the commitments and ρ's of this expression and of all that it depends on, and drop their history."""
        found, stack = {self}, [self]
        while stack:
            for operand in stack.pop().operands:
                if operand not in found:
                    found.add(operand)
                    stack.append(operand)
        # Oldest last, so that each expression can be freed as soon as those that read it are materialised.
        pending = sorted((expr for expr in found if not expr.materialised), key=lambda expr: -expr.serial)
        found.clear()
        while pending:
            expr = pending.pop()
            if expr.forward is not None:
                state = expr.forward(*(operand.source for operand in expr.operands))
            else:
                state = (
                    CommitmentState.of(expr.source)
                    if isinstance(expr.source, Committed)
                    else CommitmentState.zeros(expr.length)
                )
            expr.source = state if expr.offset is None else state.shifted(expr.offset)
            expr.operands, expr.transposed, expr.forward, expr.offset = (), None, None, None


class PedersenShared:
    """One party's shares of a secret vector. A public operand has the same length, or one element."""

    __slots__ = ("expr", "party", "values")

    def __init__(self, party: int, values: Vector, expr: LinearExpr) -> None:
        self.party = party
        self.values = values
        self.expr = expr

    @classmethod
    def of(cls, party: int, source: Committed) -> "PedersenShared":
        return cls(party, source.shares.values, LinearExpr(len(source), source=source))

    @classmethod
    def constant(cls, party: int, values: Vector) -> "PedersenShared":
        return cls(party, values if party == 1 else Vector.zeros(len(values)), LinearExpr(len(values), offset=values))

    @classmethod
    def concatenate(cls, parts: Sequence["PedersenShared"]) -> "PedersenShared":
        if len(parts) == 1:
            return parts[0]
        bounds = list(itertools.accumulate(map(len, parts), initial=0))

        def split(weights: Vector, operands: Sequence[Accumulator]) -> None:
            for operand, (start, stop) in zip(operands, itertools.pairwise(bounds), strict=True):
                operand.add(weights[start:stop])

        values = Vector.concatenate([part.values for part in parts])
        return cls(
            parts[0].party,
            values,
            LinearExpr(len(values), tuple(part.expr for part in parts), split, CommitmentState.joined),
        )

    def __len__(self) -> int:
        return self.expr.length

    def __repr__(self) -> str:
        return f"<PedersenShared of {len(self)}>"

    def __add__(self, other: "PedersenShared | Vector") -> "PedersenShared":
        if isinstance(other, PedersenShared):
            return self._combine(other, self.values + other.values, _to_each, operator.add)
        offset = self._public(other)
        if len(offset) != len(self):
            offset = Vector.zeros(len(self)) + offset
        values = self.values + offset if self.party == 1 else self.values
        return PedersenShared(self.party, values, self.expr.shifted(offset))

    def __sub__(self, other: "PedersenShared | Vector") -> "PedersenShared":
        if isinstance(other, PedersenShared):
            return self._combine(other, self.values - other.values, _to_difference, operator.sub)
        return self + -other

    def __neg__(self) -> "PedersenShared":
        return self._map(-self.values, lambda weights, to: to[0].add(-weights), operator.neg)

    def __mul__(self, factors: Vector) -> "PedersenShared":
        values = self.values * self._public(factors)
        return self._map(values, lambda weights, to: to[0].add(weights * factors), lambda state: state * factors)

    def __getitem__(self, key: slice | Indices) -> "PedersenShared":
        """Select by a slice without a step, or an array of indices, which may repeat."""
        if not isinstance(key, slice):
            return self._select(key, lambda weights, to: to[0].add_at(weights, key))
        start, stop, step = key.indices(len(self))
        if step != 1:
            raise ValueError("a slice of a sharing has no step")
        if stop - start == len(self):
            return self
        return self._select(key, lambda weights, to: to[0].add(weights, start))

    def scatter_add(self, places: Indices, length: int) -> "PedersenShared":
        """Return `length` sums, where element k is added to sum number `places[k]`."""
        values = scatter_add(self.values, places, length)
        return self._map(
            values, lambda weights, to: to[0].add(weights[places]), lambda t: t.scatter_add(places, length)
        )

    def row_products(self, matrix: Vector, width: int) -> "PedersenShared":
        """Cut the vector into rows of `width`, and replace each with its products with the rows of `matrix`."""

        def transposed(weights: Vector, to: Sequence[Accumulator]) -> None:
            to[0].add(weights.row_products(transpose(matrix, width), len(matrix) // width))

        return self._map(self.values.row_products(matrix, width), transposed, lambda t: t.row_products(matrix, width))

    def _public(self, operand: Vector) -> Vector:
        if len(operand) not in (1, len(self)):
            raise ValueError(f"lengths {len(self)} and {len(operand)} differ")
        return operand

    def _map(self, values: Vector, transposed: Transposed, forward: Forward) -> "PedersenShared":
        return PedersenShared(self.party, values, LinearExpr(len(values), (self.expr,), transposed, forward))

    def _select(self, key: slice | Indices, transposed: Transposed) -> "PedersenShared":
        values = self.values[key]
        expr = LinearExpr(len(values), (self.expr,), transposed, operator.itemgetter(key), selects=True)
        return PedersenShared(self.party, values, expr)

    def _combine(
        self, other: "PedersenShared", values: Vector, transposed: Transposed, forward: Forward
    ) -> "PedersenShared":
        if len(self) != len(other):
            raise ValueError(f"lengths {len(self)} and {len(other)} differ")
        return PedersenShared(self.party, values, LinearExpr(len(values), (self.expr, other.expr), transposed, forward))


class Triples(NamedTuple):
    """Sharings with c = ab."""

    a: PedersenShared
    b: PedersenShared
    c: PedersenShared

    # Each of these two methods records one expression where the operators would record five, as products are common.

    def mask(self, x: PedersenShared, y: PedersenShared) -> PedersenShared:
        """Return d = x − a, followed by e = y − b."""
        a, b, _ = self
        if not x.expr.length == y.expr.length == a.expr.length:
            raise ValueError(f"lengths {len(x)}, {len(y)} and {len(a)} differ")
        values = Vector.concatenate([x.values - a.values, y.values - b.values])
        return PedersenShared(
            x.party, values, LinearExpr(len(values), (x.expr, y.expr, a.expr, b.expr), _to_masked, _masked)
        )

    def product(self, d: Vector, e: Vector) -> PedersenShared:
        """Return xy = c + d·b + e·a + de."""
        a, b, c = self
        offset = d * e
        values = c.values + Vector.sum_of_products([(b.values, d), (a.values, e)])
        expr = LinearExpr(
            len(c), (a.expr, b.expr, c.expr), partial(_to_triple, d, e), partial(_product, d, e), offset=offset
        )
        return PedersenShared(c.party, values + offset if c.party == 1 else values, expr)


def _masked(x: CommitmentState, y: CommitmentState, a: CommitmentState, b: CommitmentState) -> CommitmentState:
    return CommitmentState.joined(x - a, y - b)


def _to_masked(weights: Vector, operands: Sequence[Accumulator]) -> None:
    x, y, a, b = operands
    half = len(weights) // 2
    on_d, on_e = weights[:half], weights[half:]
    x.add(on_d)
    y.add(on_e)
    a.add(-on_d)
    b.add(-on_e)


def _product(d: Vector, e: Vector, a: CommitmentState, b: CommitmentState, c: CommitmentState) -> CommitmentState:
    return c + b * d + a * e


def _to_triple(d: Vector, e: Vector, weights: Vector, operands: Sequence[Accumulator]) -> None:
    a, b, c = operands
    a.add(weights * e)
    b.add(weights * d)
    c.add(weights)


def _unchanged(state: CommitmentState) -> CommitmentState:
    return state


def _to_each(weights: Vector, operands: Sequence[Accumulator]) -> None:
    for operand in operands:
        operand.add(weights)


def _to_difference(weights: Vector, operands: Sequence[Accumulator]) -> None:
    operands[0].add(weights)
    operands[1].add(-weights)


def pull_back(
    weighted: Iterable[tuple[LinearExpr, Vector]], postponed: Mapping[LinearExpr, Accumulator] | None = None
) -> tuple[list[tuple[Committed | CommitmentState, Vector]], Vector]:
    """Rewrite Σ weights·expr as Σ weights·source + constant, over committed sources.

    Weights that reach an expression in `postponed` are added to its accumulator, for the caller to pull back later.
    """
    sums = dict(postponed or {})
    queue: list[tuple[int, LinearExpr]] = []

    def sum_for(expr: LinearExpr) -> Accumulator:
        if (found := sums.get(expr)) is None:
            found = sums[expr] = Accumulator(expr.length)
            heapq.heappush(queue, (-expr.serial, expr))
        return found

    for expr, weights in weighted:
        sum_for(expr).add(weights)

    # An expression is younger than its operands, so taking the youngest first finds each one's weights complete.
    sources = []
    constant = Vector.zeros(1)
    while queue:
        _, expr = heapq.heappop(queue)
        weights = sums.pop(expr).finish()
        expr.visits += 1
        # A few elements of a materialised vector must not cost a check as much as all of it.
        narrow = expr.selects and any(o.materialised and o.length > 2 * expr.length for o in expr.operands)
        if narrow or expr.visits == VISITS_TO_MATERIALISE:
            expr.materialise()
        if isinstance(expr.source, CommitmentState):
            constant += weights.dot(expr.source.offset)
        if expr.offset is not None:
            constant += weights.dot(expr.offset)
        if expr.source is not None:
            sources.append((expr.source, weights))
        if expr.transposed is not None:
            expr.transposed(weights, [sum_for(operand) for operand in expr.operands])
    return sources, constant
