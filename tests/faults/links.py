"""TCP links on loopback that a test can cut or stall."""

import asyncio
import contextlib
import threading

HOST = "127.0.0.1"


class Link:
    """Carries connections from `port` to `target`. Its state is "whole", "cut" or "stalled"."""

    def __init__(self, loop, target):
        self._loop, self._target = loop, target
        self._state, self._moving, self._writers = "whole", asyncio.Event(), set()
        self._moving.set()
        self._server = self._call(asyncio.start_server(self._carry, HOST, 0))
        self.port = self._server.sockets[0].getsockname()[1]

    def set(self, state):
        self._call(self._set(state))

    def close(self):
        self._loop.call_soon_threadsafe(self._server.close)
        self.set("cut")

    def _call(self, coroutine):
        return asyncio.run_coroutine_threadsafe(coroutine, self._loop).result()

    async def _set(self, state):
        self._state = state
        (self._moving.clear if state == "stalled" else self._moving.set)()
        if state == "cut":
            for writer in self._writers:
                writer.transport.abort()

    async def _carry(self, reader, writer):
        writers = {writer}
        with contextlib.suppress(OSError):
            if self._state != "cut":
                far_reader, far_writer = await asyncio.open_connection(HOST, self._target)
                writers.add(far_writer)
                self._writers |= writers
                await asyncio.gather(self._pump(reader, far_writer), self._pump(far_reader, writer))
        self._writers -= writers
        for each in writers:
            each.transport.abort()

    async def _pump(self, reader, writer):
        with contextlib.suppress(OSError), contextlib.closing(writer):
            while (data := await reader.read(1 << 18)) and await self._moving.wait() and self._state != "cut":
                writer.write(data)
                await writer.drain()


@contextlib.contextmanager
def switchboard():
    """Yields a function that makes a `Link` to a port."""
    loop, links = asyncio.new_event_loop(), []
    thread = threading.Thread(target=loop.run_forever, daemon=True)
    thread.start()

    def link_to(port):
        links.append(Link(loop, port))
        return links[-1]

    async def drain():
        await asyncio.gather(*asyncio.all_tasks() - {asyncio.current_task()}, return_exceptions=True)

    try:
        yield link_to
    finally:
        for link in links:
            link.close()
        asyncio.run_coroutine_threadsafe(drain(), loop).result(60)
        loop.call_soon_threadsafe(loop.stop)
        thread.join()
        loop.close()
