"""A table's padding is never data: a program gives on a padded table what NumPy gives on its real rows."""

import warnings

import numpy as np
import pytest

import triplemint as tm
from tests.online.running import run_and_simulate

pytestmark = pytest.mark.usefixtures("masks_must_cover")

COLUMNS = {"x": tm.Int(8), "y": tm.Fixed(16, 8), "kind": tm.Category(["a", "b"])}
MAX_ROWS = 6
FULL = {"x": [-7, -3, -120, -3, -50, -9], "y": [2.5, 0.25, 7, 100, 3, 1.5], "kind": list("abaaba")}
OTHER = [11, 127, 14]

# In these, x and y are columns, k is a category, m is x beside y, and z is a column of another table.
REDUCTIONS = """
x.sum(); x.mean(); x.var(); y.std(ddof=1); x.var(ddof=2); x.max(); y.min(); x.argmax(); y.argmin(); x.prod()
np.median(x); np.sort(x)[1:-1].mean(); x[:-2].sum(); m[1:-1:2, 0].sum(); (y[1:] / y[:-1]).max(); np.ones_like(x).sum()
(x < -5).sum(); (x < 5).mean(); (x + 1).sum(); (x < 0).all(); (y < 1).any(); (x == 0).any(); np.count_nonzero(x + 3)
(x / y).sum(); (x / y).max(); (x / y).argmin(); np.median(x / y); (1 // x).sum(); np.sqrt(y - 0.25).mean(); (x**0).sum()
np.sqrt(y).min(); np.median(np.sqrt(y)); (x - x.mean()) @ (y - y.mean()); (x + 1) @ k; k.mean(0); k.T @ (m + 1)
np.average(x, weights=y); np.average(y, weights=x * 0 + 2); np.average(m, axis=0, weights=y); np.diff(x).sum()
m.mean(); m.mean(0); m.max(0); m.min(); m.sum(1).min(); m.max(1).mean(); np.median(m, axis=0)
np.median(m, axis=1).min(); m[:, :1].mean(0); x[None].sum(1) + 1
m.T.std(1); (m - m.mean(0)).max(); (m @ [1, 2] + 3).mean(); (m + 1).T @ (m + 1); m.ravel().max(); m[:, 1].min()
m.prod(1).mean(); m.cumsum(1).max(); x.cumsum().max(); x[1:].mean(); x[::2].max(); np.sort(y)[0]; np.sort(x).mean()
np.concatenate([x, z]).mean(); np.median(np.concatenate([y, z])); np.concatenate([y, [200]]).min()
(x[:, None] + z).mean()
(x[:, None] < x).sum(1).max(); (x[:, None] - z).max(1).min(); np.outer(y, z).min(); np.where(x < -5, y, 9).mean()
np.maximum(y, 1).mean(); x.astype(np.int64 if isinstance(x, np.ndarray) else tm.Int(9)).max(); np.append(x, -2).max()
"""
ROW_BY_ROW = """
x + 1; 1 / y; x // y; np.sqrt(y); x >= 0; x - x.mean(); m + 1; m.sum(1) + 1; x.cumsum(); np.sort(x); np.sort(m, axis=0)
np.sort(x / y); (x[:, None] < x).sum(1); np.where(x < -5, 1, 2); ~(x < -5); y / y.sum()
"""
JOINED = ["(np.concatenate([x, x])[:, None] + 1).mean()", "np.concatenate([y, z]).min()"]


def listed(text):
    return [part.strip() for part in text.strip().replace("\n", ";").split(";")]


def program_of(expression, max_rows=MAX_ROWS):
    @tm.program
    def padded(p):
        t, u = p.table("t", 1, COLUMNS, max_rows), p.table("u", 2, {"z": tm.Int(8)}, 4)
        names = {"np": np, "tm": tm, "t": t, "u": u, "x": t.x, "y": t.y, "k": t.kind, "z": u.z}
        p.output("result", eval(compile(expression, "mine.py", "eval"), names | {"m": tm.stack([t.x, t.y], 1)}))

    return padded


def inputs_of(rows):
    return {"t": {name: cells[:rows] for name, cells in FULL.items()}, "u": {"z": OTHER}}


def result_of(expression, rows, max_rows=MAX_ROWS):
    return tm.simulate(program_of(expression, max_rows), inputs_of(rows))["result"]


def on_real_rows(expression, rows):
    """NumPy's result, with NaN where it has none."""
    x, y = np.array(FULL["x"][:rows], int), np.array(FULL["y"][:rows], float)
    k = np.array(FULL["kind"][:rows], str)[:, None] == np.array(["a", "b"])
    names = {"np": np, "x": x, "y": y, "k": k * 1, "m": np.stack([x, y], 1), "z": np.array(OTHER)}
    with warnings.catch_warnings(action="ignore"):
        try:
            result = np.asarray(eval(expression, names), float)
        except (ValueError, IndexError, ZeroDivisionError):
            return np.nan
    return np.where(np.isfinite(result), result, np.nan)


@pytest.mark.parametrize("expression", listed(REDUCTIONS))
def test_a_reduction_leaves_the_padding_out_and_is_null_where_numpy_has_no_answer(expression):
    program = program_of(expression).compile(2)
    for rows in (0, 1, 4, 5, MAX_ROWS):
        result = np.array(tm.simulate(program, inputs_of(rows))["result"], float)
        np.testing.assert_allclose(result, on_real_rows(expression, rows), rtol=0, atol=2**-7, err_msg=f"{rows} rows")


@pytest.mark.parametrize("expression", listed(ROW_BY_ROW))
def test_a_column_that_is_output_has_zeros_in_its_padding(expression):
    for rows in (0, 4):
        result = np.array(result_of(expression, rows), float)
        np.testing.assert_allclose(result[:rows], on_real_rows(expression, rows), rtol=0, atol=2**-7)
        assert len(result) == MAX_ROWS
        assert not result[rows:].any()


@pytest.mark.parametrize(
    "expression", ["x.mean()", "(y + 1).sum()", "x.max()", "np.median(y)", "(m.sum(1) + 1).sum()", *JOINED]
)
def test_padding_is_left_out_also_when_max_rows_is_one(expression):
    for rows in (0, 1):
        np.testing.assert_allclose(np.array(result_of(expression, rows, 1), float), on_real_rows(expression, rows))


@pytest.mark.parametrize(
    ("expression", "of_none", "of_four"),
    [
        ("x.sum() / t.valid.sum()", None, -33.25),
        ("((x < 100) & t.valid).sum()", 0, 4),
        ("tm.where(t.valid, x, -128).max()", -128, -3),
        ("tm.where(~t.valid, 127, x + 1).min()", 127, -119),
        ("tm.where(t.valid[:, None], m, -128).max(0)", [-128, -128], [-3, 100]),
        ("tm.where(t.valid, x, 1)", [1] * 6, [-7, -3, -120, -3, 1, 1]),
        ("(~t.valid).sum()", 6, 2),
        ("(np.arange(len(x)) == t.valid.sum() - 2) @ x", 0, -120),
        ("t.is_in('kind', 'a', 'b').mean()", None, 1),
        ("x[2] + x[5] + 1", 1, -119),
        ("tm.top_k(x, 5).values", [0] * 5, [-3, -3, -7, -120, 0]),
        ("tm.top_k(x, 5).indices", [0] * 5, [1, 3, 0, 2, 0]),
        ("tm.top_k(x, 5).values.max()", None, -3),
        ("[*tm.top_k(x, 2).values][1]", 0, -3),
        ("tm.top_k(x, 5).indices[3]", None, 2),
        ("t.is_in('kind', ['b']).sum()", 0, 1),
        ("tm.sort(x)[3]", None, -3),
        ("tm.sort(x)[4]", None, None),
        ("(np.column_stack([np.ones(6), x]).T @ np.column_stack([np.ones(6), x]))[0]", [0, 0], [4, -133]),
        ("tm.stack([x, t.valid + 10]).sum()", 60, -69),
        ("(x[:4] + z).mean()", None, 22 / 3),
        ("tm.stack([x[:4], z]).max(1)", [None, 127], [-3, 127]),
        ("tm.stack([x[:4], z]).mean(1).max()", None, 152 / 3),
        ("tm.stack([x[:4], z]).sum(0).mean()", 152 / 3, 19 / 4),
        ("tm.where(tm.concatenate([t.valid, u.valid]), tm.concatenate([x, z]), 200).max()", 200, 200),
    ],
)
def test_a_program_can_give_the_padding_a_value(expression, of_none, of_four):
    for rows, expected in ((0, of_none), (4, of_four)):
        np.testing.assert_allclose(np.array(result_of(expression, rows), float), np.array(expected, float), atol=2**-19)


@pytest.mark.parametrize(
    "expression",
    [
        *("(x.sum() + z.sum()) / (len(x) + len(z))", "len(x) - x.sum()", "x.sum() > len(t.valid) / 2", "x[len(x) - 1]"),
        *("x @ (np.ones(len(x)) / len(x))", "np.delete(x, -1)", "x[[0, -1]]", "np.diff(tm.concatenate([x, z]))"),
        *("x.sum() / len(x)", "x.sum() / x.size", "(x * x).sum() / (m.shape[0] - 1)", "x.std() / np.sqrt(len(x))"),
        *(
            "x.sum() * (1 / len(x))",
            "tm.sort(x)[len(x) // 2]",
            "sum(value + 1 for value in x)",
            "x[-1]",
            "m[-2:].sum()",
        ),
        *("tm.sort(x)[-1]", "tm.sort(x)[::-1][:2]", "np.flip(tm.sort(x))[0]", "x.cumsum()[-1]", "m.T[..., -1]"),
    ],
)
def test_an_expression_that_would_count_the_padding_is_refused_at_its_line(expression):
    with pytest.raises(tm.InvalidInput, match=r"^mine.py, line 1: .*padding"):
        program_of(expression).compile(2)


def test_a_divisor_that_happens_to_equal_max_rows_is_not_refused():
    assert result_of("x.sum() / 6", 2) == pytest.approx(-10 / 6, abs=2**-20)


def test_padding_is_not_undefined_in_a_document_that_has_no_mask():
    columns = [{"name": name, "dtype": {"type": "int", "bits": 8}} for name in "ab"]
    operations = [
        {"op": "table", "name": "t", "party": 1, "max_rows": 3, "columns": columns},
        *({"op": "column", "args": [0], "name": name} for name in "ab"),
        {"op": "div", "args": [1, 2]},
        {"op": "output", "name": "quotients", "args": [3]},
    ]
    program = tm.Program.from_json({"version": 1, "name": "ratios", "operations": operations}, 2)
    assert tm.simulate(program, {"t": {"a": [3, 1], "b": [2, 0]}}) == {"quotients": [1.5, None, 0]}


def test_the_empty_rows_of_a_collection_are_padding_wherever_they_lie():
    @tm.program
    def offers(p):
        values = p.collection("offers", 5, tm.Int(8)).values
        p.output("found", tm.stack([values.min(), values.argmin(), values.mean(), np.median(values)]))
        p.output("sorted", tm.sort(values))

    assert tm.simulate(offers, {"offers": [None, 9, None, 3]}) == {"found": [3, 3, 6, 6], "sorted": [3, 9, 0, 0, 0]}


async def test_a_real_run_leaves_the_padding_out_too():
    program = program_of("tm.stack([x.mean(), y.min(), np.median(x), x.argmax()])")
    assert await run_and_simulate(program, inputs_of(4)) == {"result": [-33.25, 0.25, -5, 1]}
