"""The part of a secret that concerns only its shape, and the uses of a secret that Python must be refused."""

import math
from collections.abc import Callable, Iterator
from typing import Any, NoReturn, Self

from triplemint.common.errors import InvalidInput
from triplemint.online.compiler.arrays import strides_of
from triplemint.online.indexing import INDEX_HINT, axes_of, axis_of, reshaped, selection, wholes
from triplemint.online.operands import reference, with_shape
from triplemint.online.trace import Traced


def _refusing(detail: str, hint: str) -> Callable[..., NoReturn]:
    def refuse(*_: object, **__: object) -> NoReturn:
        raise InvalidInput(detail, hint=hint)

    return refuse


class Shaped(Traced):
    __slots__ = ()

    def lift(self, value: Any) -> Self:
        """A public value, or a list with secrets in it, as an array of this program."""
        return type(self)(self.trace, reference(self.trace, value))

    def apply(self, op: str, *operands: Any, **fields: Any) -> Self:
        """Record one operation of the program format."""
        args = [reference(self.trace, operand) for operand in operands]
        return type(self)(self.trace, self.trace.record(op, args=args, **fields))

    @property
    def ndim(self) -> int:
        return len(self.shape)

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def T(self) -> Self:
        return self.transpose()

    def __len__(self) -> int:
        if not self.shape:
            # NumPy takes a TypeError to mean that this is a scalar.
            raise TypeError("a secret scalar has no length; give the input a shape, or join several with tm.stack")
        return self.shape[0]

    def __iter__(self) -> Iterator[Self]:
        return (self[k] for k in range(len(self)))

    def __getitem__(self, key: Any) -> Self:
        op, fields = selection(self.shape, key)
        return self.apply(op, self, **fields)

    def reshape(self, *shape: Any) -> Self:
        lengths = reshaped(self.shape, wholes(shape[0] if len(shape) == 1 else shape, "a length"))
        return self if lengths == self.shape else type(self)(self.trace, with_shape(self.trace, self.number, lengths))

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

    __bool__ = _refusing(
        "a secret cannot decide an `if`, `while`, `and`, `or`, `not` or `a < b < c`, nor Python's max, min or sorted.",
        "write tm.where(condition, a, b); join conditions with &, | and ~; use x.max(), tm.maximum(a, b) or tm.sort.",
    )
    __int__ = __float__ = __complex__ = __trunc__ = __floor__ = __ceil__ = __round__ = item = tolist = _refusing(
        "a secret cannot become a Python number, nor be stored in a NumPy array of numbers.",
        "convert with .astype(tm.Int(32)) or // 1, take roots with tm.sqrt, collect with tm.stack, show with p.output.",
    )
    __index__ = _refusing("a secret cannot be an index, a length or a loop's count: those must be public.", INDEX_HINT)
    __setitem__ = sort = _refusing(
        "a secret array cannot be changed in place.",
        "make a new one: tm.where(np.arange(n) == i, value, x), tm.stack of a list, or tm.sort(x).",
    )
    __contains__ = _refusing("`in` cannot search a secret.", "write (x == value).any().")
    __hash__ = _refusing("a secret cannot be a key of a dict or a set.", "keep secrets in a list.")
