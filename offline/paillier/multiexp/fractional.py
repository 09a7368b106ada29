"""Möller's fractional windows, unsigned and from the left, interleaved over the bases.

A sliding window of k bits needs the 2^(k − 1) odd powers below 2^k, so its table can only double. Here the table may
have any size. It holds the odd powers up to 2^k + m, and a window takes k + 1 bits whenever their value is there. An
exponent of b bits then costs b/(k + 1 + (m + 1)/2^k) products.
"""

from collections.abc import Iterator, Sequence

from triplemint.offline.paillier.multiexp.method import Method, Step


class FractionalWindow(Method):
    """A sliding window whose table has `extra` = (m + 1)/2 more odd powers, by default halfway to the next size."""

    def __init__(self, bases: Sequence[int], modulus: int, bits: int, k: int, extra: int | None = None) -> None:
        self._extra = extra
        super().__init__(bases, modulus, bits, k)

    @property
    def entries(self) -> int:
        whole = 1 << self.k - 1
        extra = whole // 2 if self._extra is None else self._extra
        if not 0 <= extra < whole:
            raise ValueError(f"a window of {self.k} bits takes from 0 to {whole - 1} extra powers, not {extra}")
        return len(self.bases) * (whole + extra)

    def _build(self) -> None:
        each = self.entries // len(self.bases)
        self._odd_powers = [self._progression(base, self._squared(base, 1), each) for base in self.bases]

    def _vartime_steps(self, exponents: Sequence[int]) -> Iterator[Step]:
        for powers, exponent in zip(self._odd_powers, exponents, strict=True):
            while exponent:
                position = max(exponent.bit_length() - self.k - 1, 0)
                while not (digit := exponent >> position) & 1 or digit // 2 >= len(powers):
                    position += 1
                yield position, powers[digit // 2]
                exponent -= digit << position
