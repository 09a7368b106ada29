"""Inputs from files as people save them, and outputs to files. docs/files.md gives the rules."""

from triplemint.files.outputs import check_output_path, write_outputs
from triplemint.files.reader import read_input

__all__ = ["check_output_path", "read_input", "write_outputs"]
