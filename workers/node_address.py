"""What a worker knows of its party: the node's address and the credentials for it."""

import secrets
import ssl
from dataclasses import dataclass, field
from typing import Self
from urllib.parse import urlencode

from websockets.asyncio.client import ClientConnection, connect

from triplemint.common.net.sockets import keep_alive
from triplemint.common.party.folder import PartyFolder


@dataclass(frozen=True)
class NodeAddress:
    url: str
    token: str = field(repr=False)
    trust: ssl.SSLContext | None
    kernel: str
    # Tells the node which of its sockets belong to one process.
    worker: str = field(default_factory=lambda: secrets.token_hex(16))

    @classmethod
    def of(cls, folder: PartyFolder) -> Self:
        return cls(folder.settings.url("node"), folder.token, folder.api_trust(), folder.settings.kernel)

    async def dial(self, path: str, **query: int) -> ClientConnection:
        scheme, _, rest = self.url.rstrip("/").partition("://")
        secure = scheme.lower() == "https"
        node = await connect(
            f"{'wss' if secure else 'ws'}://{rest}{path}?{urlencode({'worker': self.worker, **query})}",
            additional_headers={"Authorization": f"Bearer {self.token}"},
            ssl=(self.trust or ssl.create_default_context()) if secure else None,
            compression=None,
            ping_interval=None,
            close_timeout=1,
            proxy=None,
        )
        keep_alive(node.transport.get_extra_info("socket"))
        return node
