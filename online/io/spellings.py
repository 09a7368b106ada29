"""Recognise written numbers, names, bits, missing values and totals. Files and Python values share these rules."""

import re
import unicodedata
from collections.abc import Collection, Sequence
from decimal import Decimal
from typing import Literal

# A decimal mark.
Mark = Literal[".", ","]

MARKS: tuple[Mark, ...] = (".", ",")
CURRENCY = re.compile("[$€£¥₹]")
BIT_WORDS = {"true": 1, "yes": 1, "false": 0, "no": 0}

_MISSING_WORDS = frozenset({"na", "n/a", "#n/a", "<na>", "nan", "nat", "null", "none", "missing", "\\n", "."})
_TOTAL = re.compile(r"((grand |sub)?totals?|all|overall|totale|totaal|sum|summe|somme|gesamt|i alt|average|mean) ?:?")
# `to_json` writes a label of a MultiIndex as a tuple, such as ('All', '').
_FIRST_LEVEL = re.compile(r"\('([^']*)'(?:, '')+\)")
# The names, once folded, that pandas gives to an index that had none.
_INDEX_NAME = re.compile(r"|index|level \d+|unnamed: \d+")
_INFINITY = re.compile(r"[-+]?inf(inity)?", re.IGNORECASE)
_CLOCK = r"\d\d?:\d\d(:\d\d(\.\d+)?)?"
_TIME = re.compile(
    rf"\d{{4}}-\d\d-\d\d([ T]{_CLOCK}(Z|[-+]\d\d:\d\d)?)?|{_CLOCK}|-?\d+ days?(,? \+?{_CLOCK})?|P-?\d+DT[\d.HMS]+"
)
_LONGEST_NAME = 1000
_MAX_LENGTH = 400
# Typographic minus signs, spaces and apostrophes, and full-width punctuation.
_TO_ASCII = str.maketrans("\u2212\u2013\uff0d\u00a0\u202f\u2009\u2019\uff0e\uff0c", "---   '.,")
_DIGIT = re.compile(r"\d")
# The common case. It excludes exactly three digits after the point, which could then mark thousands.
_PLAIN_DECIMAL = re.compile(r"-?[0-9]++\.(?![0-9]{3}$)[0-9]++")
_SIGNED = re.compile(r"\((?P<bracketed>[^-+]+)\)|(?P<trailing>[^-+]++)-|(?P<sign>[-+]?)(?P<leading>.+)")


def _pattern(mark: str, other: str) -> re.Pattern[str]:
    thousands = rf"(?!0)\d{{1,3}}(?P<group>[{other} '])\d{{3}}(?:(?P=group)\d{{3}})*"
    lakhs = r"|(?!0)\d{1,2}(?:,\d\d)+,\d{3}" if other == "," else ""
    return re.compile(
        rf"(?=\.?\d)(?:(?P<grouped>{thousands}{lakhs})|(?P<whole>\d*+))"
        rf"(?:[{mark}](?P<fraction>\d*+))?(?(grouped)|(?P<exponent>[eE][-+]?\d{{1,9}})?)"
    )


_PATTERNS: dict[Mark, re.Pattern[str]] = {".": _pattern(".", ","), ",": _pattern(",", ".")}


def readings(text: str) -> dict[Mark, Decimal]:
    """Return the exact value of `text` under each decimal mark that fits it: "1.234" has two, "1.5" has one."""
    if len(text) > _MAX_LENGTH:
        return {}
    if text.isdecimal():
        return dict.fromkeys(MARKS, Decimal(text))
    if _PLAIN_DECIMAL.fullmatch(text):
        return {".": Decimal(text)}
    if not _DIGIT.search(text):
        return {}
    parts = _SIGNED.fullmatch(_without_currency(text.translate(_TO_ASCII)))
    if not parts:
        return {}
    sign = "-" if parts["sign"] is None else parts["sign"]
    digits = (parts["bracketed"] or parts["trailing"] or parts["leading"]).strip()
    found = {}
    for mark, pattern in _PATTERNS.items():
        if match := pattern.fullmatch(digits):
            whole = re.sub(r"\D", "", match["grouped"]) if match["grouped"] else match["whole"]
            point = f".{match['fraction']}" if match["fraction"] else ""
            found[mark] = Decimal(f"{sign}{whole}{point}{match['exponent'] or ''}")
    return found


def folded(name: object) -> str:
    """Normalise a name for comparison, ignoring its case, its spacing and the way its accents are encoded."""
    if len(text := str(name)) > _LONGEST_NAME:
        return text
    text = unicodedata.normalize("NFKC", text).casefold()
    return " ".join(text.replace("\u200b", "").replace("\ufeff", "").replace("_", " ").split())


def marks_missing(cell: object) -> bool:
    """Return whether the cell is a word that programs write for a missing value, such as R's NA."""
    return isinstance(cell, str) and cell.strip().casefold() in _MISSING_WORDS


def marks_infinity(cell: object) -> bool:
    return isinstance(cell, str) and bool(_INFINITY.fullmatch(cell.strip()))


def marks_time(cell: object) -> bool:
    """Return whether the cell is a date, a time or a duration as pandas writes it, such as "1 days"."""
    return isinstance(cell, str) and bool(_TIME.fullmatch(cell.strip()))


def marks_total(cell: object) -> bool:
    """Return whether the cell is the label of a row of totals, such as the "All" of a pivot table."""
    if not isinstance(cell, str):
        return False
    levels = _FIRST_LEVEL.fullmatch(cell)
    return bool(_TOTAL.fullmatch(folded(levels[1] if levels else cell)))


def label_columns(names: Sequence[object], used: Collection[int]) -> list[int]:
    """Return the unused columns that may label a row: any index, the first other, and a second before the data."""
    start, in_use = min(used, default=0), set(used)
    index = {k for k in range(start) if _INDEX_NAME.fullmatch(folded(names[k]))}
    others = [k for k in range(len(names)) if k not in in_use and k not in index]
    return sorted([*index, *others[:1], *(k for k in others[1:2] if k < start)])


def total_column(names: Sequence[object], row: Sequence[object], used: Collection[int]) -> int | None:
    """Return the column that labels the row as a total, if any. An index or a row number may precede it."""
    for column in label_columns(names, used):
        if marks_total(cell := row[column]):
            return column
        if isinstance(cell, str) and not readings(cell) and not _INDEX_NAME.fullmatch(folded(names[column])):
            break
    return None


def _without_currency(text: str) -> str:
    """Remove one currency sign from before or after the digits, but not from among them."""
    sign = CURRENCY.search(text)
    if not sign:
        return text
    before, after = text[: sign.start()], text[sign.end() :]
    return text if re.search(r"\d", before) and re.search(r"\d", after) else (before + after).strip()
