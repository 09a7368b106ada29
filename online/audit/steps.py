"""The steps of a run, in a small language that belongs to the transcript format and is independent of the compiler.

A step either computes a secret vector from earlier steps' vectors, or makes a claim about one. Public operands are
written out, whether they are constants or follow from opened values. So every step is linear except `MUL`, which is
Beaver multiplication.
"""

import struct
from collections.abc import Sequence
from enum import IntEnum
from typing import NamedTuple

import numpy as np

from triplemint.common.algebra.field import ELEMENT_BYTES, Indices, P, Vector
from triplemint.online.audit.transcript import MAX_BYTES, refusal, require_within
from triplemint.online.compiler.mask_groups import CHECK_ROWS

MAX_STEPS = 1_000_000
MAX_STEP_ELEMENTS = 2**22
MAX_ELEMENTS = 2**25
MAX_ROW_PRODUCTS = 2**31

# The operation, size, argument, count of operands, count of public numbers, and bytes in each of those.
_HEAD = struct.Struct("<BIIIIB")
_INDEX_BYTES = 4
# The budget charges each operand as this many elements.
_OPERAND_ELEMENTS = 4


class Op(IntEnum):
    LOAD = 1
    INPUT = 2
    RANDOM = 3
    BIT = 4
    CONSTANT = 5
    ADD = 6
    SUB = 7
    SHIFT = 8
    SCALE = 9
    SLICE = 10
    TAKE = 11
    FOLD = 12
    ROWS = 13
    JOIN = 14
    MUL = 15
    OPEN = 16
    ZERO = 17
    OUTPUT = 18
    STORE = 19
    MASK = 20
    BOUND = 21


# These steps produce no vector.
CLAIMS = (Op.OPEN, Op.ZERO, Op.OUTPUT, Op.STORE, Op.BOUND)
# The order of the commitments in the file, by the kind of step that uses them. A triple has three.
COMMITTED = {Op.INPUT: 0, Op.RANDOM: 0, Op.MASK: 0, Op.BIT: 1, Op.MUL: 2, Op.LOAD: 3, Op.STORE: 4}
# Opened values for each element of a step.
OPENED = {Op.INPUT: 1, Op.MUL: 2, Op.OPEN: 1, Op.OUTPUT: 1, Op.MASK: 1, Op.BOUND: 1}


class Step(NamedTuple):
    """`operands` are the numbers of earlier steps. `public` holds little-endian numbers of `width` bytes each."""

    op: Op
    size: int
    operands: Sequence[int] = ()
    argument: int = 0
    public: bytes = b""
    width: int = 1

    @property
    def numbers(self) -> int:
        return len(self.public) // self.width

    @property
    def commitments(self) -> int:
        return self.size * (3 if self.op == Op.MUL else self.op in COMMITTED)

    @property
    def opened(self) -> int:
        return self.size * OPENED.get(self.op, 0)

    def vector(self) -> Vector:
        return Vector.reduce(self._widened(ELEMENT_BYTES), ELEMENT_BYTES)

    def indices(self) -> Indices:
        return np.frombuffer(self._widened(8), "<i8").astype(np.int64)

    def to_bytes(self) -> bytes:
        """Serialise the step with the narrowest width that fits its public numbers, most of which are bits."""
        rows = np.frombuffer(self.public, np.uint8).reshape(-1, self.width)
        width = int(np.flatnonzero(rows.any(axis=0)).max(initial=0)) + 1 if self.public else 1
        head = _HEAD.pack(self.op, self.size, self.argument, len(self.operands), len(rows), width)
        return head + struct.pack(f"<{len(self.operands)}I", *self.operands) + rows[:, :width].tobytes()

    def _widened(self, width: int) -> bytes:
        rows = np.zeros((self.numbers, width), np.uint8)
        rows[:, : self.width] = np.frombuffer(self.public, np.uint8).reshape(-1, self.width)
        return rows.tobytes()


class Budget:
    """Enforces the limits that bound an auditor's time and memory. `charge` raises `TooLarge`.

    Parties charge each public number at its full width, so whether a run fits does not depend on what it opens.
    """

    def __init__(self, spent_bytes: int = 0) -> None:
        self._bytes = spent_bytes
        self._steps = self._elements = self._products = 0

    def charge(self, step: Step) -> None:
        self._steps += 1
        self._elements += max(step.size, step.numbers) + _OPERAND_ELEMENTS * len(step.operands)
        self._products += step.size * step.argument if step.op == Op.ROWS else 0
        self._bytes += _HEAD.size + _INDEX_BYTES * len(step.operands) + len(step.public)
        self._bytes += ELEMENT_BYTES * (step.commitments + step.opened)
        require_within(self._bytes, MAX_BYTES, "bytes")
        require_within(self._steps, MAX_STEPS, "steps")
        require_within(max(step.size, step.numbers), MAX_STEP_ELEMENTS, "elements in one step")
        require_within(self._elements, MAX_ELEMENTS, "elements")
        require_within(self._products, MAX_ROW_PRODUCTS, "products with public matrices")


def read_steps(data: bytes) -> list[Step]:
    """Parse steps. Raise `CheckFailed` if one does not fit its operands, and `TooLarge` before allocating much."""
    steps: list[Step] = []
    place, budget = 0, Budget()
    while place < len(data):
        garbled = refusal("format", f"step {len(steps)} cannot be read")
        try:
            op, size, argument, arity, numbers, width = _HEAD.unpack_from(data, place)
            start = place + _HEAD.size + _INDEX_BYTES * arity
            if start + numbers * width > len(data) or not 1 <= width <= ELEMENT_BYTES or arity > MAX_STEPS:
                raise garbled
            operands = struct.unpack_from(f"<{arity}I", data, place + _HEAD.size)
            place = start + numbers * width
            step = Step(Op(op), size, operands, argument, data[start:place], width)
        except (struct.error, ValueError):
            raise garbled from None
        budget.charge(step)
        if any(k >= len(steps) or steps[k].op in CLAIMS for k in operands):
            raise garbled
        if not _fits(step, [steps[k].size for k in operands]):
            raise garbled
        if step.op == Op.BOUND and steps[operands[0]].op != Op.MASK:
            raise garbled
        steps.append(step)
    return steps


def _fits(step: Step, sizes: list[int]) -> bool:
    size, numbers, argument = step.size, step.numbers, step.argument
    if argument and step.op not in (Op.SLICE, Op.ROWS, Op.BOUND):
        return False
    match step.op, sizes:
        case Op.LOAD | Op.INPUT | Op.RANDOM | Op.BIT, []:
            return not numbers
        case Op.MASK, []:
            return size > CHECK_ROWS and not numbers
        case Op.BOUND, [_]:
            return size == CHECK_ROWS and argument < P.bit_length() and not numbers
        case Op.CONSTANT, []:
            return numbers == size
        case Op.ADD | Op.SUB | Op.MUL, [x, y]:
            return x == y == size and not numbers
        case Op.SHIFT | Op.SCALE, [x]:
            return x == size and numbers in (1, size)
        case Op.SLICE, [x]:
            return argument + size <= x and not numbers
        case Op.TAKE, [x]:
            return numbers == size and _are_below(step, x)
        case Op.FOLD, [x]:
            return numbers == x and _are_below(step, size)
        case Op.ROWS, [x] if argument and x and numbers:
            return not x % argument and not numbers % argument and size == (x // argument) * (numbers // argument)
        case Op.JOIN, _:
            return sum(sizes) == size and not numbers
        case Op.OPEN | Op.ZERO | Op.OUTPUT | Op.STORE, [x]:
            return x == size and not numbers
    return False


def _are_below(step: Step, bound: int) -> bool:
    return step.width <= _INDEX_BYTES and step.indices().max(initial=-1) < bound
