"""What a node forgets, so that neither years of work nor a peer's flood of orders fills its store."""

from triplemint.api.context import Context
from triplemint.api.stock_store import StockStore

BATCH_DAYS = 30
RECORD_DAYS = 90
# Of what a peer can cause at no cost to itself, only so many are kept.
IDLE_JOBS = 10_000
INCIDENTS = 10_000


def forget_old(context: Context, stock: StockStore, now: float) -> None:
    """A job stays for as long as any of its batches. The latest incident stays, as its number counts them all."""
    db, long_ago = context.db, now - RECORD_DAYS * 86_400
    bare = "NOT active AND NOT EXISTS (SELECT 1 FROM batches WHERE job = jobs.id)"
    with db.transaction():
        stock.forget_spent(now - BATCH_DAYS * 86_400)
        db.execute(f"DELETE FROM jobs WHERE json_extract(record, '$.ended_at') < ? AND {bare}", long_ago)
        db.execute(
            f"DELETE FROM jobs WHERE seq IN (SELECT seq FROM jobs WHERE {bare}"
            " AND json_extract(record, '$.started_at') IS NULL ORDER BY seq DESC LIMIT -1 OFFSET ?)",
            IDLE_JOBS,
        )
        db.execute(
            "DELETE FROM incidents WHERE seq <= (SELECT MAX(seq) FROM incidents) - iif(at < ?, 1, ?)",
            *(long_ago, max(INCIDENTS, context.folder.settings.incident_limit + 1)),
        )
