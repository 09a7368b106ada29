"""Read the cells of a `tm.Category` column as the positions of their labels."""

from collections.abc import Callable
from fractions import Fraction

from triplemint.common.errors import suggestion
from triplemint.online.io import containers
from triplemint.online.io.cells.dates import TIMES
from triplemint.online.io.cells.invalid import InvalidCell, refuse_missing
from triplemint.online.io.decimals import exact
from triplemint.online.io.dtypes import Category
from triplemint.online.io.json_fields import SAFE_INTEGER
from triplemint.online.io.spellings import folded, readings


def label_finder(dtype: Category) -> Callable[[object], int | None]:
    """Return a function from a cell to its label's position. Case and spaces matter only to tell labels apart."""
    alike: dict[str, list[int]] = {}
    for position, label in enumerate(dtype.labels):
        alike.setdefault(folded(label), []).append(position)
    positions = {key: group[0] for key, group in alike.items() if len(group) == 1}
    positions |= {str(label): position for position, label in enumerate(dtype.labels)}

    def find(cell: object) -> int | None:
        if not isinstance(cell, str | int) and containers.is_interval(cell):
            cell = str(cell)
        if isinstance(cell, str):
            if cell in positions:
                return positions[cell]
            found = set(readings(cell.strip()).values())
            keys, number = [cell.strip(), folded(cell)], exact(found.pop()) if len(found) == 1 else None
        elif isinstance(cell, TIMES) or (number := exact(cell)) is None or not -SAFE_INTEGER <= number <= SAFE_INTEGER:
            return None
        else:
            keys = [] if isinstance(cell, Fraction) else [str(cell), folded(cell)]
        if isinstance(number, int) and abs(number) <= SAFE_INTEGER:
            keys.append(str(number))
        return next((positions[key] for key in keys if key in positions), None)

    return find


def label_reader(dtype: Category) -> Callable[[object], int]:
    find = label_finder(dtype)

    def read(cell: object) -> int:
        if (position := find(cell)) is None:
            refuse_missing(cell)
            raise InvalidCell("is not one of the column's labels", suggestion(None, list(map(str, dtype.labels))))
        return position

    return read
