"""Host names and IP addresses."""

import ipaddress
import re

_NAME = re.compile(r"([A-Za-z0-9_-]{1,63}\.)*[A-Za-z0-9_-]{1,63}\.?")


def host_problem(host: str) -> str | None:
    """Return why `host` is neither a host name nor an IP address, or None if it is valid."""
    try:
        ipaddress.ip_address(host)
    except ValueError:
        if "://" in host:
            return "it has a scheme"
        if re.fullmatch(r"([^:]*|\[.*\]):[0-9]*", host):
            return "it has a port"
        if host.startswith("["):
            return "an IPv6 address is written without brackets here"
        if not _NAME.fullmatch(host):
            return "it is neither a host name nor an IP address"
    return None
