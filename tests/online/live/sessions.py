"""Sessions among parties in one process, on a dealer's stock, with clients that a test drives."""

import asyncio
import contextlib
import json

from tests.dealers import signer
from tests.online.running import CyclingStock
from tests.parties import CLUSTER_ID, network
from triplemint.common.errors import InsufficientStock, TriplemintError
from triplemint.common.protocols import min_parties
from triplemint.online.live.client_connection import ClientConnection
from triplemint.online.live.messages import Start
from triplemint.online.live.session_loop import (
    AGREEMENT_BYTES,
    LiveSessionLoop,
    agree_on_start,
    explain_peer_errors,
)
from triplemint.online.live.stock import LiveSessionStock

PROTOCOLS = ["orlandi", "dgkn", "bgw", "paillier"]
PLENTY = {"triple": 10_000, "random": 10_000, "bit": 10_000}
# The node of these tests has no more than this of any kind.
AVAILABLE = 1_000_000
OK = {"ok": True}
END = {"op": "end"}


def step(op, out, *args, **fields):
    return {"op": op, "out": out, **({"args": list(args)} if args else {}), **fields}


def given(out, party, *values, **fields):
    return step("input", out, party=party, size=len(values), values=list(values), **fields)


def opening(*args, **fields):
    return {"op": "open", "args": list(args), **fields}


class Reservation:
    def __init__(self, stock):
        self.take = stock.take
        self.released = False

    async def reserve(self, request):
        if max(request.needs.values()) > AVAILABLE:
            raise InsufficientStock("not enough.", needed=request.needs)
        return b"assignment"

    async def release(self):
        self.released = True


class Client:
    """`failure` is what ended the session. `sent` lists the kinds of its messages to the first of its peers."""

    def __init__(self, channel, start, cheat):
        self.party, self.failure, self.sent = channel.party, None, []
        self._answers = asyncio.Queue()
        self.connection = ClientConnection(self._answers.put)
        self.task = asyncio.create_task(self._serve(channel, start, cheat))

    async def send(self, *steps):
        for message in steps:
            if isinstance(message, dict) and message.get("party", self.party) != self.party:
                message = {key: value for key, value in message.items() if key != "values"}
            await self.connection.put(message if isinstance(message, str) else json.dumps(message))

    async def receive(self, count=1):
        return [await self._next() for _ in range(count)]

    async def ask(self, *steps):
        await self.send(*steps)
        return await self.receive(len(steps))

    async def _next(self):
        if (self._answers.empty() and self.failure) or (text := await self._answers.get()) is None:
            return {"error": self.failure.info().model_dump(exclude_none=True)}
        return json.loads(text)

    async def _serve(self, channel, start, cheat):
        channel.backlog, send = AGREEMENT_BYTES, channel.send

        def recording(to, kind, payload):
            if to == (1 if self.party > 1 else 2):
                self.sent.append(kind)
            send(to, kind, payload)

        channel.send = recording
        stock = CyclingStock(channel.parties, self.party, start.protocol)
        session_stock = LiveSessionStock(start.spec, start.timeout, lambda name: Reservation(stock))
        try:
            with channel.concluding(), explain_peer_errors():
                session = await agree_on_start(channel, CLUSTER_ID, "test", start)
                arguments = (start, self.connection, session_stock, Reservation.reserve, signer(self.party))
                self.loop = LiveSessionLoop(session, channel, *arguments)
                if cheat:
                    cheat(session)
                await self.loop.run()
        except TriplemintError as error:
            self.failure = error
        finally:
            self._answers.put_nowait(None)


class Clients(dict):
    async def each(self, *steps):
        """Every party's answers to the same steps, which all have sent ahead."""
        answers = await asyncio.gather(*(client.ask(*steps) for client in self.values()))
        return dict(zip(self, answers, strict=True))

    async def ask(self, *steps):
        """The answers, which must be the same at all parties."""
        first, *others = (await self.each(*steps)).values()
        assert all(other == first for other in others), (first, others)
        return first

    async def last(self, *steps):
        *earlier, answer = await self.ask(*steps)
        assert all("error" not in answer for answer in earlier), earlier
        return answer

    async def failures(self):
        await asyncio.wait([client.task for client in self.values()])
        return {party: client.failure for party, client in self.items()}


@contextlib.asynccontextmanager
async def live(protocol="orlandi", parties=None, cheats=None, reserve=PLENTY, timeout=300):
    start = Start(op="start", protocol=protocol, reserve=reserve, timeout=timeout)
    channels = network(parties or max(3, min_parties(protocol)), timeout)
    clients = Clients({j: Client(channel, start, (cheats or {}).get(j)) for j, channel in channels.items()})
    try:
        for client in clients.values():
            assert await client.receive() == [OK]
        yield clients
    finally:
        for client in clients.values():
            client.task.cancel()
        for result in await asyncio.gather(*(client.task for client in clients.values()), return_exceptions=True):
            if isinstance(result, Exception):
                raise result
