"""Listening sockets, and TCP keepalive."""

import contextlib
import socket

from triplemint.common.errors import Unavailable
from triplemint.common.party.settings import EVERY_ADDRESS, address


def listen(host: str, port: int) -> socket.socket:
    try:
        listener = _bind(host, port)
    except OSError as problem:
        raise Unavailable(
            f"cannot listen on {address(host, port)}: {problem.strerror}.",
            hint="stop the process that holds the port, or change it in triplemint.toml.",
        ) from None
    # Accepted sockets inherit both options. asyncio would not set TCP_NODELAY, and small messages would wait 40 ms.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    keep_alive(listener)
    return listener


def _bind(host: str, port: int) -> socket.socket:
    if host == EVERY_ADDRESS and socket.has_dualstack_ipv6():
        return socket.create_server(("::", port), family=socket.AF_INET6, dualstack_ipv6=True)
    if host in (EVERY_ADDRESS, ""):
        return socket.create_server(("0.0.0.0", port))
    # A name that has addresses of both families is bound to its IPv4 address.
    families = {family for family, *_ in socket.getaddrinfo(host, port, type=socket.SOCK_STREAM)}
    return socket.create_server((host, port), family=socket.AF_INET if socket.AF_INET in families else socket.AF_INET6)


def keep_alive(tcp: socket.socket) -> None:
    """Close the connection after 25 s without an answer. The kernel of a frozen process still answers."""
    with contextlib.suppress(OSError, AttributeError):
        tcp.setsockopt(socket.SOL_SOCKET, socket.SO_KEEPALIVE, 1)
        tcp.setsockopt(socket.IPPROTO_TCP, socket.TCP_KEEPIDLE, 10)
        tcp.setsockopt(socket.IPPROTO_TCP, socket.TCP_KEEPINTVL, 5)
        tcp.setsockopt(socket.IPPROTO_TCP, socket.TCP_KEEPCNT, 3)
