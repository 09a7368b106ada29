"""The three simultaneous exponentiations of the Orlandi paper's section 5.2. Costs are for two exponents of b bits.

method          entries        products besides b squarings
2^k-ary         2·(2^k − 1)    2b/k
2^k-ary matrix  4^k − 1        b/k
sliding window  3·4^(k − 1)    b/(k + 1/3)
"""

from collections.abc import Iterator, Sequence
from functools import reduce
from operator import or_

from triplemint.offline.paillier.multiexp.method import Method, Residue, Step

Digits = tuple[int, ...]


class KAry(Method):
    """Brauer's method: digits in base 2^k, and a table of the powers below 2^k for each base."""

    @property
    def entries(self) -> int:
        return len(self.bases) * ((1 << self.k) - 1)

    def _build(self) -> None:
        self._powers = [self._progression(base, base, (1 << self.k) - 1) for base in self.bases]

    def _vartime_steps(self, exponents: Sequence[int]) -> Iterator[Step]:
        for powers, exponent in zip(self._powers, exponents, strict=True):
            for position in range(0, exponent.bit_length(), self.k):
                if digit := self._digit(exponent, position):
                    yield position, powers[digit - 1]


class KAryMatrix(Method):
    """One table of every product of such powers, so that a window costs one product however many bases there are."""

    @property
    def entries(self) -> int:
        return (1 << self.k * len(self.bases)) - 1

    def _build(self) -> None:
        self._matrix: dict[Digits, Residue] = {(): 1}
        for base in self.bases:
            self._matrix = {
                (*digits, digit): value
                for digits, first in self._matrix.items()
                for digit, value in enumerate(self._progression(first, base, 1 << self.k))
            }

    def _vartime_steps(self, exponents: Sequence[int]) -> Iterator[Step]:
        for position in range(0, max(exponents).bit_length(), self.k):
            if any(digits := tuple(self._digit(exponent, position) for exponent in exponents)):
                yield position, self._matrix[digits]


class SlidingWindow(Method):
    """Yen, Laih and Lenstra: a window starts and ends where some exponent has a 1. Digits are never all even."""

    @property
    def entries(self) -> int:
        return (1 << self.k * len(self.bases)) - (1 << (self.k - 1) * len(self.bases))

    def _build(self) -> None:
        # The products whose digits are all even are needed only on the way, and not at all with the last base.
        even: dict[Digits, Residue] = {(): 1}
        self._matrix: dict[Digits, Residue] = {}
        for number, base in enumerate(self.bases, 1):
            square, half = self._squared(base, 1), 1 << self.k - 1
            self._matrix = {
                (*digits, digit): value
                for digits, first in self._matrix.items()
                for digit, value in enumerate(self._progression(first, base, 2 * half))
            } | {
                (*digits, 2 * j + 1): value
                for digits, first in even.items()
                for j, value in enumerate(self._progression(first * base % self.modulus, square, half))
            }
            if number < len(self.bases):
                even = {
                    (*digits, 2 * j): value
                    for digits, first in even.items()
                    for j, value in enumerate(self._progression(first, square, half))
                }

    def _vartime_steps(self, exponents: Sequence[int]) -> Iterator[Step]:
        ones = reduce(or_, exponents)
        while top := ones.bit_length():
            position = max(top - self.k, 0)
            while not ones >> position & 1:
                position += 1
            mask = (1 << top - position) - 1
            yield position, self._matrix[tuple(exponent >> position & mask for exponent in exponents)]
            ones &= (1 << position) - 1
