"""What stock is, and the models by which an engine reserves it from its node."""

from typing import Annotated, Any, Literal, get_args

from pydantic import BaseModel, ConfigDict, Field, ValidationError

from triplemint.common.errors import ErrorInfo, InvalidInput, explain

Kind = Literal["triple", "random", "bit"]
KINDS: tuple[Kind, ...] = get_args(Kind)
ProtocolName = Literal["orlandi", "dgkn", "bgw", "paillier"]

DEFAULT_PROTOCOL: ProtocolName = "orlandi"
DEFAULT_SECURITY = 40
MAX_SECURITY = 128
MAX_PARTIES = 25
MAX_COUNT = 200_000_000
DEFAULT_TIMEOUT = 300.0
MAX_TIMEOUT = 7 * 86_400

STOCK_MEDIA_TYPE = "application/vnd.triplemint.stock.v1"
SHARING_BYTES = 128
ITEM_BYTES: dict[Kind, int] = {"triple": 3 * SHARING_BYTES, "random": SHARING_BYTES, "bit": SHARING_BYTES}
CHUNK_ITEMS = 16_384

NAME_PATTERN = r"^[A-Za-z0-9][A-Za-z0-9._-]{0,127}$"
Security = Annotated[int, Field(strict=True, ge=1, le=MAX_SECURITY, description="Statistical security, in bits.")]
Amount = Annotated[int, Field(strict=True, ge=0, le=MAX_COUNT)]
Seconds = Annotated[float, Field(strict=True, gt=0, le=MAX_TIMEOUT)]


class StrictModel(BaseModel):
    """The base of models for untrusted JSON: unknown fields are refused, and no traceback shows a value."""

    model_config = ConfigDict(extra="forbid", frozen=True, hide_input_in_errors=True)


class StockSpec(StrictModel):
    """Which pools may serve a request: this protocol, at this security level or above."""

    protocol: ProtocolName = DEFAULT_PROTOCOL
    security: Security = DEFAULT_SECURITY
    insecure: bool = Field(False, strict=True, description="Use the separate pools of stock made with short keys.")


def stock_spec(**level: Any) -> StockSpec:
    """Build a `StockSpec` from a user's arguments, or raise `InvalidInput`."""
    try:
        return StockSpec(**level)
    except ValidationError as problems:
        hint = f"give a protocol ({', '.join(get_args(ProtocolName))}) and a security level from 1 to {MAX_SECURITY}."
        raise InvalidInput(explain(problems.errors()), hint=hint) from None


class ReservationRequest(StockSpec):
    """All parties must send their own node the same request under the same name; only `timeout` may differ."""

    needs: dict[Kind, Amount]
    timeout: Seconds = Field(DEFAULT_TIMEOUT, description="How long to wait for the other parties' requests.")


class Reservation(StockSpec):
    name: str
    state: Literal["waiting", "reserved", "spent", "failed"]
    needs: dict[Kind, int]
    taken: dict[Kind, int]
    waiting_for: list[int]
    chunk_items: int = Field(CHUNK_ITEMS, description="Items in every chunk but the last of a kind.")
    assignment: str | None = Field(description="A digest of the items. Compare it with all parties before using any.")
    error: ErrorInfo | None


class TakeRequest(StrictModel):
    kind: Kind
    chunk: Amount = Field(description="Chunks of a kind are taken in order, from 0, each once.")
