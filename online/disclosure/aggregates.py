"""Recognise sums, counts and order statistics, and the rows that each of them is computed from."""

from collections.abc import Mapping
from dataclasses import dataclass

from triplemint.online.disclosure.graph import Node
from triplemint.online.disclosure.rows import ZERO, Path, Public, Rows, Step, repeats
from triplemint.online.io.shapes import strides_of

MOST_TERMS = 256

# The rows behind an aggregate: matrices of members, with a column for each group, and the paths that their rows take.
Basis = frozenset[tuple[Node, Path]]
# What a count counts: the 1s of some matrices of members, or the different rows of tables that those 1s lead to.
Counted = frozenset[Node | tuple[Node, Path]]


@dataclass(frozen=True)
class Aggregate:
    """A value for each group. Every one of `needs` must be large enough, in at least one of its alternatives.

    A plain sum has the `formula` of its terms, and a count says what it `counts`. The groups may have been `moved`.
    If it has passed a guard already, that gave it a `min_size`, which a stricter guard can still raise.
    """

    needs: frozenset[frozenset[Basis]]
    formula: int | None = None
    counts: Counted | None = None
    moved: tuple[Node, ...] = ()
    min_size: int = 0


def is_reshape(node: Node) -> bool:
    if node.op not in ("view", "take") or node.size != node.args[0].size:
        return False
    if node.op == "take":
        return bool(node.fields["indices"] == list(range(node.size)))
    steps = zip(node.shape, node.fields["strides"], strides_of(node.shape), strict=True)
    return all(length == 1 or given == plain for length, given, plain in steps)


class Aggregates:
    """`known` says what each earlier node is, and `plain` what it is a reshaping of. The caller fills in both."""

    def __init__(self, known: Mapping[Node, object], plain: Mapping[Node, Node]) -> None:
        self.known, self._plain = known, plain

    def reduced(self, node: Node) -> Aggregate | None:
        x, *others = node.args
        if node.op == "sum":
            return self._summed(x) if node.fields["axes"] == [0] else None
        if node.op == "matmul":
            return self._over(x, others[0], 1) if x.shape[0] == 1 else None
        if not others or not (found := self._over(x, others[0], 0)):
            return None
        if isinstance(values := self.known[x], Rows) and values.shared:
            # One owner's terms can decide which of the other's rows has a given rank.
            return None
        if node.op == "top_k":
            return Aggregate(found.needs) if node.fields["k"] == 1 and not node.fields.get("indices") else None
        ranks = self.known[others[1]]
        if isinstance(ranks, Aggregate) and not ranks.moved:
            return Aggregate(found.needs | ranks.needs)
        return Aggregate(found.needs) if isinstance(ranks, Public) else None

    def _summed(self, x: Node) -> Aggregate | None:
        if x.is_bit and (basis := self._marked(x)):
            # It is a count of the rows that the members lead to, so it is about those members.
            about = self.bases(frozenset(members for members, _ in basis))
            return Aggregate(frozenset({about | {basis}}), None, basis)
        if x.is_bit and self._members(x):
            counted = frozenset({self._plain[x]})
            return Aggregate(frozenset({self.bases(counted)}), None, counted)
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

    def _over(self, x: Node, members: Node, axis: int) -> Aggregate | None:
        """Return the aggregate of x, whose rows must run along `axis`, over each group's members."""
        values, rows = self.known[x], self._members(members)
        if not rows or not isinstance(values, Rows) or values.formula is None or values.axis != axis:
            return None
        if not all(rows.is_real(path) for origin in values.origins for path in origin):
            return None
        bases = (frozenset((self._plain[members], path) for path in origin) for origin in values.origins)
        return Aggregate(frozenset(frozenset({basis}) for basis in bases), values.formula)

    def bases(self, counted: Counted) -> frozenset[Basis]:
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
        for _ in range(MOST_TERMS):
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
        while len(steps) < MOST_TERMS:
            if node.op == "lt" and self.known[node.args[0]] == ZERO and node.args[1].op == "uses":
                if node.shape != node.args[1].shape:
                    break
                node = node.args[1]
            if node.op == "uses":
                steps.append(("choice", node.args[0]))
                node = self._without_matches(node.args[1], node.args[0])
            elif node.op == "concatenate" and len(node.args) == 2 and self.known[node.args[1]] == ZERO:
                steps.append(("head", node.args[0].shape[0]))
                node = node.args[0]
            elif (start := _first_row(node)) is not None:
                steps.append(("part", start, start + node.shape[0]))
                node = node.args[0]
            else:
                break
        return node, tuple(reversed(steps))

    def _without_matches(self, marks: Node, choice: Node) -> Node:
        """Return the marks of `marks & matched`. Leaving out the unmatched rows can only lower a count."""
        if marks.op == "and":
            for kept, other in (marks.args, marks.args[::-1]):
                rows = self.known[other]
                if kept.shape == marks.shape and isinstance(rows, Rows) and rows.presence and choice in rows.chosen:
                    return kept
        return marks

    def pooled(self, a: Aggregate, b: Aggregate) -> Aggregate | None:
        """Add two counts, or two sums of the same kind, that are over different tables."""
        if a.moved or len(a.counts or ()) + len(b.counts or ()) > MOST_TERMS:
            return None
        if a.counts and b.counts:
            if len({isinstance(each, Node) for each in (*a.counts, *b.counts)}) > 1:
                return None
            tables = [
                {each if isinstance(each, Node) else table_name(each[1]) for each in x} for x in (a.counts, b.counts)
            ]
            if tables[0] & tables[1]:
                return None
            counts = a.counts | b.counts
            return Aggregate(frozenset({self.bases(counts)}), None, counts)
        if a.formula is None or a.formula != b.formula or len(a.needs) > 1 or len(b.needs) > 1:
            return None
        ((one,),), ((other,),) = a.needs, b.needs
        if {table_name(path) for _, path in one} & {table_name(path) for _, path in other} or len(
            one | other
        ) > MOST_TERMS:
            return None
        return Aggregate(frozenset({frozenset({one | other})}), a.formula)


def table_name(path: Path) -> tuple[str, str]:
    return path.table.op, path.table.fields["name"]


def _first_row(node: Node) -> int | None:
    """Return where a view starts, if it is a run of whole rows."""
    if node.op != "view" or not node.shape or not node.size or node.shape[1:] != node.args[0].shape[1:]:
        return None
    steps = zip(node.shape, node.fields["strides"], strides_of(node.shape), strict=True)
    start, within = divmod(node.fields["offset"], node.size // node.shape[0])
    return int(start) if not within and all(length == 1 or a == b for length, a, b in steps) else None
