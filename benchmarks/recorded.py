"""The recorded figures, as the performance page and its plots read them."""

import json
from dataclasses import dataclass
from pathlib import Path
from typing import Any

FOLDER = Path(__file__).with_name("figures")
DOCS = Path(__file__).parents[1] / "docs"


@dataclass(frozen=True)
class Recorded:
    """One table, and the run that it is from."""

    run: dict[str, Any]
    name: str

    @property
    def table(self) -> dict[str, Any]:
        return self.run["tables"][self.name]

    @property
    def busy(self) -> bool:
        return self.run["busy"]

    @property
    def rows(self) -> list[dict[str, Any]]:
        """With the median in place of each measured figure."""
        return [{k: v["median"] if isinstance(v, dict) else v for k, v in row.items()} for row in self.table["rows"]]


def recorded(name: str) -> list[Recorded]:
    """All recordings of a table, which is named as in "triples/kernels", or of all in "triples/*"."""
    suite, table = name.split("/")
    runs = [json.loads(path.read_text()) for path in sorted(FOLDER.glob("*.json"))]
    return [Recorded(run, key) for run in runs if run["suite"] == suite for key in run["tables"] if table in (key, "*")]


def rows(name: str, **wanted: object) -> list[dict[str, Any]]:
    return [row for each in recorded(name) for row in each.rows if wanted.items() <= row.items()]
