"""The table of online protocols. A protocol is one `Backend`, one cost function and one row here."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from triplemint.common.stock import KINDS, Kind, ProtocolName
from triplemint.online.backends import bgw, dgkn, orlandi, paillier
from triplemint.online.backends.interface import Backend, CostEstimate, PartyContext
from triplemint.online.compiler.schedule import Schedule


class OnlineProtocol(NamedTuple):
    """What the engine needs to know about a protocol before it creates a back end."""

    backend: Callable[[PartyContext], Backend[Any]]
    # Computes the cost of a schedule for a number of parties.
    price: Callable[[Schedule, int], CostEstimate]
    # The kinds of stock that the protocol consumes. The back end generates any others itself.
    stock_kinds: Sequence[Kind]
    # Whether every honest party gets its output once a run has passed its synchronisation point.
    robust: bool = False
    # Whether it can hold a collection. That takes malicious security and `Backend.import_committed`.
    supports_collections: bool = False
    # Whether the back end has `wide_masks`. A robust one has not, as their check can only abort.
    wide_masks: bool = True

    def schedule(self, schedule: Schedule) -> Schedule:
        """Return the form of a schedule that this protocol runs."""
        return schedule.with_wide_masks if self.wide_masks else schedule


PROTOCOLS: dict[ProtocolName, OnlineProtocol] = {
    "orlandi": OnlineProtocol(orlandi.Orlandi, orlandi.price, KINDS, supports_collections=True),
    "dgkn": OnlineProtocol(dgkn.Dgkn, dgkn.price, KINDS, robust=True, supports_collections=True, wide_masks=False),
    "bgw": OnlineProtocol(bgw.Bgw, bgw.price, ()),
    "paillier": OnlineProtocol(paillier.Paillier, paillier.price, ("triple", "bit")),
}
