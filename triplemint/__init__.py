"""Multiparty computation as a service."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from triplemint.auditing import audit
    from triplemint.client import Order, Party, connect
    from triplemint.common.errors import (
        CheckFailed,
        InsufficientStock,
        InvalidInput,
        PeerUnreachable,
        ProgramMismatch,
        TriplemintError,
    )
    from triplemint.contributor import submit
    from triplemint.online.collections.contribution import Receipt
    from triplemint.online.dtypes import Bit, Category, Field, Fixed, Int
    from triplemint.online.elements import InvalidElement
    from triplemint.online.functions import concatenate, maximum, minimum, sort, sqrt, stack, top_k, where
    from triplemint.online.program import Program
    from triplemint.online.secret import Secret
    from triplemint.online.simulation import simulate_in_python as simulate
    from triplemint.online.table import Table
    from triplemint.online.tracing import ProgramFunction, Tracer, program
    from triplemint.session import Session

__all__ = [
    "Bit",
    "Category",
    "CheckFailed",
    "Field",
    "Fixed",
    "InsufficientStock",
    "Int",
    "InvalidElement",
    "InvalidInput",
    "Order",
    "Party",
    "PeerUnreachable",
    "Program",
    "ProgramFunction",
    "ProgramMismatch",
    "Receipt",
    "Secret",
    "Session",
    "Table",
    "Tracer",
    "TriplemintError",
    "audit",
    "concatenate",
    "connect",
    "maximum",
    "minimum",
    "program",
    "simulate",
    "sort",
    "sqrt",
    "stack",
    "submit",
    "top_k",
    "where",
]

# Each name is imported when it is first used, so that a node or a worker does not carry the client and the compiler.
_MODULES = {
    "auditing": "audit",
    "client": "Order Party connect",
    "common.errors": "CheckFailed InsufficientStock InvalidInput PeerUnreachable ProgramMismatch TriplemintError",
    "contributor": "submit",
    "online.collections.contribution": "Receipt",
    "online.dtypes": "Bit Category Field Fixed Int",
    "online.elements": "InvalidElement",
    "online.functions": "concatenate maximum minimum sort sqrt stack top_k where",
    "online.program": "Program",
    "online.secret": "Secret",
    "online.simulation": "simulate",
    "online.table": "Table",
    "online.tracing": "ProgramFunction Tracer program",
    "session": "Session",
}


def _load(name: str) -> Any:
    for module, names in _MODULES.items():
        if name in names.split():
            value = getattr(import_module(f"{__name__}.{module}"), {"simulate": "simulate_in_python"}.get(name, name))
            return globals().setdefault(name, value)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


def __dir__() -> list[str]:
    return __all__


if not TYPE_CHECKING:
    __getattr__ = _load
