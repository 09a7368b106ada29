"""Commit a batch, which turns it from pending to available. All n nodes must first sign that they hold it.

Any party can show its signature to some nodes and tell others that it lacks the batch. So party 1 alone decides whether
to keep or drop a batch, and the others follow. No node keeps a batch before it has verified all n signatures itself.
"""

import time
from collections.abc import Callable
from typing import Any

from triplemint.api.core.context import Context
from triplemint.api.core.peer_state import LEADER, MAX_WORKERS, PeerState, Proposal
from triplemint.api.inventory.store import StockStore, StoredBatch
from triplemint.api.jobs.incidents import Incidents
from triplemint.api.jobs.service import Jobs
from triplemint.common.errors import CheckFailed
from triplemint.common.mpc.hashing import digest
from triplemint.offline.registry import preprocessor


class BatchCommit:
    def __init__(
        self, context: Context, stock: StockStore, jobs: Jobs, incidents: Incidents, is_running: Callable[[str], bool]
    ) -> None:
        self._context = context
        self._stock = stock
        self._jobs = jobs
        self._incidents = incidents
        self._is_running = is_running
        self._stored_at: dict[str, float] = {}
        # For each pending batch, the peers that have sent an invalid signature on it.
        self._cheaters: dict[str, set[int]] = {}

    def store(self, attempt: Proposal, items: bytes, bytes_sent: int) -> None:
        """Store a worker's verified items as pending, and sign them. The signature is sent once they are on disk."""
        self._context.db.require_undamaged()
        context, job = self._context, self._jobs.get(attempt.job)
        where = (context.folder.cluster.id, attempt.id, attempt.job, attempt.position)
        statement = digest("batch", *where, job.spec.model_dump_json(), preprocessor(job.spec).public_part(items))
        signature = context.folder.signing_key.sign(self._message_to_sign(statement, context.party))
        with context.db.transaction():
            self._stock.add_pending(attempt, job.spec, items, statement)
            self._stock.set_signatures(attempt.id, {context.party: signature.hex()}, pending=True)
            self._jobs.update(job.id, bytes_sent=job.bytes_sent + bytes_sent)
            context.advance_clock()
        self._stored_at[attempt.id] = time.time()

    def reconcile(self) -> None:
        for batch in self._stock.pending():
            self._commit_or_drop(batch)

    def state_for(self, peer: int, theirs: PeerState) -> dict[str, Any]:
        pending = self._stock.pending()[: 2 * MAX_WORKERS]
        asked = {batch_id: self._stock.get(batch_id) for batch_id in theirs.pending}
        return {
            "pending": [batch.id for batch in pending],
            "signatures": {batch.id: batch.signatures for batch in (*pending, *asked.values()) if batch},
            "missing": [batch_id for batch_id, batch in asked.items() if not batch and not self._is_running(batch_id)],
        }

    def _commit_or_drop(self, batch: StoredBatch) -> None:
        context, signatures = self._context, self._collect_signatures(batch)
        parties, leader = len(context.folder.cluster), context.peer_states.get(LEADER, PeerState())
        lacking = [peer for peer, state in context.peer_states.items() if batch.id in state.missing]
        if len(signatures) == parties and (context.leads or len(leader.signatures.get(batch.id, {})) == parties):
            with context.db.transaction():
                self._stock.set_signatures(batch.id, signatures, pending=False)
                self._jobs.credit(batch.job, batch.size)
        elif (lacking or self._cannot_commit(batch)) if context.leads else LEADER in lacking:
            with context.db.transaction():
                self._stock.drop_pending(batch.id)
                self._record_loss(batch, lacking, [peer for peer in context.peers if peer not in signatures])
        else:
            if signatures != batch.signatures:
                self._stock.set_signatures(batch.id, signatures, pending=True)
                context.changes.notify()
            return
        self._stored_at.pop(batch.id, None)
        self._cheaters.pop(batch.id, None)
        context.changes.notify()

    def _collect_signatures(self, batch: StoredBatch) -> dict[int, str]:
        """Return all valid signatures on the batch that are known so far. An invalid one fails the job."""
        cluster, signatures = self._context.folder.cluster, dict(batch.signatures)
        for peer, state in self._context.peer_states.items():
            for signer, signature in state.signatures.get(batch.id, {}).items():
                if signer not in signatures and signer <= len(cluster) and peer not in self._cheaters.get(batch.id, ()):
                    try:
                        cluster.verify(signer, self._message_to_sign(batch.statement, signer), bytes.fromhex(signature))
                        signatures[signer] = signature
                    except CheckFailed as failure:
                        detail = f"party {peer} sent a signature on another batch than this party holds."
                        self._jobs.end(batch.job, CheckFailed(detail, party=peer, check=failure.check).info())
                        self._cheaters.setdefault(batch.id, set()).add(peer)
        return signatures

    def _cannot_commit(self, batch: StoredBatch) -> bool:
        """Return whether the job failed a check, or ended so long ago that a signature must be being withheld."""
        job = self._jobs.get(batch.job)
        overdue = job.ended_at is not None and time.time() - job.ended_at > self._context.folder.settings.outage_timeout
        return overdue or batch.id in self._cheaters or job.failed_a_check

    def _record_loss(self, batch: StoredBatch, lacking: list[int], unsigned: list[int]) -> None:
        """Record an incident. A cheater could see the coin, finish the protocol, and only then force a retry."""
        job = self._jobs.get(batch.job)
        if job.failed_a_check or not preprocessor(job.spec).retry_helps_cheater(job.spec):
            return
        # A node that signed says that it lacks the batch only because it has dropped it.
        admitted = [peer for peer in lacking if peer in unsigned]
        party = (admitted or unsigned or lacking)[0]
        reported_by = None if admitted or self._context.leads or party == LEADER else LEADER
        detail = f"party {party} did not store a batch that had passed its checks."
        self._incidents.lost_batch(job.id, party, detail, self._stored_at.get(batch.id, 0.0), reported_by)

    @staticmethod
    def _message_to_sign(statement: bytes, signer: int) -> bytes:
        return digest("batch-signature", statement, signer)
