"""Multiparty computation as a service.

Each public name is imported on first use, so that a node or a worker loads neither the client nor the compiler. To add
one, import it under `TYPE_CHECKING` and list it in `__all__`.
"""

import ast
from pathlib import Path
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from triplemint.client.audit import audit
    from triplemint.client.contributor import submit
    from triplemint.client.node import Order
    from triplemint.client.party import Party, connect
    from triplemint.client.session import Session
    from triplemint.common.errors import (
        CheckFailed,
        InsufficientStock,
        InvalidInput,
        PeerUnreachable,
        ProgramMismatch,
        TriplemintError,
    )
    from triplemint.online import stats
    from triplemint.online.collections.contributor import Receipt
    from triplemint.online.frontend.functions import (
        exp,
        log,
        maximum,
        minimum,
        sigmoid,
        sort,
        sqrt,
        stack,
        tanh,
        top_k,
        where,
    )
    from triplemint.online.frontend.program_function import ProgramFunction, Tracer, program
    from triplemint.online.frontend.secret import Secret
    from triplemint.online.frontend.tables.table import Table, concatenate
    from triplemint.online.io.dtypes import Bit, Category, Date, Field, Fixed, Int, Key, Nullable
    from triplemint.online.io.parse_input import InvalidElement
    from triplemint.online.program import Program
    from triplemint.online.simulation import simulate_in_python as simulate

__all__ = [
    "Bit",
    "Category",
    "CheckFailed",
    "Date",
    "Field",
    "Fixed",
    "InsufficientStock",
    "Int",
    "InvalidElement",
    "InvalidInput",
    "Key",
    "Nullable",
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
    "exp",
    "log",
    "maximum",
    "minimum",
    "program",
    "sigmoid",
    "simulate",
    "sort",
    "sqrt",
    "stack",
    "stats",
    "submit",
    "tanh",
    "top_k",
    "where",
]


def _import_public_name(name: str) -> Any:
    """Perform the import that the `TYPE_CHECKING` block above declares for `name`."""
    if name in __all__:
        for statement in ast.walk(ast.parse(Path(__file__).read_bytes())):
            if isinstance(statement, ast.ImportFrom) and statement.module:
                for alias in statement.names:
                    if name == (alias.asname or alias.name):
                        module = __import__(statement.module, fromlist=[alias.name])
                        return globals().setdefault(name, getattr(module, alias.name))
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


def __dir__() -> list[str]:
    return __all__


# A type checker that saw a `__getattr__` would accept any misspelt name.
if not TYPE_CHECKING:
    __getattr__ = _import_public_name
