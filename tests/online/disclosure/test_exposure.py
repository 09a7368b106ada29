"""An output that exposes single values is flagged in any disguise, and an aggregate is not."""

import runpy

import numpy as np
import pytest

import triplemint as tm
from tests import ROOT
from tests.online.disclosure.accounts import NAMES, account, output_of

ONE_ROW = np.arange(8) == 3


def one_key(s):
    return s.p.table("one", 1, {"id": tm.Key}, 1)


def compacted(s, x, **options):
    return x.apply("gather", x.apply("compact", s.mask, **options), x)


EXPOSING = {
    "plus zero": lambda s: s.x + 0,
    "scaled": lambda s: s.x * 3 + 1,
    "indexed": lambda s: s.x[0],
    "identity matrix": lambda s: s.x @ np.eye(8),
    "solved with the identity": lambda s: np.linalg.solve(np.eye(2), s.x[:2]),
    "public mask": lambda s: (s.x * ONE_ROW).sum(),
    "public mask on a table": lambda s: tm.where(ONE_ROW, s.t.pay, 0).sum(),
    "computed public mask": lambda s: (s.x * (s.x.lift(np.arange(8)) // 7)).sum(),
    "compared public mask": lambda s: (s.x * (s.x.lift(np.arange(8)) < 1)).sum(),
    "own value added": lambda s: s.x[0] + s.own[0],
    "own total added, then rounded": lambda s: (s.x[0] + s.own.sum()) // 2,
    "own factor": lambda s: s.x * s.own,
    "comparison": lambda s: s.x[0] > 5,
    "comparison with a cancelled threshold": lambda s: s.x[0] > s.own[0] - s.own[0],
    "comparison plus own": lambda s: (s.x[0] > 5) + s.own[0],
    "function": lambda s: tm.sqrt(abs(s.x)),
    "where on one value": lambda s: tm.where(s.x[0] > 5, 1, 2),
    "one value decides on a total": lambda s: tm.where(s.x[0] > 5, s.z.sum(), 0),
    "a total decides on one value": lambda s: tm.where(s.z.sum() > 0, s.x[0], 0),
    "one value or a total": lambda s: tm.where(s.z.sum() > 0, s.z.sum(), s.x[0]),
    "one of two values": lambda s: tm.where(s.z.sum() > 0, s.x[1], s.x[0]),
    "times a secret bit": lambda s: s.x * (s.z.sum() > 0),
    "cancelled sum": lambda s: s.x.sum() - s.x[1:].sum(),
    "cancelled mean": lambda s: s.x.mean() * 8 - s.x[1:].sum(),
    "cancelled squares": lambda s: (s.x * s.x).sum() - s.x[1:] @ s.x[1:],
    "cancelled after clipping": lambda s: s.x.sum().clip(-99999, 99999) - s.x[1:].sum(),
    "cancelled function": lambda s: s.x[0] + tm.sqrt(abs(s.z.sum())) - tm.sqrt(abs(s.z[::-1].sum())),
    "cancelled factor": lambda s: s.x[0] * s.z[0] / s.z[0],
    "cancelled random": lambda s: s.x.astype(tm.Field) + (r := s.p.random(8)) - r,
    "times zero": lambda s: s.x[0] + 0 * s.z.sum(),
    "times a computed zero": lambda s: s.x[0] + (s.z[0] - s.z[0]) * s.z.sum(),
    "null pattern": lambda s: (r := 1 / s.x) - r,
    "total that is also output": lambda s: [s.z.sum(), s.x[0] + s.z.sum()],
    "total that is output scaled": lambda s: [s.z.sum() * 2 + 1, s.x[0] + s.z.sum()],
    "mean that is also output": lambda s: [s.x.mean(), s.x - s.x.mean()],
    "random that is also output": lambda s: [r := s.p.random(8), s.x.astype(tm.Field) + r],
    "recipient's mask": lambda s: (s.x * s.mask).sum(),
    "recipient's mask in a product": lambda s: s.mask @ s.x,
    "recipient's mask behind a guard": lambda s: s.t.assign(v=s.t.pay * s.mask).agg(v=("v", "sum"), min_size=5),
    "cancelled aggregate": lambda s: s.t.agg(total=("pay", "sum")).total - s.t.pay[1:].sum(),
    "recipient's filter": lambda s: tm.where(s.own > 0, s.x, 0).sum(),
    "recipient's index": lambda s: s.x @ (s.own[0] == np.arange(8)),
    "recipient's filter on a table": lambda s: s.t.filter(s.mask).agg(total=("pay", "sum")),
    "recipient's filter on groups": lambda s: s.t.filter(s.mask).groupby("grade").agg(total=("pay", "sum")),
    "order of all rows": lambda s: np.argsort(s.x),
    "row total": lambda s: s.matrix.sum(axis=1),
    "running total": lambda s: np.cumsum(s.x),
    "sort": lambda s: tm.sort(s.x),
    "row of a sort": lambda s: tm.sort(s.x)[2],
    "largest few": lambda s: tm.top_k(s.x, 3).values,
    "sum of a masked sort": lambda s: tm.sort(s.x * ONE_ROW).sum(),
    "largest under a mask": lambda s: (s.x * ONE_ROW).max(),
    "table": lambda s: s.t[["pay"]],
    "centred column": lambda s: s.t.pay - s.t.pay.mean(),
    "filtered table": lambda s: s.t.filter(s.t.pay > 0)[["grade"]],
    "sorted table": lambda s: s.t.sort_values("pay")[["grade"]],
    "sum of the first row": lambda s: s.t.sort_values("pay").head(1).agg(total=("pay", "sum")),
    "joined table": lambda s: s.joined[["pay"]],
    "own columns of a join": lambda s: s.joined[["age"]],
    "recipient's factor on a total": lambda s: s.x + s.own[0] * s.x.sum(),
    "recipient's factors on other values": lambda s: s.x + s.own * s.z,
    "recipient's bits on other values": lambda s: s.x + s.mask * s.z,
    "recipient's matrix": lambda s: s.p.input("m", 1, (8, 8), tm.Int(2)) @ s.x,
    "recipient's matrix, summed": lambda s: (s.p.input("m", 1, (8, 8), tm.Int(2)) * s.x).sum(axis=1),
    "join with one key": lambda s: s.t.merge(one_key(s), on="id").pay.sum(),
    "join from one key": lambda s: one_key(s).merge(s.t, on="id").pay.sum(),
    "one key looked for": lambda s: s.t.filter(s.t.id.isin(one_key(s).id)).pay.sum(),
    "recipient's key": lambda s: s.t.filter(s.t.bonus == s.own[0]).pay.sum(),
    "mean under the recipient's key": lambda s: s.t.filter(s.t.bonus == s.own[0]).pay.mean(),
    "aggregate under the recipient's key": lambda s: s.t.filter(s.t.bonus == s.own[0]).agg(v=("pay", "sum")),
    "bounded by a total": lambda s: tm.maximum(s.x, s.x.sum() - 10**6),
    "cancelled sum of a sort": lambda s: tm.sort(s.x).sum() - s.x[1:].sum(),
    "cancelled sum of a reversed sort": lambda s: tm.sort(s.x)[::-1].sum() - s.x[1:].sum(),
    "all but one": lambda s: s.x.sum() - s.x,
    "centred matrix": lambda s: s.matrix - s.matrix.mean(axis=0),
    "weak noise": lambda s: s.x + s.p.laplace(8, 0.01),
    "strong noise": lambda s: s.x[0] + s.p.laplace((), 1000),
    "shuffled": lambda s: compacted(s, s.x, shuffle=True),
    "a shuffle that seems to cancel": lambda s: s.x[0] * (compacted(s, s.own, shuffle=True) - compacted(s, s.own))[0],
    "keys looked for": lambda s: s.ours.id.isin(s.t.id),
    "field of an object": lambda s: {"total": s.x.sum(), "debug": s.x[1]},
}
AGGREGATES = {
    "sum": lambda s: s.x.sum(),
    "mean": lambda s: s.t.pay.mean(),
    "variance": lambda s: s.t.pay.var(),
    "largest": lambda s: s.t.pay.max(),
    "position of the largest": lambda s: s.x.argmax(),
    "count": lambda s: (s.x > 5).sum(),
    "rows": lambda s: s.t.valid.sum(),
    "column totals": lambda s: s.matrix.sum(axis=0),
    "loop": lambda s: sum(s.x[k] for k in range(8)),
    "three parties' values": lambda s: s.own + s.x + s.z,
    "comparison with own value": lambda s: s.x[0] > s.own[0],
    "dot product": lambda s: s.x @ s.own,
    "own values": lambda s: tm.sort(s.own),
    "own values against a mean": lambda s: s.own - s.x.mean(),
    "own switch on a total": lambda s: (s.x * s.mask[0]).sum(),
    "masked by a random": lambda s: s.x.astype(tm.Field) + s.p.random(8),
    "nothing left": lambda s: s.x * 0,
    "third party's filter": lambda s: tm.where(s.z > 0, s.x, 0).sum(),
    "count and mean": lambda s: [s.t.valid.sum(), s.t.pay.sum(), s.t.pay.mean()],
    "filtered sum": lambda s: s.t.filter(s.t.pay > 0).pay.sum(),
    "regression": lambda s: tm.stats.linear_regression(s.mask, s.x),
    "test of independence": lambda s: tm.stats.chi2_contingency(s.mask, s.x > 0),
    "noisy count": lambda s: (s.x > 5).sum() + s.p.laplace((), 2),
    "groups": lambda s: s.t.groupby("grade").agg({"pay": ["count", "mean", "std", "min", "median", 0.25]}),
    "sorted groups": lambda s: s.t.groupby("grade").agg(m=("pay", "mean")).sort_values("m"),
    "groups of a join": lambda s: s.joined.groupby("region").agg(n=("pay", "count"), total=("pay", "sum")),
    "size of a join": lambda s: s.joined.valid.sum(),
    "sum of a left join": lambda s: s.ours.merge(s.t, on="id", how="left").pay.sum(),
    "sum of the largest few": lambda s: s.t.sort_values("pay").head(4).pay.sum(),
    "sum of a sort": lambda s: tm.sort(s.x).sum(),
    "regression on the recipient's numbers": lambda s: tm.stats.linear_regression(s.own, s.x),
    "number of common keys": lambda s: s.ours.id.isin(s.t.id).sum(),
    "count of the recipient's value": lambda s: (s.x == s.own[0]).sum(),
    "shares of groups": lambda s: (totals := s.t.pay @ s.t.grade) / totals.sum(),
    "own groups of some size": lambda s: s.ours.assign(x=s.x).groupby("region", min_size=3).agg(s=("x", "sum")),
}


@pytest.mark.parametrize("name", EXPOSING)
def test_a_disguised_exposure_is_flagged_for_its_owner(name):
    output = output_of(EXPOSING[name])
    assert output.raw and "beta" in output.raw_for and "acme" not in output.raw_for


@pytest.mark.parametrize("name", AGGREGATES)
def test_an_aggregate_is_not_flagged(name):
    output = output_of(AGGREGATES[name])
    assert (output.raw, output.raw_for, output.exposes) == (False, [], [])


def test_only_the_owners_of_exposed_values_are_named():
    assert output_of(lambda s: tm.stack([s.x[0], s.z.sum(), s.own[0]])).raw_for == ["beta"]
    assert output_of(lambda s: tm.sort(tm.concatenate([s.own, s.x, s.z]))).raw_for == ["beta", "gamma"]


def test_a_sum_of_two_is_raw_only_for_a_recipient_who_owns_one():
    def program(p):
        total = p.input("a", 1) + p.input("b", 2)
        for party in (1, 2, 3):
            p.output(f"to{party}", total, to=party)

    assert [output.raw_for for output in account(program).outputs] == [["beta"], ["acme"], []]


def test_a_mask_that_only_another_party_gets_still_hides():
    def program(p):
        mask = p.random(4)
        p.output("mask", mask, to=3)
        p.output("masked", p.input("x", 2, 4) + mask, to=1)

    assert not any(output.raw for output in account(program).outputs)


def test_a_store_is_raw_if_opening_it_would_be():
    def program(p):
        x = p.input("x", 2, 4, tm.Int(8))
        p.store("copy", x + 1, replace=True)
        p.store("total", x.sum())
        p.output("old", p.load("earlier", 4)[0])

    found = account(program)
    assert [(store.raw_for, store.replaces) for store in found.stores] == [(["beta"], True), ([], False)]
    assert found.raw_names("beta") == ["old", "copy"]
    assert [(each.kind, each.name) for each in found.outputs[0].exposes] == [("load", "earlier")]


@pytest.mark.parametrize(
    ("masked", "mask", "raw"), [("store", "store", "a"), ("store", "output", "a"), ("output", "store", "b")]
)
def test_stores_are_judged_as_if_all_were_opened(masked, mask, raw):
    def program(p):
        r = p.random(3)
        getattr(p, masked)("a", p.input("y", 2, 3) + r)
        getattr(p, mask)("b", r)

    assert account(program).raw_names("beta") == [raw]


def test_every_party_must_allow_an_exposure_that_has_no_owner():
    assert output_of(lambda s: s.p.load("earlier", 4)).raw_for == NAMES


@pytest.mark.parametrize(
    ("example", "raw"),
    [
        ("auction", {"price"}),
        ("open_auction", {"price"}),
        *((name, set()) for name in ("dot", "double_auction", "regression", "running_total", "salaries", "scoring")),
        *((name, set()) for name in ("noisy_histogram", "overlap")),
        *(pytest.param(name, set(), marks=pytest.mark.soak) for name in ("pay", "survival")),
    ],
)
def test_the_examples_get_their_verdicts(example, raw):
    found = account(runpy.run_path(str(ROOT / "examples" / f"{example}.py"))[example])
    assert found.complete
    assert {result.name for result in (*found.outputs, *found.stores) if result.raw} == raw
