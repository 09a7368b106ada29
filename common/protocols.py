"""The four protocols: whom each protects against, how many parties it needs, and what its stock looks like."""

from collections.abc import Callable
from dataclasses import dataclass

from triplemint.common.errors import InvalidInput
from triplemint.common.stock import MAX_PARTIES, SHARING_BYTES, Kind, ProtocolName


@dataclass(frozen=True)
class Traits:
    """`threshold(n)` parties of n may be corrupt. `sharing_bytes` is one stored share; 0 if there is no stock."""

    threshold: Callable[[int], int]
    passive: bool
    sharing_bytes: int
    # What to use in a cluster that is too small for a threshold of 1.
    instead: str = ""


TRAITS: dict[ProtocolName, Traits] = {
    "orlandi": Traits(lambda n: n - 1, passive=False, sharing_bytes=SHARING_BYTES),
    "dgkn": Traits(lambda n: (n - 1) // 3, passive=False, sharing_bytes=32, instead="orlandi"),
    "bgw": Traits(
        lambda n: (n - 1) // 2, passive=True, sharing_bytes=0, instead="orlandi, or paillier if nobody will cheat"
    ),
    "paillier": Traits(lambda n: n - 1, passive=True, sharing_bytes=32),
}


def item_bytes(protocol: ProtocolName, kind: Kind) -> int:
    return TRAITS[protocol].sharing_bytes * (3 if kind == "triple" else 1)


def least_parties(protocol: ProtocolName) -> int:
    """With a threshold of 0, a share would be the secret itself."""
    return next(n for n in range(2, MAX_PARTIES + 1) if TRAITS[protocol].threshold(n) >= 1)


def require_fit(protocol: ProtocolName, parties: int) -> None:
    if parties < (least := least_parties(protocol)):
        detail = f"{protocol} needs at least {least} parties, and there are {parties}."
        raise InvalidInput(detail, hint=f"use {TRAITS[protocol].instead}.")
