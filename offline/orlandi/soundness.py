"""The chance that cut-and-choose lets a cheater spoil a bucket.

Of K = N + Q candidates, Q are tested and N = B·size are dealt into B buckets, each of which tolerates t leaky ones.
A cheater who makes k candidates leaky wins if none of them is tested and some bucket gets more than t:

    failure = max over k of  escape(k) · overflow(k)
    escape(k) = C(K − k, Q) / C(K, Q) = C(N, k) / C(K, k)
    overflow(k) = min(1, B · P[a given bucket holds more than t of k among N])

Only t < k <= B·t + 1 matters: fewer cannot overflow a bucket, and more are sure to and only escape less often.
Failure falls as Q grows, and overflow does not depend on Q. Everything here is public, and is computed in base-2
logarithms, good to about 10^−10 bits.
"""

import math
from bisect import bisect_left
from dataclasses import dataclass
from fractions import Fraction
from functools import cache, cached_property

import numpy as np
from numpy.typing import NDArray

Integers = NDArray[np.int64]
Reals = NDArray[np.float64]

# In bits: far above the rounding error of any machine, and far below anything that a cheater could use.
TOLERANCE = 1e-6


@cache
def _log_factorials(bit_length: int) -> Reals:
    return np.array([math.lgamma(n + 1) / math.log(2) for n in range(1 << bit_length)])


def _log_comb(n: Integers | int, k: Integers | int) -> Reals:
    """log2 C(n, k), for 0 <= k <= n."""
    table = _log_factorials(int(np.max(n, initial=0)).bit_length())
    return np.asarray(table[n] - table[k] - table[n - k])


def _log_escape(dealt: Integers | int, tested: Integers | int, leaky: Integers) -> Reals:
    return _log_comb(dealt, leaky) - _log_comb(dealt + tested, leaky)


@dataclass(frozen=True)
class Buckets:
    """`count` buckets of `size` candidates. Correct for count >= 1 and 0 <= tolerated < size."""

    count: int
    size: int
    tolerated: int

    @property
    def dealt(self) -> int:
        return self.count * self.size

    def security_bits(self, tested: int) -> float:
        """−log2 of the failure probability."""
        return max(0.0, -float(self._log_wins(tested).max()))

    def reaches(self, security: int, tested: int) -> bool:
        """Whether failure <= 2^−security, with no rounding error: close cases are decided in exact fractions.

        Ties do occur. With t = 0 and half the candidates tested, failure is exactly 1/2.
        """
        excess = self._log_wins(tested) + security
        if excess.max() > TOLERANCE:
            return False
        return all(self._exact_win(tested, int(k)) * 2**security <= 1 for k in self._leaky[excess > -TOLERANCE])

    def fewest_tested(self, security: int, least: int, most: int) -> int | None:
        """Return the smallest Q in least…most that reaches `security`, if there is one."""
        if least > most or not self.reaches(security, most):
            return None
        return bisect_left(range(most), True, lo=least, key=lambda tested: self.reaches(security, tested))

    @cached_property
    def _leaky(self) -> Integers:
        return np.arange(self.tolerated + 1, self.count * self.tolerated + 2, dtype=np.int64)

    @cached_property
    def _log_overflow(self) -> Reals:
        # Place the leaky candidates one by one, and sum the chances that the k-th is the bucket's (t + 1)-th.
        # That gives the hypergeometric tail for every k in one pass.
        k, t = self._leaky, self.tolerated
        tips = _log_comb(k - 1, t) + _log_comb(self.dealt - k, self.size - t - 1) - _log_comb(self.dealt, self.size)
        return np.asarray(np.minimum(0.0, math.log2(self.count) + np.logaddexp2.accumulate(tips)))

    def _log_wins(self, tested: int) -> Reals:
        return _log_escape(self.dealt, tested, self._leaky) + self._log_overflow

    def _exact_win(self, tested: int, k: int) -> Fraction:
        n, size = self.dealt, self.size
        ways = sum(math.comb(size, j) * math.comb(n - size, k - j) for j in range(self.tolerated + 1, min(size, k) + 1))
        return Fraction(min(math.comb(n, k), self.count * ways), math.comb(n + tested, k))


def security_ceiling(count: Integers, size: Integers, tolerated: Integers, tested: Integers) -> Reals:
    """Bound `Buckets.security_bits` from above, cheaply, so that a search can discard most shapes at once.

    It tries two cheaters only: one who is sure to overflow, and one who aims at exactly t + 1 in some bucket.
    """
    dealt, spoiling = count * size, tolerated + 1
    sure = count * tolerated + 1
    # About the k that makes it likeliest that t + 1 fall in the bucket and none in the test set.
    k = np.clip(spoiling * (dealt + tested + 1) // (size + tested), spoiling, sure)
    hit = _log_comb(size, spoiling) + _log_comb(dealt - size, k - spoiling) - _log_comb(dealt, k)
    aimed = _log_escape(dealt, tested, k) + np.minimum(0.0, np.log2(count) + hit)
    return np.asarray(-np.maximum(aimed, _log_escape(dealt, tested, sure)))


def equation_1(outputs: Integers | int, d: Integers | int, tested: Integers | int) -> Reals:
    """The level that the Orlandi implementation paper claims, d·log2(M) + (d + 1)·log2(ln(1 + λ)) + 2, for Q >= 1.

    M is `outputs`, and λ = Q / ((2d + 1)·M) need not be whole. The security level must lie strictly below it.
    """
    ratio = tested / ((2 * d + 1) * outputs)
    return np.asarray(d * np.log2(outputs) + (d + 1) * np.log2(np.log1p(ratio)) + 2)
