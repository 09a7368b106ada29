"""The standing connection to one other node, over which views travel."""

import asyncio
import logging
import time
from collections.abc import Callable

from pydantic import ValidationError
from websockets.exceptions import ConnectionClosed

from triplemint.api.context import Context
from triplemint.api.view import MAX_VIEW_BYTES, View
from triplemint.common.link import Link

HEARTBEAT_SECONDS = 5.0
SILENCE_SECONDS = 25.0

log = logging.getLogger(__name__)


async def keep_in_touch(
    context: Context, peer: int, describe: Callable[[int], View], hear: Callable[[int, View], None]
) -> None:
    mesh = context.mesh

    async def speak(link: Link) -> None:
        last, sent_at = None, 0.0
        while True:
            seen, view = context.changes.count, describe(peer)
            if view != last or time.monotonic() - sent_at >= HEARTBEAT_SECONDS:
                last, sent_at = view, time.monotonic()
                await link.send(view.model_dump_json(exclude_defaults=True))
            await context.changes.since(seen, HEARTBEAT_SECONDS)

    async def listen(link: Link) -> None:
        while True:
            heard = link.heard
            try:
                async with asyncio.timeout(SILENCE_SECONDS):
                    message = await link.recv()
            except TimeoutError:
                # A long view on a slow link is not silence.
                if link.heard == heard:
                    raise
                continue
            hear(peer, View.model_validate_json(message))
            # A peer that never pauses must not keep the loop to itself.
            await asyncio.sleep(0)

    while True:
        link = await mesh.link(peer, "views", MAX_VIEW_BYTES)
        log.info("connected to party %d", peer)
        # Not a TaskGroup: that forgets a cancellation which comes as a task fails, and the node would never stop.
        tasks = [asyncio.create_task(speak(link)), asyncio.create_task(listen(link))]
        try:
            ended, _ = await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED)
            for problem in [task.exception() for task in ended]:
                if problem:
                    raise problem
        except (ConnectionClosed, TimeoutError):
            log.info("lost party %d", peer)
        except ValidationError:
            log.warning("party %d sent a view that cannot be read", peer)
        except Exception:
            log.exception("cannot keep up with party %d", peer)
        finally:
            for task in tasks:
                task.cancel()
            mesh.hang_up(link)
            context.forget(peer)
        await asyncio.sleep(0.2)
