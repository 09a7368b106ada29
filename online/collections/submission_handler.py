"""Answers contributors' requests at one party. This needs neither the other parties nor the node.

It keeps three rules. The state behind each is written to disk before the signature that depends on it is sent.

1. An attempt is granted to one set of contributor keys, and only their row is endorsed for it. Privacy does not
   depend on this rule, since each mask is derived from the keys.
2. One row is endorsed for an attempt. So at most one row of an attempt has all n endorsements.
3. A receipt is given only for the latest row endorsed here, and after it nothing more is endorsed. So no row of a later
   attempt can have all n endorsements, and closing takes the latest that has. Any other row that closing has taken gets
   its receipt only once closing has succeeded.

No method awaits, so two requests never interleave.
"""

from collections.abc import Callable

from cryptography.hazmat.primitives.asymmetric.x25519 import X25519PublicKey

from triplemint.common.errors import Conflict, InvalidInput
from triplemint.common.party.folder import PartyFolder
from triplemint.online.collections import messages
from triplemint.online.collections.invitations import InvitationInvalid, InvitationUsed
from triplemint.online.collections.masks import derive_seed, expand_part, part_digest
from triplemint.online.collections.messages import SEALING, Answer, Request, Row, Step
from triplemint.online.collections.store import CollectionStore, Slot
from triplemint.online.collections.terms import ATTEMPTS, Manifest, attributed
from triplemint.online.signatures import is_signed

_CLIENT_HINT = "use `triplemint submit`."


class CollectionClosed(InvalidInput):
    code = "collection_closed"
    status = 410


class AttemptsExhausted(InvalidInput):
    code = "attempts_exhausted"
    status = 409


class SubmissionHandler:
    def __init__(self, folder: PartyFolder, store: CollectionStore) -> None:
        self._folder = folder
        self._store = store

    def answer(self, step: Step, request: Request) -> Answer:
        manifest, ticket = self._authenticate(step, request), request.caller.ticket
        slot = self._store.slot(manifest, ticket.row)
        state = self._store.records[manifest.name].state
        if (
            step == "receipt"
            and slot.row
            and slot.row.statement(manifest) == _parse_row(manifest, request).statement(manifest)
        ):
            if slot.endorsed_attempt > slot.row.attempt and state != "closed":
                raise CollectionClosed(
                    f'"{manifest.name}" is being closed, and a later try may still take the place of this one.',
                    hint="submit again once it is closed, to learn whether your value counts.",
                )
            return self._receipt(manifest, slot.row)
        if slot.row and step == "receipt":
            detail = f"row {ticket.row} holds the value of another try than this one."
            raise InvitationUsed(detail, hint="if that try was not yours, tell whoever invited you.")
        if slot.row:
            raise InvitationUsed(
                f"the invitation was used: row {ticket.row} already holds a value, which cannot be changed.",
                hint="if an earlier try of yours broke off, its value counts; otherwise tell whoever invited you.",
            )
        if state != "open":
            raise CollectionClosed(f'"{manifest.name}" takes no more values.', hint="ask whoever invited you.")
        # A row that was endorsed in time may still be completed.
        if step != "receipt":
            ticket.require_fresh()
        steps: dict[Step, Callable[[Manifest, Slot, Request], Answer]] = {
            "hello": self._next_attempt,
            "mask": self._release_seed,
            "row": self._endorse,
            "receipt": self._accept_row,
        }
        return steps[step](manifest, slot, request)

    def _authenticate(self, step: Step, request: Request) -> Manifest:
        """Verify the chain of signatures from the issuer to the invitation, the contributor's keys and the request."""
        keys = request.caller
        record = self._store.by_id(keys.ticket.collection)
        statement = messages.request_statement(step, keys, request.attempt, request.payload, request.signatures)
        if not (
            record
            and record.charter
            and keys.ticket.issued_under(record.charter)
            and is_signed(keys.ticket.key, keys.id, keys.signature)
            and is_signed(keys.signing_key, statement, request.signature)
        ):
            detail = "the invitation is forged, or its collection was deleted."
            raise InvitationInvalid(detail, hint="ask for a new one.")
        return record.charter

    def _next_attempt(self, manifest: Manifest, slot: Slot, request: Request) -> Answer:
        if slot.attempt == ATTEMPTS:
            raise AttemptsExhausted(
                f"all {ATTEMPTS} attempts at row {request.caller.ticket.row} have been started.",
                hint="ask for an invitation to another row.",
            )
        payload = bytes([slot.attempt + 1])
        return self._signed(messages.hello_statement(request.caller, payload), payload)

    def _release_seed(self, manifest: Manifest, slot: Slot, request: Request) -> Answer:
        keys, attempt = request.caller, request.attempt
        context = messages.seed_context(keys, attempt, self._folder.party)
        try:
            key = X25519PublicKey.from_public_bytes(keys.sealing_key)
            sealed = SEALING.encrypt(self._seed(manifest, request), key, context)
        except ValueError:
            raise InvalidInput("nothing can be encrypted to this sealing key.", hint=_CLIENT_HINT) from None
        if attempt > slot.attempt:
            slot = slot.model_copy(update={"attempt": attempt, "caller": keys.id})
            self._store.set_slot(manifest, keys.ticket.row, slot)
        _require_granted(slot, request)
        return self._signed(messages.seed_statement(keys, attempt, sealed), sealed)

    def _endorse(self, manifest: Manifest, slot: Slot, request: Request) -> Answer:
        _require_granted(slot, request)
        row, party = _parse_row(manifest, request), self._folder.party
        commitments = expand_part(manifest, self._seed(manifest, request)).commit().to_bytes()
        # Closing checks this party against the digest, so a false one would abort the closing and blame this party.
        if row.caller != request.caller.id or row.parts[party - 1] != part_digest(row.caller, party, commitments):
            raise InvalidInput("the row names another mask than the one that this party gave out.", hint=_CLIENT_HINT)
        statement = row.statement(manifest)
        if slot.endorsed_attempt < row.attempt:
            slot = slot.model_copy(update={"endorsed_attempt": row.attempt, "endorsed": statement})
            self._store.set_slot(manifest, row.row, slot)
        if slot.endorsed != statement:
            raise Conflict("another row was sent under this mask.", hint="start a new attempt.")
        return self._signed(statement)

    def _accept_row(self, manifest: Manifest, slot: Slot, request: Request) -> Answer:
        row = _parse_row(manifest, request)
        if not row.is_endorsed(manifest):
            raise InvalidInput("not every party has endorsed this row.", hint=_CLIENT_HINT)
        if slot.endorsed != row.statement(manifest):
            raise _overtaken()
        self._store.set_slot(manifest, row.row, slot.model_copy(update={"row": row}))
        return self._receipt(manifest, row)

    def _seed(self, manifest: Manifest, request: Request) -> bytes:
        return derive_seed(self._store.mask_key(manifest), request.caller.id, request.attempt)

    def _receipt(self, manifest: Manifest, row: Row) -> Answer:
        return self._signed(messages.receipt_statement(row.statement(manifest)))

    def _signed(self, statement: bytes, payload: bytes = b"") -> Answer:
        signature = self._folder.signing_key.sign(attributed(statement, self._folder.party))
        return Answer(payload=payload, signature=signature)


def _parse_row(manifest: Manifest, request: Request) -> Row:
    if not messages.is_valid_body(manifest, request.payload):
        detail = f"a row is {manifest.terms.width} elements of the field, and the digests of its mask."
        raise InvalidInput(detail, hint=_CLIENT_HINT)
    return Row.from_body(manifest, request.caller.ticket.row, request.attempt, request.payload, request.signatures)


def _require_granted(slot: Slot, request: Request) -> None:
    if (slot.attempt, slot.caller) != (request.attempt, request.caller.id):
        raise _overtaken()


def _overtaken() -> Conflict:
    return Conflict(
        "another try with this invitation has overtaken this one.",
        hint="try again; if that try was not yours, tell whoever invited you.",
    )
