"""The contributor's side of the steps in `messages`, independent of the transport."""

from collections.abc import Callable, Mapping
from typing import Literal

from cryptography.exceptions import InvalidTag
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey
from cryptography.hazmat.primitives.asymmetric.x25519 import X25519PrivateKey
from pydantic import Field

from triplemint.common.algebra.field import Vector, total
from triplemint.common.errors import CheckFailed
from triplemint.online.collections import messages
from triplemint.online.collections.invitations import Invitation
from triplemint.online.collections.masks import SEED_BYTES, expand_part, part_digest
from triplemint.online.collections.messages import SEALING, Answer, ContributorKeys, Request, Row, Step
from triplemint.online.collections.terms import ATTEMPTS, Key, Manifest, Signature, Signed

# Sends one request to every party, and returns all their answers.
Ask = Callable[[Step, Request], Mapping[int, Answer]]


class Receipt(Signed):
    """Every party's signed promise that closing will include this row. It reveals nothing about the value."""

    version: Literal[1, 2] = 2
    fingerprint: Key
    charter: Manifest
    row: int
    attempt: int
    masked: bytes
    caller: bytes = b""
    parts: list[Key] = Field([])
    signatures: list[Signature]
    liars: list[int] = Field([], description="Only in version 1: parties whose false shares were corrected.")

    def verify(self) -> None:
        """Raise `CheckFailed` unless all parties of the cluster with this receipt's fingerprint signed it."""
        row = Row(row=self.row, attempt=self.attempt, masked=self.masked, caller=self.caller, parts=self.parts)
        statement = messages.receipt_statement(row.statement(self.charter))
        if self.fingerprint != self.charter.fingerprint or not self.charter.signed_by_all(statement, self.signatures):
            raise CheckFailed("the receipt is not signed by all parties of its cluster.", check="signature")


class Contribution:
    """One attempt to contribute. Its keys live only in memory, so afterwards nobody can request its mask again."""

    def __init__(self, invitation: Invitation, ask: Ask) -> None:
        self.manifest = invitation.charter
        self._ask = ask
        self._signing, self._sealing = Ed25519PrivateKey.generate(), X25519PrivateKey.generate()
        signing, sealing = (key.public_key().public_bytes_raw() for key in (self._signing, self._sealing))
        invitation_key = Ed25519PrivateKey.from_private_bytes(invitation.secret)
        signature = invitation_key.sign(messages.keys_id(invitation.ticket, signing, sealing))
        self.keys = ContributorKeys(
            ticket=invitation.ticket, signing_key=signing, sealing_key=sealing, signature=signature
        )

    def send(self, bits: Vector) -> Row:
        """Take every step but the last.

        Only `complete` ensures that the row counts, though a cheater can make it count.
        """
        attempt = self.choose_attempt()
        mask, parts = self.fetch_mask(attempt)
        return self.endorse(attempt, bits - mask, parts)

    def choose_attempt(self) -> int:
        """Return the first attempt that is unused at every party. None is spent unless all parties answer."""
        answers = self._ask("hello", self.request("hello"))
        for party, answer in answers.items():
            self.manifest.verify(party, messages.hello_statement(self.keys, answer.payload), answer.signature)
            if len(answer.payload) != 1 or not 1 <= answer.payload[0] <= ATTEMPTS:
                raise CheckFailed(f"party {party} named an attempt that does not exist.", party=party, check="decoding")
        return max(answer.payload[0] for answer in answers.values())

    def fetch_mask(self, attempt: int) -> tuple[Vector, list[bytes]]:
        """Return the mask, and the digest of each party's commitments to its part, which binds it to its seed."""
        answers = self._ask("mask", self.request("mask", attempt))
        parts = {j: expand_part(self.manifest, self._read_seed(j, attempt, answers[j])) for j in self.manifest.parties}
        digests = [part_digest(self.keys.id, party, part.commit().to_bytes()) for party, part in parts.items()]
        return total(part.values for part in parts.values()), digests

    def _read_seed(self, party: int, attempt: int, answer: Answer) -> bytes:
        # Anyone can encrypt to the contributor's key, so only the signature shows whose seed this is.
        self.manifest.verify(party, messages.seed_statement(self.keys, attempt, answer.payload), answer.signature)
        try:
            seed = SEALING.decrypt(answer.payload, self._sealing, messages.seed_context(self.keys, attempt, party))
        except (InvalidTag, ValueError):
            seed = b""
        if len(seed) != SEED_BYTES:
            hint = "your value was not sent; tell whoever invited you."
            raise CheckFailed(f"party {party}'s part of the mask cannot be read.", hint=hint, party=party, check="mask")
        return seed

    def endorse(self, attempt: int, masked: Vector, parts: list[bytes]) -> Row:
        keys = self.keys
        row = Row(row=keys.ticket.row, attempt=attempt, masked=masked.to_bytes(), caller=keys.id, parts=parts)
        answers = self._ask("row", self.request("row", attempt, row.body(self.manifest)))
        for party, answer in answers.items():
            self.manifest.verify(party, row.statement(self.manifest), answer.signature)
        return row.model_copy(update={"endorsements": self._signatures(answers)})

    def complete(self, row: Row) -> Receipt:
        """Get the receipt for an endorsed row, which may be from an earlier attempt."""
        manifest = self.manifest
        answers = self._ask("receipt", self.request("receipt", row.attempt, row.body(manifest), row.endorsements))
        for party, answer in answers.items():
            manifest.verify(party, messages.receipt_statement(row.statement(manifest)), answer.signature)
        return Receipt(
            fingerprint=manifest.fingerprint,
            charter=manifest,
            row=row.row,
            attempt=row.attempt,
            masked=row.masked,
            caller=row.caller,
            parts=row.parts,
            signatures=self._signatures(answers),
        )

    def request(
        self, step: Step, attempt: int = 0, payload: bytes = b"", signatures: list[bytes] | None = None
    ) -> Request:
        signatures = signatures or []
        signature = self._signing.sign(messages.request_statement(step, self.keys, attempt, payload, signatures))
        return Request(caller=self.keys, attempt=attempt, payload=payload, signatures=signatures, signature=signature)

    def _signatures(self, answers: Mapping[int, Answer]) -> list[bytes]:
        return [answers[party].signature for party in self.manifest.parties]
