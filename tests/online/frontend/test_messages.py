"""A mistake in a program is refused at its line, with what to write instead."""

import math
import re

import numpy as np
import pytest

import triplemint as tm
from triplemint.common.errors import TooLarge
from triplemint.common.stock import StockSpec
from triplemint.online.cost import cost

COLUMNS = {"grade": tm.Category(["G1", "G2"]), "salary": tm.Int(24)}


def refusal_of(statement):
    """In the statement, x is a vector, s a scalar, f of tm.Field and t a table."""

    @tm.program
    def mistaken(p):
        x, f, t = p.input("x", 1, 3, tm.Int(32)), p.input("f", 2, 3), p.table("t", 1, COLUMNS, 3)
        names = {"tm": tm, "np": np, "math": math, "p": p, "x": x, "s": x[0], "f": f, "t": t}
        exec(compile(f"\n{statement}", "mine.py", "exec"), names)

    with pytest.raises(tm.InvalidInput) as refusal:
        mistaken.compile(3)
    assert refusal.value.detail.startswith("mine.py, line 2: ")
    return refusal.value


@pytest.mark.parametrize(
    ("statement", "advice"),
    [
        ("if s > 0: pass", "tm.where"),
        ("max(s, 0)", "tm.maximum"),
        ("0 < s < 5", "&"),
        ("math.sqrt(s)", "tm.sqrt"),
        ("int(s)", ".astype(tm.Int(32))"),
        ("np.zeros(3)[0] = s", "tm.stack"),
        ("np.asarray(x, float)", "tm.stack"),
        ("x[0] = 1", "tm.where"),
        ("x[s]", "np.arange(len(x)) == i"),
        ("t.salary[t.salary > 0]", "t[bits].x"),
        ("x[x > 0]", "tm.where(bits, x, 0)"),
        ("x[:s]", "cannot be an index"),
        ("[1, 2][s]", "np.arange(len(x)) == i"),
        ("np.arange(3)[s]", "np.arange(len(x)) == i"),
        ("range(s)", "must be public"),
        ("x[3]", "indices start at 0"),
        ("1 in x", ".any()"),
        ("x + np.arange(4)", "(3,) and (4,) do not match. Hint: make the last axes equal"),
        ("x @ np.ones((2, 3))", "(3,) and (2, 3)"),
        ("tm.stack([x, s])", "tm.concatenate"),
        ("tm.concatenate([s, s])", "tm.stack"),
        ("tm.concatenate([x, x[None]])", "(3,) and (1, 3)"),
        ("x.reshape(2, 2)", "product is 3"),
        ("x.sum(1)", "use an axis from 0 to 0"),
        ("x[:0].max()", "at least one element"),
        ("x[:0].mean()", "at least one element"),
        ("tm.top_k(x, 4)", "does not have 4"),
        ("x / 0", "public number 0"),
        ("x + float('inf')", "finite"),
        ("x + None", "NoneType"),
        ("x ** s", "tm.exp(y * tm.log(x))"),
        ("x >> s", "must be public"),
        ("x & 1", "(x > 0) & (y != 0)"),
        ("tm.where(x, 1, 2)", "compare first"),
        ("np.sin(x)", "np.sin does not work on secrets"),
        ("np.linalg.eig(x)", "np.linalg.eig does not work on secrets"),
        ("np.sum(x, dtype=int)", "dtype"),
        ("f < 1", "dtype=tm.Int(32)"),
        ("f * 0.5", "dtype=tm.Fixed(31, 16)"),
        ("x.astype(int)", "write tm.Int(32)"),
        ("p.input('y', 1, dtype=tm.Int)", "write tm.Int(32)"),
        ("p.input('y', 1, dtype=tm.Fixed(8, 16))", "counts the sign"),
        ("p.input('y', 1, dtype=tm.Category(['a']))", "p.table"),
        ("p.input('y', 4)", "from 1 to 3"),
        ("p.input('x', 1)", "its own name"),
        ("p.output('t', t + 1)", "Table"),
        ("t['salery']", 'did you mean "salary"'),
        ("t.salery", 'did you mean "salary"'),
        ("t.grade * 1 == 'G1'", "is_in"),
        ("t.is_in('grade', 'g1')", 'did you mean "G1"'),
        ("t.salary[t.salary > 0]", "bits"),
        ("t.salary.median()", "np.median(x)"),
        ("len(t)", "valid.sum()"),
        ("x ** 7", "222 bits, and at security 40 the field holds 211. Hint: declare narrower inputs"),
        ("p.input('y', 1, dtype=tm.Int(240))", "the field holds 211"),
    ],
)
def test_a_mistake_is_refused_at_its_line_with_advice(statement, advice):
    assert advice in str(refusal_of(statement))


@pytest.mark.parametrize(
    "statement",
    [
        "p.input('y', 1, 10**12)",
        "p.input('y', 1, (1,) * 17)",
        "p.input('y', 1, 10**7, tm.Int(64))",
        "p.table('u', 1, {'a': tm.Int(64)}, 10**7)",
        "y = p.random(10**5); y[:, None] * y",
        "y = p.random((4000, 4000)); y @ y",
        "np.tile(x, 10**10)",
        "np.repeat(x, 10**10)",
        "np.diag(p.random(10**6))",
        "x + np.broadcast_to(0, (10**9, 3))",
        "x + range(10**10)",
    ],
)
def test_an_oversized_program_is_refused_before_it_is_built(statement):
    assert isinstance(refusal_of(statement), TooLarge)


@pytest.mark.parametrize("limit", ["lowering.MAX_OPERATIONS", "circuit.MAX_GATES"])
def test_too_many_scalar_operations_are_refused_with_the_advice_to_use_whole_arrays(monkeypatch, limit):
    monkeypatch.setattr(f"triplemint.online.compiler.{limit}", 200)
    assert "use whole arrays" in str(refusal_of("y = p.random(300); sum(y[k] * y[k] for k in range(300))"))


def test_a_bound_that_a_higher_security_level_has_no_room_for_is_refused_at_its_line():
    @tm.program
    def wide(p):
        x = p.input("x", 1, dtype=tm.Int(90))
        p.output("square", x * x)

    place = f"{__file__}, line {wide.function.__code__.co_firstlineno + 3}"
    with pytest.raises(tm.InvalidInput, match=f"{re.escape(place)}: .* at security 128"):
        cost(wide.compile(), StockSpec(security=128))


def test_a_secret_cannot_be_carried_into_another_program():
    kept = []

    @tm.program
    def leaky(p):
        kept.append(p.input("x", 1))
        p.output("x", kept[0])

    leaky.compile()
    with pytest.raises(tm.InvalidInput, match="another program"):
        leaky.compile()
