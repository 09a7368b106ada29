"""What a contributor and a party say to each other. The contributor takes each step with all parties, in order.

    step      the request holds                the party answers with, and signs
    hello     nothing                          the row's first unused attempt
    claim     an attempt                       a grant: that attempt's mask is for this caller's keys alone
    mask      all n grants                     its shares of the mask, encrypted to the caller
    row       the masked bits                  an endorsement, of one row an attempt
    receipt   those, and all n endorsements    the receipt

Both ends sign everything, and shares are encrypted end to end. So nothing rests on the connection.
"""

from functools import cached_property
from typing import Literal

from cryptography.hazmat.primitives import hpke
from pydantic import Field

from triplemint.common.field import ELEMENT_BYTES, Vector
from triplemint.common.labels import digest
from triplemint.common.stock import MAX_PARTIES
from triplemint.online.collections.invitations import Ticket
from triplemint.online.collections.terms import ATTEMPTS, Charter, Key, Signature, Signed

Step = Literal["hello", "claim", "mask", "row", "receipt"]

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
    version: Literal[1] = 1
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
    """Masked bits, with every party's endorsement. An honest party endorses one row an attempt, so it is unique."""

    row: int
    attempt: int
    masked: bytes
    endorsements: list[Signature]

    def statement(self, charter: Charter) -> bytes:
        return digest("collection-row", charter.id, self.row, self.attempt, self.masked)

    def is_endorsed(self, charter: Charter) -> bool:
        return charter.signed_by_all(self.statement(charter), self.endorsements)

    def to_bytes(self) -> bytes:
        return self.masked + b"".join(self.endorsements)

    @staticmethod
    def size(charter: Charter) -> int:
        return charter.terms.width * ELEMENT_BYTES + len(charter.members) * SIGNATURE_BYTES

    @classmethod
    def from_bytes(cls, charter: Charter, row: int, attempt: int, data: bytes) -> "Row":
        cut = charter.terms.width * ELEMENT_BYTES
        endorsements = [data[start : start + SIGNATURE_BYTES] for start in range(cut, len(data), SIGNATURE_BYTES)]
        return cls(row=row, attempt=attempt, masked=data[:cut], endorsements=endorsements)


def is_row(charter: Charter, masked: bytes) -> bool:
    try:
        return len(Vector.from_bytes(masked)) == charter.terms.width
    except ValueError:
        return False


def caller_id(ticket: Ticket, signing_key: bytes, sealing_key: bytes) -> bytes:
    return digest("collection-caller", ticket.statement, signing_key, sealing_key)


def request_statement(step: Step, caller: Caller, attempt: int, payload: bytes, signatures: list[bytes]) -> bytes:
    return digest("collection-request", step, caller.id, attempt, payload, *signatures)


def hello_statement(caller: Caller, payload: bytes) -> bytes:
    return digest("collection-hello", caller.id, payload)


def grant_statement(caller: Caller, attempt: int, mask: bytes) -> bytes:
    """`mask` is a digest of the mask's commitments, where the protocol has them."""
    return digest("collection-grant", caller.id, attempt, mask)


def shares_context(caller: Caller, attempt: int, party: int) -> bytes:
    """Bound into the encryption, so that no party can pass another's shares off as its own."""
    return digest("collection-sealing", caller.id, attempt, party)


def shares_statement(caller: Caller, attempt: int, sealed: bytes) -> bytes:
    return digest("collection-shares", caller.id, attempt, sealed)


def receipt_statement(row_statement: bytes) -> bytes:
    return digest("collection-receipt", row_statement)
