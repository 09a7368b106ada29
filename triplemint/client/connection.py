"""Requests to one party's node and engine, and what they say about the party."""

import re
import ssl
from functools import cached_property
from typing import Any, Self
from urllib.parse import quote

import httpx

from triplemint.client import JsonObject
from triplemint.common.errors import (
    InvalidInput,
)
from triplemint.common.party.identity import Service
from triplemint.common.party.names import number_of
from triplemint.common.rest.client import (
    client_options,
    raise_for_problem,
    safe_url,
    translate_transport_errors,
)
from triplemint.common.stock import NAME_PATTERN


class Connection:
    def __init__(self, url: str | None, engine_url: str | None, token: str, trust: ssl.SSLContext | None = None):
        if not re.fullmatch(r"[!-~]+", token):
            raise InvalidInput("the token has spaces or other odd characters.", hint="copy it again from keys/token.")
        urls: dict[Service, str | None] = {"node": url, "engine": engine_url}
        self._trust = trust
        self._services = {
            service: httpx.Client(**client_options(safe_url(address), token, trust))
            for service, address in urls.items()
            if address
        }

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def close(self) -> None:
        for service in self._services.values():
            service.close()

    @property
    def id(self) -> int:
        return int(self._identity["party"])

    @property
    def parties(self) -> int:
        return int(self._identity["parties"])

    @property
    def names(self) -> list[str]:
        """The names of all the parties, in the order of their numbers."""
        return list(self._identity["names"])

    @property
    def fingerprint(self) -> str:
        """The cluster's fingerprint, which auditors and contributors use to identify it."""
        return str(self._identity["cluster"])

    @cached_property
    def _identity(self) -> JsonObject:
        return self._call("node" if "node" in self._services else "engine", "GET", "party")

    def _number_of(self, party: int | str) -> int:
        return number_of(party, self.names) if isinstance(party, str) else party

    def _service(self, service: Service) -> httpx.Client:
        if service not in self._services:
            variable = "TRIPLEMINT_URL" if service == "node" else "TRIPLEMINT_ENGINE_URL"
            raise InvalidInput(f"the address of this party's {service} is not known.", hint=f"set {variable}.")
        return self._services[service]

    def _call(self, service: Service, method: str, path: str, **options: Any) -> JsonObject:
        return dict(self._request(service, method, path, **options).json())

    def _request(self, service: Service, method: str, path: str, **options: Any) -> httpx.Response:
        client = self._service(service)
        wait = options.get("params", {}).get("wait", 0)
        options.setdefault("timeout", httpx.Timeout((client.timeout.read or 0) + wait, connect=client.timeout.connect))
        with translate_transport_errors(service, client.base_url):
            return raise_for_problem(client.request(method, f"/v1/{path}", **options))


def idempotency_header(key: str) -> dict[str, str]:
    if not re.fullmatch(r"[!-~]{1,255}", key):
        raise InvalidInput("this cannot be an idempotency key.", hint="use up to 255 ASCII characters, no spaces.")
    return {"Idempotency-Key": key}


def page_params(limit: int, before: str | None) -> JsonObject:
    return {"limit": limit} if before is None else {"limit": limit, "before": path_segment(before)}


def path_segment(name: str) -> str:
    if not isinstance(name, str) or not re.fullmatch(NAME_PATTERN, name):
        hint = "use up to 128 letters, digits and . _ -, starting with a letter or digit."
        raise InvalidInput(f"{str(name)[:140]!r} cannot be a name or an id.", hint=hint)
    return quote(name)
