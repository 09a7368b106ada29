"""What the interpreter asks of a protocol."""

import itertools
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple, Protocol, Self, TypeVar

from triplemint.common.field import Indices, Vector
from triplemint.common.session import Session
from triplemint.common.stock import Kind


class Stock(Protocol):
    async def take(self, kind: Kind, count: int) -> bytes:
        """Exactly `count` packed items that nobody has used."""


@dataclass(frozen=True)
class Notary:
    """What a synchronisation point takes: the parties' signatures, and this party's patience in seconds.

    `verify(party, message, signature)` raises `CheckFailed`.
    """

    sign: Callable[[bytes], bytes]
    verify: Callable[[int, bytes, bytes], None]
    timeout: float
    relay_delay: float
    on_synchronised: Callable[[], None] = lambda: None


class Seat(NamedTuple):
    """One party's place in a computation. Only a robust protocol needs the notary."""

    session: Session
    stock: Stock
    notary: Notary | None


@dataclass(frozen=True, repr=False)
class Packed:
    """This party's side of a sharing from outside the run, laid out as stored `random`s are; under bgw, as under dgkn.

    The run takes it times 2^shift. Only under a robust protocol may parties be `lacking` it; their `data` is empty.
    """

    data: bytes
    shift: int = 0
    lacking: frozenset[int] = frozenset()


class Keeper(Protocol):
    """Where a schedule's loads come from, and where its stores go, by name."""

    @property
    def given(self) -> Mapping[str, Packed]: ...

    def loaded(self, recovered: Mapping[str, bytes]) -> None:
        """`given` has been read. `recovered` are the right shares where this party's were missing or wrong."""

    def keep(self, packed: Mapping[str, bytes]) -> None:
        """Put checked sharings on disk. The other parties are told as soon as this returns."""


class Linear(Protocol):
    """A secret vector, with the operations that need no messages. A public operand may have one element."""

    def __len__(self) -> int: ...
    def __add__(self, other: Self | Vector, /) -> Self: ...
    def __sub__(self, other: Self | Vector, /) -> Self: ...
    def __neg__(self) -> Self: ...
    def __mul__(self, factors: Vector, /) -> Self: ...
    def __getitem__(self, key: slice | Indices, /) -> Self: ...
    def fold(self, places: Indices, length: int) -> Self: ...
    def row_products(self, matrix: Vector, width: int) -> Self: ...


S = TypeVar("S", bound=Linear)


class Backend(Protocol[S]):
    """One party's run of one schedule: `recover`, `enter`, `draw` and `round` for each layer, `leave`.

    If it stores, `pack` and `acknowledge` follow. `close` always does.
    """

    @property
    def rounds(self) -> int: ...

    @property
    def check_rounds(self) -> int: ...

    @property
    def cheaters(self) -> Collection[int]:
        """Parties that were caught breaking the protocol, which went on without them."""

    @property
    def zeroed_inputs(self) -> Sequence[str]:
        """Entries that failed their conditions, and were replaced with zeros."""

    def close(self) -> None: ...

    def constant(self, values: Vector) -> S: ...

    def concatenate(self, parts: Sequence[S]) -> S:
        """There may be no parts."""

    def unpack(self, data: bytes) -> S: ...

    async def pack(self, secret: S) -> bytes:
        """A sharing that outlives the run. All that was opened so far is checked first."""

    async def recover(self, given: Sequence[Packed]) -> list[bytes]:
        """This party's shares of the loads, put right if the protocol can do that."""

    async def acknowledge(self) -> bool:
        """Say that this party's stores are on disk, and wait until enough parties have. Returns whether all did."""

    async def enter(self, own: Mapping[str, Vector]) -> list[S]:
        """Share all the entries, of which this party knows its `own`, and hold each to its conditions."""

    async def draw(self, kind: Literal["random", "bit"], count: int) -> S: ...

    async def round(self, x: S, y: S, masked: S) -> tuple[S, Vector]:
        """x·y, and the values of `masked`, whose masks are statistical."""

    async def leave(self, secrets: Sequence[S]) -> list[Vector | None]:
        """The checked values of the exits; None for those that are not for this party."""


class Price(NamedTuple):
    """What a run takes. `spending` is (operation, kind, count); `traffic` bounds one party's bytes to another."""

    spending: Sequence[tuple[int, Kind, int]]
    rounds: int
    check_rounds: int
    traffic: int


def split(joined: Any, sizes: Iterable[int]) -> list[Any]:
    """The inverse of concatenation."""
    return [joined[start:stop] for start, stop in itertools.pairwise(itertools.accumulate(sizes, initial=0))]
