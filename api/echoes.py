"""Party 1 could give each party other items, all of which look right to the node that gets them.

So every other node repeats to the rest what it was assigned, and hands nothing over until all have repeated the same.
"""

from typing import Any

from triplemint.api.context import Context
from triplemint.api.reservations import REMEMBERED, Reservations
from triplemint.api.view import ECHO_PAGE, LEADER, View
from triplemint.common.errors import Refused


class Echoes:
    def __init__(self, context: Context, reservations: Reservations) -> None:
        self._context = context
        self._reservations = reservations
        # The peers with which this node compares.
        self.others = frozenset() if context.leads else frozenset(context.peers) - {LEADER}

    def record(self, number: int, assignment: str | None) -> None:
        """Within the transaction that applies the decision. `assignment` is None if it gave this node nothing."""
        if self.others:
            self._context.db.execute("INSERT INTO echoes VALUES (?, ?)", number, assignment)
            self._context.db.execute("DELETE FROM echoes WHERE number <= ?", number - REMEMBERED)

    def reset(self) -> None:
        self._context.db.execute("DELETE FROM echoes")

    def step(self) -> None:
        views = self._context.views
        for name, grant in self._reservations.unconfirmed().items():
            heard = {
                p: views[p].echoes[grant.number] for p in views if p in self.others and grant.number in views[p].echoes
            }
            if differing := [peer for peer, assignment in heard.items() if assignment != grant.assignment]:
                detail = (
                    f"party {self._context.party} refused party 1's assignment of stock: "
                    f"party {differing[0]} says that it did not get the same items."
                )
                hint = f"party 1 or party {differing[0]} is faulty or cheating; ask their operators."
                self._reservations.close(name, Refused(detail, hint=hint, party=LEADER, reported_by=differing[0]))
            else:
                self._reservations.confirm(name, heard.keys())

    def describe(self, peer: int, theirs: View) -> dict[str, Any]:
        if peer not in self.others:
            return {}
        query = "SELECT number, assignment FROM echoes WHERE number > ? ORDER BY number LIMIT ?"
        awaited = (grant.number - 1 for grant in self._reservations.unconfirmed().values() if peer in grant.awaited)
        return {
            "echoes": dict(map(tuple, self._context.db.execute(query, theirs.compared, ECHO_PAGE))),
            "compared": min(awaited, default=self._context.fact("applied", 0)),
        }
