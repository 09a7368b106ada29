"""Helpers for calling a party's own REST services. A problem document is raised as the exception it describes."""

import contextlib
import os
import ssl
from collections.abc import Iterator
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

import httpx
from pydantic import ValidationError

from triplemint.common.errors import ErrorInfo, InvalidInput, TriplemintError, Unavailable, from_info
from triplemint.common.party.identity import Service
from triplemint.common.party.settings import is_loopback

# The read timeout, on top of any time for which the server was asked to wait.
ANSWER_SECONDS = 120.0
# Shorter than the server's, so that no request meets a connection that is being closed.
KEEPALIVE_SECONDS = 20.0


def read_trust(ca_file: Path | None = None) -> ssl.SSLContext | None:
    """Return a context that trusts only `ca_file` or TRIPLEMINT_CA_FILE, or None if neither is given.

    The file may hold the certificate of an authority, or the server's own.
    """
    if not (path := ca_file or os.environ.get("TRIPLEMINT_CA_FILE")):
        return None
    try:
        context = ssl.create_default_context(cafile=path)
    except OSError as problem:
        hint = "give a PEM file with the node's tls_certificate, or that of its authority."
        raise InvalidInput(f"cannot read a certificate from {path}: {problem.strerror}.", hint=hint) from None
    context.verify_flags |= ssl.VERIFY_X509_PARTIAL_CHAIN
    return context


def client_options(url: str, token: str, trust: ssl.SSLContext | None) -> dict[str, Any]:
    """Return the options for an httpx client. It ignores proxy variables, so shares and inputs bypass any proxy."""
    return {
        "base_url": url,
        "headers": {"Authorization": f"Bearer {token}"},
        "verify": trust
        or (ssl.create_default_context() if url.startswith("https") else ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)),
        "trust_env": False,
        "timeout": httpx.Timeout(ANSWER_SECONDS, connect=10),
        "limits": httpx.Limits(max_connections=None, keepalive_expiry=KEEPALIVE_SECONDS),
    }


@contextlib.contextmanager
def translate_transport_errors(service: Service, url: object) -> Iterator[None]:
    try:
        yield
    except httpx.TransportError as problem:
        if "CERTIFICATE_VERIFY_FAILED" in str(problem):
            hint = "set TRIPLEMINT_CA_FILE to a file with it or its authority's, and use a host that it names."
            raise InvalidInput(f"the certificate of {url} is not trusted: {problem}.", hint=hint) from None
        command = "serve" if service == "node" else "engine"
        raise Unavailable(
            f"this party's {service} at {url} does not answer: {str(problem) or type(problem).__name__}.",
            hint=f"start it with `triplemint {command}` or `triplemint dev`.",
        ) from None


def raise_for_problem(response: httpx.Response) -> httpx.Response:
    if response.is_success:
        return response
    try:
        info = ErrorInfo.model_validate_json(response.content)
    except ValidationError:
        detail = f"{response.url.copy_with(query=None)} answered with status {response.status_code}."
        raise TriplemintError(detail, hint="check that the address is a triplemint service's.") from None
    error = from_info(info)
    for member in ("type", "title", "status"):
        error.facts.pop(member, None)
    raise error


def safe_url(url: str) -> str:
    """Return `url` if it is safe to send a token there: it must use https, unless the host is loopback."""
    try:
        parts = urlsplit(url)
        if parts.port != 0 and parts.hostname and parts.scheme in ("http", "https"):
            if parts.scheme == "http" and not is_loopback(parts.hostname):
                raise InvalidInput(f"{url} would carry the token and inputs in the clear.", hint="use https.")
            return url
    except ValueError:
        pass
    raise InvalidInput(f"{url} is not an address.", hint="write it as http://127.0.0.1:8100.")
