"""The account of what a program reveals, as a document. Parties appear under their names."""

from typing import Any, Literal

from pydantic import BaseModel, ConfigDict, Field

from triplemint.common.stock import Kind, ProtocolName

# Why something is raw: an element follows from one "value" or row; it is a "row" of a table or a sort, or a "joined"
# row; it is a sum over rows that the recipient has "chosen"; or it is "unchecked", because the analysis gave up.
Reason = Literal["value", "row", "joined", "chosen", "unchecked"]


class _Part(BaseModel):
    model_config = ConfigDict(frozen=True)


class Column(_Part):
    name: str
    dtype: dict[str, Any]


class AccountInput(_Part):
    name: str
    party: str
    shape: list[int] = Field(description="For a table, its most rows.")
    dtype: dict[str, Any] = Field(description='A type of the program format, or {"type": "table"}.')
    columns: list[Column] | None = None
    trusted_range: bool = Field(description="Whether its owner is spared the proof that it is within its type.")


class Stored(_Part):
    """A stored secret or a collection that the program reads."""

    name: str
    shape: list[int]
    dtype: dict[str, Any]


class Exposure(_Part):
    """An input, a stored secret or a collection, of which single values or rows are exposed."""

    name: str
    kind: Literal["input", "load", "collection"]
    party: str | None = Field(description="An input's owner.")
    to: list[str]
    reason: Reason


class Result(_Part):
    name: str
    shape: list[int] = Field(description="For records, their most rows. For an object, empty.")
    depends_on: list[str] = Field(description="The inputs that it is computed from.")
    loads: list[str]
    collections: list[str]
    min_size: int | None = Field(description="Groups of fewer rows are withheld. Null if no such guard was found.")
    noise_scale: float | None = Field(description="The smallest scale of the noise that it is computed with, if any.")
    raw: bool = Field(description="Whether it exposes single values or rows. False proves nothing.")
    raw_for: list[str] = Field(description="The parties whose values it exposes; all, for a load or a collection.")
    exposes: list[Exposure]


class AccountOutput(Result):
    to: list[str]
    kind: Literal["array", "records", "object"]
    fields: list[str] = Field(description="The columns of records, or the fields of an object.")


class AccountStore(Result):
    """A secret that is stored. It is `raw` if opening all of the program's stores would expose values."""

    dtype: dict[str, Any]
    replaces: bool = Field(description="Whether it overwrites a stored secret of that name.")


class Trust(_Part):
    protocol: ProtocolName
    security: int
    insecure: bool
    passive: bool = Field(description="Whether it is secure only if every party follows the protocol.")
    threshold: int = Field(description="The most parties that may be corrupt.")


class AccountCost(_Part):
    rounds: int
    memory: int = Field(description="An upper estimate of the bytes that the run adds to each engine.")


class Account(_Part):
    program: str
    parties: list[str]
    needs: dict[Kind, int]
    inputs: list[AccountInput]
    outputs: list[AccountOutput]
    stores: list[AccountStore]
    loads: list[Stored]
    collections: list[Stored]
    trust: Trust
    cost: AccountCost
    complete: bool = Field(description="False if the analysis gave up on some results, which then count as raw.")
    cannot_see: list[str]

    def raw_names(self, party: str) -> list[str]:
        """Return the names of the outputs and stored secrets that this party must allow to be raw."""
        results: list[Result] = [*self.outputs, *self.stores]
        return list(dict.fromkeys(result.name for result in results if party in result.raw_for))
