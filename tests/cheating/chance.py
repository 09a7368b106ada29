"""Seeded randomness, a stream for each party. A run then repeats its recording up to the message that is altered."""

import contextlib
import random
from contextvars import ContextVar
from functools import cache
from unittest import mock

import numpy as np
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey
from cryptography.hazmat.primitives.asymmetric.x25519 import X25519PrivateKey

from triplemint.common.party import identity
from triplemint.offline.paillier.scheme import Ciphertexts, PrivateKey, PublicKey
from triplemint.online.collections import terms

# Whose code is running: a party's number, or a name for anyone else.
actor = ContextVar("actor", default="the dealer")

_NOW = 1_800_000_000.0
_paillier_keys = {}


def _remembering(method):
    results = {}

    def content(value):
        if isinstance(value, np.ndarray):
            return value.shape, value.tobytes()
        key = value.public if isinstance(value, PrivateKey) else value
        return key.to_bytes() if isinstance(key, PublicKey | Ciphertexts) else key

    def remembered(*arguments):
        if (key := tuple(map(content, arguments))) not in results:
            results[key] = method(*arguments)
        return results[key]

    return remembered


_PUBLIC = {name: _remembering(getattr(PublicKey, name)) for name in ("encrypt", "affine", "add", "ciphertexts")}
_PUBLIC["from_bytes"] = staticmethod(_remembering(PublicKey.from_bytes))
_is_signature, _is_signed = cache(identity._is_signature), cache(terms.is_signed)
_PRIVATE = {name: _remembering(getattr(PrivateKey, name)) for name in ("encrypt", "decrypt")}


@contextlib.contextmanager
def acting(who):
    token = actor.set(who)
    try:
        yield
    finally:
        actor.reset(token)


@contextlib.contextmanager
def seeded(seed):
    """It also fixes the clock, and remembers the results of costly pure functions."""
    streams, generate = {}, PrivateKey.generate

    def urandom(count):
        if (who := actor.get()) not in streams:
            streams[who] = random.Random(f"{seed}/{who}")
        return streams[who].randbytes(count)

    def paillier_key(scheme):
        """The search for primes would take most of a run."""
        if (key := (seed, actor.get(), scheme)) not in _paillier_keys:
            with acting(key):
                _paillier_keys[key] = generate(scheme)
        return _paillier_keys[key]

    with (
        mock.patch("os.urandom", urandom),
        mock.patch("random._urandom", urandom),
        mock.patch("time.time", lambda: _NOW),
        mock.patch.multiple(PrivateKey, generate=paillier_key, **_PRIVATE),
        mock.patch.object(identity, "_is_signature", _is_signature),
        mock.patch.object(terms, "is_signed", _is_signed),
        mock.patch.multiple(PublicKey, **_PUBLIC),
        mock.patch.object(Ed25519PrivateKey, "generate", lambda: Ed25519PrivateKey.from_private_bytes(urandom(32))),
        mock.patch.object(X25519PrivateKey, "generate", lambda: X25519PrivateKey.from_private_bytes(urandom(32))),
    ):
        yield
