"""What the random chains do not reach: other spellings, joins of joins, `min_size`, refusals and costs."""

from collections import Counter

import numpy as np
import pandas as pd
import pytest

import triplemint as tm
from triplemint.common.stock import StockSpec
from triplemint.online.cost import cost

ORDERS = pd.DataFrame({"customer": list("aaabbc"), "item": [1, 2, 1, 1, 3, 2], "price": [10, 20, 30, 40, 50, None]})
CUSTOMERS = pd.DataFrame({"customer": list("cba"), "age": [30, 40, 50], "tier": ["gold", "plain", "plain"]})
ITEMS = pd.DataFrame({"item": [2, 1], "weight": [7, 5]})
INPUTS = {"orders": ORDERS, "customers": CUSTOMERS, "items": ITEMS}


def program_of(formula):
    @tm.program
    def program(p):
        orders = p.table("orders", 1, {"customer": tm.Key, "item": tm.Int(4), "price": tm.Nullable(tm.Int(8))}, 8)
        customers = p.table(
            "customers", 2, {"customer": tm.Key, "age": tm.Int(8), "tier": tm.Category(["plain", "gold"])}, 4
        )
        p.output("result", formula(orders, customers, p.table("items", 2, {"item": tm.Int(4), "weight": tm.Int(4)}, 3)))

    return program


def result(formula, **changed):
    return tm.simulate(program_of(formula), INPUTS | changed)["result"]


def records(frame):
    return frame.astype(object).where(frame.notna(), None).to_dict("records")


@pytest.mark.parametrize(
    "formula",
    [
        lambda o, c, i: o.merge(c).merge(i, how="left").drop(columns="customer"),
        lambda o, c, i: o.merge(c.rename(columns={"customer": "id"}), left_on="customer", right_on="id")[["age"]],
        lambda o, c, i: o.merge(i.assign(price=i.weight * 2), on="item")[["price_x", "price_y"]],
        lambda o, c, i: o.merge(c[c.tier == "plain"], on="customer", how="left")[["item", "tier"]],
        lambda o, c, i: o.merge(c[c.age > 35], how="left").fillna({"age": 0, "tier": "none"})[["age", "tier"]],
        lambda o, c, i: o.merge(c).groupby("tier", as_index=False)["price"].max().dropna(),
        lambda o, c, i: o.merge(c).groupby("tier", as_index=False).agg({"age": "min"}).sort_values("age"),
        lambda o, c, i: o.groupby("item", as_index=False).size().dropna(),
        lambda o, c, i: c.merge(c.groupby("tier", as_index=False).agg(top=("age", "max")))[["age", "top"]],
        lambda o, c, i: o.sort_values("price", ascending=False).head(2)[["item", "price"]],
    ],
)
def test_a_line_of_pandas_gives_what_it_gives_there(formula):
    def rows(found):
        return Counter(tuple(record.items()) for record in found)

    assert rows(result(formula)) == rows(records(formula(ORDERS, CUSTOMERS, ITEMS)))


def test_tables_with_other_labels_are_concatenated_with_all_of_them():
    def by_source(o, c, i):
        both = tm.concatenate([o[["item"]].assign(source="orders"), i[["item"]].assign(source="items")])
        return both.groupby("source").item.agg(["count", "sum"])

    assert result(by_source) == [{"source": "orders", "count": 6, "sum": 10}, {"source": "items", "count": 2, "sum": 3}]


@pytest.mark.parametrize(
    "arrange",
    [
        lambda o, c: o.merge(c),
        lambda o, c: o.merge(c, how="left").sort_values("item").head(7),
        lambda o, c: tm.concatenate([o[o.item == 1].merge(c), o[o.item != 1].merge(c)]),
    ],
)
def test_min_size_counts_the_different_rows_of_the_table_that_a_column_came_from(arrange):
    def plain_customers(min_size):
        def formula(o, c, i):
            both = arrange(o, c).assign(doubled=lambda t: t.price * 2, mixed=lambda t: t.price + t.age)
            return both.groupby("tier", min_size).agg(dict.fromkeys(("price", "doubled", "age", "mixed"), "sum"))

        return list(result(formula)[0].values())[1:]

    assert plain_customers(2) == [150, 300, 230, 380]
    assert plain_customers(3) == plain_customers(5) == [150, 300, None, None]
    assert plain_customers(6) == [None] * 4


@pytest.mark.parametrize(
    "one_customer",
    [
        lambda o, c: o.assign(age=o.merge(c[c.age == 50], how="left").age),
        lambda o, c: (both := o.merge(c[c.age == 50]))[["item"]].assign(age=both.age + 1),
        lambda o, c: o.merge(c[c.age == 50], how="left").fillna(0),
    ],
)
def test_min_size_follows_a_column_into_another_table_and_counts_no_row_that_was_left_out(one_customer):
    def total(min_size):
        return result(lambda o, c, i: one_customer(o, c).agg(min_size=min_size, age=("age", "sum")))[0]["age"]

    assert total(1) >= 150
    assert total(2) is None


def test_a_computed_key_may_be_missing():
    def total(o, c, i):
        return o.assign(item=o.price // 10).merge(i).agg(min_size=2, weight=("weight", "sum"))

    assert result(total) == [{"weight": 12}]


def test_categories_are_compared_by_their_labels():
    @tm.program
    def same(p):
        table = p.table("t", 1, {"a": tm.Category(["x", "y"]), "b": tm.Nullable(tm.Category(["z", "y", "x"]))}, 5)
        p.output("same", table.a == table.b)

    assert tm.simulate(same, {"t": {"a": list("xyxy"), "b": ["x", "y", "z", None]}}) == {"same": [1, 1, 0, None, 0]}


def test_categories_with_other_labels_are_joined_by_label_and_a_duplicate_is_still_found():
    @tm.program
    def join(p):
        left = p.table("left", 1, {"k": tm.Category(["c", "b", "a"])}, 3)
        p.output("x", left.merge(p.table("right", 2, {"k": tm.Category(["a", "b"]), "x": tm.Int(4)}, 2), how="left").x)

    left = {"k": ["a", "c", "b"]}
    assert tm.simulate(join, {"left": left, "right": {"k": ["b", "a"], "x": [1, 2]}}) == {"x": [2, None, 1]}
    with pytest.raises(tm.InvalidInput, match="indexes 0 and 1"):
        tm.simulate(join, {"left": left, "right": {"k": ["b", "b"], "x": [1, 2]}})


def test_a_table_can_be_sorted_by_the_valid_bits_of_another():
    three = CUSTOMERS.iloc[:1]
    assert result(lambda o, c, i: o.head(4).assign(v=c.valid).sort_values("v").v, customers=three) == [0, 0, 0, 1]


def test_a_withheld_value_does_not_show_in_the_order_of_the_groups():
    def ranked(o, c, i):
        return c.groupby("tier", min_size=3).age.max().sort_values("age")

    assert result(ranked) == [{"tier": "plain", "age": None}, {"tier": "gold", "age": None}]


def test_the_owner_of_a_repeated_key_is_told_its_rows_and_not_the_key():
    customers = pd.concat([CUSTOMERS, CUSTOMERS.iloc[[1]]]).assign(customer=["c", "secret", "a", " SECRET"])
    with pytest.raises(tm.InvalidInput, match=r'table "customers" at the indexes 1 and 3') as refusal:
        result(lambda o, c, i: o.merge(c).age.sum(), customers=customers)
    assert "secret" not in str(refusal.value).lower()


def test_a_key_need_only_be_unique_among_the_rows_that_a_filter_keeps_and_otherwise_all_is_null():
    customers = pd.DataFrame({"customer": list("aab"), "age": [1, 2, 3], "tier": "gold"})

    def total(least):
        return result(lambda o, c, i: o.merge(c[c.age >= least]).agg(total=("age", "sum")), customers=customers)

    assert (total(2), total(1)) == ([{"total": 12}], [{"total": None}])
    assert result(lambda o, c, i: o.merge(tm.concatenate([c, c]))[["age"]]) is None


def test_rows_that_fail_different_conditions_may_repeat_a_key():
    columns = {"key": tm.Int(2), "a": tm.Bit, "b": tm.Bit}

    @tm.program
    def program(p):
        left, right = p.table("left", 1, {"key": tm.Int(2)}, 1), p.table("right", 2, columns, 6)
        p.output("n", left.merge(right.filter(right.a).filter(right.b)).valid.sum())

    right = {"key": [1] * 6, "a": [0, 0, 0, 0, 0, 1], "b": [1, 0, 1, 0, 0, 1]}
    assert tm.simulate(program, {"left": {"key": [1]}, "right": right}) == {"n": 1}


@pytest.mark.parametrize(
    ("formula", "expected"),
    [
        (lambda o: o.price, [10, 20, 30, 40, 50, None, 0, 0]),
        (lambda o: o.price[5], None),
        (lambda o: o.price.mean(), 30),
        (lambda o: np.median(o.price), 30),
        (lambda o: o.price.isna().sum(), 1),
        (lambda o: o.price.count(), 5),
        (lambda o: o[o.item > 1].price.argmax(), 1),
        (lambda o: tm.top_k(o[o.item == 1].price, 2).indices, [2, 1]),
        (lambda o: np.argsort(-o[o.item == 1].price), [2, 1, 0, 0, 0, 0, 0, 0]),
        (lambda o: (o.price / (o.item - 3)).isna(), [0, 0, 0, 0, None, 1, 0, 0]),
        (lambda o: o.assign(q=o.price / (o.item - 3)).agg(n=("q", "count")), [{"n": None}]),
        (lambda o: o.assign(q=o.price / o.item).agg(n=("q", "count")), [{"n": 5}]),
        (lambda o: o.customer.isin(o[o.item == 1].customer), [1, 1, 1, 1, 1, 0, 0, 0]),
        (lambda o: o.price.cumsum(), [10, 30, 60, 100, 150, None, 0, 0]),
        (lambda o: np.diff(o.price), [10, 10, 10, 10, None, 0, 0]),
        (lambda o: tm.where(o.item == 2, -1, o.price).sum(), 128),
        (lambda o: tm.concatenate([o.price, o.item]).sum(), 160),
        (lambda o: np.column_stack([o.price, o.item]) @ [1, 1], [11, 22, 31, 41, 53, None, 0, 0]),
        (lambda o: o[o.item == 1].price, [10, 30, 40, 0, 0, 0, 0, 0]),
        (lambda o: o[o.item > 1].reset_index(drop=True).price[1], 50),
        (lambda o: tm.sort(o[o.item == 1].price * -1), [-40, -30, -10, 0, 0, 0, 0, 0]),
        (lambda o: (o.customer[:, None] == o.customer).sum(), 14),
    ],
)
def test_a_column_leaves_out_its_missing_cells_and_its_filtered_rows(formula, expected):
    assert result(lambda o, c, i: formula(o)) == expected


@pytest.mark.parametrize(
    ("formula", "message"),
    [
        (lambda o, c, i: o, r'"customer" cannot be output.*drop\(columns="customer"\)'),
        (lambda o, c, i: o.customer, "can only be compared"),
        (lambda o, c, i: o.assign(copy=o.customer)[["copy"]], "cannot be output"),
        (lambda o, c, i: o.customer < o.customer, "can only be compared"),
        (lambda o, c, i: o.sort_values("customer").item, "can only be compared"),
        (lambda o, c, i: o.groupby("customer").size(), "cannot be grouped by"),
        (lambda o, c, i: o.merge(i, left_on="customer", right_on="item").weight, "another tm.Key"),
        (lambda o, c, i: o.merge(c, left_on="item", right_on="tier"), "category in only one"),
        (lambda o, c, i: o.merge(c, how="outer"), '"inner" or "left"'),
        (lambda o, c, i: o.assign(n=o.item * 99).groupby("n").size(), "make bands"),
        (lambda o, c, i: c.groupby("tier"), "aggregated first"),
        (lambda o, c, i: c.agg(x=("age", "average")), "not an aggregate"),
        (lambda o, c, i: c.agg(x=("age", 25)), "from 0 to 1"),
        (lambda o, c, i: c.agg(x=("tier", "mean")), "holds no numbers"),
        (lambda o, c, i: c.filter(c.age), "a bit for each row"),
        (lambda o, c, i: c.assign(x=o.item), "not a column of this table"),
        (lambda o, c, i: c[c.age > 1].age[0], "has gaps"),
        (lambda o, c, i: np.diff(o.merge(c).age), "has gaps"),
        (lambda o, c, i: c.sort_values("age").assign(x=c.age), "different orders"),
        (lambda o, c, i: c.sort_values("age").age @ c.age, "different orders"),
        (lambda o, c, i: (g := c.groupby("tier").size()).sort_values("size").filter(g["size"] > 1), "different orders"),
        (
            lambda o, c, i: tm.concatenate([c.sort_values("age").age] * 2) - tm.concatenate([c.age] * 2),
            "different orders",
        ),
        (lambda o, c, i: np.column_stack([c.sort_values("age").age, c.age]), "different orders"),
        (lambda o, c, i: c.tier >= "gold", "cannot be compared with <"),
        (lambda o, c, i: c.assign(x=tm.sqrt(c.age) + 1).sort_values("x").age, "round it first"),
        (lambda o, c, i: tm.concatenate([o, i]), 'only some of the tables have the column "customer"'),
    ],
)
def test_what_would_be_wrong_or_would_leak_is_refused(formula, message):
    with pytest.raises(tm.InvalidInput, match=message):
        program_of(formula).compile()


def test_a_key_cannot_be_stored():
    program = tm.program(lambda p: p.store("keys", p.table("t", 1, {"id": tm.Key}, 2).id))
    with pytest.raises(tm.InvalidInput, match="can only be compared"):
        program.compile()


def test_an_exact_key_keeps_its_case_and_spaces():
    @tm.program
    def matches(p, dtype):
        a, b = (p.table(name, party, {"id": dtype}, 3) for party, name in enumerate("ab", 1))
        p.output("n", a.merge(b).valid.sum())

    inputs = {"a": {"id": ["Ann", "bo ", "Cy"]}, "b": {"id": ["ann", "bo", "Cy"]}}
    assert [tm.simulate(matches, inputs, params={"dtype": key})["n"] for key in (tm.Key, tm.Key(exact=True))] == [3, 1]


@pytest.mark.parametrize(("rows", "security", "bits"), [(5000, 40, 66), (5, 40, 46), (5000, 80, 106)])
def test_all_keys_are_hashed_to_one_width_at_which_a_collision_is_negligible(rows, security, bits):
    @tm.program
    def two(p):
        p.output("n", sum(p.table(f"t{k}", k, {"id": tm.Key}, rows).valid.sum() for k in (1, 2)))

    assert [entry.wire.size for entry in two.compile().schedule(security).inputs] == [rows * (1 + bits)] * 2


def stock(program, rows):
    needs = cost(program.compile(3, {"rows": rows}), StockSpec()).needs
    return needs["triple"] + needs["bit"]


@tm.program
def quartiles(p, rows, key=lambda pay: pay):
    columns = {"group": tm.Category(range(7)), "pay": tm.Int(20)}
    staff = tm.concatenate([p.table(f"t{k}", k, columns, rows) for k in (1, 2, 3)])
    p.output("pay", staff.assign(pay=key(staff.pay)).groupby("group").pay.agg(["count", "mean", 0.25, "median", "max"]))


@tm.program
def overlap(p, rows):
    ours = p.table("ours", 1, {"email": tm.Key, "balance": tm.Fixed(32, 8)}, rows)
    theirs = p.table("theirs", 2, {"email": tm.Key, "student": tm.Category(["No", "Yes"])}, rows)
    p.output("totals", ours.merge(theirs).groupby("student").balance.agg(["count", "sum"]))


@pytest.mark.parametrize(("program", "rows", "most"), [(quartiles, 2000, 4_500_000), (overlap, 5000, 14_000_000)])
def test_thousands_of_rows_stay_affordable(program, rows, most):
    assert stock(program, rows) <= min(most, 16 * stock(program, rows // 10))


def test_owners_also_sort_by_a_linear_function_of_their_columns():
    def by(key):
        return stock(tm.program(lambda p, rows: quartiles(p, rows, key)), 500)

    assert 2 * by(lambda pay: 100 - pay / 12) < by(abs)
