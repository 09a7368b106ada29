"""A dealer's stock and signing keys for any protocol."""

from functools import cache

import numpy as np
from cryptography.exceptions import InvalidSignature
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey

from tests.parties import deal_items
from triplemint.common.algebra.field import integers, random_vector, total, vector
from triplemint.common.algebra.shamir import share
from triplemint.common.errors import CheckFailed
from triplemint.online.backends.interface import SyncSigner


def additive(values, parties):
    others = [random_vector(len(values)) for _ in range(parties - 1)]
    return dict(enumerate([values - total(others), *others], 1))


def deal_stock(protocol, parties, kind, count):
    """Packed items for each party."""
    if protocol == "orlandi":
        return deal_items(parties, kind, count)
    a, b = random_vector(count), random_vector(count)
    parts = {"triple": [a, b, a * b], "random": [a]}.get(kind) or [vector([x & 1 for x in integers(a)])]
    dealt = [share(x, (parties - 1) // 3, parties) if protocol == "dgkn" else additive(x, parties) for x in parts]
    return {
        party: np.stack([np.frombuffer(part[party].to_bytes(), "V32") for part in dealt], 1).tobytes()
        for party in range(1, parties + 1)
    }


@cache
def signing_key(party):
    return Ed25519PrivateKey.generate()


def verify(party, message, signature):
    try:
        signing_key(party).public_key().verify(signature, message)
    except InvalidSignature:
        raise CheckFailed("a false signature", check="signature") from None


def signer(party, timeout=3600, relay_delay=5, **hooks):
    return SyncSigner(signing_key(party).sign, verify, timeout, relay_delay, **hooks)
