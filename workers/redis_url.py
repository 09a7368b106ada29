"""The address of a Redis broker. No error here quotes it, because it may hold a password."""

import re
import ssl
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Self
from urllib.parse import parse_qsl, quote

from triplemint.common.errors import InvalidInput

DEFAULT_PORT = 6379

# The credentials reach to the last "@", so a password may hold any character.
_URL = re.compile(
    r"(?P<scheme>rediss?)://(?:(?:(?P<user>[^:]*):)?(?P<password>.*)@)?"
    r"(?P<host>[A-Za-z0-9._-]+|\[[0-9A-Fa-f:.]+\])(?::(?P<port>[0-9]{1,5}))?(?:/(?P<database>[0-9]{0,9}))?"
    r"(?:\?(?P<query>.*))?",
    re.DOTALL,
)
_FILE_OPTIONS = ("ssl_ca_certs", "ssl_certfile", "ssl_keyfile")
# A URL may spell out the checks that are always made, but cannot turn them off.
_FIXED_OPTIONS = {"ssl_cert_reqs": ("required", "cert_required"), "ssl_check_hostname": ("true",)}


@dataclass(frozen=True)
class RedisUrl:
    """A parsed URL. `url` is percent-encoded and has no query, so that Celery can mask its password in logs."""

    url: str = field(repr=False)
    address: str
    # The options of redis-py's TLS connection, or None for plain TCP.
    tls: dict[str, Any] | None

    @classmethod
    def parse(cls, text: str) -> Self:
        found = _URL.fullmatch(text)
        if not found or not 0 < (port := int(found["port"] or DEFAULT_PORT)) < 2**16:
            hint = "write it as redis://127.0.0.1:6379/0, or as rediss://:PASSWORD@HOST:PORT/0 for TLS."
            raise InvalidInput("the broker's address is not a Redis URL.", hint=hint)
        options = dict(parse_qsl(found["query"] or ""))
        if options and found["scheme"] == "redis":
            hint = "use rediss:// for TLS, or remove the part from the ? on."
            raise InvalidInput("the broker's URL has options, and redis:// takes none.", hint=hint)
        user, password = (quote(found[part] or "", safe="%") for part in ("user", "password"))
        credentials, address = f"{user}:{password}@" if password else "", f"{found['host']}:{port}"
        url = f"{found['scheme']}://{credentials}{address}/{found['database'] or 0}"
        return cls(url, address, _tls_options(options) if found["scheme"] == "rediss" else None)


def _tls_options(options: dict[str, str]) -> dict[str, Any]:
    for name, value in options.items():
        if name in _FIXED_OPTIONS:
            if value.lower() not in _FIXED_OPTIONS[name]:
                raise InvalidInput(
                    f"the broker's URL turns off a check of Redis's certificate, with {name}.",
                    hint="remove that option, and add ssl_ca_certs=FILE with the certificate or its authority's.",
                )
        elif name not in _FILE_OPTIONS:
            raise InvalidInput("the broker's URL has an unknown option.", hint=f"use {', '.join(_FILE_OPTIONS)}.")
        elif not (Path(value).is_absolute() and Path(value).is_file()):
            raise InvalidInput(f"{name} in the broker's URL names no file.", hint="give a PEM file's absolute path.")
    files = {name: options[name] for name in _FILE_OPTIONS if name in options}
    return {"ssl_cert_reqs": ssl.CERT_REQUIRED, "ssl_check_hostname": True, **files}
