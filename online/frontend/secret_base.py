"""The operators and reductions of a secret. A secret holds no value: each use of it records an operation."""

import math
from collections.abc import Callable, Sequence
from fractions import Fraction
from numbers import Real
from typing import Any, Self, TypeVar

import numpy as np

from triplemint.common.errors import InvalidInput
from triplemint.online.compiler.real.value import DEFAULT_FRAC_BITS, dtype_of
from triplemint.online.frontend import padding
from triplemint.online.frontend.indexing import axes_of, axis_of, public_int
from triplemint.online.frontend.secret_shape import ShapeMixin
from triplemint.online.io.decimals import exact
from triplemint.online.io.dtypes import Bit, DType, Fixed, dtype_to_json
from triplemint.online.io.limits import MAX_BITS

S = TypeVar("S", bound=ShapeMixin)

MAX_DECIMALS = 40


def _forward(op: str) -> Callable[[S, Any], S]:
    return lambda self, other: self.apply(op, self, other)


def _reflected(op: str) -> Callable[[S, Any], S]:
    return lambda self, other: self.apply(op, other, self)


class SecretBase(ShapeMixin):
    """`Secret` without NumPy's dispatch hooks, so that `functions` and `numpy_dispatch` can build on it."""

    __slots__ = ("_exponential",)
    # If this was written as e^x or as 1 + e^x: that x, and the 0 or 1.
    _exponential: tuple[Self, int]

    @property
    def dtype(self) -> DType:
        """The narrowest type that holds every value that this can have."""
        return dtype_of(self.trace.value(self.number))

    def __repr__(self) -> str:
        return f"<secret {self.dtype} of shape {self.shape}>"

    def astype(self, dtype: DType) -> Self:
        """Convert to another type. Integers truncate towards zero, fixed point rounds, and overflow wraps around."""
        return self.apply("astype", self, dtype=dtype_to_json(dtype))

    __sub__, __rsub__ = _forward("sub"), _reflected("sub")
    __mul__, __rmul__ = _forward("mul"), _reflected("mul")
    __floordiv__, __rfloordiv__ = _forward("floordiv"), _reflected("floordiv")
    __mod__, __rmod__ = _forward("mod"), _reflected("mod")
    __and__, __rand__ = _forward("and"), _reflected("and")
    __or__, __ror__ = _forward("or"), _reflected("or")
    __xor__, __rxor__ = _forward("xor"), _reflected("xor")
    __lt__, __gt__ = _forward("lt"), _reflected("lt")

    def exp(self) -> Self:
        result = self.apply("exp", self)
        result._exponential = self, 0
        return result

    def __add__(self, other: Any) -> Self:
        return self._sum(self, other)

    def __radd__(self, other: Any) -> Self:
        return self._sum(other, self)

    def __truediv__(self, other: Any) -> Self:
        return self._quotient(self, other)

    def __rtruediv__(self, other: Any) -> Self:
        return self._quotient(other, self)

    def _sum(self, a: Any, b: Any) -> Self:
        result = self.apply("add", a, b)
        for term, other in ((a, b), (b, a)):
            if (x := _exponent(term, 0)) is not None and isinstance(other, Real) and other == 1:
                result._exponential = x, 1
        return result

    def _quotient(self, a: Any, b: Any) -> Self:
        """Divide. A quotient by 1 + e^x becomes a sigmoid, which is cheaper, and is defined however large e^x is."""
        if (x := _exponent(b, 1)) is None:
            return self.apply("div", a, b)
        if (other := _exponent(a, 0)) is not None and _is_same(other, x):
            return self.apply("sigmoid", x)
        if isinstance(a, Real) and a == 1:
            return self.apply("sigmoid", -x)
        # A bit of 0 cancels an undefined factor, but not an undefined divisor.
        may_cancel = self.trace.value(self.lift(a).number).is_bit and x.trace.value(x.number).undefined is not None
        return self.apply("div", a, b) if may_cancel else self.apply("mul", a, self.apply("sigmoid", -x))

    def __le__(self, other: Any) -> Self:
        return ~self.apply("lt", other, self)

    def __ge__(self, other: Any) -> Self:
        return ~self.apply("lt", self, other)

    def __eq__(self, other: Any) -> Self:  # type: ignore[override]
        return self.apply("eq", self, other)

    def __ne__(self, other: Any) -> Self:  # type: ignore[override]
        return ~self.apply("eq", self, other)

    def __divmod__(self, other: Any) -> tuple[Self, Self]:
        return self // other, self % other

    def __rdivmod__(self, other: Any) -> tuple[Self, Self]:
        return divmod(self.lift(other), self)

    def __pos__(self) -> Self:
        return self

    def __neg__(self) -> Self:
        return self.apply("neg", self)

    def __abs__(self) -> Self:
        return self.apply("abs", self)

    def __invert__(self) -> Self:
        return self.apply("not", self)

    def __lshift__(self, count: Any) -> Self:
        return self * _power_of_two(count)

    def __rshift__(self, count: Any) -> Self:
        divisor = _power_of_two(count)
        return self // divisor if self.trace.value(self.number).is_integer else self / divisor

    def __pow__(self, exponent: Any) -> Self:
        if isinstance(exponent, ShapeMixin):
            return self.apply("power", self, exponent)
        if np.ndim(exponent):
            exponents = np.asarray(exponent)
            result = self.apply("where", np.zeros(exponents.shape, bool), self, 0)
            for value in np.unique(exponents):
                result = self.apply("where", exponents == value, self**value, result)
            return result
        power = exact(exponent)
        if power is not None and 2 * power == 1:
            return self.apply("sqrt", self)
        if not isinstance(power, int):
            raise InvalidInput("an exponent must be a public whole number, or 0.5.", hint="write x**2 or tm.sqrt(x).")
        if power <= 0:
            return (1 / self) ** -power if power else self * 0 + 1
        result = self
        for digit in f"{power:b}"[1:]:
            result = result * result * self if digit == "1" else result * result
        return result

    def __rpow__(self, base: Any) -> Self:
        return self.apply("power", base, self)

    def __matmul__(self, other: Any) -> Self:
        other = self.lift(other)
        if not self.ndim or not other.ndim or self.shape[-1] != other.shape[-min(other.ndim, 2)]:
            raise InvalidInput(
                f"the shapes {self.shape} and {other.shape} do not match for @.",
                hint="multiply (n, k) by (k, m) or by (k,), perhaps with .T; for a scalar write *.",
            )
        a, b = self[None] if self.ndim == 1 else self, other[:, None] if other.ndim == 1 else other
        if b.ndim == 2:
            rows = a.reshape(math.prod(a.shape[:-1]), a.shape[-1])
            product = self.apply("matmul", rows, b).reshape(*a.shape[:-1], b.shape[-1])
        else:
            product = (a[..., None] * b[..., None, :, :]).sum(-2)
        *batch, n, m = product.shape
        return product.reshape([*batch, *[n] * (self.ndim > 1), *[m] * (other.ndim > 1)])

    def __rmatmul__(self, other: Any) -> Self:
        return self.lift(other) @ self

    def dot(self, other: Any) -> Self:
        right = self.lift(other)
        if right.ndim > 2:
            raise InvalidInput("dot takes scalars, vectors and matrices.", hint="for stacks of matrices write a @ b.")
        return self @ right if self.ndim and right.ndim else self * right

    def clip(self, min: Any = None, max: Any = None) -> Self:
        result = self if min is None else self.apply("maximum", self, min)
        return result if max is None else self.apply("minimum", result, max)

    def round(self, decimals: Any = 0) -> Self:
        """Round to this many decimal places. A half goes to the even neighbour, as in Python and NumPy."""
        places, value = public_int(decimals, "decimals"), self.trace.value(self.number)
        if abs(places) > MAX_DECIMALS:
            raise InvalidInput(f"decimals must be from -{MAX_DECIMALS} to {MAX_DECIMALS}.", hint="write fewer.")
        if value.is_integer and places >= 0:
            return self
        unit = Fraction(10) ** -places
        raised = (self / unit if places else self) + Fraction(1, 2)
        nearest = raised // 1
        even = nearest - (raised == nearest) * (nearest % 2)
        if places > 0 and (bits := value.frac_bits_or_default) > DEFAULT_FRAC_BITS:
            even = even * self.lift(1).astype(Fixed(bits + 2, bits))
        return even * unit if places else even

    def __round__(self, ndigits: Any = None) -> Self:
        return self.round(0 if ndigits is None else ndigits)

    def sum(self, axis: Any = None, *, keepdims: bool = False) -> Self:
        axes = axes_of(axis, self.ndim)
        return self._keep_dims(self.apply("sum", self, axes=axes), axes, keepdims)

    def mean(self, axis: Any = None, *, keepdims: bool = False) -> Self:
        return self.sum(axis, keepdims=keepdims) / self._count(axis, "mean", keepdims)

    def var(self, axis: Any = None, *, ddof: int = 0, keepdims: bool = False) -> Self:
        n, correction = self._count(axis, "variance", keepdims), public_int(ddof, "ddof")
        if isinstance(n, int) and n <= correction:
            raise InvalidInput(
                f"{n} values have no variance with ddof={correction}.", hint="lower ddof, or use more values."
            )
        total, squares = self.sum(axis, keepdims=keepdims), (self * self).sum(axis, keepdims=keepdims)
        freedom = n - correction if isinstance(n, int) or correction < 2 else (n - correction).clip(0)
        return (squares * n - total * total) / (n * freedom)

    def std(self, axis: Any = None, *, ddof: int = 0, keepdims: bool = False) -> Self:
        # The compiler cannot see that a variance is never negative, and would allow for an undefined root.
        return self.apply("sqrt", abs(self.var(axis, ddof=ddof, keepdims=keepdims)))

    def prod(self, axis: Any = None, *, keepdims: bool = False) -> Self:
        def product(rows: Self) -> Self:
            factors = self.of(padding.forget(padding.filled(rows, 1, [0])))
            return self.of(padding.reduced(rows, [0], factors._tree_reduce("mul", 1)))

        return self._reduce(axis, keepdims, product)

    def all(self, axis: Any = None, *, keepdims: bool = False) -> Self:
        return self.apply("eq", (~self.astype(Bit)).sum(axis, keepdims=keepdims), 0)

    def any(self, axis: Any = None, *, keepdims: bool = False) -> Self:
        return ~self.apply("eq", self.astype(Bit).sum(axis, keepdims=keepdims), 0)

    def max(self, axis: Any = None, *, keepdims: bool = False) -> Self:
        self._length(axis, "largest or smallest value")
        return self._reduce(axis, keepdims, lambda rows: self.of(padding.largest(rows)))

    def argmax(self, axis: Any = None, *, keepdims: bool = False) -> Self:
        """Return the index of the largest value, or of the first if several are equal."""
        self._length(axis, "largest or smallest value")
        return self._reduce(axis, keepdims, lambda rows: self.of(padding.largest(rows, indices=True)))

    def min(self, axis: Any = None, *, keepdims: bool = False) -> Self:
        return -(-self).max(axis, keepdims=keepdims)

    def argmin(self, axis: Any = None, *, keepdims: bool = False) -> Self:
        return (-self).argmax(axis, keepdims=keepdims)

    def cumsum(self, axis: Any = None) -> Self:
        if axis is None:
            return self.ravel().cumsum(0)
        at = axis_of(axis, self.ndim)
        sums, span = self.of(padding.forget(padding.filled(self, 0, [at]))).swapaxes(0, at), 1
        while span < len(sums):
            sums, span = self.apply("concatenate", sums[:span], sums[span:] + sums[:-span]), 2 * span
        return self.of(padding.like(self, sums.swapaxes(0, at)))

    def _length(self, axis: Any, what: str) -> int:
        length = math.prod(self.shape[k] for k in axes_of(axis, self.ndim))
        if not length:
            raise InvalidInput(f"an empty array has no {what}.", hint="give the axis at least one element.")
        return length

    def _count(self, axis: Any, what: str, keepdims: bool) -> int | Self:
        """Return the number of real elements along an axis, which is secret if some may be padding."""
        length, axes = self._length(axis, what), axes_of(axis, self.ndim)
        if (count := padding.count(self, axes)) is None:
            return length
        return self.of(count) if keepdims else self.of(count).squeeze(axes)

    def _reduce(self, axis: Any, keepdims: bool, along_first: Callable[[Self], Self]) -> Self:
        axes = axes_of(axis, self.ndim)
        moved = self.transpose([*axes, *(k for k in range(self.ndim) if k not in axes)])
        rows = moved.reshape(math.prod(moved.shape[: len(axes)]), *moved.shape[len(axes) :])
        return self._keep_dims(along_first(rows), axes, keepdims)

    def _keep_dims(self, result: Self, axes: Sequence[int], keepdims: bool) -> Self:
        return result.reshape([1 if k in axes else n for k, n in enumerate(self.shape)]) if keepdims else result

    def _tree_reduce(self, op: str, neutral: int) -> Self:
        """Combine the rows pairwise. An unpaired row waits until the end, so that it keeps its narrower bounds."""
        rows, waiting = self, []
        while len(rows) > 1:
            half = len(rows) // 2
            waiting += [rows[-1]] if len(rows) % 2 else []
            rows = self.apply(op, rows[:half], rows[half : 2 * half])
        result, *others = [*waiting, rows[0] if len(rows) else rows.sum(0) + neutral]
        for other in others:
            result = self.apply(op, result, other)
        return result


def _exponent(value: Any, plus: int) -> Any:
    """Return x if the value was written as `plus` + e^x, and otherwise None."""
    x, added = getattr(value, "_exponential", (None, None)) if isinstance(value, SecretBase) else (None, None)
    return x if added == plus else None


def _is_same(a: SecretBase, b: SecretBase) -> bool:
    keys = [(x.trace, x.trace.identity(x.number), [mask.key for mask in x.masks]) for x in (a, b)]
    return keys[0] == keys[1]


def _power_of_two(count: Any) -> int:
    places = public_int(count, "a shift")
    if not 0 <= places <= 2 * MAX_BITS:
        raise InvalidInput(f"a shift is by 0 to {2 * MAX_BITS} places.", hint="for the other way, swap << and >>.")
    return 1 << places
