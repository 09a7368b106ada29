"""Paillier's operations on one batch under a fresh key, for timing. Their results are checked before they count."""

import math
import secrets
from collections.abc import Callable

import numpy as np

from triplemint.bench.frame import expect
from triplemint.bench.machine import cpu_of
from triplemint.offline.modexp import Modulus, Numbers, to_ints, to_numbers
from triplemint.offline.paillier import FACTOR_BITS, PrivateKey, Scheme
from triplemint.offline.paillier_primes import vartime_main_factors, vartime_subgroup_factors


class Operations:
    """encrypt and decrypt, each also as `_crt`; multiply, by 253 bits; and answer, which is TripleGen's γ."""

    def __init__(self, scheme: Scheme, count: int, security: int = 40) -> None:
        if scheme.variant == "main":
            p, q = vartime_main_factors(scheme.bits)
        else:
            p, q = vartime_subgroup_factors(scheme.bits, scheme.nonce_bits)
        self.primes = p.prime, q.prime
        key = PrivateKey(scheme, p, q)
        public, n = key.public, key.public.n
        m, r, b, blinding = (
            to_numbers([secrets.randbits(bits) for _ in range(count)], -(-bits // 8))
            for bits in (scheme.bits - 1, scheme.nonce_bits, FACTOR_BITS, scheme.blinding_bits(security))
        )
        c = key.encrypt(m, r)
        rows = np.frombuffer(c.to_bytes(), np.uint8).reshape(count, -1)
        self._numbers = m, rows, b

        # Without CRT: L(c^λ)/λ, where L is a product with 1/N modulo a larger number, as in the paper's section 5.2.
        order, above = math.lcm(p.order, q.order), n + 2
        mod_n, mod_above = Modulus(n, scheme.kernel), Modulus(above, scheme.kernel)
        mod_n2 = Modulus(n, scheme.kernel, squared=True)
        inverse, unscale = pow(n, -1, above), pow(order, -1, n)

        def decrypt() -> Numbers:
            unblinded = mod_n2.power_product((rows, order))
            return mod_n.multiply(mod_above.dot((unblinded, inverse), (above - inverse, 1)), unscale)

        self._work: dict[str, Callable[[], object]] = {
            "encrypt": lambda: public.encrypt(m, r),
            "encrypt_crt": lambda: key.encrypt(m, r),
            "decrypt": decrypt,
            "decrypt_crt": lambda: key.decrypt(c),
            "multiply": lambda: mod_n2.power_product((rows, b)),
            "answer": lambda: public.affine(c, b, m, blinding),
        }
        # This also builds the tables.
        expect(public.encrypt(m, r) == c and to_ints(decrypt()) == to_ints(m))
        answers = to_ints(key.decrypt(public.affine(c, b, m, blinding)))
        expect(answers == [x * (y + 1) % n for x, y in zip(to_ints(m), to_ints(b), strict=True)])

    def seconds(self, operation: str) -> float:
        """Of CPU, for one of the batch."""
        return cpu_of(self._work[operation])[1] / len(self._numbers[0])

    def as_integers(self) -> list[list[int]]:
        """The plaintexts, their ciphertexts and the factors."""
        return [to_ints(numbers) for numbers in self._numbers]
