"""Circuits: what every operation is lowered to, and all that a back end has to run.

A wire is a flat vector over Z_p, secret or public, together with the gate that makes it. Building a circuit touches no
element: constants and index arrays are functions, called when the gate runs.
"""

import operator
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Any, Literal

import numpy as np

from triplemint.common.errors import InvalidInput
from triplemint.common.field import Indices, P, Vector, fold, scalar, signed, vector
from triplemint.online.limits import MAX_ELEMENTS, MAX_GATES, MAX_WORK, within

# "join" concatenates secret and public parts into a secret. "open" opens a statistically masked value.
Gate = Literal["local", "join", "input", "random", "bit", "mul", "open"]

# What handling one part of a join counts as, in field operations.
_PART_WORK = 256
# What Python's work on one public number counts as.
PYTHON_WORK = 128


class Overflow(InvalidInput):
    """A number, or a step in computing it, is too wide for the field."""

    code = "overflow"


@dataclass
class Precision:
    """How a circuit treats values that had to be rounded, and what came of that.

    A `draft` leaves out the run-time checks of rounding errors, so it may be run only if it has no `checks`. A divisor
    that is itself computed can be so small that its quotient's range leaves no room for digits. Such a quotient may be
    given a limit of n bits, and is then undefined from 2^n on. Operations are named by their numbers.
    """

    draft: bool = False
    # The limits of some divisions, and that of all others by computed divisors.
    limits: Mapping[int, int] = field(default_factory=dict)
    limit: int | None = None
    # The fraction bits to which the current operation's result is wanted, if a plan says so.
    wanted: int | None = None
    # The bits that each quotient takes that may be given a limit, and the limits that narrowed some of them.
    widths: dict[int, int] = field(default_factory=dict)
    limited: dict[int, int] = field(default_factory=dict)
    # The operations that had to round an operand to few bits beyond its last place.
    cramped: set[int] = field(default_factory=set)
    roundings: int = 0
    checks: int = 0
    # The operations at which the worst-case error is too large, so that only a run-time check keeps the promise.
    shortfalls: set[int] = field(default_factory=set)


class Circuit:
    """Wires, each after its operands. New wires are charged to the operation numbered `origin`."""

    def __init__(self, security: int, precision: Precision | None = None) -> None:
        self.security = security
        self.precision = precision or Precision()
        # A number of this many bits, plus a mask that is `security` bits longer, stays below p.
        self.capacity = P.bit_length() - 2 - security
        self.wires: list[Wire] = []
        self.origin = 0
        self._work = 0

    def charge(self, work: int) -> None:
        self._work += work
        within(self._work, MAX_WORK, "field operations")

    def require(self, bits: int) -> None:
        if bits > self.capacity:
            raise Overflow(
                f"this needs numbers of {bits} bits, and at security {self.security} the field holds {self.capacity}.",
                hint="declare narrower inputs; or, where you know a value to be smaller, narrow it with "
                ".clip(low, high); or compute mod p with .astype(tm.Field).",
            )

    def source(self, gate: Literal["input", "random", "bit"], size: int) -> "Wire":
        return Wire(self, gate, (), size, True)

    def public(self, size: int, make: Callable[..., Vector], *operands: "Wire") -> "Wire":
        """Any function of public wires."""
        return Wire(self, "local", operands, size, False, make)

    def scalar(self, value: int) -> "Wire":
        return self.public(1, partial(scalar, value))

    def constant(self, values: Sequence[int]) -> "Wire":
        return self.public(len(values), partial(vector, values))

    def zeros(self, size: int) -> "Wire":
        return self.public(size, partial(Vector.zeros, size))

    def join(self, parts: Sequence["Wire"]) -> "Wire":
        self.charge(_PART_WORK * len(parts))
        parts = [part for part in parts if part.size] or parts[:1]
        if len(parts) == 1:
            return parts[0]
        size = sum(part.size for part in parts)
        if any(part.secret for part in parts):
            return Wire(self, "join", tuple(parts), size, True)
        return self.public(size, lambda *values: Vector.concatenate(values), *parts)


class Wire:
    """In `+ - *`, the sizes are equal, or one side is an integer or a public wire of one element."""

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
        within(size, MAX_ELEMENTS, "elements in one vector")
        within(len(circuit.wires), MAX_GATES, "gates")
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
        """Make public a value that is hidden by a statistical mask."""
        return Wire(self.circuit, "open", (self,), self.size, False) if self.size else self.circuit.zeros(0)

    def each(self, function: Callable[[int], int]) -> "Wire":
        """A function of each element of a public wire, which is read as a signed integer."""
        self.circuit.charge(PYTHON_WORK * self.size)
        return self.circuit.public(self.size, lambda values: vector(list(map(function, signed(values)))), self)

    def part(self, start: int, stop: int) -> "Wire":
        return self if stop - start == self.size else self._map(stop - start, operator.itemgetter(slice(start, stop)))

    def take(self, size: int, indices: Callable[[], Indices]) -> "Wire":
        return self._map(size, lambda value: value[indices()]) if size else self.part(0, 0)

    def fold(self, size: int, places: Callable[[], Indices]) -> "Wire":
        """`size` sums, where element k is added to sum number `places()[k]`."""
        if not self.size:
            return self.circuit.zeros(size)
        self.circuit.charge(self.size)
        if self.secret:
            return self._map(size, lambda value: value.fold(places(), size))
        return self._map(size, lambda value: fold(value, places(), size))

    def row_products(self, matrix: "Wire", width: int) -> "Wire":
        """A·Bᵀ for a public B, where both are stored in rows of `width`. Neither may be empty."""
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
