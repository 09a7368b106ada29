"""The methods of a secret that concern its shape, and the errors for Python constructs that a secret cannot support."""

import math
import sys
from collections.abc import Callable, Iterator, Sequence
from typing import TYPE_CHECKING, Any, NoReturn, Self

from triplemint.common.errors import InvalidInput
from triplemint.online.frontend import missing, padding
from triplemint.online.frontend.indexing import (
    INDEX_HINT,
    axes_of,
    axis_of,
    by_axis,
    public_ints,
    reshaped,
    selection,
    starts_from_end,
    with_item,
)
from triplemint.online.frontend.misuse.padded_lengths import padded_length_error
from triplemint.online.frontend.operands import traced
from triplemint.online.frontend.trace import Traced, caller, is_user_frame
from triplemint.online.io.shapes import Shape, strides_of

# What to write instead of the pandas Series methods that a secret lacks.
_PANDAS_EQUIVALENTS = {
    "abs": "abs(x)",
    "between": "(low <= x) & (x <= high)",
    "diff": "np.diff(x)",
    "dt": "arithmetic on the days since 1970, or a comparison with datetime.date(2024, 1, 31)",
    "idxmax": "x.argmax()",
    "idxmin": "x.argmin()",
    "median": "np.median(x)",
    "nlargest": "tm.top_k(x, k).values",
    "rank": "(x[:, None] > x).sum(1) + 1",
    "sort_values": "tm.sort(x)",
    "value_counts": 'table.groupby("name").size()',
    "values": "just x",
    "where": "tm.where(condition, x, other)",
}


def _refusing(detail: str, hint: str) -> Callable[..., NoReturn]:
    def refuse(*_: object, **__: object) -> NoReturn:
        raise InvalidInput(detail, hint=hint)

    return refuse


def _follow_noise(op: str, operands: Sequence[Traced], result: Traced) -> None:
    trace, uses = result.trace, result.trace.noise
    secret = [x for x in operands if not trace.value(x.number).is_constant]
    noise = [x for x in secret if trace.identity(x.number) in uses.draws]
    if noise and len(noise) == len(secret):
        uses.draws.add(trace.identity(result.number))
    elif noise and op in ("add", "sub"):
        padded = any(not mask.is_top for mask in missing.ignored(result).masks)
        uses.require_private(
            noise[0].dimensions, result.dimensions, missing=bool(missing.masks_of(result)), padded=padded
        )


class ShapeMixin(Traced):
    __slots__ = ()

    # So that pandas leaves `series * secret` to the secret.
    __pandas_priority__ = 5000

    def lift(self, value: Any) -> Self:
        """Return a public value, or a list that contains secrets, as a secret of this program."""
        return self.of(traced(self.trace, value))

    def apply(self, op: str, *operands: Any, **fields: Any) -> Self:
        """Record one operation of the program format."""
        arrays = [traced(self.trace, operand) for operand in operands]
        result = padding.apply(op, arrays, fields)
        if self.trace.noise.draws:
            _follow_noise(op, arrays, result)
        return self.of(result)

    @property
    def shape(self) -> Shape:
        return self._read_shape()

    @property
    def ndim(self) -> int:
        return len(self.dimensions)

    @property
    def size(self) -> int:
        return self._read_shape(math.prod(self.dimensions))[0]

    def _read_shape(self, length: int | None = None) -> Shape:
        """Return the shape, or just `length` if given. Note any padded length that the user's code reads here."""
        if (self.masks or self.validity) and is_user_frame(sys._getframe(2)):
            padded = [self.size] if self.validity else [mask.row_numbers.size for mask in self.masks if not mask.is_top]
            self.trace.lengths.seen.update(padded)
            if length is not None and padded and (length == self.size or self.validity or padding.along(self, 0)):
                self.trace.lengths.asked(length, caller())
        return self.dimensions if length is None else (length,)

    @property
    def T(self) -> Self:
        return self.transpose()

    def __len__(self) -> int:
        if not self.dimensions:
            # NumPy takes a TypeError to mean that this is a scalar.
            raise TypeError("a secret scalar has no length; give the input a shape, or join several with tm.stack")
        return self._read_shape(self.dimensions[0])[0]

    def __iter__(self) -> Iterator[Self]:
        length = len(self)
        padding.require_forwards(self, 0, "a loop over the rows")
        return (self[k] for k in range(length))

    def __getitem__(self, key: Any) -> Self:
        op, fields = selection(self.shape, key)
        result = self.apply(op, self, **fields)
        if not self.masks:
            return result
        items = by_axis(self.shape, key)
        for axis, item in enumerate(items):
            if starts_from_end(item):
                padding.require_forwards(self, axis, "counting from the end")
        lengths = [mask.row_numbers.size for mask in self.masks if mask.kind == "sorted"]
        # `tm.sort(x)[x.shape[0] // 2]` looks like a median.
        if fields.get("offset") and not fields["shape"] and (seen := self.trace.lengths.seen.intersection(lengths)):
            raise padded_length_error(min(seen))
        for axis, item in enumerate(items):
            if isinstance(item, slice) and (item.stop or 0) < 0 and (tables := padding.along(self, axis)):
                if any(mask.gaps for mask in tables):
                    padding.require_forwards(self, axis, "leaving out the last rows")
                # A row is not among the last k real ones if the row k places after it is real.
                later = slice((item.start or 0) - item.stop, None, item.step)
                return self.of(padding.like(self[with_item(key, item, later)], result))
        return result

    def reshape(self, *shape: Any) -> Self:
        lengths = reshaped(self.shape, public_ints(shape[0] if len(shape) == 1 else shape, "a length"))
        return self if lengths == self.shape else self.of(padding.reshape(self, lengths))

    def ravel(self) -> Self:
        return self.reshape(self.size)

    flatten = ravel

    def copy(self) -> Self:
        return self

    def __deepcopy__(self, memo: object) -> Self:
        return self

    def transpose(self, *axes: Any) -> Self:
        given = axes[0] if len(axes) == 1 else axes or None
        order = list(reversed(range(self.ndim))) if given is None else axes_of(given, self.ndim)
        if len(order) != self.ndim:
            raise InvalidInput(f"the array has {self.ndim} axes to order.", hint="name each axis once.")
        if order == sorted(order):
            return self
        shape, strides = ([values[axis] for axis in order] for values in (self.shape, strides_of(self.shape)))
        return self.apply("view", self, offset=0, shape=shape, strides=strides)

    def swapaxes(self, axis1: Any, axis2: Any) -> Self:
        a, b = axis_of(axis1, self.ndim), axis_of(axis2, self.ndim)
        return self.transpose([{a: b, b: a}.get(axis, axis) for axis in range(self.ndim)])

    def squeeze(self, axis: Any = None) -> Self:
        axes = [k for k, n in enumerate(self.shape) if n == 1] if axis is None else axes_of(axis, self.ndim)
        return self.reshape([n for k, n in enumerate(self.shape) if k not in axes])

    if not TYPE_CHECKING:

        def __getattr__(self, name: str) -> NoReturn:
            advice = f"; write {_PANDAS_EQUIVALENTS[name]}" if name in _PANDAS_EQUIVALENTS else ""
            raise AttributeError(f"a secret has no attribute {name!r}{advice}")

    __bool__ = _refusing(
        "a secret cannot decide an `if`, `while`, `and`, `or`, `not` or `a < b < c`, nor Python's max, min or sorted.",
        "write tm.where(condition, a, b); join conditions with &, | and ~; use x.max(), tm.maximum(a, b) or tm.sort.",
    )
    __int__ = __float__ = __complex__ = __trunc__ = __floor__ = __ceil__ = item = tolist = _refusing(
        "a secret cannot become a Python number, nor be stored in a NumPy array of numbers.",
        "convert with // 1 or .astype(tm.Int(32)), take roots with tm.sqrt, collect with tm.stack, show with p.output.",
    )
    __index__ = _refusing("a secret cannot be an index, a length or a loop's count: those must be public.", INDEX_HINT)
    __setitem__ = sort = _refusing(
        "a secret array cannot be changed in place.",
        "make a new one: tm.where(np.arange(n) == i, value, x), tm.stack of a list, or tm.sort(x).",
    )
    __contains__ = _refusing("`in` cannot search a secret.", "write (x == value).any().")
    __hash__ = _refusing("a secret cannot be a key of a dict or a set.", "keep secrets in a list.")
    # A masked array on the left of an operator does not defer to the secret, but reads this attribute.
    _data = property(_refusing("a masked array cannot be combined with a secret.", "fill it first, with .filled(0)."))
