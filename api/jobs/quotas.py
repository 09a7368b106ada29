"""The rules of a party's policy that count items: what each peer may order, and how much stock there may be."""

import time
from collections.abc import Collection

from triplemint.api.core.context import Context
from triplemint.api.core.job_record import JobRecord
from triplemint.api.inventory.store import StockStore
from triplemint.common.errors import InvalidInput
from triplemint.common.party.policy import refusal

QUOTA_SECONDS = 86_400


class Quotas:
    def __init__(self, context: Context, stock: StockStore) -> None:
        self._context = context
        self._stock = stock
        names = [context.folder.cluster.card(peer).name for peer in context.peers]
        if unknown := sorted(context.folder.settings.peer_quotas.keys() - names):
            raise InvalidInput(f'peer_quotas names "{unknown[0]}", which is no peer.', hint=f"use {', '.join(names)}.")

    def require_room(self, origin: int, count: int, active: Collection[JobRecord]) -> None:
        """Raise `Refused` if `count` more items would exceed the quota of party `origin`, or the cap on stock."""
        folder = self._context.folder
        if origin != folder.party:
            name = folder.cluster.card(origin).name
            rule = "peer_quotas" if name in folder.settings.peer_quotas else "peer_quota"
            quota = folder.settings.peer_quotas.get(name, folder.settings.peer_quota)
            used = self._used_recently(origin) + sum(job.spec.count for job in active if job.origin == origin)
            if used + count > quota:
                reason = f"{name} may order {quota:,} items in 24 hours, has ordered {used:,}, and asks for {count:,}"
                raise refusal(folder, rule, reason, "order less or later")

        held = sum(available for available, _ in self._stock.totals().values()) + self._stock.withheld().total()
        held += sum(job.plan.outputs - job.produced for job in active)
        if held + count > (cap := folder.settings.stock_cap):
            reason = f"it keeps at most {cap:,} items, has {held:,} in stock or on order, and is asked for {count:,}"
            raise refusal(folder, "stock_cap", reason, "order less, use some stock")

    def _used_recently(self, origin: int) -> int:
        """Count the items of recently ended jobs. Started batches count, or a peer could cancel each just in time."""
        (made,) = self._context.db.execute(
            "SELECT TOTAL(MIN(json_extract(record, '$.spec.count'),"
            " MAX(json_extract(record, '$.produced'), coalesce(json_extract(record, '$.attempted'), 0)))) FROM jobs"
            " WHERE json_extract(record, '$.ended_at') > ? AND json_extract(record, '$.origin') = ?",
            *(time.time() - QUOTA_SECONDS, origin),
        ).fetchone()
        return int(made)
