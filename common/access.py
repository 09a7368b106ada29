"""Which scope each route needs. A route that nobody thought about is closed: it gets its service's default."""

from dataclasses import dataclass

from starlette.requests import HTTPConnection
from starlette.routing import compile_path

from triplemint.common.connections import Connection
from triplemint.common.errors import Forbidden
from triplemint.common.identity import Service
from triplemint.common.tokens import SCOPES, Tokens, TokenScope, digest_of

GUARDED_PATHS = ("/v1", "/metrics")
# The gate lets such a request in. Its route calls `authorize`, or has credentials of its own.
CHECKS_ITSELF: tuple[TokenScope, ...] = ()

# For GET, and for all else. What an engine tells may be an output, so there a read is secret unless it is listed.
_DEFAULTS: dict[Service, tuple[TokenScope, TokenScope]] = {"node": ("read", "jobs"), "engine": ("compute", "compute")}

# Any one of the scopes will do.
_EXCEPTIONS: dict[Service, dict[str, tuple[TokenScope, ...]]] = {
    "node": {
        "GET /v1/party": SCOPES,
        "PUT /v1/reservations/{name}": ("compute",),
        "DELETE /v1/reservations/{name}": ("compute",),
        "POST /v1/reservations/{name}/take": ("compute",),
        "POST /v1/resume": ("admin",),
        "POST /v1/inventory/discard": ("admin",),
        "GET /v1/tokens": ("admin",),
        "POST /v1/tokens": ("admin",),
        "DELETE /v1/tokens/{name}": ("admin",),
        "WEBSOCKET /v1/worker": ("worker",),
        "WEBSOCKET /v1/worker/presence": ("worker",),
    },
    "engine": {
        "GET /v1/party": SCOPES,
        "GET /metrics": ("read",),
        "GET /v1/computations": ("read",),
        "GET /v1/collections": ("read",),
        "GET /v1/collections/{name}": ("read",),
        "GET /v1/secrets": ("read",),
        "WEBSOCKET /v1/sessions/{name}": CHECKS_ITSELF,
        "GET /v1/secrets/{name}": ("read",),
    },
}
# The router's own patterns, so that no spelling of a path reaches a route and misses its rule.
_RULES = {
    service: [(route.split()[0], compile_path(route.split()[1])[0], scopes) for route, scopes in exceptions.items()]
    for service, exceptions in _EXCEPTIONS.items()
}


def needed_scopes(service: Service, method: str, path: str) -> tuple[TokenScope, ...]:
    method = "GET" if method == "HEAD" else method
    for its_method, pattern, scopes in _RULES[service]:
        if its_method == method and pattern.match(path):
            return scopes
    return (_DEFAULTS[service][method != "GET"],)


@dataclass(repr=False)
class Caller:
    """The token of one request or websocket, and what it was let in for."""

    tokens: Tokens
    token: str
    needs: tuple[TokenScope, ...]
    connection: Connection | None = None

    @property
    def holder(self) -> str:
        return digest_of(self.token)

    @property
    def scopes(self) -> list[TokenScope]:
        return self.tokens.scopes(self.token)

    def introduce(self) -> None:
        """Raise `Unauthorized` unless the token is valid. Its connection is then no longer a stranger's."""
        self.tokens.scopes(self.token)
        if self.connection:
            self.connection.known_as(self.holder)

    def check(self) -> None:
        if self.needs and set(held := self.scopes).isdisjoint(self.needs):
            raise Forbidden(
                f'this needs a token with the scope "{self.needs[0]}", and this one has {", ".join(held)}.',
                hint=f"this party's operator makes one with `triplemint tokens create NAME --scope {self.needs[0]}`.",
            )


def caller(connection: HTTPConnection) -> Caller:
    found: Caller = connection.scope["triplemint.caller"]
    return found


def authorize(connection: HTTPConnection, scope: TokenScope, token: str | None = None) -> None:
    """Raise `Unauthorized` or `Forbidden` unless `token`, or else the one in the header, has `scope`.

    For a websocket whose token may come in its first message. From then on the gate closes it if the token ends.
    """
    current = caller(connection)
    claimed = Caller(current.tokens, token or current.token, (scope,), current.connection)
    claimed.check()
    claimed.introduce()
    current.token, current.needs = claimed.token, claimed.needs
