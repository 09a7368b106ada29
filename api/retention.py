"""Delete old records, so that a peer's flood of orders or incidents cannot fill the node's store."""

from triplemint.api.core.context import Context
from triplemint.api.inventory.store import StockStore

BATCH_DAYS = 30
# Limits on the records that a peer can create at no cost: jobs that never started, and incidents.
IDLE_JOBS = 10_000
INCIDENTS = 10_000


def forget_old(context: Context, stock: StockStore, now: float) -> None:
    db = context.db
    with db.transaction():
        stock.forget_spent(now - BATCH_DAYS * 86_400)
        db.execute(
            "DELETE FROM jobs WHERE seq IN (SELECT seq FROM jobs WHERE NOT active"
            " AND NOT EXISTS (SELECT 1 FROM batches WHERE job = jobs.id) AND json_extract(record, '$.origin') != ?"
            " AND json_extract(record, '$.started_at') IS NULL ORDER BY seq DESC LIMIT -1 OFFSET ?)",
            *(context.party, IDLE_JOBS),
        )
        db.execute(
            "DELETE FROM incidents WHERE seq <= (SELECT MAX(seq) FROM incidents) - ?",
            max(INCIDENTS, context.folder.settings.incident_limit + 1),
        )
