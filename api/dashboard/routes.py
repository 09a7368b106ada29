"""Serves the dashboard's static files. They need no token and hold no data: the page fetches that with a token."""

from importlib.resources import files
from pathlib import PurePath

from fastapi import FastAPI, Response

from triplemint.common.errors import NotFound

_MEDIA_TYPES = {".html": "text/html", ".css": "text/css", ".js": "text/javascript", ".svg": "image/svg+xml"}
_POLICY = (
    "default-src 'none'",
    "script-src 'self'",
    "style-src 'self'",
    "img-src 'self'",
    "connect-src 'self'",
    "base-uri 'none'",
    # If the script does not run, the sign-in form must go nowhere.
    "form-action 'none'",
    "frame-ancestors 'none'",
    # The browser then refuses every assignment that would parse a string as HTML.
    "require-trusted-types-for 'script'",
    "trusted-types 'none'",
)
_HEADERS = {
    "Content-Security-Policy": "; ".join(_POLICY),
    "X-Content-Type-Options": "nosniff",
    "Referrer-Policy": "no-referrer",
    "Cross-Origin-Opener-Policy": "same-origin",
    "Cache-Control": "no-cache",
}


def add_dashboard(app: FastAPI) -> None:
    served = {
        file.name: (file.read_bytes(), media_type)
        for file in files("triplemint.api.dashboard").iterdir()
        if (media_type := _MEDIA_TYPES.get(PurePath(file.name).suffix))
    }

    @app.get("/dashboard/{name}", include_in_schema=False)
    async def show_file(name: str) -> Response:
        if name not in served:
            raise NotFound("the dashboard has no such file.", hint="it is at /.")
        content, media_type = served[name]
        return Response(content, media_type=media_type, headers=_HEADERS)

    @app.api_route("/", methods=["GET", "HEAD"], include_in_schema=False)
    async def show_page() -> Response:
        return await show_file("index.html")
