"""Reads Parquet with pyarrow, an optional dependency. Only the columns in use are read from the file."""

import contextlib
import re
from collections.abc import Iterable, Iterator
from itertools import repeat
from pathlib import Path
from typing import Any

from triplemint.common.errors import InvalidInput, TooLarge
from triplemint.files.grid import DATE, MAX_UNPACKED_BYTES, NESTED, Grid, Unusable
from triplemint.files.selection import Requirement
from triplemint.files.structured import typed_grid
from triplemint.online.io.dtypes import DateType
from triplemint.online.io.spellings import folded

_UNNAMED_INDEX = re.compile(r"__index_level_\d+__")
_BATCH_CELLS = 1 << 16


def read_parquet(source: str, content: Path | bytes, wanted: Requirement) -> Grid:
    try:
        import pyarrow
        import pyarrow.parquet
    except ImportError:
        raise InvalidInput(
            f"{source} is a Parquet file, and reading one needs pyarrow, which is not installed.",
            hint="install it with pip install 'triplemint[parquet]', or save the file as CSV.",
        ) from None

    def opened(**options: Any) -> Any:
        stream = pyarrow.BufferReader(content) if isinstance(content, bytes) else pyarrow.OSFile(str(content))
        return pyarrow.parquet.ParquetFile(stream, page_checksum_verification=True, **options)

    with _translate_errors(source), opened() as file:
        schema = file.schema_arrow
        # pandas stores an index after the columns. It comes first here, as it does in a CSV file.
        index = (schema.pandas_metadata or {}).get("index_columns", [])
        fields = sorted(schema, key=lambda field: field.name not in index)
        names = ["" if _UNNAMED_INDEX.fullmatch(field.name) else field.name for field in fields]
        wanted.check_width(source, len(names))
        asked = set(map(folded, wanted.headers))
        if not asked <= set(map(folded, names)):
            # A column is missing. The names alone are enough for the error.
            return typed_grid(source, tuple, names)
        kept = wanted.columns_to_read(names)
        dates = {folded(wanted.headers[k]) for k in wanted.columns_of(DateType)}
        unusable = {k: _unusable_cell(fields[k].type, folded(names[k]) in dates) for k in kept}
        stored = [fields[k].name for k in kept if not unusable[k]]

    def rows() -> Iterator[Iterable[Any]]:
        # The sizes that the file states are not used: pyarrow aborts the process if that part of it is damaged.
        unpacked = 0
        # Text stays in its dictionary, so that a long text that is repeated in every row is unpacked only once.
        with _translate_errors(source), opened(read_dictionary=stored) as file:
            for batch in file.iter_batches(_BATCH_CELLS // (len(kept) or 1) + 1, columns=stored, use_threads=False):
                columns: list[Iterable[Any]] = []
                for k in kept:
                    if unusable[k]:
                        columns.append(repeat(unusable[k], batch.num_rows))
                        continue
                    values, size = _values(batch.column(fields[k].name))
                    columns.append(values)
                    unpacked += size if not asked or folded(names[k]) in asked else 0
                    _check_unpacked_size(source, unpacked)
                yield from zip(*columns, strict=True)

    return typed_grid(source, rows, [names[k] for k in kept])


@contextlib.contextmanager
def _translate_errors(source: str) -> Iterator[None]:
    try:
        yield
    except InvalidInput:
        raise
    except Exception:
        # pyarrow raises many kinds of exception, and their texts may quote the file.
        raise InvalidInput(f"{source} is damaged, or is not a Parquet file.", hint="copy or export it again.") from None


def _unusable_cell(kind: Any, as_date: bool) -> Unusable | None:
    """Return the placeholder for every cell of a column whose type holds nothing that can be read, or else None."""
    from pyarrow import types

    if types.is_dictionary(kind):
        return _unusable_cell(kind.value_type, as_date)
    if as_date and (types.is_date(kind) or types.is_timestamp(kind)):
        return None
    # pandas stores a period as an integer, under a type of its own.
    if types.is_temporal(kind) or getattr(kind, "extension_name", "") == "pandas.period":
        return DATE
    return NESTED if types.is_nested(getattr(kind, "storage_type", kind)) else None


def _check_unpacked_size(source: str, size: int) -> None:
    if size > MAX_UNPACKED_BYTES:
        raise TooLarge(
            f"{source} unpacks to more than {MAX_UNPACKED_BYTES >> 20} MiB in the columns that are needed.",
            hint="save only the rows that are needed.",
        )


def _values(column: Any) -> tuple[list[Any], int]:
    """Return the column as Python values, and its unpacked size in bytes."""
    from pyarrow import compute, types

    if types.is_temporal(column.type):
        # NumPy holds every date that Arrow can, but has no time zones.
        local = compute.local_timestamp(column) if getattr(column.type, "tz", None) else column
        return list(local.to_numpy(zero_copy_only=False)), column.nbytes
    if not hasattr(column, "dictionary"):
        return column.to_pylist(), column.nbytes
    used = column.indices.unique().drop_null()
    entries = column.dictionary.take(used)
    texts = dict(zip(used.to_pylist(), entries.to_pylist(), strict=True))
    return list(map(texts.get, column.indices.to_pylist())), entries.nbytes
