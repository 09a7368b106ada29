"""`tm.submit`: sends one value to a collection. The contributor needs nothing but an invitation."""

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

from triplemint.client.proxies import party_client, proxy_variable
from triplemint.common.algebra.field import Vector
from triplemint.common.errors import Conflict, ErrorInfo, InvalidInput, PeerUnreachable, TriplemintError, from_info
from triplemint.common.mpc.hashing import digest
from triplemint.common.party.folder import write_private
from triplemint.common.party.format_version import refuse_newer_json
from triplemint.common.party.identity import read_fingerprint
from triplemint.common.party.settings import is_loopback
from triplemint.common.stock import MAX_TIMEOUT
from triplemint.online.collections.contributor import Contribution, Receipt
from triplemint.online.collections.invitations import (
    ANY_PREFIX,
    MAX_INVITATION_BYTES,
    PREFIX,
    Invitation,
    InvitationInvalid,
    InvitationUsed,
)
from triplemint.online.collections.messages import MAX_ANSWER_BYTES, PATH, Answer, Request, Row, Step
from triplemint.online.collections.terms import FingerprintRequired, Key, Manifest, Signed
from triplemint.online.compiler.inputs import encode_input
from triplemint.online.io.parse_input import InvalidElement, read_array
from triplemint.online.io.specs import Input

DEFAULT_SUBMIT_TIMEOUT = 30.0
_FIRST_PAUSE, _LONGEST_PAUSE = 0.05, 1.0
_MAX_RECEIPT_BYTES = 1 << 20


class _UnfinishedRow(Signed):
    """A row that may have reached some parties. `value` is a hash of the value and the invitation's secret."""

    version: Literal[1, 2] = 2
    collection: Key
    unfinished: Row
    value: Key


# The unfinished rows of callers that name no receipt file, keyed by the ticket's statement.
_unfinished: dict[bytes, _UnfinishedRow] = {}


def submit(
    invitation: str | os.PathLike[str] | Invitation,
    value: object,
    *,
    receipt: str | os.PathLike[str] | None = None,
    fingerprint: str | None = None,
    trust_invitation: bool = False,
    timeout: float = DEFAULT_SUBMIT_TIMEOUT,
) -> Receipt:
    """Send one value, which no party learns. `invitation` is the invitation's text, or a file that holds it.

    After a failure, call it again. With a `receipt` file, another process can finish the attempt too. `fingerprint` is
    the cluster's, and must come from a source other than the invitation. It is required unless all parties are on
    loopback or `trust_invitation` is true. `timeout` is how long each step waits for a party.
    """
    parsed = invitation if isinstance(invitation, Invitation) else read_invitation(invitation)
    manifest, ticket = parsed.charter, parsed.ticket
    require_trusted(manifest, fingerprint, trust_invitation=trust_invitation)
    if not 0 < timeout <= MAX_TIMEOUT:
        raise InvalidInput("the timeout is out of range.", hint=f"give up to {MAX_TIMEOUT:,} seconds, and above 0.")
    bits, path = _encode(manifest, value), None if receipt is None else Path(receipt)
    value_hash = digest("collection-value", parsed.secret, bits.to_bytes())
    earlier = _earlier_attempt(parsed, path) if path else _unfinished.get(ticket.statement)
    if earlier and earlier.value != value_hash:
        raise Conflict(
            "an earlier attempt sent another value, or used another invitation, and its value may already count.",
            hint="repeat that attempt, to get its receipt.",
        )

    with contextlib.closing(_PartyClients(manifest, timeout)) as parties:
        contribution = Contribution(parsed, parties.ask)
        if earlier is None:
            earlier = _UnfinishedRow(collection=manifest.id, unfinished=contribution.send(bits), value=value_hash)
            if path:
                write_private(_unfinished_path(path), earlier.model_dump_json())
            else:
                _unfinished[ticket.statement] = earlier
        try:
            result = contribution.complete(earlier.unfinished)
        except Conflict:
            # A later attempt has replaced this row, so the next call must start from the beginning.
            _unfinished.pop(ticket.statement, None)
            if path:
                _unfinished_path(path).unlink(missing_ok=True)
            raise
    _unfinished.pop(ticket.statement, None)
    if path:
        write_private(path, result.model_dump_json(indent=2) + "\n")
        _unfinished_path(path).unlink(missing_ok=True)
    return result


def require_trusted(manifest: Manifest, fingerprint: str | None, *, trust_invitation: bool) -> None:
    """Check that the invitation is from the cluster that the contributor means.

    Anyone can make up a cluster and issue invitations, so an invitation alone does not show who gets the value.
    """
    if fingerprint is not None:
        if read_fingerprint(fingerprint) != manifest.fingerprint:
            # The invitation's own fingerprint is not shown, as passing that would defeat the check.
            detail = "the invitation is from another cluster than the one with this fingerprint."
            raise InvitationInvalid(detail, hint="send nothing; check the fingerprint with a party that you trust.")
    elif not (trust_invitation or all(is_loopback(url.host) for url in _addresses(manifest).values())):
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
        # The argument is not quoted, because it may be a damaged invitation, which is still secret.
        raise InvitationInvalid(
            f"this is neither an invitation nor a file that can be read: {problem.strerror}.",
            hint=f"give the text that starts with {PREFIX}, or a file that holds it.",
        ) from None


def _addresses(manifest: Manifest) -> dict[int, httpx.URL]:
    try:
        return {party: httpx.URL(member.url) for party, member in enumerate(manifest.members, 1)}
    except httpx.InvalidURL:
        raise InvitationInvalid("an address in the invitation is not valid.", hint="ask for a new one.") from None


def _encode(manifest: Manifest, value: object) -> Vector:
    spec = Input("value", 0, (), manifest.terms.type)
    try:
        return encode_input(spec, read_array(spec, value))
    except InvalidInput as error:
        problem = error.problem if isinstance(error, InvalidElement) else "is not one number"
        hint = f'nothing was sent; "{manifest.name}" takes one {spec.dtype}.'
        raise InvalidInput(f"the value {problem}.", hint=hint) from None


def _earlier_attempt(invitation: Invitation, path: Path) -> _UnfinishedRow | None:
    """Return this row's unfinished attempt, if any. Refuse an unusable receipt path before an attempt is spent."""
    hint, row = "name another file for the receipt.", (invitation.charter.id, invitation.ticket.row)
    if not (path.parent.is_dir() and os.access(path.parent, os.W_OK)) or path.is_dir():
        raise InvalidInput(f"{path} cannot be written.", hint=hint)
    data, unfinished = _read_limited(path), _read_limited(_unfinished_path(path))
    with contextlib.suppress(ValidationError):
        receipt = Receipt.model_validate_json(data)
        if (receipt.charter.id, receipt.row) == row:
            raise InvitationUsed("the invitation was used, and its value counts.", hint=f"the receipt is {path}.")
    if data:
        refuse_newer_json(path, data, Receipt.model_fields["version"].default)
        raise Conflict(f"{path} holds something else.", hint=hint)
    with contextlib.suppress(ValidationError):
        earlier = _UnfinishedRow.model_validate_json(unfinished)
        if (earlier.collection, earlier.unfinished.row) == row:
            return earlier
    if unfinished:
        refuse_newer_json(_unfinished_path(path), unfinished, _UnfinishedRow.model_fields["version"].default)
        raise Conflict(f"{_unfinished_path(path)} holds something else.", hint=hint)
    return None


def _unfinished_path(receipt: Path) -> Path:
    """Return where an unfinished row is saved. Unlike a receipt it is private: the issuer could read its value."""
    return receipt.with_name(f"{receipt.name}.private")


def _read_limited(path: Path) -> bytes:
    try:
        with path.open("rb") as file:
            return file.read(_MAX_RECEIPT_BYTES)
    except FileNotFoundError:
        return b""
    except OSError as problem:
        raise InvalidInput(f"{path} cannot be read: {problem.strerror}.", hint="name another receipt file.") from None


class _PartyClients:
    """Sends each step to all parties in parallel. Every step is idempotent, so a failed request is retried."""

    def __init__(self, manifest: Manifest, step_timeout: float) -> None:
        self._members = dict(enumerate(manifest.members, 1))
        self._step_timeout = step_timeout
        self._closed = threading.Event()
        # A party is authenticated by its signatures, so its TLS certificate is not verified.
        tls = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
        tls.check_hostname, tls.verify_mode = False, ssl.CERT_NONE
        self._clients = {party: party_client(url, tls) for party, url in _addresses(manifest).items()}
        self._pool = ThreadPoolExecutor(len(self._members))

    def close(self) -> None:
        self._closed.set()
        self._pool.shutdown()
        for client in self._clients.values():
            client.close()

    def ask(self, step: Step, request: Request) -> dict[int, Answer]:
        body, deadline = request.model_dump_json(), time.monotonic() + self._step_timeout
        futures = {
            self._pool.submit(self._post_with_retries, party, step, body, deadline): party for party in self._members
        }
        return {futures[future]: future.result() for future in as_completed(futures)}

    def _post_with_retries(self, party: int, step: Step, body: str, deadline: float) -> Answer:
        member, pause = self._members[party], _FIRST_PAUSE
        while True:
            try:
                status, data = self._post(party, step, body, deadline)
                if status != HTTPStatus.TOO_MANY_REQUESTS and status < HTTPStatus.INTERNAL_SERVER_ERROR:
                    return _parse_response(party, member.url, status, data)
                reason = f"status {status}"
            except httpx.RequestError as problem:
                reason = str(problem).rstrip(".") or type(problem).__name__
            if time.monotonic() + pause > deadline or self._closed.wait(pause):
                # From the "row" step on, a party can get the others' endorsements itself and submit the row at closing.
                sent = "the value may already count" if step in ("row", "receipt") else "the value was not sent"
                variable = proxy_variable(self._clients[party].base_url)
                route = f"{member.url}, through the proxy in {variable}" if variable else member.url
                detail = f"party {party} ({member.name}) does not answer at {route}: {reason}."
                direct = f" To go without the proxy, unset {variable}." if variable else ""
                raise PeerUnreachable(detail, hint=f"{sent}; it is safe to submit it again.{direct}", party=party)
            pause = min(2 * pause, _LONGEST_PAUSE)

    def _post(self, party: int, step: Step, body: str, deadline: float) -> tuple[int, bytes]:
        headers = {"Content-Type": "application/json", "Accept-Encoding": "identity"}
        # Use a third of the time, so that a silent connection leaves time for a retry.
        timeout, data = self._step_timeout / 3, b""
        with self._clients[party].stream(
            "POST", f"{PATH}/{step}", content=body, headers=headers, timeout=timeout
        ) as response:
            for part in response.iter_raw():
                if len(data := data + part) > MAX_ANSWER_BYTES or time.monotonic() > deadline + timeout:
                    raise httpx.ReadError("its answer does not end")
            return response.status_code, data


def _parse_response(party: int, url: str, status: int, data: bytes) -> Answer:
    """Parse a party's response, or raise the error in it. The error is untrusted input, so it is truncated."""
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
