"""Modular arithmetic on batches of big numbers, on the best kernel that this processor has.

A batch is thousands of independent operations under one odd modulus. Operands may have any width and need not be
reduced; results are reduced. The time taken depends on widths, so give secrets a width that is public.
"""

import hashlib
import math
import threading
from collections.abc import Iterable, Sequence
from functools import cache

import numpy as np
from numpy.typing import NDArray

from triplemint.common.errors import InvalidInput
from triplemint.offline import _modexp, gmpy2_kernel
from triplemint.offline.gmpy2_kernel import Rows

# Shape (count, width): one little-endian number a row.
Numbers = NDArray[np.uint8]
# An integer stands for the same number in every row.
Operand = Numbers | int

KERNELS = ("ifma", "avx2", "portable", "gmpy2", "emulated")
MAX_MODULUS_BITS = 8192


def to_numbers(values: Iterable[int], width: int) -> Numbers:
    """Convert integers to rows. This loops in Python, so it is for constants and tests."""
    rows = [value.to_bytes(width, "little") for value in values]
    return np.frombuffer(bytearray().join(rows), np.uint8).reshape(len(rows), width)


def to_ints(numbers: Numbers) -> list[int]:
    """Convert rows to integers. This loops in Python, so it is for constants and tests."""
    return [int.from_bytes(row.tobytes(), "little") for row in numbers]


def vartime_all_below(numbers: Numbers, limit: int) -> bool:
    """Return whether every row is less than `limit`, which must fit the rows' width."""
    rows, bound = numbers[:, ::-1], to_numbers([limit], numbers.shape[1])[0, ::-1]
    deciding = (rows != bound).argmax(axis=1)
    return bool((rows[np.arange(len(rows)), deciding] < bound[deciding]).all())


class Modulus:
    """The integers modulo an odd `root` of 3 or more, or modulo its square, up to 8192 bits in all.

    Set `squared` rather than passing a square: the vector kernels then work on two digits in base `root`, which is
    faster. `kernel` is a name that `select_kernel` returned. Threads may share one object.
    """

    def __init__(self, root: int, kernel: str, *, squared: bool = False) -> None:
        bits = root.bit_length() * (2 if squared else 1)
        if root < 3 or root % 2 == 0 or bits > MAX_MODULUS_BITS:
            raise ValueError(f"a modulus must be odd, at least 3 and of at most {MAX_MODULUS_BITS} bits")
        self._root, self._squared = root, squared
        self.width = (bits + 7) // 8
        self._ring = (
            gmpy2_kernel.Ring(_to_bytes(root), squared, self.width)
            if kernel == "gmpy2"
            else _modexp.Ring(kernel, _to_bytes(root), squared, self.width)
        )

    def dot(self, *terms: tuple[Operand, Operand]) -> Numbers:
        """Return Σ a·b over the terms, row by row."""
        count = _count(operand for term in terms for operand in term)
        return self._numbers(self._ring.dot(count, _pairs(terms)))

    def reduce(self, numbers: Numbers) -> Numbers:
        return self.dot((numbers, 1))

    def multiply(self, a: Operand, b: Operand) -> Numbers:
        return self.dot((a, b))

    def product(self, numbers: Numbers) -> int:
        """Return the product of all the rows."""
        numbers = self._numbers(self._ring.partial_products(_count([numbers]), _rows(numbers)))
        while len(numbers) > 1:
            half = len(numbers) // 2
            numbers = np.concatenate([self.multiply(numbers[:half], numbers[half : 2 * half]), numbers[2 * half :]])
        return to_ints(numbers)[0]

    def power_product(self, *powers: tuple[Operand, Operand], factor: Operand = 1, shift: Operand = 0) -> Numbers:
        """Return factor · (1 + shift·root) · Π base^exponent over the powers, row by row, with 0^0 = 1.

        The powers share their squarings, and the shift costs almost nothing.
        """
        count = _count([factor, shift, *(operand for power in powers for operand in power)])
        return self._numbers(self._ring.power_product(count, _unless(factor, 1), _pairs(powers), _unless(shift, 0)))

    def _numbers(self, data: bytearray) -> Numbers:
        return np.frombuffer(data, np.uint8).reshape(-1, self.width)


class FixedBase:
    """A base that is raised to many exponents. Its table for each width of exponent is built on first use."""

    _MAX_TABLES = 3

    def __init__(self, modulus: Modulus, base: int) -> None:
        self._modulus = modulus
        self._base = base.to_bytes(max(modulus.width, (base.bit_length() + 7) // 8), "little")
        # Only a malicious key has a base with no inverse. Its powers are slower to compute, but still right.
        root = modulus._root
        splits = modulus._squared and math.gcd(base, root) == 1
        self._inverse = pow(base, -1, root).to_bytes(modulus.width, "little") if splits else None
        self._combs: dict[int, _modexp.Comb | gmpy2_kernel.Comb] = {}
        self._lock = threading.Lock()

    def power_product(
        self, exponents: Numbers, *powers: tuple[Operand, Operand], factor: Operand = 1, shift: Operand = 0
    ) -> Numbers:
        """Return `Modulus.power_product` times this base to the `exponents`."""
        count = _count([exponents, factor, shift, *(operand for power in powers for operand in power)])
        comb = self._comb(exponents.shape[1])
        rows = comb.power_product(count, _unless(factor, 1), _pairs(powers), _rows(exponents), _unless(shift, 0))
        return self._modulus._numbers(rows)

    def _comb(self, width: int) -> _modexp.Comb | gmpy2_kernel.Comb:
        with self._lock:
            if width not in self._combs:
                if len(self._combs) == self._MAX_TABLES:
                    del self._combs[next(iter(self._combs))]
                self._combs[width] = self._modulus._ring.comb(self._base, width, self._inverse)
            return self._combs[width]


def available_kernels() -> list[str]:
    """Return the kernels that this processor has and that pass a known-answer test, best first."""
    return [name for name in KERNELS if _works(name)]


def select_kernel(name: str = "auto") -> str:
    """Return the kernel that `name` stands for. "auto" is the best one here, and never "emulated"."""
    if name != "auto" and name not in KERNELS:
        problem = f'There is no kernel called "{name}".'
    else:
        for candidate in [kernel for kernel in KERNELS if kernel != "emulated"] if name == "auto" else [name]:
            if _works(candidate):
                return candidate
        problem = f'The kernel "{name}" does not work on this processor.'
    raise InvalidInput(problem, hint=f"Set the kernel to one of: {', '.join(['auto', *available_kernels()])}.")


@cache
def _works(kernel: str) -> bool:
    present = kernel == "gmpy2" or _modexp.supports(kernel)
    return present and all(_gives_known_answers(kernel, squared) for squared in (False, True))


def _gives_known_answers(kernel: str, squared: bool) -> bool:
    """Compare each operation with Python's integers, in more rows than any kernel has lanes."""
    count, root = 9, 2**521 - 2**260 - 1
    m = root**2 if squared else root
    stream = hashlib.shake_128(b"triplemint/v1/known-answer").digest(count * 140)
    rows = np.frombuffer(stream, np.uint8).reshape(count, -1)
    bases, exponents, fixed_exponents = rows[:, :132], rows[:, 132:136], rows[:, 136:]
    columns = zip(to_ints(bases), to_ints(exponents), to_ints(fixed_exponents), strict=True)
    expected = [(x * x + e) * (1 + x * root) * pow(x, e, m) * pow(m - 2, f, m) % m for x, e, f in columns]

    modulus = Modulus(root, kernel, squared=squared)
    factor = modulus.dot((bases, bases), (exponents, 1))
    found = FixedBase(modulus, m - 2).power_product(fixed_exponents, (bases, exponents), factor=factor, shift=bases)
    return to_ints(found) == expected


def _count(operands: Iterable[Operand]) -> int:
    batches = [operand for operand in operands if not isinstance(operand, int)]
    if any(batch.dtype != np.uint8 or batch.ndim != 2 for batch in batches):
        raise TypeError("a batch of numbers must be a two-dimensional array of uint8")
    counts = {len(batch) for batch in batches}
    if len(counts) > 1:
        raise ValueError(f"batches of different lengths: {sorted(counts)}")
    return counts.pop() if counts else 1


def _to_bytes(value: int) -> bytes:
    return value.to_bytes((value.bit_length() + 7) // 8, "little")


def _rows(operand: Operand) -> Rows:
    if isinstance(operand, int):
        data = _to_bytes(operand)
        return data, len(data)
    return operand.tobytes(), operand.shape[1]


def _unless(operand: Operand, neutral: int) -> Rows | None:
    return None if isinstance(operand, int) and operand == neutral else _rows(operand)


def _pairs(pairs: Sequence[tuple[Operand, Operand]]) -> list[tuple[Rows, Rows]]:
    return [(_rows(left), _rows(right)) for left, right in pairs]
