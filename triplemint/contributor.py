"""Sending a value to a collection, with nothing but an invitation."""

import contextlib
import os
import ssl
import threading
import time
from concurrent.futures import ThreadPoolExecutor, as_completed
from http import HTTPStatus
from pathlib import Path
from typing import Literal

import httpx
from pydantic import ValidationError

from triplemint.common.errors import Conflict, ErrorInfo, InvalidInput, PeerUnreachable, TriplemintError, from_info
from triplemint.common.field import Vector
from triplemint.common.folder import write_private
from triplemint.common.formats import refuse_newer_json
from triplemint.common.identity import read_fingerprint
from triplemint.common.labels import digest
from triplemint.common.settings import is_loopback
from triplemint.common.stock import MAX_TIMEOUT
from triplemint.online.collections.contribution import Contribution, Receipt
from triplemint.online.collections.invitations import (
    ANY_PREFIX,
    MAX_INVITATION_BYTES,
    PREFIX,
    Invitation,
    InvitationInvalid,
    InvitationUsed,
)
from triplemint.online.collections.messages import MAX_ANSWER_BYTES, PATH, Answer, Request, Row, Step
from triplemint.online.collections.terms import Charter, FingerprintRequired, Key, Signed
from triplemint.online.compiler.inputs import Input, encode_input
from triplemint.online.elements import InvalidElement, read_array
from triplemint.proxies import party_client, proxy_variable

DEFAULT_PATIENCE = 30.0
_FIRST_PAUSE, _LONGEST_PAUSE = 0.05, 1.0
_MAX_RECEIPT_BYTES = 1 << 20


class _Unfinished(Signed):
    """A row that may have reached some parties. `value` recognises the value, given the invitation's secret."""

    version: Literal[1, 2] = 2
    collection: Key
    unfinished: Row
    value: Key


# For callers that name no receipt file, by ticket.
_unfinished: dict[bytes, _Unfinished] = {}


def submit(
    invitation: str | os.PathLike[str] | Invitation,
    value: object,
    *,
    receipt: str | os.PathLike[str] | None = None,
    fingerprint: str | None = None,
    trust_invitation: bool = False,
    timeout: float = DEFAULT_PATIENCE,
) -> Receipt:
    """Send one value, which no party learns. `invitation` is its text, or a file that holds it.

    After a failure, call it again. With a `receipt` file, another process can also finish the try. `fingerprint` is the
    cluster's, from a source other than the invitation. It is required unless all parties are on loopback, or
    `trust_invitation` is true. `timeout` is how long each step waits for a party.
    """
    invited = invitation if isinstance(invitation, Invitation) else read_invitation(invitation)
    charter, ticket = invited.charter, invited.ticket
    require_trusted(charter, fingerprint, trust_invitation=trust_invitation)
    if not 0 < timeout <= MAX_TIMEOUT:
        raise InvalidInput("the timeout is out of range.", hint=f"give up to {MAX_TIMEOUT:,} seconds, and above 0.")
    bits, path = _encode(charter, value), None if receipt is None else Path(receipt)
    mark = digest("collection-value", invited.secret, bits.to_bytes())
    earlier = _earlier_try(invited, path) if path else _unfinished.get(ticket.statement)
    if earlier and earlier.value != mark:
        raise Conflict(
            "an earlier try sent another value, or used another invitation, and its value may already count.",
            hint="repeat that try, to get its receipt.",
        )

    with contextlib.closing(_Parties(charter, timeout)) as parties:
        contribution = Contribution(invited, parties.ask)
        if earlier is None:
            earlier = _Unfinished(collection=charter.id, unfinished=contribution.send(bits), value=mark)
            if path:
                write_private(_private(path), earlier.model_dump_json())
            else:
                _unfinished[ticket.statement] = earlier
        try:
            result = contribution.complete(earlier.unfinished)
        except Conflict:
            # A later try has overtaken this row, so the next call must start afresh.
            _unfinished.pop(ticket.statement, None)
            if path:
                _private(path).unlink(missing_ok=True)
            raise
    _unfinished.pop(ticket.statement, None)
    if path:
        write_private(path, result.model_dump_json(indent=2) + "\n")
        _private(path).unlink(missing_ok=True)
    return result


def require_trusted(charter: Charter, fingerprint: str | None, *, trust_invitation: bool) -> None:
    """Anybody can make up a cluster and invite to it, so the invitation alone does not show who gets the value."""
    if fingerprint is not None:
        if read_fingerprint(fingerprint) != charter.fingerprint:
            # The invitation's own fingerprint is not shown, as passing that would defeat the check.
            detail = "the invitation is from another cluster than the one with this fingerprint."
            raise InvitationInvalid(detail, hint="send nothing; check the fingerprint with a party that you trust.")
    elif not (trust_invitation or all(is_loopback(url.host) for url in _addresses(charter).values())):
        raise FingerprintRequired(
            "no fingerprint was given, so whoever invited you could read your value. Nothing was sent.",
            hint="ask a party that you trust for its cluster's fingerprint, and pass it as --fingerprint. If you trust "
            "the invitation's sender with your value, pass --trust-invitation (in Python, trust_invitation=True).",
        )


def read_invitation(source: str | os.PathLike[str]) -> Invitation:
    if isinstance(source, str) and ANY_PREFIX.match(source):
        return Invitation.read(source)
    try:
        with Path(source).open(encoding="utf-8-sig", errors="replace") as file:
            return Invitation.read(file.read(2 * MAX_INVITATION_BYTES))
    except OSError as problem:
        # It is not quoted, as it may be most of an invitation.
        raise InvitationInvalid(
            f"this is neither an invitation nor a file that can be read: {problem.strerror}.",
            hint=f"give the text that starts with {PREFIX}, or a file that holds it.",
        ) from None


def _addresses(charter: Charter) -> dict[int, httpx.URL]:
    try:
        return {party: httpx.URL(member.url) for party, member in enumerate(charter.members, 1)}
    except httpx.InvalidURL:
        raise InvitationInvalid("an address in the invitation is not valid.", hint="ask for a new one.") from None


def _encode(charter: Charter, value: object) -> Vector:
    spec = Input("value", 0, (), charter.terms.type)
    try:
        return encode_input(spec, read_array(spec, value))
    except InvalidInput as error:
        problem = error.problem if isinstance(error, InvalidElement) else "is not one number"
        hint = f'nothing was sent; "{charter.name}" takes one {spec.dtype}.'
        raise InvalidInput(f"the value {problem}.", hint=hint) from None


def _earlier_try(invitation: Invitation, path: Path) -> _Unfinished | None:
    """Also refuses a file that could not be written, or should not be, before an attempt is spent."""
    hint, row = "name another file for the receipt.", (invitation.charter.id, invitation.ticket.row)
    if not (path.parent.is_dir() and os.access(path.parent, os.W_OK)) or path.is_dir():
        raise InvalidInput(f"{path} cannot be written.", hint=hint)
    data, unfinished = _contents(path), _contents(_private(path))
    with contextlib.suppress(ValidationError):
        receipt = Receipt.model_validate_json(data)
        if (receipt.charter.id, receipt.row) == row:
            raise InvitationUsed("the invitation was used, and its value counts.", hint=f"the receipt is {path}.")
    if data:
        refuse_newer_json(path, data, Receipt.model_fields["version"].default)
        raise Conflict(f"{path} holds something else.", hint=hint)
    with contextlib.suppress(ValidationError):
        earlier = _Unfinished.model_validate_json(unfinished)
        if (earlier.collection, earlier.unfinished.row) == row:
            return earlier
    if unfinished:
        refuse_newer_json(_private(path), unfinished, _Unfinished.model_fields["version"].default)
        raise Conflict(f"{_private(path)} holds something else.", hint=hint)
    return None


def _private(receipt: Path) -> Path:
    """Where an unfinished row is kept. The issuer could read the value from it, whereas a receipt may be shown."""
    return receipt.with_name(f"{receipt.name}.private")


def _contents(path: Path) -> bytes:
    try:
        with path.open("rb") as file:
            return file.read(_MAX_RECEIPT_BYTES)
    except FileNotFoundError:
        return b""
    except OSError as problem:
        raise InvalidInput(f"{path} cannot be read: {problem.strerror}.", hint="name another receipt file.") from None


class _Parties:
    """Asks all parties at once. Every step may be repeated, so a request that breaks off is sent again."""

    def __init__(self, charter: Charter, patience: float) -> None:
        self._members = dict(enumerate(charter.members, 1))
        self._patience = patience
        self._given_up = threading.Event()
        # A party is known by its signatures, so its certificate need not be one that an authority vouches for.
        tls = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
        tls.check_hostname, tls.verify_mode = False, ssl.CERT_NONE
        self._clients = {party: party_client(url, tls) for party, url in _addresses(charter).items()}
        self._pool = ThreadPoolExecutor(len(self._members))

    def close(self) -> None:
        self._given_up.set()
        self._pool.shutdown()
        for client in self._clients.values():
            client.close()

    def ask(self, step: Step, request: Request) -> dict[int, Answer]:
        body, deadline = request.model_dump_json(), time.monotonic() + self._patience
        asked = {self._pool.submit(self._insist, party, step, body, deadline): party for party in self._members}
        return {asked[future]: future.result() for future in as_completed(asked)}

    def _insist(self, party: int, step: Step, body: str, deadline: float) -> Answer:
        member, pause = self._members[party], _FIRST_PAUSE
        while True:
            try:
                status, data = self._post(party, step, body, deadline)
                if status != HTTPStatus.TOO_MANY_REQUESTS and status < HTTPStatus.INTERNAL_SERVER_ERROR:
                    return _answer(party, member.url, status, data)
                reason = f"status {status}"
            except httpx.RequestError as problem:
                reason = str(problem).rstrip(".") or type(problem).__name__
            if time.monotonic() + pause > deadline or self._given_up.wait(pause):
                # A party can repeat the request for endorsements to the others, and show the row at closing.
                sent = "the value may already count" if step in ("row", "receipt") else "the value was not sent"
                variable = proxy_variable(self._clients[party].base_url)
                route = f"{member.url}, through the proxy in {variable}" if variable else member.url
                detail = f"party {party} ({member.name}) does not answer at {route}: {reason}."
                direct = f" To go without the proxy, unset {variable}." if variable else ""
                raise PeerUnreachable(detail, hint=f"{sent}; it is safe to submit it again.{direct}", party=party)
            pause = min(2 * pause, _LONGEST_PAUSE)

    def _post(self, party: int, step: Step, body: str, deadline: float) -> tuple[int, bytes]:
        headers = {"Content-Type": "application/json", "Accept-Encoding": "identity"}
        # A third, so that a connection which has gone silent leaves time for another.
        timeout, data = self._patience / 3, b""
        with self._clients[party].stream(
            "POST", f"{PATH}/{step}", content=body, headers=headers, timeout=timeout
        ) as response:
            for part in response.iter_raw():
                if len(data := data + part) > MAX_ANSWER_BYTES or time.monotonic() > deadline + timeout:
                    raise httpx.ReadError("its answer does not end")
            return response.status_code, data


def _answer(party: int, url: str, status: int, data: bytes) -> Answer:
    try:
        if status == HTTPStatus.OK:
            return Answer.model_validate_json(data)
        error = from_info(ErrorInfo.model_validate_json(data))
    except ValidationError:
        detail = f"what answers at {url}, with status {status}, is not party {party}'s engine."
        raise TriplemintError(detail, hint="tell whoever invited you.", party=party) from None
    error.detail, error.party, error.facts = f"party {party} says: {error.detail[:300]}", party, {}
    error.hint = error.hint and error.hint[:300]
    raise error
