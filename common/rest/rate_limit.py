"""Rate limits per token or address."""

import ipaddress
import time
from collections import OrderedDict
from collections.abc import Callable
from dataclasses import dataclass

# Beyond this many keys, the least recently used one is forgotten, and starts again with a full allowance.
MAX_COUNTED = 10_000


@dataclass(slots=True)
class _Bucket:
    level: float
    at: float


class RateLimiter:
    """A token bucket for each key. It allows `burst` requests at once, and `rate` per second after that."""

    def __init__(self, rate: float, burst: float, clock: Callable[[], float] = time.monotonic) -> None:
        self._rate = rate
        self._burst = burst
        self._clock = clock
        self._buckets: OrderedDict[str, _Bucket] = OrderedDict()

    def has_room(self, key: str) -> bool:
        return self._bucket(key).level >= 1

    def spend(self, key: str, requests: float = 1) -> None:
        self._bucket(key).level -= requests

    def _bucket(self, key: str) -> _Bucket:
        now = self._clock()
        self._buckets[key] = bucket = self._buckets.pop(key, None) or _Bucket(self._burst, now)
        bucket.level, bucket.at = min(self._burst, bucket.level + (now - bucket.at) * self._rate), now
        if len(self._buckets) > MAX_COUNTED:
            self._buckets.popitem(last=False)
        return bucket


def address_key(host: str) -> str:
    """Return the key under which an address is limited. An IPv6 subscriber has a whole /64, so that is one key."""
    try:
        address = ipaddress.ip_address(host)
    except ValueError:
        return ""
    if isinstance(address, ipaddress.IPv6Address):
        return str(address.ipv4_mapped or address.packed[:8].hex())
    return host
