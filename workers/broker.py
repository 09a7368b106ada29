"""The Celery app. Its one task carries nothing: it means "a batch is waiting at your node"."""

import os
import threading
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

from celery import Celery

from triplemint.common.party.folder import PartyFolder
from triplemint.workers.redis_url import RedisUrl

TASK = "triplemint.batch"


@dataclass(frozen=True)
class Broker:
    """Where a party's tasks are queued. `location` is a Redis URL, or the party's folder, where tasks are files."""

    location: RedisUrl | Path
    cluster: str
    party: int

    @classmethod
    def of(cls, folder: PartyFolder) -> Self:
        location = RedisUrl.parse(folder.settings.broker) if folder.settings.broker else folder.path
        return cls(location, folder.cluster.id.hex(), folder.party)


def create_celery(broker: Broker, wanted: threading.Event | None = None) -> Celery:
    """Return the party's Celery app. A worker passes `wanted`, which is set while its node has a batch waiting."""
    # Celery lets its variables override any configuration. They are meant for some other application on this host.
    for name in [name for name in os.environ if name.startswith("CELERY_")]:
        del os.environ[name]
    app = Celery("triplemint", set_as_current=False)
    app.conf.update(
        # Tasks hold no data, so parties on one machine may share a Redis, each with a queue of its own.
        task_default_queue=f"triplemint-{broker.cluster[:12]}-{broker.party}",
        task_ignore_result=True,
        task_publish_retry=False,
        accept_content=["json"],
        worker_prefetch_multiplier=1,
        worker_enable_remote_control=False,
        worker_hijack_root_logger=False,
        worker_redirect_stdouts=False,
        broker_connection_retry_on_startup=True,
        broker_connection_max_retries=None,
        broker_channel_error_retry=True,
    )
    if isinstance(broker.location, RedisUrl):
        url = broker.location.url
        app.conf.broker_use_ssl = broker.location.tls
        options: dict[str, object] = {"socket_connect_timeout": 3, "socket_timeout": 10}
    else:
        tasks, control = broker.location / "broker/tasks", broker.location / "broker/control"
        for path in (tasks, control):
            path.mkdir(0o700, parents=True, exist_ok=True)
        url = "filesystem://localhost"
        app.conf.broker_transport = "triplemint.workers.folder_transport:FolderTransport"
        options = {
            "data_folder_in": str(tasks),
            "data_folder_out": str(tasks),
            "control_folder": str(control),
            "polling_interval": 0.05,
            "wanted": wanted,
        }
    app.conf.update(broker_url=url, broker_transport_options=options, batch_wanted=wanted)
    return app


def top_up_tasks(app: Celery, wanted: int) -> None:
    """Fill the queue up to `wanted` tasks, and no further, so it stays short when no worker runs. Blocks."""
    with app.connection_for_write() as connection:
        connection.ensure_connection(max_retries=0)
        channel: Any = connection.default_channel
        _, waiting, _ = channel.queue_declare(app.conf.task_default_queue)
        for _ in range(wanted - waiting):
            app.send_task(TASK, connection=connection)
