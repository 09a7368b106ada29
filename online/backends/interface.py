"""The interface between a protocol and the code that uses it: the interpreter, live sessions and collections."""

import itertools
from abc import ABC, abstractmethod
from collections import deque
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Generic, Literal, NamedTuple, Protocol, Self, TypeVar

from triplemint.common.algebra.field import Indices, Vector
from triplemint.common.mpc.session import OFFLOAD_THRESHOLD, ProtocolSession
from triplemint.common.pedersen.commitments import Committed
from triplemint.common.stock import KINDS, Kind
from triplemint.online.compiler.mask_groups import MaskGroup
from triplemint.online.compiler.schedule import Schedule


class Stock(Protocol):
    """A source of preprocessed items."""

    async def take(self, kind: Kind, count: int) -> bytes:
        """Return exactly `count` packed items that have never been used."""


@dataclass(frozen=True)
class SyncSigner:
    """The signing functions and the time limits, in seconds, that a synchronisation point needs.

    `verify(party, message, signature)` raises `CheckFailed` for an invalid signature.
    """

    sign: Callable[[bytes], bytes]
    verify: Callable[[int, bytes, bytes], None]
    timeout: float
    relay_delay: float
    on_synchronised: Callable[[], None] = lambda: None


class PartyContext(NamedTuple):
    """What a back end gets from its party. Only a robust protocol needs the signer, and only to take inputs.

    `live` is set in a live session. Any party can stop one by sending no step, so even a robust protocol aborts on
    cheating there. A back end may also save rounds there, since no `price` or transcript has to match them.
    """

    session: ProtocolSession
    stock: Stock
    signer: SyncSigner | None = None
    live: bool = False


@dataclass(frozen=True, repr=False)
class PackedShares:
    """This party's side of a stored sharing, in the layout of `random` stock. bgw uses the layout of dgkn.

    The run multiplies it by 2^shift. `lacking` lists the parties that have lost their share, and whose `data` is empty.
    Only a robust protocol allows that.
    """

    data: bytes
    shift: int = 0
    lacking: frozenset[int] = frozenset()


class SecretStorage(Protocol):
    """The source of a schedule's loads and the destination of its stores, by name."""

    @property
    def given(self) -> Mapping[str, PackedShares]: ...

    def loaded(self, recovered: Mapping[str, bytes]) -> None:
        """Report that `given` has been read. `recovered` holds the shares that were missing or wrong, repaired."""

    def keep(self, packed: Mapping[str, bytes]) -> None:
        """Write checked sharings to disk. The other parties get an acknowledgement as soon as this returns."""


class Linear(Protocol):
    """A secret vector with its linear operations, which need no messages. A public operand may be a single element."""

    def __len__(self) -> int: ...
    def __add__(self, other: Self | Vector, /) -> Self: ...
    def __sub__(self, other: Self | Vector, /) -> Self: ...
    def __neg__(self) -> Self: ...
    def __mul__(self, factors: Vector, /) -> Self: ...
    def __getitem__(self, key: slice | Indices, /) -> Self: ...
    def scatter_add(self, places: Indices, length: int) -> Self: ...
    def row_products(self, matrix: Vector, width: int) -> Self: ...


S = TypeVar("S", bound=Linear)


class Backend(ABC, Generic[S]):
    """One party's implementation of a protocol, over secret vectors of type `S`.

    To run a schedule, the interpreter calls `begin`, `recover`, `prepare_loads` and `unpack`, `input`, then
    `wide_masks`, `random` and `multiply_and_open` for each layer, and then `output`. If the schedule stores secrets,
    `pack` and `acknowledge` follow. A live session runs many schedules on one back end, and calls `check` and
    `materialise` in between. Closing a collection uses the arithmetic without a schedule. All parties must make the
    same calls in the same order.
    """

    # Communication rounds so far: those that carried values, and those that only served checks.
    rounds = 0
    check_rounds = 0
    # Whether a sharing remembers how it was computed, until `materialise` is called.
    keeps_history = False
    _schedule: Schedule

    def __init__(self) -> None:
        # A protocol that aborts on cheating leaves both empty. `zeroed_inputs` names inputs that were out of range.
        self.cheaters: set[int] = set()
        self.zeroed_inputs: list[str] = []

    def begin(self, schedule: Schedule, history: int = OFFLOAD_THRESHOLD) -> None:
        """Start on a schedule. Sharings from earlier schedules stay valid.

        `history` bounds the elements computed since the last `materialise`, this schedule's included. It only decides
        whether checks run in a thread.
        """
        self._schedule = schedule

    def close(self) -> None:
        """Stop any background tasks."""

    @abstractmethod
    def constant(self, values: Vector) -> S:
        """Return a sharing of public values."""

    @abstractmethod
    def concatenate(self, parts: Sequence[S]) -> S:
        """Join sharings end to end. `parts` may be empty."""

    @abstractmethod
    async def input(self, own: Mapping[str, Vector]) -> list[S]:
        """Share all the schedule's inputs and check their range proofs. `own` holds this party's values."""

    @abstractmethod
    async def random(self, kind: Literal["random", "bit"], count: int) -> S:
        """Return a sharing of fresh random field elements or bits."""

    @abstractmethod
    async def multiply_and_open(self, x: S, y: S, masked: S) -> tuple[S, Vector]:
        """Return x·y and the opened values of `masked`, which may only be statistically masked.

        Earlier openings are checked before `masked` is opened. The new values are unchecked until the next `check`.
        """

    @abstractmethod
    async def output(self, secrets: Sequence[S]) -> list[Vector | None]:
        """Open and check the schedule's outputs. One that is for other parties gives None."""

    async def wide_masks(self, groups: Sequence[MaskGroup]) -> list[S]:
        """Return fresh masks for each wire of each group, which are within the bound that the compiler assumes."""
        raise NotImplementedError

    async def check(self) -> None:
        """Abort unless every value opened so far is correct. Only a protocol that defers its checks needs this."""

    def materialise(self, secrets: Sequence[S]) -> None:
        """Drop the history of how these sharings were computed. This may block."""

    @abstractmethod
    async def pack(self, secret: S) -> bytes:
        """Check all openings so far, and serialise this party's side of a sharing for storage."""

    @abstractmethod
    def unpack(self, data: bytes) -> S:
        """Deserialise the result of `pack`, or `random` items of stock."""

    @abstractmethod
    async def acknowledge(self) -> bool:
        """Announce that this party's stores are on disk and wait for a quorum. Return whether all parties have."""

    async def recover(self, given: Sequence[PackedShares]) -> list[bytes]:
        """Return this party's shares of the schedule's loads. A robust protocol repairs missing or wrong ones."""
        return [packed.data for packed in given]

    async def prepare_loads(self, loads: Mapping[str, bytes]) -> list[bytes]:
        """Return the loads in the form in which this run uses them. The stored secrets do not change."""
        return list(loads.values())

    async def reblind(self, packed: bytes) -> bytes:
        """Return a packed sharing of the same values whose public part, if it has one, reveals nothing about them."""
        return packed

    async def import_committed(self, additive: Committed) -> bytes:
        """Convert an additive sharing with Pedersen commitments to a packed sharing. Only collections need this."""
        raise NotImplementedError

    def _range_factors(self, inputs: Sequence[S]) -> list[S]:
        """Return x and y such that x·y is all zeros if the inputs are in range. Some input must have a range proof."""
        proofs = [entry.range_proof for entry in self._schedule.inputs]
        pairs = [proof.factors(x, self.concatenate) for proof, x in zip(proofs, inputs, strict=True) if proof]
        return [self.concatenate(side) for side in zip(*pairs, strict=True)]


class CostEstimate(NamedTuple):
    """The cost of a run. `spending` is (operation, kind, count). `traffic` bounds the bytes sent to one peer.

    `mask_checks` counts the range checks of wide masks, each of which leaks as much as one masked opening.
    """

    spending: Sequence[tuple[int, Kind, int]]
    rounds: int
    check_rounds: int
    traffic: int
    mask_checks: int = 0

    @property
    def needs(self) -> dict[Kind, int]:
        return {kind: sum(count for _, spent, count in self.spending if spent == kind) for kind in KINDS}


class ByteQueue:
    """A queue of packed items. It copies each byte at most once, and not at all if a chunk leaves as it came."""

    def __init__(self) -> None:
        self._chunks: deque[bytes | memoryview] = deque()
        self._size = 0

    def __len__(self) -> int:
        return self._size

    def append(self, chunk: bytes) -> None:
        self._chunks.append(chunk)
        self._size += len(chunk)

    def pop(self, size: int) -> bytes:
        """Remove and return the first `size` bytes. The caller must ensure that there are so many."""
        parts = []
        self._size -= size
        while size:
            part = self._chunks.popleft()
            if len(part) > size:
                view = memoryview(part)
                part = view[:size]
                self._chunks.appendleft(view[size:])
            parts.append(part)
            size -= len(part)
        return b"".join(parts)


def split(joined: Any, sizes: Iterable[int]) -> list[Any]:
    """Cut a vector or a sharing into consecutive parts of the given sizes."""
    return [joined[start:stop] for start, stop in itertools.pairwise(itertools.accumulate(sizes, initial=0))]
