"""Who the parties are. Each publishes a card; the cards, in the order of their names, are the cluster."""

import datetime
import re
import ssl
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from typing import Annotated, Literal

from cryptography import x509
from cryptography.exceptions import InvalidSignature
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey, Ed25519PublicKey
from cryptography.hazmat.primitives.serialization import Encoding
from pydantic import Field, field_validator

from triplemint.common.errors import CheckFailed, InvalidInput
from triplemint.common.labels import digest
from triplemint.common.stock import MAX_PARTIES, Document

Service = Literal["node", "engine"]
Port = Annotated[int, Field(ge=1, le=65535)]

CERTIFICATE_DAYS = 3650


class Card(Document):
    """All that the other parties need to know of one party. It holds no secret."""

    version: Literal[1] = 1
    name: str = Field(pattern=r"^[a-z0-9][a-z0-9._-]{0,62}$")
    host: str = Field(pattern=r"^[A-Za-z0-9.:_-]{1,253}$")
    ports: dict[Service, Port] = Field(min_length=2)
    certificate: str = Field(max_length=8192)
    signing_key: str = Field(pattern=r"^[0-9a-f]{64}$")

    @field_validator("certificate")
    @classmethod
    def _is_a_certificate(cls, pem: str) -> str:
        return x509.load_pem_x509_certificate(pem.encode()).public_bytes(Encoding.PEM).decode()

    @property
    def certificate_der(self) -> bytes:
        return ssl.PEM_cert_to_DER_cert(self.certificate)


@dataclass(frozen=True)
class Cluster:
    cards: tuple[Card, ...]

    @classmethod
    def of(cls, cards: Iterable[Card]) -> "Cluster":
        ordered = tuple(sorted(cards, key=lambda card: (_with_padded_numbers(card.name), card.name)))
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
        """It leaves out certificates and addresses, so that those can change."""
        return digest("cluster", *(field for card in self.cards for field in (card.name, card.signing_key)))

    def card(self, party: int) -> Card:
        return self.cards[party - 1]

    def verify(self, party: int, statement: bytes, signature: bytes) -> None:
        try:
            Ed25519PublicKey.from_public_bytes(bytes.fromhex(self.card(party).signing_key)).verify(signature, statement)
        except InvalidSignature:
            raise CheckFailed(f"a signature in the name of party {party} is false.", check="signature") from None


def self_signed_certificate(name: str, key: Ed25519PrivateKey) -> str:
    """Peers pin it, so it names no authority, and can sign no other certificate."""
    subject = x509.Name([x509.NameAttribute(x509.NameOID.COMMON_NAME, name)])
    now = datetime.datetime.now(datetime.UTC)
    builder = (
        x509.CertificateBuilder()
        .subject_name(subject)
        .issuer_name(subject)
        .public_key(key.public_key())
        .serial_number(x509.random_serial_number())
        .not_valid_before(now - datetime.timedelta(days=1))
        .not_valid_after(now + datetime.timedelta(days=CERTIFICATE_DAYS))
        .add_extension(x509.BasicConstraints(ca=False, path_length=None), critical=True)
    )
    return builder.sign(key, None).public_bytes(Encoding.PEM).decode()


def _with_padded_numbers(name: str) -> str:
    """So that party2 comes before party10."""
    return re.sub(r"\d+", lambda digits: digits[0].zfill(64), name)
