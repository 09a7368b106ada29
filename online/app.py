"""Assembles the engine service from its parts: computations, live sessions, collections and proposals."""

import contextlib

from fastapi import FastAPI

from triplemint.common.algebra.group import use_kernel
from triplemint.common.party.folder import PartyFolder
from triplemint.common.rest.app import create_app, serve_app
from triplemint.online.collections.routes import add_collection_routes
from triplemint.online.collections.service import Collections
from triplemint.online.engine.computations import Engine
from triplemint.online.engine.routes import MAX_BODY, add_engine_routes
from triplemint.online.export.route import add_export_route
from triplemint.online.live.service import add_session_route
from triplemint.online.proposals.routes import add_proposal_routes
from triplemint.online.proposals.service import Proposals


async def serve_engine(folder: PartyFolder) -> None:
    """Run a party's engine until it is stopped."""
    # The setting may be `auto`, or name a kernel that only the workers' machines have. The fastest then stays in use.
    with contextlib.suppress(ValueError):
        use_kernel(folder.settings.kernel)
    engine = Engine(folder)
    async with engine.running(), Collections.running(engine) as collections, Proposals.running(engine) as proposals:
        app = create_engine_app(engine)
        add_collection_routes(app, collections)
        add_proposal_routes(app, proposals)
        await serve_app(app, folder, "engine")


def create_engine_app(engine: Engine) -> FastAPI:
    """Return the app with all routes except those of collections and proposals, which have stores of their own."""
    app = create_app(engine.folder, "engine", max_body=MAX_BODY, trouble=lambda: engine.db.damage)
    add_engine_routes(app, engine)
    add_session_route(app, engine)
    add_export_route(app, engine)
    return app
