"""docs/limits.md has every limit, at the value that the source gives it."""

import re
from importlib import import_module
from pathlib import Path

ROOT = Path(__file__).parents[2]
UNITS = {"": 1, "KiB": 2**10, "MiB": 2**20, "GiB": 2**30, "s": 1, "hour": 3600, "hours": 3600, "days": 86_400}
# What these choose or assert is no limit on anything that a user or a peer sends.
INTERNAL = ("bench.", "offline.modexp.", "offline.multiexp.", "offline.planner.")


def documented():
    for figures, sources in re.findall(r"\| ([^|]+) \| (`[^|]+) \|$", (ROOT / "docs/limits.md").read_text(), re.M):
        if re.fullmatch(r"(`[\w.]+\.[A-Z_]+`[,; ]*)+", sources):
            for figure, names in zip(figures.split("; "), sources.split("; "), strict=True):
                number, _, unit = figure.partition(" ")
                yield from ((name, int(number.replace(",", "")) * UNITS[unit]) for name in re.findall(r"[\w.]+", names))


def test_each_figure_is_the_sources():
    def value(name):
        module, _, constant = name.rpartition(".")
        return getattr(import_module(f"triplemint.{module}"), constant)

    figures = dict(documented())
    assert figures == {name: value(name) for name in figures}


def test_each_limit_of_the_source_is_in_the_table():
    limits = {
        ".".join((*path.relative_to(ROOT).with_suffix("").parts, name)).removeprefix("triplemint.")
        for package in ("api", "common", "offline", "online", "triplemint", "workers")
        for path in (ROOT / package).rglob("*.py")
        for names in re.findall(r"^([A-Z][A-Z_, ]*)(?::.*)? = ", path.read_text(), re.M)
        for name in names.split(", ")
        if name.startswith("MAX_") or name.endswith("_BURST")
    }
    assert len(limits) > 50
    assert {name for name in limits if not name.startswith(INTERNAL)} - dict(documented()).keys() == set()
