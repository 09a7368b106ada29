"""The functions and statistics give the same outputs under every protocol as in a simulation."""

import numpy as np
import pytest

import triplemint as tm
from tests.online.running import program_of, run_and_simulate
from triplemint.common.protocols import min_parties
from triplemint.common.stock import StockSpec

pytestmark = pytest.mark.parametrize("protocol", ["orlandi", "dgkn", "bgw", "paillier"])


async def assert_equals_numpy(protocol, formula, *operands):
    function, inputs = program_of(formula, *operands)
    outputs = await run_and_simulate(function, inputs, min_parties(protocol), StockSpec(protocol=protocol))
    assert np.array(outputs["result"], float) == pytest.approx(formula(*(np.array(x) for _, x in operands)), abs=2**-8)


async def test_functions(protocol):
    def each(x):
        return np.stack([np.exp(x), np.log(x), tm.sigmoid(x), np.tanh(x), 1.5**x, x.round()])

    await assert_equals_numpy(protocol, each, (tm.Fixed(14, 8), [2.5]))


@pytest.mark.soak
async def test_statistics(protocol):
    def each(x, y):
        ordered = [np.argsort(x, kind="stable"), np.isin(x, y), np.quantile(x, [0.25]), np.histogram(x, [0, 2, 9])[0]]
        return np.concatenate([*ordered, np.cov(x, y)[0], np.corrcoef(x, y)[0]])

    await assert_equals_numpy(protocol, each, (tm.Fixed(11, 8), [3, -1, 3]), (tm.Int(4), [-1, 0, 5]))
