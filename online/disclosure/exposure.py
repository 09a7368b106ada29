"""Find the outputs and stores that expose a single value or row, by sketching the program for each recipient."""

import operator
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from functools import reduce

import numpy as np

from triplemint.online.disclosure.covers import uncovered
from triplemint.online.disclosure.dependence import sketch_of
from triplemint.online.disclosure.graph import (
    MAX_ANALYSED_ARRAY,
    MAX_ANALYSED_LIVE,
    OPERATION_WORK,
    Budget,
    GaveUp,
    Graph,
    Node,
)
from triplemint.online.disclosure.model import Reason
from triplemint.online.disclosure.sketches import DEPENDS, OWN, SHOWS, VALUE, Flags, Modulus, Residues
from triplemint.online.disclosure.viewpoint import Facts, Viewpoint

# The sources that a sink exposes to a recipient, under the reason for each.
Findings = dict[Reason, int]


def exposures(graph: Graph, nodes: Sequence[Node], budget: Budget) -> dict[tuple[int, int], Findings]:
    """Return the findings by a sink's number and a recipient. A pair that is absent could not be analysed."""
    sinks = [node for node in nodes if node.kind == "sink"]
    # Parties that own nothing and get the same outputs see the same.
    received = defaultdict[int, list[Node]](list)
    for sink in sinks:
        for party in graph.recipients(sink.number):
            received[party].append(sink)
    alike = defaultdict[tuple[int, tuple[Node, ...]], list[int]](list)
    for party, theirs in received.items():
        alike[graph.owned_by(party), tuple(theirs)].append(party)

    found = dict[tuple[int, int], Findings]()
    try:
        facts, modulus = Facts(graph, nodes, budget), Modulus()
        opened = _opened_values(Viewpoint(graph, facts, modulus, budget, 0), nodes, sinks)
        for (_, seen), parties in alike.items():
            view = Viewpoint(graph, facts, modulus, budget, parties[0])
            for sink, findings in _judged(view, nodes, seen, opened).items():
                found |= {(sink.number, party): findings for party in parties}
    except GaveUp:
        pass
    return found


def _opened_values(view: Viewpoint, nodes: Sequence[Node], sinks: Sequence[Node]) -> dict[Node, Residues]:
    """Return the values that each sink gives away: its elements, and what they were scaled or shifted from."""
    if sum(arg.size for sink in sinks for arg in sink.args) <= 1:
        return {}
    given = {sink: list(_undone(view, sink)) for sink in sinks}
    wanted = {node for each in given.values() for node in each}
    values = {}
    for node, sketch, _ in _sketches(view, nodes, list(wanted), None):
        if node in wanted:
            values[node] = sketch[VALUE][sketch[DEPENDS].any(axis=0)].ravel()
    view.budget.spend(sum(len(values[node]) for each in given.values() for node in each))
    return {sink: np.concatenate([values[node] for node in each]) for sink, each in given.items()}


def _undone(view: Viewpoint, sink: Node) -> Iterator[Node]:
    for node in sink.args:
        yield node
        while node.op in ("neg", "add", "sub", "mul", "div", "astype", "view", "defined_if"):
            view.budget.spend(OPERATION_WORK // 10)
            secret = [arg for arg in node.args if arg not in view.facts.public]
            if len(secret) != 1 or secret[0].size != node.size:
                break
            yield (node := secret[0])


def _judged(
    view: Viewpoint, nodes: Sequence[Node], sinks: Sequence[Node], opened: Mapping[Node, Residues]
) -> dict[Node, Findings]:
    """Judge the outputs together, and the stores as if they were all opened too."""
    outputs = [sink for sink in sinks if sink.op != "store"]
    found = _findings(view, nodes, outputs, opened) if outputs else {}
    if len(outputs) == len(sinks):
        return found
    later = _findings(view, nodes, sinks, opened)
    # What an output exposes only once the stores are opened is exposed by the stores.
    unmasked = Findings()
    for output in outputs:
        before = reduce(operator.or_, found[output].values(), 0)
        _add(unmasked, {reason: sources & ~before for reason, sources in later.pop(output).items()})
    for findings in later.values():
        _add(findings, unmasked)
    return found | later


def _add(findings: Findings, more: Mapping[Reason, int]) -> None:
    for reason, sources in more.items():
        if sources:
            findings[reason] = findings.get(reason, 0) | sources


def _findings(
    view: Viewpoint, nodes: Sequence[Node], sinks: Sequence[Node], opened: Mapping[Node, Residues]
) -> dict[Node, Findings]:
    theirs = [opened[sink] for sink in sinks if sink in opened]
    known = np.unique(np.concatenate(theirs)) if theirs else None
    users = defaultdict[Node, list[Node]](list)
    for sink in sinks:
        for arg in dict.fromkeys(sink.args):
            users[arg].append(sink)
    found = {sink: Findings() for sink in sinks}
    for node, sketch, given in _sketches(view, nodes, list(users), known):
        if node in users:
            for findings in [*_exposed(view, node, sketch), *(_singles(view, given) if given is not sketch else ())]:
                for sink in users[node]:
                    _add(found[sink], findings)
        if given is not sketch and known is not None and (hit := _among(given[VALUE], known)).any():
            # From here on these elements count as known, so what they expose must be noted now.
            elements = given[:, hit]
            if any(_singles(view, elements)):
                for sink in filter(opened.__contains__, sinks):
                    view.budget.spend(OPERATION_WORK + len(opened[sink]) + elements.shape[1])
                    for findings in _singles(view, elements[:, np.isin(elements[VALUE], opened[sink])]):
                        _add(found[sink], findings)
    return found


def _singles(view: Viewpoint, sketch: Residues) -> list[Mapping[Reason, int]]:
    return [view.exposed(sketch[DEPENDS]), view.exposed(sketch[SHOWS])]


def _exposed(view: Viewpoint, node: Node, sketch: Residues) -> list[Mapping[Reason, int]]:
    if sketch[DEPENDS].any():
        return [*_singles(view, sketch), {"row": view.facts.rows_of[node] & view.facts.tables & ~view.own}]
    # Even a constant tells where it is null, as 0 * (1 / x) does.
    nullable = node.value is not None and node.value.undefined is not None
    return [{"value": view.graph.behind[node.number] & ~view.own}] if nullable else []


def _among(values: Residues, known: Residues) -> Flags:
    if not len(known):
        return np.zeros(values.shape, bool)
    return np.asarray(known[np.minimum(np.searchsorted(known, values), len(known) - 1)] == values)


def _sketches(
    view: Viewpoint, nodes: Sequence[Node], wanted: Sequence[Node], known: Residues | None
) -> Iterator[tuple[Node, Residues, Residues]]:
    """Yield two sketches of each node that the wanted ones need. The second takes as public what hides nothing."""
    last_use = {node: node for node in wanted}
    needed = []
    view.budget.spend(len(nodes))
    for node in reversed(nodes):
        if node in last_use:
            needed.append(node)
            for arg in node.args:
                if last_use.get(arg, arg) is arg:
                    last_use[arg] = node
    plain, informed, live = dict[Node, Residues](), dict[Node, Residues](), 0
    for node in reversed(needed):
        elements = max(node.size, 0 if node.kind == "move" else sum(arg.size for arg in node.args) // 2)
        if elements > MAX_ANALYSED_ARRAY or live + node.size > MAX_ANALYSED_LIVE:
            raise GaveUp
        view.budget.spend(work := elements + OPERATION_WORK * (1 if node.kind == "move" else 2) + 10 * len(node.args))
        sketch = given = sketch_of(view, node, [plain[arg] for arg in node.args])
        operands = [informed.get(arg, plain[arg]) for arg in node.args]
        if (bare := uncovered(view, node, operands)) or any(arg in informed for arg in node.args):
            view.budget.spend(work)
            given = sketch_of(view, node, bare or operands)
        yield node, sketch, given

        if last_use[node] is not node:
            plain[node] = sketch.astype(np.uint32, order="C")
            if known is not None and (hit := _among(given[VALUE], known)).any():
                given = given.copy()
                given[OWN:] *= ~hit
            if given is not sketch:
                informed[node] = given.astype(np.uint32, order="C")
            live += node.size * (1 + (node in informed))
        for arg in set(node.args):
            if last_use[arg] is node:
                live -= arg.size * (1 + (informed.pop(arg, None) is not None))
                del plain[arg]
