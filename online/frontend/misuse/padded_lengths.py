"""Detect a program that mistakes the length of a padded column for its number of real rows.

`len(x)` must be a plain integer, so the compiler cannot track it. Its only sound use is as the length of another array,
as in `np.arange(len(x))`. So each call must be matched by such an array, and the number must not appear as a divisor.
"""

import math
from fractions import Fraction

from triplemint.common.errors import InvalidInput
from triplemint.online.io.shapes import Shape
from triplemint.online.program import Source, located


class PaddedLengths:
    def __init__(self) -> None:
        # The padded lengths that the user's code has read, through `len`, `.size` or `.shape`.
        self.seen: set[int] = set()
        self._unmatched: list[tuple[int, Source]] = []

    def asked(self, length: int, source: Source) -> None:
        """Note that the user's code read a padded length, which a new array must now match."""
        self._unmatched.append((length, source))

    def match(self, shape: Shape) -> None:
        """Note a new array, which accounts for the latest read of one of its lengths."""
        for position in reversed(range(len(self._unmatched))):
            if self._unmatched[position][0] in shape:
                del self._unmatched[position]
                return

    def require_matched(self) -> None:
        unmatched, self._unmatched = self._unmatched, []
        for length, source in unmatched:
            raise located(padded_length_error(length), source)

    def require_no_count(self, factor: Fraction) -> None:
        """Refuse a factor or divisor that a mean, variance or standard error would derive from a padded length."""
        for n in self.seen:
            for count in (n, n - 1, n * n, n * (n - 1), math.sqrt(n), math.sqrt(n - 1)):
                if count > 1 and any(abs(abs(factor) * Fraction(count) ** power - 1) < 1e-9 for power in (1, -1)):
                    raise padded_length_error(n)


def padded_length_error(length: int) -> InvalidInput:
    return InvalidInput(
        f"the length of a table's column is its max_rows, {length:,}, which counts the padding too.",
        hint="write x.mean(), x.var() or np.median(x), or count the real rows with table.valid.sum().",
    )
