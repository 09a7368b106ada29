"""Multiparty computation as a service."""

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
