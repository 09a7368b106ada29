"""Agreeing on the steps that run next. Sending a step is a party's consent to it, and each needs all n.

Every party offers the steps that its client has sent so far, as their number and a digest. Clients go at different
paces, so the offers may differ, and all then offer the shortest again. A party runs a batch only after a round in which
all n offers were its own. An honest party makes one offer to all, and each round carries the echo of the last. So
whatever a cheater tells whom, no two honest parties run different batches, which would spend one mask on two values.
"""

import struct
from collections.abc import Sequence

from triplemint.common.channel import malformed
from triplemint.common.errors import ProgramMismatch, name_parties
from triplemint.common.labels import DIGEST_BYTES, digest
from triplemint.common.session import Session
from triplemint.online.live.steps import Step

_OFFER = struct.Struct(f">I{DIGEST_BYTES}s")


async def agree_on_steps(session: Session, steps: Sequence[Step]) -> int:
    """How many of `steps` run together: at least one. It takes one round if all parties have the same at hand."""
    count, most = len(steps), None
    while True:
        mine = _OFFER.pack(count, digest("steps", *(step.digest for step in steps[:count])))
        offers = await session.exchange("offer", mine)
        if all(offer == mine for offer in offers.values()):
            return count
        counts = {party: _OFFER.unpack(offer)[0] for party, offer in offers.items()}
        for party, offered in counts.items():
            if not 0 < offered <= (most or offered):
                raise malformed(party, "an offer of no steps, or of more than all have")
        if len(set(counts.values())) > 1:
            count = most = min(counts.values())
        else:
            count = most = await _common_start(session, steps[:count], next(j for j in offers if offers[j] != mine))


async def _common_start(session: Session, steps: Sequence[Step], dissenter: int) -> int:
    """The steps before the first that differs still run, and get their answers."""
    lists = await session.exchange("steps", b"".join(step.digest for step in steps))
    for position, step in enumerate(steps):
        place = slice(position * DIGEST_BYTES, (position + 1) * DIGEST_BYTES)
        if differing := [peer for peer in session.peers if lists[peer][place] != step.digest]:
            if position:
                return position
            raise ProgramMismatch(
                f"the parties parted at step {step.number}, counting start as step 1: party {session.party} "
                f"sent this {step.op}, and {name_parties(differing)} sent something else.",
                hint='every party must send the same steps in the same order; only "values" may differ.',
                party=differing[0],
                step=step.number,
            )
    raise malformed(dissenter, "an offer that is not of the steps that it lists")
