"""Noticing a store that has gone back in time, as after restoring a snapshot. Its spent items would look fresh.

Each node counts its changes to stock on a clock, and remembers each peer's. A node that is shown a later clock of its
own than it knows begins a new epoch, and a node that sees a new epoch voids all its stock. A peer could claim either
falsely, but gains nothing: it can ruin the stock anyway, by deleting its own shares.
"""

from collections.abc import Callable
from typing import Any

from triplemint.api.context import Context
from triplemint.api.view import View

# Or a peer could claim the last epoch that a view can hold, and leave this node none to go on to.
_LONGEST_JUMP = 2**20


class Rollback:
    def __init__(self, context: Context, void: Callable[[int, str], None]) -> None:
        self._context = context
        self._void = void

    def admits(self, peer: int, view: View) -> bool:
        """Whether the view is of this node's epoch, once the node has drawn its conclusions from it."""
        context = self._context
        if view.epoch > context.fact("epoch", 0):
            epoch = min(view.epoch, context.fact("epoch", 0) + _LONGEST_JUMP)
            self._begin(epoch, peer, f"party {peer} reports that some party's store went back in time.")
        if view.epoch == context.fact("epoch", 0) and context.fact("restored", False):
            # A peer that saw no stock made would notice nothing, yet may wait for jobs that this store has lost.
            with context.db.transaction():
                context.set_fact("restored", False)
                self._begin(view.epoch + 1, context.party, "this party was restored from a backup, which holds none.")
        if view.epoch == context.fact("epoch", 0) and view.witnessed > context.fact("clock", 0):
            self._begin(view.epoch + 1, context.party, f"this store is older than party {peer} has seen it.")
        if view.epoch != context.fact("epoch", 0):
            return False
        if view.clock > context.fact(f"witnessed/{peer}", 0):
            context.set_fact(f"witnessed/{peer}", view.clock)
        return True

    def describe(self, peer: int) -> dict[str, Any]:
        fact = self._context.fact
        return {"epoch": fact("epoch", 0), "clock": fact("clock", 0), "witnessed": fact(f"witnessed/{peer}", 0)}

    def _begin(self, epoch: int, party: int, reason: str) -> None:
        context = self._context
        with context.db.transaction():
            self._void(party, reason)
            context.set_fact("epoch", epoch)
            for name in ("clock", *(f"witnessed/{peer}" for peer in context.peers)):
                context.set_fact(name, 0)
        for peer in context.peers:
            context.forget(peer)
