"""Agree, spend, then speak: all parties confirm the program and the stock before any share is sent."""

from collections.abc import Mapping
from enum import Enum

from triplemint.common.channel import Channel, malformed
from triplemint.common.errors import CheckFailed, Refused, name_parties
from triplemint.common.session import Session
from triplemint.common.stock import Grade
from triplemint.online.engine import parameters


class Wish(Enum):
    """A party's word on a transcript. One is made if any party asks, and none refuses."""

    NONE = 0
    ASK = 1
    REFUSE = 2


async def agree_on_program(
    channel: Channel,
    cluster_id: bytes,
    name: str,
    program: bytes,
    grade: Grade,
    wish: Wish = Wish.NONE,
    params: Mapping[str, str] | None = None,
) -> Session:
    """Each party's note is its wish, followed by a summary of its parameters that serves to explain a mismatch."""

    def explain(term: str, peer: int, note: bytes) -> str:
        return parameters.difference(params, peer, note[1:]) if term == "program" else ""

    terms: dict[str, bytes | str] = {
        "name": name,
        "program": program,
        "protocol": grade.protocol,
        "security level": f"{grade.security}, insecure: {grade.insecure}",
    }
    return await Session.start(channel, cluster_id, terms, bytes([wish.value]) + parameters.summary(params), explain)


def transcript_askers(session: Session, *, possible: bool) -> list[int]:
    """The parties that ask for a transcript, from their notes on the agreement."""
    parties: dict[int, list[int]] = {wish.value: [] for wish in Wish}
    for party, (wish, *_) in session.notes.items():
        if wish not in parties or (wish == Wish.ASK.value and not possible):
            raise malformed(party, "a wish for a transcript that cannot be met")
        parties[wish].append(party)
    asking, refusing = parties[Wish.ASK.value], parties[Wish.REFUSE.value]
    if asking and refusing:
        raise Refused(
            f"{name_parties(asking)} asked for a transcript, and {name_parties(refusing)} refused to sign one.",
            hint="agree on whether there is to be one, and submit again. No stock was spent.",
            party=refusing[0],
        )
    return asking


async def agree_on_stock(session: Session, assignment: bytes) -> None:
    """Party 1's node could have given each party other items, each of which looked right to its own node."""
    mine = session.digest("assignment", assignment)
    theirs = await session.broadcast("assignment", mine)
    if differing := [peer for peer in session.peers if theirs[peer] != mine]:
        raise CheckFailed(
            f"{name_parties(differing)} and party {session.party} were assigned different stock.", check="assignment"
        )
