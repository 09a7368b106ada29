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

from triplemint.online.disclosure.graph import Budget, Node
from triplemint.online.disclosure.rows import ZERO, Path, Public, Rows, Step, repeats, rows_of
from triplemint.online.io.shapes import strides_of

_MOST_TERMS = 256

# The rows behind an aggregate: matrices of members, with a column for each group, and the paths that their rows take.
Basis = frozenset[tuple[Node, Path]]
# What a count counts: the 1s of some matrices of members, or the different rows of tables that those 1s lead to.
Counted = frozenset[Node | tuple[Node, Path]]


@dataclass(frozen=True)
class _Aggregate:
    """A value for each group. Every one of `needs` must be large enough, in at least one of its alternatives.

    A plain sum has the `formula` of its terms, and a count says what it `counts`. The groups may have been `moved`.
    If it has passed a guard already, that gave it a `min_size`, which a stricter guard can still raise.
    """

    needs: frozenset[frozenset[Basis]]
    formula: int | None = None
    counts: Counted | None = None
    moved: tuple[Node, ...] = ()
    min_size: int = 0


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
    for node in nodes:
        budget.spend(analysis.weight(node))
        analysis.known[node] = analysis.public(node) or analysis.by_group(node) or rows_of(node, analysis.known, budget)
    found = {node.number: analysis.known[node] for node in nodes if node.kind == "sink"}
    return {number: each.min_size for number, each in found.items() if isinstance(each, _Guarded)}


def _is_reshape(node: Node) -> bool:
    if node.op not in ("view", "take") or node.size != node.args[0].size:
        return False
    if node.op == "take":
        return bool(node.fields["indices"] == list(range(node.size)))
    steps = zip(node.shape, node.fields["strides"], strides_of(node.shape), strict=True)
    return all(length == 1 or given == plain for length, given, plain in steps)


class _Analysis:
    def __init__(self) -> None:
        self.known: dict[Node, object] = {}
        self._plain: dict[Node, Node] = {}

    def weight(self, node: Node) -> int:
        """Return about how much work a node takes, which grows with the sets that describe its operands."""
        aggregates = [each for arg in node.args if isinstance(each := self.known[arg], _Aggregate)]
        return 10 * sum(len(basis) for each in aggregates for need in each.needs for basis in need)

    def public(self, node: Node) -> Public | None:
        self._plain[node] = self._plain[node.args[0]] if _is_reshape(node) else node
        if node.op == "constant":
            values, denominator = set(map(int, node.fields["values"])), int(node.fields.get("denominator", 1))
            return Public(Fraction(values.pop(), denominator) if len(values) == 1 else None)
        operands = [self.known[arg] for arg in node.args]
        if node.kind in ("source", "sink") or not all(isinstance(each, Public) for each in operands):
            return None
        return operands[0] if node.op in ("view", "take") and isinstance(operands[0], Public) else Public()

    def by_group(self, node: Node) -> object:
        operands = [self.known[arg] for arg in node.args]
        if node.op in ("sum", "matmul", "top_k", "order_statistic") and (aggregate := self._reduced(node)):
            return aggregate
        if _is_reshape(node) and isinstance(operands[0], _Aggregate | _Guard):
            return operands[0]
        by_guarded = node.op == "gather" and len(node.shape) == 1 and isinstance(operands[0], _Guarded | Public)
        if by_guarded and isinstance(groups := operands[1], _Aggregate | _Guard) and len(groups.moved) < _MOST_TERMS:
            return replace(groups, moved=(*groups.moved, node.args[0]))
        if node.kind == "elementwise" and (found := self._elementwise(node, operands)):
            return found
        # Whatever is computed from guarded values alone tells no more than they do.
        sizes = [self._size_of(each) for each in operands if not isinstance(each, Public)]
        return _Guarded(min(sizes)) if sizes and all(sizes) else None

    def _size_of(self, known: object) -> int:
        if not isinstance(known, _Guard | _Aggregate):
            return known.min_size if isinstance(known, _Guarded) else 0
        # The order of the groups tells as much as the values that they were sorted by.
        sizes = [order.min_size for choice in known.moved if isinstance(order := self.known[choice], _Guarded)]
        if isinstance(known, _Aggregate):
            return min([known.min_size, *sizes])
        return min([self._least(_Aggregate(frozenset(map(self._bases, known.bounds))), known), *sizes])

    def _reduced(self, node: Node) -> _Aggregate | None:
        x, *others = node.args
        if node.op == "sum":
            return self._summed(x) if node.fields["axes"] == [0] else None
        if node.op == "matmul":
            return self._over(x, others[0], 1) if x.shape[0] == 1 else None
        if not others or not (found := self._over(x, others[0], 0)):
            return None
        if node.op == "top_k":
            return _Aggregate(found.needs) if node.fields["k"] == 1 and not node.fields.get("indices") else None
        ranks = self.known[others[1]]
        if isinstance(ranks, _Aggregate) and not ranks.moved:
            return _Aggregate(found.needs | ranks.needs)
        return _Aggregate(found.needs) if isinstance(ranks, Public) else None

    def _summed(self, x: Node) -> _Aggregate | None:
        if x.is_bit and (basis := self._marked(x)):
            # It is a count of the rows that the members lead to, so it is about those members.
            about = self._bases(frozenset(members for members, _ in basis))
            return _Aggregate(frozenset({about | {basis}}), None, basis)
        if x.is_bit and self._members(x):
            counted = frozenset({self._plain[x]})
            return _Aggregate(frozenset({self._bases(counted)}), None, counted)
        if x.op == "column":
            return self._over(x, x.args[0], 0)
        if x.op == "mul" or (x.op == "where" and self.known[x.args[2]] == ZERO):
            members, values = sorted(x.args[:2], key=lambda arg: not arg.is_bit)
            if members.shape == x.shape and len(values.shape) == len(x.shape) and values.shape[0] == x.shape[0]:
                return self._over(values, members, 0)
        return None

    def _members(self, node: Node) -> Rows | None:
        """Return the rows of a matrix of members, which must mean the same under every shape that it is given."""
        rows, plain = self.known[node], self._plain[node]
        if not node.is_bit or not isinstance(rows, Rows) or rows.axis or plain.shape[:1] != node.shape[:1]:
            return None
        return first if isinstance(first := self.known[plain], Rows) and not first.axis else None

    def _over(self, x: Node, members: Node, axis: int) -> _Aggregate | None:
        """Return the aggregate of x, whose rows must run along `axis`, over each group's members."""
        values, rows = self.known[x], self._members(members)
        if not rows or not isinstance(values, Rows) or values.formula is None or values.axis != axis:
            return None
        if not all(rows.is_real(path) for origin in values.origins for path in origin):
            return None
        bases = (frozenset((self._plain[members], path) for path in origin) for origin in values.origins)
        return _Aggregate(frozenset(frozenset({basis}) for basis in bases), values.formula)

    def _bases(self, counted: Counted) -> frozenset[Basis]:
        """Return the sets of real rows that a count can be taken to be about."""
        matrices = {each if isinstance(each, Node) else each[0] for each in counted}
        choices = []
        for members in matrices:
            rows = self.known[members]
            assert isinstance(rows, Rows)
            real = [origin for origin in rows.origins if all(map(rows.is_real, origin))]
            real.sort(key=lambda origin: repeats(list(origin)))
            choices.append([frozenset((members, path) for path in origin) for origin in real])
        if len(choices) == 1 or not all(choices):
            return frozenset(choices[0] if len(choices) == 1 else ())
        return frozenset({frozenset[tuple[Node, Path]]().union(*(each[0] for each in choices))})

    def _marked(self, marks: Node) -> Basis | None:
        """Recognise bits that mark the rows of one table which some members lead to, through `uses`."""
        either, found = [marks], set[tuple[Node, tuple[Step, ...]]]()
        for _ in range(_MOST_TERMS):
            if not either:
                break
            if (node := either.pop()).op == "or" and all(arg.shape == node.shape for arg in node.args):
                either += node.args
            else:
                found.add(self._traced_back(node))
        basis = set[tuple[Node, Path]]()
        for members, steps in found:
            rows = self._members(members)
            paths = [path for path in rows.real if path.steps == steps] if rows and steps else []
            if either or not paths:
                return None
            basis |= {(self._plain[members], path) for path in paths}
        tables = {path.table for _, path in basis}
        return frozenset(basis) if len(tables) == 1 and len({members for members, _ in basis}) == 1 else None

    def _traced_back(self, node: Node) -> tuple[Node, tuple[Step, ...]]:
        steps = list[Step]()
        while len(steps) < _MOST_TERMS:
            if node.op == "lt" and self.known[node.args[0]] == ZERO and node.args[1].op == "uses":
                if node.shape != node.args[1].shape:
                    break
                node = node.args[1]
            if node.op == "uses":
                steps.append(("choice", node.args[0]))
                node = node.args[1]
            elif node.op == "concatenate" and len(node.args) == 2 and self.known[node.args[1]] == ZERO:
                steps.append(("head", node.args[0].shape[0]))
                node = node.args[0]
            elif (start := _first_row(node)) is not None:
                steps.append(("part", start, start + node.shape[0]))
                node = node.args[0]
            else:
                break
        return node, tuple(reversed(steps))

    def _elementwise(self, node: Node, operands: Sequence[object]) -> object:
        secret = [(arg, each) for arg, each in zip(node.args, operands, strict=True) if not isinstance(each, Public)]
        groups = [each for arg, each in secret if isinstance(each, _Aggregate | _Guard) and arg.size == node.size]
        if len(groups) < len(secret) or len({each.moved for each in groups}) != 1:
            return None
        guards = [each for each in groups if isinstance(each, _Guard)]
        aggregates = [each for each in groups if isinstance(each, _Aggregate)]
        if guards and aggregates:
            return self._withheld(node, operands)
        if guards:
            return _logic(node, guards)
        if node.op == "lt" and (guard := _threshold(*operands)):
            return guard
        if node.op == "add" and len(aggregates) == 1 and ZERO in operands:
            return aggregates[0]
        if node.op == "add" and len(aggregates) == 2 and (pooled := self._pooled(*aggregates)):
            return pooled
        needs = frozenset[frozenset[Basis]]().union(*(each.needs for each in aggregates))
        size = min(each.min_size for each in aggregates)
        return _Aggregate(needs, moved=groups[0].moved, min_size=size) if len(needs) <= _MOST_TERMS else None

    def _pooled(self, a: _Aggregate, b: _Aggregate) -> _Aggregate | None:
        """Add two counts, or two sums of the same kind, that are over different tables."""
        if a.moved or len(a.counts or ()) + len(b.counts or ()) > _MOST_TERMS:
            return None
        if a.counts and b.counts:
            if len({isinstance(each, Node) for each in (*a.counts, *b.counts)}) > 1:
                return None
            tables = [{each if isinstance(each, Node) else _name(each[1]) for each in x} for x in (a.counts, b.counts)]
            if tables[0] & tables[1]:
                return None
            counts = a.counts | b.counts
            return _Aggregate(frozenset({self._bases(counts)}), None, counts)
        if a.formula is None or a.formula != b.formula or len(a.needs) > 1 or len(b.needs) > 1:
            return None
        ((one,),), ((other,),) = a.needs, b.needs
        if {_name(path) for _, path in one} & {_name(path) for _, path in other} or len(one | other) > _MOST_TERMS:
            return None
        return _Aggregate(frozenset({frozenset({one | other})}), a.formula)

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
        if not isinstance(guard, _Guard) or guard.negated or not isinstance(value, _Aggregate):
            return None
        # A product is null wherever a factor is, even where the guard is 0.
        if node.op in ("and", "mul") and node.value is not None and node.value.undefined is not None:
            return None
        size = min(max(self._least(value, guard), value.min_size), self._size_of(guard))
        return _Aggregate(value.needs | {self._bases(each) for each in guard.bounds}, moved=value.moved, min_size=size)

    def _least(self, value: _Aggregate, guard: _Guard) -> int:
        def bound(basis: Basis) -> int:
            members = frozenset(members for members, _ in basis)
            direct = guard.bounds.get(members, 0)
            return max(guard.bounds.get(basis, 0), min(direct, 1) if repeats([path for _, path in basis]) else direct)

        return min(max(map(bound, alternatives), default=0) for alternatives in value.needs)


def _name(path: Path) -> tuple[str, str]:
    return path.table.op, path.table.fields["name"]


def _first_row(node: Node) -> int | None:
    """Return where a view starts, if it is a run of whole rows."""
    if node.op != "view" or not node.shape or not node.size or node.shape[1:] != node.args[0].shape[1:]:
        return None
    steps = zip(node.shape, node.fields["strides"], strides_of(node.shape), strict=True)
    start, within = divmod(node.fields["offset"], node.size // node.shape[0])
    return int(start) if not within and all(length == 1 or a == b for length, a, b in steps) else None


def _threshold(a: object, b: object) -> _Guard | None:
    """Recognise a < b, where one is a count and the other a public number."""
    count, limit = (a, b) if isinstance(a, _Aggregate) else (b, a)
    if not (isinstance(count, _Aggregate) and count.counts and isinstance(limit, Public)):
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
