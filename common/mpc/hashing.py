"""Domain separation. Every hash, key derivation and signature starts with a versioned label."""

import hashlib

DIGEST_BYTES = 32


def digest(label: str, *fields: bytes | str | int) -> bytes:
    """Return the SHA-256 of `triplemint/v1/<label>` and the fields, each prefixed with its length."""
    state = hashlib.sha256()
    for field in (f"triplemint/v1/{label}", *fields):
        data = field if isinstance(field, bytes) else str(field).encode()
        state.update(len(data).to_bytes(8, "big"))
        state.update(data)
    return state.digest()
