"""The `online` suite's report, at its quick size. No time is judged."""

import sys
from pathlib import Path

import pytest

import triplemint as tm
from tests.system.clusters import Command
from triplemint.bench import online, online_workloads
from triplemint.bench.frame import Run
from triplemint.bench.online_baseline import Mpyc, Twin, close_to
from triplemint.bench.tables import Figure, median
from triplemint.common.errors import InvalidInput
from triplemint.common.stock import Grade
from triplemint.online.cost import cost


def run(**options):
    return Run(kernel="auto", say=print, **options)


@pytest.mark.parametrize("make", [online_workloads.products, online_workloads.chain, online_workloads.comparisons])
def test_a_workload_has_as_many_operations_as_it_says_and_the_result_that_it_expects(make):
    ours, _ = make(3, 169)
    assert ours.products == 169
    assert tm.simulate(ours.program, {**ours.inputs[1], **ours.inputs[2]}) == {"sum": ours.expected}
    price = cost(ours.program, Grade())
    assert 169 in (price.needs["triple"], price.masked_openings)
    assert (price.rounds > 169) == (make is online_workloads.chain)


def test_a_target_is_judged_by_the_median_and_not_without_a_figure():
    figure = Figure(median=2.5, low=1, high=4)
    assert [online._target("", figure, bound, "least")["met"] for bound in (2, 3)] == ["yes", "no"]
    assert [online._target("", figure, bound, "most")["met"] for bound in (2, 3)] == ["no", "yes"]
    assert "met" not in online._target("", None, 2, "least")


def test_a_party_of_mpyc_is_given_only_its_own_numbers():
    twin = Twin("dot", {"x": (1, [[5], [6]]), "y": (2, [7])}, [0])
    assert twin.seen_by(2) == '{"x": [1, [[0], [0]]], "y": [2, [7]], "params": {}}'


def test_whole_results_must_be_exact_and_others_close():
    assert close_to([10**9, 0.5001], [10**9, 0.5])
    assert not any(close_to(numbers, [10**9, 0.5]) for numbers in ([10**9 + 1, 0.5], [10**9, 0.51], [10**9]))


@pytest.mark.parametrize("python", [sys.executable, __file__])
def test_an_interpreter_that_was_named_must_have_mpyc(python):
    with pytest.raises(InvalidInput, match="not a Python with MPyC"):
        Mpyc.find(run(mpyc_python=Path(python)))


@pytest.mark.soak
def test_without_mpyc_the_suite_measures_every_protocol_and_leaves_the_ratios_out():
    report = Command("bench", "online", "--only", "chains", "--parties", 4, "--quick", "--json").finish().json

    table = report["tables"]["chains"]
    assert [row["target"].split(":")[0] for row in table["rows"]] == ["orlandi", "dgkn", "bgw", "paillier"]
    assert all(median(row["step_us"]) > 0 and row["measured"] is None and row["met"] is None for row in table["rows"])
    assert "MPyC was not measured" in table["notes"][0]
