"""Notice aggregates over different members of one table, whose difference can be about a single row."""

from collections.abc import Hashable, Mapping
from typing import NamedTuple

from triplemint.online.disclosure.aggregates import Aggregate, table_name
from triplemint.online.disclosure.graph import Budget, Node
from triplemint.online.disclosure.rows import Path, Rows


class _Subset(NamedTuple):
    table: tuple[str, str]
    members: Node
    paths: frozenset[Path]


class Overlaps:
    def __init__(self, known: Mapping[Node, object], plain: Mapping[Node, Node], budget: Budget) -> None:
        self._known, self._plain, self._budget = known, plain, budget
        self._subsets: dict[Node, frozenset[_Subset]] = {}

    def mix(self, node: Node, known: object) -> bool:
        """Note the subsets behind an aggregate or a guarded value, and return whether two are of one table."""
        if node.op in ("sort_rows", "compact"):
            return False
        parts = [self._subsets[arg] for arg in node.args if arg in self._subsets]
        if isinstance(known, Aggregate) and node.kind != "elementwise" and not parts:
            parts = [_subsets_of(known)]
        self._budget.spend(10 * sum(map(len, parts)))
        subsets = self._subsets[node] = frozenset[_Subset]().union(*parts)
        # Columns of one table of groups stand side by side, although each leaves out its own missing cells.
        side_by_side = node.kind in ("sink", "move")
        kinds: set[Hashable] = {
            (each.table, each.paths, self._conditions(each.members) if side_by_side else each.members)
            for each in subsets
        }
        return len(kinds) > len({each.table for each in subsets})

    def _conditions(self, members: Node) -> frozenset[Node]:
        """Return the bits that a member must meet, apart from those that say which rows and cells exist."""
        waiting, seen, conditions = [members], set[Node](), set[Node]()
        while waiting:
            self._budget.spend(10)
            node = self._plain[waiting.pop()]
            if node in seen or (isinstance(rows := self._known[node], Rows) and rows.presence):
                continue
            seen.add(node)
            if node.op in ("and", "mul"):
                waiting += node.args
            else:
                conditions.add(node)
        return frozenset(conditions)


def _subsets_of(aggregate: Aggregate) -> frozenset[_Subset]:
    paths = dict[tuple[tuple[str, str], Node], set[Path]]()
    for need in aggregate.needs:
        for basis in need:
            for members, path in basis:
                paths.setdefault((table_name(path), members), set()).add(path)
    return frozenset(_Subset(table, members, frozenset(found)) for (table, members), found in paths.items())
