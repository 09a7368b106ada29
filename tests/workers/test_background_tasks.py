"""A worker logs the failure of a task that it runs in the background."""

import asyncio
import contextlib

from websockets.asyncio.client import connect
from websockets.asyncio.server import serve

from tests.workers.test_terms import BATCH, SAME
from triplemint.offline.worker_messages import Assignment
from triplemint.workers import attempt, presence


@contextlib.asynccontextmanager
async def socket_to(node):
    async with (
        serve(node, "127.0.0.1", 0) as server,
        connect(f"ws://127.0.0.1:{server.sockets[0].getsockname()[1]}", proxy=None) as socket,
    ):
        yield socket


async def test_a_reader_that_fails_is_logged(caplog):
    async def node(socket):
        await socket.send(b"\x09a frame from a party that does not exist")
        await socket.wait_closed()

    async with socket_to(node) as socket:
        await attempt._attempt(socket, Assignment(party=1, **SAME, spec=BATCH.spec, plan=BATCH.plan), "auto")

    assert "the background task" in caplog.text and "_read" in caplog.text


async def test_a_heartbeat_that_fails_is_logged_while_the_worker_still_listens(monkeypatch, caplog):
    failed = asyncio.Event()

    async def beat(node):
        asyncio.current_task().add_done_callback(lambda task: failed.set())
        raise ValueError("broken")

    monkeypatch.setattr(presence, "_send_heartbeats", beat)
    async with socket_to(lambda socket: socket.wait_closed()) as socket:
        listening = asyncio.create_task(presence.Presence(None, 1, lambda: None)._listen(socket))
        await failed.wait()
        assert "ValueError: broken" in caplog.text
        listening.cancel()
