"""Fill the tables of docs/reference/performance.md from the recordings in figures/.

A recording is the JSON output of one `triplemint bench`, with that `command`. To add one, write a file that has only
the command, and record it. On the page, a block from `<!-- figures SUITE/TABLE… -->` to `<!-- end -->` is generated.
"""

import argparse
import json
import re
import subprocess
import sys
from pathlib import Path

from triplemint.bench.tables import cell_to_text

FIGURES = Path(__file__).with_name("figures")
PAGE = Path(__file__).parents[1] / "docs/reference/performance.md"
_BLOCK = re.compile(r"(<!-- figures (.+?) -->\n).*?(?=<!-- end -->)", re.DOTALL)


def record(path: Path, mpyc_python: str | None) -> None:
    """Run a recording's command again, and replace the recording unless other programs disturbed the run."""
    command = json.loads(path.read_text())["command"]
    options = ["--json", *(["--mpyc-python", mpyc_python] if mpyc_python else [])]
    report = json.loads(subprocess.check_output([sys.executable, "-P", "-m", *command.split(), *options]))
    if report["busy"]:
        sys.exit(f"{path.stem} was not recorded, because the machine was busy.")
    path.write_text(json.dumps({"command": command, **report}, ensure_ascii=False) + "\n")


def markdown(name: str) -> str:
    """Return a table with the rows of all its recordings, and the command for each. Empty columns are left out."""
    suite, key = name.split("/")
    reports = [json.loads(path.read_text()) for path in sorted(FIGURES.glob(f"{suite}*.json"))]
    reports = [report for report in reports if key in report.get("tables", {})]
    tables = [report["tables"][key] for report in reports]
    table, rows = max(tables, key=lambda each: len(each["columns"])), [row for each in tables for row in each["rows"]]
    columns = [column for column in table["columns"] if any(row.get(column) is not None for row in rows)]
    lines = [
        [table["columns"][column] for column in columns],
        ["---" if isinstance(rows[0].get(column, ""), str) else "---:" for column in columns],
        *([cell_to_text(row.get(column)) for column in columns] for row in rows),
    ]
    commands = [re.sub(r"( --only \S+)+|(?= --|$)", f" --only {key}", report["command"], count=1) for report in reports]
    sources = [
        f"`{c}` (yardstick {report['yardstick_ms']:.1f} ms)" for c, report in zip(commands, reports, strict=True)
    ]
    grid = "\n".join(f"| {' | '.join(line)} |" for line in lines)
    return "\n\n".join(filter(None, [f"**{table['title']}**", grid, " ".join(table["notes"]), ", ".join(sources)]))


def filled(page: str) -> str:
    return _BLOCK.sub(
        lambda block: block[1] + "".join(f"\n{markdown(name)}\n" for name in block[2].split()) + "\n", page
    )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--record", action="store_true", help="first measure the named recordings again, or all")
    parser.add_argument("--mpyc-python", help="a Python that has MPyC")
    parser.add_argument("names", nargs="*", metavar="NAME", help="a file of figures/, without .json")
    arguments = parser.parse_args()
    if arguments.record:
        for recording in [FIGURES / f"{name}.json" for name in arguments.names] or sorted(FIGURES.glob("*.json")):
            record(recording, arguments.mpyc_python)
    PAGE.write_text(filled(PAGE.read_text()))
