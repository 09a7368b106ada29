"""Sorting, and finding the largest values, along the first axis. Each column is ordered by itself."""

from collections.abc import Iterator
from functools import partial

import numpy as np

from triplemint.common.errors import InvalidInput
from triplemint.common.field import Indices, Vector
from triplemint.online.compiler.arrays import Array
from triplemint.online.compiler.bits import is_negative, rows, sum_rows
from triplemint.online.compiler.circuit import Wire
from triplemint.online.compiler.rounding import numbers


def _less(a: Wire, b: Wire, low: int, high: int) -> Wire:
    return (1 - a) * b if (low, high) == (0, 1) else is_negative(a - b, low - high, high - low)


def _length(array: Array) -> int:
    numbers(array)
    if not array.shape:
        raise InvalidInput("a scalar has no axis to order.", hint="make an array with tm.stack([a, b, …]).")
    return array.shape[0]


def sort(array: Array) -> Array:
    """Ascending, by Batcher's merge exchange."""
    count, wire = _length(array), array.wire
    if not array.size:
        return array.moved(wire, array.shape)
    n = array.size // count
    for p, r, d in _passes(count):
        blocks, rest = divmod(count - d, 2 * p)
        size = (blocks * p + min(max(rest - r, 0), p)) * n
        lower, upper = partial(_places, count - d, p, r, 0, n), partial(_places, count - d, p, r, d, n)
        a, b = wire.take(size, lower), wire.take(size, upper)
        swap = _less(b, a, array.low, array.high) * (b - a)
        wire = wire + swap.fold(array.size, lower) - swap.fold(array.size, upper)
    return array.moved(wire, array.shape)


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


def top_k(k: int, array: Array) -> tuple[Array, Array]:
    """The k largest values, largest first, and their indices. Of equal values the first wins."""
    count = _length(array)
    if k > count:
        raise InvalidInput(f"an axis of length {count} does not have {k} to choose.", hint="use a longer array.")
    shape = (k, *array.shape[1:])
    if not k * array.size:
        nothing = array.wire.part(0, 0)
        return array.moved(nothing, shape), Array(nothing, shape)

    tournament = _Tournament(array.wire, array.size // count, array.low, array.high)
    values, indices = [], []
    for place in range(k):
        values.append(tournament.winner)
        indices.append(tournament.trace_winner())
        if place + 1 < k:
            tournament.replay()
    join = array.wire.circuit.join
    return array.moved(join(values), shape), Array(join(indices), shape, 0, count - 1)


class _Tournament:
    """A knock-out tree over rows of n columns, which takes one comparison less than there are rows.

    The next best is found by replaying only the winner's matches. That path is secret, so it is read and written
    through one-hot vectors: a few products a row, and one comparison a level.
    """

    def __init__(self, players: Wire, n: int, low: int, high: int) -> None:
        self.n, self.high, self.beaten = n, high, low - 1
        self.circuit = circuit = players.circuit
        # For each level: who plays, whether each match went to its second player, and where the winner stands.
        self.players: list[Wire] = []
        self.seconds: list[Wire] = []
        self.path: list[Wire] = []
        while (count := players.size // n) > 1:
            first, second = rows(players, n, range(0, count - 1, 2)), rows(players, n, range(1, count, 2))
            went_second, bye = _less(first, second, low, high), circuit.zeros(count % 2 * n)
            self.players.append(circuit.join([players, bye + self.beaten]))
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
        climber = self.circuit.zeros(n) + self.beaten
        for level, (players, seconds, here) in enumerate(zip(self.players, self.seconds, self.path, strict=True)):
            count = players.size // n
            firsts, others = range(0, count, 2), range(1, count, 2)
            players = players + here * (climber.tile(count) - players)
            match = rows(here, n, firsts) + rows(here, n, others)
            first, second = (sum_rows(match * rows(players, n, side), n) for side in (firsts, others))
            went_second = _less(first, second, self.beaten, self.high)
            self.players[level] = players
            self.seconds[level] = seconds + match * (went_second.tile(count // 2) - seconds)
            climber = first + went_second * (second - first)
        self.winner = climber


def _interleaved(half: int, n: int) -> Indices:
    return np.arange(2 * half).reshape(2, -1, n).swapaxes(0, 1).ravel()
