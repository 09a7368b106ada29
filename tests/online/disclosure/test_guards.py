"""A smallest group is reported only where a guard counts the rows that the value is computed from."""

import runpy

import numpy as np
import pytest

import triplemint as tm
from tests import ROOT
from tests.online.disclosure.accounts import account, output_of

EVERY = {"pay": ["count", "size", "sum", "mean", "var", "std", "min", "median", 0.25], "bonus": ["mean", "max"]}


def groups(table, by="grade", wanted=EVERY):
    return table.groupby(by, min_size=5).agg(wanted)


def total(table):
    return table.agg(v=("pay", "sum"), min_size=5).v


def counts(s):
    return s.t.grade.sum(axis=0)


def totals(s):
    return s.t.pay @ s.t.grade


GUARDED = {
    "one table": lambda s: groups(s.t),
    "no groups": lambda s: s.t.agg(EVERY, min_size=5),
    "extremes": lambda s: groups(s.t, wanted={"pay": ["min", "max"]}),
    "two tables": lambda s: groups(tm.concatenate([s.t, s.u])),
    "one table twice": lambda s: groups(tm.concatenate([s.t, s.t])),
    "two keys": lambda s: groups(s.t.assign(high=s.t.pay > 9), ["grade", "high"]),
    "bands": lambda s: groups(s.t.assign(band=(s.t.pay // 10).clip(0, 3)), "band"),
    "filtered": lambda s: groups(s.t.filter(s.t.pay > s.t.pay.mean())),
    "computed": lambda s: groups(s.t.assign(pay=s.t.pay * 12 + s.t.bonus.fillna(0))),
    "sorted": lambda s: groups(s.t.sort_values("pay").head(6)),
    "joined": lambda s: groups(s.joined, "region", EVERY | {"age": ["mean"]}),
    "joined, by their column": lambda s: groups(s.joined, "grade", {"age": ["count", "mean"]}),
    "left join": lambda s: groups(s.ours.merge(s.t, on="id", how="left"), "region"),
    "joined to two": lambda s: groups(s.ours.merge(tm.concatenate([s.t, s.u]), on="id"), "region"),
    "added from both sides": lambda s: groups(
        s.joined.assign(pay=lambda both: both.pay + both.age), "region", {"pay": ["sum", "mean"]}
    ),
    "joined, with no groups": lambda s: s.joined.agg(v=("pay", "sum"), min_size=5),
    "joined twice": lambda s: groups(s.joined[["id", "region"]].merge(s.u, on="id"), "region", {"pay": ["sum"]}),
    "found in another table": lambda s: total(s.t.filter(s.t.id.isin(s.ours.id))),
    "recipient's key": lambda s: total(s.t.filter(s.t.bonus == s.own[0])),
    "product of one owner's columns": lambda s: total(s.t.assign(pay=s.t.pay * s.x)),
    "totals of two tables": lambda s: total(s.t) - total(s.u),
    "sorted groups": lambda s: groups(s.t, wanted={"pay": ["mean", "sum"]}).sort_values("pay_mean"),
    "one column of groups": lambda s: groups(s.t).pay_mean,
    "by hand": lambda s: tm.where(counts(s) >= 5, totals(s) / counts(s), 0),
    "by hand, strictly": lambda s: tm.where(counts(s) > 4, totals(s), -1),
    "by hand, reversed": lambda s: tm.where(counts(s) < 5, 0, totals(s)),
    "by hand, a product": lambda s: totals(s) * (counts(s) >= 5),
    "by hand, whole table": lambda s: tm.where(s.t.valid.sum() >= 5, s.t.pay.sum(), 0),
}
UNGUARDED = {
    "no guard": totals,
    "another table's count": lambda s: tm.where(s.u.grade.sum(axis=0) >= 5, totals(s), 0),
    "another group's count": lambda s: tm.where(counts(s)[::-1] >= 5, totals(s), 0),
    "the whole table's count": lambda s: tm.where(s.t.valid.sum() >= 5, totals(s), 0),
    "both tables' count": lambda s: tm.where(counts(s) + s.u.grade.sum(axis=0) >= 5, totals(s), 0),
    "doubled count": lambda s: tm.where(counts(s) + counts(s) >= 5, totals(s), 0),
    "raised count": lambda s: tm.where(counts(s) + 4 >= 5, totals(s), 0),
    "wrong branch": lambda s: tm.where(counts(s) >= 5, 0, totals(s)),
    "both branches": lambda s: tm.where(counts(s) >= 5, totals(s), totals(s) + 1),
    "either guard": lambda s: tm.where((counts(s) >= 5) | (counts(s) >= 1), totals(s), 0),
    "two thresholds": lambda s: tm.where(counts(s) >= np.array([5, 1]), totals(s), 0),
    "secret threshold": lambda s: tm.where(counts(s) >= s.own[0], totals(s), 0),
    "masked values": lambda s: tm.where(counts(s) >= 5, (s.t.pay * (np.arange(8) < 2)) @ s.t.grade, 0),
    "values under a condition": lambda s: groups(s.t.assign(pay=tm.where(s.t.pay == 17, s.t.pay, 0))),
    "values under the recipient's mask": lambda s: groups(s.t.assign(pay=s.t.pay * s.mask)),
    "other values added": lambda s: tm.where(counts(s) >= 5, totals(s) + s.x[:2].sum(), 0),
    "a table weighted by zero": lambda s: tm.where(
        counts(s) + s.u.grade.sum(axis=0) >= 5, totals(s) + (s.u.pay * 0) @ s.u.grade, 0
    ),
    "repeated by hand": lambda s: tm.where(
        (twice := tm.concatenate([s.t, s.t])).grade.sum(axis=0) >= 5, twice.pay @ twice.grade, 0
    ),
    "repeated by a join": lambda s: tm.where((both := s.joined).valid.sum() >= 5, both.pay.sum(), 0),
    "difference of two totals": lambda s: total(s.t) - total(s.t.filter(np.arange(8) > 0)),
    "difference under the recipient's mask": lambda s: total(s.t) - total(s.t.filter(s.mask)),
    "difference from a join": lambda s: total(s.t) - total(s.t.merge(s.ours, on="id")),
    "difference of groups": lambda s: groups(s.t).pay_sum - groups(s.t.filter(s.t.pay < 999)).pay_sum,
    "two totals side by side": lambda s: {"all": total(s.t), "most": total(s.t.filter(s.mask))},
    "a total beside that of the first rows": lambda s: {"all": total(s.t), "most": total(s.t.head(7))},
    "the recipient's weights": lambda s: total(s.t.assign(pay=s.t.pay * s.own)),
    "the recipient's bounds": lambda s: total(s.t.assign(pay=tm.minimum(s.t.pay, s.own))),
    "the recipient's offsets, clipped": lambda s: total(s.t.assign(pay=(s.t.pay + s.own).clip(0))),
    "largest under the recipient's offsets": lambda s: groups(s.t.assign(pay=s.t.pay + s.own), wanted={"pay": ["max"]}),
    "weights from a join": lambda s: groups(s.joined.assign(pay=lambda both: both.pay * both.age), "region"),
    "a stricter column beside a lax one": lambda s: {"a": groups(s.t).pay_sum, "b": totals(s)},
}


@pytest.mark.soak
@pytest.mark.parametrize("name", GUARDED)
def test_a_guard_on_the_aggregated_rows_gives_the_smallest_group(name):
    output = output_of(GUARDED[name])
    assert (output.min_size, output.raw) == (5, False)


@pytest.mark.parametrize("name", UNGUARDED)
def test_a_guard_that_counts_something_else_ensures_nothing(name):
    assert output_of(UNGUARDED[name]).min_size in (None, 1)


def test_groups_without_a_threshold_have_at_least_one_row():
    assert output_of(lambda s: s.joined.groupby("region").agg(EVERY)).min_size == 1


def test_counts_and_totals_can_be_pooled_over_tables():
    salaries = runpy.run_path(str(ROOT / "examples" / "salaries.py"))["salaries"]
    assert [output.min_size for output in account(salaries, threshold=7).outputs] == [7, 7]
