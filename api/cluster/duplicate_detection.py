"""Refuse a second node of one party, such as one that was started on a copy of the party's folder.

Its store is out of date, so if a peer ever took it for the party's node, all parties would have to void their stock.

Each node process has a random instance id. A node that is not connected to a peer sends that peer its id. If the peer
is connected to another instance of the same party, it passes the id on, and that instance signs it. The signature
proves to the newcomer that a process with its own signing key is running, so it stops. No peer can forge the proof,
and a node that has crashed cannot give it, so a restart is never refused.
"""

import asyncio
import contextlib
import logging
import re
from typing import Any

from triplemint.api.core.context import Context, new_id
from triplemint.api.core.peer_state import PeerState
from triplemint.common.errors import CheckFailed, Conflict
from triplemint.common.mpc.hashing import digest
from triplemint.common.net.mesh import DIAL_FAILURES

_TOPIC = "instance"
_ANSWER_SECONDS = 10.0
_PAUSE_SECONDS = 2.0
# A peer that answers later than this does not delay the start.
_START_SECONDS = 3.0

log = logging.getLogger(__name__)


class DuplicateDetector:
    def __init__(self, context: Context) -> None:
        self._context = context
        self._instance = new_id()
        # Set, together with `_refusal`, once this process turns out to be the second node.
        self.found = asyncio.Event()
        self._refusal: Conflict | None = None
        self._asked: set[int] = set()
        # By peer: the new instance that this node is asking it about, and the latest id that this node signed for it.
        self._newcomers: dict[int, str] = {}
        self._proofs: dict[int, tuple[str, str]] = {}

    async def check_at_start(self) -> None:
        """Wait for the first answers to `keep_asking`. Raises `Conflict` if this is a second node."""
        context = self._context
        await context.changes.until(lambda: self.found.is_set() or self._asked == set(context.peers), _START_SECONDS)
        self.require_alone()

    def require_alone(self) -> None:
        if self._refusal:
            raise self._refusal

    async def keep_asking(self, peer: int) -> None:
        """Whenever `peer` is not connected, ask it whether it is connected to another node of this party."""
        context = self._context
        while True:
            if peer not in context.peer_states:
                with contextlib.suppress(*DIAL_FAILURES):
                    await self._ask(peer)
            if peer not in self._asked:
                self._asked.add(peer)
                context.changes.notify()
            await asyncio.sleep(_PAUSE_SECONDS)

    async def keep_answering(self, peer: int) -> None:
        """Answer the same question from new instances of `peer`."""
        mesh = self._context.mesh
        while True:
            link, _ = await mesh.claim(peer, _TOPIC)
            link.use_recv()
            try:
                async with asyncio.timeout(_ANSWER_SECONDS):
                    newcomer = await link.recv()
                    if isinstance(newcomer, str) and re.fullmatch(r"[0-9a-f]{32}", newcomer):
                        await link.send(await self._proof_against(peer, newcomer))
            except DIAL_FAILURES:
                pass
            finally:
                mesh.hang_up(link)

    def reconcile(self) -> None:
        folder = self._context.folder
        for peer, state in self._context.peer_states.items():
            answered, _ = self._proofs.get(peer, (None, None))
            # Signing its own id would give any peer the means to stop this node.
            if state.newcomer and state.newcomer not in (self._instance, answered):
                log.warning("party %d reports that a second node was started on a copy of this party's folder", peer)
                signature = folder.signing_key.sign(self._statement(folder.party, state.newcomer))
                self._proofs[peer] = state.newcomer, signature.hex()
                self._context.changes.notify()

    def state_for(self, peer: int, theirs: PeerState) -> dict[str, Any]:
        newcomer, proof = self._proofs.get(peer, (None, None))
        return {
            "instance": self._instance,
            "newcomer": self._newcomers.get(peer),
            "proof": proof if newcomer == theirs.newcomer else None,
        }

    async def _ask(self, peer: int) -> None:
        folder, mesh = self._context.folder, self._context.mesh
        link = await mesh.dial(peer, _TOPIC)
        link.use_recv()
        try:
            async with asyncio.timeout(_ANSWER_SECONDS):
                await link.send(self._instance)
                proof = await link.recv()
        finally:
            mesh.hang_up(link)
        if self._proves(proof, folder.party, self._instance):
            self._refusal = Conflict(
                f"another node of party {folder.party} ({folder.card.name}) is running, and is connected to party "
                f"{peer}. One of the two was started on a copy of the folder.",
                hint="run one node for each party. To move a party, stop its services first, and then move the folder.",
                party=folder.party,
            )
            self.found.set()
            self._context.changes.notify()

    async def _proof_against(self, peer: int, newcomer: str) -> str:
        """Return the connected instance's signature on the newcomer's id, or "" if no other instance is connected."""
        context = self._context

        def answered() -> bool:
            state = context.peer_states.get(peer)
            return state is None or state.instance == newcomer or self._proves(state.proof, peer, newcomer)

        if not answered():
            self._newcomers[peer] = newcomer
            context.changes.notify()
            try:
                await context.changes.until(answered, None)
            finally:
                del self._newcomers[peer]
                context.changes.notify()
        state = context.peer_states.get(peer)
        if state and state.proof and state.instance != newcomer:
            log.warning("refused a second node of party %d, which was started on a copy of its folder", peer)
            return state.proof
        return ""

    def _proves(self, proof: str | bytes | None, party: int, newcomer: str) -> bool:
        if isinstance(proof, str):
            with contextlib.suppress(CheckFailed, ValueError):
                self._context.folder.cluster.verify(party, self._statement(party, newcomer), bytes.fromhex(proof))
                return True
        return False

    def _statement(self, party: int, newcomer: str) -> bytes:
        return digest("second-node", self._context.folder.cluster.id, party, newcomer)
