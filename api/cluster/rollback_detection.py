"""Detect a store that was rolled back, for example to a snapshot. Its spent items would look unused.

Each node counts its changes to stock on a logical clock, and remembers each peer's clock. If a peer has seen a later
clock of this node than the node's store holds, the node begins a new epoch. Every node that sees a new epoch voids all
its stock. A peer could claim either falsely, but gains nothing: it can already ruin the stock by deleting its shares.

A false claim must not put the blame on an honest party. So each node appends the peer that told it to the claim's list
of sources, and passes the list on. A malicious party can invent earlier sources, but cannot keep itself off the list.
"""

import logging
from collections.abc import Callable
from typing import Any

from triplemint.api.core.context import Context
from triplemint.api.core.peer_state import PeerState

# Without this limit, a peer could claim the highest possible epoch, and leave this node no later one.
_MAX_EPOCH_JUMP = 2**20
_LIKELY_CAUSE = "If so, it is a copy or a snapshot, or another node ran on a copy of it."

log = logging.getLogger(__name__)


class RollbackDetector:
    """Tracks epochs and clocks. `void(party, reason, reported_by)` is called to void all stock."""

    def __init__(self, context: Context, void: Callable[[int | None, str, int | None], None]) -> None:
        self._context = context
        self._void = void
        self._behind: set[int] = set()
        if context.db.behind:
            context.set_meta("restored", "behind")

    def admits(self, peer: int, state: PeerState) -> bool:
        """Begin a new epoch if the peer's state calls for one. Return whether that state is current and may be used."""
        context = self._context
        if state.epoch > context.get_meta("epoch", 0):
            epoch = min(state.epoch, context.get_meta("epoch", 0) + _MAX_EPOCH_JUMP)
            party = state.rolled_back if state.rolled_back in (context.party, *context.peers) else None
            earlier = [source for source in dict.fromkeys(state.rollback_sources) if source != peer]
            sources = [source for source in earlier if source in (context.party, *context.peers)]
            self._begin_epoch(epoch, party, _describe_report(peer, party, sources), [*sources, peer])
        if state.epoch == context.get_meta("epoch", 0) and (restored := context.get_meta("restored", False)):
            # A peer that saw no stock made would notice nothing, yet may wait for jobs that this store has lost.
            with context.db.transaction():
                context.set_meta("restored", False)
                reason = "this party was restored from a backup, which holds none."
                if restored == "behind":
                    reason = "this party's store lacks its latest changes: it was replaced, or lost its -wal file."
                self._begin_epoch(state.epoch + 1, context.party, reason, [])
        if state.epoch == context.get_meta("epoch", 0) and state.witnessed > context.get_meta("clock", 0):
            reason = f"party {peer} reports that it has seen a later state of this party's store. {_LIKELY_CAUSE}"
            self._begin_epoch(state.epoch + 1, context.party, reason, [peer])
        if state.epoch != context.get_meta("epoch", 0):
            return False
        if state.clock < context.get_meta(f"witnessed/{peer}", 0):
            # An honest peer begins a new epoch as soon as it sees this node's state.
            if peer not in self._behind:
                log.warning("party %d shows an older ledger than it did before, and counts as absent", peer)
            self._behind.add(peer)
            return False
        self._behind.discard(peer)
        return True

    def reconcile(self) -> None:
        context = self._context
        for peer, state in context.peer_states.items():
            if state.clock > context.get_meta(f"witnessed/{peer}", 0):
                context.set_meta(f"witnessed/{peer}", state.clock)

    def state_for(self, peer: int, theirs: PeerState) -> dict[str, Any]:
        get_meta = self._context.get_meta
        return {
            "epoch": get_meta("epoch", 0),
            "rolled_back": get_meta("rolled back", None),
            "rollback_sources": get_meta("rollback sources", []),
            "clock": get_meta("clock", 0),
            "witnessed": get_meta(f"witnessed/{peer}", 0),
        }

    def _begin_epoch(self, epoch: int, party: int | None, reason: str, sources: list[int]) -> None:
        context = self._context
        reported_by = next((source for source in reversed(sources) if source not in (party, context.party)), None)
        for peer in context.peers:
            context.forget(peer)
        with context.db.transaction():
            self._void(party, reason, reported_by)
            context.set_meta("rolled back", party)
            context.set_meta("rollback sources", sources)
            context.set_meta("epoch", epoch)
            for name in ("clock", *(f"witnessed/{peer}" for peer in context.peers)):
                context.set_meta(name, 0)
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
