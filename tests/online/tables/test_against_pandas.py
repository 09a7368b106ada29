"""Random chains of table operations give what pandas gives, in a simulation and under every protocol."""

import pytest

import triplemint as tm
from tests.online.running import run_and_simulate
from tests.online.tables.pipelines import case
from triplemint.common.protocols import min_parties
from triplemint.common.stock import StockSpec

PROTOCOLS = ["orlandi", "dgkn", "bgw", "paillier"]


def simulate(seeds):
    for seed in seeds:
        # Longer tables have their categories packed into words, and longer networks.
        program, inputs, check = case(seed, longest=9 if seed % 10 else 70)
        check(tm.simulate(program, inputs))


async def run(protocol, seeds):
    for seed in seeds:
        program, inputs, check = case(seed, longest=3)
        check(await run_and_simulate(program, inputs, min_parties(protocol), StockSpec(protocol=protocol)))


@pytest.mark.usefixtures("masks_must_cover")
@pytest.mark.parametrize(
    "seeds",
    [
        range(1, 20),
        pytest.param(range(20, 120), marks=pytest.mark.soak),
        pytest.param(range(120, 5000), marks=[pytest.mark.exhaustive, pytest.mark.timeout(0)]),
    ],
)
def test_a_simulation_gives_what_pandas_gives(seeds):
    simulate(seeds)


@pytest.mark.parametrize("protocol", PROTOCOLS)
@pytest.mark.parametrize(
    "seeds",
    [
        [3],
        pytest.param(range(4, 10), marks=pytest.mark.soak),
        pytest.param(range(10, 100), marks=[pytest.mark.exhaustive, pytest.mark.timeout(0)]),
    ],
)
async def test_a_run_gives_what_pandas_gives(protocol, seeds):
    await run(protocol, seeds)
