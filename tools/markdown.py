"""Markdown that renders alike on a git host and in the site."""

import re
from collections.abc import Iterable, Sequence


def escape(text: str) -> str:
    """Join `text` into one line, and escape the characters that are markup, except within backticks."""
    parts = re.split(r"(`[^`]*`)", " ".join(text.split()))
    parts[::2] = [re.sub(r"([\\*|])", r"\\\1", part).replace("<", "&lt;") for part in parts[::2]]
    return "".join(parts)


def code(text: str) -> str:
    """Format `text` as code for a table. A `|` becomes `/`, because a git host would take it for the cell's end."""
    return f"`{text.replace('|', '/')}`"


def table(headings: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    return "\n".join(f"| {' | '.join(cells)} |" for cells in (headings, ["---"] * len(headings), *rows))
