"""Parses a client's JSON messages, and the two steps that are not operations: `start` and `reserve`."""

from decimal import Decimal
from typing import Any, Literal, TypeVar

from pydantic import Field, ValidationError

from triplemint.common.errors import InvalidInput, explain
from triplemint.common.rest.strict_json import read_json
from triplemint.common.stock import DEFAULT_TIMEOUT, Amount, Kind, StockSpec, StrictModel
from triplemint.online.live.limits import MAX_SESSION_TIMEOUT

D = TypeVar("D", bound=StrictModel)

HINT = "docs/guide/live-sessions.md describes the steps."


class Start(StockSpec):
    op: Literal["start"]
    reserve: dict[Kind, Amount] = {}
    timeout: float = Field(DEFAULT_TIMEOUT, strict=True, gt=0, le=MAX_SESSION_TIMEOUT)
    token: str | None = Field(None, repr=False)

    @property
    def spec(self) -> StockSpec:
        return StockSpec(protocol=self.protocol, security=self.security, insecure=self.insecure)


class Reserve(StrictModel):
    op: Literal["reserve"]
    reserve: dict[Kind, Amount]


def read_message(text: str) -> dict[str, Any]:
    """Parse one step. Decimals are read exactly, never through a float."""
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
