"""From a path to the cells that an input needs, whatever the file's format."""

import contextlib
from pathlib import Path

from triplemint.common.errors import InvalidInput, TooLarge
from triplemint.files.delimited import read_delimited
from triplemint.files.grid import MAX_FILE_BYTES, Grid, Mark
from triplemint.files.selection import Selection, Wanted, select
from triplemint.files.structured import read_json, read_npy
from triplemint.files.workbook import read_workbook
from triplemint.online.document import quoted

_ZIP, _NPY, _OLE = b"PK\x03\x04", b"\x93NUMPY", b"\xd0\xcf\x11\xe0"
_UNREAD_SUFFIXES = (".ods", ".xlsb", ".numbers", ".parquet", ".npz", ".zip", ".gz", ".pdf")


def select_from_file(
    path: Path, wanted: Wanted, *, separator: str | None, decimal: Mark | None, sheet: str | None
) -> Selection:
    """A workbook and an npy file are known by their first bytes, and JSON by its suffix. The rest is delimited text."""
    source, suffix, data = str(path), path.suffix.lower(), _contents(path)
    if not data and suffix in (".xlsx", ".npy", ".json"):
        raise InvalidInput(f"{source} is empty.", hint="save or export it again.")
    if data.startswith(_OLE):
        hint = "save it as xlsx without a password, or as CSV."
        raise InvalidInput(f"{source} is an old xls workbook, or is locked with a password.", hint=hint)
    if suffix in _UNREAD_SUFFIXES:
        raise InvalidInput(f"{source}: {suffix} files are not read.", hint="save it as CSV, TSV, xlsx, JSON or npy.")
    if data.startswith(_ZIP) or suffix == ".xlsx":
        return _from_one_sheet(source, read_workbook(source, data, sheet, wanted), wanted)
    if data.startswith(_NPY) or suffix == ".npy":
        return select(read_npy(source, data, wanted), wanted)
    if suffix == ".json":
        return select(read_json(source, data, wanted), wanted)
    return select(read_delimited(source, data, wanted, separator, decimal), wanted)


def _contents(path: Path) -> bytes:
    try:
        with path.open("rb") as file:
            data = file.read(MAX_FILE_BYTES + 1)
    except OSError as problem:
        raise InvalidInput(f"cannot read {path}: {problem.strerror}.", hint="check the path.") from None
    if len(data) > MAX_FILE_BYTES:
        hint = "save only the rows and columns that are needed."
        raise TooLarge(f"{path} is larger than {MAX_FILE_BYTES >> 20} MiB.", hint=hint)
    return data


def _from_one_sheet(source: str, sheets: dict[str, Grid], wanted: Wanted) -> Selection:
    """The only sheet that has the columns or, where none are named, the shape."""
    found = {}
    for name, grid in sheets.items():
        with contextlib.suppress(InvalidInput):
            if grid.rows:
                found[name] = select(grid, wanted)
    if not wanted.headers:
        found = {name: selection for name, selection in found.items() if wanted.fits(selection)} or found
    if len(found) > 1:
        names = ", ".join(map(quoted, list(found)[:20]))
        raise InvalidInput(f"{source} has several sheets that might be meant: {names}.", hint="pick one with --sheet.")
    if found:
        return next(iter(found.values()))
    # No sheet will do. The longest gives the likeliest reason.
    return select(max(sheets.values(), key=lambda grid: len(grid.rows)), wanted)
