"""Oblivious sorting and top-k selection along the first axis. Each column is ordered independently."""

from collections.abc import Iterator
from functools import partial

import numpy as np

from triplemint.common.algebra.field import Indices, Vector
from triplemint.common.errors import InvalidInput
from triplemint.online.compiler.circuit import Wire
from triplemint.online.compiler.exact import arrays, quotients
from triplemint.online.compiler.exact.arrays import Array
from triplemint.online.compiler.exact.bits import is_negative, rows, sum_rows
from triplemint.online.compiler.exact.quotients import Quotient
from triplemint.online.io.shapes import Shape, varies_along


class _Keys:
    """The sort keys: `wire`, in rows of `n` elements. With a common denominator, the numerators are enough."""

    width = 1

    def __init__(self, q: Quotient) -> None:
        self.q = q
        self.wire = q.numerator.wire
        self.n = q.numerator.size // q.shape[0]

    def less(self, a: Wire, b: Wire, *, with_lowest: bool = False) -> Wire:
        low, high = self.q.numerator.low - with_lowest, self.q.numerator.high
        return (1 - a) * b if (low, high) == (0, 1) else is_negative(a - b, low - high, high - low)

    def lowest(self) -> Wire:
        """Return a sentinel row that is below every key."""
        return self.wire.circuit.zeros(self.n) + (self.q.numerator.low - 1)

    def numbers(self, wire: Wire, shape: Shape) -> Quotient:
        return quotients.build(self.q.numerator.with_wire(wire, shape), self.q.denominator, lambda: self.q.bounds)


class _FractionKeys(_Keys):
    """Sort keys that interleave numerators and positive denominators, and are compared by cross-multiplying."""

    width = 2

    def __init__(self, q: Quotient) -> None:
        assert q.denominator is not None
        super().__init__(q)
        self.denominator, self.n, size = q.denominator, 2 * self.n, q.numerator.size
        joined = q.circuit.join([q.numerator.wire, arrays.broadcast(q.denominator, q.shape).wire])
        self.wire = joined.take(2 * size, partial(_interleaved, size, 1))

    def less(self, a: Wire, b: Wire, *, with_lowest: bool = False) -> Wire:
        bound, size = _cross_bound(self.q), a.size
        bits = is_negative(_strided(a, 2, 0) * _strided(b, 2, 1) - _strided(b, 2, 0) * _strided(a, 2, 1), -bound, bound)
        return bits.take(size, lambda: np.arange(size) // 2)

    def lowest(self) -> Wire:
        return self.wire.circuit.constant([-self.q.numerator.magnitude - 1, 1]).tile(self.n // 2)

    def numbers(self, wire: Wire, shape: Shape) -> Quotient:
        num, den = (
            self.q.numerator.with_wire(_strided(wire, 2, 0), shape),
            self.denominator.with_wire(_strided(wire, 2, 1), shape),
        )
        return quotients.build(num, den, lambda: self.q.bounds)


def _strided(wire: Wire, step: int, start: int) -> Wire:
    size = wire.size
    return wire if step == 1 else wire.take(size // step, lambda: np.arange(start, size, step))


def _cross_bound(q: Quotient) -> int:
    return 2 * (q.numerator.magnitude + 1) * (q.denominator.magnitude if q.denominator else 1)


def _denominators_differ(q: Quotient) -> bool:
    return q.denominator is not None and varies_along(q.denominator.shape, q.shape, [0])


def orderable(q: Quotient) -> Quotient:
    """Prepare numbers for `sort` and `top_k`. Raise `Overflow` if the field has no room to compare them."""
    if not q.shape:
        raise InvalidInput("a scalar has no axis to order.", hint="make an array with tm.stack([a, b, …]).")
    if _denominators_differ(q):
        q.circuit.require(_cross_bound(q).bit_length() + 2)
    return quotients.normalise_sign(q)


def _keys(q: Quotient) -> _Keys:
    return _FractionKeys(q) if _denominators_differ(q) else _Keys(q)


def sort(q: Quotient) -> Quotient:
    """Sort in ascending order with Batcher's merge exchange network."""
    if not q.numerator.size:
        return q
    keys, count = _keys(q), q.shape[0]
    wire, n = keys.wire, keys.n
    for p, r, d in merge_exchange_passes(count):
        blocks, tail = divmod(count - d, 2 * p)
        size = (blocks * p + min(max(tail - r, 0), p)) * n
        lower, upper = partial(_pass_indices, count - d, p, r, 0, n), partial(_pass_indices, count - d, p, r, d, n)
        a, b = wire.take(size, lower), wire.take(size, upper)
        swap = keys.less(b, a) * (b - a)
        wire = wire + swap.scatter_add(wire.size, lower) - swap.scatter_add(wire.size, upper)
    return keys.numbers(wire, q.shape)


def merge_exchange_passes(count: int) -> Iterator[tuple[int, int, int]]:
    """Yield the passes (p, r, d) of Knuth's algorithm 5.2.2M. Each orders rows i and i + d wherever i & p = r."""
    p = highest = (1 << (count - 1).bit_length()) // 2
    while p:
        yield p, 0, p
        q = highest
        while q > p:
            yield p, p, q - p
            q //= 2
        p //= 2


def _pass_indices(stop: int, p: int, r: int, distance: int, n: int) -> Indices:
    chosen = np.flatnonzero(np.arange(stop) & p == r) + distance
    return (chosen[:, None] * n + np.arange(n)).ravel()


def top_k(k: int, q: Quotient) -> tuple[Quotient, Array]:
    """Return the k largest values, largest first, and their indices. Of equal values, the first wins."""
    count = q.shape[0]
    if k > count:
        raise InvalidInput(f"an axis of length {count} does not have {k} to choose.", hint="use a longer array.")
    shape = (k, *q.shape[1:])
    if not k * q.numerator.size:
        empty = q.numerator.wire.part(0, 0)
        return Quotient(q.numerator.with_wire(empty, shape)), Array(empty, shape)

    keys = _keys(q)
    tournament, values, indices = _Tournament(keys), [], []
    for rank in range(k):
        values.append(tournament.winner)
        indices.append(_strided(tournament.trace_winner(), keys.width, 0))
        if rank + 1 < k:
            tournament.replay()
    return keys.numbers(q.circuit.join(values), shape), Array(q.circuit.join(indices), shape, 0, count - 1)


class _Tournament:
    """A knock-out tournament among the rows, which takes one comparison fewer than there are rows.

    The next best is found by replaying only the winner's matches. The winner's path is secret, so it is read and
    written through one-hot vectors, at a cost of a few products for each row and one comparison for each level.
    """

    def __init__(self, keys: _Keys) -> None:
        players, n = keys.wire, keys.n
        self.n, self.less, self.sentinel = n, keys.less, keys.lowest()
        self.circuit = circuit = players.circuit
        # For each level: the players, whether the second player won each match, and the winner's one-hot position.
        self.players: list[Wire] = []
        self.second_wins: list[Wire] = []
        self.path: list[Wire] = []
        while (count := players.size // n) > 1:
            first, second = rows(players, n, range(0, count - 1, 2)), rows(players, n, range(1, count, 2))
            second_won, bye = keys.less(first, second), circuit.zeros(count % 2 * n)
            self.players.append(circuit.join([players, self.sentinel.part(0, bye.size)]))
            self.second_wins.append(circuit.join([second_won, bye]))
            winners = first + second_won * (second - first)
            players = circuit.join([winners, rows(players, n, range(count & ~1, count))])
        self.winner = players

    def trace_winner(self) -> Wire:
        """Find the winner's path, and return its index."""
        n, circuit = self.n, self.circuit
        one_hot = circuit.zeros(n) + 1
        self.path = []
        for second_wins in reversed(self.second_wins):
            one_hot = one_hot.part(0, second_wins.size)
            second = one_hot * second_wins
            one_hot = circuit.join([one_hot - second, second]).take(
                2 * one_hot.size, partial(_interleaved, one_hot.size, n)
            )
            self.path.insert(0, one_hot)
        size = one_hot.size
        return sum_rows(one_hot * circuit.public(size, lambda: Vector.from_int64(np.arange(size) // n)), n)

    def replay(self) -> None:
        """Replace the winner by the sentinel, and find the next winner. Call `trace_winner` first."""
        n = self.n
        entrant = self.sentinel
        for level, (players, second_wins, one_hot) in enumerate(
            zip(self.players, self.second_wins, self.path, strict=True)
        ):
            count = players.size // n
            firsts, others = range(0, count, 2), range(1, count, 2)
            players = players + one_hot * (entrant.tile(count) - players)
            match = rows(one_hot, n, firsts) + rows(one_hot, n, others)
            first, second = (sum_rows(match * rows(players, n, side), n) for side in (firsts, others))
            second_won = self.less(first, second, with_lowest=True)
            self.players[level] = players
            self.second_wins[level] = second_wins + match * (second_won.tile(count // 2) - second_wins)
            entrant = first + second_won * (second - first)
        self.winner = entrant


def _interleaved(half: int, n: int) -> Indices:
    return np.arange(2 * half).reshape(2, -1, n).swapaxes(0, 1).ravel()
