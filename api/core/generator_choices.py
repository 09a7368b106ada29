"""Which parties have chosen the lattice generator. Its stock is made and spent only while all of them have.

A party's safety rests on its own setting alone, which it checks before it accepts a job or an assignment. The peers'
choices are untrusted input. They only decide what this node orders by default, assigns, and shows as available.
"""

import time
from typing import Any

from triplemint.api.core.context import Context
from triplemint.api.core.peer_state import PeerState
from triplemint.common.party.settings import OrlandiGenerator

# A peer that is running connects within this time of its own start, or of this node's.
CONNECT_SECONDS = 5.0


class GeneratorChoices:
    """Each party's setting `generator`. A peer's is remembered, so that an outage changes no inventory."""

    def __init__(self, context: Context) -> None:
        self._context = context
        self.own = context.folder.settings.generator
        # Also kept in memory, because a withdrawal must count even while the disk is full.
        self._heard: dict[int, OrlandiGenerator | None] = {peer: self._stored(peer) for peer in context.peers}

    def of(self, party: int) -> OrlandiGenerator | None:
        """Return the party's last known choice, or None if this node has never heard from it."""
        return self.own if party == self._context.party else self._heard[party]

    def without_lattice(self) -> list[int]:
        """Return the parties that are not known to have chosen `lattice`."""
        return [party for party in sorted((self._context.party, *self._heard)) if self.of(party) != "lattice"]

    def lattice_allowed(self) -> bool:
        return not self.without_lattice()

    def hear(self, peer: int, state: PeerState) -> None:
        self._heard[peer] = state.generator

    async def await_peers(self) -> None:
        """Wait briefly for peers that may be about to connect, since a restart is when a choice changes."""
        context = self._context
        if self.own == "lattice" and (absent := context.absent):
            left = max(context.absent_since[peer] for peer in absent) + CONNECT_SECONDS - time.time()
            if left > 0:
                await context.changes.until(lambda: not context.absent, min(left, CONNECT_SECONDS))

    def reconcile(self) -> None:
        for peer, choice in self._heard.items():
            if choice != self._stored(peer):
                self._context.set_meta(f"generator/{peer}", choice)

    def state_for(self, peer: int, theirs: PeerState) -> dict[str, Any]:
        return {"generator": self.own}

    def _stored(self, peer: int) -> OrlandiGenerator | None:
        choice: OrlandiGenerator | None = self._context.get_meta(f"generator/{peer}", None)
        return choice
