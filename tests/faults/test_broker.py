import pytest
import redis
from kombu.transport.redis import QoS

from tests.faults.rig import rigged
from tests.faults.workload import order


def lose_redis_at_the_first_acknowledgement():
    honest = QoS.ack

    def ack(*arguments):
        QoS.ack = honest
        raise redis.ConnectionError("Connection closed by server.")

    QoS.ack = ack


@pytest.mark.soak
def test_a_worker_that_loses_redis_as_it_acknowledges_a_task_takes_tasks_again(tmp_path):
    with rigged(tmp_path, 2, with_redis=True) as rig:
        rig.start(2, "worker", lose_redis_at_the_first_acknowledgement)
        rig.start_all(("node", "worker"))
        client = rig.clients[1]

        for _ in range(2):
            assert client.job(order(client, "orlandi", "random", 1)["id"], wait=120)["state"] == "succeeded"

        assert "Couldn't ack" in rig.log(2, "worker").read_text()
