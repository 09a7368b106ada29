"""`triplemint worker`: a Celery worker that runs batches for one party."""

import asyncio
import logging
import os
import socket
import threading
from typing import Any

from celery import signals
from celery.worker.consumer import Consumer

from triplemint.common.folder import PartyFolder
from triplemint.offline.modexp import select_kernel
from triplemint.workers.attempt import work
from triplemint.workers.broker import TASK, create_celery

log = logging.getLogger(__name__)


class _Consumer(Consumer):
    channel_errors: tuple[type[Exception], ...]

    def __init__(self, *arguments: Any, **options: Any) -> None:
        super().__init__(*arguments, **options)
        # What a garbled task raises. Celery would stop; so it reconnects, and the node sends another task.
        self.channel_errors += (ValueError, KeyError, TypeError, AttributeError)


def run_worker(folder: PartyFolder, concurrency: int) -> int:
    """Run until SIGINT or SIGTERM. A batch under way is given up, and the nodes start it again."""
    kernel = select_kernel(folder.settings.kernel)
    app = create_celery(folder)
    stopping = threading.Event()

    @app.task(name=TASK, shared=False)
    def batch() -> None:
        asyncio.run(work(folder, stopping))

    signals.worker_shutting_down.connect(lambda **_: stopping.set(), weak=False)
    # A receiver of this signal keeps Celery from setting up logging its own way.
    signals.setup_logging.connect(lambda **_: None, weak=False)
    signals.worker_ready.connect(
        lambda **_: log.info("party %d's worker is ready, with the %s kernel", folder.party, kernel), weak=False
    )
    # Threads, as the arithmetic releases the GIL, and a killed worker then leaves no child that holds shares.
    worker = app.Worker(
        hostname=f"party{folder.party}-{os.getpid()}@{socket.gethostname()}",
        pool="threads",
        consumer_cls=_Consumer,
        concurrency=concurrency,
        quiet=True,
        without_gossip=True,
        without_mingle=True,
        without_heartbeat=True,
    )
    try:
        worker.start()
    finally:
        stopping.set()
    return 0 if worker.exitcode is None else int(worker.exitcode)
