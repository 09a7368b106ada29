"""What a contributor and a party say to each other. The contributor takes each step with all parties, in order.

    step      the request holds                the party answers with, and signs
    hello     nothing                          the row's first unused attempt
    mask      an attempt                       the seed of its part of the mask, encrypted to the caller
    row       the row's body                   an endorsement, of one row an attempt
    receipt   that, and all n endorsements     the receipt

Both ends sign everything, and seeds are encrypted end to end. So nothing rests on the connection.
"""

from functools import cached_property
from typing import Literal, Self

from cryptography.hazmat.primitives import hpke
from pydantic import Field

from triplemint.common.field import ELEMENT_BYTES, Vector
from triplemint.common.labels import DIGEST_BYTES, digest
from triplemint.common.stock import MAX_PARTIES
from triplemint.online.collections.invitations import Ticket
from triplemint.online.collections.terms import ATTEMPTS, Charter, Key, Signature, Signed

Step = Literal["hello", "mask", "row", "receipt"]

PATH = "/contribute/v1"
MAX_REQUEST_BYTES = 32_768
MAX_ANSWER_BYTES = 131_072
SIGNATURE_BYTES = 64
SEALING = hpke.Suite(hpke.KEM.X25519, hpke.KDF.HKDF_SHA256, hpke.AEAD.AES_256_GCM)


class Caller(Signed):
    """A contributor's own keys, made for one try. `signature` is by the invitation's key."""

    ticket: Ticket
    signing_key: Key
    sealing_key: Key
    signature: Signature

    @cached_property
    def id(self) -> bytes:
        return caller_id(self.ticket, self.signing_key, self.sealing_key)


class Request(Signed):
    version: Literal[2] = 2
    caller: Caller
    attempt: int = Field(strict=True, ge=0, le=ATTEMPTS)
    payload: bytes
    signatures: list[Signature] = Field(max_length=MAX_PARTIES, description="The parties', from the step before.")
    signature: Signature = Field(description="By the caller's signing key.")


class Answer(Signed):
    version: Literal[1] = 1
    payload: bytes = b""
    signature: Signature


class Row(Signed):
    """Masked bits, with every party's endorsement. An honest party endorses one row an attempt, so it is unique.

    The mask was derived for `caller`, and `parts` are the digests of each party's commitments to its part of it. A row
    that was stored in format 1 has neither: its mask is one of the stored randoms that the collection set aside.
    """

    row: int
    attempt: int
    masked: bytes
    caller: bytes = b""
    parts: list[Key] = Field([], max_length=MAX_PARTIES)
    endorsements: list[Signature] = Field([])

    def statement(self, charter: Charter) -> bytes:
        mask = (self.caller, *self.parts) if self.caller or self.parts else ()
        return digest("collection-row", charter.id, self.row, self.attempt, self.masked, *mask)

    def is_endorsed(self, charter: Charter) -> bool:
        return charter.signed_by_all(self.statement(charter), self.endorsements)

    def body(self, charter: Charter) -> bytes:
        """All but the row's numbers and endorsements. Zeros stand for a missing `caller` and `parts`."""
        return b"".join([self.masked, self.caller, *self.parts]).ljust(self.body_size(charter), b"\0")

    def to_bytes(self, charter: Charter) -> bytes:
        return self.body(charter) + b"".join(self.endorsements)

    @staticmethod
    def body_size(charter: Charter) -> int:
        return charter.terms.width * ELEMENT_BYTES + (1 + len(charter.members)) * DIGEST_BYTES

    @classmethod
    def size(cls, charter: Charter) -> int:
        return cls.body_size(charter) + len(charter.members) * SIGNATURE_BYTES

    @classmethod
    def from_body(cls, charter: Charter, row: int, attempt: int, body: bytes, endorsements: list[bytes]) -> Self:
        """`body` must have the right size."""
        cut = charter.terms.width * ELEMENT_BYTES
        caller, *parts = _pieces(body[cut:], DIGEST_BYTES) if any(body[cut:]) else [b""]
        return cls(row=row, attempt=attempt, masked=body[:cut], caller=caller, parts=parts, endorsements=endorsements)

    @classmethod
    def from_bytes(cls, charter: Charter, row: int, attempt: int, data: bytes) -> Self:
        cut = cls.body_size(charter)
        return cls.from_body(charter, row, attempt, data[:cut], _pieces(data[cut:], SIGNATURE_BYTES))


def _pieces(data: bytes, size: int) -> list[bytes]:
    return [data[start : start + size] for start in range(0, len(data), size)]


def is_body(charter: Charter, body: bytes) -> bool:
    try:
        Vector.from_bytes(body[: charter.terms.width * ELEMENT_BYTES])
    except ValueError:
        return False
    return len(body) == Row.body_size(charter)


def caller_id(ticket: Ticket, signing_key: bytes, sealing_key: bytes) -> bytes:
    return digest("collection-caller", ticket.statement, signing_key, sealing_key)


def request_statement(step: Step, caller: Caller, attempt: int, payload: bytes, signatures: list[bytes]) -> bytes:
    return digest("collection-request", step, caller.id, attempt, payload, *signatures)


def hello_statement(caller: Caller, payload: bytes) -> bytes:
    return digest("collection-hello", caller.id, payload)


def seed_context(caller: Caller, attempt: int, party: int) -> bytes:
    """Bound into the encryption, so that no party can pass another's seed off as its own."""
    return digest("collection-seed-sealing", caller.id, attempt, party)


def seed_statement(caller: Caller, attempt: int, sealed: bytes) -> bytes:
    return digest("collection-seed-answer", caller.id, attempt, sealed)


def receipt_statement(row_statement: bytes) -> bytes:
    return digest("collection-receipt", row_statement)
