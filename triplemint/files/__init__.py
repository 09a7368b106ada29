"""Reads inputs from files as people save them, and writes outputs. The rules are in docs/guide/input-files.md.

A reader for each format produces a `Grid` of cells. `selection` finds the header and the columns in its top rows,
`block` reads those columns from the whole file, `cells` converts them to values, and `reader` checks the result.
"""

from triplemint.files.outputs import check_output_path, write_outputs
from triplemint.files.reader import read_input

__all__ = ["check_output_path", "read_input", "write_outputs"]
