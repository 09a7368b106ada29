"""The two protocols that all engines run together for a collection: opening it and closing it."""

import asyncio
import contextlib
import re
from collections.abc import AsyncIterator
from functools import partial

from triplemint.common.errors import InsufficientStock
from triplemint.common.mpc.channel import FrameChannel, malformed
from triplemint.common.mpc.session import ProtocolSession
from triplemint.common.net.rendezvous import Rendezvous
from triplemint.common.stock import DEFAULT_PROTOCOL, DEFAULT_SECURITY, Kind, ReservationRequest
from triplemint.online.backends import PROTOCOLS
from triplemint.online.backends.interface import PartyContext
from triplemint.online.collections.closing import Screened, agree_on_rows, closing_traffic, compare_rows, screen
from triplemint.online.collections.masks import share_masks
from triplemint.online.collections.schemas import OpenRequest
from triplemint.online.collections.store import CollectionStore
from triplemint.online.collections.terms import URL_BYTES, URL_PATTERN, Manifest, Member
from triplemint.online.compiler.collection_inputs import secret_names
from triplemint.online.engine.agreement import agree_on_stock
from triplemint.online.engine.computations import Engine
from triplemint.online.engine.runner import reserve
from triplemint.online.engine.secret_store import Version
from triplemint.online.engine.stock_client import ReservationClient
from triplemint.online.io.dtypes import Bit, dtype_to_json

_AGREEMENT_BYTES = 65_536
# The number of rows that are decrypted before yielding to the event loop.
_ROWS_PER_YIELD = 256


class OpenCloseProtocol:
    def __init__(self, engine: Engine, store: CollectionStore) -> None:
        self._engine = engine
        self._folder = engine.folder
        self._store = store

    async def open(self, name: str, request: OpenRequest, rendezvous: Rendezvous) -> None:
        """Agree on the terms, exchange addresses, and generate the key from which this party derives its mask parts."""
        terms, cluster = request.terms, self._folder.cluster
        await rendezvous.complete(request.timeout)
        async with rendezvous.channel(timeout=request.timeout, backlog=_AGREEMENT_BYTES) as channel:
            agreed: dict[str, bytes | str | int] = {
                "name": f"collection/{name}",
                "type": repr(terms.type),
                "row limit": terms.max_rows,
                "list of issuers": repr(terms.issuers),
                "protocol": terms.protocol,
                "security level": f"{terms.security}, insecure: {terms.insecure}",
            }
            session = await ProtocolSession.start(channel, cluster.id, agreed)
            url = request.url or self._folder.settings.url("engine")
            urls = await session.broadcast("address", url.encode().ljust(URL_BYTES))
            members = [
                Member(name=card.name, key=bytes.fromhex(card.signing_key), url=_read_url(party, urls[party]))
                for party, card in enumerate(cluster.cards, 1)
            ]
            manifest = Manifest(name=name, terms=terms, members=members, nonce=session.id)
            self._store.create_mask_key(manifest)
            await session.confirm()
            self._store.change(name, state="open", charter=manifest)

    async def close(self, manifest: Manifest, timeout: float, rendezvous: Rendezvous) -> None:
        """Agree on the rows, screen them, and store them as secrets. Rows are accepted until every party has joined."""
        name, store, secrets = manifest.name, self._store, self._engine.secrets
        await rendezvous.complete(timeout)
        async with (
            rendezvous.channel(timeout=timeout, backlog=closing_traffic(manifest) + _AGREEMENT_BYTES) as channel,
            self._locked(name, timeout),
        ):
            # A computation may have found in the meantime that an earlier closing succeeded. Its rows are final.
            if self.is_stored(name):
                return
            session = await ProtocolSession.start(channel, self._folder.cluster.id, {"collection": manifest.id})
            store.change(name, state="stopped", restored=False)
            # No honest party has confirmed an earlier closing, or it would not be here. A cheater could later claim
            # that it has, and so drop a row that this closing includes and gives a receipt for.
            with secrets.db.transaction():
                for secret in secret_names(name):
                    secrets.discard_pending(secret)
            held = store.rows(manifest)
            rows = await agree_on_rows(session, manifest, held)
            await compare_rows(session, manifest, rows)
            store.adopt(manifest, [row for row in rows if row is not held.get(row.row)])

            derived, stored = [row for row in rows if row.caller], [row for row in rows if not row.caller]
            async with self._stock(
                name, channel, session, manifest.terms.closing_needs(len(rows)), timeout
            ) as reservation:
                backend = PROTOCOLS[manifest.terms.protocol].backend(PartyContext(session, reservation))
                masks = [await share_masks(session, manifest, derived, store.mask_key(manifest), backend)]
                for k, row in enumerate(stored):
                    masks.append(store.stored_mask(manifest, row))
                    if not k % _ROWS_PER_YIELD:
                        await asyncio.sleep(0)
                screened = await screen(session, manifest, derived + stored, b"".join(masks), backend)

            store.change(name, spoiled=screened.spoiled, cheaters=screened.cheaters)
            versions = self._write_pending(manifest, session, screened)
            await session.confirm()
            with secrets.db.transaction():
                for secret, version in versions.items():
                    secrets.confirm(secret, version, everywhere=True)

    def is_stored(self, name: str) -> bool:
        return all(self._engine.secrets.holding(secret).current for secret in secret_names(name))

    def release(self, name: str) -> None:
        """Give up what is left of the collection's reservation, which counts as spent."""
        record = self._store.records[name]
        if record.reservation:
            reservation = ReservationClient(self._engine.node, record.reservation, record.terms.protocol)
            self._engine.mesh.in_background(reservation.release())
            self._store.change(name, reservation=None)

    def _write_pending(self, manifest: Manifest, session: ProtocolSession, screened: Screened) -> dict[str, Version]:
        """Write the two secrets as pending. If one party confirms them, all hold them, as the next computation finds.

        Each closing gives different shares, even of the same rows, so the versions take the protocol session's id.
        """
        terms, secrets = manifest.terms, self._engine.secrets
        describe = partial(Version, version=1, id=session.id.hex(), computation=f"collection/{manifest.name}")
        parts = ((terms.dtype, screened.values), (dtype_to_json(Bit), screened.valid))
        versions = {}
        with secrets.db.transaction():
            for secret, (dtype, shares) in zip(secret_names(manifest.name), parts, strict=True):
                versions[secret] = describe(**terms.spec.model_dump(), shape=(terms.max_rows,), dtype=dtype)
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
        self, name: str, channel: FrameChannel, session: ProtocolSession, needs: dict[Kind, int], timeout: float
    ) -> AsyncIterator[ReservationClient]:
        spec = self._store.records[name].terms.spec
        reservation = ReservationClient(self._engine.node, session.id.hex(), spec.protocol)
        try:
            if any(needs.values()):
                self._store.change(name, reservation=session.id.hex())
                request = ReservationRequest(**spec.model_dump(), needs=needs, timeout=timeout)
                await agree_on_stock(session, await reserve(reservation, request, channel))
            yield reservation
        except InsufficientStock as error:
            ((kind, count),) = needs.items()
            options = f" --protocol {spec.protocol}" * (spec.protocol != DEFAULT_PROTOCOL)
            options += f" --security {spec.security}" * (spec.security != DEFAULT_SECURITY)
            options += " --insecure" * spec.insecure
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
