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
from triplemint.online.dtypes import Field
from triplemint.online.program import Program
from triplemint.online.secret import Secret
from triplemint.online.tracing import ProgramFunction, Tracer, program

__all__ = [
    "CheckFailed",
    "Field",
    "InsufficientStock",
    "InvalidInput",
    "Order",
    "Party",
    "PeerUnreachable",
    "Program",
    "ProgramFunction",
    "ProgramMismatch",
    "Secret",
    "Tracer",
    "TriplemintError",
    "connect",
    "program",
]
