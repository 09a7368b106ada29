"""The steps of a run, in a small language that belongs to the transcript format and is independent of the compiler.

A step either computes a secret vector from earlier steps' vectors, or makes a claim about one. Public operands are
written out, whether they are constants or follow from opened values. So every step is linear except `MUL`, which is
Beaver multiplication.
"""

import struct
from collections.abc import Sequence
from enum import IntEnum
from itertools import accumulate, pairwise
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from triplemint.common.algebra.field import ELEMENT_BYTES, Indices, P, Vector
from triplemint.online.audit.sections import Section
from triplemint.online.audit.transcript import FORMAT, refusal, require_within
from triplemint.online.compiler.mask_groups import CHECK_ROWS

MAX_STEPS = 1_000_000
MAX_STEP_ELEMENTS = 2**24
MAX_LIVE_ELEMENTS = 2**26
MAX_ELEMENTS = 2**33
MAX_ROW_PRODUCTS = 2**31

# The operation, size, argument, count of operands, count of public numbers, and bytes in each of those.
_HEAD = struct.Struct("<BIIIIB")
_INDEX_BYTES = 4
# The budget charges each operand as this many elements.
_OPERAND_ELEMENTS = 4
# The additions that the range check takes for each wide mask.
_MASK_ELEMENTS = CHECK_ROWS // 8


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
    # Since format 2.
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
    public: Section = b""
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

    @property
    def file_bytes(self) -> int:
        """The most that the step adds to a file, with its commitments and opened values."""
        encoded = _HEAD.size + _INDEX_BYTES * len(self.operands) + len(self.public)
        return encoded + ELEMENT_BYTES * (self.commitments + self.opened)

    def vector(self) -> Vector:
        return Vector.reduce(bytes(self.public), self.width)

    def indices(self) -> Indices:
        return np.frombuffer(self._widened(8), "<i8").astype(np.int64)

    def to_bytes(self) -> bytes:
        """Serialise the step with the narrowest width that fits its public numbers, most of which are bits."""
        rows = self._rows()
        width = int(np.flatnonzero(rows.any(axis=0)).max(initial=0)) + 1 if self.public else 1
        head = _HEAD.pack(self.op, self.size, self.argument, len(self.operands), len(rows), width)
        return head + struct.pack(f"<{len(self.operands)}I", *self.operands) + rows[:, :width].tobytes()

    def _widened(self, width: int) -> bytes:
        rows = np.zeros((self.numbers, width), np.uint8)
        rows[:, : self.width] = self._rows()
        return rows.tobytes()

    def _rows(self) -> NDArray[np.uint8]:
        return np.frombuffer(bytes(self.public), np.uint8).reshape(-1, self.width)


class Budget:
    """Enforces the limits that bound an auditor's time and memory, by raising `TooLarge`.

    None of them depends on the values that a run opens, so the parties can check them beforehand.
    """

    def __init__(self) -> None:
        self._elements = self._products = 0
        # For each step, its size and the number of the last step that reads it.
        self._sizes: list[int] = []
        self._last_read: list[int] = []

    def charge(self, step: Step) -> None:
        """Count a step, whose operands must be earlier steps."""
        number = len(self._sizes)
        self._sizes.append(step.size)
        self._last_read.append(number)
        for operand in step.operands:
            self._last_read[operand] = number
            self._elements += _OPERAND_ELEMENTS + (_MASK_ELEMENTS * self._sizes[operand] if step.op == Op.BOUND else 0)
        self._elements += max(step.size, step.numbers)
        self._products += step.size * step.argument if step.op == Op.ROWS else 0
        require_within(number + 1, MAX_STEPS, "steps")
        require_within(max(step.size, step.numbers), MAX_STEP_ELEMENTS, "elements in one step")
        require_within(self._elements, MAX_ELEMENTS, "elements")
        require_within(self._products, MAX_ROW_PRODUCTS, "products with public matrices")

    def finish(self) -> None:
        """Check the memory. An auditor holds a step's weights from its last reader back to the step itself."""
        changes = np.array([*self._sizes, 0], np.int64)
        np.subtract.at(changes, np.array(self._last_read, np.int64) + 1, changes[:-1].copy())
        require_within(int(changes.cumsum().max()), MAX_LIVE_ELEMENTS, "elements in memory at once")


def read_steps(data: Section, version: int = FORMAT) -> list[Step]:
    """Parse steps. Raise `CheckFailed` if one does not fit its operands, and `TooLarge` before allocating much."""
    steps: list[Step] = []
    place, budget = 0, Budget()
    while place < len(data):
        garbled = refusal("format", f"step {len(steps)} cannot be read")
        try:
            op, size, argument, arity, numbers, width = _HEAD.unpack(bytes(data[place : place + _HEAD.size]))
            start = place + _HEAD.size + _INDEX_BYTES * arity
            if start + numbers * width > len(data) or not 1 <= width <= ELEMENT_BYTES or arity > MAX_STEPS:
                raise garbled
            operands = struct.unpack(f"<{arity}I", bytes(data[place + _HEAD.size : start]))
            place = start + numbers * width
            step = Step(Op(op), size, operands, argument, data[start:place], width)
        except (struct.error, ValueError):
            raise garbled from None
        if any(k >= len(steps) or steps[k].op in CLAIMS for k in operands) or (version == 1 and step.op > Op.STORE):
            raise garbled
        budget.charge(step)
        if not _fits(step, [steps[k].size for k in operands]):
            raise garbled
        if step.op == Op.BOUND and steps[operands[0]].op != Op.MASK:
            raise garbled
        steps.append(step)
    budget.finish()
    return steps


def opened_by(steps: Sequence[Step], opened: Section) -> list[Section]:
    """Cut the opened values into those of each step."""
    bounds = list(accumulate((ELEMENT_BYTES * step.opened for step in steps), initial=0))
    if bounds[-1] != len(opened):
        raise refusal("format", "its steps open another number of values than it holds")
    return [opened[start:stop] if start < stop else b"" for start, stop in pairwise(bounds)]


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
