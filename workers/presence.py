"""A worker's permanent socket to its node. The node counts workers by it, and announces waiting batches on it."""

import asyncio
import contextlib
import logging
import ssl
import threading
from collections.abc import Callable
from http import HTTPStatus

from pydantic import ValidationError
from websockets.asyncio.client import ClientConnection
from websockets.exceptions import ConnectionClosed, InvalidStatus, WebSocketException

from triplemint.common.errors import ErrorInfo, InvalidInput, TriplemintError, from_info
from triplemint.common.runtime.tasks import spawn
from triplemint.offline.worker_messages import HEARTBEAT_SECONDS, PRESENCE_PATH, SILENCE_SECONDS, WorkAvailable
from triplemint.workers.node_address import NodeAddress

_LONGEST_PAUSE = 2.0

log = logging.getLogger(__name__)


class Presence:
    """Keeps the socket open from a thread of its own. It redials a node that is down, and stops if it is refused."""

    def __init__(self, node_address: NodeAddress, slots: int, on_refusal: Callable[[], None]) -> None:
        self._address = node_address
        self._slots = slots
        self._on_refusal = on_refusal
        self.latest: WorkAvailable | None = None
        self.refusal: TriplemintError | None = None
        self.wanted = threading.Event()
        self.silences = 0

    def start(self) -> None:
        threading.Thread(target=lambda: asyncio.run(self._stay_connected()), name="presence", daemon=True).start()

    async def _stay_connected(self) -> None:
        pause, logged = 0.1, False
        while True:
            try:
                async with await self._address.dial(PRESENCE_PATH, slots=self._slots) as node:
                    log.info("joined the node at %s", self._address.url)
                    pause, logged = 0.1, False
                    await self._listen(node)
            except (OSError, EOFError, WebSocketException, ValidationError) as problem:
                if refusal := self._as_refusal(problem):
                    self.refusal = refusal
                    return self._on_refusal()
                if not logged:
                    log.warning("waiting for the node at %s: %s", self._address.url, str(problem) or "it is silent")
                    logged = True
            finally:
                self.wanted.clear()
            await asyncio.sleep(pause := min(2 * pause, _LONGEST_PAUSE))

    async def _listen(self, node: ClientConnection) -> None:
        heartbeats = spawn(_send_heartbeats(node))
        try:
            while True:
                self.latest = WorkAvailable.model_validate_json(await asyncio.wait_for(node.recv(), SILENCE_SECONDS))
                (self.wanted.set if self.latest.wanted else self.wanted.clear)()
        except TimeoutError:
            self.silences += 1
            raise
        finally:
            heartbeats.cancel()

    def _as_refusal(self, problem: Exception) -> TriplemintError | None:
        """Return the error to exit with if retrying cannot fix `problem`, and otherwise None."""
        url = self._address.url
        if isinstance(problem, ssl.SSLCertVerificationError):
            detail = f"the certificate of {url} is not trusted: {problem.verify_message.rstrip('.')}."
            return InvalidInput(detail, hint="give --ca-file with it or its authority's, and a host that it names.")
        if isinstance(problem, ValidationError):
            return InvalidInput(f"the node at {url} speaks another version.", hint="run the same triplemint on both.")
        if isinstance(problem, InvalidStatus) and problem.response.status_code < HTTPStatus.INTERNAL_SERVER_ERROR:
            with contextlib.suppress(ValidationError):
                return from_info(ErrorInfo.model_validate_json(problem.response.body))
            return InvalidInput(f"{url} takes no workers.", hint="give the address of the node, not the engine's.")
        return None


async def _send_heartbeats(node: ClientConnection) -> None:
    with contextlib.suppress(ConnectionClosed):
        while True:
            await asyncio.sleep(HEARTBEAT_SECONDS)
            await node.send(b"")
