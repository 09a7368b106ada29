"""Reads NumPy's npy files."""

import io
import math
from typing import Any

import numpy as np

from triplemint.common.errors import InvalidInput
from triplemint.files.grid import Grid, check_size
from triplemint.files.selection import Requirement
from triplemint.files.structured import typed_grid


def read_npy(source: str, data: bytes, wanted: Requirement) -> Grid:
    """Read an array of numbers, or a record array whose fields are columns. Nothing is unpickled."""
    try:
        stream = io.BytesIO(data)
        is_version_1 = np.lib.format.read_magic(stream) == (1, 0)
        read_header = np.lib.format.read_array_header_1_0 if is_version_1 else np.lib.format.read_array_header_2_0
        declared_shape, _, dtype = read_header(stream)
        check_size(source, math.prod(length or 1 for length in declared_shape))
        if math.prod(declared_shape) * dtype.itemsize > len(data):
            raise EOFError
        array = np.load(io.BytesIO(data), allow_pickle=False)
        _check_text(array)
    except InvalidInput:
        raise
    except Exception:
        # NumPy passes on whatever its parser of the header raises.
        raise InvalidInput(
            f"{source} is damaged, or holds Python objects.", hint="write it with numpy.save, from an array of numbers."
        ) from None
    if names := array.dtype.names:
        kept, records = [names[column] for column in wanted.columns_to_read(names)], array.ravel()
        return typed_grid(source, lambda: zip(*(records[name] for name in kept), strict=True), kept)
    shape = wanted.shape
    if max(array.ndim, len(shape or ())) > 2 and array.shape != shape:
        needed = "columns are needed" if shape is None else f"the input has the shape {shape}"
        raise InvalidInput(f"{source} has the shape {array.shape}, and {needed}.", hint="save it in the input's shape.")
    rows = array.reshape(math.prod(array.shape[:-1]), array.shape[-1]) if array.ndim > 1 else array.reshape(-1, 1)
    return typed_grid(source, lambda: rows, None)


def _check_text(array: np.ndarray[Any, Any]) -> None:
    """Raise if a string is not valid UTF-32. NumPy does not check, and an invalid string can crash the interpreter."""
    for name in array.dtype.names or ():
        _check_text(array[name])
    if array.dtype.kind == "U":
        array.tobytes().decode("utf-32-be" if array.dtype.str.startswith(">") else "utf-32-le")
