"""Read dates as days since 1 January 1970. A cell must name one whole day, in a way that has only one reading."""

import contextlib
import datetime
import re

import numpy as np

from triplemint.online.io.cells.invalid import InvalidCell, refuse_missing
from triplemint.online.io.decimals import exact

TIMES = (np.datetime64, np.timedelta64, datetime.date, datetime.time, datetime.timedelta)

_EPOCH = datetime.date(1970, 1, 1)
_LONGEST = 64
_WRITE_ISO = "write the dates as YYYY-MM-DD, such as 2024-01-31."
_NOT_A_DATE = "is not a date", _WRITE_ISO
_TIME_OF_DAY = (
    "has a time of day, and a date is a whole day",
    "keep only the day, in the time zone that you mean. Use .dt.date in pandas, or INT() in a spreadsheet.",
)
# Not `calendar.month_name`, which depends on the locale.
_MONTH_NAMES = "january february march april may june july august september october november december".split()  # noqa: SIM905
_MONTHS = {name[:length]: number for number, name in enumerate(_MONTH_NAMES, 1) for length in (3, 4, None)}
_WITH_CLOCK = re.compile(
    r"(?P<day>.+?)(?:t|,? )(?P<clock>\d\d?(?::\d\d){1,2}(?:[.,]\d+)?(?: ?[ap]m)?) ?(?:z|utc|[-+]\d\d(?::?\d\d)?)?"
)
_MIDNIGHT = re.compile(r"[0:.,]+|12[0:.,]+ ?am")
_SPELLINGS = [
    re.compile(pattern)
    for pattern in (
        r"(?P<year>\d{4})([-/.])(?P<month>\d\d?)\2(?P<day>\d\d?)",
        r"(?P<year>(?:19|20)\d\d)(?P<month>\d\d)(?P<day>\d\d)",
        r"(?P<day>\d\d?)([-/.])(?P<month>\d\d?)\2(?P<year>\d{4})",
        r"(?P<month>\d\d?)([-/.])(?P<day>\d\d?)\2(?P<year>\d{4})",
        r"(?P<day>\d\d?)[- ]?(?P<month>[a-z]+)\.?[- ]?(?P<year>\d{4})",
        r"(?P<month>[a-z]+)\.? (?P<day>\d\d?),? (?P<year>\d{4})",
    )
]
_SHORT_YEAR = re.compile(r"\d\d?([-/. ])(\d\d?|[a-z]+)\1\d\d")


def date_of(days: int) -> datetime.date:
    return _EPOCH + datetime.timedelta(days)


def read_date(cell: object) -> int:
    """Return a date's days since 1970. Midnight stands for the day that it begins, in its own time zone."""
    refuse_missing(cell)
    if isinstance(cell, np.datetime64):
        cell = _from_numpy(cell)
    elif isinstance(cell, str):
        cell = _from_text(cell)
    elif isinstance(cell, datetime.datetime) and (cell.time() != datetime.time() or getattr(cell, "nanosecond", False)):
        raise InvalidCell(*_TIME_OF_DAY)
    if not isinstance(cell, datetime.date):
        raise _not_a_date(cell)
    return datetime.date(cell.year, cell.month, cell.day).toordinal() - _EPOCH.toordinal()


def _from_numpy(cell: np.datetime64) -> datetime.date:
    if np.datetime_data(cell.dtype)[0] in ("Y", "M", "W"):
        raise InvalidCell("is a year, a month or a week, not a day", 'convert it with .astype("datetime64[D]").')
    day = cell.astype("datetime64[D]")
    if day != cell:
        raise InvalidCell(*_TIME_OF_DAY)
    if not isinstance(date := day.item(), datetime.date):
        raise InvalidCell("is outside the years 1 to 9999", "correct it.")
    return date


def _from_text(cell: str) -> datetime.date:
    if len(text := " ".join(cell.lower().split())) > _LONGEST:
        raise InvalidCell(*_NOT_A_DATE)
    timed = _WITH_CLOCK.fullmatch(text)
    text, dates = timed["day"] if timed else text, set()
    for parts in filter(None, (spelling.fullmatch(text) for spelling in _SPELLINGS)):
        with contextlib.suppress(ValueError):
            month = _MONTHS.get(parts["month"]) or int(parts["month"])
            dates.add(datetime.date(int(parts["year"]), month, int(parts["day"])))
    if len(dates) > 1:
        raise InvalidCell("is ambiguous: its day or its month may come first", _WRITE_ISO)
    if _SHORT_YEAR.fullmatch(text):
        raise InvalidCell("is ambiguous: its year has only two digits", _WRITE_ISO)
    if not dates:
        raise _not_a_date(text)
    if timed and not _MIDNIGHT.fullmatch(timed["clock"]):
        raise InvalidCell(*_TIME_OF_DAY)
    return dates.pop()


def _not_a_date(cell: object) -> InvalidCell:
    if isinstance(cell, (bool, *TIMES)) or exact(cell) is None:
        return InvalidCell(*_NOT_A_DATE)
    return InvalidCell(
        "is a number, which could count days or seconds from 1900, 1904 or 1970",
        'format the cells as dates, or write them as YYYY-MM-DD. With to_json, pass date_format="iso".',
    )
