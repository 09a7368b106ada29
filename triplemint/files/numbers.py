"""Numbers as people write them. Text is read once with each decimal mark; `cells` chooses between the readings."""

import re
from decimal import Decimal

from triplemint.files.grid import Cell, Mark, number_cell

MARKS: tuple[Mark, ...] = (".", ",")
CURRENCY = re.compile("[$€£¥₹]")

_MAX_LENGTH = 400
# Typographic minus signs, spaces and apostrophes, and full-width punctuation.
_PLAIN = str.maketrans("\u2212\u2013\uff0d\u00a0\u202f\u2009\u2019\uff0e\uff0c", "---   '.,")
_DIGIT = re.compile(r"\d")
# What most programs write. With three digits after it, the point could mark thousands.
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
    """The exact value of `text` under each decimal mark that makes it a number: "1.234" has two, "1.5" one."""
    if len(text) > _MAX_LENGTH:
        return {}
    if text.isdecimal():
        return dict.fromkeys(MARKS, Decimal(text))
    if _PLAIN_DECIMAL.fullmatch(text):
        return {".": Decimal(text)}
    if not _DIGIT.search(text):
        return {}
    parts = _SIGNED.fullmatch(_without_currency(text.translate(_PLAIN)))
    if not parts:
        return {}
    sign = "-" if parts["sign"] is None else parts["sign"]
    digits = (parts["bracketed"] or parts["trailing"] or parts["leading"]).strip()
    found = {}
    for mark, pattern in _PATTERNS.items():
        if match := pattern.fullmatch(digits):
            whole = re.sub(r"\D", "", match["grouped"]) if match["grouped"] else match["whole"]
            point = f".{match['fraction']}" if match["fraction"] else ""
            if isinstance(number := number_cell(f"{sign}{whole}{point}{match['exponent'] or ''}"), Decimal):
                found[mark] = number
    return found


def is_number(cell: Cell) -> bool:
    return isinstance(cell, Decimal | bool) or (isinstance(cell, str) and bool(readings(cell)))


def _without_currency(text: str) -> str:
    """One currency sign may stand before or after the digits, but not among them."""
    sign = CURRENCY.search(text)
    if not sign:
        return text
    before, after = text[: sign.start()], text[sign.end() :]
    return text if re.search(r"\d", before) and re.search(r"\d", after) else (before + after).strip()
