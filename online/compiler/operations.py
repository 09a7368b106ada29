"""The operations of the program format that compute an array from other arrays. New ones go in the tables below."""

from collections.abc import Callable, Sequence
from fractions import Fraction
from functools import partial

import numpy as np

from triplemint.common.errors import InvalidInput
from triplemint.online.compiler.exact import logic, noise
from triplemint.online.compiler.exact.quotients import Quotient
from triplemint.online.compiler.real import (
    arithmetic,
    choices,
    division,
    elementary,
    linear_systems,
    ranking,
    structure,
)
from triplemint.online.compiler.real.value import Value, from_integers
from triplemint.online.io.dtypes import dtype_from_json
from triplemint.online.io.json_fields import ObjectReader
from triplemint.online.io.limits import MAX_ELEMENTS
from triplemint.online.io.shapes import size_of


def apply(function: Callable[..., Value], operands: Sequence[Value]) -> Value:
    """Apply an operation, and pass on its operands' estimates, clip counts and limits to the result."""
    result = function(*operands)
    if result.frac_bits is None:
        return result
    if not result.size:
        return Value(Quotient(result.numerator), result.frac_bits)
    if result.root and not result.estimate and any(value.estimate for value in operands):
        estimate = function(*(value.computable for value in operands))
        result.estimate = None if estimate.root else estimate
    result.clips = max(value.clips for value in operands)
    result.limit = min(filter(None, (value.limit for value in (result, *operands))), default=None)
    if result.estimate:
        result.estimate.limit = result.limit
    return result


def _view(fields: ObjectReader, a: Value) -> Value:
    shape, strides = fields.shape(), fields.integers("strides", -MAX_ELEMENTS, MAX_ELEMENTS)
    if len(strides) != len(shape):
        raise InvalidInput('"strides" must be as long as "shape".')
    offset = fields.integer("offset", 0, MAX_ELEMENTS)
    return apply(lambda value: structure.view(value, offset, shape, tuple(strides)), [a])


def _take(fields: ObjectReader, a: Value) -> Value:
    shape, indices = fields.shape(), fields.integers("indices", 0, a.size - 1)
    if len(indices) != size_of(shape):
        raise InvalidInput(f'"indices" must have {size_of(shape):,} items.')
    return apply(lambda value: structure.take(value, np.array(indices, dtype=np.int64), shape), [a])


def _sum(fields: ObjectReader, a: Value) -> Value:
    axes = fields.integers("axes", 0, len(a.shape) - 1)
    if len(set(axes)) != len(axes):
        raise InvalidInput("an axis is named twice.", hint="name each axis once.")
    return apply(partial(arithmetic.sum_over, axes), [a])


def _sort(fields: ObjectReader, *operands: Value) -> Value:
    return apply(ranking.argsort if fields.flag("indices") else structure.sort, operands)


def _laplace(fields: ObjectReader, bits: Value) -> Value:
    scale, denominator = fields.wide_integer("scale"), fields.wide_integer("denominator")
    if denominator < 1:
        raise InvalidInput('"denominator" must be positive.')
    if not bits.is_bit or bits.undefined is not None:
        raise InvalidInput("the operand must be bits that are never null.")
    return from_integers(noise.laplace(Fraction(scale, denominator), bits.numerator))


def _top_k(fields: ObjectReader, *operands: Value) -> Value:
    find = structure.top_k_indices if fields.flag("indices") else structure.top_k
    return apply(partial(find, fields.integer("k", 0, MAX_ELEMENTS)), operands)


# Operations that have only operands: their number, and the function to `apply` to them.
SIMPLE: dict[str, tuple[int, Callable[..., Value]]] = {
    "neg": (1, arithmetic.negate),
    "add": (2, arithmetic.add),
    "sub": (2, arithmetic.subtract),
    "mul": (2, arithmetic.multiply),
    "matmul": (2, arithmetic.matmul),
    "div": (2, division.divide),
    "floordiv": (2, division.floor_divide),
    "mod": (2, division.remainder),
    "abs": (1, arithmetic.absolute),
    "sqrt": (1, arithmetic.sqrt),
    "exp": (1, elementary.exp),
    "log": (1, elementary.log),
    "sigmoid": (1, elementary.sigmoid),
    "power": (2, elementary.power),
    "lt": (2, choices.less),
    "eq": (2, choices.equal),
    "not": (1, choices.not_),
    "and": (2, choices.and_),
    "or": (2, partial(choices.on_bits, logic.or_)),
    "xor": (2, partial(choices.on_bits, logic.xor)),
    "maximum": (2, partial(choices.extreme, max)),
    "minimum": (2, partial(choices.extreme, min)),
    "where": (3, choices.where),
    "defined_if": (2, choices.defined_if),
}
# The others: the allowed numbers of operands (empty for any), and a function of the JSON fields and the operands.
PARAMETERISED: dict[str, tuple[tuple[int, ...], Callable[..., Value]]] = {
    "view": ((1,), _view),
    "take": ((1,), _take),
    "sum": ((1,), _sum),
    "concatenate": ((), lambda _, *operands: apply(structure.concatenate, operands)),
    "astype": ((1,), lambda fields, a: choices.convert(dtype_from_json(fields.get("dtype")), a)),
    "sort": ((1, 2), _sort),
    "top_k": ((1, 2), _top_k),
    "laplace": ((1,), _laplace),
    "solve": ((2,), lambda _, a, b: apply(linear_systems.solve, [a, b])),
}
# Applied to a table's column, these give an array whose rows are still that table's.
ROW_WISE = frozenset({*SIMPLE, "astype"} - {"matmul", "where"})
