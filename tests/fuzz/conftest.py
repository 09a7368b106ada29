import pytest

from tests.fuzz.services import lone_party
from tests.fuzz.sweeps import EFFORTS, Sweep


@pytest.fixture(
    params=[
        pytest.param(EFFORTS["slice"], id="slice"),
        pytest.param(EFFORTS["more"], id="more", marks=pytest.mark.soak),
        pytest.param(EFFORTS["full"], id="full", marks=[pytest.mark.exhaustive, pytest.mark.timeout(0)]),
    ]
)
def sweep(request):
    """The seeds derive from the test's name, so each effort tries different inputs."""
    return Sweep(request.node.name, request.param)


@pytest.fixture(scope="module")
def processes(tmp_path_factory):
    with lone_party(tmp_path_factory.mktemp("services")) as services:
        yield services


@pytest.fixture
def services(processes):
    yield processes
    processes.assert_well()
