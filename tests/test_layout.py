"""The checkout stays easy to find one's way in."""

from collections import Counter

from tests import ROOT

LINKED = ("api", "common", "offline", "online", "workers")
SUFFIXES = {".py", ".pyi", ".rs", ".md", ".js", ".css", ".html", ".svg"}


def test_each_top_level_package_is_where_its_import_name_says():
    assert [(ROOT / "triplemint" / name).resolve() for name in LINKED] == [ROOT.resolve() / name for name in LINKED]


def test_no_folder_of_source_or_docs_has_over_16_files_but_the_command_line():
    tops = [*(ROOT / name for name in (*LINKED, "triplemint", "benchmarks", "docs")), *ROOT.glob("native/*/src")]
    files = Counter(path.parent for top in tops for path in top.rglob("*") if path.suffix in SUFFIXES)
    assert {folder for folder, count in files.items() if count > 16} <= {ROOT / "triplemint/cli"}
