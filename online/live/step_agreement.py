"""The parties agree on which steps run next. Sending a step is a party's consent to it, and each step needs all n.

Every party offers the steps that its client has sent so far, as a count and a digest. Clients run at different speeds,
so the offers may differ, and then all parties repeat the shortest. A party runs a batch only after a round in which all
n offers equalled its own. An honest party makes the same offer to all, and each round echoes the previous one. So
whatever a cheater sends, no two honest parties run different batches, which would use one mask for two values.
"""

import struct
from collections.abc import Sequence

from triplemint.common.errors import ProgramMismatch, name_parties
from triplemint.common.mpc.channel import malformed
from triplemint.common.mpc.hashing import DIGEST_BYTES, digest
from triplemint.common.mpc.session import ProtocolSession
from triplemint.online.live.steps import Step

_OFFER = struct.Struct(f">I{DIGEST_BYTES}s")


async def agree_on_steps(session: ProtocolSession, steps: Sequence[Step]) -> int:
    """Return how many of `steps` run together, at least one. With equal offers this takes a single round."""
    count, most = len(steps), None
    while True:
        mine = _OFFER.pack(count, digest("steps", *(step.digest for step in steps[:count])))
        offers = await session.exchange("offer", mine)
        if all(offer == mine for offer in offers.values()):
            return count
        counts = {party: _OFFER.unpack(offer)[0] for party, offer in offers.items()}
        for party, offered in counts.items():
            if not 0 < offered <= (most or offered):
                raise malformed(party, "an offer of no steps, or of more than was agreed")
        if len(set(counts.values())) > 1:
            count = most = min(counts.values())
        else:
            count = most = await _common_prefix(session, steps[:count], next(j for j in offers if offers[j] != mine))


async def _common_prefix(session: ProtocolSession, steps: Sequence[Step], dissenter: int) -> int:
    """Return how many steps precede the first that differs, so that those still run. Raise if there are none."""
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
    raise malformed(dissenter, "an offer that does not match its list of steps")
