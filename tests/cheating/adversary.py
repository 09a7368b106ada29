"""A network that records what every party says, and lets one of them commit one fault.

A party says a thing at up to three layers, and a lie at each reaches another check:

    pledge     it commits to the altered value, and duly reveals that
    round      it says the altered value to all and puts it in its own transcript, so that the echo agrees
    wire       the bytes are altered on their way, to all parties or to one

Between a contributor and the parties, `signed` is a lie that its teller signs, and `wire` one that nobody does.
"""

import asyncio
import contextlib
import sys
from collections import Counter, defaultdict
from typing import NamedTuple
from unittest import mock

from tests.cheating.chance import acting
from tests.cheating.fields import fields
from triplemint.common.errors import CheckFailed
from triplemint.common.mpc.channel import FrameChannel
from triplemint.common.mpc.session import ProtocolSession

CONTRIBUTOR = 0
LATENCY = 0.001
TIMEOUT = 60
# Virtual seconds after which a party that has not ended never will.
FOREVER = 86_400


class Spot(NamedTuple):
    """`number` counts what one party has said of this kind, at this layer and to this receiver."""

    layer: str
    kind: str
    number: int


class Fault(NamedTuple):
    """A `victim` of None stands for all receivers."""

    spot: Spot
    way: str
    field: str | None = None
    victim: int | None = None

    def __str__(self):
        layer, kind, number = self.spot
        target = f"party {self.victim}" if self.victim else "all"
        return f'{layer} "{kind}" {number}, {self.field or "whole"}: {self.way}, to {target}'


class Said(NamedTuple):
    """`echo` is the length of what a round puts before its payload."""

    payload: bytes
    echo: int = 0


class Hung(Exception):
    pass


class Adversary:
    """`said[sender, receiver, spot]` is the recording; the receiver of a pledge or a round is None.

    `honest` and `earlier` are recordings of this session and of another. `layout` knows the fields of a kind better
    than `fields` does, or returns None.
    """

    def __init__(self, parties, cheater, layout, fault=None, honest=None, earlier=None):
        self.parties = range(1, parties + 1)
        self.cheater, self.fault = cheater, fault
        self.model = next(party for party in self.parties if party != cheater)
        self.said = {}
        # Give it a set, to learn which lines of the source have sent messages.
        self.lines = None
        self.struck = False
        self._layout, self.honest, self._earlier = layout, honest, earlier
        self._counts = Counter()
        self._spoken = defaultdict(asyncio.Event)
        self._last_round = {}

    def fields(self, receiver, spot, said):
        head, body = said.payload[: said.echo], said.payload[said.echo :]
        parts = self._layout(self, receiver, spot.kind, body) or fields(body)
        echo = {"echo": lambda way: fields(head)["word 0"](way) + body} if head else {}
        return echo | {name: lambda way, alter=alter: head + alter(way) for name, alter in parts.items()}

    def pass_on(self, sender, receiver, layer, kind, payload, echo=0):
        """Records a thing said. Returns what is said in its place: no payload, one or two."""
        spot, said = self._note(sender, receiver, layer, kind, payload, echo)
        return self._altered(sender, receiver, spot, said) if self._aims_at(sender, receiver, spot) else [payload]

    async def run(self, side):
        """Each party's result or exception from `side(channel)`."""

        async def play(channel):
            with acting(channel.party):
                return await side(channel)

        with self._intercepting():
            tasks = {party: asyncio.create_task(play(channel)) for party, channel in self._channels().items()}
            _, hung = await asyncio.wait(tasks.values(), timeout=FOREVER)
            for task in hung:
                task.cancel()
            await asyncio.wait(tasks.values())
        return {party: Hung() if task in hung else task.exception() or task.result() for party, task in tasks.items()}

    def _note(self, sender, receiver, layer, kind, payload, echo=0):
        spot = Spot(layer, kind, self._counts[sender, receiver, layer, kind])
        self._counts[sender, receiver, layer, kind] += 1
        self.said[sender, receiver, spot] = said = Said(payload, echo)
        frame = self.lines is not None and sys._getframe()
        while frame:
            self.lines.add((frame.f_code.co_filename, frame.f_lineno))
            frame = frame.f_back
        return spot, said

    def _aims_at(self, sender, receiver, spot):
        fault = self.fault
        return fault and sender == self.cheater and spot == fault.spot and fault.victim in (None, receiver)

    def _altered(self, sender, receiver, spot, said):
        payload, way = said.payload, self.fault.way
        if self.fault.field:
            alter = self.fields(receiver, spot, said).get(self.fault.field)
            instead = [alter(way) if alter else payload]
        elif way == "replayed":
            instead = [self._earlier.said[sender, receiver, spot].payload]
        elif way == "copied":
            instead = [self.honest.model_of(receiver, spot) or payload]
        else:
            whole = {"cut short": [payload[:-1]], "lengthened": [payload + b"\0"], "repeated": [payload] * 2}
            instead = whole.get(way, [])
        self.struck |= instead != [payload]
        return instead

    def model_of(self, receiver, spot):
        """What a cheater that rushes can copy: the receiver's own message to it, or else another party's."""
        links = ((receiver, self.cheater), (self.model, self.cheater), (self.model, None))
        if receiver == CONTRIBUTOR:
            links = ((self.model, receiver),)
        return next((self.said[*link, spot].payload for link in links if (*link, spot) in self.said), None)

    def _channels(self):
        loop, channels, flying = asyncio.get_running_loop(), {}, []

        def land():
            frames, flying[:] = list(flying), []
            for sender, to, frame in frames:
                channels[to].deliver(sender, frame)

        def connect(party):
            def transmit(to, frame):
                if not flying:
                    loop.call_later(LATENCY, land)
                flying.append((party, to, frame))

            def send(to, kind, payload):
                last_kind, last = self._last_round.get(party, (None, b""))
                echo = len(payload) - len(last) if kind == last_kind and payload.endswith(last) else 0
                instead = self.pass_on(party, to, "wire", kind, payload, echo)
                for data in instead:
                    FrameChannel.send(channel, to, kind, data)
                if not instead and self.fault.way != "dropped":
                    self._leave(to, transmit)

            channel = FrameChannel(party, len(self.parties), transmit, timeout=TIMEOUT, backlog=1 << 30)
            channel.send = send
            return channel

        channels.update({party: connect(party) for party in self.parties})
        return channels

    def _leave(self, to, transmit):
        """In place of a message: a goodbye, or an abort that accuses an honest party."""
        scapegoat = next(party for party in self.parties if party not in (to, self.cheater))
        voice = FrameChannel(
            self.cheater, len(self.parties), lambda j, frame: j == to and transmit(to, frame), timeout=0, backlog=0
        )
        with contextlib.suppress(CheckFailed), voice.concluding():
            if self.fault.way == "slander":
                raise CheckFailed("a lie", party=scapegoat, check="opening")

    def _intercepting(self):
        exchange, pledge = ProtocolSession.exchange, ProtocolSession.commit

        async def in_round(session, kind, payload, *rest):
            spot, said = self._note(session.party, None, "round", kind, payload)
            self._spoken[session.party, spot].set()
            if self.fault and self.fault.way == "parroted":
                payload = await self._parrot(session.party, spot, payload)
            elif self._aims_at(session.party, None, spot):
                (payload,) = self._altered(session.party, None, spot, said)
            self._last_round[session.party] = kind, payload
            return await exchange(session, kind, payload, *rest)

        def in_pledge(session, kind, value):
            return pledge(session, kind, *self.pass_on(session.party, None, "pledge", kind, value))

        return mock.patch.multiple(ProtocolSession, exchange=in_round, commit=in_pledge)

    async def _parrot(self, party, spot, payload):
        """From the fault's round on, the cheater waits for an honest party's payload and says the same."""
        if party != self.cheater or (party, None, self.fault.spot) not in self.said:
            return payload
        await self._spoken[self.model, spot].wait()
        copy = self.said[self.model, None, spot].payload
        self.struck |= copy != payload
        return copy
