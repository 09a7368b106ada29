"""Errors that users see. Each has a stable code, says what happened, and may say what to do.

No share, key or input may be put in one: errors reach logs, clients and other parties.
"""

import difflib
from collections.abc import Collection, Mapping, Sequence
from typing import Any, ClassVar, Self

from pydantic import BaseModel, ConfigDict

# A longer name is cut short in a message.
_QUOTED_CHARS = 128


class ErrorInfo(BaseModel):
    """An error as JSON."""

    model_config = ConfigDict(extra="allow")

    code: str
    detail: str
    hint: str | None = None
    party: int | None = None


class TriplemintError(Exception):
    """Base class of all expected failures. `party` is the party concerned, and `facts` are extra JSON fields."""

    code: str = "failed"
    status: ClassVar[int] = 500
    exit_code: ClassVar[int] = 1

    def __init__(self, detail: str, *, hint: str | None = None, party: int | None = None, **facts: Any) -> None:
        super().__init__(detail)
        self.detail = detail
        self.hint = hint
        self.party = party
        self.facts = facts

    def __str__(self) -> str:
        return f"{self.detail} Hint: {self.hint}" if self.hint else self.detail

    def info(self) -> ErrorInfo:
        """Return the JSON form. Its `detail` ends with the hint, for clients that show only that field."""
        return ErrorInfo(code=self.code, detail=str(self), hint=self.hint, party=self.party, **self.facts)

    def with_code(self, code: str) -> Self:
        self.code = code
        return self


class InvalidInput(TriplemintError):
    """The user's own request, file or setting is wrong."""

    code = "invalid_input"
    status = 422
    exit_code = 2


class TooLarge(InvalidInput):
    code = "too_large"
    status = 413


class NotFound(InvalidInput):
    code = "not_found"
    status = 404


class Conflict(InvalidInput):
    code = "conflict"
    status = 409


class Unauthorized(InvalidInput):
    code = "unauthorized"
    status = 401


class Forbidden(InvalidInput):
    code = "forbidden"
    status = 403


class Busy(TriplemintError):
    code = "busy"
    status = 429


class Refused(TriplemintError):
    code = "refused"
    status = 409


class Cancelled(TriplemintError):
    code = "cancelled"
    status = 409


class InsufficientStock(TriplemintError):
    code = "insufficient_stock"
    status = 409


class ProgramMismatch(TriplemintError):
    code = "program_mismatch"
    status = 409


class PeerUnreachable(TriplemintError):
    code = "peer_unreachable"
    status = 503


class Unavailable(TriplemintError):
    """One of this party's own services does not answer."""

    code = "unavailable"
    status = 503


class Timeout(TriplemintError):
    code = "timeout"
    status = 504


class StoreDamaged(TriplemintError):
    code = "store_damaged"


class CheckFailed(TriplemintError):
    """A security check found that some party deviated from the protocol. `check` names the check."""

    code = "check_failed"
    exit_code = 3

    @property
    def check(self) -> str | None:
        return self.facts.get("check")


def from_info(info: ErrorInfo) -> TriplemintError:
    """Rebuild the exception that `info` describes. Its code selects the class."""
    classes = {cls.code: cls for cls in (*TriplemintError.__subclasses__(), *InvalidInput.__subclasses__())}
    detail = info.detail.removesuffix(f" Hint: {info.hint}")
    error = classes.get(info.code, TriplemintError)(detail, hint=info.hint, party=info.party)
    error.facts = dict(info.model_extra or {})
    return error.with_code(info.code)


def name_parties(parties: list[int]) -> str:
    """Return a phrase such as "party 2" or "parties 2, 3 and 5"."""
    *most, last = sorted(parties)
    return f"parties {', '.join(map(str, most))} and {last}" if most else f"party {last}"


def explain(problems: Sequence[Mapping[str, Any]]) -> str:
    """Summarise pydantic's validation errors in one sentence. Values are left out, because they may be secret."""

    def describe(problem: Mapping[str, Any]) -> str:
        place = ".".join(str(part)[:60] for part in problem["loc"] if part != "body")
        if problem["type"] == "extra_forbidden":
            return f'"{place}" is not a known field'
        if problem["type"] == "json_invalid":
            return "the text is not valid JSON"
        message = problem["msg"].removeprefix("Value error, ").rstrip(".")
        message = message[:1].lower() + message[1:]
        return f"{place}: {message}" if place else message

    more = f"; and {len(problems) - 5} more" if len(problems) > 5 else ""
    return "; ".join(map(describe, problems[:5])) + more + "."


def quoted(name: object) -> str:
    """Return an untrusted name in quotes, shortened and made printable for use in a message."""
    text = name[:_QUOTED_CHARS] if isinstance(name, str) else f"<{type(name).__name__}>"
    return '"' + "".join(char if char.isprintable() else "?" for char in text) + '"'


def suggestion(name: object, known: Collection[str]) -> str:
    """Return a hint for a name that is not among the known ones."""
    folded = {option.casefold(): option for option in known}
    if isinstance(name, str) and (near := difflib.get_close_matches(name[:_QUOTED_CHARS].casefold(), folded, n=1)):
        return f"did you mean {quoted(folded[near[0]])}?"
    if not known:
        return "leave it out."
    return f"use one of {', '.join(map(quoted, list(known)[:20]))}{', …' if len(known) > 20 else '.'}"
