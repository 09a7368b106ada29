"""The cost of operations. The real runs in these tests also assert that they match `cost`."""

import inspect
import operator
import re

import numpy as np
import pytest

import triplemint as tm
from tests import ROOT
from tests.online.running import program_of
from triplemint.common.stock import KINDS, StockSpec
from triplemint.online.cost import cost, explain

REFERENCE = (ROOT / "docs/guide/programs.md").read_text()
INT, MONEY = tm.Int(32), tm.Fixed(31, 16)
# Two rounds bring the inputs in, and one takes the outputs out.
ROUNDS_AROUND = 3


def price(formula, dtype, shape=(), trusted=True, **level):
    operands = [(dtype, np.zeros(shape))] * len(inspect.signature(formula).parameters)
    return cost(program_of(formula, *operands, trusted=trusted)[0].compile(), StockSpec(**level))


def items_and_rounds(formula, dtype, shape=()):
    spent = price(formula, dtype, shape)
    return spent.needs["triple"] + spent.needs["bit"], spent.rounds - ROUNDS_AROUND


@pytest.mark.parametrize(
    ("formula", "dtype", "most_items", "most_rounds"),
    [(operator.lt, INT, 130, 7), (operator.lt, tm.Int(64), 225, 8), (operator.truediv, MONEY, 1338, 32)],
)
def test_comparison_and_division_stay_within_their_budgets(formula, dtype, most_items, most_rounds):
    items, rounds = items_and_rounds(formula, dtype)
    assert items <= most_items
    assert rounds <= most_rounds


def test_every_operation_costs_what_the_reference_says():
    table = REFERENCE.split("| Expression ")[1].split("\n\n")[0]
    heading, _, *rows = [[cell.strip(" `") for cell in line.strip("|").split("|")] for line in table.splitlines()]
    assert len(rows) > 10
    for expression, *cells in rows:
        formula = eval(f"lambda x, y: {expression}", {"tm": tm, "np": np})
        for dtype, cell in zip(heading, cells, strict=True):
            spent = price(formula, eval(f"tm.{dtype}"), 1000)
            triples, bits = (round(spent.needs[kind] / 1000) for kind in ("triple", "bit"))
            assert cell == f"{triples:,} + {bits:,} ({spent.rounds - ROUNDS_AROUND})"


def test_the_examples_in_the_reference_run():
    names = {}
    exec(
        "\n".join(
            re.findall(r"```python\n(.*?)```", REFERENCE + (ROOT / "docs/guide/tables.md").read_text(), re.DOTALL)
        ),
        names,
    )
    assert tm.simulate(names["auction"], {"bid1": 30, "bid2": 55, "bid3": 40}) == {"winner": 2, "price": 40}
    assert names["overlap"].compile().outputs.keys() == {"by_student"}


def test_sums_of_products_cost_one_triple_a_product_and_the_divisions_do_not_grow_with_the_rows():
    def regression(x, y):
        slope = (len(x) * (x @ y) - x.sum() * y.sum()) / (len(x) * (x @ x) - x.sum() ** 2)
        return tm.stack([slope, y.mean() - slope * x.mean()])

    overhead = {rows: items_and_rounds(regression, MONEY, rows)[0] - 2 * rows for rows in (500, 5000, 50_000)}
    assert max(overhead.values()) < 4500


@pytest.mark.parametrize(("formula", "dtype", "most"), [(operator.lt, INT, 78), (operator.mul, MONEY, 40)])
def test_wide_masks_keep_arrays_within_their_budgets(formula, dtype, most):
    assert items_and_rounds(formula, dtype, 1000)[0] <= 1000 * most
    # Beside those of the inputs, there is one random for each mask, and 128 for their check.
    assert price(formula, dtype, 1000).needs["random"] == 2000 + 1000 + 128


def comparison_cost(count):
    """The items and rounds of one among so many comparisons, and the rounds that their masks take in all."""
    items, rounds = items_and_rounds(operator.lt, INT)
    return (items, rounds, 0) if count < 25 else (items - 41, rounds, 2)


@pytest.mark.parametrize("k", [2, 7, 100])
def test_the_largest_of_k_takes_k_minus_one_comparisons_in_logarithmic_depth(k):
    (items, rounds, masks), depth = comparison_cost(k - 1), (k - 1).bit_length()
    assert items_and_rounds(lambda x: x.max(), INT, k) == ((k - 1) * (items + 1), depth * (rounds + 1) + masks)
    both = price(lambda x: tm.stack([x.max(), x.argmax()]), INT, k)
    assert both.masked_openings == k - 1
    assert both.needs["triple"] + both.needs["bit"] <= (k - 1) * (items + 2) + depth
    assert both.rounds - ROUNDS_AROUND <= depth * (rounds + 2) + masks


@pytest.mark.parametrize(("k", "comparisons", "depth"), [(4, 5, 3), (16, 63, 10), (100, 1077, 28)])
def test_sorting_takes_the_comparisons_and_depth_of_batchers_network(k, comparisons, depth):
    items, rounds, masks = comparison_cost(comparisons)
    assert items_and_rounds(lambda x: tm.sort(x), INT, k) == (comparisons * (items + 1), depth * (rounds + 1) + masks)


def test_a_range_proof_takes_a_random_and_a_triple_for_each_bit():
    assert price(lambda x: x, INT, 10, trusted=False).needs == {"triple": 320, "random": 320, "bit": 0}
    assert price(lambda x: x, INT, 10).needs == {"triple": 0, "random": 10, "bit": 0}


def test_repeated_and_unused_operations_cost_nothing():
    def wasteful(x, y):
        tm.sqrt(x / y)
        return (x < y) + (y > x) + (x >= y)

    assert items_and_rounds(wasteful, INT) == items_and_rounds(operator.lt, INT)


def test_the_leakage_is_that_of_all_masked_openings_and_checks_of_masks_together():
    document = price(operator.lt, INT, 1023, security=50).to_json()
    assert (document["masked_openings"], document["leakage"]) == (1023, 2**-40)
    assert price(operator.lt, INT, 1024, security=50, protocol="paillier").leakage == 2**-40
    assert price(operator.mul, INT).leakage == 0


def test_explain_puts_all_the_stock_on_the_users_lines_with_the_costliest_first():
    def helper(x):
        return np.sort(x)

    @tm.program
    def ranked(p):
        x = p.input("x", 1, 8, INT)
        y = x + 1
        p.output("y", helper(y), to=2)

    program, first = ranked.compile(), helper.__code__.co_firstlineno
    rows = explain(program, StockSpec())
    assert [(file, line - first) for file, line, _ in rows] == [(__file__, 1), (__file__, 5), (__file__, 7)]
    assert {kind: sum(row.needs[kind] for row in rows) for kind in KINDS} == cost(program, StockSpec()).needs
