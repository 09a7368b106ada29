"""The messages between a contributor and a party. The contributor takes each step with all parties, in order.

    step      the request holds                the party answers with, and signs
    hello     nothing                          the row's first unused attempt
    mask      an attempt                       the seed of its part of the mask, encrypted to the contributor
    row       the row's body                   an endorsement, of one row per attempt
    receipt   that, and all n endorsements     the receipt

Both ends sign everything, and seeds are encrypted end to end. So the connection need not be secure.
"""

from functools import cached_property
from typing import Literal, Self

from cryptography.hazmat.primitives import hpke
from pydantic import Field

from triplemint.common.algebra.field import ELEMENT_BYTES, Vector
from triplemint.common.mpc.hashing import DIGEST_BYTES, digest
from triplemint.common.stock import MAX_PARTIES
from triplemint.online.collections.invitations import Ticket
from triplemint.online.collections.terms import ATTEMPTS, Key, Manifest, Signature, Signed
from triplemint.online.signatures import SIGNATURE_BYTES

Step = Literal["hello", "mask", "row", "receipt"]

PATH = "/contribute/v1"
MAX_REQUEST_BYTES = 32_768
MAX_ANSWER_BYTES = 131_072
SEALING = hpke.Suite(hpke.KEM.X25519, hpke.KDF.HKDF_SHA256, hpke.AEAD.AES_256_GCM)


class ContributorKeys(Signed):
    """The public keys that a contributor generates for one attempt. `signature` is by the invitation's key.

    Fields called `caller` hold these keys, or their `id`.
    """

    ticket: Ticket
    signing_key: Key
    sealing_key: Key
    signature: Signature

    @cached_property
    def id(self) -> bytes:
        return keys_id(self.ticket, self.signing_key, self.sealing_key)


class Request(Signed):
    version: Literal[2] = 2
    caller: ContributorKeys
    attempt: int = Field(strict=True, ge=0, le=ATTEMPTS)
    payload: bytes
    signatures: list[Signature] = Field(max_length=MAX_PARTIES, description="The parties', from the step before.")
    signature: Signature = Field(description="By the signing key in `caller`.")


class Answer(Signed):
    version: Literal[1] = 1
    payload: bytes = b""
    signature: Signature


class Row(Signed):
    """A contributor's masked bits with every party's endorsement. An honest party endorses one row per attempt.

    `caller` is the id of the keys for which the mask was derived. `parts` are the digests of each party's commitments
    to its part of the mask. A row from store format 1 has neither: its mask is one of the preprocessed randoms that the
    collection set aside.
    """

    row: int
    attempt: int
    masked: bytes
    caller: bytes = b""
    parts: list[Key] = Field([], max_length=MAX_PARTIES)
    endorsements: list[Signature] = Field([])

    def statement(self, manifest: Manifest) -> bytes:
        """Return the digest that a party signs to endorse the row."""
        mask = (self.caller, *self.parts) if self.caller or self.parts else ()
        return digest("collection-row", manifest.id, self.row, self.attempt, self.masked, *mask)

    def is_endorsed(self, manifest: Manifest) -> bool:
        return manifest.signed_by_all(self.statement(manifest), self.endorsements)

    def body(self, manifest: Manifest) -> bytes:
        """Serialise all but the row's numbers and endorsements. Zeros stand for a missing `caller` and `parts`."""
        return b"".join([self.masked, self.caller, *self.parts]).ljust(self.body_size(manifest), b"\0")

    def to_bytes(self, manifest: Manifest) -> bytes:
        return self.body(manifest) + b"".join(self.endorsements)

    @staticmethod
    def body_size(manifest: Manifest) -> int:
        return manifest.terms.width * ELEMENT_BYTES + (1 + len(manifest.members)) * DIGEST_BYTES

    @classmethod
    def size(cls, manifest: Manifest) -> int:
        return cls.body_size(manifest) + len(manifest.members) * SIGNATURE_BYTES

    @classmethod
    def from_body(cls, manifest: Manifest, row: int, attempt: int, body: bytes, endorsements: list[bytes]) -> Self:
        """Parse a row's body. The caller must ensure that it has the right size."""
        cut = manifest.terms.width * ELEMENT_BYTES
        caller, *parts = _pieces(body[cut:], DIGEST_BYTES) if any(body[cut:]) else [b""]
        return cls(row=row, attempt=attempt, masked=body[:cut], caller=caller, parts=parts, endorsements=endorsements)

    @classmethod
    def from_bytes(cls, manifest: Manifest, row: int, attempt: int, data: bytes) -> Self:
        cut = cls.body_size(manifest)
        return cls.from_body(manifest, row, attempt, data[:cut], _pieces(data[cut:], SIGNATURE_BYTES))


def _pieces(data: bytes, size: int) -> list[bytes]:
    return [data[start : start + size] for start in range(0, len(data), size)]


def is_valid_body(manifest: Manifest, body: bytes) -> bool:
    try:
        Vector.from_bytes(body[: manifest.terms.width * ELEMENT_BYTES])
    except ValueError:
        return False
    return len(body) == Row.body_size(manifest)


def keys_id(ticket: Ticket, signing_key: bytes, sealing_key: bytes) -> bytes:
    return digest("collection-caller", ticket.statement, signing_key, sealing_key)


def request_statement(
    step: Step, keys: ContributorKeys, attempt: int, payload: bytes, signatures: list[bytes]
) -> bytes:
    return digest("collection-request", step, keys.id, attempt, payload, *signatures)


def hello_statement(keys: ContributorKeys, payload: bytes) -> bytes:
    return digest("collection-hello", keys.id, payload)


def seed_context(keys: ContributorKeys, attempt: int, party: int) -> bytes:
    """Return the context bound into a seed's encryption, so that no party can pass off another's seed as its own."""
    return digest("collection-seed-sealing", keys.id, attempt, party)


def seed_statement(keys: ContributorKeys, attempt: int, sealed: bytes) -> bytes:
    return digest("collection-seed-answer", keys.id, attempt, sealed)


def receipt_statement(row_statement: bytes) -> bytes:
    return digest("collection-receipt", row_statement)
