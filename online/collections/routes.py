"""The parties' routes for collections."""

from fastapi import FastAPI

from triplemint.common.rest.app import Name, Wait, v1_router
from triplemint.online.collections.public_routes import PublicRateLimiter, contributor_routes
from triplemint.online.collections.schemas import (
    CloseRequest,
    Collection,
    CollectionList,
    InvitationList,
    InviteRequest,
    OpenRequest,
)
from triplemint.online.collections.service import Collections


def add_collection_routes(app: FastAPI, collections: Collections) -> None:
    v1 = v1_router()

    @v1.put("/collections/{name}", status_code=202)
    async def open_collection(name: Name, request: OpenRequest) -> Collection:
        """Consent to a collection. It opens once every party has sent the same terms under this name."""
        collections.open(name, request)
        return collections.get(name)

    @v1.get("/collections/{name}")
    async def show_collection(name: Name, wait: Wait = 0) -> Collection:
        """`wait` holds the answer while it is opening or closing."""
        await collections.changes.until(lambda: not collections.is_active(name), wait)
        return collections.get(name)

    @v1.get("/collections")
    async def list_collections() -> CollectionList:
        """All of them, newest first."""
        return CollectionList(collections=collections.all())

    @v1.post("/collections/{name}/invitations", status_code=201)
    async def invite(name: Name, request: InviteRequest | None = None) -> InvitationList:
        """Issue single-use invitations, one a row. They are shown only now."""
        return InvitationList(invitations=await collections.invite(name, request or InviteRequest()))

    @v1.post("/collections/{name}/close", status_code=202)
    async def close_collection(name: Name, request: CloseRequest | None = None) -> Collection:
        """Consent to closing. It takes rows until every party has asked."""
        collections.close(name, (request or CloseRequest()).timeout)
        return collections.get(name)

    @v1.delete("/collections/{name}")
    async def delete_collection(name: Name) -> Collection | None:
        """Erase what this party holds of it. The other parties keep theirs until they do the same."""
        return await collections.delete(name)

    app.include_router(v1)
    app.include_router(contributor_routes(collections.handler, PublicRateLimiter()))
