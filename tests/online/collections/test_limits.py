"""The limits on the contributors' routes, which are open to anonymous clients."""

import httpx
import pytest
from fastapi import FastAPI

from triplemint.common.errors import Busy
from triplemint.online.collections import public_routes
from triplemint.online.collections.messages import MAX_REQUEST_BYTES, PATH
from triplemint.online.collections.public_routes import ADDRESS_BURST, REFUSAL_WEIGHT, TOTAL_BURST, PublicRateLimiter


def stranger(engines, limiter, host="192.0.2.1"):
    app = FastAPI()
    app.include_router(public_routes.contributor_routes(engines.collections[1].handler, limiter))
    return httpx.AsyncClient(transport=httpx.ASGITransport(app, client=(host, 1)), base_url=f"http://engine{PATH}")


async def test_a_large_or_endless_body_is_refused_unread(orlandi, monkeypatch):
    async def endless():
        while True:
            yield bytes(1024)

    async with stranger(orlandi, PublicRateLimiter()) as client:
        for content in (bytes(MAX_REQUEST_BYTES + 1), endless()):
            assert (await client.post("/row", content=content)).json()["code"] == "too_large"
        for content in (b"", b"[" * 9999, b'{"caller": 1}', b"\xff"):
            assert (await client.post("/row", content=content)).status_code == 422


async def test_one_address_is_rate_limited_and_others_are_not(orlandi):
    now = [0.0]
    limiter = PublicRateLimiter(lambda: now[0])
    hello = orlandi.contribution(await orlandi.invite()).request("hello").model_dump_json()
    async with stranger(orlandi, limiter) as noisy, stranger(orlandi, limiter, "192.0.2.2") as invited:
        allowed = ADDRESS_BURST // REFUSAL_WEIGHT
        statuses = [(await noisy.post("/hello", content=b"{}")).status_code for _ in range(allowed + 5)]
        assert statuses == [422] * allowed + [429] * 5
        assert (await invited.post("/hello", content=hello)).status_code == 200
        now[0] += 1
        assert (await noisy.post("/hello", content=hello)).status_code == 200


@pytest.mark.parametrize(("address", "allowed"), [("2001:db8::{:x}", ADDRESS_BURST), ("2001:db8:{:x}::1", TOTAL_BURST)])
def test_many_addresses_do_not_lift_the_limit(address, allowed):
    limiter = PublicRateLimiter(lambda: 0.0)
    for k in range(allowed):
        limiter.admit(address.format(k))
    with pytest.raises(Busy):
        limiter.admit(address.format(allowed))
