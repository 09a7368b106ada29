"""From pending to available. A batch may be used only when all n nodes have signed that they hold it.

Any party can show its signature to some nodes and tell others that it lacks the batch. So party 1 alone chooses between
keeping and dropping a batch, and the others follow; but none keeps a batch before it has checked all n signatures.
"""

import time
from collections.abc import Callable
from typing import Any

from triplemint.api.context import Context
from triplemint.api.incidents import Incidents
from triplemint.api.jobs import Jobs
from triplemint.api.stock_store import StockStore, StoredBatch
from triplemint.api.view import LEADER, MAX_WORKERS, Proposal, View
from triplemint.common.errors import CheckFailed
from triplemint.common.labels import digest
from triplemint.offline.recipes import RECIPES


class Certification:
    def __init__(
        self, context: Context, stock: StockStore, jobs: Jobs, incidents: Incidents, is_running: Callable[[str], bool]
    ) -> None:
        self._context = context
        self._stock = stock
        self._jobs = jobs
        self._incidents = incidents
        self._is_running = is_running
        self._stored_at: dict[str, float] = {}
        # For each pending batch, the peers that have sent a false signature on it.
        self._liars: dict[str, set[int]] = {}

    def store(self, attempt: Proposal, items: bytes, bytes_sent: int) -> None:
        """Keep a worker's verified items as pending, and sign for them. The signature leaves only after the commit."""
        self._context.db.require_sound()
        context, job = self._context, self._jobs.get(attempt.job)
        where = (context.folder.cluster.id, attempt.id, attempt.job, attempt.position)
        statement = digest("batch", *where, job.spec.model_dump_json(), RECIPES[job.spec.protocol].public_part(items))
        signature = context.folder.signing_key.sign(self._signed(statement, context.party))
        with context.db.transaction():
            self._stock.add_pending(attempt, job.spec, items, statement)
            self._stock.set_signatures(attempt.id, {context.party: signature.hex()}, pending=True)
            self._jobs.update(job.id, bytes_sent=job.bytes_sent + bytes_sent)
            context.advance_clock()
        self._stored_at[attempt.id] = time.time()

    def step(self) -> None:
        for batch in self._stock.pending():
            self._settle(batch)

    def describe(self, peer: int, theirs: View) -> dict[str, Any]:
        pending = self._stock.pending()[: 2 * MAX_WORKERS]
        asked = {batch_id: self._stock.get(batch_id) for batch_id in theirs.pending}
        return {
            "pending": [batch.id for batch in pending],
            "signatures": {batch.id: batch.signatures for batch in (*pending, *asked.values()) if batch},
            "missing": [batch_id for batch_id, batch in asked.items() if not batch and not self._is_running(batch_id)],
        }

    def _settle(self, batch: StoredBatch) -> None:
        context, signatures = self._context, self._gather(batch)
        parties, leader = len(context.folder.cluster), context.views.get(LEADER, View())
        lacking = [peer for peer, view in context.views.items() if batch.id in view.missing]
        if len(signatures) == parties and (context.leads or len(leader.signatures.get(batch.id, {})) == parties):
            with context.db.transaction():
                self._stock.set_signatures(batch.id, signatures, pending=False)
                self._jobs.credit(batch.job, batch.size)
        elif (lacking or self._is_hopeless(batch)) if context.leads else LEADER in lacking:
            with context.db.transaction():
                self._stock.drop_pending(batch.id)
                self._note_loss(batch, lacking, [peer for peer in context.peers if peer not in signatures])
        else:
            if signatures != batch.signatures:
                self._stock.set_signatures(batch.id, signatures, pending=True)
                context.changes.notify()
            return
        self._stored_at.pop(batch.id, None)
        self._liars.pop(batch.id, None)
        context.changes.notify()

    def _gather(self, batch: StoredBatch) -> dict[int, str]:
        """All true signatures. A false one fails the job."""
        cluster, signatures = self._context.folder.cluster, dict(batch.signatures)
        for peer, view in self._context.views.items():
            for signer, signature in view.signatures.get(batch.id, {}).items():
                if signer not in signatures and signer <= len(cluster) and peer not in self._liars.get(batch.id, ()):
                    try:
                        cluster.verify(signer, self._signed(batch.statement, signer), bytes.fromhex(signature))
                        signatures[signer] = signature
                    except CheckFailed as failure:
                        detail = f"party {peer} sent a signature on another batch than this party holds."
                        self._jobs.end(batch.job, CheckFailed(detail, party=peer, check=failure.check).info())
                        self._liars.setdefault(batch.id, set()).add(peer)
        return signatures

    def _is_hopeless(self, batch: StoredBatch) -> bool:
        """Whether its job has failed a check, or ended so long ago that a signature is being withheld."""
        job = self._jobs.get(batch.job)
        overdue = job.ended_at is not None and time.time() - job.ended_at > self._context.folder.settings.outage_timeout
        return overdue or batch.id in self._liars or (job.error is not None and job.error.code == CheckFailed.code)

    def _note_loss(self, batch: StoredBatch, lacking: list[int], unsigned: list[int]) -> None:
        """A cheater could see the coin, finish the protocol, and only then decide that it wants another try."""
        job = self._jobs.get(batch.job)
        if not RECIPES[batch.pool.protocol].flips_coin(job.spec) or (job.error and job.error.code == CheckFailed.code):
            return
        # A node that signed says that it lacks the batch only because it has dropped it.
        admitted = [peer for peer in lacking if peer in unsigned]
        party = (admitted or unsigned or lacking)[0]
        reported_by = None if admitted or self._context.leads or party == LEADER else LEADER
        detail = f"party {party} did not store a batch that had passed its checks."
        self._incidents.lost_batch(job.id, party, detail, self._stored_at.get(batch.id, 0.0), reported_by)

    @staticmethod
    def _signed(statement: bytes, signer: int) -> bytes:
        return digest("batch-signature", statement, signer)
