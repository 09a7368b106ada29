"""Terms that seem to cover the values of an array that is output, but do not.

An aggregate that is the same for all rows cannot hide each of them, as in `x.sum() - x`. Nor can a term that the
recipient can multiply by zero.
"""

from collections.abc import Sequence

import numpy as np

from triplemint.online.disclosure.graph import Node
from triplemint.online.disclosure.sketches import DEPENDS, SHOWS, VALUE, Flags, Residues, aligned
from triplemint.online.disclosure.viewpoint import Viewpoint


def uncovered(view: Viewpoint, node: Node, operands: Sequence[Residues]) -> list[Residues] | None:
    """Return the operands with such terms taken as known, or None if there are none."""
    if node.kind != "elementwise" or node not in view.facts.in_elements or not view.facts.rows_of[node] & ~view.own:
        return None
    view.budget.spend(node.size // 2)
    wide = [aligned(x, len(node.shape)).astype(np.uint64) for x in operands]
    single = [view.modulus.is_single(x[SHOWS]) for x in wide]
    changed = False
    for k, (arg, x) in enumerate(zip(node.args, wide, strict=True)):
        weak = _is_repeated(x, node) & ~single[k] | (node.op in ("add", "sub") and _can_be_zeroed(view, arg))
        beside_a_value = any(flags.any() for flags in single[:k] + single[k + 1 :])
        if beside_a_value and (weak & x[DEPENDS].any(axis=0)).any():
            x[DEPENDS.start :] *= ~weak
            single[k], changed = single[k] & ~weak, True
    return [x.reshape(old.shape) for x, old in zip(wide, operands, strict=True)] if changed else None


def _is_repeated(x: Residues, node: Node) -> Flags:
    """Return the elements that are the same all along an axis of the result."""
    repeated = np.zeros(x.shape[1:], bool)
    for axis, length in enumerate(node.shape):
        if length > 1:
            repeated |= (x[VALUE] == x[VALUE].take([0], axis)).all(axis, keepdims=True)
    return repeated


def _can_be_zeroed(view: Viewpoint, term: Node) -> bool:
    return term.op in ("mul", "matmul") and any(map(view.supplies, term.args))
