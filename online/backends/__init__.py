"""The protocols that can run a circuit, by name."""

from collections.abc import Callable
from typing import Any, NamedTuple

from triplemint.common.stock import ProtocolName
from triplemint.online.backends import bgw, dgkn, orlandi, paillier
from triplemint.online.backends.interface import Backend, Price, Seat
from triplemint.online.compiler.schedule import Schedule


class Protocol(NamedTuple):
    """`price` takes the number of parties. A `robust` protocol always finishes after its synchronisation point."""

    start: Callable[[Schedule, Seat], Backend[Any]]
    price: Callable[[Schedule, int], Price]
    robust: bool = False


PROTOCOLS: dict[ProtocolName, Protocol] = {
    "orlandi": Protocol(orlandi.Orlandi, orlandi.price),
    "dgkn": Protocol(dgkn.Dgkn, dgkn.price, robust=True),
    "bgw": Protocol(bgw.Bgw, bgw.price),
    "paillier": Protocol(paillier.Paillier, paillier.price),
}
