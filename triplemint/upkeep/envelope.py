"""A stream encrypted under a passphrase, in chunks, so that its size is not bounded by memory.

Format 1 is the line `triplemint backup 1`, 16 bytes of salt, and chunks. The key is scrypt(N = 2^17, r = 8, p = 1) of
the passphrase. Each chunk is 1 MiB under AES-256-GCM, but the last, which is shorter. The nonce is the chunk's number,
so none can be moved, and a stream without its short chunk was cut off.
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
_HEADING = _MAGIC + b"1\n"
_SALT_BYTES = 16
_TAG_BYTES = 16


def encrypt(plain: BinaryIO, passphrase: str) -> Iterator[bytes]:
    salt = os.urandom(_SALT_BYTES)
    cipher = _cipher(passphrase, salt)
    yield _HEADING + salt
    for number in itertools.count():
        chunk = plain.read(CHUNK_BYTES)
        yield cipher.encrypt(number.to_bytes(12, "big"), chunk, _HEADING)
        if len(chunk) < CHUNK_BYTES:
            return


def decrypt(sealed: BinaryIO, passphrase: str) -> Iterator[bytes]:
    """The whole is sound only if this runs to its end."""
    heading = sealed.read(len(_HEADING))
    if not heading.startswith(_MAGIC):
        raise InvalidInput("this is not a backup.", hint="give a file that `triplemint backup` wrote.")
    if heading != _HEADING:
        raise InvalidInput("this backup is from a newer triplemint.", hint="upgrade triplemint.")
    cipher = _cipher(passphrase, sealed.read(_SALT_BYTES))
    for number in itertools.count():
        try:
            chunk = cipher.decrypt(number.to_bytes(12, "big"), sealed.read(CHUNK_BYTES + _TAG_BYTES), _HEADING)
        except InvalidTag:
            cause = (
                "the backup is damaged or cut off" if number else "the passphrase is wrong, or the backup is damaged"
            )
            raise InvalidInput(f"{cause}.", hint="nothing was restored; try again, or with another copy.") from None
        yield chunk
        if len(chunk) < CHUNK_BYTES:
            return


def _cipher(passphrase: str, salt: bytes) -> AESGCM:
    secret = unicodedata.normalize("NFC", passphrase).encode(errors="surrogateescape")
    return AESGCM(Scrypt(salt, length=32, n=2**17, r=8, p=1).derive(secret))
