"""Reading a client's JSON, and the two steps that are not operations: `start` and `reserve`."""

from decimal import Decimal
from typing import Any, Literal, TypeVar

from pydantic import Field, ValidationError

from triplemint.common.errors import InvalidInput, explain
from triplemint.common.json_text import read_json
from triplemint.common.stock import DEFAULT_TIMEOUT, Amount, Document, Grade, Kind
from triplemint.online.live.limits import MAX_SESSION_TIMEOUT

D = TypeVar("D", bound=Document)

HINT = "docs/sessions.md describes the steps."


class Start(Grade):
    op: Literal["start"]
    reserve: dict[Kind, Amount] = {}
    timeout: float = Field(DEFAULT_TIMEOUT, strict=True, gt=0, le=MAX_SESSION_TIMEOUT)
    token: str | None = Field(None, repr=False)


class Reserve(Document):
    op: Literal["reserve"]
    reserve: dict[Kind, Amount]


def read_message(text: str) -> dict[str, Any]:
    """Decimals are read exactly, never through a float."""
    message = read_json(text, "the step", HINT, Decimal)
    if not isinstance(message, dict):
        raise InvalidInput("a step must be a JSON object.", hint="send each step as a message of its own.")
    return message


def read_start(message: dict[str, Any]) -> Start:
    if message.get("op") != "start":
        raise InvalidInput("a session's first step must be start.", hint='send {"op": "start"} first.')
    if isinstance(message.get("timeout"), Decimal):
        message = message | {"timeout": float(message["timeout"])}
    return validated(Start, message)


def validated(model: type[D], message: dict[str, Any]) -> D:
    try:
        return model.model_validate(message)
    except ValidationError as problems:
        raise InvalidInput(explain(problems.errors()), hint=HINT) from None
