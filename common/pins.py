"""Which certificates a party shows and accepts. They follow the folder, so a new card needs no restart.

A peer is accepted by the certificate on its latest card here, and by no other. Peers add a new card at different times,
so after `rotate` a party shows each the certificate that it still pins: a dialler names that one in its server name,
and a dialler whose own is turned down tries its others. Connections that are open stay open.
"""

import logging
import ssl
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from cryptography import x509
from cryptography.hazmat.primitives.serialization import Encoding

from triplemint.common.errors import Conflict, InvalidInput
from triplemint.common.folder import PartyFolder
from triplemint.common.identity import Card, Cluster
from triplemint.common.labels import digest

log = logging.getLogger(__name__)


class Pins:
    """An identity is one of this party's own certificates, in DER."""

    def __init__(self, folder: PartyFolder) -> None:
        self._folder = folder
        self._seen = self._stamp()
        self._load()

    @property
    def identities(self) -> list[bytes]:
        """Newest first."""
        self.refresh()
        return list(self._dialling)

    def card(self, party: int) -> Card:
        return self._cluster.card(party)

    def peer_with(self, certificate: bytes) -> int | None:
        return self._peers.get(certificate)

    def dialling(self, peer: int, identity: bytes) -> dict[str, Any]:
        contexts = self._dialling.get(identity) or next(iter(self._dialling.values()))
        return {"ssl": contexts[peer], "server_hostname": _server_name(self.card(peer).certificate_der)}

    def listening(self) -> ssl.SSLContext:
        def choose(connection: ssl.SSLSocket | ssl.SSLObject, name: str | None, _: object) -> None:
            self.refresh()
            connection.context = self._listening.get(name or "") or next(iter(self._listening.values()))

        context = _context(ssl.PROTOCOL_TLS_SERVER, self._folder.tls_identity, map(self.card, self._folder.peers))
        context.sni_callback = choose
        return context

    def refresh(self) -> None:
        """Files that cannot be used change nothing."""
        if (stamp := self._stamp()) != self._seen:
            self._seen = stamp
            try:
                self._load()
                log.info("took up the folder's new cards and certificates")
            except InvalidInput as problem:
                log.warning("the earlier cards and certificates stay in use: %s", problem.detail)

    def _load(self) -> None:
        folder, cluster = self._folder, Cluster.of(self._folder.read_cards())
        if cluster.id != folder.cluster.id:
            raise Conflict(f"{folder.path}/peers now holds another cluster's cards.")
        cards = {peer: cluster.card(peer) for peer in folder.peers}
        dialling, listening = {}, {}
        for path in folder.tls_identities():
            try:
                identity = x509.load_pem_x509_certificate(path.read_bytes()).public_bytes(Encoding.DER)
                listening[_server_name(identity)] = _context(ssl.PROTOCOL_TLS_SERVER, path, cards.values())
                dialling[identity] = {peer: _context(ssl.PROTOCOL_TLS_CLIENT, path, [cards[peer]]) for peer in cards}
            except (OSError, ValueError):
                hint = "run as the folder's owner; if the file is damaged, delete it and run `triplemint rotate`."
                raise InvalidInput(f"{path} cannot be read as a key with its certificate.", hint=hint) from None
        self._cluster, self._dialling, self._listening = cluster, dialling, listening
        self._peers = {card.certificate_der: peer for peer, card in cards.items()}

    def _stamp(self) -> list[tuple[int, int]]:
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
