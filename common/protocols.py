"""The four protocols: whom each protects against, how many parties it needs, and what its stock looks like."""

from collections.abc import Callable
from dataclasses import dataclass

from triplemint.common.errors import InvalidInput
from triplemint.common.stock import MAX_PARTIES, SHARING_BYTES, Kind, ProtocolName


@dataclass(frozen=True)
class ProtocolInfo:
    """A protocol's security model, and the size of its stock."""

    # How many of n parties may be corrupt.
    threshold: Callable[[int], int]
    # Whether it is secure only against semi-honest parties, which follow the protocol, and not against malicious ones.
    passive: bool
    # The size of one party's stored share of one value. It is 0 if the protocol has no stock.
    sharing_bytes: int
    # What to use in a cluster that is too small for a threshold of 1.
    instead: str = "more parties"


PROTOCOL_INFO: dict[ProtocolName, ProtocolInfo] = {
    "orlandi": ProtocolInfo(lambda n: n - 1, passive=False, sharing_bytes=SHARING_BYTES),
    "dgkn": ProtocolInfo(lambda n: (n - 1) // 3, passive=False, sharing_bytes=32, instead="orlandi"),
    "bgw": ProtocolInfo(
        lambda n: (n - 1) // 2, passive=True, sharing_bytes=0, instead="orlandi, or paillier if nobody will cheat"
    ),
    "paillier": ProtocolInfo(lambda n: n - 1, passive=True, sharing_bytes=32),
}


def item_bytes(protocol: ProtocolName, kind: Kind) -> int:
    return PROTOCOL_INFO[protocol].sharing_bytes * (3 if kind == "triple" else 1)


def min_parties(protocol: ProtocolName) -> int:
    """Return the fewest parties with a threshold of 1 or more. With a threshold of 0, a share is the secret itself."""
    return next(n for n in range(2, MAX_PARTIES + 1) if PROTOCOL_INFO[protocol].threshold(n) >= 1)


def require_fit(protocol: ProtocolName, parties: int) -> None:
    """Raise `InvalidInput` if the protocol needs more parties."""
    if parties < (least := min_parties(protocol)):
        detail = f"{protocol} needs at least {least} parties, and there are {parties}."
        raise InvalidInput(detail, hint=f"use {PROTOCOL_INFO[protocol].instead}.")
