import sys

import pytest

from tests.system.clusters import Command
from triplemint.bench import paillier
from triplemint.bench.child import child
from triplemint.bench.frame import Run
from triplemint.bench.link import shaped
from triplemint.bench.tables import Figure, Table, line_through, show
from triplemint.common.errors import TriplemintError


def quick(**options):
    return Run(**{"kernel": "gmpy2", "only_kernel": True, "say": print, "repeats": 1, "quick": True, **options})


def test_repeats_give_the_median_and_the_range_of_each_figure():
    samples = iter([3.0, 9.0, 4.0])
    assert quick(repeats=3).repeat("work", lambda: {"ms": next(samples)}) == {"ms": Figure(4, 3, 9)}


def test_tables_share_a_measurement_only_if_its_arguments_are_the_same():
    run, calls = quick(), []

    def measure(_, size):
        calls.append(size)
        return 2 * size

    assert [run.once(measure, size) for size in (1, 2, 1)] == [2, 4, 2]
    assert calls == [1, 2]


def test_a_table_gives_milliseconds_in_yardsticks_too_and_leaves_gaps_empty():
    columns = {"cpu_ms": "CPU", "cpu_yardsticks": "Yardsticks", "paper": "Paper"}
    table = Table("Costs", columns, [{"cpu_ms": Figure(5, 4, 8), "unasked": 1}, {"paper": 2.5}]).to_json(0.01)
    assert table["rows"] == [
        {
            "cpu_ms": {"median": 5, "low": 4, "high": 8},
            "cpu_yardsticks": {"median": 0.5, "low": 0.4, "high": 0.8},
            "paper": None,
        },
        {"cpu_ms": None, "cpu_yardsticks": None, "paper": 2.5},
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
    assert show(cell) == text


def test_growth_that_is_not_linear_lies_off_the_line():
    assert line_through({2: 5, 3: 7, 5: 11}) == pytest.approx((2, 0), abs=1e-9)
    assert line_through({n: n**3 for n in (2, 3, 5, 7)})[1] > 0.1


def test_without_phe_its_figures_are_missing_and_the_table_says_why(monkeypatch):
    monkeypatch.setitem(sys.modules, "phe", None)
    table = paillier.batched(quick()).to_json(1)
    assert [(row["us"]["median"] > 0, row["times_phe"]) for row in table["rows"]] == [(True, None)] * 4
    assert "pip install phe" in table["notes"][-1]


def test_a_shaped_link_is_never_faster_than_it_was_set_however_many_connections_share_it():
    with shaped(mbit=8, round_trip_ms=40) as links:
        measured = links.measure(seconds=0.3)
        assert 2 * links.carried() >= 300_000
    assert measured["round_trip_ms"] >= 40
    assert measured["mbit"] <= 8


def test_a_process_of_the_benchmark_that_stops_is_reported_with_its_last_words(tmp_path):
    with child("triplemint.bench.party", str(tmp_path)) as party:
        party.send(["mul", 1])
        with pytest.raises(TriplemintError, match="is not a party's folder"):
            party.receive()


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
