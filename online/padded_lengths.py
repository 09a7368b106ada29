"""Catching a program that takes the length of a padded column for its number of rows.

`len(x)` must be a plain integer, so the compiler cannot follow it. Its one sound use is as the length of another array,
as in `np.arange(len(x))`. So each call must be matched by such an array, and the number must not turn up as a divisor.
"""

import math
from fractions import Fraction

from triplemint.common.errors import InvalidInput
from triplemint.online.compiler.arrays import Shape
from triplemint.online.program import Source, located


class PaddedLengths:
    def __init__(self) -> None:
        # The lengths that the user's code has seen, by `len`, `.size` or `.shape`.
        self.seen: set[int] = set()
        self._unmatched: list[tuple[int, Source]] = []

    def asked(self, length: int, source: Source) -> None:
        self._unmatched.append((length, source))

    def match(self, shape: Shape) -> None:
        """Note a new array. It accounts for the latest request for one of its lengths."""
        for place in reversed(range(len(self._unmatched))):
            if self._unmatched[place][0] in shape:
                del self._unmatched[place]
                return

    def require_matched(self) -> None:
        unmatched, self._unmatched = self._unmatched, []
        for length, source in unmatched:
            raise located(refusal(length), source)

    def require_no_count(self, factor: Fraction) -> None:
        """Refuse a factor or divisor that a mean, a variance or a standard error would make of a length."""
        for n in self.seen:
            for count in (n, n - 1, n * n, n * (n - 1), math.sqrt(n), math.sqrt(n - 1)):
                if count > 1 and any(abs(abs(factor) * Fraction(count) ** power - 1) < 1e-9 for power in (1, -1)):
                    raise refusal(n)


def refusal(length: int) -> InvalidInput:
    return InvalidInput(
        f"the length of a table's column is its max_rows, {length:,}, which counts the padding too.",
        hint="write x.mean(), x.var() or np.median(x), or count the real rows with table.valid.sum().",
    )
