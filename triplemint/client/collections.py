"""`party.collections`: the Python client for a party's collections. Each is the REST API's JSON object."""

from collections import Counter
from collections.abc import Callable, Sequence
from typing import Any

from triplemint.client import JsonObject
from triplemint.common.errors import ErrorInfo, NotFound, from_info
from triplemint.common.stock import DEFAULT_TIMEOUT, Kind, StockSpec, stock_spec
from triplemint.online.collection_estimate import collection_needs
from triplemint.online.collections.schemas import DEFAULT_LIFETIME
from triplemint.online.io.dtypes import DType, dtype_to_json
from triplemint.online.program import Program

Progress = Callable[[JsonObject], None]

_POLL_SECONDS = 0.5


class Collections:
    """`call(method, path, **options)` sends a request to the engine, and `segment` validates a name for a path.

    `number_of` returns a party's number, given its name or its number.
    """

    def __init__(
        self, call: Callable[..., JsonObject], segment: Callable[[str], str], number_of: Callable[[int | str], int]
    ) -> None:
        self._number_of = number_of
        self._call = call
        self._path: Callable[[str], str] = lambda name: f"collections/{segment(name)}"

    def open(
        self,
        name: str,
        max_rows: int,
        dtype: DType,
        *,
        issuers: Sequence[int | str] = (1,),
        url: str | None = None,
        timeout: float = DEFAULT_TIMEOUT,
        wait: bool = True,
        **level: Any,
    ) -> JsonObject:
        """Consent to a collection, and wait until every party has. `url` is where contributors reach this engine."""
        terms = {"max_rows": max_rows, "dtype": dtype_to_json(dtype), "issuers": list(map(self._number_of, issuers))}
        body = {**stock_spec(**level).model_dump(), **terms, "url": url, "timeout": timeout}
        collection = self._call("PUT", self._path(name), json=body)
        return self.follow(name) if wait and collection["state"] != "open" else collection

    def invite(
        self, name: str, count: int = 1, *, expires_in: int = DEFAULT_LIFETIME, row: int | None = None
    ) -> list[JsonObject]:
        """Issue invitations, each with `row`, `expires_at` and the `invitation` text. `row` reissues an earlier one."""
        body = {"count": count, "expires_in": expires_in, "row": row}
        return list(self._call("POST", f"{self._path(name)}/invitations", json=body)["invitations"])

    def close(self, name: str, *, timeout: float = DEFAULT_TIMEOUT, wait: bool = True) -> JsonObject:
        """Consent to closing, and wait until it is closed."""
        collection = self._call("POST", f"{self._path(name)}/close", json={"timeout": timeout})
        return self.follow(name) if wait else collection

    def follow(self, name: str, on_progress: Progress = lambda collection: None) -> JsonObject:
        """Wait while a collection is opening or closing, and return it. Raise its error if that fails."""
        while (collection := self.get(name, _POLL_SECONDS))["state"] in ("opening", "closing"):
            on_progress(collection)
        if collection["error"]:
            raise from_info(ErrorInfo(**collection["error"]))
        return collection

    def get(self, name: str, wait: float = 0) -> JsonObject:
        return self._call("GET", self._path(name), params={"wait": wait})

    def delete(self, name: str) -> JsonObject:
        """Erase this party's rows and shares of a collection."""
        return self._call("DELETE", self._path(name))

    def needs(self, program: Program, level: StockSpec) -> Counter[Kind]:
        """Return the stock that is still needed to close a program's collections."""
        total: Counter[Kind] = Counter()
        for name, whole in collection_needs(program, level).items():
            try:
                total.update(self.get(name)["needs"])
            except NotFound:
                total.update(whole)
        return total

    def list(self) -> list[JsonObject]:
        return list(self._call("GET", "collections")["collections"])
