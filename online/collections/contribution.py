"""A contributor's side of the steps in `messages`, over any way of reaching the parties."""

import contextlib
from collections.abc import Callable, Mapping
from typing import Literal

from cryptography.exceptions import InvalidTag
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey
from cryptography.hazmat.primitives.asymmetric.x25519 import X25519PrivateKey
from pydantic import Field

from triplemint.common.errors import CheckFailed
from triplemint.common.field import Vector
from triplemint.online.collections import messages
from triplemint.online.collections.invitations import Invitation
from triplemint.online.collections.masks import open_mask
from triplemint.online.collections.messages import SEALING, Answer, Caller, Request, Row, Step
from triplemint.online.collections.terms import ATTEMPTS, Charter, Key, Signature, Signed

# Sends one request to every party, and returns all their answers.
Ask = Callable[[Step, Request], Mapping[int, Answer]]


class Receipt(Signed):
    """Every party's word that closing will include this row. It tells nothing of the value."""

    version: Literal[1] = 1
    fingerprint: Key
    charter: Charter
    row: int
    attempt: int
    masked: bytes
    signatures: list[Signature]
    liars: list[int] = Field([], description="dgkn: parties whose false shares were corrected. Nobody signs this.")

    def verify(self) -> None:
        """That the cluster with this receipt's fingerprint signed it."""
        row = Row(row=self.row, attempt=self.attempt, masked=self.masked, endorsements=[])
        statement = messages.receipt_statement(row.statement(self.charter))
        if self.fingerprint != self.charter.fingerprint or not self.charter.signed_by_all(statement, self.signatures):
            raise CheckFailed("the receipt is not signed by all parties of its cluster.", check="signature")


class Contribution:
    """One try. Its keys live in memory only, so once it is over nobody can ask for its mask again."""

    def __init__(self, invitation: Invitation, ask: Ask) -> None:
        self.charter = invitation.charter
        self.liars: list[int] = []
        self._ask = ask
        self._signing, self._sealing = Ed25519PrivateKey.generate(), X25519PrivateKey.generate()
        signing, sealing = (key.public_key().public_bytes_raw() for key in (self._signing, self._sealing))
        vouching = Ed25519PrivateKey.from_private_bytes(invitation.secret)
        signature = vouching.sign(messages.caller_id(invitation.ticket, signing, sealing))
        self.caller = Caller(ticket=invitation.ticket, signing_key=signing, sealing_key=sealing, signature=signature)

    def send(self, bits: Vector) -> Row:
        """Every step but the last. Only `complete` makes sure that the row counts, but a cheater can make it count."""
        attempt = self.greet()
        return self.endorse(attempt, bits - self.fetch_mask(attempt, *self.claim(attempt)))

    def greet(self) -> int:
        """The first attempt that is unused everywhere. None is spent unless all parties are there."""
        answers = self._ask("hello", self.request("hello"))
        for party, answer in answers.items():
            self.charter.verify(party, messages.hello_statement(self.caller, answer.payload), answer.signature)
            if len(answer.payload) != 1 or not 1 <= answer.payload[0] <= ATTEMPTS:
                raise CheckFailed(f"party {party} named an attempt that does not exist.", party=party, check="decoding")
        return max(answer.payload[0] for answer in answers.values())

    def claim(self, attempt: int) -> tuple[bytes, list[bytes]]:
        """The mask's digest, and every party's grant of it."""
        answers = self._ask("claim", self.request("claim", attempt))
        for party, answer in answers.items():
            self.charter.verify(party, messages.grant_statement(self.caller, attempt, answer.payload), answer.signature)
        if len({answer.payload for answer in answers.values()}) > 1:
            hint = "your value was not sent; tell whoever invited you."
            raise CheckFailed("the parties signed for different masks.", hint=hint, check="mask")
        return answers[1].payload, self._signatures(answers)

    def fetch_mask(self, attempt: int, agreed: bytes, grants: list[bytes]) -> Vector:
        items = {}
        for party, answer in self._ask("mask", self.request("mask", attempt, signatures=grants)).items():
            # Anyone can encrypt to the caller, so only the signature shows whose shares these are.
            statement = messages.shares_statement(self.caller, attempt, answer.payload)
            if self.charter.signed_by(party, statement, answer.signature):
                with contextlib.suppress(InvalidTag, ValueError):
                    context = messages.shares_context(self.caller, attempt, party)
                    items[party] = SEALING.decrypt(answer.payload, self._sealing, context)
        mask, self.liars = open_mask(self.charter, agreed, items)
        return mask

    def endorse(self, attempt: int, masked: Vector) -> Row:
        row = Row(row=self.caller.ticket.row, attempt=attempt, masked=masked.to_bytes(), endorsements=[])
        answers = self._ask("row", self.request("row", attempt, row.masked))
        for party, answer in answers.items():
            self.charter.verify(party, row.statement(self.charter), answer.signature)
        return row.model_copy(update={"endorsements": self._signatures(answers)})

    def complete(self, row: Row) -> Receipt:
        """`row` may be an earlier try's."""
        charter = self.charter
        answers = self._ask("receipt", self.request("receipt", row.attempt, row.masked, row.endorsements))
        for party, answer in answers.items():
            charter.verify(party, messages.receipt_statement(row.statement(charter)), answer.signature)
        return Receipt(
            fingerprint=charter.fingerprint,
            charter=charter,
            row=row.row,
            attempt=row.attempt,
            masked=row.masked,
            signatures=self._signatures(answers),
            liars=self.liars,
        )

    def request(
        self, step: Step, attempt: int = 0, payload: bytes = b"", signatures: list[bytes] | None = None
    ) -> Request:
        signatures = signatures or []
        signature = self._signing.sign(messages.request_statement(step, self.caller, attempt, payload, signatures))
        return Request(caller=self.caller, attempt=attempt, payload=payload, signatures=signatures, signature=signature)

    def _signatures(self, answers: Mapping[int, Answer]) -> list[bytes]:
        return [answers[party].signature for party in self.charter.parties]
