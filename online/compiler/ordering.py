"""Sorting, and finding the largest values, along the first axis. Each column is ordered by itself."""

from collections.abc import Iterator
from functools import partial

import numpy as np

from triplemint.common.errors import InvalidInput
from triplemint.common.field import Indices, Vector
from triplemint.online.compiler import arrays, quotients
from triplemint.online.compiler.arrays import Array, Shape
from triplemint.online.compiler.bits import is_negative, rows, sum_rows
from triplemint.online.compiler.circuit import Wire
from triplemint.online.compiler.quotients import Quotient


class _Keys:
    """What is ordered: `wire`, in rows of `n` elements. With one denominator, the numerators are enough."""

    width = 1

    def __init__(self, q: Quotient) -> None:
        self.q = q
        self.wire = q.top.wire
        self.n = q.top.size // q.shape[0]

    def less(self, a: Wire, b: Wire, *, with_lowest: bool = False) -> Wire:
        low, high = self.q.top.low - with_lowest, self.q.top.high
        return (1 - a) * b if (low, high) == (0, 1) else is_negative(a - b, low - high, high - low)

    def lowest(self) -> Wire:
        """A row that is below all others."""
        return self.wire.circuit.zeros(self.n) + (self.q.top.low - 1)

    def numbers(self, wire: Wire, shape: Shape) -> Quotient:
        return quotients.made(self.q.top.moved(wire, shape), self.q.bottom, lambda: self.q.bounds)


class _Pairs(_Keys):
    """Numerators beside their positive denominators. They are compared by multiplying crosswise, which is exact."""

    width = 2

    def __init__(self, q: Quotient) -> None:
        assert q.bottom is not None
        super().__init__(q)
        self.bottom, self.n, size = q.bottom, 2 * self.n, q.top.size
        joined = q.circuit.join([q.top.wire, arrays.broadcast(q.bottom, q.shape).wire])
        self.wire = joined.take(2 * size, partial(_interleaved, size, 1))

    def less(self, a: Wire, b: Wire, *, with_lowest: bool = False) -> Wire:
        reach, size = _cross_reach(self.q), a.size
        bits = is_negative(_every(a, 2, 0) * _every(b, 2, 1) - _every(b, 2, 0) * _every(a, 2, 1), -reach, reach)
        return bits.take(size, lambda: np.arange(size) // 2)

    def lowest(self) -> Wire:
        return self.wire.circuit.constant([-self.q.top.magnitude - 1, 1]).tile(self.n // 2)

    def numbers(self, wire: Wire, shape: Shape) -> Quotient:
        top, bottom = self.q.top.moved(_every(wire, 2, 0), shape), self.bottom.moved(_every(wire, 2, 1), shape)
        return quotients.made(top, bottom, lambda: self.q.bounds)


def _every(wire: Wire, step: int, start: int) -> Wire:
    size = wire.size
    return wire if step == 1 else wire.take(size // step, lambda: np.arange(start, size, step))


def _cross_reach(q: Quotient) -> int:
    return 2 * (q.top.magnitude + 1) * (q.bottom.magnitude if q.bottom else 1)


def _has_pairs(q: Quotient) -> bool:
    return q.bottom is not None and arrays.varies_along(q.bottom.shape, q.shape, [0])


def orderable(q: Quotient) -> Quotient:
    """The numbers, ready for `sort` and `top_k`. Raises `Overflow` if the field has no room to compare them."""
    if not q.shape:
        raise InvalidInput("a scalar has no axis to order.", hint="make an array with tm.stack([a, b, …]).")
    if _has_pairs(q):
        q.circuit.require(_cross_reach(q).bit_length() + 2)
    return quotients.positive(q)


def _keys(q: Quotient) -> _Keys:
    return _Pairs(q) if _has_pairs(q) else _Keys(q)


def sort(q: Quotient) -> Quotient:
    """Ascending, by Batcher's merge exchange."""
    if not q.top.size:
        return q
    keys, count = _keys(q), q.shape[0]
    wire, n = keys.wire, keys.n
    for p, r, d in _passes(count):
        blocks, rest = divmod(count - d, 2 * p)
        size = (blocks * p + min(max(rest - r, 0), p)) * n
        lower, upper = partial(_places, count - d, p, r, 0, n), partial(_places, count - d, p, r, d, n)
        a, b = wire.take(size, lower), wire.take(size, upper)
        swap = keys.less(b, a) * (b - a)
        wire = wire + swap.fold(wire.size, lower) - swap.fold(wire.size, upper)
    return keys.numbers(wire, q.shape)


def _passes(count: int) -> Iterator[tuple[int, int, int]]:
    """Knuth's algorithm 5.2.2M: a pass (p, r, d) orders rows i and i + d wherever i & p = r."""
    p = top = (1 << (count - 1).bit_length()) // 2
    while p:
        yield p, 0, p
        q = top
        while q > p:
            yield p, p, q - p
            q //= 2
        p //= 2


def _places(stop: int, p: int, r: int, distance: int, n: int) -> Indices:
    chosen = np.flatnonzero(np.arange(stop) & p == r) + distance
    return (chosen[:, None] * n + np.arange(n)).ravel()


def top_k(k: int, q: Quotient) -> tuple[Quotient, Array]:
    """The k largest values, largest first, and their indices. Of equal values the first wins."""
    count = q.shape[0]
    if k > count:
        raise InvalidInput(f"an axis of length {count} does not have {k} to choose.", hint="use a longer array.")
    shape = (k, *q.shape[1:])
    if not k * q.top.size:
        nothing = q.top.wire.part(0, 0)
        return Quotient(q.top.moved(nothing, shape)), Array(nothing, shape)

    keys = _keys(q)
    tournament, values, indices = _Tournament(keys), [], []
    for place in range(k):
        values.append(tournament.winner)
        indices.append(_every(tournament.trace_winner(), keys.width, 0))
        if place + 1 < k:
            tournament.replay()
    return keys.numbers(q.circuit.join(values), shape), Array(q.circuit.join(indices), shape, 0, count - 1)


class _Tournament:
    """A knock-out tree over rows of n columns, which takes one comparison less than there are rows.

    The next best is found by replaying only the winner's matches. That path is secret, so it is read and written
    through one-hot vectors: a few products a row, and one comparison a level.
    """

    def __init__(self, keys: _Keys) -> None:
        players, n = keys.wire, keys.n
        self.n, self.less, self.beaten = n, keys.less, keys.lowest()
        self.circuit = circuit = players.circuit
        # For each level: who plays, whether each match went to its second player, and where the winner stands.
        self.players: list[Wire] = []
        self.seconds: list[Wire] = []
        self.path: list[Wire] = []
        while (count := players.size // n) > 1:
            first, second = rows(players, n, range(0, count - 1, 2)), rows(players, n, range(1, count, 2))
            went_second, bye = keys.less(first, second), circuit.zeros(count % 2 * n)
            self.players.append(circuit.join([players, self.beaten.part(0, bye.size)]))
            self.seconds.append(circuit.join([went_second, bye]))
            winners = first + went_second * (second - first)
            players = circuit.join([winners, rows(players, n, range(count & ~1, count))])
        self.winner = players

    def trace_winner(self) -> Wire:
        """Find the winner's path, and return its index."""
        n, circuit = self.n, self.circuit
        here = circuit.zeros(n) + 1
        self.path = []
        for seconds in reversed(self.seconds):
            here = here.part(0, seconds.size)
            second = here * seconds
            here = circuit.join([here - second, second]).take(2 * here.size, partial(_interleaved, here.size, n))
            self.path.insert(0, here)
        size = here.size
        return sum_rows(here * circuit.public(size, lambda: Vector.from_int64(np.arange(size) // n)), n)

    def replay(self) -> None:
        n = self.n
        climber = self.beaten
        for level, (players, seconds, here) in enumerate(zip(self.players, self.seconds, self.path, strict=True)):
            count = players.size // n
            firsts, others = range(0, count, 2), range(1, count, 2)
            players = players + here * (climber.tile(count) - players)
            match = rows(here, n, firsts) + rows(here, n, others)
            first, second = (sum_rows(match * rows(players, n, side), n) for side in (firsts, others))
            went_second = self.less(first, second, with_lowest=True)
            self.players[level] = players
            self.seconds[level] = seconds + match * (went_second.tile(count // 2) - seconds)
            climber = first + went_second * (second - first)
        self.winner = climber


def _interleaved(half: int, n: int) -> Indices:
    return np.arange(2 * half).reshape(2, -1, n).swapaxes(0, 1).ravel()
