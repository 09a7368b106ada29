"""The dict of outputs and the lists of records that Python callers get. Notebooks show them as tables."""

from collections.abc import Iterable, Mapping
from html import escape
from typing import Any, Self

from triplemint.online.io.display import Typed, fraction_bits_of, output_lines, rows_text, shortened, table_cells
from triplemint.online.io.specs import Output, Structure

# Without these classes, a notebook typesets whatever stands between two dollar signs.
_BLOCK = '<div class="tex2jax_ignore mathjax_ignore">{}</div>'


class Records(list[dict[str, Any]]):
    """A table, as a dict for each row."""

    def __init__(self, records: Iterable[dict[str, Any]], structure: Structure) -> None:
        super().__init__(records)
        self.structure = structure

    @property
    def columns(self) -> list[str]:
        """The names of the columns, even if there are no rows."""
        return [member.name for member in self.structure.members]

    def _repr_html_(self, name: str | None = None) -> str:
        cells = table_cells(shortened(self), self.structure)
        caption = escape(f"{name}: " * bool(name) + rows_text(len(self)))
        header = _html_row("th", cells)
        body = "".join(_html_row("td", row) for row in zip(*cells.values(), strict=True))
        return _BLOCK.format(f"<table><caption>{caption}</caption><thead>{header}</thead><tbody>{body}</tbody></table>")


class Outputs(dict[str, Any]):
    """Exact values by name.

    `fraction_bits` gives the precision of the arrays that are fixed point. `structures` describes records and objects.
    """

    def __init__(
        self,
        values: Mapping[str, Any],
        fraction_bits: Mapping[str, int],
        structures: Mapping[str, Structure] | None = None,
    ) -> None:
        super().__init__(values)
        self.fraction_bits = dict(fraction_bits)
        self.structures = dict(structures or {})

    @classmethod
    def of(cls, specs: Mapping[str, Typed], values: Mapping[str, Any]) -> Self:
        return cls(values, fraction_bits_of(specs), structures_of(specs))

    def _repr_html_(self) -> str | None:
        """Return HTML for a notebook. Without records or objects, None leaves it to show the dict."""
        if not self.structures:
            return None
        return "".join(self._html(name, value) for name, value in self.items())

    def _html(self, name: str, value: Any) -> str:
        if isinstance(value, Records):
            return value._repr_html_(name)
        lines = output_lines(name, value, self.fraction_bits.get(name), self.structures.get(name))
        return _BLOCK.format("<pre>" + escape("\n".join(lines)) + "</pre>")


def structures_of(specs: Mapping[str, Typed]) -> dict[str, Structure]:
    return {name: spec.structure for name, spec in specs.items() if isinstance(spec, Output) and spec.structure}


def _html_row(tag: str, cells: Iterable[str]) -> str:
    return "<tr>" + "".join(f"<{tag}>{escape(cell)}</{tag}>" for cell in cells) + "</tr>"
