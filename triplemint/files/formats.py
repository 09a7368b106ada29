"""Detects a file's format, and reads the cells that an input needs."""

import gzip
import io
import zlib
from pathlib import Path

from triplemint.common.errors import InvalidInput, TooLarge, quoted
from triplemint.files.block import Block, read_block
from triplemint.files.delimited import read_delimited
from triplemint.files.grid import MAX_FILE_BYTES, MAX_UNPACKED_BYTES, Grid
from triplemint.files.json_layouts import read_json
from triplemint.files.npy import read_npy
from triplemint.files.parquet import read_parquet
from triplemint.files.selection import Requirement, select
from triplemint.files.workbook import read_workbook
from triplemint.online.io.spellings import Mark

_ZIP, _NPY, _OLE, _GZIP, _PARQUET = b"PK\x03\x04", b"\x93NUMPY", b"\xd0\xcf\x11\xe0", b"\x1f\x8b", b"PAR1\x15"
_JSON_LINES = (".jsonl", ".ndjson")
_UNSUPPORTED_SUFFIXES = frozenset(
    ".ods .xlsb .numbers .npz .zip .bz2 .xz .zst .tar .tgz .pdf .feather .arrow .pkl .rds .rdata .dta .sav".split()  # noqa: SIM905
)


def read_file(
    path: Path, wanted: Requirement, *, separator: str | None, decimal: Mark | None, sheet: str | None
) -> Block:
    """Read an input's cells. Binary formats are detected by magic bytes, and JSON by suffix. The rest is CSV or TSV."""
    source, suffix, data = str(path), Path(path.name.lower().removesuffix(".gz")).suffix, _read_limited(path)
    if suffix in _UNSUPPORTED_SUFFIXES:
        hint = "save it as CSV, TSV, xlsx, JSON, Parquet or npy, compressed with gzip at most."
        raise InvalidInput(f"{source}: {suffix} files are not read.", hint=hint)
    if len(data) > MAX_FILE_BYTES and not (data.startswith(_PARQUET) and path.is_file()):
        hint = "save only the rows and columns that are needed, or save it as Parquet."
        raise TooLarge(f"{source} is larger than {MAX_FILE_BYTES >> 20} MiB.", hint=hint)
    if data.startswith(_GZIP):
        data = _gunzip(source, data)
    if not data and suffix in (".xlsx", ".npy", ".json", ".parquet"):
        raise InvalidInput(f"{source} is empty.", hint="save or export it again.")
    if data.startswith(_OLE):
        hint = "save it as xlsx without a password, or as CSV."
        raise InvalidInput(f"{source} is an old xls workbook, or is locked with a password.", hint=hint)
    if data.startswith(_ZIP) or suffix == ".xlsx":
        return _from_one_sheet(source, read_workbook(source, data, sheet), wanted)
    if data.startswith(_PARQUET) or suffix == ".parquet":
        grid = read_parquet(source, path if len(data) > MAX_FILE_BYTES else data, wanted)
    elif data.startswith(_NPY) or suffix == ".npy":
        grid = read_npy(source, data, wanted)
    elif suffix in (".json", *_JSON_LINES):
        grid = read_json(source, data, wanted, lines=suffix in _JSON_LINES)
    else:
        grid = read_delimited(source, data, wanted, separator, decimal)
    return read_block(select(grid, wanted), wanted)


def _read_limited(path: Path) -> bytes:
    """Read the whole file, but at most one byte more than the limit."""
    try:
        with path.open("rb") as file:
            return file.read(MAX_FILE_BYTES + 1)
    except OSError as problem:
        raise InvalidInput(f"cannot read {path}: {problem.strerror}.", hint="check the path.") from None


def _gunzip(source: str, packed: bytes) -> bytes:
    try:
        data = gzip.GzipFile(fileobj=io.BytesIO(packed)).read(MAX_UNPACKED_BYTES + 1)
    except (OSError, EOFError, zlib.error):
        raise InvalidInput(f"{source} is a damaged or incomplete gzip file.", hint="copy or export it again.") from None
    if len(data) > MAX_UNPACKED_BYTES:
        hint = "save only the rows and columns that are needed, or save it as Parquet."
        raise TooLarge(f"{source} unpacks to more than {MAX_UNPACKED_BYTES >> 20} MiB.", hint=hint)
    return data


def _from_one_sheet(source: str, sheets: dict[str, Grid], wanted: Requirement) -> Block:
    """Read the one sheet that has the named columns or, if none are named, the input's shape."""
    found = {}
    for name, grid in sheets.items():
        try:
            selection = select(grid, wanted)
        except InvalidInput:
            continue
        if grid.rows:
            found[name] = read_block(selection, wanted)
    if not wanted.headers:
        found = {name: block for name, block in found.items() if block.fits(wanted)} or found
    if len(found) > 1:
        names = ", ".join(map(quoted, list(found)[:20]))
        raise InvalidInput(f"{source} has several sheets that might be meant: {names}.", hint="pick one with --sheet.")
    if found:
        return next(iter(found.values()))
    # No sheet fits. The longest is the likeliest to be meant, so raise its error.
    return read_block(select(max(sheets.values(), key=lambda grid: len(grid.rows)), wanted), wanted)
