"""The two times that all engines meet over a collection: to open it, and to close it."""

import asyncio
import contextlib
import re
from collections.abc import AsyncIterator
from functools import partial

from triplemint.common.channel import FrameChannel, malformed
from triplemint.common.errors import InsufficientStock
from triplemint.common.gathering import Gathering
from triplemint.common.session import Session
from triplemint.common.stock import DEFAULT_PROTOCOL, DEFAULT_SECURITY, Kind, ReservationRequest
from triplemint.online.collections.closing import Screened, closing_traffic, compare_rows, fix_rows, screen
from triplemint.online.collections.documents import OpenRequest
from triplemint.online.collections.masks import share_masks
from triplemint.online.collections.store import Store
from triplemint.online.collections.terms import URL_BYTES, URL_PATTERN, Charter, Member
from triplemint.online.compiler.collected import secret_names
from triplemint.online.dtypes import Bit, dtype_to_json
from triplemint.online.engine.agreement import agree_on_stock
from triplemint.online.engine.computations import Engine
from triplemint.online.engine.runs import reserve
from triplemint.online.engine.secrets import Version
from triplemint.online.engine.supply import Supply

_AGREEMENT_BYTES = 65_536
# Rows that are unsealed between two turns of the event loop.
_ROWS_AT_ONCE = 256


class Meetings:
    def __init__(self, engine: Engine, store: Store) -> None:
        self._engine = engine
        self._folder = engine.folder
        self._store = store

    async def open(self, name: str, request: OpenRequest, gathering: Gathering) -> None:
        """Agree on the terms, swap addresses, and draw the key from which this party derives its parts of masks."""
        terms, cluster = request.terms, self._folder.cluster
        await gathering.complete(request.timeout)
        async with gathering.channel(timeout=request.timeout, backlog=_AGREEMENT_BYTES) as channel:
            agreed: dict[str, bytes | str | int] = {
                "name": f"collection/{name}",
                "type": repr(terms.type),
                "row limit": terms.max_rows,
                "list of issuers": repr(terms.issuers),
                "protocol": terms.protocol,
                "security level": f"{terms.security}, insecure: {terms.insecure}",
            }
            session = await Session.start(channel, cluster.id, agreed)
            url = request.url or self._folder.settings.url("engine")
            urls = await session.broadcast("address", url.encode().ljust(URL_BYTES))
            members = [
                Member(name=card.name, key=bytes.fromhex(card.signing_key), url=_read_url(party, urls[party]))
                for party, card in enumerate(cluster.cards, 1)
            ]
            charter = Charter(name=name, terms=terms, members=members, nonce=session.id)
            self._store.create_mask_key(charter)
            await session.confirm()
            self._store.change(name, state="open", charter=charter)

    async def close(self, charter: Charter, timeout: float, gathering: Gathering) -> None:
        """Fix and screen the rows, and keep them as stored secrets. Rows are taken until every party has come."""
        name, store, secrets = charter.name, self._store, self._engine.secrets
        await gathering.complete(timeout)
        async with (
            gathering.channel(timeout=timeout, backlog=closing_traffic(charter) + _AGREEMENT_BYTES) as channel,
            self._locked(name, timeout),
        ):
            # A computation may have found meanwhile that an earlier closing succeeded. Its rows are final.
            if self.is_stored(name):
                return
            session = await Session.start(channel, self._folder.cluster.id, {"collection": charter.id})
            store.change(name, state="stopped", restored=False)
            # No honest party has confirmed an earlier closing, or it would not be here. A cheater could later say that
            # it has, and so drop a row that this closing takes and gives a receipt for.
            with secrets.db.transaction():
                for secret in secret_names(name):
                    secrets.discard_pending(secret)
            held = store.rows(charter)
            rows = await fix_rows(session, charter, held)
            await compare_rows(session, charter, rows)
            store.adopt(charter, [row for row in rows if row is not held.get(row.row)])

            derived, stored = [row for row in rows if row.caller], [row for row in rows if not row.caller]
            async with self._stock(name, channel, session, charter.terms.closing_needs(len(rows)), timeout) as supply:
                masks = [await share_masks(session, charter, derived, store.mask_key(charter))]
                for k, row in enumerate(stored):
                    masks.append(store.stored_mask(charter, row))
                    if not k % _ROWS_AT_ONCE:
                        await asyncio.sleep(0)
                screened = await screen(session, charter, derived + stored, b"".join(masks), supply)

            store.change(name, spoiled=screened.spoiled, cheaters=screened.cheaters)
            versions = self._write(charter, session, screened)
            await session.confirm()
            with secrets.db.transaction():
                for secret, version in versions.items():
                    secrets.confirm(secret, version, everywhere=True)

    def is_stored(self, name: str) -> bool:
        return all(self._engine.secrets.holding(secret).current for secret in secret_names(name))

    def release(self, name: str) -> None:
        """Spend what is left of the collection's reservation."""
        record = self._store.records[name]
        if record.reservation:
            supply = Supply(self._engine.node, record.reservation, record.terms.protocol)
            self._engine.mesh.in_background(supply.release())
            self._store.change(name, reservation=None)

    def _write(self, charter: Charter, session: Session, screened: Screened) -> dict[str, Version]:
        """As pending. If one party confirms them, all hold them, and the next computation finds that out.

        Each closing gives other shares, even of the same rows, so the versions' id is the session's.
        """
        terms, secrets = charter.terms, self._engine.secrets
        describe = partial(Version, version=1, id=session.id.hex(), computation=f"collection/{charter.name}")
        parts = ((terms.dtype, screened.values), (dtype_to_json(Bit), screened.valid))
        versions = {}
        with secrets.db.transaction():
            for secret, (dtype, shares) in zip(secret_names(charter.name), parts, strict=True):
                versions[secret] = describe(**terms.grade.model_dump(), shape=(terms.max_rows,), dtype=dtype)
                secrets.write(secret, versions[secret], shares)
        return versions

    @contextlib.asynccontextmanager
    async def _locked(self, name: str, timeout: float) -> AsyncIterator[None]:
        await self._engine.secrets.lock(secret_names(name), f"collection/{name}", timeout)
        try:
            yield
        finally:
            self._engine.secrets.unlock(secret_names(name))

    @contextlib.asynccontextmanager
    async def _stock(
        self, name: str, channel: FrameChannel, session: Session, needs: dict[Kind, int], timeout: float
    ) -> AsyncIterator[Supply]:
        grade = self._store.records[name].terms.grade
        supply = Supply(self._engine.node, session.id.hex(), grade.protocol)
        try:
            if any(needs.values()):
                self._store.change(name, reservation=session.id.hex())
                request = ReservationRequest(**grade.model_dump(), needs=needs, timeout=timeout)
                await agree_on_stock(session, await reserve(supply, request, channel))
            yield supply
        except InsufficientStock as error:
            ((kind, count),) = needs.items()
            options = f" --protocol {grade.protocol}" * (grade.protocol != DEFAULT_PROTOCOL)
            options += f" --security {grade.security}" * (grade.security != DEFAULT_SECURITY)
            options += " --insecure" * grade.insecure
            error.detail = error.detail.replace(session.id.hex(), name)
            error.hint = f"triplemint jobs create --count {count} --kind {kind}{options} --wait"
            raise
        finally:
            self.release(name)


def _read_url(party: int, data: bytes) -> str:
    url = data.decode("ascii", "replace").rstrip(" ")
    if not re.fullmatch(URL_PATTERN, url):
        raise malformed(party, "an address that cannot be read")
    return url
