"""Read keys as normalised text. Two keys match if and only if these texts are equal.

No party sees the keys that failed to match, so a cell that shows signs of damage is refused. Reading a normalised text
gives that text again, because the client reads a key first and the engine reads the result.
"""

import re
import unicodedata
from collections.abc import Sequence
from decimal import Decimal
from uuid import UUID

import numpy as np

from triplemint.online.io.cells.dates import TIMES
from triplemint.online.io.cells.invalid import InvalidCell, refuse_missing
from triplemint.online.io.decimals import exact
from triplemint.online.io.dtypes import KeyType
from triplemint.online.io.json_fields import SAFE_INTEGER

MAX_KEY_LENGTH = 256
SPREADSHEET_DIGITS = 15
KEEP_AS_TEXT = "export the column from its source again, as text. In pandas, read it with dtype=str."
MISSING_OR_KEY = (
    "could be either a key or a word for a missing value",
    "if it is missing, leave it empty and declare the column as tm.Nullable(tm.Key). "
    "If it is a key, declare the column as tm.Key(exact=True).",
)

_TOO_LONG = f"is longer than the {MAX_KEY_LENGTH} characters that a key may have", "use a shorter key, such as a hash."
_ROUNDED = "has been stored as a float, and may have lost digits", KEEP_AS_TEXT
# Soft hyphens, zero-width characters and marks of writing direction.
_INVISIBLE = re.compile("[\u00ad\u061c\u200b-\u200f\u202a-\u202e\u2060-\u2069\ufeff]")
_CONTROL = re.compile(r"[\x00-\x08\x0e-\x1f\x7f-\x9f]")
_UNDECODED = re.compile("[\ud800-\udfff\ufffd]")
# Three zeros would be a group of thousands.
_WHOLE_FLOAT = re.compile(r"(0|-?[1-9][0-9]*)[.,]00?")
_SCIENTIFIC = re.compile(r"-?[0-9]([.,][0-9]+e\+?|e\+)[0-9]+", re.IGNORECASE)
_FORMULA_ERROR = re.compile(r"#(ref!|value!|div/0!|num!|null!|name\?|spill!)", re.IGNORECASE)
_LONG_NUMBER = re.compile(rf"[1-9][0-9]{{{SPREADSHEET_DIGITS},}}")
# What `str` makes of the missing values of Python and pandas.
_PRINTED_MISSING = ("nan", "none", "<na>")
# This many long numbers, if all of them are round, are taken as evidence of rounding.
_ROUND_NUMBERS = 8


def read_key(cell: object, dtype: KeyType) -> str:
    text = _text(cell)
    # Normalising can shorten a text, but not by this much.
    if len(text) > 8 * MAX_KEY_LENGTH:
        raise InvalidCell(*_TOO_LONG)
    text = unicodedata.normalize("NFC", text) if dtype.exact else _folded(text)
    _check(text)
    if dtype.exact:
        return text
    if text in _PRINTED_MISSING:
        raise InvalidCell(*MISSING_OR_KEY)
    if _CONTROL.search(text):
        raise InvalidCell("has a control character", "remove it, or declare the column as tm.Key(exact=True).")
    # pandas writes 42 as 42.0 if its column has a missing value.
    whole = _WHOLE_FLOAT.fullmatch(text)
    if whole and abs(int(whole[1])) >= SAFE_INTEGER:
        raise InvalidCell(*_ROUNDED)
    return whole[1] if whole else text


def damaged_key(keys: Sequence[str | None], dtype: KeyType) -> tuple[int, InvalidCell] | None:
    """Return the position and the error of a key, if its whole column shows that it has been stored as floats."""
    distinct = [key for key in dict.fromkeys(keys) if key is not None]
    if dtype.exact:
        if not distinct or not all(map(_WHOLE_FLOAT.fullmatch, distinct)):
            return None
        problem = "is a whole number with a decimal mark, as are all in its column, so it would not match that number"
        return keys.index(distinct[0]), InvalidCell(problem, "declare the column as tm.Key, or write integers.")
    long = list(filter(_LONG_NUMBER.fullmatch, distinct))
    beyond_floats = [key for key in long if int(key) > 2 * SAFE_INTEGER]
    for group, is_round in (
        (long, lambda key: not key[SPREADSHEET_DIGITS:].strip("0")),
        (beyond_floats, lambda key: float(key) == int(key)),
    ):
        if len(group) >= _ROUND_NUMBERS and all(map(is_round, group)):
            problem = "seems to have been rounded by a spreadsheet or a float, as do all long numbers in its column"
            hint = f"{KEEP_AS_TEXT} If the keys are right, declare the column as tm.Key(exact=True)."
            return keys.index(group[0]), InvalidCell(problem, hint)
    return None


def _text(cell: object) -> str:
    if isinstance(cell, str):
        # Not `str(cell)`, which gives the name of an enumeration's member.
        return str.__str__(cell)
    if isinstance(cell, UUID):
        return str(cell)
    if isinstance(cell, bytes):
        return cell.decode(errors="replace")
    refuse_missing(cell)
    if isinstance(cell, TIMES):
        raise InvalidCell("is a date or a time, not a key", f"declare the column as tm.Date, or {KEEP_AS_TEXT}")
    number = None if isinstance(cell, bool | np.bool_) else exact(cell)
    if not isinstance(number, int):
        raise InvalidCell("is neither text nor a whole number", KEEP_AS_TEXT)
    if isinstance(cell, float | np.floating) and abs(number) >> (np.finfo(type(cell)).nmant + 1):
        raise InvalidCell(*_ROUNDED)
    if isinstance(cell, Decimal) and int(cell.as_tuple().exponent) > 0:
        raise InvalidCell(*_ROUNDED)
    if abs(number) >= 10**MAX_KEY_LENGTH:
        raise InvalidCell(*_TOO_LONG)
    return str(number)


def _folded(text: str) -> str:
    """Return the form for Unicode's compatibility caseless match, without invisible characters or outer spaces."""
    text = unicodedata.normalize("NFD", _INVISIBLE.sub("", text)).casefold()
    return unicodedata.normalize("NFKC", unicodedata.normalize("NFKD", text).casefold()).strip()


def _check(text: str) -> None:
    if not text.strip():
        refuse_missing(text)
    if len(text) > MAX_KEY_LENGTH:
        raise InvalidCell(*_TOO_LONG)
    if _UNDECODED.search(text):
        raise InvalidCell("has a character that could not be decoded", "export it from its source again, in UTF-8.")
    if _SCIENTIFIC.fullmatch(text.strip()):
        raise InvalidCell("is a number in scientific notation, and may have lost digits", KEEP_AS_TEXT)
    if _FORMULA_ERROR.fullmatch(text):
        raise InvalidCell("is the error of a spreadsheet's formula", "correct the formula.")
