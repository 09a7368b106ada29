"""The list of security checks, from the tests' `guards` markers."""

from collections.abc import Iterator
from pathlib import PurePosixPath

from tests.cheating.catalogue import Check, catalogue
from tools.markdown import escape, table

# A test is listed under the first of these folders that contains it.
SECTIONS = {
    "tests/common/mpc": "Messages and broadcast",
    "tests/common/pedersen": "Commitments and openings",
    "tests/common/algebra": "Error correction",
    "tests/offline/paillier": "Paillier encryption",
    "tests/offline/orlandi": "Orlandi preprocessing",
    "tests/offline/dgkn": "DGKN preprocessing",
    "tests/offline/passive": "Semi-honest preprocessing",
    "tests/workers": "Workers",
    "tests/api": "Jobs and stock",
    "tests/faults": "Agreement between nodes",
    "tests/online/backends": "Online protocols",
    "tests/online/engine": "Engines and stored secrets",
    "tests/online/live": "Live sessions",
    "tests/online/collections": "Collections",
    "tests/online/audit": "Transcripts",
    "tests": "Other checks",
}

INTRODUCTION = """\
Each row is a security check and the test that guards it. `make test-checks` removes each check by the edit in the
second column, and expects the test to fail. A row without an edit is a rule that no simple edit removes.
[Testing](testing.md#removing-a-check) explains the edits."""


def blocks() -> Iterator[str]:
    yield from ("# Security checks", INTRODUCTION)
    rows: dict[str, list[list[str]]] = {folder: [] for folder in SECTIONS}
    for check in catalogue():
        folder = next(folder for folder in SECTIONS if PurePosixPath(check.test).is_relative_to(folder))
        rows[folder].append(_row(check, folder))
    for folder, title in SECTIONS.items():
        if rows[folder]:
            yield from (f"## {title}", table(["Check", "Removed by", f"Test in `{folder}/`"], rows[folder]))


def _row(check: Check, folder: str) -> list[str]:
    edits = ", ".join(f"`{edit}`" for edit in check.edits)
    file, _, test = check.test.removeprefix(f"{folder}/").partition("::")
    return [escape(check.promise), edits and f"{edits} in `{check.place}`", f"`{file}`: `{test}`"]
