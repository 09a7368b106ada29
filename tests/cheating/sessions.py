"""A scenario of a live session."""

import asyncio

from tests.cheating.engines import PARTIES
from tests.cheating.sweep import Scenario
from tests.online.live.sessions import END, PLENTY, Client, given, opening, step
from tests.online.running import dealt
from triplemint.common.algebra.field import P
from triplemint.common.errors import ProgramMismatch
from triplemint.common.stock import KINDS
from triplemint.online.live.messages import Start


class LiveSession(Scenario):
    """Each batch of steps is sent once the last is answered. If `parting`, the cheater's client ends differently."""

    def __init__(self, protocol, parting, *arguments):
        self.protocol, self.parties, self._parting = protocol, PARTIES[protocol], parting
        super().__init__(*arguments)

    async def prepare(self):
        for kind in KINDS:
            dealt(self.parties, kind, self.protocol)

    async def play(self, adversary):
        start = Start(op="start", protocol=self.protocol, reserve=PLENTY)
        self._answers = {party: [] for party in adversary.parties}

        async def side(channel):
            party = channel.party
            client = Client(channel, start, None)
            talking = asyncio.create_task(self._talk(client))
            try:
                await client.task
                await talking
            finally:
                talking.cancel()
                await asyncio.gather(talking, return_exceptions=True)
            parted = self._parting and isinstance(client.failure, ProgramMismatch) and self._answers[party]
            if client.failure and not (parted and client.failure.party == self.cheater):
                raise client.failure

        return await adversary.run(side)

    async def judge(self, adversary, results):
        """Whatever a client was told is right, even if the session failed later."""
        seen = set()
        for party in self.honest:
            if told := [[int(value) % P for value in values] for values in self._answers[party]]:
                x, y = told[0]
                assert (y == 7 if self.cheater == 1 else x == 1) and x in (0, 1), f"wrong output: {told}"
                expected = [[x, y], [x * y % P], *[[y]] * (party == 2)][: 1 if self._parting else 3]
                whole = len(expected) if party in self.finished(results) else len(told)
                assert told == expected[:whole], f"wrong output: {told}"
                seen.add((x, y))
        assert len(seen) <= 1, "wrong output: the parties took different inputs"

    async def _talk(self, client):
        answers = await client.receive()
        for batch in self._script(client.party):
            if all("error" not in answer for answer in answers):
                answers = await client.ask(*batch)
                self._answers[client.party] += [answer["values"] for answer in answers if "values" in answer]

    def _script(self, party):
        inputs = [given("x", 1, 1, dtype={"type": "bit"}), given("y", self.parties, 7), opening("x", "y")]
        if self._parting:
            return [[*inputs, opening("x" if party == self.cheater else "y")]]
        return [inputs, [step("mul", "z", "x", "y"), opening("z")], [opening("y", to=2)], [END]]
