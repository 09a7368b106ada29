"""Fill the tables of docs/performance.md from the recorded figures. `make bench-page` runs it.

A block runs from `<!-- figures NAME… -->` to `<!-- end -->`. A NAME is a table, as in `triples/kernels`; all tables of
a suite, as in `online/*`; or `targets`. The text around the blocks is left as it is.
"""

import re
from collections.abc import Iterable, Iterator, Sequence

from benchmarks.recorded import DOCS, Recorded, recorded
from benchmarks.targets import targets
from triplemint.bench.tables import show

PAGE = DOCS / "performance.md"
_BLOCK = re.compile(r"(<!-- figures (.+?) -->\n).*?(<!-- end -->)", re.DOTALL)
_FOLD_ABOVE_ROWS = 14
# Columns that are left out of a table from a busy machine. A node's CPU grows with the time for which it waits.
_ON_THE_CLOCK = re.compile(r"wall_|^(per_second|time|node_us|workers_fed)$")


def markdown(headings: Sequence[str], rows: Sequence[Sequence[str]]) -> str:
    numeric = [all(re.fullmatch(r"[\d,.]+( ±\d+%)?|–", row[k]) for row in rows) for k in range(len(headings))]
    lines = [headings, ["---:" if right else "---" for right in numeric], *rows]
    return "\n".join(f"| {' | '.join(line)} |" for line in lines)


def _source(part: Recorded) -> str:
    """The command for this table alone, and whatever limits the run's worth."""
    run = part.run
    command = re.sub(r"( --only \S+)+|(?= --|$)", f" --only {part.name}", run["command"], count=1)
    facts = [f"yardstick {run['yardstick_ms']:.1f} ms", *["the machine was busy"] * part.busy]
    return f"`{command}` ({'; '.join(facts)})"


def table(parts: Sequence[Recorded]) -> str:
    """Several recordings of one table are joined."""
    first = parts[0].table

    def hidden(part: Recorded, key: str) -> bool:
        return part.busy and bool(_ON_THE_CLOCK.search(key))

    columns = {key: text for key, text in first["columns"].items() if not all(hidden(part, key) for part in parts)}
    rows = [[show(None if hidden(p, key) else row[key]) for key in columns] for p in parts for row in p.table["rows"]]
    sources = ", ".join(map(_source, parts))
    body = "\n\n".join(filter(None, [markdown(list(columns.values()), rows), " ".join(first["notes"]), sources]))
    if len(rows) > _FOLD_ABOVE_ROWS:
        return f"<details><summary><b>{first['title']}</b></summary>\n\n{body}\n\n</details>"
    return f"**{first['title']}**\n\n{body}"


def blocks(names: Iterable[str]) -> Iterator[str]:
    for name in names:
        if name == "targets":
            yield markdown(["", "Target", "Measured", "Met"], list(targets()))
        elif parts := recorded(name):
            yield from (table([p for p in parts if p.name == key]) for key in dict.fromkeys(p.name for p in parts))
        else:
            yield f"`{name}` has not been recorded."


def filled(page: str) -> str:
    return _BLOCK.sub(
        lambda found: "{}\n{}\n\n{}".format(found[1], "\n\n".join(blocks(found[2].split())), found[3]), page
    )


if __name__ == "__main__":
    PAGE.write_text(filled(PAGE.read_text()))
