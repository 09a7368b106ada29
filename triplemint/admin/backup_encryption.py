"""Encrypts a stream under a passphrase. It works in chunks, so that the stream need not fit in memory.

Format 1 is the line `triplemint backup 1`, 16 bytes of salt, and the chunks. The key is scrypt(N = 2^17, r = 8, p = 1)
of the passphrase. Each chunk is 1 MiB under AES-256-GCM, except the last, which is shorter. The nonce is the chunk's
index, so reordering is detected. Truncation is detected because the short chunk is missing.
"""

import itertools
import os
import unicodedata
from collections.abc import Iterator
from typing import BinaryIO

from cryptography.exceptions import InvalidTag
from cryptography.hazmat.primitives.ciphers.aead import AESGCM
from cryptography.hazmat.primitives.kdf.scrypt import Scrypt

from triplemint.common.errors import InvalidInput

CHUNK_BYTES = 1 << 20

_MAGIC = b"triplemint backup "
_HEADER = _MAGIC + b"1\n"
_SALT_BYTES = 16
_TAG_BYTES = 16


def encrypt(plaintext: BinaryIO, passphrase: str) -> Iterator[bytes]:
    salt = os.urandom(_SALT_BYTES)
    cipher = _cipher(passphrase, salt)
    yield _HEADER + salt
    for index in itertools.count():
        chunk = plaintext.read(CHUNK_BYTES)
        yield cipher.encrypt(index.to_bytes(12, "big"), chunk, _HEADER)
        if len(chunk) < CHUNK_BYTES:
            return


def decrypt(ciphertext: BinaryIO, passphrase: str) -> Iterator[bytes]:
    """Yield the plaintext in chunks. The caller must read to the end before using any, to detect truncation."""
    header = ciphertext.read(len(_HEADER))
    if not header.startswith(_MAGIC):
        raise InvalidInput("this is not a backup.", hint="give a file that `triplemint backup` wrote.")
    if header != _HEADER:
        raise InvalidInput("this backup is from a newer triplemint.", hint="upgrade triplemint.")
    cipher = _cipher(passphrase, ciphertext.read(_SALT_BYTES))
    for index in itertools.count():
        try:
            chunk = cipher.decrypt(index.to_bytes(12, "big"), ciphertext.read(CHUNK_BYTES + _TAG_BYTES), _HEADER)
        except InvalidTag:
            cause = "the backup is damaged or cut off" if index else "the passphrase is wrong, or the backup is damaged"
            raise InvalidInput(f"{cause}.", hint="nothing was restored; try again, or with another copy.") from None
        yield chunk
        if len(chunk) < CHUNK_BYTES:
            return


def _cipher(passphrase: str, salt: bytes) -> AESGCM:
    secret = unicodedata.normalize("NFC", passphrase).encode(errors="surrogateescape")
    return AESGCM(Scrypt(salt, length=32, n=2**17, r=8, p=1).derive(secret))
