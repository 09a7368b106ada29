"""Check that party 1 assigned the same items to every party. No node could detect a difference by itself.

This is an echo broadcast. Every other node sends the rest a digest of its assignment, and hands nothing to its engine
until all the digests match.
"""

from typing import Any

from triplemint.api.core.context import Context
from triplemint.api.core.peer_state import ECHO_PAGE, LEADER, PeerState
from triplemint.api.inventory.reservations import REMEMBERED, Reservations
from triplemint.common.errors import Refused


class AssignmentCrossCheck:
    def __init__(self, context: Context, reservations: Reservations) -> None:
        self._context = context
        self._reservations = reservations
        # The peers with which this node compares.
        self.others = frozenset() if context.leads else frozenset(context.peers) - {LEADER}

    def record(self, number: int, assignment: str | None) -> None:
        """Store the digest to echo, or None if nothing was assigned. Call it in the transaction of the decision."""
        if self.others:
            self._context.db.execute("INSERT INTO echoes VALUES (?, ?)", number, assignment)
            self._context.db.execute("DELETE FROM echoes WHERE number <= ?", number - REMEMBERED)

    def reset(self) -> None:
        self._context.db.execute("DELETE FROM echoes")

    def reconcile(self) -> None:
        peer_states = self._context.peer_states
        for name, grant in self._reservations.unconfirmed().items():
            echoed = {
                p: peer_states[p].echoes[grant.number]
                for p in peer_states
                if p in self.others and grant.number in peer_states[p].echoes
            }
            if differing := [peer for peer, assignment in echoed.items() if assignment != grant.assignment]:
                detail = (
                    f"party {self._context.party} refused party 1's assignment of stock: "
                    f"party {differing[0]} says that it did not get the same items."
                )
                hint = f"party 1 or party {differing[0]} is faulty or cheating; ask their operators."
                self._reservations.close(name, Refused(detail, hint=hint, party=LEADER, reported_by=differing[0]))
            else:
                self._reservations.confirm(name, echoed.keys())

    def state_for(self, peer: int, theirs: PeerState) -> dict[str, Any]:
        if peer not in self.others:
            return {}
        query = "SELECT number, assignment FROM echoes WHERE number > ? ORDER BY number LIMIT ?"
        awaited = (grant.number - 1 for grant in self._reservations.unconfirmed().values() if peer in grant.awaited)
        return {
            "echoes": dict(map(tuple, self._context.db.execute(query, theirs.compared, ECHO_PAGE))),
            "compared": min(awaited, default=self._context.get_meta("applied", 0)),
        }
