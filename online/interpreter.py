"""Runs a schedule, layer by layer, on any back end."""

import asyncio
import contextlib
import hmac
from collections.abc import Awaitable, Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, Literal

from triplemint.common.algebra.field import Vector, integers, scalar
from triplemint.common.mpc.session import ProtocolSession, offload, offload_field
from triplemint.common.stock import KINDS, Kind, StockSpec
from triplemint.online.backends import PROTOCOLS
from triplemint.online.backends.interface import (
    Backend,
    PackedShares,
    PartyContext,
    SecretStorage,
    Stock,
    SyncSigner,
    split,
)
from triplemint.online.compiler.circuit import Wire
from triplemint.online.compiler.schedule import Layer, Schedule, StoredWire, total_size
from triplemint.online.compiler.stored_types import UNDEFINED_STORE, UndefinedStore
from triplemint.online.compiler.tables.encoding import OwnInputs, encoded

# The interpreter's overhead for one gate is about the time that this many elements take.
_GATE_ELEMENTS = 256
_LAYERS_PER_YIELD = 8

# Runs a function, in a thread if the given number of elements makes that worthwhile.
Worker = Callable[[int, Callable[[], Any]], Awaitable[Any]]


@dataclass(frozen=True)
class Outcome:
    """The result of a run at one party. `outputs` are in JSON form and have been checked."""

    outputs: dict[str, Any]
    rounds: int
    check_rounds: int
    used: dict[Kind, int]
    cheaters: list[int]
    zeroed_inputs: list[str]
    stored_everywhere: bool = True


class InMemoryStorage:
    """A `SecretStorage` that lives in memory."""

    def __init__(self, given: Mapping[str, PackedShares] | None = None) -> None:
        self.given = dict(given or {})
        self.recovered: dict[str, bytes] = {}
        self.kept: dict[str, bytes] = {}

    def loaded(self, recovered: Mapping[str, bytes]) -> None:
        self.recovered = dict(recovered)

    def keep(self, packed: Mapping[str, bytes]) -> None:
        self.kept = dict(packed)


async def run_schedule(
    schedule: Schedule,
    spec: StockSpec,
    session: ProtocolSession,
    stock: Stock,
    own: OwnInputs,
    signer: SyncSigner | None = None,
    storage: SecretStorage | None = None,
    finish: Callable[[dict[str, Vector]], dict[str, Any]] = dict,
    create_backend: Callable[[PartyContext], Backend[Any]] | None = None,
    on_opened: Callable[[Callable[[], Outcome]], None] = lambda outcome: None,
    on_opening: Callable[[], None] = lambda: None,
) -> Outcome:
    """Run this party's side of a schedule. The parties must have agreed on it, on `spec` and on the stock.

    `finish` converts the opened values to outputs. `create_backend` replaces the protocol's usual back end. `on_opened`
    is called once the outputs are checked and before the stores, which can still fail. It receives a function that
    builds the outcome so far. `on_opening` is called before this party sends any share of an output.
    """
    schedule = PROTOCOLS[spec.protocol].schedule(schedule)
    counted = _CountingStock(stock)
    backend = (create_backend or PROTOCOLS[spec.protocol].backend)(PartyContext(session, counted, signer))

    def outcome(values: dict[str, Vector], everywhere: bool) -> Outcome:
        zeroed = list(backend.zeroed_inputs)
        cheaters = sorted({*backend.cheaters, *(entry.party for entry in schedule.inputs if entry.name in zeroed)})
        return Outcome(finish(values), backend.rounds, backend.check_rounds, counted.used, cheaters, zeroed, everywhere)

    with contextlib.closing(backend):
        entered = await offload_field(sum(map(len, own.values())), partial(encoded, schedule, own, session.id))
        values = await evaluate(
            *(schedule, backend, entered, offload_field, storage),
            on_opened=lambda values: on_opened(partial(outcome, values, False)),
            on_opening=on_opening,
        )
        everywhere = not schedule.stores or await backend.acknowledge()
    return await offload(sum(map(len, values.values())), partial(outcome, values, everywhere))


async def evaluate(
    schedule: Schedule,
    backend: Backend[Any],
    own: Mapping[str, Vector],
    worker: Worker = offload_field,
    storage: SecretStorage | None = None,
    on_opened: Callable[[dict[str, Vector]], None] = lambda values: None,
    on_opening: Callable[[], None] = lambda: None,
) -> dict[str, Vector]:
    """Run a schedule and return the outputs that this party may see. Loads and stores need a `storage`."""
    backend.begin(schedule)
    wires, storage = Wires(schedule, backend, worker), storage or InMemoryStorage()
    await wires.load(schedule.loads, storage)
    outputs = await wires.run(own, on_opening)
    undefined = outputs.pop(UNDEFINED_STORE, None)
    on_opened(outputs)
    if undefined is not None and any(integers(undefined)):
        raise UndefinedStore(
            "a value that the program stores is undefined, as a quotient by 0 is. Nothing was stored.",
            hint="say what to store in that case, as in tm.where(count > 0, total / count, 0).",
        )
    if schedule.stores:
        storage.keep({store.name: await backend.pack(wires.read(store.wire)) for store in schedule.stores})
    return outputs


def evaluate_locally(
    schedule: Schedule, backend: Backend[Any], own: OwnInputs, storage: SecretStorage | None = None
) -> dict[str, Vector]:
    """Run `evaluate` on a back end that never waits. This needs no event loop, so it also works inside a notebook's."""

    async def inline(elements: int, work: Callable[[], Any]) -> Any:
        return work()

    coroutine = evaluate(schedule, backend, encoded(schedule, own, b""), inline, storage)
    try:
        while True:
            coroutine.send(None)
    except StopIteration as end:
        return dict(end.value)


class Wires:
    """Holds the values of a schedule's wires, each until its last use."""

    def __init__(self, schedule: Schedule, backend: Backend[Any], worker: Worker) -> None:
        self._schedule = schedule
        self._backend = backend
        self._worker = worker
        self._uses = list(schedule.uses)
        self._values: dict[int, Any] = {}

    async def run(self, own: Mapping[str, Vector], on_opening: Callable[[], None] = lambda: None) -> dict[str, Vector]:
        """Evaluate from the inputs to the outputs. The caller writes the loads before, and reads the stores after."""
        schedule, backend, worker = self._schedule, self._backend, self._worker
        self.write([entry.wire for entry in schedule.inputs], await backend.input(own))
        for number, layer in enumerate(schedule.layers, 1):
            if layer.masks:
                self.write([w for group in layer.masks for w in group.wires], await backend.wide_masks(layer.masks))
            if layer.randoms or layer.bits:
                await self.draw("random", layer.randoms)
                await self.draw("bit", layer.bits)
            if layer.local:
                await worker(_work(layer.local), partial(self.run_local, layer.local))
            if layer.products or layer.openings:
                await self.run_round(layer)
            # A party whose peers are ahead never has to wait, and would otherwise starve the event loop.
            if number % _LAYERS_PER_YIELD == 0:
                await asyncio.sleep(0)
        on_opening()
        values = await backend.output([self.read(out.wire) for out in schedule.outputs])
        return {out.name: value for out, value in zip(schedule.outputs, values, strict=True) if value is not None}

    def read(self, wire: Wire) -> Any:
        self._uses[wire.number] -= 1
        return self._values[wire.number] if self._uses[wire.number] else self._values.pop(wire.number)

    def write(self, wires: Sequence[Wire], values: Sequence[Any]) -> None:
        for wire, value in zip(wires, values, strict=True):
            if self._uses[wire.number]:
                self._values[wire.number] = value

    async def load(self, loads: Sequence[StoredWire], storage: SecretStorage) -> None:
        def unpack(data: bytes, shift: int) -> Any:
            secret = self._backend.unpack(data)
            return secret * scalar(1 << shift) if shift else secret

        given = {load.name: storage.given[load.name] for load in loads}
        shares = dict(zip(given, await self._backend.recover(list(given.values())), strict=True))
        for load, data in zip(loads, await self._backend.prepare_loads(shares), strict=True):
            self.write([load.wire], [await self._worker(load.wire.size, partial(unpack, data, given[load.name].shift))])
        storage.loaded({name: data for name, data in shares.items() if not hmac.compare_digest(data, given[name].data)})

    async def draw(self, kind: Literal["random", "bit"], wires: Sequence[Wire]) -> None:
        if wires:
            await self._distribute(wires, await self._backend.random(kind, total_size(wires)))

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

        multiplied, opened = await self._backend.multiply_and_open(
            *await self._worker(_work(products + openings), gather)
        )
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
    """Estimate the local work on these gates, in elements."""
    return sum([_GATE_ELEMENTS + wire.size + (wire.operands[0].size if wire.operands else 0) for wire in wires])


class _CountingStock:
    def __init__(self, stock: Stock) -> None:
        self.used = dict.fromkeys(KINDS, 0)
        self._stock = stock

    async def take(self, kind: Kind, count: int) -> bytes:
        self.used[kind] += count
        return await self._stock.take(kind, count)
