"""One party's answers to contributors. It needs neither the other parties nor its node.

Three rules, each written to disk before the signature that rests on it is given:

1. An attempt is granted to one caller, and only that caller's row is endorsed for it. Privacy does not rest on this
   rule, since each caller's mask is derived from its own keys.
2. One row is endorsed for an attempt. So at most one row of an attempt has all n endorsements.
3. A receipt is given only for the latest row endorsed here, and after it nothing more is endorsed. So no row of a later
   attempt can have all n endorsements, and closing takes the latest that has. Any other row that closing has taken gets
   its receipt only once closing has succeeded.

No method waits, so two requests never interleave.
"""

from collections.abc import Callable

from cryptography.hazmat.primitives.asymmetric.x25519 import X25519PublicKey

from triplemint.common.errors import Conflict, InvalidInput
from triplemint.common.folder import PartyFolder
from triplemint.online.collections import messages
from triplemint.online.collections.invitations import InvitationInvalid, InvitationUsed
from triplemint.online.collections.masks import derive_seed, expand_part, part_digest
from triplemint.online.collections.messages import SEALING, Answer, Request, Row, Step
from triplemint.online.collections.store import Slot, Store
from triplemint.online.collections.terms import ATTEMPTS, Charter, attributed, holds

_CLIENT_HINT = "use `triplemint submit`."


class CollectionClosed(InvalidInput):
    code = "collection_closed"
    status = 410


class AttemptsExhausted(InvalidInput):
    code = "attempts_exhausted"
    status = 409


class Desk:
    def __init__(self, folder: PartyFolder, store: Store) -> None:
        self._folder = folder
        self._store = store

    def answer(self, step: Step, request: Request) -> Answer:
        charter, ticket = self._admit(step, request), request.caller.ticket
        slot = self._store.slot(charter, ticket.row)
        state = self._store.records[charter.name].state
        if step == "receipt" and slot.row and slot.row.statement(charter) == _row(charter, request).statement(charter):
            if slot.endorsed_attempt > slot.row.attempt and state != "closed":
                raise CollectionClosed(
                    f'"{charter.name}" is being closed, and a later try may still take the place of this one.',
                    hint="submit again once it is closed, to learn whether your value counts.",
                )
            return self._receipt(charter, slot.row)
        if slot.row and step == "receipt":
            detail = f"row {ticket.row} holds the value of another try than this one."
            raise InvitationUsed(detail, hint="if that try was not yours, tell whoever invited you.")
        if slot.row:
            raise InvitationUsed(
                f"the invitation was used: row {ticket.row} already holds a value, which cannot be changed.",
                hint="if an earlier try of yours broke off, its value counts; otherwise tell whoever invited you.",
            )
        if state != "open":
            raise CollectionClosed(f'"{charter.name}" takes no more values.', hint="ask whoever invited you.")
        # A row that was endorsed in time may still be completed.
        if step != "receipt":
            ticket.require_fresh()
        steps: dict[Step, Callable[[Charter, Slot, Request], Answer]] = {
            "hello": self._greet,
            "mask": self._release,
            "row": self._endorse,
            "receipt": self._accept,
        }
        return steps[step](charter, slot, request)

    def _admit(self, step: Step, request: Request) -> Charter:
        """The issuer vouches for the invitation's key, that for the caller's keys, and those for the request."""
        caller = request.caller
        record = self._store.by_id(caller.ticket.collection)
        statement = messages.request_statement(step, caller, request.attempt, request.payload, request.signatures)
        if not (
            record
            and record.charter
            and caller.ticket.issued_under(record.charter)
            and holds(caller.ticket.key, caller.id, caller.signature)
            and holds(caller.signing_key, statement, request.signature)
        ):
            detail = "the invitation is forged, or its collection was deleted."
            raise InvitationInvalid(detail, hint="ask for a new one.")
        return record.charter

    def _greet(self, charter: Charter, slot: Slot, request: Request) -> Answer:
        if slot.attempt == ATTEMPTS:
            raise AttemptsExhausted(
                f"all {ATTEMPTS} attempts at row {request.caller.ticket.row} have been started.",
                hint="ask for an invitation to another row.",
            )
        payload = bytes([slot.attempt + 1])
        return self._signed(messages.hello_statement(request.caller, payload), payload)

    def _release(self, charter: Charter, slot: Slot, request: Request) -> Answer:
        caller, attempt = request.caller, request.attempt
        context = messages.seed_context(caller, attempt, self._folder.party)
        try:
            key = X25519PublicKey.from_public_bytes(caller.sealing_key)
            sealed = SEALING.encrypt(self._seed(charter, request), key, context)
        except ValueError:
            raise InvalidInput("nothing can be encrypted to this sealing key.", hint=_CLIENT_HINT) from None
        if attempt > slot.attempt:
            slot = slot.model_copy(update={"attempt": attempt, "caller": caller.id})
            self._store.set_slot(charter, caller.ticket.row, slot)
        _require_granted(slot, request)
        return self._signed(messages.seed_statement(caller, attempt, sealed), sealed)

    def _endorse(self, charter: Charter, slot: Slot, request: Request) -> Answer:
        _require_granted(slot, request)
        row, party = _row(charter, request), self._folder.party
        commitments = expand_part(charter, self._seed(charter, request)).commit().to_bytes()
        # Closing holds this party to the digest, so a false one would stop the closing and blame this party.
        if row.caller != request.caller.id or row.parts[party - 1] != part_digest(row.caller, party, commitments):
            raise InvalidInput("the row names another mask than this party gave to its caller.", hint=_CLIENT_HINT)
        statement = row.statement(charter)
        if slot.endorsed_attempt < row.attempt:
            slot = slot.model_copy(update={"endorsed_attempt": row.attempt, "endorsed": statement})
            self._store.set_slot(charter, row.row, slot)
        if slot.endorsed != statement:
            raise Conflict("another row was sent under this mask.", hint="start a new attempt.")
        return self._signed(statement)

    def _accept(self, charter: Charter, slot: Slot, request: Request) -> Answer:
        row = _row(charter, request)
        if not row.is_endorsed(charter):
            raise InvalidInput("not every party has endorsed this row.", hint=_CLIENT_HINT)
        if slot.endorsed != row.statement(charter):
            raise _overtaken()
        self._store.set_slot(charter, row.row, slot.model_copy(update={"row": row}))
        return self._receipt(charter, row)

    def _seed(self, charter: Charter, request: Request) -> bytes:
        return derive_seed(self._store.mask_key(charter), request.caller.id, request.attempt)

    def _receipt(self, charter: Charter, row: Row) -> Answer:
        return self._signed(messages.receipt_statement(row.statement(charter)))

    def _signed(self, statement: bytes, payload: bytes = b"") -> Answer:
        signature = self._folder.signing_key.sign(attributed(statement, self._folder.party))
        return Answer(payload=payload, signature=signature)


def _row(charter: Charter, request: Request) -> Row:
    if not messages.is_body(charter, request.payload):
        detail = f"a row is {charter.terms.width} elements of the field, and the digests of its mask."
        raise InvalidInput(detail, hint=_CLIENT_HINT)
    return Row.from_body(charter, request.caller.ticket.row, request.attempt, request.payload, request.signatures)


def _require_granted(slot: Slot, request: Request) -> None:
    if (slot.attempt, slot.caller) != (request.attempt, request.caller.id):
        raise _overtaken()


def _overtaken() -> Conflict:
    return Conflict(
        "another try with this invitation has overtaken this one.",
        hint="try again; if that try was not yours, tell whoever invited you.",
    )
