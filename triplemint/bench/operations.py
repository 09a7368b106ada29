"""Measuring Paillier's operations, on a batch of random numbers under a fresh key."""

import math
import secrets
from collections.abc import Callable, Iterable
from functools import partial
from importlib import import_module
from importlib.util import find_spec

import numpy as np

from triplemint.bench.harness import Measure, expect
from triplemint.bench.usage import cpu_costs
from triplemint.offline.modexp import Modulus, Numbers, to_ints, to_numbers
from triplemint.offline.paillier.keygen import vartime_main_factors, vartime_subgroup_factors
from triplemint.offline.paillier.scheme import FACTOR_BITS, PrivateKey, Scheme


class PaillierBatch:
    """`multiply` is by a 253-bit number, and `answer` makes TripleGen's γ. Results are checked before timing."""

    def __init__(self, scheme: Scheme, count: int, security: int = 40) -> None:
        if scheme.variant == "main":
            p, q = vartime_main_factors(scheme.bits)
        else:
            p, q = vartime_subgroup_factors(scheme.bits, scheme.nonce_bits)
        self._primes = p.prime, q.prime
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
        # These checks also build the tables.
        expect(public.encrypt(m, r) == c and to_ints(decrypt()) == to_ints(m))
        answers = to_ints(key.decrypt(public.affine(c, b, m, blinding)))
        expect(answers == [x * (y + 1) % n for x, y in zip(to_ints(m), to_ints(b), strict=True)])

    def subjects(self, operations: Iterable[str]) -> dict[str, Measure]:
        return {name: partial(cpu_costs, self._work[name], len(self._numbers[0])) for name in operations}

    def phe_subjects(self) -> dict[str, Measure]:
        """Return the same operations in python-paillier, if it is installed. The batch must be of the main variant."""
        if not find_spec("phe"):
            return {}
        phe = import_module("phe")
        public = phe.PaillierPublicKey(math.prod(self._primes))
        private = phe.PaillierPrivateKey(public, *self._primes)
        plaintexts, ciphertexts, factors = map(to_ints, self._numbers)
        expect(private.raw_decrypt(ciphertexts[0]) == plaintexts[0])
        work: dict[str, Callable[[], object]] = {
            **dict.fromkeys(("encrypt", "encrypt_crt"), lambda: [public.raw_encrypt(m) for m in plaintexts]),
            "multiply": lambda: [phe.EncryptedNumber(public, c) * b for c, b in zip(ciphertexts, factors, strict=True)],
            "decrypt_crt": lambda: [private.raw_decrypt(c) for c in ciphertexts],
        }
        return {name: partial(cpu_costs, operation, len(plaintexts)) for name, operation in work.items()}
