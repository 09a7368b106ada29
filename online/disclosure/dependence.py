"""The sketch of each operation's result, from the sketches of its operands.

Arithmetic is differentiated exactly. Any other function is replaced by a random one, with random derivatives.
"""

from collections.abc import Callable
from fractions import Fraction

import numpy as np

from triplemint.online.compiler.real.approximation import is_rounded
from triplemint.online.disclosure import choices
from triplemint.online.disclosure.graph import GaveUp, Node
from triplemint.online.disclosure.products import gate, product, solution, steered, weighted_sums
from triplemint.online.disclosure.sketches import DEPENDS, OWN, PLANES, SHOWS, VALUE, Residues, aligned, is_zero
from triplemint.online.disclosure.viewpoint import Exposed, Viewpoint
from triplemint.online.io.shapes import padded_shape


def sketch_of(view: Viewpoint, node: Node, operands: list[Residues]) -> Residues:
    """The operands may have any unsigned type. Those that are only moved are not copied."""
    assert node.value is not None
    if node.kind == "move":
        return RULES[node.op](view, node, *operands).astype(np.uint64)
    operands = [operand.astype(np.uint64) for operand in operands]
    if not node.size or not all(arg.size for arg in node.args):
        return np.zeros((PLANES, *node.shape), np.uint64)
    if node.kind == "elementwise":
        operands = [aligned(operand, len(node.shape)) for operand in operands]
        value = node.value
        if not (value.modular or value.root or value.error or value.undefined) and len(set(value.exact.bounds)) == 1:
            return np.broadcast_to(_number(view, node, value.exact.bounds[0]), (PLANES, *node.shape))
    return np.broadcast_to(RULES[node.op](view, node, *operands), (PLANES, *node.shape))


def _number(view: Viewpoint, node: Node, number: Fraction | int) -> Residues:
    sketch, p = np.zeros((PLANES, *padded_shape((), len(node.shape))), np.uint64), view.modulus.p
    if not number.denominator % p:
        raise GaveUp
    sketch[VALUE] = number.numerator * pow(number.denominator, -1, p) % p
    return sketch


def _constant(view: Viewpoint, node: Node) -> Residues:
    sketch, p = np.zeros((PLANES, node.size), np.uint64), view.modulus.p
    sketch[VALUE] = [int(value) % p for value in node.fields["values"]]
    unit = _number(view, node, Fraction(1, int(node.fields.get("denominator", 1))))[VALUE]
    return np.asarray(sketch.reshape(PLANES, *node.shape) * unit % p)


def _source(view: Viewpoint, node: Node, *_: Residues) -> Residues:
    """A row is what shares an index along the first axis. Reading a column or a stored secret twice gives the same."""
    modulus, sources = view.modulus, view.graph.behind[node.number]
    first = view.facts.first_read[node]
    sketch = np.zeros((PLANES, *node.shape), np.uint64)
    sketch[VALUE] = modulus.random("value", first.number, node.shape)
    weights = modulus.random("direction", first.number, node.shape)
    if sources & view.own:
        sketch[OWN] = weights
        return sketch
    table = view.facts.first_read[first.args[0]] if first.args else first
    shape = node.shape[:1] + (1,) * (len(node.shape) - 1) if sources else node.shape
    rows = view.rows(table, shape, Exposed("value", view.graph.behind[table.number]))
    sketch[DEPENDS] = sketch[SHOWS] = modulus.moments(weights, rows)
    return sketch


def _move(_: Viewpoint, node: Node, x: Residues) -> Residues:
    return x.reshape(PLANES, -1)[:, node.positions()].reshape(PLANES, *node.shape)


def _add(view: Viewpoint, _: Node, a: Residues, b: Residues) -> Residues:
    return np.asarray((a + b) % view.modulus.p)


def _subtract(view: Viewpoint, _: Node, a: Residues, b: Residues) -> Residues:
    return view.modulus.minus(a, b)


def _sum(view: Viewpoint, node: Node, x: Residues) -> Residues:
    return np.asarray(x.sum(axis=tuple(axis + 1 for axis in node.fields["axes"])) % view.modulus.p)


def _not(view: Viewpoint, node: Node, x: Residues) -> Residues:
    return view.modulus.minus(_number(view, node, 1), x)


def _multiply(view: Viewpoint, node: Node, a: Residues, b: Residues) -> Residues:
    left, right = node.args
    for bit, other, bits, x in ((left, right, a, b), (right, left, b, a)):
        picks = view.picks(bit) and not view.picks(other) and other not in view.facts.padding
        if bit.is_bit and (picks or not other.is_bit):
            return gate(view, node, bit, bits, x, _number(view, node, 0))
    return product(view, steered(view, node, right, b, a), steered(view, node, left, a, b))


def _divide(view: Viewpoint, node: Node, a: Residues, b: Residues) -> Residues:
    modulus = view.modulus
    inverse = modulus.inverse(b[VALUE])
    reciprocal = modulus.minus(0, b * (inverse * inverse % modulus.p) % modulus.p)
    reciprocal[VALUE] = inverse
    if "chosen" in view.exposed(a[SHOWS]):
        # A mean of chosen rows shows as much as their sum.
        reciprocal = np.broadcast_to(reciprocal, (PLANES, *node.shape)).copy()
        reciprocal[SHOWS] *= modulus.is_single(b[SHOWS]) | ~modulus.is_single(a[SHOWS])
    return product(view, steered(view, node, node.args[1], b, a), reciprocal)


def _logic(weight: int) -> Callable[..., Residues]:
    """Return the rule for a + b − weight·a·b."""

    def rule(view: Viewpoint, node: Node, a: Residues, b: Residues) -> Residues:
        if weight == 1:
            a, b = steered(view, node, node.args[1], b, a), steered(view, node, node.args[0], a, b)
        return view.modulus.minus(a + b, weight * product(view, a, b) % view.modulus.p)

    return rule


def _function(view: Viewpoint, node: Node, *operands: Residues) -> Residues:
    modulus, label = view.modulus, (node.op, node.fields.get("dtype"))
    value = modulus.hash(label, *(x[VALUE] for x in operands))
    sketch = np.asarray(sum(x * modulus.hash(k, value) for k, x in enumerate(operands)) % modulus.p)
    sketch[VALUE] = value
    return sketch


def _noise(view: Viewpoint, node: Node, bits: Residues) -> Residues:
    """Noise may be too weak to hide anything, so it counts as known. Only the secrets that it is made from count."""
    sketch = _function(view, node, bits.sum(axis=1) % view.modulus.p)
    if not view.graph.behind[node.number]:
        sketch[OWN:] = 0
    return sketch


def _nearly_identity(view: Viewpoint, node: Node, *operands: Residues) -> Residues:
    """Rounding, clipping and the like may change nothing, so their operand must still be able to cancel."""
    sketch = _function(view, node, *operands)
    secret = [x for x, arg in zip(operands, node.args, strict=True) if arg not in view.facts.public]
    if len(secret) == 1:
        sketch[SHOWS] = secret[0][SHOWS]
    return sketch


def _floor_divide(view: Viewpoint, node: Node, a: Residues, b: Residues) -> Residues:
    sketch = _function(view, node, a, b)
    sketch[SHOWS] = _divide(view, node, a, b)[SHOWS]
    return sketch


def _compare(view: Viewpoint, node: Node, a: Residues, b: Residues) -> Residues:
    if all(arg.is_bit for arg in node.args):
        if node.op == "lt":
            return _multiply(view, node, _not(view, node, a), b)
        return _not(view, node, RULES["xor"](view, node, a, b))
    difference = view.modulus.minus(a, b)
    sketch = choices.compared(view, _function(view, node, difference))
    return np.where(is_zero(difference), _number(view, node, int(node.op == "eq")), sketch)


def _convert(view: Viewpoint, node: Node, x: Residues) -> Residues:
    before, after = node.args[0].value, node.value
    assert before is not None and after is not None
    if after.modular or node.args[0].is_bit:
        return x
    if node.fields["dtype"]["type"] == "bit":
        return choices.compared(view, _function(view, node, x))
    exact = before.error is None and is_rounded(before, after.frac_bits or 0)
    return x if exact and before.exact.bounds == after.exact.bounds else _nearly_identity(view, node, x)


def _where(view: Viewpoint, node: Node, bits: Residues, a: Residues, b: Residues) -> Residues:
    condition = node.args[0].args[0] if node.args[0].op == "not" else node.args[0]
    if condition.op == "lt" and set(condition.args) == set(node.args[1:]):
        # This is a maximum or a minimum.
        return _nearly_identity(view, node, bits, a, b)
    return gate(view, node, node.args[0], bits, a, b)


def _defined_if(view: Viewpoint, node: Node, x: Residues, bits: Residues) -> Residues:
    """Null is one more value to choose. The result keeps the value of x, which it has whenever it has any."""
    null = _number(view, node, view.modulus.p // 3)
    sketch = gate(view, node, node.args[1], bits, x, null)
    sketch[VALUE] = x[VALUE]
    only_scaled = (sketch[SHOWS] == x[SHOWS] * bits[VALUE] % view.modulus.p).all(axis=0)
    sketch[SHOWS] = np.where(only_scaled, x[SHOWS], sketch[SHOWS])
    return sketch


RULES: dict[str, Callable[..., Residues]] = {
    **dict.fromkeys(("input", "table", "collection", "column", "load", "random", "random_bits"), _source),
    "constant": _constant,
    **dict.fromkeys(("view", "take"), _move),
    "concatenate": lambda _view, _node, *parts: np.concatenate(parts, axis=1),
    "neg": lambda view, _node, x: view.modulus.minus(0, x),
    "add": _add,
    "sub": _subtract,
    **dict.fromkeys(("mul", "and"), _multiply),
    "div": _divide,
    "floordiv": _floor_divide,
    **dict.fromkeys(("mod", "sqrt", "exp", "log", "sigmoid", "power"), _function),
    **dict.fromkeys(("abs", "maximum", "minimum"), _nearly_identity),
    **dict.fromkeys(("lt", "eq"), _compare),
    "not": _not,
    "or": _logic(1),
    "xor": _logic(2),
    "astype": _convert,
    "where": _where,
    "defined_if": _defined_if,
    "sum": _sum,
    "laplace": _noise,
    "matmul": weighted_sums,
    "solve": solution,
    **dict.fromkeys(("sort", "top_k"), choices.ordered),
    **dict.fromkeys(("sort_rows", "compact", "lookup"), choices.row_choice),
    **dict.fromkeys(("gather", "uses"), choices.moved),
    "order_statistic": choices.order_statistic,
}
