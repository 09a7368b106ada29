"""All parties confirm the program and the stock before any share is sent."""

from collections.abc import Mapping
from enum import Enum

from triplemint.common.errors import CheckFailed, Refused, name_parties
from triplemint.common.mpc.channel import Channel, malformed
from triplemint.common.mpc.session import ProtocolSession
from triplemint.common.stock import StockSpec
from triplemint.online.engine import parameters


class TranscriptPreference(Enum):
    """A party's choice about a transcript. One is made if some party asks for it and none refuses."""

    NONE = 0
    ASK = 1
    REFUSE = 2


async def agree_on_program(
    channel: Channel,
    cluster_id: bytes,
    name: str,
    program: bytes,
    spec: StockSpec,
    preference: TranscriptPreference = TranscriptPreference.NONE,
    params: Mapping[str, str] | None = None,
) -> ProtocolSession:
    """Start a protocol session, or raise `ProgramMismatch` if the parties submitted different things.

    Each party's note is its transcript preference, followed by a summary of its parameters that explains a mismatch.
    """

    def explain(term: str, peer: int, note: bytes) -> str:
        return parameters.difference(params, peer, note[1:]) if term == "program" else ""

    terms: dict[str, bytes | str] = {
        "name": name,
        "program": program,
        "protocol": spec.protocol,
        "security level": f"{spec.security}, insecure: {spec.insecure}",
    }
    return await ProtocolSession.start(
        channel, cluster_id, terms, bytes([preference.value]) + parameters.summary(params), explain
    )


def transcript_requesters(session: ProtocolSession, *, possible: bool) -> list[int]:
    """Return the parties that ask for a transcript, according to their notes. Raise if another party refuses."""
    parties: dict[int, list[int]] = {preference.value: [] for preference in TranscriptPreference}
    for party, (preference, *_) in session.notes.items():
        if preference not in parties or (preference == TranscriptPreference.ASK.value and not possible):
            raise malformed(party, "an invalid transcript request")
        parties[preference].append(party)
    asking, refusing = parties[TranscriptPreference.ASK.value], parties[TranscriptPreference.REFUSE.value]
    if asking and refusing:
        raise Refused(
            f"{name_parties(asking)} asked for a transcript, and {name_parties(refusing)} refused to sign one.",
            hint="agree on whether there is to be one, and submit again. No stock was spent.",
            party=refusing[0],
        )
    return asking


async def agree_on_stock(session: ProtocolSession, assignment: bytes) -> None:
    """Abort unless all parties were assigned the same stock. A malicious party 1 could assign each different items."""
    mine = session.digest("assignment", assignment)
    theirs = await session.broadcast("assignment", mine)
    if differing := [peer for peer in session.peers if theirs[peer] != mine]:
        raise CheckFailed(
            f"{name_parties(differing)} and party {session.party} were assigned different stock.", check="assignment"
        )
