"""The permanent link to one other node, over which the two exchange their `PeerState`."""

import asyncio
import logging
import time
from collections.abc import Callable

from pydantic import ValidationError
from websockets.exceptions import ConnectionClosed

from triplemint.api.core.context import Context
from triplemint.api.core.peer_state import MAX_STATE_BYTES, PeerState
from triplemint.common.net.websocket import FrameConnection

HEARTBEAT_SECONDS = 5.0
SILENCE_SECONDS = 25.0

log = logging.getLogger(__name__)


async def sync_with_peer(
    context: Context, peer: int, state_for: Callable[[int], PeerState], receive_state: Callable[[int, PeerState], None]
) -> None:
    """Send `state_for(peer)` whenever it changes, and pass the peer's to `receive_state`. Reconnects for ever."""
    mesh = context.mesh

    async def send_states(link: FrameConnection) -> None:
        last, sent_at = None, 0.0
        while True:
            seen, state = context.changes.count, state_for(peer)
            if state != last or time.monotonic() - sent_at >= HEARTBEAT_SECONDS:
                last, sent_at = state, time.monotonic()
                await link.send(state.model_dump_json(exclude_defaults=True))
            await context.changes.since(seen, HEARTBEAT_SECONDS)

    async def receive_states(link: FrameConnection) -> None:
        while True:
            received = link.bytes_received
            try:
                async with asyncio.timeout(SILENCE_SECONDS):
                    message = await link.recv()
            except TimeoutError:
                # A long message on a slow link is not silence.
                if link.bytes_received == received:
                    raise
                continue
            receive_state(peer, PeerState.model_validate_json(message))
            # Yield, so that a peer that sends without pause cannot starve the event loop.
            await asyncio.sleep(0)

    while True:
        link = await mesh.link(peer, "peer-state", MAX_STATE_BYTES)
        log.info("connected to party %d", peer)
        # Not a TaskGroup: that forgets a cancellation which comes as a task fails, and the node would never stop.
        tasks = [asyncio.create_task(send_states(link)), asyncio.create_task(receive_states(link))]
        try:
            ended, _ = await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED)
            for problem in [task.exception() for task in ended]:
                if problem:
                    raise problem
        except (ConnectionClosed, TimeoutError):
            log.info("lost party %d", peer)
        except ValidationError:
            log.warning("party %d sent a state message that cannot be read", peer)
        except Exception:
            log.exception("cannot exchange state with party %d", peer)
        finally:
            for task in tasks:
                task.cancel()
            mesh.hang_up(link)
            context.forget(peer)
        await asyncio.sleep(0.2)
