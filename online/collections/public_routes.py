"""The routes for contributors. They take no token, so requests are limited in rate and size before they are read."""

import asyncio
import time
from collections.abc import Callable

from fastapi import APIRouter, Response
from fastapi import Request as HttpRequest
from pydantic import ValidationError
from starlette.requests import ClientDisconnect

from triplemint.common.errors import Busy, InvalidInput, TooLarge, TriplemintError, explain
from triplemint.common.rest.app import problem, problem_responses
from triplemint.common.rest.rate_limit import RateLimiter, address_key
from triplemint.common.rest.strict_json import read_json
from triplemint.online.collections.messages import MAX_REQUEST_BYTES, PATH, Request, Step
from triplemint.online.collections.submission_handler import SubmissionHandler

# The sustained rate in requests per second, and the burst size.
ADDRESS_RATE, ADDRESS_BURST = 100, 300
TOTAL_RATE, TOTAL_BURST = 500, 1500
# A request that is refused counts as this many against its address.
REFUSAL_WEIGHT = 10
BODY_SECONDS = 10.0


class PublicRateLimiter:
    """A request that exceeds its address's limit is not charged to the total, so one address cannot exhaust that."""

    def __init__(self, clock: Callable[[], float] = time.monotonic) -> None:
        self._total = RateLimiter(TOTAL_RATE, TOTAL_BURST, clock)
        self._addresses = RateLimiter(ADDRESS_RATE, ADDRESS_BURST, clock)

    def admit(self, host: str) -> None:
        if not (self._addresses.has_room(address := address_key(host)) and self._total.has_room("")):
            raise Busy("too many requests.", hint="wait a second, and try again.")
        self._addresses.spend(address)
        self._total.spend("")

    def charge_refusal(self, host: str) -> None:
        self._addresses.spend(address_key(host), REFUSAL_WEIGHT - 1)


def contributor_routes(handler: SubmissionHandler, limiter: PublicRateLimiter) -> APIRouter:
    router = APIRouter(prefix=PATH, responses=problem_responses())

    @router.post("/{step}")
    async def contribute(step: Step, request: HttpRequest) -> Response:
        """One step of an outsider's contribution. It takes no token, and is signed with an invitation."""
        host = request.client.host if request.client else ""
        try:
            limiter.admit(host)
        except Busy as error:
            return _refusal(error)
        try:
            answer = handler.answer(step, await _read(request))
        except TriplemintError as error:
            limiter.charge_refusal(host)
            return _refusal(error)
        return Response(answer.model_dump_json(), media_type="application/json")

    return router


def _refusal(error: TriplemintError) -> Response:
    """Build an error response that closes the connection, so that the server stops reading the body."""
    response = problem(error)
    response.headers["Connection"] = "close"
    return response


async def _read(request: HttpRequest) -> Request:
    hint = "use `triplemint submit`."
    too_large = TooLarge(f"the body is over the limit of {MAX_REQUEST_BYTES:,} bytes.", hint=hint)
    if int(request.headers.get("content-length", 0)) > MAX_REQUEST_BYTES:
        raise too_large
    body = b""
    try:
        async with asyncio.timeout(BODY_SECONDS):
            async for part in request.stream():
                if len(body := body + part) > MAX_REQUEST_BYTES:
                    raise too_large
        document = read_json(body, "the body", hint)
        if isinstance(document, dict) and document.get("version") == 1:
            hint = "upgrade triplemint, and submit again with the same invitation."
            raise InvalidInput("this request is from an older triplemint than the party's.", hint=hint)
        return Request.model_validate_json(body)
    except (TimeoutError, ClientDisconnect):
        raise InvalidInput(f"the body did not arrive within {BODY_SECONDS:g} s.", hint="try again.") from None
    except ValidationError as problems:
        raise InvalidInput(explain(problems.errors()), hint=hint) from None
