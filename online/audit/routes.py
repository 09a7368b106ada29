"""The engine's route for transcripts."""

from fastapi import FastAPI, Response

from triplemint.common.rest import Name, v1_router
from triplemint.online.audit.transcript import MEDIA_TYPE
from triplemint.online.engine.computations import Engine


def add_transcript_route(app: FastAPI, engine: Engine) -> None:
    v1 = v1_router()
    file = {"description": "The file", "content": {MEDIA_TYPE: {"schema": {"type": "string", "format": "binary"}}}}

    @v1.get("/computations/{name}/transcript", response_class=Response, responses={200: file})
    async def fetch_transcript(name: Name) -> Response:
        """For `triplemint audit`. A computation that succeeded has one if any party submitted it with `transcript`."""
        return Response(engine.transcript(name), media_type=MEDIA_TYPE)

    app.include_router(v1)
