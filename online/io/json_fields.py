"""Read and validate the JSON objects of a program, which are untrusted input."""

import re
from typing import Any

from triplemint.common.errors import InvalidInput, quoted
from triplemint.online.io.limits import MAX_AXES, MAX_DIGITS, MAX_ELEMENTS, MAX_NAME, check_limit
from triplemint.online.io.shapes import Shape, size_of

# JavaScript's numbers are exact up to here. Larger integers travel as decimal strings.
SAFE_INTEGER = 2**53
_DECIMAL = re.compile(rf"-?[0-9]{{1,{MAX_DIGITS}}}")
_LARGEST = 10**MAX_DIGITS


def integer_to_json(value: int) -> int | str:
    return value if -SAFE_INTEGER <= value <= SAFE_INTEGER else str(value)


def is_name(value: object) -> bool:
    return isinstance(value, str) and 0 < len(value) <= MAX_NAME and value.isprintable()


class ObjectReader:
    """Reads one JSON object. Each field is read once, as a given type, and `finish` refuses any unread field."""

    def __init__(self, document: object, what: str) -> None:
        if not isinstance(document, dict):
            raise InvalidInput(f"{what} must be a JSON object.")
        self._unread: dict[Any, Any] = dict(document)

    def __contains__(self, key: str) -> bool:
        return key in self._unread

    def get(self, key: str) -> Any:
        if key not in self._unread:
            raise InvalidInput(f'"{key}" is missing.')
        return self._unread.pop(key)

    def finish(self) -> None:
        for key in self._unread:
            raise InvalidInput(f"{quoted(key)} is not a known field.")

    def flag(self, key: str) -> bool:
        value = self._unread.pop(key, False)
        if not isinstance(value, bool):
            raise InvalidInput(f'"{key}" must be true or false.')
        return value

    def name(self, key: str = "name") -> str:
        value: str = self.get(key)
        if not is_name(value):
            raise InvalidInput(f'"{key}" must be a text of 1 to {MAX_NAME} printable characters.')
        return value

    def integer(self, key: str, low: int, high: int) -> int:
        value = self.get(key)
        if type(value) is not int or not low <= value <= high:
            raise InvalidInput(f'"{key}" must be an integer from {low:,} to {high:,}.')
        return value

    def items(self, key: str) -> list[Any]:
        value = self.get(key)
        if not isinstance(value, list):
            raise InvalidInput(f'"{key}" must be a list.')
        return value

    def integers(self, key: str, low: int, high: int) -> list[int]:
        values = self.items(key)
        if values and (set(map(type, values)) != {int} or min(values) < low or max(values) > high):
            raise InvalidInput(f'"{key}" must be a list of integers from {low:,} to {high:,}.')
        return values

    def wide_integers(self, key: str) -> list[int]:
        return [_wide_integer(value, key) for value in self.items(key)]

    def wide_integer(self, key: str) -> int:
        return _wide_integer(self.get(key), key)

    def shape(self) -> Shape:
        lengths = self.items("shape")
        check_limit(len(lengths), MAX_AXES, "axes in one array")
        for length in lengths:
            if type(length) is not int or length < 0:
                raise InvalidInput('"shape" must be a list of integers that are not negative.')
            check_limit(length, MAX_ELEMENTS, "elements in one array")
        size_of(tuple(lengths))
        return tuple(lengths)


def _wide_integer(value: object, key: str) -> int:
    if (type(value) is int and abs(value) < _LARGEST) or (type(value) is str and _DECIMAL.fullmatch(value)):
        return int(value)
    raise InvalidInput(f'"{key}" takes integers of at most {MAX_DIGITS} digits, as numbers or decimal strings.')
