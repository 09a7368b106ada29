"""Secrets behave as NumPy arrays do."""

import numpy as np
import pytest

import triplemint as tm
from tests.online.running import computed, simulated
from triplemint.common.stock import StockSpec
from triplemint.online.cost import cost
from triplemint.online.program import Program

RNG = np.random.default_rng(0)
CUBE, MATRIX, VECTOR, PUBLIC = (RNG.integers(-9, 9, shape) for shape in [(2, 3, 4), (4, 4), 4, (3, 4)])

# In these, c is a cube, m a matrix and v a vector, all secret; k is public.
EXPRESSIONS = """
c + v; k - c; k * m[:3]; 2 - v; np.int64(3) * v; [1, 2, 3, 4] * v; v[:, None] * v; +v; -c
c[1]; c[-1, ::-1, 1:3]; c[..., 0]; c[None, :, 2]; c[:, [0, 2, 2]]; c[0][k > 0]; m[[0, 1], [3, 2]]; v[4:]; v[[]]
c.T; c.transpose(1, 0, 2); c.reshape(-1, 6); c.reshape((4, 6)).T.ravel(); c.swapaxes(0, -1); c[:1].squeeze(); m.copy()
m @ m; m @ v; v @ m; v @ v; k @ m; m @ k.T; k[0] @ v; c @ m; c @ v; k @ c.swapaxes(1, 2); v @ c.swapaxes(1, 2)
m[:, :0] @ m[:0]; m[:0] @ v; m.dot(v); np.dot(k, v); np.dot(2, v); np.matmul(k, m); np.outer(k[0], v)
v ** 0; v ** 5; v[:, None] ** np.arange(3); np.power(v, 2); np.square(m); np.multiply.outer(k, v)
c.sum(); c.sum(1); c.sum(axis=(0, -1), keepdims=True); c[:0].sum(0); v[0].sum(); np.sum(c, axis=2); sum(m)
v.prod(); c.prod(1); m[:0].prod(0); c.cumsum(); c.cumsum(1); np.cumsum(m, axis=0); np.diff(m); np.diff(c, 2, axis=1)
m.max(); c.min(axis=(0, 2)); m.argmax(); m.argmin(0); np.max(m, 1, keepdims=True); np.argmax(v); v[0].max()
(m > 0).any(1); np.all(m, axis=0); m[:0].all(); m[:0].any(); np.count_nonzero(m); np.sort(m, 0); np.sort(m[:2], None)
k < v; np.less_equal(k[0], v); k[0] == v; k[0] != v; np.abs(v); np.sign(v); np.maximum(k[0], v); np.clip(v, -2, 3)
k[0] // (abs(v) + 1); k[0] % (abs(v) + 1); np.logical_and(v, k[0]); np.logical_not(v); (k[0] > 0) ^ (v > 0)
np.where(k > 0, v, 7); np.where(v > 0, k, m[:3]); np.concatenate([k, m]); np.concatenate([m, m[:, :1]], axis=1)
np.concatenate([c, v], axis=None); np.stack([v, k[0]], -1); np.stack([v[0], 3, v[1]]); v + [v[0], 1, 2, v[3]]
np.hstack([v, 1]); np.hstack([m, m]); np.vstack([v, k]); np.column_stack([np.ones(4, int), m]); np.append(v, 5)
np.flip(m); np.roll(v, 1); np.take(m, [1, 5]); np.delete(m, 1, 0); np.diag(v); np.diag(m, 1); np.triu(m); np.trace(m)
np.split(m, 2)[1]; np.tile(v, (2, 2)); np.repeat(m, [1, 0, 2, 1], axis=1); np.repeat(v, 2); np.broadcast_to(v, (2, 4))
np.moveaxis(c, 0, -1); np.expand_dims(v, 1); np.atleast_2d(v); np.reshape(c, -1); np.transpose(m); np.zeros_like(v) + v
np.array([v[0], v[1]]) @ k[:2]; np.sum([v[0] * v[1], v[2]]); v * len(c) + c.ndim + c.size + np.shape(c)[1]
"""


@pytest.mark.parametrize("expression", [part.strip() for part in EXPRESSIONS.strip().replace("\n", ";").split(";")])
async def test_an_expression_gives_what_numpy_gives(expression):
    def formula(c, m, v):
        return eval(expression, {"np": np, "c": c, "m": m, "v": v, "k": PUBLIC})

    result = await computed(formula, (tm.Int(5), CUBE), (tm.Int(5), MATRIX), (tm.Int(5), VECTOR))
    assert result == np.asarray(formula(CUBE, MATRIX, VECTOR)).tolist()


def test_a_public_array_can_be_the_start_of_a_running_sum():
    def formula(m):
        total = np.zeros(4)
        for row in m:
            total += row
        return total

    assert simulated(formula, (tm.Int(5), MATRIX)) == MATRIX.sum(0).tolist()


def test_a_helper_written_for_secrets_works_on_public_arrays():
    def helper(x):
        return tm.concatenate([tm.where(x > 0, tm.sort(x), tm.maximum(x, -3)), *tm.top_k(x, 2), tm.stack([x[0], 1])])

    assert simulated(helper, (tm.Int(5), VECTOR)) == helper(VECTOR).tolist()


def test_results_widen_to_the_narrowest_type_that_holds_them():
    @tm.program
    def widths(p):
        x, y = p.input("x", 1, 4, tm.Int(8)), p.input("y", 2, 4, tm.Fixed(31, 16))
        results = [x + x, x * x, x.sum(), x < 0, x.clip(0, 3), y * y, x / 2]
        expected = [tm.Int(9), tm.Int(16), tm.Int(10), tm.Bit, tm.Int(3), tm.Fixed(46, 16), tm.Fixed(27, 20)]
        assert [result.dtype for result in results] == expected
        p.output("x", x)

    widths.compile()


def test_a_thousand_scalar_comparisons_take_the_rounds_of_one_and_of_their_masks():
    @tm.program
    def counted(p, length):
        x = p.input("x", 1, length, tm.Int(8))
        p.output("count", sum(value > 3 for value in x))

    one, many = (cost(counted.compile(params={"length": length}), StockSpec()) for length in (1, 1000))
    assert (many.rounds, many.check_rounds) == (one.rounds + 2, one.check_rounds + 2)


@pytest.mark.soak
def test_a_hundred_thousand_operations_compile_into_few_rounds():
    @tm.program
    def long(p):
        x, y = p.input("x", 1, 25_000, tm.Int(16)), p.input("y", 2, 25_000, tm.Int(16))
        p.output("dot", sum(a * b for a, b in zip(x, y, strict=True)))

    document = long.compile().to_json()
    # The range proofs of 800,000 bits take seven of these.
    assert cost(Program.from_json(document, 2), StockSpec()).rounds == 11
    assert len(document["operations"]) > 100_000
