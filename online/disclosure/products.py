"""Sketches of products. A secret bit does not hide the value that it multiplies: it lets it through, or not."""

import operator
from functools import reduce

import numpy as np

from triplemint.online.disclosure.graph import Node
from triplemint.online.disclosure.sketches import DEPENDS, OWN, SHOWS, VALUE, Flags, Residues, is_zero
from triplemint.online.disclosure.viewpoint import Exposed, Viewpoint

# A matrix product does this many multiplications in the time that other operations take for one element.
_PRODUCTS_PER_ELEMENT = 32


def product(view: Viewpoint, a: Residues, b: Residues) -> Residues:
    sketch = np.asarray((a * b[VALUE] + b * a[VALUE]) % view.modulus.p)
    sketch[VALUE] = a[VALUE] * b[VALUE] % view.modulus.p
    return sketch


def gate(view: Viewpoint, node: Node, condition: Node, bits: Residues, a: Residues, b: Residues) -> Residues:
    """Return the sketch of `where(bits, a, b)`. It shows a single row if a branch does, or else if the bit does."""
    modulus, p = view.modulus, view.modulus.p
    a, b = steered(view, node, condition, bits, a), steered(view, node, condition, bits, b)
    from_a, from_b = a * bits[VALUE] % p, b * modulus.minus(1, bits[VALUE]) % p
    from_bits = bits * modulus.minus(a[VALUE], b[VALUE]) % p
    from_bits[VALUE] = 0
    if condition in view.facts.padding:
        # Think of the table as full, so that a sum of a column equals its sum over the valid rows.
        from_a[SHOWS] = a[SHOWS]
    sketch = np.asarray((from_a + from_b + from_bits) % p)

    shown = (from_a[SHOWS] + from_b[SHOWS]) % p
    in_a, in_b = modulus.is_single(from_a[SHOWS]), modulus.is_single(from_b[SHOWS])
    if (either := in_a & in_b & ~modulus.is_single(shown)).any():
        sources = view.sources(from_a[SHOWS] * either, from_b[SHOWS] * either)
        rows = view.rows(node, either.shape, Exposed("value", sources))
        shown = np.where(either, modulus.moments(modulus.hash("either", sketch[VALUE]), rows), shown)
    shown = np.where(in_a == in_b, shown, np.where(in_a, from_a[SHOWS], from_b[SHOWS]))
    only_bit = ~(in_a | in_b) & is_zero(shown)
    if (in_bit := ~(in_a | in_b | only_bit) & modulus.is_single(from_bits[SHOWS])).any():
        only_bit |= in_bit & ("value" in view.exposed(from_bits[SHOWS] * in_bit))
    sketch[SHOWS] = np.where(only_bit, from_bits[SHOWS], shown)
    return sketch


def steered(view: Viewpoint, node: Node, factor: Node, mask: Residues, x: Residues) -> Residues:
    """Return x as the recipient can see it after multiplying by `mask`, if the recipient decides on that mask.

    The elements that the mask can pick get one and the same row, so that even their sum shows a single row.
    """
    if not _may_be_mask(view, node, factor) or (x[VALUE].size > 1 and mask[VALUE].min() == mask[VALUE].max()):
        return x
    where, sources = _choosable(view, x, _in_own_hands(view, factor, mask) & (mask[VALUE] > 1))
    if not sources:
        return x
    row = view.rows("chosen", (), Exposed("chosen", sources))
    sketch = np.broadcast_to(x, (len(x), *where.shape)).copy()
    sketch[SHOWS] = np.where(where, view.modulus.moments(sketch[SHOWS][0], row), sketch[SHOWS])
    return sketch


def _may_be_mask(view: Viewpoint, node: Node, factor: Node) -> bool:
    """Return whether a factor of this node can switch elements off.

    The recipient's numbers count on the way to an array that is output, but not in a dot product or a regression. A
    public factor that the program computes counts too, because the sketches do not show where it is 0.
    """
    if factor.is_bit:
        return factor not in view.facts.padding
    return factor in view.facts.computed or (node in view.facts.in_arrays and view.supplies(factor))


def _in_own_hands(view: Viewpoint, factor: Node, mask: Residues) -> Flags:
    """Return the bits that no other party's secret enters, and those that such a bit can switch off."""
    flags = is_zero(mask[DEPENDS]) | view.picks(factor)
    if (joint := ~flags & (mask[OWN] != 0)).any() and "chosen" in view.exposed(mask[SHOWS] * joint):
        return np.asarray(flags | joint & view.modulus.is_single(mask[SHOWS]))
    return flags


def _choosable(view: Viewpoint, x: Residues, where: Flags) -> tuple[Flags, int]:
    """Return those of these elements that show a single row, and the rows' sources."""
    if not where.any() or not (where := where & view.modulus.is_single(x[SHOWS])).any():
        return where, 0
    # A party always chooses the rows of a join, through its keys. Aggregates of a join count as aggregates even so.
    exposed = view.exposed(x[SHOWS] * where)
    return where, reduce(operator.or_, exposed.values()) if exposed.keys() - {"joined"} else 0


def weighted_sums(view: Viewpoint, node: Node, a: Residues, b: Residues) -> Residues:
    """Return the sketch of a @ b, which are the node's first two operands."""
    left, right = node.args[:2]
    view.budget.spend(a[VALUE].size * b.shape[2] // _PRODUCTS_PER_ELEMENT)
    from_a = _change_through(view, node, left, right, a, b)
    from_b = _change_through(view, node, right, left, b.swapaxes(1, 2), a.swapaxes(1, 2)).swapaxes(1, 2)
    from_b[VALUE] = 0
    return np.asarray((from_a + from_b) % view.modulus.p)


def _change_through(
    view: Viewpoint, node: Node, operand: Node, factor: Node, x: Residues, weights: Residues
) -> Residues:
    """Return the sketch of x @ weights, with the weights held constant. Bits work as they do in `gate`."""
    modulus, shown, value = view.modulus, x[SHOWS], weights[VALUE]
    if factor in view.facts.padding:
        value = np.ones_like(value)
    elif operand.is_bit and not factor.is_bit:
        value = value * is_zero(weights[SHOWS])
    picked: Residues | int = 0
    if _may_be_mask(view, node, factor):
        decided = _in_own_hands(view, factor, weights).all(axis=1) & (weights[VALUE] > 1).any(axis=1)
        where, sources = _choosable(view, x, decided[None, :])
        if sources:
            # Each column of the mask can pick another row.
            rows = view.rows("chosen", value.shape[1:], Exposed("chosen", sources))
            picked, shown = modulus.moments(modulus.matmul(shown[0] * where, value), rows), shown * ~where
    rest = modulus.matmul(x[: SHOWS.start], weights[VALUE])
    return np.concatenate([rest, (modulus.matmul(shown, value) + picked) % modulus.p])


def solution(view: Viewpoint, _: Node, a: Residues, b: Residues) -> Residues:
    """Differentiate a·x = b, which gives dx = a⁻¹·(db − da·x)."""
    modulus, (n, m) = view.modulus, b.shape[1:]
    view.budget.spend(n * (100 + n * (n + m) // 4))
    inverse = modulus.matrix_inverse(a[VALUE])
    x = modulus.matmul(inverse, b[VALUE])
    sketch = modulus.matmul(inverse, modulus.minus(b, modulus.matmul(a, x)))
    sketch[VALUE] = x
    return sketch
