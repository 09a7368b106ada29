"""The terms that the parties agree on when they open a collection, and its public manifest."""

from functools import cached_property
from typing import Annotated, Any, Self

from pydantic import ConfigDict, Field, field_validator, model_validator

from triplemint.common.errors import CheckFailed, InvalidInput
from triplemint.common.mpc.hashing import digest
from triplemint.common.stock import MAX_PARTIES, NAME_PATTERN, Kind, StockSpec, StrictModel
from triplemint.online.backends import PROTOCOLS
from triplemint.online.io.dtypes import DType, FieldType, dtype_from_json, dtype_to_json
from triplemint.online.signatures import is_signed

MAX_ROWS = 10_000
MAX_ELEMENTS = 320_000
# The number of attempts that may be started for one row. Each has its own mask.
ATTEMPTS = 4
URL_BYTES = 255
URL_PATTERN = r"^https?://([A-Za-z0-9._-]+|\[[0-9A-Fa-f:.]+\])(:[0-9]{1,5})?(/[A-Za-z0-9._~-]+)*/?$"

Url = Annotated[str, Field(pattern=URL_PATTERN, max_length=URL_BYTES)]
Key = Annotated[bytes, Field(min_length=32, max_length=32)]
Signature = Annotated[bytes, Field(min_length=64, max_length=64)]
PartyNumber = Annotated[int, Field(strict=True, ge=1, le=MAX_PARTIES)]


class FingerprintRequired(InvalidInput):
    """Without a fingerprint, an outsider would have to trust a file's own claim of who the parties are."""

    code = "fingerprint_required"


class Signed(StrictModel):
    """A document that holds keys or signatures. Its bytes are hexadecimal in JSON."""

    model_config = ConfigDict(ser_json_bytes="hex", val_json_bytes="hex")


class Terms(StockSpec):
    dtype: dict[str, Any] = Field(description='As in a program, such as {"type": "int", "bits": 16}.')
    max_rows: int = Field(strict=True, ge=1, le=MAX_ROWS)
    issuers: list[PartyNumber] = Field(
        [1], min_length=1, max_length=MAX_PARTIES, description="The parties that invite. They own the rows in turn."
    )

    @field_validator("dtype")
    @classmethod
    def _is_a_number_type(cls, document: dict[str, Any]) -> dict[str, Any]:
        try:
            return dtype_to_json(dtype_from_json(document))
        except InvalidInput as error:
            raise ValueError(error.detail) from None

    @field_validator("issuers")
    @classmethod
    def _in_order(cls, parties: list[int]) -> list[int]:
        return sorted(set(parties))

    @model_validator(mode="after")
    def _is_possible(self) -> Self:
        if not PROTOCOLS[self.protocol].supports_collections:
            others = " or ".join(name for name, protocol in PROTOCOLS.items() if protocol.supports_collections)
            raise ValueError(f"{self.protocol} cannot hold a contributor's value; use {others}")
        if self.max_rows * self.width > MAX_ELEMENTS:
            raise ValueError(f"max_rows times the type's bits is above {MAX_ELEMENTS:,}; lower one of them")
        return self

    @cached_property
    def type(self) -> DType:
        return dtype_from_json(self.dtype)

    @property
    def width(self) -> int:
        """The number of elements that a contributor sends: the bits of its value, or one field element."""
        return 1 if isinstance(self.type, FieldType) else self.type.bits

    @property
    def spec(self) -> StockSpec:
        return StockSpec(protocol=self.protocol, security=self.security, insecure=self.insecure)

    def issuer(self, row: int) -> int:
        """Return the party that may invite to a row."""
        return self.issuers[row % len(self.issuers)]

    def closing_needs(self, rows: int) -> dict[Kind, int]:
        """Return the stock that closing takes with this many filled rows."""
        return {"triple": 0 if isinstance(self.type, FieldType) else rows * self.width}


class Member(Signed):
    name: str = Field(pattern=r"^[a-z0-9][a-z0-9._-]{0,62}$")
    key: Key
    url: Url


class Manifest(Signed):
    """The public description of a collection. Every signature covers its `id`, and so fits no other collection.

    Stored records, invitations and receipts hold it in a field called `charter`.
    """

    name: str = Field(pattern=NAME_PATTERN)
    terms: Terms
    members: list[Member] = Field(min_length=2, max_length=MAX_PARTIES)
    # The id of the protocol session that opened it.
    nonce: Key

    @cached_property
    def fingerprint(self) -> bytes:
        """The cluster's fingerprint, computed from the names and keys as `Cluster.id` is."""
        return digest("cluster", *(field for member in self.members for field in (member.name, member.key.hex())))

    @cached_property
    def id(self) -> bytes:
        terms = self.terms
        level = (terms.protocol, terms.security, terms.insecure)
        shape = (repr(terms.type), terms.max_rows, repr(terms.issuers))
        return digest("collection", self.fingerprint, self.nonce, self.name, *level, *shape)

    @property
    def parties(self) -> range:
        return range(1, len(self.members) + 1)

    def signed_by(self, party: int, statement: bytes, signature: bytes) -> bool:
        return party in self.parties and is_signed(self.members[party - 1].key, attributed(statement, party), signature)

    def signed_by_all(self, statement: bytes, signatures: list[bytes]) -> bool:
        return len(signatures) == len(self.members) and all(
            self.signed_by(party, statement, signature) for party, signature in enumerate(signatures, 1)
        )

    def verify(self, party: int, statement: bytes, signature: bytes) -> None:
        if not self.signed_by(party, statement, signature):
            raise CheckFailed(
                f"the answer from party {party}'s address does not have that party's signature.",
                hint="tell whoever invited you: that party, or someone on the way to it, broke the protocol.",
                party=party,
                check="signature",
            )


def attributed(statement: bytes, party: int) -> bytes:
    """Return the bytes that `party` signs to make a statement."""
    return digest("collection-statement", statement, party)
