"""The solution of a linear system, with its error and its undefined elements."""

import math
from functools import partial

from triplemint.common.errors import InvalidInput, TooLarge
from triplemint.online.compiler.exact import arithmetic, arrays, elimination, logic
from triplemint.online.compiler.exact.arrays import Array
from triplemint.online.compiler.exact.quotients import Quotient
from triplemint.online.compiler.real import errors
from triplemint.online.compiler.real.approximation import SPARE_BITS, approximate
from triplemint.online.compiler.real.arithmetic import nulls_along
from triplemint.online.compiler.real.undefined import NullCount, union
from triplemint.online.compiler.real.value import DEFAULT_FRAC_BITS, Value, require_numbers, result_frac_bits

# The bound on the elements doubles with each step of the elimination, and the field has room for this many.
MAX_UNKNOWNS = 32
# A solution is defined below 2^32, or below 2^16 times the bound on the right-hand side if that is more.
_SOLUTION_BITS, _GROWTH_BITS = 32, 16
# An operand is rounded to this share of the field's capacity, unless its type alone is wider.
_OPERAND_SHARE = 0.4


def solve(a: Value, b: Value) -> Value:
    """Return the x with a·x = b. A column is undefined unless it is proved to be within the error."""
    require_numbers(a, b)
    if len(a.shape) != 2 or len(b.shape) != 2 or not a.shape[0] == a.shape[1] == b.shape[0]:
        raise InvalidInput("the operands must be matrices of the shapes (n, n) and (n, m).")
    if a.shape[0] > MAX_UNKNOWNS:
        detail = f"the system has {a.shape[0]:,} unknowns, and the limit is {MAX_UNKNOWNS}."
        raise TooLarge(detail, hint="use fewer variables, or solve it in blocks.")
    circuit, frac_bits = a.circuit, result_frac_bits(a, b)
    frac_bits = DEFAULT_FRAC_BITS if frac_bits is None else frac_bits
    if not b.size:
        return Value(Quotient(Array(circuit.zeros(0), b.shape)), frac_bits)

    a, b = _in_binary(a), _in_binary(b)
    inverse = a.cached("inverse", lambda: elimination.invert(a.numerator))
    whole = max(_SOLUTION_BITS, math.ceil(b.magnitude).bit_length() + _GROWTH_BITS)
    target, most = circuit.precision.target_bits or frac_bits + SPARE_BITS, elimination.most_bits(inverse, whole)
    circuit.require(circuit.capacity - most + frac_bits + 3)
    bits = min(max(target + 1, (b.numerator.scale // a.numerator.scale).bit_length()), most)
    x, residual, failed = elimination.solve(inverse, b.numerator, whole, bits)
    circuit.precision.roundings += 1

    def is_exact() -> Array:
        return logic.is_zero(arrays.sum_over(logic.not_(logic.is_zero(residual)), [0]))

    inherited, unreliable = _inherited_error(a, b, inverse, x)
    nulls = a.undefined and nulls_along(a.undefined, 2, [0, 1]), b.undefined and nulls_along(b.undefined, 2, [0])
    error = errors.after_rounding(inherited, bits - 1, is_exact)
    return Value(Quotient(x), frac_bits, error, union(*nulls, inverse.failed, failed, unreliable))


def _in_binary(value: Value) -> Value:
    """Return the value as integers over a power of two, rounded if it is in another form or very wide."""
    value = value.computable
    room = int(value.circuit.capacity * _OPERAND_SHARE) - math.ceil(value.magnitude).bit_length()
    bits, scale = max(room, value.frac_bits_or_default), value.numerator.scale
    if value.root or value.denominator or scale.bit_count() > 1 or scale > 1 << bits:
        return approximate(value, bits)
    return value


def _inherited_error(
    a: Value, b: Value, inverse: elimination.Inverse, x: Array
) -> tuple[errors.Error | None, NullCount]:
    """Return how far the operands' errors can move the solution, and whether a's error could make it singular.

    Let W be the approximate inverse of a, so that ‖a⁻¹‖ ≤ 4/3·‖W‖. If ‖W‖·‖δa‖ ≤ 1/4, then the true matrix has an
    inverse of norm at most 2·‖W‖, and the solution moves by at most that times ‖δb‖ + ‖δa‖·‖x‖.
    """
    if a.error is None and b.error is None:
        return None, None
    n = a.shape[0]
    w = Quotient(arithmetic.multiply(inverse.r, arrays.reshape(inverse.factors, (1, n))))
    a.circuit.require(w.numerator.magnitude.bit_length() + 1)
    overall = partial(errors.largest_along, shape=a.shape, axes=[0, 1])
    by_column = partial(errors.largest_along, shape=b.shape, axes=[0])

    # The exact solution for the rounded operands is within two last places of x.
    size = Quotient(arithmetic.plus(logic.absolute(x), 2))
    of_a = errors.of_product(a.exact, a.error, size, None, overall, by_column)
    of_residual = errors.of_sum(b.error, of_a and of_a.scaled(n))
    moved = errors.of_product(w, None, b.exact, of_residual, overall, by_column)
    relative = errors.of_product(w, None, a.exact, a.error, overall, overall)
    return moved and moved.scaled(2 * n), errors.may_exceed(a.circuit, relative and relative.scaled(n * n), 2)
