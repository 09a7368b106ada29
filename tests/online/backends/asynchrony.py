"""A network whose messages a seeded adversary delays and reorders. Only each link's own order is kept, as by TCP."""

import asyncio
import itertools
import random
from collections import deque

from tests.parties import CLUSTER_ID
from triplemint.common.mpc.channel import FrameChannel
from triplemint.common.mpc.session import ProtocolSession


async def run_adversarially(parties, protocol, cheats, seed):
    """Like `run_parties`, but returns once the honest parties have ended, and only their results."""
    rng = random.Random(seed)
    everyone = range(1, parties + 1)
    links = {pair: deque() for pair in itertools.permutations(everyone, 2)}
    # Links differ in speed by up to a million times. Under an even seed the cheaters' are the fastest of all.
    speeds = {pair: 10 ** rng.uniform(0, 6) * (1e6 if pair[0] in cheats and seed % 2 == 0 else 1) for pair in links}
    channels = {
        party: FrameChannel(
            party, parties, lambda to, frame, party=party: links[party, to].append(frame), timeout=3600, backlog=1 << 30
        )
        for party in everyone
    }

    async def run(channel):
        with channel.concluding():
            session = await ProtocolSession.start(channel, CLUSTER_ID, {})
            cheat = cheats.get(channel.party)
            return await ((cheat and cheat(session)) or protocol)(session)

    tasks = {party: asyncio.create_task(run(channel)) for party, channel in channels.items()}
    honest = [party for party in everyone if party not in cheats]
    try:
        while not all(tasks[party].done() for party in honest):
            busy = [pair for pair, frames in links.items() if frames]
            for pair in rng.choices(busy, [speeds[pair] for pair in busy], k=1 + len(busy) // 8) if busy else []:
                if links[pair]:
                    channels[pair[1]].deliver(pair[0], links[pair].popleft())
            await asyncio.sleep(0 if busy else 0.001)
    finally:
        for task in tasks.values():
            task.cancel()
        await asyncio.gather(*tasks.values(), return_exceptions=True)
    return {party: tasks[party].exception() or tasks[party].result() for party in honest}
