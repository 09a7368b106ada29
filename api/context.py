"""What all parts of a node share: its folder, links and store, and what it last heard from each peer."""

import json
import secrets
import time
from typing import Any, Protocol

from triplemint.api.meters import NodeMeters
from triplemint.api.view import LEADER, View
from triplemint.common.changes import Changes
from triplemint.common.database import Database
from triplemint.common.folder import PartyFolder
from triplemint.common.mesh import Mesh


class Context:
    """Everything runs on one event loop and the store never yields to it, so each step is atomic."""

    def __init__(self, folder: PartyFolder, mesh: Mesh, db: Database) -> None:
        self.folder = folder
        self.mesh = mesh
        self.db = db
        self.party = folder.party
        self.peers = folder.peers
        self.leads = folder.party == LEADER
        self.changes = Changes()
        self.meters = NodeMeters(self.peers)
        # Only peers that are connected, and in this node's epoch.
        self.views: dict[int, View] = {}
        self.absent_since = dict.fromkeys(self.peers, time.time())
        # Every view reads several, and one reservation takes dozens of views.
        self._facts: dict[str, str | None] = {}
        db.on_rollback.append(self._facts.clear)

    @property
    def absent(self) -> list[int]:
        return [peer for peer in self.peers if peer not in self.views]

    def forget(self, peer: int) -> None:
        if self.views.pop(peer, None):
            self.absent_since[peer] = time.time()
            self.changes.notify()

    def fact(self, name: str, default: Any) -> Any:
        if name not in self._facts:
            row = self.db.execute("SELECT value FROM facts WHERE name = ?", name).fetchone()
            self._facts[name] = row["value"] if row else None
        return default if (text := self._facts[name]) is None else json.loads(text)

    def set_fact(self, name: str, value: Any) -> None:
        self._facts.pop(name, None)
        self.db.execute("INSERT OR REPLACE INTO facts VALUES (?, ?)", name, json.dumps(value))

    def advance_clock(self) -> None:
        """Call in every transaction that adds or assigns stock. Peers remember the clock, and so notice a rollback."""
        self.set_fact("clock", self.fact("clock", 0) + 1)


class Concern(Protocol):
    """One subject on which the nodes coordinate."""

    def step(self) -> None:
        """Act on the present state, the peers' views and the time. Doing so twice does no more than once."""

    def describe(self, peer: int, theirs: View) -> dict[str, Any]:
        """This subject's fields of the view for `peer`."""


def new_id() -> str:
    return secrets.token_hex(16)
