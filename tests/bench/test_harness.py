"""Repeats, ratios, tables, simulated links and helper processes, which all suites share."""

import json
import sys
from importlib import import_module

import pytest

from benchmarks import page
from tests.system.clusters import Command
from triplemint.bench.harness import Run, run_processes, table
from triplemint.bench.link import Links
from triplemint.bench.suites import paillier
from triplemint.bench.tables import Figure, cell_to_text
from triplemint.common.errors import TriplemintError


def quick(**options):
    return Run(**{"kernel": "gmpy2", "only_kernel": True, "progress": print, "repeats": 1, "quick": True, **options})


def test_repeats_give_the_median_and_the_range_of_each_figure():
    samples = iter([3.0, 9.0, 4.0])
    assert quick(repeats=3).repeat("work", lambda: {"ms": next(samples)}) == {"ms": Figure(4, 3, 9)}


def test_subjects_take_turns_and_each_ratio_is_to_the_baseline_of_the_same_repeat():
    rates = iter([10, 20, 100, 400, 50, 150])
    subjects = dict.fromkeys(["theirs", "ours"], lambda: {"per_second": next(rates)})
    measured = quick(repeats=3).compare("work", subjects, "theirs")
    assert measured["ours"]["speedup"] == Figure(3, 2, 4)
    assert measured["ours"]["slowdown"].low == 0.25


def test_a_table_converts_milliseconds_to_its_other_units_and_leaves_gaps_empty():
    @table(cpu_us="CPU", cpu_yardsticks="Yardsticks", paper="Paper")
    def costs(run):
        """Costs.

        A note of
        two lines.
        """

    document = costs.to_json([{"cpu_ms": Figure(5, 4, 8), "unasked": 1}, "Another.", {"paper": 2.5}, "Another."], 0.01)
    assert (document["title"], document["notes"]) == ("Costs", ["A note of two lines.", "Another."])
    assert document["rows"] == [
        {
            "cpu_us": {"median": 5000, "low": 4000, "high": 8000},
            "cpu_yardsticks": {"median": 0.5, "low": 0.4, "high": 0.8},
            "paper": None,
        },
        {"cpu_us": None, "cpu_yardsticks": None, "paper": 2.5},
    ]


@pytest.mark.parametrize(
    ("cell", "text"),
    [
        (None, "–"),
        ("avx2", "avx2"),
        (0, "0"),
        (12_345.6, "12,346"),
        (9.999, "10"),
        (0.000012345, "0.0000123"),
        ({"median": 5, "low": 4, "high": 8}, "5 ±40%"),
        ({"median": 5, "low": 5, "high": 5}, "5"),
    ],
)
def test_a_cell_is_shown_to_three_digits_with_its_spread(cell, text):
    assert cell_to_text(cell) == text


def test_the_performance_page_shows_the_recordings_and_they_have_the_suites_columns():
    assert page.filled(page.PAGE.read_text()) == page.PAGE.read_text()
    for path in page.FIGURES.iterdir():
        report = json.loads(path.read_text())
        for name, recorded in report.get("tables", {}).items():
            suite = import_module(f"triplemint.bench.suites.{report['suite']}")
            assert recorded["columns"] == getattr(suite, name.replace("-", "_")).columns


def test_without_phe_its_figures_are_missing_and_the_table_says_why(monkeypatch):
    monkeypatch.setitem(sys.modules, "phe", None)
    document = paillier.batched.to_json(list(paillier.batched.measure(quick())), 1)
    assert [(row["cpu_us"]["median"] > 0, row["speedup"]) for row in document["rows"]] == [(True, None)] * 4
    assert "pip install phe" in document["notes"][-1]


def test_a_simulated_link_is_never_faster_than_it_was_set_however_many_connections_share_it():
    with Links(mbit=8, round_trip_ms=40) as links:
        measured = links.calibrate(seconds=0.3)
        assert links.carried() >= 0.3 * links.bytes_per_second
    assert measured["round_trip_ms"] >= 40
    assert measured["mbit"] <= 8


def test_a_process_that_fails_is_reported_with_its_error_and_the_others_are_not_awaited(tmp_path):
    slow = [sys.executable, "-c", "import time; time.sleep(3600)"]
    failing = [sys.executable, "-m", "triplemint.bench.processes.orlandi_party", str(tmp_path), "[]"]
    with pytest.raises(TriplemintError, match="is not a party's folder"):
        run_processes([slow, failing])


@pytest.mark.parametrize(
    ("arguments", "complaint"),
    [
        ("paper --only table9", "--only mul or triplegen"),
        ("paper --only dgkn-online --parties 3", "dgkn needs at least 4 parties"),
        ("paillier --parties 3", "paillier takes no --parties"),
    ],
)
def test_what_a_suite_cannot_measure_is_refused_before_it_starts(arguments, complaint):
    command = Command("bench", *arguments.split()).finish(2)
    assert complaint in command.err
    assert "starting" not in command.err
