"""Find the smallest group that an output can be about.

An aggregate is guarded if it is withheld unless a count reaches a public number. That number is reported only if the
count is of different, real rows, and of the very rows that the aggregate is computed from. A program that does this in
a way that is not recognised gets no number.
"""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from fractions import Fraction
from typing import NamedTuple

from triplemint.online.disclosure.aggregates import MOST_TERMS, Aggregate, Aggregates, Basis, Counted, is_reshape
from triplemint.online.disclosure.graph import Budget, Node
from triplemint.online.disclosure.overlaps import Overlaps
from triplemint.online.disclosure.rows import ZERO, Public, repeats, rows_of


@dataclass(frozen=True)
class _Guard:
    """A bit for each group, which is 1 only if each count is at least its bound. If `negated`, it is 0 only then."""

    bounds: Mapping[Counted, int] = field(hash=False)
    negated: bool = False
    moved: tuple[Node, ...] = ()


class _Guarded(NamedTuple):
    min_size: int


def min_sizes(nodes: Sequence[Node], budget: Budget) -> dict[int, int]:
    """Return the smallest group of each output and stored secret that has one, by the operation's number."""
    analysis = _Analysis()
    overlaps = Overlaps(analysis.known, analysis.plain, budget)
    for node in nodes:
        budget.spend(analysis.weight(node))
        known = analysis.public(node) or analysis.by_group(node) or rows_of(node, analysis.known, budget)
        analysis.known[node] = None if isinstance(known, Aggregate | _Guarded) and overlaps.mix(node, known) else known
    found = {node.number: analysis.known[node] for node in nodes if node.kind == "sink"}
    return {number: each.min_size for number, each in found.items() if isinstance(each, _Guarded)}


class _Analysis:
    def __init__(self) -> None:
        self.known: dict[Node, object] = {}
        self.plain: dict[Node, Node] = {}
        self._aggregates = Aggregates(self.known, self.plain)

    def weight(self, node: Node) -> int:
        """Return about how much work a node takes, which grows with the sets that describe its operands."""
        aggregates = [each for arg in node.args if isinstance(each := self.known[arg], Aggregate)]
        return 10 * sum(len(basis) for each in aggregates for need in each.needs for basis in need)

    def public(self, node: Node) -> Public | None:
        self.plain[node] = self.plain[node.args[0]] if is_reshape(node) else node
        if node.op == "constant":
            values, denominator = set(map(int, node.fields["values"])), int(node.fields.get("denominator", 1))
            return Public(Fraction(values.pop(), denominator) if len(values) == 1 else None)
        operands = [self.known[arg] for arg in node.args]
        if node.kind in ("source", "sink") or not all(isinstance(each, Public) for each in operands):
            return None
        return operands[0] if node.op in ("view", "take") and isinstance(operands[0], Public) else Public()

    def by_group(self, node: Node) -> object:
        operands = [self.known[arg] for arg in node.args]
        if node.op in ("sum", "matmul", "top_k", "order_statistic") and (aggregate := self._aggregates.reduced(node)):
            return aggregate
        if is_reshape(node) and isinstance(operands[0], Aggregate | _Guard):
            return operands[0]
        by_guarded = node.op == "gather" and len(node.shape) == 1 and isinstance(operands[0], _Guarded | Public)
        if by_guarded and isinstance(groups := operands[1], Aggregate | _Guard) and len(groups.moved) < MOST_TERMS:
            return replace(groups, moved=(*groups.moved, node.args[0]))
        if node.kind == "elementwise" and (found := self._elementwise(node, operands)):
            return found
        # Whatever is computed from guarded values alone tells no more than they do.
        sizes = [self._size_of(each) for each in operands if not isinstance(each, Public)]
        return _Guarded(min(sizes)) if sizes and all(sizes) else None

    def _size_of(self, known: object) -> int:
        if not isinstance(known, _Guard | Aggregate):
            return known.min_size if isinstance(known, _Guarded) else 0
        # The order of the groups tells as much as the values that they were sorted by.
        sizes = [order.min_size for choice in known.moved if isinstance(order := self.known[choice], _Guarded)]
        if isinstance(known, Aggregate):
            return min([known.min_size, *sizes])
        return min([self._least(Aggregate(frozenset(map(self._aggregates.bases, known.bounds))), known), *sizes])

    def _elementwise(self, node: Node, operands: Sequence[object]) -> object:
        secret = [(arg, each) for arg, each in zip(node.args, operands, strict=True) if not isinstance(each, Public)]
        groups = [each for arg, each in secret if isinstance(each, Aggregate | _Guard) and arg.size == node.size]
        if len(groups) < len(secret) or len({each.moved for each in groups}) != 1:
            return None
        guards = [each for each in groups if isinstance(each, _Guard)]
        aggregates = [each for each in groups if isinstance(each, Aggregate)]
        if guards and aggregates:
            return self._withheld(node, operands)
        if guards:
            return _logic(node, guards)
        if node.op == "lt" and (guard := _threshold(*operands)):
            return guard
        if node.op == "add" and len(aggregates) == 1 and ZERO in operands:
            return aggregates[0]
        if node.op == "add" and len(aggregates) == 2 and (pooled := self._aggregates.pooled(*aggregates)):
            return pooled
        needs = frozenset[frozenset[Basis]]().union(*(each.needs for each in aggregates))
        size = min(each.min_size for each in aggregates)
        return Aggregate(needs, moved=groups[0].moved, min_size=size) if len(needs) <= MOST_TERMS else None

    def _withheld(self, node: Node, operands: Sequence[object]) -> object:
        """Recognise an aggregate that shows only where a guard holds."""
        guard, value = operands[0], operands[1]
        if node.op == "defined_if" or (node.op in ("and", "mul") and isinstance(value, _Guard)):
            guard, value = value, guard
        elif node.op == "where" and isinstance(guard, _Guard):
            value, otherwise = operands[:0:-1] if guard.negated else operands[1:]
            guard = replace(guard, negated=False) if isinstance(otherwise, Public) else None
        elif node.op not in ("and", "mul"):
            return None
        if not isinstance(guard, _Guard) or guard.negated or not isinstance(value, Aggregate):
            return None
        # A product is null wherever a factor is, even where the guard is 0.
        if node.op in ("and", "mul") and node.value is not None and node.value.undefined is not None:
            return None
        size = min(max(self._least(value, guard), value.min_size), self._size_of(guard))
        return Aggregate(
            value.needs | {self._aggregates.bases(each) for each in guard.bounds}, moved=value.moved, min_size=size
        )

    def _least(self, value: Aggregate, guard: _Guard) -> int:
        def bound(basis: Basis) -> int:
            members = frozenset(members for members, _ in basis)
            direct = guard.bounds.get(members, 0)
            return max(guard.bounds.get(basis, 0), min(direct, 1) if repeats([path for _, path in basis]) else direct)

        return min(max(map(bound, alternatives), default=0) for alternatives in value.needs)


def _threshold(a: object, b: object) -> _Guard | None:
    """Recognise a < b, where one is a count and the other a public number."""
    count, limit = (a, b) if isinstance(a, Aggregate) else (b, a)
    if not (isinstance(count, Aggregate) and count.counts and isinstance(limit, Public)):
        return None
    if not isinstance(limit.uniform, Fraction):
        return None
    least = math.ceil(limit.uniform) if count is a else math.floor(limit.uniform) + 1
    return _Guard({count.counts: max(least, 0)}, count is a, count.moved)


def _logic(node: Node, guards: Sequence[_Guard]) -> _Guard | None:
    if node.op == "not":
        return replace(guards[0], negated=not guards[0].negated)
    if node.op != "and" or any(guard.negated for guard in guards):
        return None
    counts = {counted for guard in guards for counted in guard.bounds}
    bounds = {counted: max(guard.bounds.get(counted, 0) for guard in guards) for counted in counts}
    return replace(guards[0], bounds=bounds) if len(bounds) <= 16 else None
