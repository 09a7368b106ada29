import math
import random
import re
from functools import cache, reduce

import gmpy2
import numpy as np
import pytest
from phe import paillier as phe

from tests.offline.test_modexp import every_kernel, power, rows
from triplemint.common.errors import InvalidInput
from triplemint.offline.modexp import to_ints, to_numbers
from triplemint.offline.paillier.scheme import Ciphertexts, PrivateKey, PublicKey, Scheme

both_variants = pytest.mark.parametrize("variant", ["subgroup", "main"])


@cache
def factors(variant, bits):
    key = PrivateKey.generate(Scheme(variant, bits))
    return key._p.factor, key._q.factor


@cache
def private_key(variant="subgroup", bits=1024, kernel="auto"):
    """The same key on every kernel, so that their bytes can be compared."""
    return PrivateKey(Scheme(variant, bits, kernel), *factors(variant, bits))


def draw(count, bits, seed=0):
    rng = random.Random(f"{bits} {seed}")
    return [rng.getrandbits(bits) for _ in range(count)]


def textbook(public, m, r):
    n = public.n
    return (1 + m * n) * (power(r, n, n * n) if public.h is None else power(public.h, r, n * n)) % (n * n)


def wire(public, values):
    return to_numbers(values, public.scheme.ciphertext_bytes).tobytes()


def values_of(c):
    return to_ints(np.frombuffer(c.to_bytes(), np.uint8).reshape(len(c), -1))


@every_kernel
@both_variants
@pytest.mark.parametrize("bits", [1024, 1032, 2048, 3072, 4096])
def test_every_kernel_makes_the_textbook_ciphertexts_and_decrypts_them(kernel, variant, bits):
    key = private_key(variant, bits, kernel)
    scheme = key.public.scheme
    plaintexts = [key.public.n - 1, 0, *draw(1, bits - 1)]
    nonces = [2**scheme.nonce_bits - 1, 1, *draw(1, scheme.nonce_bits)]

    c = key.encrypt(rows(plaintexts), rows(nonces))

    assert values_of(c) == [textbook(key.public, m, r) for m, r in zip(plaintexts, nonces, strict=True)]
    decrypted = key.decrypt(key.public.ciphertexts(c.to_bytes()))
    assert decrypted.shape == (3, scheme.plaintext_bytes)
    assert to_ints(decrypted) == plaintexts


@every_kernel
@pytest.mark.parametrize(("variant", "bits"), [("subgroup", 1024), ("subgroup", 2048), ("main", 1024)])
def test_a_peer_with_the_public_key_makes_the_same_bytes_as_the_owner(kernel, variant, bits):
    key = private_key(variant, bits)
    scheme, data = Scheme(variant, bits, kernel), key.public.to_bytes()
    plaintexts, nonces = rows(draw(9, 768)), rows([0, *draw(8, scheme.nonce_bits)])

    peer = PublicKey.from_bytes(scheme, data)

    assert len(data) == scheme.key_bytes
    assert peer.to_bytes() == data
    assert peer.encrypt(plaintexts, nonces) == key.encrypt(plaintexts, nonces)


@every_kernel
@pytest.mark.parametrize(
    ("variant", "bits", "factor_bits", "mask_bits"),
    [
        ("subgroup", 2048, 253, 1536),
        ("subgroup", 4096, 253, 1536),
        ("subgroup", 1024, 1100, 2500),
        ("main", 1024, 253, 768),
        ("main", 1024, 1100, 2500),
    ],
)
def test_affine_multiplies_and_masks_under_encryption_and_truncates_nothing(
    kernel, variant, bits, factor_bits, mask_bits
):
    key = private_key(variant, bits, kernel)
    public, n = key.public, key.public.n
    a, b, d = draw(5, 253), [0, 2**factor_bits - 1, *draw(3, factor_bits, 1)], draw(5, mask_bits)
    blinding = draw(5, public.scheme.blinding_bits(40))
    alpha = key.encrypt(rows(a), rows(draw(5, public.scheme.nonce_bits)))

    gamma = public.affine(alpha, rows(b), rows(d), rows(blinding))

    cases = zip(values_of(alpha), b, d, blinding, strict=True)
    assert values_of(gamma) == [power(c, b, n * n) * textbook(public, d, r) % (n * n) for c, b, d, r in cases]
    sums = to_ints(key.decrypt(public.add(gamma, alpha)))
    assert sums == [(a * b + d + a) % n for a, b, d in zip(a, b, d, strict=True)]


@every_kernel
@both_variants
@pytest.mark.parametrize("senders", [1, 3])
def test_the_owner_gets_the_bytes_of_a_sum_of_affines_from_what_went_into_them(kernel, variant, senders):
    key = private_key(variant, kernel=kernel)
    public, scheme = key.public, key.public.scheme
    own = rows(draw(3, 1100)), rows(draw(3, scheme.nonce_bits))
    terms = [tuple(rows(draw(3, bits, j)) for bits in (253, 768, scheme.blinding_bits(40))) for j in range(senders)]

    expected = reduce(public.add, (public.affine(public.encrypt(*own), *term) for term in terms))
    assert key.sum_of_affines(*own, terms) == expected


@every_kernel
def test_phe_and_the_main_variant_decrypt_each_other(kernel):
    key = private_key("main", 2048, kernel)
    their_public = phe.PaillierPublicKey(key.public.n)
    theirs = phe.PaillierPrivateKey(their_public, *(factor.prime for factor in factors("main", 2048)))
    plaintexts = [0, key.public.n - 1, *draw(2, 2000)]

    ours = key.public.encrypt(rows(plaintexts), rows(draw(4, key.public.scheme.nonce_bits)))
    assert [theirs.raw_decrypt(c) for c in values_of(ours)] == plaintexts

    received = key.public.ciphertexts(wire(key.public, [their_public.raw_encrypt(m) for m in plaintexts]))
    assert to_ints(key.decrypt(received)) == plaintexts


@pytest.mark.parametrize(("bits", "ell"), [(1024, 320), (2048, 448), (3072, 512), (4096, 512)])
def test_a_subgroup_key_hides_one_prime_order_on_each_side(bits, ell):
    public, (p, q) = private_key("subgroup", bits).public, factors("subgroup", bits)
    n, h = public.n, public.h

    assert (n, n.bit_length(), public.scheme.nonce_bits) == (p.prime * q.prime, bits, ell)
    for own, other in ((p, q), (q, p)):
        assert gmpy2.is_prime(own.prime)
        assert gmpy2.is_prime(own.order)
        assert (own.prime.bit_length(), own.order.bit_length()) == (bits // 2, ell // 2)
        assert (own.prime - 1) % own.order == 0
        assert (other.prime - 1) % own.order != 0
        assert power(h, own.order, n * n) != 1
    assert power(h, p.order * q.order, n * n) == 1
    assert math.gcd(h - 1, n) == 1


@both_variants
def test_every_key_is_new(variant):
    assert math.gcd(*(PrivateKey.generate(Scheme(variant, 1024)).public.n for _ in range(2))) == 1


def test_the_sizes_are_those_of_the_protocol():
    subgroup, main = Scheme(), Scheme("main")
    assert (subgroup.key_bytes, subgroup.ciphertext_bytes, subgroup.plaintext_bytes) == (768, 512, 256)
    assert subgroup.blinding_bits(40) == 448 + 253 + 40 + 24
    assert (main.key_bytes, main.nonce_bits, main.blinding_bits(40)) == (256, 2176, 2176)


@pytest.mark.parametrize("arguments", [{"bits": 1016}, {"bits": 4104}, {"bits": 2047}, {"variant": "fast"}])
def test_a_scheme_that_does_not_exist_is_refused_with_a_hint(arguments):
    with pytest.raises(InvalidInput, match="Hint: Use"):
        Scheme(**arguments)


@pytest.mark.guards("A peer's Paillier modulus is odd and of full length", "PublicKey.__init__", "raise ValueError 1")
@pytest.mark.guards("The h of a peer's Paillier key lies between 0 and N²", "PublicKey.__init__", "raise ValueError 3")
@pytest.mark.parametrize(
    ("n", "h", "tail", "complaint"),
    [
        (2**1023 + 1, 2, b"\0", "must have 384 bytes"),
        (2**1023 + 2, 2, b"", "must be odd"),
        (2**1023 - 1, 2, b"", "exactly 1024 bits"),
        (2**1023 + 1, 0, b"", "between 0 and N²"),
        (2**1023 + 1, (2**1023 + 1) ** 2, b"", "between 0 and N²"),
    ],
    ids=["long", "even", "small", "h = 0", "h = N²"],
)
def test_a_malformed_public_key_is_refused(n, h, tail, complaint):
    with pytest.raises(ValueError, match=complaint):
        PublicKey.from_bytes(Scheme(bits=1024), n.to_bytes(128, "little") + h.to_bytes(256, "little") + tail)


@every_kernel
@pytest.mark.parametrize("n", [2**1024 - 1, 2**1023 + 1, 3**646], ids=["all ones", "least", "a power of 3"])
def test_a_malicious_key_is_computed_with_like_any_other(kernel, n):
    for h in (None, 1, 3, n, n + 1, n * n - 1):
        scheme = Scheme("subgroup" if h else "main", 1024, kernel)
        public = PublicKey.from_bytes(scheme, n.to_bytes(128, "little") + (h.to_bytes(256, "little") if h else b""))
        alpha, b, d, r = [1, 2, n * n - 1], draw(3, 253), draw(3, 768), [0, 3, 2**100 - 1]

        gamma = public.affine(public.ciphertexts(wire(public, alpha)), rows(b), rows(d), rows(r))

        cases = zip(alpha, b, d, r, strict=True)
        assert values_of(gamma) == [power(c, b, n * n) * textbook(public, d, r) % (n * n) for c, b, d, r in cases]


@pytest.mark.guards("A peer's ciphertext is below N²", "PublicKey.ciphertexts", "raise ValueError 2")
@pytest.mark.guards("A peer's ciphertext is prime to N", "PublicKey.ciphertexts", "raise ValueError 3")
@every_kernel
def test_one_bad_ciphertext_anywhere_refuses_the_batch(kernel):
    public, (p, q) = private_key(kernel=kernel).public, factors("subgroup", 1024)
    good = [1, public.n**2 - 1, *range(2, 11)]
    assert values_of(public.ciphertexts(wire(public, good))) == good

    with pytest.raises(ValueError, match="not a whole number"):
        public.ciphertexts(wire(public, good)[:-1])
    too_large = [(bad, "not below N²") for bad in (public.n**2, public.n**2 + 1, 2**2048 - 1)]
    for bad, complaint in too_large + [(bad, "not prime to N") for bad in (0, p.prime, 5 * q.prime, public.n)]:
        for row in range(len(good)):
            with pytest.raises(ValueError, match=complaint):
                public.ciphertexts(wire(public, [*good[:row], bad, *good[row + 1 :]]))


@every_kernel
def test_decryption_rejects_an_invalid_ciphertext_without_saying_which_row_or_prime(kernel):
    key = private_key(kernel=kernel)
    n2 = key.public.n**2
    good = values_of(key.encrypt(rows(draw(9, 768)), rows(draw(9, 320))))
    minus_one_mod_p, minus_one_mod_q = key._q.lift - key._p.lift, key._p.lift - key._q.lift

    for stray in (minus_one_mod_p, minus_one_mod_q, -1, 2):
        for row in (0, 8):
            c = key.public.ciphertexts(wire(key.public, [*good[:row], good[row] * stray % n2, *good[row + 1 :]]))
            with pytest.raises(ValueError, match=r"^a ciphertext was not made with this key$"):
                key.decrypt(c)


@every_kernel
@both_variants
def test_an_empty_batch_passes_through_every_operation(kernel, variant):
    key, nothing = private_key(variant, kernel=kernel), np.empty((0, 32), np.uint8)
    c = key.public.affine(key.public.ciphertexts(b""), nothing, nothing, nothing)

    assert c == key.encrypt(nothing, nothing) == key.public.encrypt(nothing, nothing)
    assert key.decrypt(key.public.add(c, Ciphertexts.concatenate([]))).shape == (0, 128)


def test_ciphertexts_are_cut_and_joined_like_an_array():
    key = private_key()
    c = key.encrypt(rows(range(6)), rows(draw(6, 320)))

    assert Ciphertexts.concatenate([c[:2], c[2:2], c[2:]]) == c
    assert c[::-1] != c
    assert c != c.to_bytes()
    assert to_ints(key.decrypt(c[np.array([4, 1, 1])])) == [4, 1, 1]
    assert to_ints(key.decrypt(c[np.arange(6) % 2 == 1])) == [1, 3, 5]
    with pytest.raises(TypeError, match="slice"):
        c[0]
    with pytest.raises(ValueError, match="different lengths"):
        key.public.add(c, c[:1])


def test_validated_ciphertexts_do_not_change_with_the_buffer_they_came_from():
    public = private_key().public
    buffer = bytearray(wire(public, [2]))
    c = public.ciphertexts(buffer)
    buffer[0] = 0
    assert values_of(c) == [2]


@both_variants
def test_no_repr_shows_a_number_of_the_key(variant):
    key = private_key(variant)
    for thing in (key, key.public, key._p, key._p.factor, key._p._mod_p2):
        assert not re.search(r"[0-9a-f]{20}", repr(thing))
