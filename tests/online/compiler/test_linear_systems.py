"""`np.linalg.solve` and `inv` are right to the last places or null, against exact fractions."""

import random
from fractions import Fraction

import numpy as np
import pytest

import triplemint as tm
from tests.online.running import computed, program_of, samples, simulated
from triplemint.online.compiler.exact import arithmetic, elimination

pytestmark = pytest.mark.usefixtures("masks_must_cover")
F = tm.Fixed(31, 16)
ULP = Fraction(1, 2**16)
NEEDS_PIVOTING, ONE_TWO_THREE = [[0, 2, 1], [1, 0, 3], [4, 1, 0]], [7, 10, 6]


def exact_solution(a, b):
    """Gauss-Jordan elimination on fractions. A singular matrix gives None."""
    rows = np.column_stack([np.array(a, dtype=object), np.array(b, dtype=object)]) * Fraction(1)
    for k in range(len(rows)):
        if (pivot := next((i for i in range(k, len(rows)) if rows[i, k]), None)) is None:
            return None
        rows[[k, pivot]] = rows[[pivot, k]]
        row = rows[k] / rows[k, k]
        rows = rows - np.outer(rows[:, k], row)
        rows[k] = row
    return rows[:, len(rows) :].reshape(np.shape(b))


def is_null(result):
    return all(value is None for value in np.ravel(np.array(result, dtype=object)))


def assert_close(result, expected, ulp=ULP):
    assert (
        max(abs(Fraction(x) - y) for x, y in zip(np.ravel(np.array(result, object)), expected.flat, strict=True)) < ulp
    )


@pytest.mark.parametrize(("dtype", "n"), [(F, 1), (F, 2), (F, 4), (tm.Int(3), 3), (tm.Fixed(64, 32), 2)])
def test_a_system_from_all_over_the_type_is_solved_unless_it_is_singular_or_nearly_so(dtype, n):
    rng, solved = random.Random(n), 0
    program = program_of(np.linalg.solve, (dtype, np.zeros((n, n))), (dtype, np.zeros(n)))[0].compile(2)
    for _ in range(12):
        values = np.array(rng.sample(samples(dtype, 40, rng), n * n + n), dtype=object)
        a, b = values[n:].reshape(n, n), values[:n]
        result, expected = tm.simulate(program, {"x0": a, "x1": b})["result"], exact_solution(a, b)
        if expected is None:
            assert is_null(result)
        elif is_null(result):
            scaled = (a / abs(a).sum(1, keepdims=True)).astype(float)
            assert abs(expected).max() > 2**32 or np.linalg.cond(scaled) > 2**30
        else:
            assert_close(result, expected, Fraction(1, 2 ** getattr(dtype, "fraction_bits", 20)))
            solved += 1
    assert solved > 5


@pytest.mark.soak
async def test_a_real_run_pivots_in_secret():
    assert await computed(np.linalg.solve, (F, [[0, 2], [4, 1]]), (F, [1, 1.5])) == [0.25, 0.5]


@pytest.mark.parametrize(
    "a",
    [
        [[1, 1], [1, 1 + ULP]],
        [[16383, 16383 - ULP], [-16384, -16384 + 3 * ULP]],
        [[ULP, 0], [0, -16384]],
        [[round(Fraction(2**16, i + j + 1)) * ULP for j in range(5)] for i in range(5)],
        # Partial pivoting doubles this one's last column at every step.
        [[1 if j in (i, 5) else -(j < i) for j in range(6)] for i in range(6)],
    ],
)
@pytest.mark.soak
def test_an_ill_conditioned_matrix_is_inverted_to_the_last_place(a):
    assert_close(simulated(np.linalg.inv, (F, a)), exact_solution(a, np.eye(len(a), dtype=int)))


def test_a_singular_matrix_is_null_even_if_the_system_has_solutions():
    singular = [[[1, 2, 3], [4, 5, 6], [7, 8, 9]], np.zeros((3, 3)), [[16383, ULP, 7], [3, 1, 0], [16380, ULP - 1, 7]]]
    results = simulated(lambda a: np.linalg.solve(a, a.sum(-1, keepdims=True)), (F, [*singular, NEEDS_PIVOTING]))
    assert is_null(results[:3])
    assert results[3] == [[1], [1], [1]]


def test_only_the_column_whose_solution_is_too_large_is_null():
    a = [[ULP, 1], [0, ULP]]
    assert simulated(np.linalg.solve, (F, a), (F, [[0, 0], [0.5, 2]])) == [[-(2**31), None], [2**15, None]]


def test_a_wrong_elimination_gives_null_and_not_a_wrong_solution(monkeypatch):
    eliminate = elimination._eliminate

    def slightly_wrong(*arguments):
        r = eliminate(*arguments)
        return arithmetic.plus(r, r.scale >> 8)

    monkeypatch.setattr(elimination, "_eliminate", slightly_wrong)
    assert is_null(simulated(np.linalg.solve, (F, NEEDS_PIVOTING), (F, [7000, 10000, 6000])))


def test_later_operations_get_the_digits_that_they_need():
    a, b = [[3, 1], [1, -7]], [1, 2]
    expected = exact_solution(a, b)
    assert_close(simulated(lambda a, b: np.linalg.solve(a, b) * 10**9, (F, a), (F, b)), expected * 10**9)
    wide = simulated(lambda a, b: np.linalg.solve(a, b).astype(tm.Fixed(100, 60)), (F, a), (F, b))
    assert_close(wide, expected, Fraction(1, 2**59))


@pytest.mark.soak
def test_an_exact_solution_can_be_compared():
    assert simulated(lambda a, b: np.linalg.solve(a, b) >= 2, (F, NEEDS_PIVOTING), (F, ONE_TWO_THREE)) == [0, 1, 1]


def test_rounded_operands_give_a_solution_unless_their_error_could_change_it():
    program = program_of(lambda a: np.linalg.solve(tm.sqrt(a), [1, 2]), (F, np.zeros((2, 2))))[0].compile(2)
    regular = [[2, 3], [5, 7]]
    assert tm.simulate(program, {"x0": regular})["result"] == pytest.approx(
        np.linalg.solve(np.sqrt(regular), [1, 2]), abs=2**-15
    )
    assert is_null(tm.simulate(program, {"x0": [[2, 6], [5, 15]]})["result"])


@pytest.mark.soak
def test_an_error_in_the_operands_is_passed_on():
    """The matrix is rounded to 68 fraction bits, which leaves fewer than 60 in the solution."""
    a = np.array([[1, 1], [1, 1 + ULP]])
    assert is_null(simulated(lambda a: np.linalg.inv(a / 3).astype(tm.Fixed(100, 60)), (F, a)))
    assert_close(simulated(lambda a: np.linalg.inv(a / 3), (F, a)), exact_solution(a / 3, np.eye(2, dtype=int)))


@pytest.mark.soak
def test_a_null_operand_makes_null_what_depends_on_it():
    assert simulated(lambda b: np.linalg.solve([[2, 0], [0, 4]], 1 / b), (F, [[1, 1], [1, 0]])) == [
        [0.5, None],
        [0.25, None],
    ]
    assert is_null(simulated(lambda a: np.linalg.inv(1 / a), (F, [[1, 0], [2, 1]])))


def test_each_row_of_a_table_can_be_a_right_hand_side():
    @tm.program
    def solved(p):
        table = p.table("t", 1, {"u": F, "v": F}, max_rows=4)
        x = np.linalg.solve([[2, 0], [1, 1]], tm.stack([table.u, table.v]) + 2)
        p.output("mean", x.mean(1))

    assert tm.simulate(solved, {"t": {"u": [0, 4], "v": [1, 3]}}) == {"mean": [2, 2]}


def test_a_high_security_level_leaves_room_for_a_solution():
    assert simulated(np.linalg.solve, (F, NEEDS_PIVOTING), (F, ONE_TWO_THREE), security=128) == [1, 2, 3]


@pytest.mark.parametrize(
    ("formula", "message"),
    [
        (lambda p: np.linalg.inv(p.input("a", 1, (2, 3), F)), "not a square matrix"),
        (lambda p: np.linalg.solve(p.input("a", 1, (2, 2), F), [1, 2, 3]), "right-hand side"),
        (lambda p: np.linalg.inv(p.input("a", 1, (2, 2))), "tm.Field"),
        (lambda p: np.linalg.inv(p.input("a", 1, (33, 33), F)), "the limit is 32"),
        (lambda p: np.linalg.inv(p.input("a", 1, (2, 2), tm.Int(180))), "narrower"),
        (lambda p: np.linalg.solve(np.eye(2), p.table("t", 1, {"b": F}, 2).b), "padding"),
    ],
)
def test_what_cannot_be_solved_is_refused(formula, message):
    with pytest.raises(tm.InvalidInput, match=message):
        tm.program(lambda p: p.output("x", formula(p))).compile(2)
