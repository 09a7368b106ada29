"""Sketches of products. A secret bit does not hide the value that it multiplies: it lets it through, or not."""

import numpy as np

from triplemint.online.disclosure.graph import Node
from triplemint.online.disclosure.sketches import DEPENDS, SHOWS, VALUE, Flags, Residues, is_zero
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
    a, b = steered(view, condition, bits, a), steered(view, condition, bits, b)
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


def steered(view: Viewpoint, factor: Node, mask: Residues, x: Residues) -> Residues:
    """Return x as the recipient can see it after multiplying by `mask`, if the recipient decides on that mask."""
    if not _may_be_mask(view, factor) or (x[VALUE].size > 1 and mask[VALUE].min() == mask[VALUE].max()):
        return x
    return _chosen(view, x, is_zero(mask[DEPENDS]) & (mask[VALUE] > 1))


def _may_be_mask(view: Viewpoint, factor: Node) -> bool:
    """A public factor that the program computes counts too, because the sketches do not show where it is 0."""
    return factor in view.facts.computed or (factor.is_bit and factor not in view.facts.padding)


def _chosen(view: Viewpoint, x: Residues, where: Flags) -> Residues:
    """Give these elements one and the same row, so that even their sum shows a single row: the one that is chosen."""
    if not where.any() or not (where := where & view.modulus.is_single(x[SHOWS])).any():
        return x
    # A party always chooses the rows of a join, through its keys. Aggregates of a join count as aggregates even so.
    if view.exposed(x[SHOWS] * where).keys() <= {"joined"}:
        return x
    row = view.rows("chosen", (), Exposed("chosen", view.sources(x[SHOWS] * where)))
    sketch = np.broadcast_to(x, (len(x), *where.shape)).copy()
    sketch[SHOWS] = np.where(where, view.modulus.moments(sketch[SHOWS][0], row), sketch[SHOWS])
    return sketch


def matrix_product(view: Viewpoint, node: Node, a: Residues, b: Residues) -> Residues:
    return weighted_sums(view, *node.args, a, b)


def weighted_sums(view: Viewpoint, left: Node, right: Node, a: Residues, b: Residues) -> Residues:
    """Return the sketch of a @ b, which are the results of `left` and `right`."""
    modulus = view.modulus
    view.budget.spend(a[VALUE].size * b.shape[2] // _PRODUCTS_PER_ELEMENT)

    def decided(mask: Residues, axis: int) -> Flags:
        return np.asarray(is_zero(mask[DEPENDS]).all(axis) & (mask[VALUE] > 1).any(axis))

    if _may_be_mask(view, left):
        b = _chosen(view, b, decided(a, 0)[:, None])
    if _may_be_mask(view, right):
        a = _chosen(view, a, decided(b, 1)[None, :])
    from_a, from_b = modulus.matmul(a, b[VALUE]), modulus.matmul(a[VALUE], b)
    from_b[VALUE] = 0
    if left.is_bit and not right.is_bit:
        from_a[SHOWS] = modulus.matmul(a[SHOWS], b[VALUE] * is_zero(b[SHOWS]))
    if right.is_bit and not left.is_bit:
        from_b[SHOWS] = modulus.matmul(a[VALUE] * is_zero(a[SHOWS]), b[SHOWS])
        if right in view.facts.padding:
            from_a[SHOWS] = modulus.matmul(a[SHOWS], np.ones_like(b[VALUE]))
    return np.asarray((from_a + from_b) % modulus.p)


def solution(view: Viewpoint, _: Node, a: Residues, b: Residues) -> Residues:
    """Differentiate a·x = b, which gives dx = a⁻¹·(db − da·x)."""
    modulus, (n, m) = view.modulus, b.shape[1:]
    view.budget.spend(n * (100 + n * (n + m) // 4))
    inverse = modulus.matrix_inverse(a[VALUE])
    x = modulus.matmul(inverse, b[VALUE])
    sketch = modulus.matmul(inverse, modulus.minus(b, modulus.matmul(a, x)))
    sketch[VALUE] = x
    return sketch
