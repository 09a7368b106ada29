"""The protocols that can run a circuit, by name."""

from collections.abc import Callable
from typing import Any, NamedTuple

from triplemint.common.session import Session
from triplemint.common.stock import ProtocolName
from triplemint.online.backends import orlandi
from triplemint.online.backends.interface import Backend, Price, Stock
from triplemint.online.compiler.schedule import Schedule


class Protocol(NamedTuple):
    start: Callable[[Schedule, Session, Stock], Backend[Any]]
    price: Callable[[Schedule], Price]


PROTOCOLS: dict[ProtocolName, Protocol] = {"orlandi": Protocol(orlandi.Orlandi, orlandi.price)}
