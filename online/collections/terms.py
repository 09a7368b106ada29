"""What the parties agree on when they open a collection, and what follows from it."""

from functools import cached_property
from typing import Annotated, Any, Self

from cryptography.exceptions import InvalidSignature
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PublicKey
from pydantic import ConfigDict, Field, field_validator, model_validator

from triplemint.common.errors import CheckFailed, InvalidInput
from triplemint.common.labels import digest
from triplemint.common.stock import MAX_PARTIES, NAME_PATTERN, Document, Grade, Kind
from triplemint.online.dtypes import DType, FieldType, dtype_from_json, dtype_to_json

MAX_ROWS = 10_000
MAX_ELEMENTS = 320_000
# The tries that may be started at one row. Each takes a mask of its own.
ATTEMPTS = 4
URL_BYTES = 255
URL_PATTERN = r"^https?://([A-Za-z0-9._-]+|\[[0-9A-Fa-f:.]+\])(:[0-9]{1,5})?(/[A-Za-z0-9._~-]+)*/?$"

Url = Annotated[str, Field(pattern=URL_PATTERN, max_length=URL_BYTES)]
Key = Annotated[bytes, Field(min_length=32, max_length=32)]
Signature = Annotated[bytes, Field(min_length=64, max_length=64)]
PartyNumber = Annotated[int, Field(strict=True, ge=1, le=MAX_PARTIES)]


class FingerprintRequired(InvalidInput):
    """An outsider would have to take a file's own word for who the parties are."""

    code = "fingerprint_required"


class Signed(Document):
    """A document with keys or signatures in it. Its bytes are hexadecimal in JSON."""

    model_config = ConfigDict(ser_json_bytes="hex", val_json_bytes="hex")


class Terms(Grade):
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
        if self.protocol not in ("orlandi", "dgkn"):
            raise ValueError(f"{self.protocol} cannot hold a contributor's value; use orlandi or dgkn")
        if self.max_rows * self.width > MAX_ELEMENTS:
            raise ValueError(f"max_rows times the type's bits is above {MAX_ELEMENTS:,}; lower one of them")
        return self

    @cached_property
    def type(self) -> DType:
        return dtype_from_json(self.dtype)

    @property
    def width(self) -> int:
        """The elements that a contributor sends: the bits of its value, or one element of the field."""
        return 1 if isinstance(self.type, FieldType) else self.type.bits

    @property
    def grade(self) -> Grade:
        return Grade(protocol=self.protocol, security=self.security, insecure=self.insecure)

    def issuer(self, row: int) -> int:
        return self.issuers[row % len(self.issuers)]

    def closing_needs(self, rows: int) -> dict[Kind, int]:
        return {"triple": 0 if isinstance(self.type, FieldType) else rows * self.width}


class Member(Signed):
    name: str = Field(pattern=r"^[a-z0-9][a-z0-9._-]{0,62}$")
    key: Key
    url: Url


class Charter(Signed):
    """All that is public of one collection. Every signature covers its `id`, so none serves another's terms."""

    name: str = Field(pattern=NAME_PATTERN)
    terms: Terms
    members: list[Member] = Field(min_length=2, max_length=MAX_PARTIES)
    # The id of the session that opened it.
    nonce: Key

    @cached_property
    def fingerprint(self) -> bytes:
        """`Cluster.id`, from the same names and keys."""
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
        return party in self.parties and holds(self.members[party - 1].key, attributed(statement, party), signature)

    def signed_by_all(self, statement: bytes, signatures: list[bytes]) -> bool:
        return len(signatures) == len(self.members) and all(
            self.signed_by(party, statement, signature) for party, signature in enumerate(signatures, 1)
        )

    def verify(self, party: int, statement: bytes, signature: bytes) -> None:
        if not self.signed_by(party, statement, signature):
            raise CheckFailed(
                f"what came from party {party}'s address does not bear its signature.",
                hint="tell whoever invited you: that party, or someone on the way to it, broke the protocol.",
                party=party,
                check="signature",
            )


def attributed(statement: bytes, party: int) -> bytes:
    """What `party` signs to make a statement."""
    return digest("collection-statement", statement, party)


def holds(key: bytes, message: bytes, signature: bytes) -> bool:
    try:
        Ed25519PublicKey.from_public_bytes(key).verify(signature, message)
    except InvalidSignature:
        return False
    return True
