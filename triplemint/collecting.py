"""A party's collections, from Python: `party.collections`. Each is its REST document, as a dict."""

from collections import Counter
from collections.abc import Callable, Sequence
from typing import Any

from triplemint.common.errors import ErrorInfo, NotFound, from_info
from triplemint.common.stock import DEFAULT_TIMEOUT, Grade, Kind, grade
from triplemint.online.collections.documents import DEFAULT_LIFETIME
from triplemint.online.collections.planning import whole_needs
from triplemint.online.dtypes import DType, dtype_to_json
from triplemint.online.program import Program

Document = dict[str, Any]
Progress = Callable[[Document], None]

_POLL_SECONDS = 0.5


class Collections:
    """`call(method, path, **options)` asks the engine, and `segment` checks a name."""

    def __init__(self, call: Callable[..., Document], segment: Callable[[str], str]) -> None:
        self._call = call
        self._path: Callable[[str], str] = lambda name: f"collections/{segment(name)}"

    def open(
        self,
        name: str,
        max_rows: int,
        dtype: DType,
        *,
        issuers: Sequence[int] = (1,),
        url: str | None = None,
        timeout: float = DEFAULT_TIMEOUT,
        wait: bool = True,
        **level: Any,
    ) -> Document:
        """Consent to a collection, and wait until every party has. `url` is where contributors reach this engine."""
        terms = {"max_rows": max_rows, "dtype": dtype_to_json(dtype), "issuers": list(issuers)}
        body = {**grade(**level).model_dump(), **terms, "url": url, "timeout": timeout}
        collection = self._call("PUT", self._path(name), json=body)
        return self.follow(name) if wait and collection["state"] != "open" else collection

    def invite(
        self, name: str, count: int = 1, *, expires_in: int = DEFAULT_LIFETIME, row: int | None = None
    ) -> list[Document]:
        """Each has `row`, `expires_at` and the `invitation` to pass on. With `row`, that row's is renewed."""
        body = {"count": count, "expires_in": expires_in, "row": row}
        return list(self._call("POST", f"{self._path(name)}/invitations", json=body)["invitations"])

    def close(self, name: str, *, timeout: float = DEFAULT_TIMEOUT, wait: bool = True) -> Document:
        """Consent to closing, and wait until it is closed."""
        collection = self._call("POST", f"{self._path(name)}/close", json={"timeout": timeout})
        return self.follow(name) if wait else collection

    def follow(self, name: str, on_progress: Progress = lambda collection: None) -> Document:
        """Wait while it is opening or closing. Raises if that fails."""
        while (collection := self.get(name, _POLL_SECONDS))["state"] in ("opening", "closing"):
            on_progress(collection)
        if collection["error"]:
            raise from_info(ErrorInfo(**collection["error"]))
        return collection

    def get(self, name: str, wait: float = 0) -> Document:
        return self._call("GET", self._path(name), params={"wait": wait})

    def delete(self, name: str) -> Document:
        """Erase what this party holds of it."""
        return self._call("DELETE", self._path(name))

    def needs(self, program: Program, level: Grade) -> Counter[Kind]:
        """The stock that closing a program's collections will still take."""
        total: Counter[Kind] = Counter()
        for name, whole in whole_needs(program, level).items():
            try:
                total.update(self.get(name)["needs"])
            except NotFound:
                total.update(whole)
        return total

    def list(self) -> list[Document]:
        return list(self._call("GET", "collections")["collections"])
