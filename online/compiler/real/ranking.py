"""The indices that would sort a value.

Each number becomes an integer key whose low bits hold its index. So equal numbers keep their order, and the sorting
network carries the indices along at no cost.
"""

import math

from triplemint.common.errors import InvalidInput
from triplemint.online.compiler.circuit import Overflow
from triplemint.online.compiler.exact import arithmetic, arrays, logic, quotients, rounding, sorting
from triplemint.online.compiler.exact.arrays import Array, constant
from triplemint.online.compiler.exact.bits import truncate
from triplemint.online.compiler.exact.quotients import Quotient
from triplemint.online.compiler.real import choices, errors
from triplemint.online.compiler.real.approximation import apply_fitting
from triplemint.online.compiler.real.arithmetic import nulls_along
from triplemint.online.compiler.real.undefined import NullCount, union
from triplemint.online.compiler.real.value import Value, from_integers, require_numbers
from triplemint.online.io.shapes import strides_of, varies_along


def argsort(value: Value, valid: Value | None = None) -> Value:
    """Return the indices that sort the first axis, stably. They count only `valid` elements, which come first.

    An index is undefined if errors may have swapped its number with a neighbour.
    """
    require_numbers(value)
    if not value.shape:
        raise InvalidInput("a scalar has no axis to order.", hint="make an array with tm.stack([a, b, …]).")
    if valid is not None and valid.shape != value.shape:
        raise InvalidInput("the operands must have the same shape.")
    circuit, count = value.circuit, value.shape[0]
    if not value.size:
        return from_integers(Array(circuit.zeros(0), value.shape))
    # Roots are ordered by their squares.
    x = value.replace(root=False, target_bits=value.target_bits and 2 * value.target_bits) if value.root else value
    if valid is not None:
        beyond = from_integers(constant(circuit, [math.floor(x.exact.bounds[1]) + 1]))
        x = choices.where(valid, x, beyond).replace(target_bits=x.target_bits)
    shift = (count - 1).bit_length()
    keys, (x,) = apply_fitting(lambda q: _keys(q, shift, exact=x.error is None), x)

    every_index = constant(circuit, range(count), (count,) + (1,) * (len(x.shape) - 1))
    indices = every_index if valid is None else _ones_before(valid.numerator)
    packed = arithmetic.add(arithmetic.times(keys.with_scale(1), 1 << shift), indices)
    ordered = sorting.sort(Quotient(packed)).numerator
    numbers = keys.with_wire(truncate(ordered.wire, ordered.low, ordered.high, shift), x.shape)
    nulls = union(x.undefined and nulls_along(x.undefined, len(x.shape), [0]), _too_close(numbers, x.error))
    return from_integers(Array(ordered.wire - numbers.wire * (1 << shift), x.shape, 0, count - 1), nulls)


def _ones_before(bits: Array) -> Array:
    """Count the ones above each element, along the first axis."""
    count, sums = bits.shape[0], bits.wire
    span = bits.size // count
    while span < bits.size:
        sums, span = sums + bits.circuit.join([bits.circuit.zeros(span), sums.part(0, bits.size - span)]), 2 * span
    return Array(sums - bits.wire, bits.shape, 0, count - 1)


def _keys(q: Quotient, shift: int, *, exact: bool) -> Array:
    """Return numbers without a denominator that are ordered, and tied, as q's are. They leave `shift` bits free.

    If q is not `exact`, they must equal it. Raise `Overflow` if q has to be rounded for that, or for lack of room.
    """
    den = q.denominator
    if den is None:
        keys = q.numerator
    elif not exact:
        raise Overflow("the gaps between these numbers are needed.")
    elif not varies_along(den.shape, q.shape, [0]):
        keys = quotients.normalise_sign(q).numerator
    else:
        # Two different fractions with denominators up to d are at least 1 / d² apart.
        whole = quotients.multiply(q, Quotient(constant(q.circuit, [q.numerator.scale])))
        keys = rounding.rounded(whole, 2 * den.magnitude.bit_length(), down=True)
    q.circuit.require(keys.magnitude.bit_length() + shift + quotients.HEADROOM)
    return keys


def _too_close(ordered: Array, error: errors.Error | None) -> NullCount:
    """Return where a sorted number is within twice the largest error of one of its neighbours."""
    count, *rest = shape = ordered.shape
    if error is None or count < 2:
        return None
    strides = strides_of(shape)

    def rows(array: Array, start: int, length: int) -> Array:
        return arrays.view(array, start * strides[0], (length, *rest), strides)

    gaps = arithmetic.subtract(rows(ordered, 1, count - 1), rows(ordered, 0, count - 1))
    largest = error.rearranged(lambda exponents: errors.largest_along(exponents, shape, [0]))
    if (uncertain := errors.sign_uncertain(Quotient(gaps), largest, times=2)) is None:
        return None
    end = Array(ordered.circuit.zeros(strides[0]), (1, *rest))
    around = logic.concatenate(end, arrays.broadcast(uncertain, gaps.shape), end)
    return union(rows(around, 0, count), rows(around, 1, count))
