"""Work out the account of what a program reveals."""

import json
from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import Any

from triplemint.common.protocols import PROTOCOL_INFO, min_parties
from triplemint.common.stock import StockSpec
from triplemint.online.cost import cost
from triplemint.online.disclosure import model
from triplemint.online.disclosure.exposure import Findings, exposures
from triplemint.online.disclosure.graph import Budget, GaveUp, Graph, too_many_inputs
from triplemint.online.disclosure.guards import min_sizes
from triplemint.online.disclosure.model import Account, Reason
from triplemint.online.io.dtypes import dtype_to_json
from triplemint.online.io.specs import Input, Output, TableInput
from triplemint.online.program import Program

# The outputs and stored secrets, and for each of them the inputs that it is computed from.
MAX_ACCOUNT_NAMES = 100_000

CANNOT_SEE = (
    "Results can be combined, even over several computations. Two totals that differ by one row give that row away.",
    "A total can be about one row, if the data, a filter, or a recipient's weights, bounds or keys leave no other.",
    "Several sums of the same values can be solved for them. Terms can also cancel unnoticed after a sort or a join.",
    "A group's smallest size counts the recipient's own rows too. A minimum, maximum or median is some row's value.",
    "Parties can pool what they know, and a stored secret may be known to one, or be a mask that is removed later.",
    "A program can hide values in the digits of a large number, or behind terms that do nothing, or overflow.",
    "Noise, or a random bit, may be too weak, or be scaled down or cancelled afterwards. It never removes a warning.",
)


def account_of(program: Program, spec: StockSpec, names: Sequence[str]) -> Account:
    """Return what a program reveals. `names` has each party's name, in the order of their numbers.

    Time and memory are bounded, but this can take seconds, so a service must not call it on its event loop. It raises
    `InvalidInput` if the program cannot be compiled at this level, or has too many inputs to list.
    """
    price, info = cost(program, spec), PROTOCOL_INFO[spec.protocol]
    graph = Graph(json.loads(program.graph_json)["operations"], len(names))
    if sum(1 + graph.behind[sink].bit_count() for sink in graph.sinks) > MAX_ACCOUNT_NAMES:
        raise too_many_inputs()
    findings, sizes = _analysed(graph)
    scales = graph.noise_scales()
    outputs, stores = list[model.AccountOutput](), list[model.AccountStore]()
    for sink in graph.sinks:
        name, shared = graph.operations[sink]["name"], _result(graph, sink, findings, sizes.get(sink), names)
        shared["noise_scale"] = float(scales[sink]) if sink in scales else None
        if graph.operations[sink]["op"] == "store":
            layout, replaces = program.stores[name], name in program.replaces or name in program.loads
            stores.append(model.AccountStore(**shared, **_typed(layout.shape, layout.dtype), replaces=replaces))
        else:
            to = [names[party - 1] for party in graph.recipients(sink)]
            outputs.append(model.AccountOutput(**shared, **_layout(program.outputs[name]), to=to))
    results: list[model.Result] = [*outputs, *stores]
    threshold = info.threshold(max(len(names), min_parties(spec.protocol)))
    loads = {name: layout for name, layout in program.loads.items() if "/" not in name}
    return Account(
        program=program.name,
        parties=list(names),
        needs=price.needs,
        inputs=[_input(each, names) for each in program.inputs.values()],
        outputs=outputs,
        stores=stores,
        loads=[model.Stored(name=name, **_typed(each.shape, each.dtype)) for name, each in loads.items()],
        collections=[
            model.Stored(name=name, **_typed([table.max_rows], *table.columns.values()))
            for name, table in program.collections.items()
        ],
        trust=model.Trust(
            protocol=spec.protocol,
            security=spec.security,
            insecure=spec.insecure,
            passive=info.passive,
            threshold=threshold,
        ),
        cost=model.AccountCost(rounds=price.rounds, memory=price.memory),
        complete=all(each.reason != "unchecked" for result in results for each in result.exposes),
        cannot_see=list(CANNOT_SEE),
    )


def _analysed(graph: Graph) -> tuple[Mapping[tuple[int, int], Findings], Mapping[int, int]]:
    budget = Budget()
    try:
        nodes = graph.nodes(budget)
        sizes = min_sizes(nodes, budget)
        return exposures(graph, nodes, budget), sizes
    except GaveUp:
        return {}, {}


def _result(
    graph: Graph, sink: int, found: Mapping[tuple[int, int], Findings], min_size: int | None, names: Sequence[str]
) -> dict[str, Any]:
    """Return the fields that outputs and stored secrets have in common."""
    behind = graph.behind[sink]
    recipients = defaultdict[tuple[str, str, int | None], list[int]](list)
    reasons = dict[tuple[str, str, int | None], Reason]()
    for party in graph.recipients(sink):
        for reason, sources in found.get((sink, party), {"unchecked": behind & ~graph.owned_by(party)}).items():
            # A recipient cannot choose a single row of a group that must have several.
            if reason != "chosen" or (min_size or 1) == 1:
                for source in graph.members(sources):
                    recipients[key := (_kind(source), source["name"], source.get("party"))].append(party)
                    reasons.setdefault(key, reason)
    exposes = [
        model.Exposure.model_validate(
            {
                "kind": kind,
                "name": name,
                "party": owner and names[owner - 1],
                "to": [names[party - 1] for party in dict.fromkeys(parties)],
                "reason": reasons[kind, name, owner],
            }
        )
        for (kind, name, owner), parties in recipients.items()
    ]
    # A stored secret or a collection could hold anybody's values.
    owners = {owner for _, _, owner in recipients}
    listed = defaultdict[str, dict[str, None]](dict)
    for source in graph.members(behind):
        listed[_kind(source)][source["name"]] = None
    return {
        "name": graph.operations[sink]["name"],
        "depends_on": list(listed["input"]),
        "loads": list(listed["load"]),
        "collections": list(listed["collection"]),
        "min_size": None if set(reasons.values()) - {"chosen", "unchecked"} else min_size,
        "raw": bool(exposes),
        "raw_for": [name for party, name in enumerate(names, 1) if owners & {party, None}],
        "exposes": exposes,
    }


def _kind(source: Mapping[str, Any]) -> str:
    return "input" if "party" in source else str(source["op"])


def _typed(shape: Sequence[int], dtype: object) -> dict[str, Any]:
    return {"shape": list(shape), "dtype": dtype_to_json(dtype)}


def _input(spec: Input | TableInput, names: Sequence[str]) -> model.AccountInput:
    if isinstance(spec, Input):
        typed = _typed(spec.shape, spec.dtype)
    else:
        columns = [model.Column(name=name, dtype=dtype_to_json(dtype)) for name, dtype in spec.columns.items()]
        typed = {"shape": [spec.max_rows], "dtype": {"type": "table"}, "columns": columns}
    return model.AccountInput(name=spec.name, party=names[spec.party - 1], trusted_range=spec.trusted_range, **typed)


def _layout(output: Output) -> dict[str, Any]:
    if (structure := output.structure) is None:
        return {"kind": "array", "shape": list(output.shape), "fields": []}
    shape = [structure.rows] if structure.kind == "records" else []
    return {"kind": structure.kind, "shape": shape, "fields": [member.name for member in structure.members]}
