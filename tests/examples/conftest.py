import runpy
from functools import partial

import pytest

import triplemint as tm
from tests import ROOT
from tests.online.running import run_each
from triplemint.common.protocols import min_parties
from triplemint.common.stock import StockSpec
from triplemint.files import read_input

EXAMPLES = ROOT / "examples"
PROTOCOLS = ["orlandi", "dgkn", "bgw", "paillier"]


async def simulated(function, inputs):
    return tm.simulate(function, inputs)


async def really_run(protocol, function, inputs):
    """Check that each party got exactly the outputs that are meant for it, and return all the outputs."""
    program = function.compile()
    parties = max(program.parties, min_parties(protocol))
    by_party = await run_each(function, inputs, parties, StockSpec(protocol=protocol))
    merged = {name: value for outputs in by_party.values() for name, value in outputs.items()}
    for party, outputs in by_party.items():
        assert outputs == {
            name: merged[name] for name, spec in program.outputs.items() if party in (spec.to or [party])
        }
    return merged


class Example:
    def __init__(self, name, **params):
        function = runpy.run_path(str(EXAMPLES / f"{name}.py"))[name]
        self.program = tm.program(lambda p: function(p, **params))

    def read(self, **sources):
        """Inputs from the examples' data, each given as FILE[:COLUMN,…]."""
        parts = {name: source.replace(":", ",").split(",") for name, source in sources.items()}
        return {
            name: read_input(self.program, name, EXAMPLES / "data" / file, columns)
            for name, (file, *columns) in parts.items()
        }


@pytest.fixture
def example():
    return Example


@pytest.fixture(params=["simulate", *PROTOCOLS])
def compute(request):
    """`await compute(program, inputs)` gives all outputs: in the clear, and then under each protocol."""
    return simulated if request.param == "simulate" else partial(really_run, request.param)
