"""What all parts of a node share: its folder, links and store, and what it last heard from each peer."""

import json
import secrets
import time
from typing import Any, Protocol

from triplemint.api.core.counters import NodeCounters
from triplemint.api.core.peer_state import LEADER, PeerState
from triplemint.common.net.mesh import Mesh
from triplemint.common.party.folder import PartyFolder
from triplemint.common.runtime.notifier import ChangeNotifier
from triplemint.common.storage.database import Database


class Context:
    """Shared state. All code runs on one event loop and store calls never yield, so each handler is atomic."""

    def __init__(self, folder: PartyFolder, mesh: Mesh, db: Database) -> None:
        self.folder = folder
        self.mesh = mesh
        self.db = db
        self.party = folder.party
        self.peers = folder.peers
        self.leads = folder.party == LEADER
        self.changes = ChangeNotifier()
        self.counters = NodeCounters(self.peers)
        # The latest state of each peer that is connected and in this node's epoch.
        self.peer_states: dict[int, PeerState] = {}
        self.absent_since = dict.fromkeys(self.peers, time.time())
        # A cache of the `facts` table. Each `PeerState` reads several values, and a reservation takes dozens of those.
        self._meta_cache: dict[str, str | None] = {}
        db.on_rollback.append(self._meta_cache.clear)

    @property
    def absent(self) -> list[int]:
        """The peers whose state this node does not have."""
        return [peer for peer in self.peers if peer not in self.peer_states]

    def forget(self, peer: int) -> None:
        if self.peer_states.pop(peer, None):
            self.absent_since[peer] = time.time()
            self.changes.notify()

    def get_meta(self, name: str, default: Any) -> Any:
        """Return a value from the store's key-value table, or `default` if it was never set."""
        if name not in self._meta_cache:
            row = self.db.execute("SELECT value FROM facts WHERE name = ?", name).fetchone()
            self._meta_cache[name] = row["value"] if row else None
        return default if (text := self._meta_cache[name]) is None else json.loads(text)

    def set_meta(self, name: str, value: Any) -> None:
        self._meta_cache.pop(name, None)
        self.db.execute("INSERT OR REPLACE INTO facts VALUES (?, ?)", name, json.dumps(value))

    def advance_clock(self) -> None:
        """Let peers detect a rollback. Every transaction that adds or assigns stock must call this."""
        self.set_meta("clock", self.get_meta("clock", 0) + 1)


class Reconciler(Protocol):
    """A part of the node that keeps one subject, such as jobs or reservations, in agreement with the peers."""

    def reconcile(self) -> None:
        """Act on the local state, the peers' states and the time. It must be idempotent."""

    def state_for(self, peer: int, theirs: PeerState) -> dict[str, Any]:
        """Return this subject's fields of the `PeerState` to send to `peer`, whose latest state is `theirs`."""


def new_id() -> str:
    return secrets.token_hex(16)
