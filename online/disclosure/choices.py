"""Sketches of sorts, joins and order statistics, which choose rows in secret.

Each result is a random function of all the rows that it could be. If those are single rows and not aggregates, the
result is a row too, and gets a new number.
"""

from collections.abc import Hashable

import numpy as np

from triplemint.online.disclosure.graph import Node
from triplemint.online.disclosure.products import gate, weighted_sums
from triplemint.online.disclosure.sketches import DEPENDS, OWN, PLANES, SHOWS, VALUE, Residues, aligned, is_zero
from triplemint.online.disclosure.viewpoint import Exposed, Viewpoint, is_extreme_or_index
from triplemint.online.io.shapes import Shape

# More order statistics of one column than this are treated as a sort. A quantile takes two.
_MOST_STATISTICS = 32


def compared(view: Viewpoint, sketch: Residues) -> Residues:
    """Mark a comparison with the recipient's own secret, which is the answer to one question and not a value."""
    mixed = (sketch[OWN] != 0) & ~is_zero(sketch[DEPENDS])
    if mixed.any():
        noise = np.stack([view.modulus.hash(("compared", k), sketch[VALUE]) for k in range(3)])
        for planes in (DEPENDS, SHOWS):
            sketch[planes] = np.where(mixed, noise, sketch[planes])
    return sketch


def ordered(view: Viewpoint, node: Node, x: Residues, valid: Residues | None = None) -> Residues:
    kept = x if valid is None else gate(view, node, node.args[1], valid, x, np.zeros_like(x))
    sketch = _spread(view, node, _mixed(view, kept))
    if not is_extreme_or_index(node):
        return _as_rows(view, node, node, node.shape, sketch, x)
    return compared(view, sketch) if node.fields.get("indices") else sketch


def row_choice(view: Viewpoint, node: Node, *operands: Residues) -> Residues:
    total = np.zeros((PLANES, 1), np.uint64)
    for x in operands:
        total = _mixed(view, np.concatenate([total, x.reshape(PLANES, -1)], axis=1))
    return _as_rows(view, node, node, node.shape, _spread(view, node, total), *operands)


def moved(view: Viewpoint, node: Node, choice: Residues, x: Residues) -> Residues:
    values, decided = _mixed(view, x), aligned(_mixed(view, choice), len(node.shape))
    total = (values + decided) % view.modulus.p
    total[SHOWS] = np.where(is_zero(values[SHOWS]), decided[SHOWS], values[SHOWS])
    shape = node.shape[:1] + (1,) * (len(node.shape) - 1)
    return _as_rows(view, node, (node.op, node.args[0]), shape, _spread(view, node, total), x)


def order_statistic(view: Viewpoint, node: Node, x: Residues, members: Residues, ranks: Residues) -> Residues:
    weighted = x * view.modulus.random("weight", 0, x.shape[1:]) % view.modulus.p
    total = weighted_sums(view, node, weighted[:, None, :], members)[:, 0]
    # The same group under several ranks is a sort by another name.
    groups = total[VALUE][total[VALUE] != 0]
    repeats = int(np.unique(groups, return_counts=True)[1].max(initial=1))
    shown = np.where(is_zero(total[SHOWS]), ranks[SHOWS], total[SHOWS])
    total = (total + ranks) % view.modulus.p
    total[SHOWS] = shown
    sketch = _spread(view, node, total)
    if repeats > 1 or view.facts.statistics[node.args[0], node.args[1]] > _MOST_STATISTICS:
        return _as_rows(view, node, node, node.shape, sketch, x)
    return sketch


def _mixed(view: Viewpoint, x: Residues) -> Residues:
    """Return a random combination of the rows."""
    weights = view.modulus.random("weight", 0, (x.shape[1],) + (1,) * (x.ndim - 2))
    return np.asarray((x * weights % view.modulus.p).sum(axis=1, keepdims=True) % view.modulus.p)


def _spread(view: Viewpoint, node: Node, total: Residues) -> Residues:
    """Return a different random function of `total` for each element of the result."""
    label: Hashable = node.op, node.fields.get("indices"), node.fields.get("descending"), node.fields.get("repeats")
    if node.fields.get("shuffle"):
        # No two shuffles give the same order, so their results must not cancel.
        label = node.op, node.number
    value = view.modulus.hash(label, total[VALUE], view.modulus.random("place", 0, node.shape))
    sketch = np.asarray(total * view.modulus.hash("slope", value) % view.modulus.p)
    sketch[VALUE] = value
    return sketch


def _as_rows(view: Viewpoint, node: Node, key: Hashable, shape: Shape, sketch: Residues, *data: Residues) -> Residues:
    """Number the result's rows anew, if they are chosen from rows that the recipient does not own."""
    sources = view.facts.rows_of[node] & ~view.own | view.sources(*(x[SHOWS] for x in data))
    if sources:
        rows = view.rows(key, shape, Exposed("joined" if node in view.facts.joined else "row", sources))
        moments = view.modulus.moments(view.modulus.hash("row", sketch[VALUE]), rows)
        for planes in (DEPENDS, SHOWS):
            # What comes from one row only, or from none, still does so after it is moved.
            stays = is_zero(sketch[planes]) | view.modulus.is_single(sketch[planes])
            sketch[planes] = np.where(stays, sketch[planes], moments)
    return sketch
