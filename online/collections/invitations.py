"""An invitation holds a secret key, and a ticket by which the issuing party assigns one row to that key.

Only the ticket is ever sent to the parties, so neither they nor an eavesdropper can use an invitation.
"""

import base64
import re
import time
from typing import Literal

from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey
from pydantic import Field

from triplemint.common.errors import InvalidInput
from triplemint.common.mpc.hashing import digest
from triplemint.common.party.format_version import refuse_newer, refuse_newer_json
from triplemint.online.collections.terms import MAX_ROWS, Key, Manifest, Signature, Signed, attributed

VERSION = 1
PREFIX = f"tminv{VERSION}_"
ANY_PREFIX = re.compile(r"\s*tminv([0-9]{1,9})_")
MAX_INVITATION_BYTES = 32_768


class InvitationInvalid(InvalidInput):
    code = "invitation_invalid"
    status = 403


class InvitationExpired(InvalidInput):
    code = "invitation_expired"
    status = 410


class InvitationUsed(InvalidInput):
    code = "invitation_used"
    status = 409


class Ticket(Signed):
    """The public half of an invitation, signed by its issuer."""

    collection: Key
    row: int = Field(strict=True, ge=0, lt=MAX_ROWS)
    expires: int = Field(strict=True, ge=0, lt=2**36, description="In seconds since 1970.")
    key: Key
    signature: Signature

    @property
    def statement(self) -> bytes:
        return _ticket_statement(self.collection, self.row, self.expires, self.key)

    def issued_under(self, manifest: Manifest) -> bool:
        return (
            self.collection == manifest.id
            and self.row < manifest.terms.max_rows
            and manifest.signed_by(manifest.terms.issuer(self.row), self.statement, self.signature)
        )

    def require_fresh(self) -> None:
        if time.time() >= self.expires:
            raise InvitationExpired("the invitation has expired.", hint=f"ask for a new one for row {self.row}.")


class Invitation(Signed):
    version: Literal[1] = 1
    fingerprint: Key
    charter: Manifest
    ticket: Ticket
    secret: Key = Field(repr=False)

    @classmethod
    def issue(cls, manifest: Manifest, row: int, expires: int, issuer: Ed25519PrivateKey) -> "Invitation":
        secret = Ed25519PrivateKey.generate()
        key = secret.public_key().public_bytes_raw()
        statement = attributed(_ticket_statement(manifest.id, row, expires, key), manifest.terms.issuer(row))
        ticket = Ticket(collection=manifest.id, row=row, expires=expires, key=key, signature=issuer.sign(statement))
        return cls(fingerprint=manifest.fingerprint, charter=manifest, ticket=ticket, secret=secret.private_bytes_raw())

    @classmethod
    def read(cls, text: str) -> "Invitation":
        """Parse and verify an invitation, ignoring line breaks. No error quotes the text, which is a secret."""
        hint = "copy the whole of it again, or ask for a new one."
        text = "".join(text[: 2 * MAX_INVITATION_BYTES].split())
        if start := ANY_PREFIX.match(text):
            refuse_newer("the invitation", int(start[1]), VERSION, InvitationInvalid)
        if not text.startswith(PREFIX):
            raise InvitationInvalid(f"this is not an invitation: one starts with {PREFIX}.", hint=hint)
        try:
            data = base64.urlsafe_b64decode(text.removeprefix(PREFIX) + "==")
            refuse_newer_json("the invitation", data, VERSION, InvitationInvalid)
            invitation = cls.model_validate_json(data)
        except ValueError:
            raise InvitationInvalid("the invitation is cut short or garbled.", hint=hint) from None
        if invitation.charter.fingerprint != invitation.fingerprint:
            raise InvitationInvalid("the parties' keys in the invitation do not match its fingerprint.", hint=hint)
        if not invitation.ticket.issued_under(invitation.charter):
            raise InvitationInvalid("the invitation was altered: its issuer's signature is invalid.", hint=hint)
        return invitation

    def text(self) -> str:
        return PREFIX + base64.urlsafe_b64encode(self.model_dump_json().encode()).decode().rstrip("=")


def _ticket_statement(collection: bytes, row: int, expires: int, key: bytes) -> bytes:
    return digest("collection-ticket", collection, row, expires, key)
