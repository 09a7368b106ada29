"""A party's folder: its settings, keys, card, the other parties' cards, and its stores."""

import contextlib
import fcntl
import os
import secrets
import ssl
import sys
from collections.abc import Iterator, Sequence
from functools import cached_property
from pathlib import Path
from typing import Any

from cryptography.exceptions import UnsupportedAlgorithm
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey
from pydantic import ValidationError

from triplemint.common.errors import Conflict, InvalidInput, explain
from triplemint.common.party.format_version import refuse_newer_json
from triplemint.common.party.hosts import host_problem
from triplemint.common.party.identity import CERTIFICATE_DAYS, Card, Cluster, StoreName, self_signed_certificate
from triplemint.common.party.settings import PORT_SETTINGS, amend_settings, read_settings, render_settings

SETTINGS_FILE = "triplemint.toml"
CARD_FILE = "card.json"
MAX_CARD_BYTES = 65_536
RETIRED_CERTIFICATES = 3


class PartyFolder:
    """A party's folder. Each file is read when first needed, so that a process loads only the keys that it uses."""

    def __init__(self, path: Path) -> None:
        self.path = path.absolute()
        if not (self.path / SETTINGS_FILE).is_file():
            raise InvalidInput(
                f"{path} is not a party's folder: it has no {SETTINGS_FILE}.",
                hint="make one with `triplemint init`, or a whole cluster with `triplemint dev`.",
            )
        self.settings = read_settings(self.path / SETTINGS_FILE)

    @classmethod
    def create(
        cls, path: Path, name: str, host: str, ports: Sequence[int], engine_host: str | None = None, **settings: Any
    ) -> "PartyFolder":
        """Create a folder with new keys. `ports` are the node's and the engine's REST ports, then their peer ports."""
        if path.exists() and (not path.is_dir() or any(path.iterdir())):
            raise Conflict(f"{path} is not empty.", hint="choose a new folder: keys are never overwritten.")
        _require_hosts(
            host, engine_host, "", "give the host alone, such as mpc.acme.example; --base-port sets the ports."
        )
        tls_key, signing_key = Ed25519PrivateKey.generate(), Ed25519PrivateKey.generate()
        public_key = signing_key.public_key().public_bytes_raw().hex()
        with _checking_card():
            card = Card.issue(
                signing_key,
                name=name,
                host=host,
                engine_host=engine_host,
                ports={"node": ports[2], "engine": ports[3]},
                certificate=self_signed_certificate(name[:63] or "-", public_key, tls_key),
            )

        for folder in (path, path / "keys", path / "peers"):
            folder.mkdir(0o700, parents=True, exist_ok=True)
        write_private(path / "keys/tls.pem", _pem(tls_key) + card.certificate)
        write_private(path / "keys/signing.pem", _pem(signing_key))
        write_private(path / "keys/store.key", secrets.token_hex(32) + "\n")
        write_private(path / "keys/token", f"tm1_{secrets.token_urlsafe(32)}\n")
        _write_card(path / CARD_FILE, card)
        write_private(path / SETTINGS_FILE, render_settings(dict(zip(PORT_SETTINGS, ports, strict=True)) | settings))
        sync_directory(path.parent)
        return cls(path)

    def add_peers(self, cards: Sequence[Card]) -> Cluster:
        """Add peers' cards. A newer card replaces an older one, and adding a known card or one's own is harmless."""
        known = {card.name: card for card in self.read_cards()}
        for card in cards:
            hint = f"{card.name} corrects it with `triplemint rotate --host NAME`, and sends its new card."
            _require_hosts(card.host, card.engine_host, f" on {card.name}'s card", hint)
            if known.get(card.name, card).signing_key != card.signing_key:
                raise Conflict(
                    f'another party is already called "{card.name}".', hint="each party needs a name of its own."
                )
            if known.get(card.name, card) != card and card.serial <= known[card.name].serial:
                raise Conflict(
                    f'this card of "{card.name}" is no newer than the one that this party holds.',
                    hint=f"use its latest {CARD_FILE}; if this is it, that party runs `triplemint rotate`.",
                )
            if card.name not in known and any(self.store_path(service).exists() for service in ("node", "engine")):
                raise Conflict(
                    f'"{card.name}" cannot join: this party has already run in a cluster without it.',
                    hint="stock belongs to one set of parties; run `triplemint init` in a new folder for a new set.",
                )
            known[card.name] = card
        cluster = Cluster.of(known.values())
        for card in cards:
            if card.name != self.card.name:
                _write_card(self.path / "peers" / f"{card.name}.json", card)
        return cluster

    def reconfigure(self, **settings: Any) -> "PartyFolder":
        """Change settings, and keep the rest of the file as it is. If the peer ports change, reissue the card."""
        path = self.path / SETTINGS_FILE
        write_private(path, amend_settings(path.read_text("utf-8-sig"), settings))
        folder = PartyFolder(self.path)
        ports = {service: folder.settings.peer_port(service) for service in folder.card.ports}
        if ports != folder.card.ports:
            _write_card(self.path / CARD_FILE, folder.card.reissue(self.signing_key, ports=ports))
        return PartyFolder(self.path)

    def rotate(self, days: int = CERTIFICATE_DAYS, **changes: Any) -> "PartyFolder":
        """Issue a new TLS key, certificate and card. The last few keys are kept, for peers that lack the new card."""
        hint = "give --host the host alone, such as mpc.acme.example; --node-port and --engine-port set the ports."
        _require_hosts(changes.get("host", self.card.host), changes.get("engine_host", self.card.engine_host), "", hint)
        key = Ed25519PrivateKey.generate()
        with _checking_card():
            certificate = self_signed_certificate(self.card.name, self.card.signing_key, key, days)
            card = self.card.reissue(self.signing_key, certificate=certificate, **changes)
        retired = self._retired_identities()
        number = int(retired[0].stem.removeprefix("tls-")) + 1 if retired else 1
        # A damaged file is not kept: it would stop the services from starting.
        with contextlib.suppress(FileNotFoundError, ssl.SSLError):
            ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER).load_cert_chain(self.tls_identity)
            write_private(self.path / f"keys/tls-{number:06}.pem", self._read_key_file("tls.pem"))
        write_private(self.tls_identity, _pem(key) + certificate)
        _write_card(self.path / CARD_FILE, card)
        for path in self._retired_identities()[RETIRED_CERTIFICATES:]:
            path.unlink()
        return PartyFolder(self.path)

    @cached_property
    def card(self) -> Card:
        return read_card(self.path / CARD_FILE)

    @cached_property
    def cluster(self) -> Cluster:
        return Cluster.of(self.read_cards())

    @cached_property
    def party(self) -> int:
        return [card.name for card in self.cluster.cards].index(self.card.name) + 1

    @cached_property
    def peers(self) -> list[int]:
        return [party for party in range(1, len(self.cluster) + 1) if party != self.party]

    @cached_property
    def token(self) -> str:
        token = self._read_key_file("token").strip()
        if len(token) < 16 or not (token.isascii() and token.isprintable()):
            fault = "is too short" if len(token) < 16 else "is not one line of ASCII"
            raise InvalidInput(f"{self.path}/keys/token {fault}.", hint="write 32 or more random letters in it.")
        return token

    @cached_property
    def store_key(self) -> bytes:
        with contextlib.suppress(ValueError):
            if len(key := bytes.fromhex(self._read_key_file("store.key"))) >= 16:
                return key
        raise InvalidInput(f"{self.path}/keys/store.key is not a key.", hint="restore that file.")

    @cached_property
    def signing_key(self) -> Ed25519PrivateKey:
        with contextlib.suppress(ValueError, TypeError, UnsupportedAlgorithm):
            key = serialization.load_pem_private_key(self._read_key_file("signing.pem").encode(), None)
            if isinstance(key, Ed25519PrivateKey):
                return key
        raise InvalidInput(f"{self.path}/keys/signing.pem is not an Ed25519 key.", hint="restore that file.")

    @property
    def tls_identity(self) -> Path:
        """The file with the private key and certificate that identify this party to its peers."""
        return self.path / "keys/tls.pem"

    def tls_identities(self) -> list[Path]:
        """Return `tls_identity`, followed by the files that `rotate` has retired, newest first."""
        return [self.tls_identity, *self._retired_identities()]

    def store_path(self, service: StoreName) -> Path:
        return self.path / f"{service}.db"

    def api_trust(self) -> ssl.SSLContext | None:
        """Return the TLS context for calls to this party's own REST ports, or None if they do not use TLS."""
        if not self.settings.tls_certificate:
            return None
        context = ssl.create_default_context(cafile=self.path / self.settings.tls_certificate)
        context.verify_flags |= ssl.VERIFY_X509_PARTIAL_CHAIN
        return context

    def card_files(self) -> list[Path]:
        return [self.path / CARD_FILE, *sorted((self.path / "peers").glob("*.json"))]

    def read_cards(self) -> list[Card]:
        """Read all cards from disk again. This party's card comes first."""
        return [read_card(path) for path in self.card_files()]

    def _retired_identities(self) -> list[Path]:
        return sorted((self.path / "keys").glob(f"tls-{'[0-9]' * 6}.pem"), reverse=True)

    def _read_key_file(self, name: str) -> str:
        path = self.path / "keys" / name
        try:
            return path.read_text(errors="replace")
        except OSError as problem:
            hint = "run as the user who owns the folder."
            raise InvalidInput(f"cannot read {path}: {problem.strerror}.", hint=hint) from None


def read_card(path: Path) -> Card:
    hint = f"use the {CARD_FILE} that `triplemint init` or `rotate` wrote, unchanged."
    try:
        with path.open(encoding="utf-8-sig", errors="replace") as file:
            text = file.read(MAX_CARD_BYTES)
        return Card.model_validate_json(text)
    except OSError as problem:
        raise InvalidInput(f"cannot read {path}: {problem.strerror}.", hint=hint) from None
    except ValidationError as problems:
        refuse_newer_json(path, text, Card.model_fields["version"].default)
        raise InvalidInput(f"{path} is not a card: {explain(problems.errors())}", hint=hint) from None


def write_private(path: Path, text: str) -> None:
    """Write a file atomically and durably, so that only its owner can read it."""
    partial = path.with_name(f"{path.name}.partial")
    with os.fdopen(os.open(partial, os.O_WRONLY | os.O_CREAT | os.O_TRUNC, 0o600), "w") as file:
        file.write(text)
        file.flush()
        sync(file.fileno())
    partial.replace(path)
    sync_directory(path.parent)


def sync(descriptor: int) -> None:
    """Wait until a file is on disk. On macOS, `fsync` leaves the data in the drive's cache."""
    os.fsync(descriptor)
    if sys.platform == "darwin":
        # Network file systems do not support it.
        with contextlib.suppress(OSError):
            fcntl.fcntl(descriptor, fcntl.F_FULLFSYNC)


def sync_directory(path: Path) -> None:
    """Make the names in a directory durable. Until then, a power cut can undo a rename or lose a new file."""
    descriptor = os.open(path, os.O_RDONLY | os.O_DIRECTORY)
    try:
        sync(descriptor)
    finally:
        os.close(descriptor)


def _require_hosts(host: str, engine_host: str | None, where: str, hint: str) -> None:
    for each in (host, *([engine_host] if engine_host else [])):
        if problem := host_problem(each):
            raise InvalidInput(f"the host {each[:253]!a}{where} cannot be used: {problem}.", hint=hint)


def _write_card(path: Path, card: Card) -> None:
    """Write a card atomically, because running services read it. A card is public, so anyone may read the file."""
    write_private(path, card.model_dump_json(indent=2, exclude_none=True) + "\n")
    path.chmod(0o644)


@contextlib.contextmanager
def _checking_card() -> Iterator[None]:
    try:
        yield
    except ValidationError as problems:
        hint = "give a name of small letters, digits and . _ -, and a host without a scheme or port."
        raise InvalidInput(explain(problems.errors()), hint=hint) from None


def _pem(key: Ed25519PrivateKey) -> str:
    encoding, layout = serialization.Encoding.PEM, serialization.PrivateFormat.PKCS8
    return key.private_bytes(encoding, layout, serialization.NoEncryption()).decode()
