"""List every route of both services, by inspecting their apps."""

import asyncio
import re
from typing import NamedTuple

from fastapi.routing import iter_route_contexts
from starlette.routing import Mount, WebSocketRoute

from triplemint.api.rest import routes as node_routes
from triplemint.local_cluster import LocalCluster
from triplemint.online import app as engine_app


class Route(NamedTuple):
    service: str
    method: str
    template: str

    def __str__(self):
        return " ".join(self)

    @property
    def path(self):
        words = {"protocol": "orlandi", "kind": "triple", "step": "hello"}
        return re.sub(r"\{(\w+)[^}]*\}", lambda match: words.get(match[1], "x"), self.template)


def discover(path, monkeypatch):
    """Each service is put together as its command does it, and is stopped where it would begin to serve."""
    folder, found = LocalCluster.prepare(path, 2).folders[1], []

    async def note(app, folder, service, stop=None):
        for context in iter_route_contexts(app.routes):
            route = context.original_route
            methods = ["WEBSOCKET"] if isinstance(route, WebSocketRoute) else context.methods or ["GET"]
            template = (context.path or route.path) + "/{file}" * isinstance(route, Mount)
            found.extend(Route(service, method, template) for method in sorted(methods))

    for module in (node_routes, engine_app):
        monkeypatch.setattr(module, "serve_app", note)
    asyncio.run(node_routes.serve_node(folder, lambda tasks: None))
    asyncio.run(engine_app.serve_engine(folder))
    return found
