"""Agree, spend, then speak: all parties confirm the program and the stock before any share is sent."""

from triplemint.common.channel import Channel
from triplemint.common.errors import CheckFailed, name_parties
from triplemint.common.session import Session
from triplemint.common.stock import Grade


async def agree_on_program(channel: Channel, cluster_id: bytes, name: str, program: bytes, grade: Grade) -> Session:
    terms: dict[str, bytes | str] = {
        "name": name,
        "program": program,
        "protocol": grade.protocol,
        "security level": f"{grade.security}, insecure: {grade.insecure}",
    }
    return await Session.start(channel, cluster_id, terms)


async def agree_on_stock(session: Session, assignment: bytes) -> None:
    """Party 1's node could have given each party other items, each of which looked right to its own node."""
    mine = session.digest("assignment", assignment)
    theirs = await session.broadcast("assignment", mine)
    if differing := [peer for peer in session.peers if theirs[peer] != mine]:
        raise CheckFailed(
            f"{name_parties(differing)} and party {session.party} were assigned different stock.", check="assignment"
        )
