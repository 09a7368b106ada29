import contextlib

import pytest

from tests.api.nodes import Nodes
from triplemint.local_cluster import WEAK_POLICY, LocalCluster


@pytest.fixture
def nodes(tmp_path):
    with contextlib.closing(Nodes(LocalCluster.prepare(tmp_path, 3, **WEAK_POLICY).folders.values())) as nodes:
        yield nodes
