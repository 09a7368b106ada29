"""Certificate pinning between parties. Certificates are reloaded from the folder, so a new card needs no restart.

A peer is accepted only with the certificate on the latest card that this party holds for it. Peers add a new card at
different times, so after `rotate` a party must present to each peer whichever certificate that peer still pins. A
dialler names the certificate that it expects in the TLS server name, and tries its own older certificates if its newest
is rejected. Open connections are not affected.
"""

import logging
import ssl
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from cryptography import x509
from cryptography.hazmat.primitives.serialization import Encoding

from triplemint.common.errors import Conflict, InvalidInput
from triplemint.common.mpc.hashing import digest
from triplemint.common.party.folder import PartyFolder
from triplemint.common.party.identity import Card, Cluster

log = logging.getLogger(__name__)


class PinnedCertificates:
    """The TLS contexts for peer connections. An identity is one of this party's own certificates, in DER."""

    def __init__(self, folder: PartyFolder) -> None:
        self._folder = folder
        self._loaded_versions = self._file_versions()
        self._load()

    @property
    def identities(self) -> list[bytes]:
        """This party's certificates, newest first."""
        self.refresh()
        return list(self._client_contexts)

    def card(self, party: int) -> Card:
        return self._cluster.card(party)

    def peer_with(self, certificate: bytes) -> int | None:
        """Return the peer whose pinned certificate this is, if any."""
        return self._peers.get(certificate)

    def client_options(self, peer: int, identity: bytes) -> dict[str, Any]:
        """Return the TLS arguments for connecting to `peer` with the certificate `identity`."""
        contexts = self._client_contexts.get(identity) or next(iter(self._client_contexts.values()))
        return {"ssl": contexts[peer], "server_hostname": _server_name(self.card(peer).certificate_der)}

    def server_context(self) -> ssl.SSLContext:
        """Return a server context that presents whichever of this party's certificates the dialler names."""

        def choose(connection: ssl.SSLSocket | ssl.SSLObject, name: str | None, _: object) -> None:
            self.refresh()
            connection.context = self._server_contexts.get(name or "") or next(iter(self._server_contexts.values()))

        context = _context(ssl.PROTOCOL_TLS_SERVER, self._folder.tls_identity, map(self.card, self._folder.peers))
        context.sni_callback = choose
        return context

    def refresh(self) -> None:
        """Reload the cards and certificates if their files changed. If the new files are invalid, keep the old ones."""
        if (versions := self._file_versions()) != self._loaded_versions:
            self._loaded_versions = versions
            try:
                self._load()
                log.info("loaded the folder's new cards and certificates")
            except InvalidInput as problem:
                log.warning("the earlier cards and certificates stay in use: %s", problem.detail)

    def _load(self) -> None:
        folder, cluster = self._folder, Cluster.of(self._folder.read_cards())
        if cluster.id != folder.cluster.id:
            raise Conflict(f"{folder.path}/peers now holds another cluster's cards.")
        cards = {peer: cluster.card(peer) for peer in folder.peers}
        clients, servers = {}, {}
        for path in folder.tls_identities():
            try:
                identity = x509.load_pem_x509_certificate(path.read_bytes()).public_bytes(Encoding.DER)
                servers[_server_name(identity)] = _context(ssl.PROTOCOL_TLS_SERVER, path, cards.values())
                clients[identity] = {peer: _context(ssl.PROTOCOL_TLS_CLIENT, path, [cards[peer]]) for peer in cards}
            except (OSError, ValueError):
                hint = "run as the folder's owner; if the file is damaged, delete it and run `triplemint rotate`."
                raise InvalidInput(f"{path} cannot be read as a key with its certificate.", hint=hint) from None
        self._cluster, self._client_contexts, self._server_contexts = cluster, clients, servers
        self._peers = {card.certificate_der: peer for peer, card in cards.items()}

    def _file_versions(self) -> list[tuple[int, int]]:
        try:
            stats = [path.stat() for path in (*self._folder.card_files(), *self._folder.tls_identities())]
        except OSError:
            return []
        return [(stat.st_ino, stat.st_mtime_ns) for stat in stats]


def _server_name(certificate: bytes) -> str:
    return f"{digest('server-name', certificate).hex()[:32]}.invalid"


def _context(side: Any, identity: Path, trusted: Iterable[Card]) -> ssl.SSLContext:
    context = ssl.SSLContext(side)
    context.minimum_version = ssl.TLSVersion.TLSv1_3
    context.check_hostname = False
    context.verify_mode = ssl.CERT_REQUIRED
    context.load_cert_chain(identity)
    context.load_verify_locations(cadata="".join(card.certificate for card in trusted))
    return context
