"""A service that has reached a limit refuses the next request, and stays within its memory limit."""

from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.fuzz.services import lone_party
from tests.fuzz.test_refusals import BIT, INT, SUBMIT, ask, given, names, on, program, quickly
from triplemint.api.core import peer_state
from triplemint.common.rest import tokens
from triplemint.online.collections import service
from triplemint.online.engine import computations
from triplemint.online.io import limits

pytestmark = [pytest.mark.exhaustive, pytest.mark.timeout(0)]

WAITING = {"timeout": 3600}
# The request that adds the k-th, and the limit.
KINDS = {
    "computations": (
        lambda k: (f"engine PUT /v1/computations/c{k}", program(given()) | WAITING),
        computations.MAX_ACTIVE,
    ),
    "collections": (
        lambda k: (f"engine PUT /v1/collections/c{k}", {"dtype": BIT, "max_rows": 1} | WAITING),
        service.MAX_COLLECTIONS,
    ),
    "reservations": (
        lambda k: (f"node PUT /v1/reservations/r{k}", {"needs": {"bit": 1}} | WAITING),
        peer_state.MAX_OPEN_RESERVATIONS,
    ),
    "jobs": (lambda k: ("node POST /v1/jobs", {"count": 1, "kind": "random"}), peer_state.MAX_ACTIVE_JOBS),
    "tokens": (lambda k: ("node POST /v1/tokens", {"name": f"t{k}", "scopes": ["read"]}), tokens.MAX_TOKENS),
}


@pytest.mark.parametrize(("adding", "limit"), KINDS.values(), ids=KINDS)
def test_one_too_many(tmp_path, adding, limit):
    with lone_party(tmp_path) as services:
        for k in range(limit):
            ask(services, *adding(k)).raise_for_status()
        with quickly(services):
            answer = ask(services, *adding(limit))
    assert names(answer.text, limit)
    if adding is KINDS["jobs"][0]:
        assert (answer.status_code, answer.json()["code"]) == (409, "refused")
    else:
        assert answer.status_code == 429 and answer.headers["Retry-After"]


def test_a_short_program_of_too_many_gates_is_refused_while_the_engine_serves_others(services):
    body, answered = program(given(dtype=INT), *[on("div", 0, 0)] * 5000), 0
    with quickly(services, 60), ThreadPoolExecutor(1) as pool:
        answer = pool.submit(ask, services, SUBMIT, body)
        while not answer.done():
            answered += services.engine.get("/v1/party").is_success
    assert names(answer.result().text, limits.MAX_GATES) and answered > 10
