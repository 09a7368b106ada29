"""Listening sockets."""

import socket

from triplemint.common.errors import Unavailable
from triplemint.common.settings import address


def listen(host: str, port: int) -> socket.socket:
    try:
        listener = socket.create_server((host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET)
    except OSError as problem:
        raise Unavailable(
            f"cannot listen on {address(host, port)}: {problem.strerror}.",
            hint="stop the process that holds the port, or change it in triplemint.toml.",
        ) from None
    # Accepted sockets inherit this. asyncio would not set it for them, and small messages would wait 40 ms.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener
