import pytest

from tests.online.collections.engines import Engines


@pytest.fixture(params=["orlandi", "dgkn"])
async def engines(request, tmp_path):
    async with Engines(tmp_path / "cluster", request.param) as running:
        yield running


@pytest.fixture
async def orlandi(tmp_path):
    async with Engines(tmp_path / "cluster", "orlandi") as running:
        await running.open()
        yield running


@pytest.fixture
async def dgkn(tmp_path):
    async with Engines(tmp_path / "cluster", "dgkn") as running:
        await running.open()
        yield running
