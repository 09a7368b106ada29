"""Running a schedule, layer by layer, on any back end."""

import asyncio
import contextlib
import hmac
from collections.abc import Awaitable, Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, Literal

from triplemint.common.field import Vector, scalar
from triplemint.common.session import Session, compute
from triplemint.common.stock import KINDS, Grade, Kind
from triplemint.online.backends import PROTOCOLS
from triplemint.online.backends.interface import Backend, Keeper, Notary, Packed, Seat, Stock, split
from triplemint.online.compiler.circuit import Wire
from triplemint.online.compiler.schedule import Layer, Port, Schedule, total_size
from triplemint.online.program import Program
from triplemint.online.values import Inputs, outputs_to_json

__all__ = ["Memory", "Outcome", "Stock", "Wires", "evaluate", "execute", "run_schedule"]

# The interpreter's own work on a gate takes about as long as this many elements.
_GATE_ELEMENTS = 16
_LAYERS_A_TURN = 8

# Runs local work, given how many elements it is on.
Worker = Callable[[int, Callable[[], Any]], Awaitable[Any]]


@dataclass(frozen=True)
class Outcome:
    """`outputs` are this party's, as JSON, and have been checked."""

    outputs: dict[str, Any]
    rounds: int
    check_rounds: int
    used: dict[Kind, int]
    cheaters: list[int]
    zeroed_inputs: list[str]
    stored_everywhere: bool = True


class Memory:
    """A `Keeper` without a disk."""

    def __init__(self, given: Mapping[str, Packed] | None = None) -> None:
        self.given = dict(given or {})
        self.recovered: dict[str, bytes] = {}
        self.kept: dict[str, bytes] = {}

    def loaded(self, recovered: Mapping[str, bytes]) -> None:
        self.recovered = dict(recovered)

    def keep(self, packed: Mapping[str, bytes]) -> None:
        self.kept = dict(packed)


async def execute(
    program: Program,
    grade: Grade,
    session: Session,
    stock: Stock,
    inputs: Inputs,
    notary: Notary | None = None,
    keeper: Keeper | None = None,
) -> Outcome:
    """This party's side of a computation. The parties must have agreed on the program, the grade and the stock."""
    schedule = await asyncio.to_thread(program.schedule, grade.security)
    finish = partial(outputs_to_json, program)
    return await run_schedule(schedule, grade, session, stock, inputs.entered, notary, keeper, finish)


async def run_schedule(
    schedule: Schedule,
    grade: Grade,
    session: Session,
    stock: Stock,
    own: Mapping[str, Vector],
    notary: Notary | None = None,
    keeper: Keeper | None = None,
    finish: Callable[[dict[str, Vector]], dict[str, Any]] = dict,
    start: Callable[[Schedule, Seat], Backend[Any]] | None = None,
    on_opened: Callable[[Callable[[], Outcome]], None] = lambda outcome: None,
) -> Outcome:
    """Likewise for any schedule. `finish` makes the outputs from their values, and `start` the back end.

    `on_opened` is called once the outputs are checked, and before the stores, which can still fail. It gets a function
    that makes the outcome so far.
    """
    meter = _Meter(stock)
    backend = (start or PROTOCOLS[grade.protocol].start)(schedule, Seat(session, meter, notary))

    def outcome(values: dict[str, Vector], everywhere: bool) -> Outcome:
        zeroed = list(backend.zeroed_inputs)
        cheaters = sorted({*backend.cheaters, *(entry.party for entry in schedule.entries if entry.name in zeroed)})
        return Outcome(finish(values), backend.rounds, backend.check_rounds, meter.used, cheaters, zeroed, everywhere)

    with contextlib.closing(backend):
        values = await evaluate(
            schedule, backend, own, compute, keeper, lambda v: on_opened(partial(outcome, v, False))
        )
        everywhere = not schedule.stores or await backend.acknowledge()
    return await compute(sum(map(len, values.values())), partial(outcome, values, everywhere))


async def evaluate(
    schedule: Schedule,
    backend: Backend[Any],
    own: Mapping[str, Vector],
    worker: Worker = compute,
    keeper: Keeper | None = None,
    on_opened: Callable[[dict[str, Vector]], None] = lambda values: None,
) -> dict[str, Vector]:
    """The outputs that the back end lets this party see. A schedule that loads or stores needs a keeper."""
    wires, keeper = Wires(schedule, backend, worker), keeper or Memory()
    await wires.load(schedule.loads, keeper)
    on_opened(outputs := await wires.run(own))
    if schedule.stores:
        keeper.keep({store.name: await backend.pack(wires.read(store.wire)) for store in schedule.stores})
    return outputs


class Wires:
    """The values of the wires, each kept until its last use."""

    def __init__(self, schedule: Schedule, backend: Backend[Any], worker: Worker) -> None:
        self._schedule = schedule
        self._backend = backend
        self._worker = worker
        self._uses = list(schedule.uses)
        self._values: dict[int, Any] = {}

    async def run(self, own: Mapping[str, Vector]) -> dict[str, Vector]:
        """From the entries to the exits. Loads are written before, and stores are read after."""
        schedule, backend, worker = self._schedule, self._backend, self._worker
        self.write([entry.wire for entry in schedule.entries], await backend.enter(own))
        for number, layer in enumerate(schedule.layers, 1):
            if layer.randoms or layer.bits:
                await self.draw("random", layer.randoms)
                await self.draw("bit", layer.bits)
            if layer.local:
                await worker(_work(layer.local), partial(self.run_local, layer.local))
            if layer.products or layer.openings:
                await self.run_round(layer)
            # A party whose peers are ahead never has to wait for them, and would keep the event loop to itself.
            if number % _LAYERS_A_TURN == 0:
                await asyncio.sleep(0)
        values = await backend.leave([self.read(exit_.wire) for exit_ in schedule.exits])
        return {exit_.name: value for exit_, value in zip(schedule.exits, values, strict=True) if value is not None}

    def read(self, wire: Wire) -> Any:
        self._uses[wire.number] -= 1
        return self._values[wire.number] if self._uses[wire.number] else self._values.pop(wire.number)

    def write(self, wires: Sequence[Wire], values: Sequence[Any]) -> None:
        for wire, value in zip(wires, values, strict=True):
            if self._uses[wire.number]:
                self._values[wire.number] = value

    async def load(self, loads: Sequence[Port], keeper: Keeper) -> None:
        def unpack(data: bytes, shift: int) -> Any:
            secret = self._backend.unpack(data)
            return secret * scalar(1 << shift) if shift else secret

        given, recovered = [keeper.given[load.name] for load in loads], {}
        for load, packed, data in zip(loads, given, await self._backend.recover(given), strict=True):
            self.write([load.wire], [await self._worker(load.wire.size, partial(unpack, data, packed.shift))])
            if not hmac.compare_digest(data, packed.data):
                recovered[load.name] = data
        keeper.loaded(recovered)

    async def draw(self, kind: Literal["random", "bit"], wires: Sequence[Wire]) -> None:
        if wires:
            await self._distribute(wires, await self._backend.draw(kind, total_size(wires)))

    def run_local(self, wires: Sequence[Wire]) -> None:
        backend = self._backend
        for wire in wires:
            if wire.apply is not None:
                value = wire.apply(*map(self.read, wire.operands))
            else:
                parts = [self.read(p) if p.secret else backend.constant(self.read(p)) for p in wire.operands]
                value = backend.concatenate(parts)
            self._values[wire.number] = value

    async def run_round(self, layer: Layer) -> None:
        products, openings, join, read = layer.products, layer.openings, self._backend.concatenate, self.read

        def gather() -> tuple[Any, Any, Any]:
            x, y = join([read(w.operands[0]) for w in products]), join([read(w.operands[1]) for w in products])
            return x, y, join([read(wire.operands[0]) for wire in openings])

        multiplied, opened = await self._backend.round(*await self._worker(_work(products + openings), gather))
        if products:
            await self._distribute(products, multiplied)
        if openings:
            await self._distribute(openings, opened)

    async def _distribute(self, wires: Sequence[Wire], joined: Any) -> None:
        if len(wires) == 1:
            self.write(wires, [joined])
        else:
            await self._worker(_work(wires), lambda: self.write(wires, split(joined, (wire.size for wire in wires))))


def _work(wires: Sequence[Wire]) -> int:
    return sum([_GATE_ELEMENTS + wire.size + (wire.operands[0].size if wire.operands else 0) for wire in wires])


class _Meter:
    def __init__(self, stock: Stock) -> None:
        self.used = dict.fromkeys(KINDS, 0)
        self._stock = stock

    async def take(self, kind: Kind, count: int) -> bytes:
        self.used[kind] += count
        return await self._stock.take(kind, count)
