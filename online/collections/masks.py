"""A mask under each protocol: what is public of it, and how a contributor gets it from the parties' shares."""

import contextlib
from collections.abc import Callable, Mapping
from typing import NamedTuple

from triplemint.common.commitments import Shares, public_part, unpack_items
from triplemint.common.errors import CheckFailed
from triplemint.common.field import Vector, total
from triplemint.common.labels import digest
from triplemint.common.protocols import TRAITS, item_bytes
from triplemint.common.reed_solomon import Fingerprints, vartime_decode
from triplemint.common.shamir import interpolate
from triplemint.common.stock import ProtocolName
from triplemint.online.collections.terms import Charter

_HINT = "your value was not sent; tell whoever invited you."


class Opened(NamedTuple):
    mask: Vector
    # Parties whose shares were false, and were done without.
    liars: list[int]


def mask_digest(protocol: ProtocolName, items: bytes) -> bytes:
    """The same at every party."""
    return digest("collection-mask", _SCHEMES[protocol].public(items))


def open_mask(charter: Charter, agreed: bytes, items: Mapping[int, bytes]) -> Opened:
    """From the packed shares of those parties whose answers could be read. `agreed` is the digest that all signed."""
    terms = charter.terms
    size = terms.width * item_bytes(terms.protocol, "random")
    whole = {party: data for party, data in items.items() if len(data) == size}
    return _SCHEMES[terms.protocol].open(charter, agreed, whole)


def _open_committed(charter: Charter, agreed: bytes, items: Mapping[int, bytes]) -> Opened:
    parts = []
    for party in charter.parties:
        with contextlib.suppress(KeyError, ValueError):
            if mask_digest("orlandi", items[party]) == agreed:
                parts += unpack_items("random", items[party])
        if len(parts) < party:
            detail = f"party {party}'s shares are not of the mask that all parties signed for."
            raise CheckFailed(detail, hint=_HINT, party=party, check="mask")
    columns = zip(*((part.shares.values, part.shares.rho1, part.shares.rho2) for part in parts), strict=True)
    opened = Shares(*map(total, columns))
    if opened.commit().to_bytes() != parts[0].commitments:
        raise CheckFailed("some party sent a false share of the mask.", hint=_HINT, check="mask")
    return Opened(opened.values, [])


def _open_corrected(charter: Charter, agreed: bytes, items: Mapping[int, bytes]) -> Opened:
    n, shares = len(charter.members), {}
    t = TRAITS["dgkn"].threshold(n)
    for party, data in items.items():
        with contextlib.suppress(ValueError):
            shares[party] = Vector.from_bytes(data)
    fingerprint = Fingerprints().for_length(charter.terms.width)
    agreeing = vartime_decode({party: fingerprint(part) for party, part in shares.items()}, t, n - t)
    if agreeing is None:
        raise CheckFailed(f"more than {t} of the parties sent false shares of the mask.", hint=_HINT, check="mask")
    mask = interpolate({party: shares[party] for party in agreeing})
    return Opened(mask, [party for party in charter.parties if party not in agreeing])


class _Scheme(NamedTuple):
    public: Callable[[bytes], bytes]
    open: Callable[[Charter, bytes, Mapping[int, bytes]], Opened]


_SCHEMES: dict[ProtocolName, _Scheme] = {
    "orlandi": _Scheme(public_part, _open_committed),
    "dgkn": _Scheme(lambda items: b"", _open_corrected),
}
