"""Noticing a store that has gone back in time, as after restoring a snapshot. Its spent items would look fresh.

Each node counts its changes to stock on a clock, and remembers each peer's. A node that is shown a later clock of its
own than it knows begins a new epoch, and a node that sees a new epoch voids all its stock. A peer could claim either
falsely, but gains nothing: it can ruin the stock anyway, by deleting its own shares.

A false claim must not put the blame on an honest party. So each node adds the peer that told it to the claim's list of
sources, and passes the list on. A liar can invent earlier sources, but cannot keep itself off the list.
"""

import logging
from collections.abc import Callable
from typing import Any

from triplemint.api.context import Context
from triplemint.api.view import View

# Or a peer could claim the last epoch that a view can hold, and leave this node none to go on to.
_LONGEST_JUMP = 2**20
_COPY = "If so, it is a copy or a snapshot, or another node ran on a copy of it."

log = logging.getLogger(__name__)


class Rollback:
    def __init__(self, context: Context, void: Callable[[int | None, str, int | None], None]) -> None:
        self._context = context
        self._void = void
        self._behind: set[int] = set()
        if context.db.behind:
            context.set_fact("restored", "behind")

    def admits(self, peer: int, view: View) -> bool:
        """Whether the view is of this node's epoch, once the node has drawn its conclusions from it."""
        context = self._context
        if view.epoch > context.fact("epoch", 0):
            epoch = min(view.epoch, context.fact("epoch", 0) + _LONGEST_JUMP)
            party = view.rolled_back if view.rolled_back in (context.party, *context.peers) else None
            earlier = [source for source in dict.fromkeys(view.rollback_sources) if source != peer]
            sources = [source for source in earlier if source in (context.party, *context.peers)]
            self._begin(epoch, party, _describe_report(peer, party, sources), [*sources, peer])
        if view.epoch == context.fact("epoch", 0) and (restored := context.fact("restored", False)):
            # A peer that saw no stock made would notice nothing, yet may wait for jobs that this store has lost.
            with context.db.transaction():
                context.set_fact("restored", False)
                reason = "this party was restored from a backup, which holds none."
                if restored == "behind":
                    reason = "this party's store lacks its latest changes: it was replaced, or lost its -wal file."
                self._begin(view.epoch + 1, context.party, reason, [])
        if view.epoch == context.fact("epoch", 0) and view.witnessed > context.fact("clock", 0):
            reason = f"party {peer} reports that it has seen a later state of this party's store. {_COPY}"
            self._begin(view.epoch + 1, context.party, reason, [peer])
        if view.epoch != context.fact("epoch", 0):
            return False
        if view.clock < context.fact(f"witnessed/{peer}", 0):
            # An honest peer begins a new epoch as soon as it sees this node's view.
            if peer not in self._behind:
                log.warning("party %d shows an older ledger than it did before, and counts as absent", peer)
            self._behind.add(peer)
            return False
        self._behind.discard(peer)
        return True

    def step(self) -> None:
        context = self._context
        for peer, view in context.views.items():
            if view.clock > context.fact(f"witnessed/{peer}", 0):
                context.set_fact(f"witnessed/{peer}", view.clock)

    def describe(self, peer: int, theirs: View) -> dict[str, Any]:
        fact = self._context.fact
        return {
            "epoch": fact("epoch", 0),
            "rolled_back": fact("rolled back", None),
            "rollback_sources": fact("rollback sources", []),
            "clock": fact("clock", 0),
            "witnessed": fact(f"witnessed/{peer}", 0),
        }

    def _begin(self, epoch: int, party: int | None, reason: str, sources: list[int]) -> None:
        context = self._context
        reported_by = next((source for source in reversed(sources) if source not in (party, context.party)), None)
        for peer in context.peers:
            context.forget(peer)
        with context.db.transaction():
            self._void(party, reason, reported_by)
            context.set_fact("rolled back", party)
            context.set_fact("rollback sources", sources)
            context.set_fact("epoch", epoch)
            for name in ("clock", *(f"witnessed/{peer}" for peer in context.peers)):
                context.set_fact(name, 0)
        context.changes.notify()


def _describe_report(peer: int, party: int | None, sources: list[int]) -> str:
    if party == peer and not sources:
        return f"party {peer} reports that its own store went back in time."
    whose = f"party {party}'s" if party else "some party's"
    report = f"party {peer} reports that {whose} store went back in time."
    if not sources:
        return report
    route = ", which heard it from ".join(f"party {source}" for source in reversed(sources))
    return f"{report} It says that it heard this from {route}."
