"""Multiparty computation as a service."""

from triplemint.online.dtypes import Field
from triplemint.online.program import Program
from triplemint.online.secret import Secret
from triplemint.online.tracing import ProgramFunction, Tracer, program

__all__ = ["Field", "Program", "ProgramFunction", "Secret", "Tracer", "program"]
