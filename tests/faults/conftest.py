import logging

import pytest

from tests.api.conftest import nodes  # noqa: F401
from tests.faults.stage import Stage
from triplemint.local_cluster import WEAK_POLICY, LocalCluster


@pytest.fixture
async def stage(tmp_path, monkeypatch, caplog):
    """A node logs an exception that it did not expect, and goes on. Here that fails the test."""
    caplog.set_level(logging.WARNING)
    stage = Stage(LocalCluster.prepare(tmp_path, 3, incident_limit=1000, **WEAK_POLICY).folders.values(), monkeypatch)
    stage.surprises = lambda: [record.exc_info[1] for record in caplog.records if record.exc_info]
    yield stage
    await stage.stop()
    assert not [record for record in caplog.get_records("call") if record.exc_info]
