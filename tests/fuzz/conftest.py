import pytest

from tests.fuzz.services import lone_party
from tests.fuzz.sweeps import Sweep


@pytest.fixture(
    params=[
        pytest.param(1, id="slice"),
        pytest.param(2, id="more", marks=pytest.mark.soak),
        pytest.param(20, id="full", marks=[pytest.mark.exhaustive, pytest.mark.timeout(0)]),
    ]
)
def sweep(request):
    """Each effort has seeds of its own."""
    return Sweep(request.node.name, request.param)


@pytest.fixture(scope="module")
def processes(tmp_path_factory):
    with lone_party(tmp_path_factory.mktemp("services")) as services:
        yield services


@pytest.fixture
def services(processes):
    yield processes
    processes.assert_well()
