"""Calling a party's own REST services: their problem documents become the exceptions that they describe."""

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
from triplemint.common.identity import Service
from triplemint.common.settings import is_loopback

# Beyond any time for which the server was asked to hold its answer.
ANSWER_SECONDS = 120.0


def read_trust(ca_file: Path | None = None) -> ssl.SSLContext | None:
    """Trust only the certificates in a file, or in that of TRIPLEMINT_CA_FILE: an authority's, or the server's own."""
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
    """For an httpx client. Proxy variables are ignored: shares and inputs must not take a detour."""
    return {
        "base_url": url,
        "headers": {"Authorization": f"Bearer {token}"},
        "verify": trust
        or (ssl.create_default_context() if url.startswith("https") else ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)),
        "trust_env": False,
        "timeout": httpx.Timeout(ANSWER_SECONDS, connect=10),
        # Shorter than the server's, so that no request meets a connection that is being closed.
        "limits": httpx.Limits(max_connections=None, keepalive_expiry=20),
    }


@contextlib.contextmanager
def reaching(service: Service, url: object) -> Iterator[None]:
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


def checked(response: httpx.Response) -> httpx.Response:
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
    try:
        parts = urlsplit(url)
        if parts.port != 0 and parts.hostname and parts.scheme in ("http", "https"):
            if parts.scheme == "http" and not is_loopback(parts.hostname):
                raise InvalidInput(f"{url} would carry the token and inputs in the clear.", hint="use https.")
            return url
    except ValueError:
        pass
    raise InvalidInput(f"{url} is not an address.", hint="write it as http://127.0.0.1:8100.")
