"""The HTTP client with which a contributor reaches one party, directly or through a proxy from the environment."""

import ssl
import urllib.request

import httpx

from triplemint.common.errors import InvalidInput
from triplemint.common.party.settings import is_loopback


def proxy_variable(url: httpx.URL) -> str | None:
    """Return the name of the proxy variable that applies to this URL, if any.

    This is not left to httpx, which parses all the variables and fails on a malformed one that does not apply.
    """
    if is_loopback(url.host) or urllib.request.proxy_bypass(url.netloc.decode()):
        return None
    proxies = urllib.request.getproxies()
    return next((f"{scheme.upper()}_PROXY" for scheme in (url.scheme, "all") if scheme in proxies), None)


def party_client(url: httpx.URL, tls: ssl.SSLContext) -> httpx.Client:
    if not (variable := proxy_variable(url)):
        return httpx.Client(base_url=url, verify=tls, trust_env=False)
    proxy = urllib.request.getproxies()[variable.removesuffix("_PROXY").lower()]
    try:
        return httpx.Client(
            base_url=url, verify=tls, trust_env=False, proxy=proxy if "://" in proxy else f"http://{proxy}"
        )
    except (httpx.InvalidURL, ValueError, ImportError):
        # The value is not quoted, because it may hold a password. ImportError means a SOCKS proxy.
        raise InvalidInput(
            f"the variable {variable} (or {variable.lower()}) does not name an HTTP proxy.",
            hint="nothing was sent; set it to http://HOST:PORT, or unset it.",
        ) from None
