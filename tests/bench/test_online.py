"""The workloads of the `online` suite, and its baseline. No time is judged."""

import sys
from functools import partial
from pathlib import Path

import pytest

from tests.system.clusters import Command
from triplemint.bench import workloads
from triplemint.bench.baseline import find_mpyc
from triplemint.bench.harness import Run
from triplemint.bench.tables import median
from triplemint.bench.workloads import close_to
from triplemint.common.algebra.field import P
from triplemint.common.errors import InvalidInput
from triplemint.common.stock import StockSpec
from triplemint.online.cost import cost


@pytest.mark.parametrize(
    ("make", "operations", "depth", "result"),
    [
        (workloads.layers, 169, 1, sum(range(2, 15)) * sum(range(3, 16))),
        (partial(workloads.layers, depth=10), 1690, 10, sum(range(2, 15)) * sum(y**10 for y in range(3, 16))),
        (workloads.long_inputs, 169, 1, -3 * sum(range(169))),
        (workloads.chain, 169, 169, 2 * 3**169),
    ],
)
def test_a_workload_has_the_products_and_the_rounds_that_it_claims(make, operations, depth, result):
    workload = make(3, 169)
    estimate = cost(workload.program, StockSpec())
    assert workload.operations == estimate.needs["triple"] == operations
    assert depth < estimate.rounds < depth + 5
    assert workload.expected["result"] % P == result % P


def test_a_workload_has_the_comparisons_that_it_claims():
    workload = workloads.comparisons(3, 169)
    assert workload.operations == cost(workload.program, StockSpec()).masked_openings == 169
    assert workload.expected == {"result": sum(x < y for (x,) in workload.inputs["x"] for y in workload.inputs["y"])}


@pytest.mark.parametrize("width", [1500, 5000])
def test_narrow_layers_have_exactly_their_width(width):
    assert workloads.layers(4, width, depth=10).operations == 10 * width


def test_whole_results_must_be_exact_and_others_close():
    assert close_to([10**9, 0.5001], [10**9, 0.5])
    assert not any(close_to(numbers, [10**9, 0.5]) for numbers in ([10**9 + 1, 0.5], [10**9, 0.51], [10**9]))


@pytest.mark.parametrize("python", [sys.executable, __file__])
def test_an_interpreter_that_was_named_must_have_mpyc(python):
    with pytest.raises(InvalidInput, match="not a Python with MPyC"):
        find_mpyc(Run(kernel="auto", progress=print, mpyc_python=Path(python)))


@pytest.mark.soak
def test_without_mpyc_the_suite_measures_every_protocol_and_leaves_the_ratios_out():
    report = Command("bench", "online", "--only", "chains", "--parties", 4, "--quick", "--json").finish().json

    table = report["tables"]["chains"]
    assert [row["system"] for row in table["rows"]] == ["orlandi", "dgkn", "bgw", "paillier"]
    assert all(median(row["wall_us"]) > 0 and row["slowdown"] is None for row in table["rows"])
    assert "MPyC was not measured" in table["notes"][-1]
