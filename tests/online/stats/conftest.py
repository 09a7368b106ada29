import numpy as np
import pytest

import triplemint as tm
from triplemint.common.stock import StockSpec
from triplemint.online.cost import cost

F = tm.Fixed(31, 16)
WIDE = tm.Fixed(52, 28)


def assert_matches(result, **expected):
    """Each field agrees to better than four significant digits."""
    for name, value in expected.items():
        assert result[name] == pytest.approx(np.asarray(value).tolist(), rel=2e-5, abs=0), name


def as_input(values):
    """The numbers that a `tm.Fixed(31, 16)` input holds, which are what an oracle must be given."""
    return np.round(np.asarray(values, float) * 2**16) / 2**16


def items(program):
    needs = cost(program, StockSpec()).needs
    return needs["triple"] + needs["bit"]
