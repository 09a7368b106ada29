"""What a benchmark reports: tables, whose measured cells are the median of some repeats with their spread."""

import statistics
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Self


@dataclass(frozen=True)
class Figure:
    median: float
    low: float
    high: float

    @classmethod
    def of(cls, samples: Iterable[float]) -> Self:
        values = list(samples)
        return cls(statistics.median(values), min(values), max(values))

    def scaled(self, factor: float) -> "Figure":
        return Figure(self.median * factor, self.low * factor, self.high * factor)


# None is a cell that was not measured.
Cell = Figure | float | str | None
Row = dict[str, Cell]


@dataclass(frozen=True)
class Table:
    """`columns` maps each key of a row to its heading. `notes` say how to read the table, and what it shows."""

    title: str
    columns: Mapping[str, str]
    rows: Sequence[Mapping[str, Cell]] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)

    def to_json(self, yardstick: float) -> dict[str, Any]:
        """A column `X_yardsticks` that a row leaves out is filled from its `X_ms`."""
        rows = []
        for row in self.rows:
            cells = {key: row.get(key) for key in self.columns}
            for key in self.columns.keys() - row.keys():
                if key.endswith("_yardsticks"):
                    cells[key] = _scaled(row.get(key.removesuffix("yardsticks") + "ms"), 1 / (1000 * yardstick))
            rows.append({key: _to_json(cell) for key, cell in cells.items()})
        return {"title": self.title, "columns": dict(self.columns), "rows": rows, "notes": self.notes}


def line_through(points: Mapping[int, float]) -> tuple[float, float]:
    """The slope of the best straight line, and the farthest that a point lies from it, as a share of the largest."""
    slope, start = statistics.linear_regression(list(points), list(points.values()))
    return slope, max(abs(start + slope * x - y) for x, y in points.items()) / max(points.values())


def rounded(value: float, digits: int = 4) -> float:
    """To so many significant digits, but never coarser than a whole number."""
    short = float(f"{value:.{digits}g}")
    return round(value) if abs(short) >= 10 ** (digits - 1) or short.is_integer() else short


def median(cell: Any) -> Any:
    """The one number that stands for a cell of the JSON form."""
    return cell["median"] if isinstance(cell, dict) else cell


def show(cell: Any) -> str:
    """A cell of the JSON form, in words. The spread is half the range of the repeats."""
    if cell is None or isinstance(cell, str):
        return cell or "–"
    number = rounded(median(cell), 3)
    text = f"{number:,}" if abs(number) >= 1e-4 else f"{number:.10f}".rstrip("0").rstrip(".")
    spread = (cell["high"] - cell["low"]) / 2 / abs(number) if isinstance(cell, dict) and number else 0
    return f"{text} ±{spread:.0%}" if spread >= 0.005 else text


def _scaled(cell: Cell, factor: float) -> Cell:
    if cell is None or isinstance(cell, str):
        return cell
    return cell.scaled(factor) if isinstance(cell, Figure) else cell * factor


def _to_json(cell: Cell) -> Any:
    if isinstance(cell, Figure):
        return {"median": rounded(cell.median), "low": rounded(cell.low), "high": rounded(cell.high)}
    return cell if cell is None or isinstance(cell, str) else rounded(cell)
