"""From pending to available. A batch may be used only when all n nodes have signed that they hold it."""

import time
from collections.abc import Callable
from typing import Any

from triplemint.api.context import Context
from triplemint.api.incidents import Incidents
from triplemint.api.jobs import Jobs
from triplemint.api.stock_store import StockStore, StoredBatch
from triplemint.api.view import MAX_WORKERS, Proposal, View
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

    def store(self, attempt: Proposal, items: bytes, bytes_sent: int) -> None:
        """Keep a worker's verified items as pending, and sign for them. The signature leaves only after the commit."""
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
            with self._context.db.transaction():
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
        cluster, views = self._context.folder.cluster, self._context.views
        signatures = dict(batch.signatures)
        for peer, view in views.items():
            for signer, signature in view.signatures.get(batch.id, {}).items():
                if signer not in signatures and signer <= len(cluster):
                    try:
                        cluster.verify(signer, self._signed(batch.statement, signer), bytes.fromhex(signature))
                    except CheckFailed as failure:
                        self._drop(batch)
                        detail = f"party {peer} sent a signature on another batch than this party holds."
                        self._jobs.end(batch.job, CheckFailed(detail, party=peer, check=failure.check).info())
                        return
                    signatures[signer] = signature

        if len(signatures) == len(cluster):
            self._stock.set_signatures(batch.id, signatures, pending=False)
            self._stored_at.pop(batch.id, None)
            self._jobs.credit(batch.job, batch.size)
        elif lacking := [peer for peer, view in views.items() if batch.id in view.missing]:
            began_at = self._stored_at.get(batch.id, 0.0)
            self._drop(batch)
            # A cheater could see the coin, finish the protocol, and only then decide that it wants another try.
            if RECIPES[batch.pool.protocol].flips_coin(self._jobs.get(batch.job).spec):
                detail = f"party {lacking[0]} did not store a batch that had passed its checks."
                self._incidents.lost_batch(batch.job, lacking[0], detail, began_at)
        elif signatures != batch.signatures:
            self._stock.set_signatures(batch.id, signatures, pending=True)
            self._context.changes.notify()

    def _drop(self, batch: StoredBatch) -> None:
        self._stock.drop_pending(batch.id)
        self._stored_at.pop(batch.id, None)
        self._context.changes.notify()

    @staticmethod
    def _signed(statement: bytes, signer: int) -> bytes:
        return digest("batch-signature", statement, signer)
