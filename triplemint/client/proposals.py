"""`party.proposals`: the Python client for a party's proposals. Each is the REST API's JSON object."""

import builtins
from collections.abc import Callable, Iterable, Mapping
from typing import Protocol

from triplemint.client import JsonObject
from triplemint.common.errors import Cancelled, InvalidInput, Timeout, quoted
from triplemint.common.stock import DEFAULT_TIMEOUT
from triplemint.online.program import Program
from triplemint.online.values import inputs_to_json

_POLL_SECONDS = 1.0


class Client(Protocol):
    """What this module uses of `Party`."""

    @property
    def id(self) -> int: ...
    @property
    def names(self) -> list[str]: ...
    def follow(self, name: str) -> JsonObject: ...


class Proposals:
    """`call(method, path, **options)` sends a request to the engine, and `segment` validates a name for a path."""

    def __init__(self, client: Client, call: Callable[..., JsonObject], segment: Callable[[str], str]) -> None:
        self._client = client
        self._call = call
        self._path: Callable[[str], str] = lambda name: f"proposals/{segment(name)}"

    def list(self) -> builtins.list[JsonObject]:
        return list(self._call("GET", "proposals")["proposals"])

    def show(self, name: str, wait: float = 0, *, digest: str | None = None) -> JsonObject:
        """Return a proposal and what it would reveal, after waiting up to `wait` seconds for it to end.

        If several have had this name, it is the latest, or the one with `digest`.
        """
        return self._call("GET", self._path(name), params={"wait": wait, **({"digest": digest} if digest else {})})

    def program(self, name: str) -> Program:
        """Return the program of a proposal that waits for this party. It is data: none of the proposer's code runs."""
        return Program.from_json(self._call("GET", f"{self._path(name)}/program"), self._client.names)

    def approve(
        self,
        name: str,
        *,
        inputs: Mapping[str, object] | None = None,
        digest: str | None = None,
        allow_raw: Iterable[str] = (),
        timeout: float = DEFAULT_TIMEOUT,
        wait: bool = False,
    ) -> JsonObject:
        """Consent, with this party's inputs, and return the proposal. With `wait`, return the ended computation.

        `digest` is that of the proposal which was read. `allow_raw` must name each output that exposes single values or
        rows of this party, of a stored secret or of a collection.
        """
        values = inputs_to_json(self.program(name), self._client.id, inputs or {})
        body = {"inputs": values, "digest": digest, "allow_raw": output_names(allow_raw), "timeout": timeout}
        proposal = self._call("POST", f"{self._path(name)}/approve", json=body)
        if not wait:
            return proposal
        self.await_start(proposal)
        return self._client.follow(name)

    def reject(self, name: str, reason: str = "") -> JsonObject:
        """End a proposal at every party."""
        return self._call("POST", f"{self._path(name)}/reject", json={"reason": reason})

    def withdraw(self, name: str) -> JsonObject:
        """Take back this party's proposal or approval, which ends it at every party."""
        return self._call("POST", f"{self._path(name)}/withdraw")

    def await_start(self, proposal: JsonObject, on_progress: Callable[[JsonObject], None] = lambda _: None) -> None:
        """Wait until this very proposal's computation runs or has ended. Raise if the proposal ends without one."""
        name, digest = proposal["name"], proposal["digest"]
        proposal = self.show(name, digest=digest)
        while proposal["state"] == "pending" or proposal["waiting"]:
            on_progress(proposal)
            proposal = self.show(name, _POLL_SECONDS, digest=digest)
        if proposal["state"] == "expired":
            raise Timeout(f'"{name}" expired before it could run.', hint="propose it again.").with_code("expired")
        if proposal["state"] != "approved":
            reason = f": {quoted(proposal['reason'])}" if proposal["reason"] else "."
            raise Cancelled(f'"{name}" was {proposal["state"]} by {proposal["ended_by"]}{reason}')


def output_names(allow_raw: Iterable[str]) -> list[str]:
    if not isinstance(allow_raw, Iterable):
        raise InvalidInput("allow_raw must name outputs.", hint='write allow_raw=["NAME"].')
    return [allow_raw] if isinstance(allow_raw, str) else list(allow_raw)
