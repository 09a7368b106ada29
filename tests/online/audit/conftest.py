import asyncio

import pytest

from tests.online.audit.transcripts import (
    EVERYTHING_INPUTS,
    PRODUCT_INPUTS,
    SIGNS_INPUTS,
    everything,
    product,
    recorded,
    signs,
)
from triplemint.common.stock import StockSpec


@pytest.fixture(scope="session")
def small():
    return asyncio.run(recorded(product, PRODUCT_INPUTS))[1].transcript


@pytest.fixture(scope="session")
def rich():
    """Short masks keep it small."""
    return asyncio.run(recorded(everything, EVERYTHING_INPUTS, spec=StockSpec(security=2)))[1].transcript


@pytest.fixture(scope="session")
def masked():
    return asyncio.run(recorded(signs, SIGNS_INPUTS))[1].transcript


@pytest.fixture(scope="session")
def provable():
    """The same without a store, so that all its commitments are the dealer's, and it can be proved again."""
    return asyncio.run(recorded(everything, EVERYTHING_INPUTS, spec=StockSpec(security=2), store=False))[1].transcript
