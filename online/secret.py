"""What a traced function computes with. A `Secret` holds no value: each use of it records an operation."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from triplemint.common.errors import InvalidInput
from triplemint.online.compiler.arrays import Array, Shape
from triplemint.online.document import integer_to_json
from triplemint.online.indexing import axes_of, selection
from triplemint.online.trace import Trace


def reference(trace: Trace, value: Any) -> int:
    """The operation that gives a secret, or a public number or array."""
    if isinstance(value, Secret):
        return value.number
    array = np.array(value, dtype=object)
    if not all(isinstance(item, int | np.integer) for item in array.flat):
        raise InvalidInput("a tm.Field combines with whole numbers only.", hint="write an integer.")
    return trace.record("constant", shape=list(array.shape), values=[integer_to_json(int(v)) for v in array.flat])


class Secret:
    __array_ufunc__ = None

    def __init__(self, trace: Trace, number: int) -> None:
        array = trace.lowering.results[number]
        assert isinstance(array, Array)
        self.trace = trace
        self.number = number
        self.shape: Shape = array.shape

    def _apply(self, op: str, *operands: Any, **fields: Any) -> "Secret":
        args = [reference(self.trace, operand) for operand in operands]
        return Secret(self.trace, self.trace.record(op, args=args, **fields))

    def __bool__(self) -> bool:
        raise InvalidInput("a secret cannot decide an `if`.", hint="write tm.where(condition, a, b).")

    def __len__(self) -> int:
        return self.shape[0]

    def __iter__(self) -> Iterator["Secret"]:
        return (self[k] for k in range(len(self)))

    def __getitem__(self, key: Any) -> "Secret":
        op, fields = selection(self.shape, key)
        return self._apply(op, self, **fields)

    def __neg__(self) -> "Secret":
        return self._apply("neg", self)

    def __add__(self, other: Any) -> "Secret":
        return self._apply("add", self, other)

    def __sub__(self, other: Any) -> "Secret":
        return self._apply("sub", self, other)

    def __rsub__(self, other: Any) -> "Secret":
        return self._apply("sub", other, self)

    def __mul__(self, other: Any) -> "Secret":
        return self._apply("mul", self, other)

    __radd__ = __add__
    __rmul__ = __mul__

    def sum(self, axis: Any = None) -> "Secret":
        return self._apply("sum", self, axes=axes_of(axis, len(self.shape)))
