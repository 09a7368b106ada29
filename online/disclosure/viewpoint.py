"""What one recipient does not know: the rows of the others' secrets, each with a number."""

from collections import Counter
from collections.abc import Hashable, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from triplemint.online.disclosure.graph import Budget, Graph, Node
from triplemint.online.disclosure.model import Reason
from triplemint.online.disclosure.sketches import Modulus, Residues
from triplemint.online.io.shapes import Shape

_KEEP_KEYS = ("and", "mul", "where", "astype", "defined_if", "compact", "sort_rows", "gather")


class Exposed(NamedTuple):
    reason: Reason
    sources: int


class Facts:
    """What follows from the graph's structure alone, whoever the recipient is."""

    def __init__(self, graph: Graph, nodes: Sequence[Node], budget: Budget) -> None:
        self._budget = budget
        # The sources whose rows an array still has one by one, and those sources that are tables.
        self.rows_of: dict[Node, int] = {}
        self.tables = 0
        # Tables' `valid` bits, arrays that no secret enters, and those among them whose values the sketches lose.
        self.padding, self.public, self.computed = set[Node](), set[Node](), set[Node]()
        self.statistics = Counter((node.args[0], node.args[1]) for node in nodes if node.op == "order_statistic")
        # A column, a stored secret or a collection can be read more than once.
        self.first_read: dict[Node, Node] = {}
        reads: dict[Hashable, Node] = {}
        self.joined = set[Node]()
        self._lengths: dict[int, int] = {}
        # For bits that are 1 only where a row equals one party's single key, the sources of such keys.
        self.keys: dict[Node, int] = {}
        # Arrays that reach a sink without becoming one number, and those that do so element by element.
        self.in_arrays = _leading_to_sinks(nodes, ("sum", "matmul"))
        self.in_elements = _leading_to_sinks(nodes, ())
        for node in nodes:
            self.keys[node] = self._keys(node, graph)
            self.rows_of[node] = self._rows(node, graph.behind[node.number])
            if node.op == "lookup" or self.joined.intersection(node.args):
                self.joined.add(node)
            if node.kind == "source":
                name, tables = node.fields.get("name", node.number), [self.first_read[arg] for arg in node.args]
                key = node.op, name, bool(node.fields.get("present")), *tables
                self.first_read[node] = reads.setdefault(key, node)
            if node.op in ("table", "collection"):
                self.tables |= graph.behind[node.number]
                self.padding.add(node)
            elif node.kind == "move" and self.padding.issuperset(node.args):
                self.padding.add(node)
            elif node.kind != "source" and self.public.issuperset(node.args):
                self.public.add(node)
                exact = node.kind in ("constant", "move") or node.op in ("neg", "add", "sub", "mul", "div", "not")
                if not exact or self.computed.intersection(node.args):
                    self.computed.add(node)

    def _keys(self, node: Node, graph: Graph) -> int:
        keys = 0
        if node.op in ("eq", "lookup") and any(arg.size > 1 for arg in node.args):
            for arg in node.args:
                sources = graph.behind[arg.number]
                if sources and (arg.size == 1 or (node.op == "lookup" and arg.shape[0] == 1)):
                    owner = next(graph.members(sources)).get("party", 0)
                    keys |= 0 if sources & ~graph.owned_by(owner) else sources
        elif node.is_bit and (node.kind == "move" or node.op in _KEEP_KEYS):
            for arg in node.args:
                keys |= self.keys[arg]
        return keys

    def _rows(self, node: Node, behind: int) -> int:
        if node.size <= 1 and node.kind != "sink":
            return 0
        if node.kind == "source":
            self._lengths[behind] = node.shape[0]
            return behind
        sources = 0
        for arg in node.args:
            sources |= self.rows_of[arg]
        if node.op in ("solve", "order_statistic") or is_extreme_or_index(node):
            return 0
        if node.kind != "reduction":
            return sources
        # A sum across a table's columns keeps its rows, and one down a column does not.
        terms = node.args[0].shape[1] if node.op == "matmul" else node.args[0].size // node.size
        kept = 0
        self._budget.spend(sources.bit_count() * (2 + sources.bit_length() // 1000))
        while source := sources & -sources:
            kept |= source if terms < self._lengths[source] <= node.size else 0
            sources ^= source
        return kept


def _leading_to_sinks(nodes: Sequence[Node], reductions: Sequence[str]) -> set[Node]:
    found = set[Node]()
    for node in reversed(nodes):
        if node.kind == "sink" or (node in found and (node.kind in ("move", "elementwise") or node.op in reductions)):
            found.update(arg for arg in node.args if arg.size > 1)
    return found


def is_extreme_or_index(node: Node) -> bool:
    """Return whether this is a largest value, or the positions of a few of the largest. Those count as aggregates."""
    if node.op != "top_k":
        return False
    return bool(node.fields["k"] <= (max(2, node.args[0].shape[0] // 2) if node.fields.get("indices") else 1))


class Viewpoint:
    """Numbers the rows that a party does not know: those of sources, and those that a sort or a join has moved."""

    def __init__(self, graph: Graph, facts: Facts, modulus: Modulus, budget: Budget, party: int) -> None:
        self.graph, self.facts, self.modulus, self.budget = graph, facts, modulus, budget
        self.own = graph.owned_by(party)
        self._firsts: dict[Hashable, int] = {}
        self._starts, self._blocks = [1], list[Exposed]()
        self._start_array = np.array(self._starts, np.uint64)

    def supplies(self, node: Node) -> bool:
        """Return whether an array comes from the recipient's inputs, and from no other party's."""
        sources = self.graph.behind[node.number]
        return bool(sources) and not sources & ~self.own

    def picks(self, bits: Node) -> bool:
        """Return whether these bits select the rows that match a single key of the recipient's."""
        return bool(self.facts.keys[bits] & self.own)

    def rows(self, key: Hashable, shape: Shape, meaning: Exposed) -> Residues:
        """Return a row number for each element of `shape`. The same arguments give the same numbers."""
        count = int(np.prod(shape))
        if (key, count, meaning) not in self._firsts:
            self._firsts[key, count, meaning] = self._starts[-1]
            self._starts.append(self._starts[-1] + count)
            self._blocks.append(meaning)
        first = self._firsts[key, count, meaning]
        return np.arange(first, first + count, dtype=np.uint64).reshape(shape)

    def exposed(self, moments: Residues) -> Mapping[Reason, int]:
        """Return the sources of the elements that each depend on exactly one row."""
        found = dict[Reason, int]()
        if len(rows := self.modulus.single_rows(moments)):
            if len(self._start_array) < len(self._starts):
                self.budget.spend(len(self._starts) // 4)
                self._start_array = np.array(self._starts, np.uint64)
            self.budget.spend(len(rows))
            for block in np.unique(np.searchsorted(self._start_array, rows, side="right")).tolist():
                if 0 < block <= len(self._blocks):
                    reason, sources = self._blocks[block - 1]
                    found[reason] = found.get(reason, 0) | sources
        return found

    def sources(self, *arrays: Residues) -> int:
        sources = 0
        for moments in arrays:
            for each in self.exposed(moments).values():
                sources |= each
        return sources
