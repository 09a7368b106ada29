"""The cells of a benchmark's tables, and their forms as JSON and as text."""

import statistics
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple


class Figure(NamedTuple):
    """The median and the range of a repeated measurement."""

    median: float
    low: float
    high: float

    @classmethod
    def of(cls, samples: Sequence[float]) -> "Figure":
        return cls(statistics.median(samples), min(samples), max(samples))

    def scaled(self, factor: float) -> "Figure":
        return Figure(self.median * factor, self.low * factor, self.high * factor)


Figures = dict[str, Figure]
# None marks a cell that was not measured.
Row = Mapping[str, Figure | float | str | None]


def prefixed(prefix: str, row: Row) -> Row:
    """Rename a row's keys, so that it can stand beside another measurement in one row."""
    return {f"{prefix}_{key}": cell for key, cell in row.items()}


def cell_to_json(row: Row, key: str, yardstick: float) -> Any:
    """Return one cell as JSON. A missing `X_us` or `X_yardsticks` is converted from the row's `X_ms`."""
    name, _, unit = key.rpartition("_")
    cell, factor, factors = row.get(key), 1.0, {"us": 1000, "yardsticks": 1 / (1000 * yardstick)}
    if cell is None and unit in factors:
        cell, factor = row.get(f"{name}_ms"), factors[unit]
    if isinstance(cell, Figure):
        return {field: rounded(value) for field, value in cell.scaled(factor)._asdict().items()}
    return cell if cell is None or isinstance(cell, str) else rounded(cell * factor)


def rounded(value: float, digits: int = 4) -> float:
    """Round to significant digits, but keep every digit before the decimal point."""
    short = float(f"{value:.{digits}g}")
    return round(value) if abs(short) >= 10 ** (digits - 1) or short.is_integer() else short


def median(cell: Any) -> Any:
    """Return the median of a JSON cell that was measured, and any other cell as it is."""
    return cell["median"] if isinstance(cell, dict) else cell


def cell_to_text(cell: Any) -> str:
    """Format a JSON cell to three digits, followed by half the range of its repeats."""
    if cell is None or isinstance(cell, str):
        return cell or "–"
    number = rounded(median(cell), 3)
    text = f"{number:,}" if abs(number) >= 1e-4 else f"{number:.10f}".rstrip("0").rstrip(".")
    spread = (cell["high"] - cell["low"]) / 2 / abs(number) if isinstance(cell, dict) and number else 0
    return f"{text} ±{spread:.0%}" if spread >= 0.005 else text
