"""The base class of the simultaneous exponentiations, which compute Π g_i^(e_i) on one chain of squarings.

A method is a table of powers of the bases, and a way to cut the exponents into steps. The step (position, entry) stands
for entry^(2^position), and the result is the product of all steps.

Which entries are read, and when, leaks the exponents. So these are only for public exponents and for benchmarks.
"""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from typing import Any

import gmpy2

MAX_BASES = 8
MAX_EXPONENT_BITS = 65_536
MAX_WINDOW = 12
MAX_ENTRIES = 65_536

# A gmpy2 integer.
Residue = Any
Step = tuple[int, Residue]


class Method(ABC):
    """A method for exponents below 2^bits, with windows of k bits. The constructor builds its table."""

    def __init__(self, bases: Sequence[int], modulus: int, bits: int, k: int) -> None:
        if modulus < 2:
            raise ValueError("a modulus must be at least 2")
        for what, value, most in (
            ("the number of bases", len(bases), MAX_BASES),
            ("the bits of an exponent", bits, MAX_EXPONENT_BITS),
            ("the window k", k, MAX_WINDOW),
        ):
            if not 1 <= value <= most:
                raise ValueError(f"{what} must be from 1 to {most:,}, not {value:,}")
        self.modulus, self.bits, self.k = gmpy2.mpz(modulus), bits, k
        self.bases = [gmpy2.mpz(base) % self.modulus for base in bases]
        if self.entries > MAX_ENTRIES:
            raise ValueError(f"the table would have more than {MAX_ENTRIES:,} entries: take a smaller k or fewer bases")
        self._build()

    @property
    @abstractmethod
    def entries(self) -> int:
        """The size of the table, leaving out 1."""

    @abstractmethod
    def _build(self) -> None: ...

    @abstractmethod
    def _vartime_steps(self, exponents: Sequence[int]) -> Iterator[Step]:
        """Yield the steps, in any order."""

    def vartime_power(self, *exponents: int) -> int:
        """Return Π base^exponent, with 0^0 = 1."""
        steps, modulus = self._vartime_schedule(exponents), self.modulus
        if not steps:
            return 1
        at, result = steps[0]
        for position, entry in steps[1:]:
            result = self._squared(result, at - position) * entry % modulus
            at = position
        return int(self._squared(result, at))

    def vartime_cost(self, *exponents: int) -> tuple[int, int]:
        """Count the squarings and the other products that `vartime_power` takes."""
        steps = self._vartime_schedule(exponents)
        return (steps[0][0], len(steps) - 1) if steps else (0, 0)

    def _vartime_schedule(self, exponents: Sequence[int]) -> list[Step]:
        if len(exponents) != len(self.bases):
            raise ValueError(f"{len(self.bases)} bases need as many exponents, not {len(exponents)}")
        if any(exponent < 0 or exponent >> self.bits for exponent in exponents):
            raise ValueError(f"an exponent must be from 0 to 2^{self.bits} − 1")
        return sorted(self._vartime_steps(exponents), key=lambda step: -step[0])

    def _squared(self, value: Residue, times: int) -> Residue:
        for _ in range(times):
            value = value * value % self.modulus
        return value

    def _progression(self, first: Residue, ratio: Residue, count: int) -> list[Residue]:
        values = [first]
        while len(values) < count:
            values.append(values[-1] * ratio % self.modulus)
        return values

    def _digit(self, exponent: int, position: int) -> int:
        return exponent >> position & (1 << self.k) - 1
