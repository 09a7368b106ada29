"""Each example matches a computation in the clear, on its own data under every protocol and on hard cases."""

import csv
import itertools
from statistics import mean

import numpy as np
import pandas as pd
import pytest

import triplemint as tm
from tests.examples.conftest import EXAMPLES


def column(file, name, convert=float):
    return [convert(row[name]) for row in csv.DictReader((EXAMPLES / "data" / file).read_text().splitlines())]


def bits(number, width):
    return [number >> place & 1 for place in range(width)]


async def test_the_highest_bidder_wins_at_the_second_price(example, compute):
    auction, names = example("auction"), ["bid1", "bid2", "bid3"]
    bids = [column("bids.csv", name)[0] for name in names]

    outputs = await compute(auction.program, auction.read(**{name: f"bids.csv:{name}" for name in names}))

    assert outputs == {"winner": bids.index(max(bids)) + 1, "price": sorted(bids)[-2]}


def test_of_equal_bids_the_first_wins_and_pays_in_full(example):
    outputs = tm.simulate(example("auction", bidders=4).program, {"bid1": 1, "bid2": 7, "bid3": 7, "bid4": 0})
    assert outputs == {"winner": 2, "price": 7}


async def test_the_market_clears_at_the_lowest_price_at_which_supply_covers_demand(example, compute):
    market, traders = example("double_auction"), (1, 2, 3)
    demand, supply = (np.array([column(f"curves{k}.csv", side) for k in traders]) for side in ("demand", "supply"))
    row = np.flatnonzero(supply.sum(0) >= demand.sum(0))[0]

    inputs = market.read(**{f"curves{k}": f"curves{k}.csv:demand,supply" for k in traders})

    assert await compute(market.program, inputs) == {
        "cleared": 1,
        "price": column("curves1.csv", "price")[row],
        **{f"buys{k}": demand[k - 1, row] for k in traders},
        **{f"sells{k}": supply[k - 1, row] for k in traders},
    }
    assert market.program.compile().outputs["buys2"].to == (2,)


def test_a_market_that_never_clears_reveals_no_curve(example):
    market = example("double_auction", traders=2, prices=[5, 6])
    outputs = tm.simulate(market.program, {"curves1": [[9, 0], [8, 0]], "curves2": [[0, 1], [0, 7]]})
    assert set(outputs.values()) == {0}


async def test_the_benchmark_gives_each_grades_mean_salary(example, compute):
    benchmark, files = example("salaries"), {f"staff{k}": f"staff{k}.csv" for k in (1, 2, 3)}
    staff = [pair for f in files.values() for pair in zip(column(f, "grade", str), column(f, "salary"), strict=True)]
    *large, small = ([salary for grade, salary in staff if grade == label] for label in ("G1", "G2", "G3", "G4"))

    outputs = await compute(benchmark.program, benchmark.read(**files))

    assert 0 < len(small) < 5
    assert outputs["count"] == [*map(len, large), 0]
    assert outputs["mean"] == pytest.approx([*map(mean, large), 0], abs=2**-19)


def test_the_benchmark_publishes_a_grade_of_five_and_withholds_one_of_four(example):
    staff = {"grade": ["G1"] * 5 + ["G2"] * 4, "salary": [100] * 9}
    outputs = tm.simulate(example("salaries", employers=2).program, {"staff1": staff, "staff2": []})
    assert outputs == {"count": [5, 0, 0, 0], "mean": [100, 0, 0, 0]}


async def test_the_noisy_histogram_is_near_the_true_one(example, compute):
    histogram, files = example("noisy_histogram", epsilon=10), {f"staff{k}": f"staff{k}.csv" for k in (1, 2, 3)}
    salaries = [salary for file in files.values() for salary in column(file, "salary")]

    outputs = await compute(histogram.program, histogram.read(**files))

    assert outputs["count"] == pytest.approx(np.histogram(salaries, [0, 45_000, 60_000, 500_000])[0], abs=2)


def test_the_noisy_histogram_differs_from_run_to_run(example):
    histogram = example("noisy_histogram", employers=2, edges=range(40), max_rows=1)
    first, second = (tm.simulate(histogram.program, {"staff1": [], "staff2": []}) for _ in range(2))
    assert first != second


def assert_is_least_squares(outputs, features, target):
    design = np.column_stack([*features, np.ones(len(target))])
    (*slopes, intercept), (residual,), *_ = np.linalg.lstsq(design, target)
    assert outputs["coefficients"] == pytest.approx(slopes, abs=1e-5)
    assert outputs["intercept"] == pytest.approx(intercept, abs=1e-4)
    assert outputs["r_squared"] == pytest.approx(1 - residual / np.var(target) / len(target), abs=1e-6)


async def test_the_regression_over_three_parties_columns_is_least_squares(example, compute):
    regression = example("regression")

    inputs = regression.read(x1="areas.csv:area", x2="ages.csv:age", y="rents.csv:rent")
    outputs = await compute(regression.program, inputs)

    features = [column("areas.csv", "area"), column("ages.csv", "age")]
    assert_is_least_squares(outputs, features, column("rents.csv", "rent"))


@pytest.mark.parametrize("count", [1, 4])
def test_the_regression_takes_any_number_of_features(example, count):
    *features, target = np.random.default_rng(count).normal(-3, 5, (count + 1, 40)).round(2)
    inputs = {f"x{k}": feature for k, feature in enumerate(features, 1)} | {"y": target}

    outputs = tm.simulate(example("regression", rows=40, features=count).program, inputs)

    assert_is_least_squares(outputs, features, target)


async def test_only_the_owner_of_the_rows_learns_the_models_decisions(example, compute):
    scoring = example("scoring")
    *weights, bias = column("model.csv", "weight")
    rows = np.column_stack([column("applications.csv", name) for name in ("income", "debt", "years")])

    outputs = await compute(scoring.program, scoring.read(rows="applications.csv", model="model.csv:weight"))

    assert outputs == {"approved": [*(rows @ weights + bias > 0), 0, 0]}
    assert scoring.program.compile().outputs["approved"].to == (1,)


def test_a_positive_bias_approves_no_padding(example):
    scoring = example("scoring", features=["a"], max_rows=3)
    assert tm.simulate(scoring.program, {"rows": {"a": [0]}, "model": [1, 1]}) == {"approved": [1, 0, 0]}


async def test_the_default_circuit_compares_two_numbers(example, compute):
    runner = example("bristol")
    inputs = runner.read(in1="bits.csv:in1", in2="bits.csv:in2")

    assert inputs == {"in1": bits(11, 4), "in2": bits(6, 4)}
    assert await compute(runner.program, inputs) == {"out1": [1]}


def test_the_default_circuit_is_right_for_all_inputs(example):
    program = example("bristol").program.compile()
    for a, b in itertools.product(range(16), repeat=2):
        assert tm.simulate(program, {"in1": bits(a, 4), "in2": bits(b, 4)}) == {"out1": [a > b]}


async def test_the_runner_knows_constants_copies_and_several_ands_in_one_gate(example, compute, tmp_path):
    path = tmp_path / "circuit.txt"
    path.write_text("4 9\n2 2 2\n2 2 3\n\n4 2 0 1 2 3 4 5 MAND\n1 1 1 6 EQ\n1 1 6 7 INV\n1 1 1 8 EQW\n")

    outputs = await compute(example("bristol", circuit=str(path)).program, {"in1": [1, 1], "in2": [0, 1]})

    assert outputs == {"out1": [0, 1], "out2": [1, 0, 1]}


def test_pay_has_the_quartiles_of_pandas_and_withholds_small_groups(example):
    pay, files = example("pay", max_rows=40), {f"staff{k}": f"faculty{k}.csv" for k in (1, 2, 3)}
    staff = pd.concat(pd.read_csv(EXAMPLES / "data" / file) for file in files.values())
    expected = staff.groupby(["rank", "sex"]).salary.describe()[["count", "mean", "25%", "50%", "75%"]]

    found = pd.DataFrame(tm.simulate(pay.program, pay.read(**files))["pay"]).set_index(["rank", "sex"]).sort_index()

    assert found.n.isna().sum() == 1
    np.testing.assert_allclose(found, expected.where(expected["count"] >= 10), atol=1e-5)


def test_the_overlap_is_that_of_pandas_whatever_the_case_of_an_address(example):
    overlap = example("overlap", max_rows=20)
    ours, theirs = (pd.read_csv(EXAMPLES / "data" / file) for file in ("accounts.csv", "shoppers.csv"))
    groups = ours.merge(theirs.assign(email=theirs.email.str.lower())).groupby("student", as_index=False)

    outputs = tm.simulate(overlap.program, overlap.read(ours="accounts.csv", theirs="shoppers.csv"))

    assert outputs["by_student"] == groups.agg(n=("balance", "count"), total=("balance", "sum")).to_dict("records")
