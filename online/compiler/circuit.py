"""Arithmetic circuits over Z_p. Every operation is lowered to these gates, and a back end runs nothing else.

A wire is a flat vector, secret or public, together with the gate that produces it. Building a circuit computes no
elements: constants and index arrays are functions, which are called when the gate runs.
"""

import operator
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Any, Literal

import numpy as np

from triplemint.common.algebra.field import Indices, P, Vector, scalar, scatter_add, signed, vector
from triplemint.common.errors import InvalidInput
from triplemint.online.io.limits import MAX_COMPILER_WORK, MAX_ELEMENTS, MAX_GATES, MAX_WORK, check_limit

# "join" concatenates secret and public parts into a secret. "open" opens a statistically masked value.
# "mask" draws wide masks. "either" has two equivalent operands, of which a schedule computes only one.
Gate = Literal["local", "join", "input", "random", "bit", "mask", "either", "mul", "open"]

# The cost of one part of a join, and of handling one public number in Python, counted in field operations.
_PART_WORK = 256
PYTHON_WORK = 128


class Overflow(InvalidInput):
    """A number, or an intermediate result, is too wide for the field."""

    code = "overflow"


@dataclass
class Precision:
    """The rounding settings of one pass over a program, and a record of what the pass had to do.

    A `draft` omits the run-time checks of rounding errors, so it may be run only if `checks` is 0. A computed divisor
    can be so small that its quotient's range leaves no room for fraction bits. Such a quotient may be given a limit of
    n bits, and is then undefined from 2^n on. Operations are identified by their numbers.
    """

    draft: bool = False
    # The limits of particular divisions, and the limit of all other divisions by computed divisors.
    limits: Mapping[int, int] = field(default_factory=dict)
    limit: int | None = None
    # The fraction bits that the plan asks of the current operation's result, if any.
    target_bits: int | None = None
    # The bit width of each quotient that could be limited, and the limits that were applied.
    widths: dict[int, int] = field(default_factory=dict)
    limited: dict[int, int] = field(default_factory=dict)
    # The operations that had to round an operand to only a few bits beyond its last place.
    low_precision: set[int] = field(default_factory=set)
    roundings: int = 0
    checks: int = 0
    # The operations whose worst-case error is too large, so that their precision depends on a run-time check.
    shortfalls: set[int] = field(default_factory=set)


class Circuit:
    """A list of wires in topological order. New wires are attributed to the operation numbered `origin`."""

    def __init__(self, security: int, precision: Precision | None = None) -> None:
        self.security = security
        self.precision = precision or Precision()
        # A number of this many bits, plus a mask that is `security` bits longer, stays below p.
        self.capacity = P.bit_length() - 2 - security
        self.wires: list[Wire] = []
        self.origin = 0
        self._work = self._compiler_work = 0

    def charge(self, work: int) -> None:
        """Count field operations against the program's limit."""
        self._work += work
        check_limit(self._work, MAX_WORK, "field operations")

    def charge_compiler(self, work: int) -> None:
        """Count work that is done while compiling. Its limit is lower, so that a refusal stays quick."""
        self._compiler_work += work
        check_limit(self._compiler_work, MAX_COMPILER_WORK, "field operations to compile")
        self.charge(work)

    def require(self, bits: int) -> None:
        """Raise `Overflow` unless a number of this many bits can be masked without wrapping around."""
        if bits > self.capacity:
            raise Overflow(
                f"this needs numbers of {bits} bits, and at security {self.security} the field holds {self.capacity}.",
                hint="declare narrower inputs; or, where you know a value to be smaller, narrow it with "
                ".clip(low, high); or compute mod p with .astype(tm.Field).",
            )

    def source(self, gate: Literal["input", "random", "bit"], size: int) -> "Wire":
        return Wire(self, gate, (), size, True)

    def either(self, plain: "Wire", wide: "Wire") -> "Wire":
        """Return `wide` in a run with wide masks, and otherwise `plain`. No output may depend on which it is."""
        assert plain.size == wide.size and plain.secret and wide.secret
        return Wire(self, "either", (plain, wide), plain.size, True)

    def public(self, size: int, make: Callable[..., Vector], *operands: "Wire") -> "Wire":
        """Return a public wire that is computed by any function of public wires."""
        return Wire(self, "local", operands, size, False, make)

    def scalar(self, value: int) -> "Wire":
        return self.public(1, partial(scalar, value))

    def constant(self, values: Sequence[int]) -> "Wire":
        return self.public(len(values), partial(vector, values))

    def zeros(self, size: int) -> "Wire":
        return self.public(size, partial(Vector.zeros, size))

    def join(self, parts: Sequence["Wire"]) -> "Wire":
        self.charge_compiler(_PART_WORK * len(parts))
        parts = [part for part in parts if part.size] or parts[:1]
        if len(parts) == 1:
            return parts[0]
        size = sum(part.size for part in parts)
        if any(part.secret for part in parts):
            return Wire(self, "join", tuple(parts), size, True)
        return self.public(size, lambda *values: Vector.concatenate(values), *parts)


class Wire:
    """A vector in a circuit. `+ - *` need equal sizes, or an integer or a one-element public wire on one side."""

    __slots__ = ("apply", "circuit", "gate", "number", "operands", "origin", "secret", "size")

    def __init__(
        self,
        circuit: Circuit,
        gate: Gate,
        operands: tuple["Wire", ...],
        size: int,
        secret: bool,
        apply: Callable[..., Any] | None = None,
    ) -> None:
        check_limit(size, MAX_ELEMENTS, "elements in one vector")
        check_limit(len(circuit.wires), MAX_GATES, "gates")
        circuit.charge(size)
        self.circuit = circuit
        self.gate = gate
        self.operands = operands
        self.size = size
        self.secret = secret
        self.apply = apply
        self.origin = circuit.origin
        self.number = len(circuit.wires)
        circuit.wires.append(self)

    def __add__(self, other: "Wire | int") -> "Wire":
        return self if other == 0 else self._combine(operator.add, other)

    def __sub__(self, other: "Wire | int") -> "Wire":
        if isinstance(other, int) or (other.secret and not self.secret):
            return self + -other
        return self._combine(operator.sub, other)

    def __rsub__(self, other: int) -> "Wire":
        return -self + other

    def __neg__(self) -> "Wire":
        return self._map(self.size, operator.neg)

    def __mul__(self, other: "Wire | int") -> "Wire":
        if isinstance(other, Wire) and self.secret and other.secret:
            assert self.size == other.size
            return Wire(self.circuit, "mul", (self, other), self.size, True) if self.size else self
        return self if other == 1 else self._combine(operator.mul, other)

    def as_secret(self) -> "Wire":
        return self if self.secret else Wire(self.circuit, "join", (self,), self.size, True)

    def open(self) -> "Wire":
        """Open the value to all parties. The caller must ensure that it is statistically masked."""
        return Wire(self.circuit, "open", (self,), self.size, False) if self.size else self.circuit.zeros(0)

    def map_public(self, function: Callable[[int], int]) -> "Wire":
        """Apply a function to each element of a public wire, read as a signed integer."""
        self.circuit.charge(PYTHON_WORK * self.size)
        return self.circuit.public(self.size, lambda values: vector(list(map(function, signed(values)))), self)

    def part(self, start: int, stop: int) -> "Wire":
        return self if stop - start == self.size else self._map(stop - start, operator.itemgetter(slice(start, stop)))

    def take(self, size: int, indices: Callable[[], Indices]) -> "Wire":
        return self._map(size, lambda value: value[indices()]) if size else self.part(0, 0)

    def scatter_add(self, size: int, targets: Callable[[], Indices]) -> "Wire":
        """Return `size` sums, where element k is added to sum number `targets()[k]`."""
        if not self.size:
            return self.circuit.zeros(size)
        self.circuit.charge(self.size)
        if self.secret:
            return self._map(size, lambda value: value.scatter_add(targets(), size))
        return self._map(size, lambda value: scatter_add(value, targets(), size))

    def row_products(self, matrix: "Wire", width: int) -> "Wire":
        """Return A·Bᵀ for a public B. Both are stored in rows of `width`, and neither may be empty."""
        size = (self.size // width) * (matrix.size // width)
        self.circuit.charge(size * width)
        return Wire(self.circuit, "local", (self, matrix), size, self.secret, lambda a, b: a.row_products(b, width))

    def tile(self, times: int) -> "Wire":
        size = self.size
        return self if times == 1 else self.take(size * times, lambda: np.tile(np.arange(size), times))

    def _map(self, size: int, apply: Callable[..., Any]) -> "Wire":
        return Wire(self.circuit, "local", (self,), size, self.secret, apply)

    def _combine(self, apply: Callable[..., Any], other: "Wire | int") -> "Wire":
        other = self.circuit.scalar(other) if isinstance(other, int) else other
        left, right = (other, self) if other.secret and not self.secret else (self, other)
        size = right.size if left.size == 1 and not left.secret else left.size
        assert right.size == size or (right.size == 1 and not right.secret)
        return Wire(self.circuit, "local", (left, right), size, left.secret, apply)
