"""The subgroup variant as the Orlandi paper's Figure 3 has it: c = g^(m + rN) = g^m · (g^N)^r mod N².

Its g has order αN. Here g = (1 + N)·h for a subgroup key's h, whose order is α. So c = (1 + mN)·h^(m + rN), which that
key's owner decrypts as any other ciphertext. Stock is never made this way: the methods leak m and r through their time.
"""

from collections.abc import Callable, Sequence

import gmpy2

from triplemint.offline.paillier.multiexp.fractional import FractionalWindow
from triplemint.offline.paillier.multiexp.lim_lee import LimLee
from triplemint.offline.paillier.multiexp.method import Method
from triplemint.offline.paillier.multiexp.windows import KAry, KAryMatrix, SlidingWindow
from triplemint.offline.paillier.scheme import PublicKey

# Each takes the bases, the modulus, the exponents' bits and k.
METHODS: dict[str, Callable[[Sequence[int], int, int, int], Method]] = {
    "2^k-ary": KAry,
    "2^k-ary matrix": KAryMatrix,
    "sliding window": SlidingWindow,
    "fractional window": FractionalWindow,
    "Lim–Lee": LimLee,
}


def figure_3_bases(key: PublicKey) -> tuple[int, int]:
    """Return g and g^N. A method on these, modulo N², encrypts by `vartime_power(m, r)`."""
    if key.h is None:
        raise ValueError("Figure 3 needs a key of the subgroup variant")
    square = key.n**2
    g = (1 + key.n) * key.h % square
    return g, int(gmpy2.powmod(g, key.n, square))
