"""The scope that each route needs. A route that is not listed gets its service's default, so it is never open."""

from dataclasses import dataclass

from starlette.requests import HTTPConnection
from starlette.routing import compile_path

from triplemint.common.errors import Forbidden
from triplemint.common.party.identity import Service
from triplemint.common.rest.connection_limit import Connection
from triplemint.common.rest.tokens import SCOPES, Tokens, TokenScope, digest_of

GUARDED_PATHS = ("/v1", "/metrics")
# The middleware lets such a request through. The route must call `authorize`, or check credentials of its own.
CHECKS_ITSELF: tuple[TokenScope, ...] = ()

# The scope for GET, and for other methods. An engine's answers may contain outputs, so even its reads need `compute`.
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
        "GET /v1/proposals": ("read",),
        "GET /v1/proposals/{name}": ("read",),
        "GET /v1/proposals/{name}/program": ("read",),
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
    """Return the scopes that allow a request. Any one of them is enough."""
    method = "GET" if method == "HEAD" else method
    for its_method, pattern, scopes in _RULES[service]:
        if its_method == method and pattern.match(path):
            return scopes
    return (_DEFAULTS[service][method != "GET"],)


@dataclass(repr=False)
class Principal:
    """The token of one request or websocket, and the scopes that its route needs."""

    tokens: Tokens
    token: str
    needs: tuple[TokenScope, ...]
    connection: Connection | None = None

    @property
    def token_digest(self) -> str:
        return digest_of(self.token)

    @property
    def scopes(self) -> list[TokenScope]:
        return self.tokens.scopes(self.token)

    def authenticate(self) -> None:
        """Raise `Unauthorized` unless the token is valid. The connection then no longer counts as anonymous."""
        self.tokens.scopes(self.token)
        if self.connection:
            self.connection.mark_authenticated(self.token_digest)

    def check(self) -> None:
        """Raise `Unauthorized` or `Forbidden` unless the token has one of the needed scopes at this moment."""
        if self.needs and set(held := self.scopes).isdisjoint(self.needs):
            raise Forbidden(
                f'this needs a token with the scope "{self.needs[0]}", and this one has {", ".join(held)}.',
                hint=f"this party's operator makes one with `triplemint tokens create NAME --scope {self.needs[0]}`.",
            )


def caller(connection: HTTPConnection) -> Principal:
    found: Principal = connection.scope["triplemint.caller"]
    return found


def authorize(connection: HTTPConnection, scope: TokenScope, token: str | None = None) -> None:
    """Raise `Unauthorized` or `Forbidden` unless `token`, or else the one in the header, has `scope`.

    This is for a websocket whose token may come in its first message. From then on, the middleware closes the websocket
    if the token expires or is revoked.
    """
    current = caller(connection)
    claimed = Principal(current.tokens, token or current.token, (scope,), current.connection)
    claimed.check()
    claimed.authenticate()
    current.token, current.needs = claimed.token, claimed.needs
