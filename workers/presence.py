"""A worker process's standing socket to its node, by which it is counted and hears whether a batch is waiting."""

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
from triplemint.common.tasks import spawn
from triplemint.offline.lease import HEARTBEAT_SECONDS, PRESENCE_PATH, SILENCE_SECONDS, Call
from triplemint.workers.home import Home

_LONGEST_PAUSE = 2.0

log = logging.getLogger(__name__)


class Presence:
    """Runs in a thread of its own, and outlasts a node that is down. A node that says no ends it."""

    def __init__(self, home: Home, slots: int, on_refusal: Callable[[], None]) -> None:
        self._home = home
        self._slots = slots
        self._on_refusal = on_refusal
        self.call: Call | None = None
        self.refusal: TriplemintError | None = None
        self.wanted = threading.Event()
        self.silences = 0

    def start(self) -> None:
        threading.Thread(target=lambda: asyncio.run(self._keep()), name="presence", daemon=True).start()

    async def _keep(self) -> None:
        pause, complained = 0.1, False
        while True:
            try:
                async with await self._home.dial(PRESENCE_PATH, slots=self._slots) as node:
                    log.info("joined the node at %s", self._home.url)
                    pause, complained = 0.1, False
                    await self._listen(node)
            except (OSError, EOFError, WebSocketException, ValidationError) as problem:
                if refusal := self._as_refusal(problem):
                    self.refusal = refusal
                    return self._on_refusal()
                if not complained:
                    log.warning("waiting for the node at %s: %s", self._home.url, str(problem) or "it is silent")
                    complained = True
            finally:
                self.wanted.clear()
            await asyncio.sleep(pause := min(2 * pause, _LONGEST_PAUSE))

    async def _listen(self, node: ClientConnection) -> None:
        beating = spawn(_beat(node))
        try:
            while True:
                self.call = Call.model_validate_json(await asyncio.wait_for(node.recv(), SILENCE_SECONDS))
                (self.wanted.set if self.call.wanted else self.wanted.clear)()
        except TimeoutError:
            self.silences += 1
            raise
        finally:
            beating.cancel()

    def _as_refusal(self, problem: Exception) -> TriplemintError | None:
        """What waiting will not mend."""
        url = self._home.url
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


async def _beat(node: ClientConnection) -> None:
    with contextlib.suppress(ConnectionClosed):
        while True:
            await asyncio.sleep(HEARTBEAT_SECONDS)
            await node.send(b"")
