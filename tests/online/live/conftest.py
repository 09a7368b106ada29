import contextlib

import pytest

from tests.api.nodes import Nodes
from tests.dealers import deal_stock
from triplemint.local_cluster import LocalCluster

STOCK = {
    "orlandi": {"triple": 1500, "random": 300, "bit": 1500},
    "dgkn": {"triple": 30_000, "random": 3000, "bit": 40_000},
    "paillier": {"triple": 200},
}


class _DealtNodes(Nodes):
    def store(self, job):
        spec = job.spec
        return super().store(job, items=deal_stock(spec.protocol, len(self.folders), spec.kind, spec.count))


@pytest.fixture(scope="package")
def cluster(tmp_path_factory):
    """Four parties' nodes and engines, as processes, with dealt stock."""
    path = tmp_path_factory.mktemp("live")
    with LocalCluster.prepare(path, 4) as cluster:
        with contextlib.closing(_DealtNodes(list(cluster.folders.values()))) as nodes:
            for protocol, counts in STOCK.items():
                for kind, count in counts.items():
                    nodes.stock(kind, count, protocol=protocol)
        cluster.start_all(workers=0)
        yield cluster
    logs = "".join(log.read_text() for log in path.glob("*/logs/*.log"))
    assert "Traceback" not in logs, logs
