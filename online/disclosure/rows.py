"""Follow rows through the graph, so that a count of marked rows can be matched with the rows that a sum adds up."""

from collections.abc import Hashable, Mapping
from dataclasses import dataclass, replace
from functools import reduce
from typing import NamedTuple

import numpy as np

from triplemint.online.disclosure.graph import MAX_ANALYSED_ARRAY, Budget, Node
from triplemint.online.io.shapes import padded_shape, strides_of

# Rows that come from more places, or through more steps, are not followed.
_MOST_PATHS, _MOST_STEPS = 128, 32

# One step from an array's rows back towards their table: ("part", start, stop) of a concatenation, the ("head", n) of
# the rows before, or ("choice", operation).
Step = tuple[Hashable, ...]


class Path(NamedTuple):
    steps: tuple[Step, ...]
    table: Node

    def after(self, step: Step) -> "Path":
        return Path((step, *self.steps), self.table)

    @property
    def choices(self) -> list[Node]:
        return [step[1] for step in self.steps if isinstance(step[1], Node)]


# Paths that together account for every row of an array.
Origin = frozenset[Path]


class Public(NamedTuple):
    """An array that no secret enters. If all its elements are equal, `uniform` stands for their value."""

    uniform: Hashable = None


ZERO = Public(0)


@dataclass(frozen=True)
class Rows:
    """An array with a row at each index along `axis`. A joined row has several `origins`.

    `formula` identifies the one function that computes each row from its origins, and is None if there is none. Where a
    bit is 1, the rows at the end of the `real` paths are no padding, and the choices in `chosen` have found a row. A
    pair in `real_if` says that its path is real too, provided that its choice has found a row. Bits are `presence`
    if they only say which rows and cells exist. Values are `shared` if each has terms from several owners.
    """

    axis: int
    origins: tuple[Origin, ...]
    formula: int | None
    real: frozenset[Path] = frozenset()
    chosen: frozenset[Node] = frozenset()
    real_if: frozenset[tuple[Node, Path]] = frozenset()
    presence: bool = False
    shared: bool = False

    def is_real(self, path: Path) -> bool:
        return path in self.real or (path.table.op in ("input", "load") and not path.choices)


Known = Mapping[Node, object]


def repeats(paths: list[Path]) -> bool:
    """Return whether these paths can lead to one row twice."""
    tables = {(path.table.op, path.table.fields["name"]) for path in paths}
    return len(tables) < len(paths) or any(choice.op == "lookup" for path in paths for choice in path.choices)


def rows_of(node: Node, known: Known, budget: Budget) -> Rows | None:
    """Return what is known of a node's rows, given what is known of its operands."""
    if not node.shape or not node.size:
        return None
    if node.kind == "source":
        return _source(node)
    if node.op in ("view", "take"):
        rows = _viewed(node, known, budget)
    elif node.op == "concatenate":
        rows = _concatenated(node, known)
    elif node.kind == "elementwise":
        rows = _combined(node, known)
    elif node.op in ("sort_rows", "compact", "lookup", "gather"):
        rows = _moved(node, known)
    else:
        return None
    paths = [*(path for origin in rows.origins for path in origin), *rows.real, *rows.real_if] if rows else []
    budget.spend(10 * len(paths))
    too_long = rows and any(len(path.steps) > _MOST_STEPS for origin in rows.origins for path in origin)
    return None if too_long or len(paths) > 2 * _MOST_PATHS else rows


def _source(node: Node) -> Rows | None:
    if node.op in ("random", "random_bits"):
        return None
    origin = frozenset({Path((), node.args[0] if node.args else node)})
    # A table is 0 in its padding, so a bit that is 1 is in a real row.
    presence = node.op in ("table", "collection") or bool(node.fields.get("present"))
    return Rows(0, (origin,), 0, origin if node.is_bit else frozenset(), presence=presence)


def _after(rows: Rows, step: Step) -> Rows:
    origins = tuple(frozenset(path.after(step) for path in origin) for origin in rows.origins)
    real = frozenset(path.after(step) for path in rows.real)
    return Rows(rows.axis, origins, rows.formula, real, presence=rows.presence, shared=rows.shared)


def _viewed(node: Node, known: Known, budget: Budget) -> Rows | None:
    (arg,) = node.args
    if not isinstance(rows := known.get(arg), Rows) or node.size > MAX_ANALYSED_ARRAY:
        return None
    budget.spend(node.size // 8 * len(node.shape))
    count, stride = arg.shape[rows.axis], strides_of(arg.shape)[rows.axis]
    places = node.positions().reshape(node.shape)
    numbers = places // stride % count
    for axis in sorted(range(len(node.shape)), key=lambda axis: node.shape[axis] != count):
        length = node.shape[axis]
        # Each row must take the same columns of the row with its own number.
        columns = places - np.arange(length).reshape(-1, *(1,) * (len(node.shape) - axis - 1)) * stride
        if length <= count and not numbers.take(0, axis).any() and (columns == columns.take([0], axis)).all():
            return replace(rows if length == count else _after(rows, ("head", length)), axis=axis)
    return None


def _concatenated(node: Node, known: Known) -> Rows | None:
    parts = [known.get(arg) for arg in node.args]
    tables = [part for part in parts if isinstance(part, Rows)]
    if not tables or len({part.axis for part in tables}) > 1 or len(parts) > _MOST_PATHS:
        return None
    shared = any(part.shared for part in tables)
    if axis := tables[0].axis:
        # These are columns side by side.
        if not all(isinstance(part, Rows) or part == ZERO for part in parts):
            return None
        formulas = tuple(part.formula for part in tables)
        real = frozenset.intersection(*(part.real for part in tables))
        return Rows(axis, _origins(tables), None if None in formulas else hash(formulas), real, shared=shared)
    if len(tables) < len(parts):
        return None
    start, placed = 0, []
    for arg, part in zip(node.args, tables, strict=True):
        placed.append(_after(part, ("part", start, start := start + arg.shape[0])))
    origins = tuple(
        frozenset[Path]().union(*(part.origins[k % len(part.origins)] for part in placed))
        for k in range(max(len(part.origins) for part in placed))
    )
    formula = tables[0].formula if len({part.formula for part in tables}) == 1 else None
    real = frozenset[Path]().union(*(part.real for part in placed))
    return Rows(0, origins, formula, real, presence=all(part.presence for part in placed), shared=shared)


def _origins(parts: list[Rows]) -> tuple[Origin, ...]:
    return tuple(dict.fromkeys(origin for part in parts for origin in part.origins))


def _combined(node: Node, known: Known) -> Rows | None:
    rank, axis = len(node.shape), None
    operands, formulas = list[Rows | None](), list[Hashable]()
    for arg in node.args:
        rows = known.get(arg)
        if isinstance(rows, Rows):
            own_axis = rows.axis + rank - len(arg.shape)
            if axis in (None, own_axis) and arg.shape[rows.axis] == node.shape[own_axis]:
                axis = own_axis
                operands.append(rows)
                continue
        operands.append(None)
    if axis is None:
        return None
    for arg, rows in zip(node.args, operands, strict=True):
        if isinstance(public := known.get(arg), Public):
            same_in_all_rows = arg.number if padded_shape(arg.shape, rank)[axis] == 1 else None
            formulas.append(same_in_all_rows if public.uniform is None else repr(public.uniform))
        else:
            formulas.append(rows and rows.formula)
    parts = [rows for rows in operands if rows]
    values = [rows for rows in parts if not rows.presence]
    shared = any(rows.shared for rows in values) or _have_several_owners(values)
    # Unless the owners' terms are only added, one of them can weight the other's rows so that a single one counts.
    linear = node.op in ("add", "sub", "neg") or (node.op in ("mul", "where", "defined_if") and len(values) == 1)
    lost = None in formulas or _filters(node, operands) or (shared and not linear)
    formula = None if lost else hash((node.op, *formulas))
    presence = node.op in ("and", "not") and all(rows and rows.presence for rows in operands)
    result = Rows(axis, _origins(parts), formula, presence=presence, shared=shared)
    if node.op == "or" and len(parts) == 2:
        return replace(result, real=parts[0].real & parts[1].real, chosen=parts[0].chosen & parts[1].chosen)
    if node.op == "where" and known.get(node.args[2]) == ZERO:
        parts = [rows for rows in operands[:2] if rows]
    elif node.op not in ("and", "mul"):
        return result
    return reduce(_both, parts, result) if node.is_bit else result


def _have_several_owners(parts: list[Rows]) -> bool:
    """Return whether these arrays can put values of different owners into one row."""
    tables = [frozenset(path.table for origin in rows.origins for path in origin) for rows in parts]
    owners = {table.fields.get("party", table) for each in tables for table in each}
    return len(owners) > 1 and len({rows.origins for rows in parts}) > 1


def _filters(node: Node, operands: list[Rows | None]) -> bool:
    """Return whether a condition blanks out some rows' values, which a count of all the rows would not notice."""
    parts = [rows for rows in operands if rows]
    if node.op not in ("mul", "and", "or", "where") or len(parts) < 2:
        return False
    conditions = [rows for arg, rows in zip(node.args, operands, strict=True) if rows and arg.is_bit]
    if all(rows.presence for rows in conditions) or (node.is_bit and any(rows.presence for rows in conditions)):
        return False
    return not node.is_bit or len({rows.origins for rows in parts}) > 1


def _both(a: Rows, b: Rows) -> Rows:
    chosen, real_if = a.chosen | b.chosen, a.real_if | b.real_if
    real = a.real | b.real | {path for choice, path in real_if if choice in chosen}
    return replace(a, real=real, chosen=chosen, real_if=real_if)


def _moved(node: Node, known: Known) -> Rows | None:
    choice, data = node.args if node.op == "gather" else (node, node.args[0])
    if not isinstance(rows := known.get(data), Rows) or rows.axis:
        return None
    rows = _after(rows, ("choice", choice))
    if node.op != "gather":
        return replace(rows, chosen=frozenset({node}), presence=True)
    if choice.op == "sort_rows":
        return rows
    # A row that has no source holds a copy of another.
    return replace(rows, real=frozenset(), real_if=frozenset((choice, path) for path in rows.real))
