"""`triplemint worker`: a Celery worker that runs batches for one party."""

import logging
import os
import signal
import socket
import threading
import time
from pathlib import Path
from typing import Any

import redis
from celery import Celery, signals
from celery.worker import state
from celery.worker.consumer import Consumer

from triplemint.common.algebra.group import use_kernel
from triplemint.common.runtime import event_loop
from triplemint.offline.modexp import select_kernel
from triplemint.workers.attempt import work
from triplemint.workers.broker import TASK, Broker, create_celery
from triplemint.workers.node_address import NodeAddress
from triplemint.workers.presence import Presence
from triplemint.workers.redis_url import RedisUrl

_PAUSE_SECONDS = 0.1
_STARVED_SECONDS = 10

log = logging.getLogger(__name__)


class _Consumer(Consumer):
    channel_errors: tuple[type[Exception], ...]
    hub: Any

    def __init__(self, *arguments: Any, **options: Any) -> None:
        super().__init__(*arguments, **options)
        # A malformed task raises these, and would stop Celery. As channel errors they make it reconnect instead, and
        # the node sends another task.
        self.channel_errors += (ValueError, KeyError, TypeError, AttributeError)
        self._watchdog: Any = None
        self._starved = 0

    def on_ready(self) -> None:
        super().on_ready()
        # Only Redis has a hub.
        if self.hub:
            if self._watchdog:
                self._watchdog.cancel()
            self._watchdog, self._starved = self.hub.call_repeatedly(1, self._reconnect_if_starved), 0

    def _reconnect_if_starved(self) -> None:
        """Force a reconnect. If Redis fails as a task is acknowledged, Celery hides the error and stops fetching."""
        idle = self.app.conf.batch_wanted.is_set() and not state.active_requests
        self._starved = self._starved + 1 if idle else 0
        if self._starved >= _STARVED_SECONDS:
            raise redis.ConnectionError(f"the node has had a batch waiting for {_STARVED_SECONDS} s, and no task came")


def run_worker(node_address: NodeAddress, broker: str | Path | None, concurrency: int) -> int:
    """Run until SIGINT or SIGTERM, or until the node refuses this worker. The node retries an abandoned batch.

    `broker` is a Redis URL or the party's folder. Without one, the node's `WorkAvailable` messages replace the tasks.
    """
    kernel = select_kernel(node_address.kernel)
    use_kernel(kernel)
    location = RedisUrl.parse(broker) if isinstance(broker, str) else broker
    stopping = threading.Event()
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, lambda *_: stopping.set())
    presence = Presence(node_address, concurrency, on_refusal=lambda: os.kill(os.getpid(), signal.SIGTERM))
    presence.start()
    # The queue's name depends on the cluster and the party, which the node's first message gives.
    while presence.latest is None and not stopping.is_set():
        time.sleep(_PAUSE_SECONDS)
    code = 0
    if (message := presence.latest) and not stopping.is_set():
        ready = f"party {message.party}'s worker is ready, with the {kernel} kernel"
        if location is None:
            log.info("%s and no broker", ready)
            _run_without_broker(node_address, presence, concurrency, stopping)
        else:
            signals.worker_ready.connect(lambda **_: log.info(ready), weak=False)
            app = create_celery(Broker(location, message.cluster, message.party), presence.wanted)
            code = _run_celery(app, node_address, presence, f"party{message.party}", concurrency, stopping)
    if presence.refusal:
        raise presence.refusal
    return code


def _run_celery(
    app: Celery, node_address: NodeAddress, presence: Presence, name: str, concurrency: int, stopping: threading.Event
) -> int:
    @app.task(name=TASK, shared=False)
    def batch() -> None:
        event_loop.run(work(node_address, stopping, lambda: presence.silences))

    signals.worker_shutting_down.connect(lambda **_: stopping.set(), weak=False)
    # A receiver of this signal keeps Celery from setting up logging its own way.
    signals.setup_logging.connect(lambda **_: None, weak=False)
    # Threads, as the arithmetic releases the GIL, and a killed worker then leaves no child that holds shares.
    worker = app.Worker(
        hostname=f"{name}-{os.getpid()}@{socket.gethostname()}",
        pool="threads",
        consumer_cls=_Consumer,
        concurrency=concurrency,
        quiet=True,
        without_gossip=True,
        without_mingle=True,
        without_heartbeat=True,
    )
    try:
        # A signal may have come before Celery took over the handlers.
        if not stopping.is_set():
            worker.start()
    finally:
        stopping.set()
    return 0 if worker.exitcode is None else int(worker.exitcode)


def _run_without_broker(
    node_address: NodeAddress, presence: Presence, concurrency: int, stopping: threading.Event
) -> None:
    def serve() -> None:
        while not stopping.is_set():
            if presence.wanted.wait(1):
                try:
                    event_loop.run(work(node_address, stopping, lambda: presence.silences))
                except Exception:
                    log.exception("a batch failed unexpectedly")
                stopping.wait(_PAUSE_SECONDS)

    threads = [threading.Thread(target=serve) for _ in range(concurrency)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
