"""The identities of the parties. Each publishes a signed card, and the cards, sorted by name, form the cluster."""

import datetime
import re
import ssl
import time
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from typing import Annotated, Any, Literal, Self

from cryptography import x509
from cryptography.exceptions import InvalidSignature, UnsupportedAlgorithm
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey, Ed25519PublicKey
from cryptography.hazmat.primitives.serialization import Encoding
from pydantic import Field, field_validator, model_validator

from triplemint.common.errors import CheckFailed, InvalidInput
from triplemint.common.mpc.hashing import digest
from triplemint.common.party.names import PARTY_NAME, name_order
from triplemint.common.stock import MAX_PARTIES, StrictModel

Service = Literal["node", "engine"]
StoreName = Literal[Service, "collections", "proposals"]
Port = Annotated[int, Field(ge=1, le=65535)]
Host = Annotated[str, Field(pattern=r"^[A-Za-z0-9.:_-]{1,253}$")]

SERVICES: tuple[Service, ...] = ("node", "engine")
CERTIFICATE_DAYS = 3650


class _CardBody(StrictModel):
    version: Literal[2] = 2
    serial: int = Field(ge=1, lt=2**53, description="Higher on each later card of the party.")
    name: str = Field(pattern=PARTY_NAME)
    host: Host
    engine_host: Host | None = Field(None, description="Where the engine is, if not at `host`.")
    ports: dict[Service, Port] = Field(min_length=2)
    certificate: str = Field(max_length=8192)
    signing_key: str = Field(pattern=r"^[0-9a-f]{64}$")

    @field_validator("certificate")
    @classmethod
    def _is_a_certificate(cls, pem: str) -> str:
        try:
            return x509.load_pem_x509_certificate(pem.encode()).public_bytes(Encoding.PEM).decode()
        except x509.InvalidVersion:
            raise ValueError("it is of no known version") from None

    @property
    def certificate_der(self) -> bytes:
        return ssl.PEM_cert_to_DER_cert(self.certificate)

    @property
    def statement(self) -> bytes:
        """The digest that the card's signature covers."""
        addresses = (self.host, self.engine_host or "", self.ports["node"], self.ports["engine"])
        return digest("card", self.version, self.serial, self.name, *addresses, self.certificate_der, self.signing_key)

    def endpoint(self, service: Service) -> tuple[str, int]:
        return (service == "engine" and self.engine_host) or self.host, self.ports[service]


class Card(_CardBody):
    """A party's public name, addresses, certificate and signing key. It holds no secret.

    A card is signed with its own signing key, which the cluster's fingerprint covers. Parties that have compared the
    fingerprint have therefore also verified certificates and addresses, and later cards need no secure channel.
    """

    signature: str = Field(pattern=r"^[0-9a-f]{128}$")

    @model_validator(mode="after")
    def _is_signed(self) -> Self:
        if not _is_signature(self.signing_key, self.statement, bytes.fromhex(self.signature)):
            raise ValueError("it was altered after its party signed it")
        # TLS looks a pinned certificate up by its subject. A certificate with another party's subject could lock that
        # party out, and with a certificate that another party has retired, that party's calls would pass as this one's.
        certificate = x509.load_pem_x509_certificate(self.certificate.encode())
        try:
            certificate.verify_directly_issued_by(certificate)
        except (InvalidSignature, UnsupportedAlgorithm, TypeError):
            raise ValueError("its certificate is not signed by its own key") from None
        if certificate.subject != _subject(self.name, self.signing_key):
            raise ValueError("its certificate was made for another party")
        return self

    @classmethod
    def issue(cls, key: Ed25519PrivateKey, after: int = 0, **fields: Any) -> Self:
        """Sign a new card. Its serial is the time, so that it still increases after a restore from an older backup."""
        serial = max(after + 1, int(time.time()))
        body = _CardBody(serial=serial, signing_key=key.public_key().public_bytes_raw().hex(), **fields)
        return cls(**body.model_dump(), signature=key.sign(body.statement).hex())

    def reissue(self, key: Ed25519PrivateKey, **changes: Any) -> Self:
        return self.issue(key, self.serial, **self.model_dump(exclude={"serial", "signing_key", "signature"}) | changes)


@dataclass(frozen=True)
class Cluster:
    cards: tuple[Card, ...]

    @classmethod
    def of(cls, cards: Iterable[Card]) -> "Cluster":
        ordered = tuple(sorted(cards, key=lambda card: name_order(card.name)))
        if not 2 <= len(ordered) <= MAX_PARTIES:
            raise InvalidInput(
                f"a cluster has 2 to {MAX_PARTIES} parties, and this one has {len(ordered)}.",
                hint="add the other parties' cards with `triplemint peers add`.",
            )
        for field in ("name", "certificate", "signing_key"):
            if len({getattr(card, field) for card in ordered}) < len(ordered):
                raise InvalidInput(f"two parties have the same {field}.", hint="each party needs a card of its own.")
        return cls(ordered)

    def __len__(self) -> int:
        return len(self.cards)

    @cached_property
    def id(self) -> bytes:
        """The fingerprint. It covers only names and signing keys, so a party can change its certificate and address."""
        return digest("cluster", *(field for card in self.cards for field in (card.name, card.signing_key)))

    @property
    def names(self) -> list[str]:
        return [card.name for card in self.cards]

    def card(self, party: int) -> Card:
        return self.cards[party - 1]

    def verify(self, party: int, statement: bytes, signature: bytes) -> None:
        """Raise `CheckFailed` unless `signature` is the signature of `party` on `statement`."""
        if not _is_signature(self.card(party).signing_key, statement, signature):
            raise CheckFailed(f"a signature in the name of party {party} is false.", check="signature")


def self_signed_certificate(name: str, signing_key: str, key: Ed25519PrivateKey, days: int = CERTIFICATE_DAYS) -> str:
    """Return a certificate in PEM. Peers pin it, so it needs no authority, and it cannot sign other certificates."""
    subject = _subject(name, signing_key)
    now = datetime.datetime.now(datetime.UTC)
    builder = (
        x509.CertificateBuilder()
        .subject_name(subject)
        .issuer_name(subject)
        .public_key(key.public_key())
        .serial_number(x509.random_serial_number())
        .not_valid_before(now - datetime.timedelta(days=1))
        .not_valid_after(now + datetime.timedelta(days=days))
        .add_extension(x509.BasicConstraints(ca=False, path_length=None), critical=True)
    )
    return builder.sign(key, None).public_bytes(Encoding.PEM).decode()


def _subject(name: str, signing_key: str) -> x509.Name:
    attributes = {x509.NameOID.COMMON_NAME: name, x509.NameOID.SERIAL_NUMBER: signing_key}
    return x509.Name([x509.NameAttribute(oid, value) for oid, value in attributes.items()])


def _is_signature(signing_key: str, statement: bytes, signature: bytes) -> bool:
    try:
        Ed25519PublicKey.from_public_bytes(bytes.fromhex(signing_key)).verify(signature, statement)
    except InvalidSignature:
        return False
    return True


def read_fingerprint(text: str) -> bytes:
    """Parse a cluster's fingerprint as a person typed it, ignoring case and white space."""
    digits = "".join(text.split()).lower()
    if not re.fullmatch("[0-9a-f]{64}", digits):
        hint = "give the 64 digits that `triplemint doctor` prints at one of the parties."
        raise InvalidInput("this is not a fingerprint.", hint=hint)
    return bytes.fromhex(digits)
