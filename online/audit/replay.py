"""Derives the steps of a run from its program and the values that it opened. This needs no shares.

`_Tracer` is a back end that follows `Orlandi` operation by operation, and only writes each one down.
"""

import contextlib
import operator
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Literal

from triplemint.common.algebra.field import ELEMENT_BYTES, Indices, Vector, scalar
from triplemint.common.errors import TooLarge
from triplemint.common.pedersen.opening import proof_blocks
from triplemint.online.audit.sections import Section
from triplemint.online.audit.steps import Budget, Op, Step
from triplemint.online.audit.transcript import (
    MAX_BYTES,
    MAX_HEADER_BYTES,
    MAX_OUTPUT_ELEMENTS,
    MAX_PROGRAM_BYTES,
    InputPort,
    LoadPort,
    OutputPort,
    Ports,
    refusal,
    require_within,
)
from triplemint.online.backends.interface import Backend, PackedShares, split
from triplemint.online.compiler.circuit import Wire
from triplemint.online.compiler.mask_groups import CHECK_ROWS, MaskGroup
from triplemint.online.compiler.schedule import Schedule, total_size
from triplemint.online.compiler.stored_types import UNDEFINED_STORE
from triplemint.online.interpreter import InMemoryStorage, evaluate_locally
from triplemint.online.io.dtypes import Fixed
from triplemint.online.io.specs import shown_elements
from triplemint.online.program import Program

# Room for the rest of the header, the proof and the signatures.
_FRAME_BYTES = 16_384
# The most that a wire, or one of its operands, adds to the steps beside its elements.
_WIRE_BYTES = 64
_INDEX_BYTES = 4
# The commitments and opened values for each element of a gate.
_ELEMENTS_BY_GATE = {"mul": 5, "mask": 2, "random": 1, "bit": 1, "open": 1}


def size_bound(program: Program, security: int) -> int:
    """Return an upper bound on a transcript's bytes. It counts a public number as 32 bytes, and most take fewer."""
    schedule = program.schedule(security).with_wide_masks
    sizes = [_FRAME_BYTES, len(program.graph_json)]
    with contextlib.suppress(TooLarge):
        sizes.append(len(_ports(program, schedule, {}).model_dump_json().encode()))
    # What a range proof computes is not in the layers, so it is traced.
    entering = Schedule(schedule.inputs, (), (), [0] * len(schedule.uses))
    evaluate_locally(entering, _Tracer(entering, None, lambda step: sizes.append(step.file_bytes)), {})
    ports = [port.wire for port in (*schedule.loads, *schedule.stores)] + [out.wire for out in schedule.outputs]
    elements = total_size(ports) + total_size([out.wire for out in schedule.outputs if out.to])
    elements += 3 * CHECK_ROWS * len(schedule.mask_groups)
    sizes += [ELEMENT_BYTES * elements, 2 * _WIRE_BYTES * (len(ports) + len(schedule.layers))]
    return sum(sizes) + sum(_wire_bytes(wire) for layer in schedule.layers for wire in layer)


def _wire_bytes(wire: Wire) -> int:
    if not wire.secret and wire.gate != "open":
        return 0
    size = _WIRE_BYTES * (1 + len(wire.operands))
    if wire.gate in _ELEMENTS_BY_GATE:
        return size + ELEMENT_BYTES * _ELEMENTS_BY_GATE[wire.gate] * wire.size
    if wire.gate == "local" and len(wire.operands) == 1 and not isinstance(wire.apply, operator.itemgetter):
        return size + _INDEX_BYTES * max(wire.size, wire.operands[0].size)
    return size + ELEMENT_BYTES * total_size([operand for operand in wire.operands if not operand.secret])


def require_recordable(program: Program, security: int) -> None:
    """Raise `TooLarge` if any run of the program could exceed a transcript's limits. Blocks as long as a simulation."""
    require_within(size_bound(program, security), MAX_BYTES, "bytes")
    trace(program, security, dict.fromkeys(program.loads, 1), None, lambda step: None)


def trace(
    program: Program, security: int, shifts: Mapping[str, int], opened: Section | None, emit: Callable[[Step], None]
) -> Ports:
    """Pass a run's steps to `emit`, and return its ports. If `opened` is None, zeros are assumed."""
    schedule = program.schedule(security).with_wide_masks
    ports, budget = _ports(program, schedule, shifts), Budget()
    require_within(_FRAME_BYTES + len(ports.model_dump_json().encode()), MAX_HEADER_BYTES, "bytes of names")
    require_within(len(program.graph_json), MAX_PROGRAM_BYTES, "bytes of program")

    def charged(step: Step) -> None:
        budget.charge(step)
        emit(step)

    memory = InMemoryStorage({load.name: PackedShares(b"", load.shift) for load in ports.loads})
    evaluate_locally(schedule, _Tracer(schedule, opened, charged), {}, memory)
    budget.finish()
    return ports


def _ports(program: Program, schedule: Schedule, shifts: Mapping[str, int]) -> Ports:
    shown = sum(shown_elements(output.shape, output.structure) for output in program.outputs.values())
    require_within(shown, MAX_OUTPUT_ELEMENTS, "elements of output")
    return Ports(
        inputs=tuple(InputPort(name=entry.name, party=entry.party) for entry in schedule.inputs),
        loads=tuple(LoadPort(name=load.name, shift=shifts.get(load.name, 0)) for load in schedule.loads),
        outputs=tuple(_output_port(program, out.name) for out in schedule.outputs),
        stores=tuple(store.name for store in schedule.stores),
    )


def _output_port(program: Program, name: str) -> OutputPort:
    if name == UNDEFINED_STORE:
        return OutputPort(name=name, to=None, shape=(), fraction_bits=None)
    output = program.outputs[name]
    fraction_bits = output.dtype.fraction_bits if isinstance(output.dtype, Fixed) else None
    return OutputPort(
        name=name, to=output.to, shape=output.shape, fraction_bits=fraction_bits, structure=output.structure
    )


@dataclass(frozen=True, slots=True)
class _Secret:
    """The vector that step `number` makes."""

    tracer: "_Tracer"
    number: int
    size: int

    def __len__(self) -> int:
        return self.size

    def __add__(self, other: "_Secret | Vector") -> "_Secret":
        if isinstance(other, Vector):
            return self._with_vector(Op.SHIFT, self.size, other)
        return self.tracer.write(Op.ADD, self.size, self, other)

    def __sub__(self, other: "_Secret | Vector") -> "_Secret":
        return self + -other if isinstance(other, Vector) else self.tracer.write(Op.SUB, self.size, self, other)

    def __neg__(self) -> "_Secret":
        return self * scalar(-1)

    def __mul__(self, factors: Vector) -> "_Secret":
        return self._with_vector(Op.SCALE, self.size, factors)

    def __getitem__(self, key: slice | Indices) -> "_Secret":
        if not isinstance(key, slice):
            return self._with_indices(Op.TAKE, len(key), key)
        start, stop, _ = key.indices(self.size)
        return self if stop - start == self.size else self.tracer.write(Op.SLICE, stop - start, self, argument=start)

    def scatter_add(self, places: Indices, length: int) -> "_Secret":
        return self._with_indices(Op.FOLD, length, places)

    def row_products(self, matrix: Vector, width: int) -> "_Secret":
        return self._with_vector(Op.ROWS, (self.size // width) * (len(matrix) // width), matrix, width)

    def _with_vector(self, op: Op, size: int, public: Vector, argument: int = 0) -> "_Secret":
        return self.tracer.write(op, size, self, argument=argument, public=public.to_bytes(), width=ELEMENT_BYTES)

    def _with_indices(self, op: Op, size: int, indices: Indices) -> "_Secret":
        return self.tracer.write(op, size, self, public=indices.astype("<u4").tobytes(), width=_INDEX_BYTES)


class _Tracer(Backend[_Secret]):
    def __init__(self, schedule: Schedule, opened: Section | None, emit: Callable[[Step], None]) -> None:
        super().__init__()
        self._opened = opened
        self._emit = emit
        self._written = self._read = 0
        self._loads = iter(schedule.loads)
        self._output_masks: dict[str, _Secret] = {}

    def write(
        self, op: Op, size: int, *operands: _Secret, argument: int = 0, public: bytes = b"", width: int = 1
    ) -> _Secret:
        step = Step(op, size, [operand.number for operand in operands], argument, public, width)
        self._read += ELEMENT_BYTES * step.opened
        if self._opened is not None and self._read > len(self._opened):
            raise refusal("steps", "its program opens more values than it holds")
        self._emit(step)
        self._written += 1
        return _Secret(self, self._written - 1, size)

    def constant(self, values: Vector) -> _Secret:
        return self.write(Op.CONSTANT, len(values), public=values.to_bytes(), width=ELEMENT_BYTES)

    def concatenate(self, parts: Sequence[_Secret]) -> _Secret:
        return parts[0] if len(parts) == 1 else self.write(Op.JOIN, sum(map(len, parts)), *parts)

    def unpack(self, data: bytes) -> _Secret:
        return self.write(Op.LOAD, next(self._loads).wire.size)

    async def pack(self, secret: _Secret) -> bytes:
        self.write(Op.STORE, len(secret), secret)
        return b""

    async def acknowledge(self) -> bool:
        return True

    async def input(self, own: Mapping[str, Vector]) -> list[_Secret]:
        inputs = self._schedule.inputs
        entered = [self.write(Op.INPUT, entry.wire.size) for entry in inputs]
        self._output_masks = {e.name: self.write(Op.RANDOM, e.wire.size) for e in self._schedule.outputs if e.to}
        if any(entry.range_proof for entry in inputs):
            x, y = self._range_factors(entered)
            for block in proof_blocks(len(x)):
                size = block.stop - block.start
                self.write(Op.ZERO, size, self.write(Op.MUL, size, x[block], y[block]))
        return entered

    async def random(self, kind: Literal["random", "bit"], count: int) -> _Secret:
        return self.write(Op.RANDOM if kind == "random" else Op.BIT, count)

    async def wide_masks(self, groups: Sequence[MaskGroup]) -> list[_Secret]:
        made = [(group, self.write(Op.MASK, group.size + CHECK_ROWS)) for group in groups]
        for group, masks in made:
            self.write(Op.BOUND, CHECK_ROWS, masks, argument=group.blinder_bits)
        return [part for group, masks in made for part in split(masks, (wire.size for wire in group.wires))]

    async def multiply_and_open(self, x: _Secret, y: _Secret, masked: _Secret) -> tuple[_Secret, Vector]:
        products = self.write(Op.MUL, len(x), x, y) if len(x) else x
        start = self._read
        if len(masked):
            self.write(Op.OPEN, len(masked), masked)
        if self._opened is None:
            return products, Vector.zeros(len(masked))
        return products, Vector.from_bytes(bytes(self._opened[start : self._read]))

    async def output(self, secrets: Sequence[_Secret]) -> list[Vector | None]:
        for out, y in zip(self._schedule.outputs, secrets, strict=True):
            self.write(Op.OUTPUT, len(y), y - self._output_masks[out.name] if out.to else y)
        return [None] * len(secrets)
