"""A peer's program is reviewed in a process of its own, which cannot hold up the engine."""

import asyncio
import json

import pytest

import triplemint as tm
from tests.online.engine.engines import body
from tests.online.proposals.ledgers import propose
from tests.online.proposals.test_running import INPUTS, Parties, dot
from triplemint.common.errors import TooLarge
from triplemint.common.stock import StockSpec
from triplemint.online.proposals import review

pytestmark = pytest.mark.soak


def costly():
    """Return a short program whose divisions take long to compile."""

    @tm.program
    def once(p):
        x = p.input("x", party=1, dtype=tm.Int(32))
        p.output("y", x // x)

    document = once.compile(3).to_json()
    first, division, output = document["operations"]
    outputs = [output | {"name": f"y{k}", "args": [k]} for k in range(1, 20_000)]
    inputs = [first | {"name": f"x{k}"} for k in range(1, 20_000)]
    divisions = [division | {"args": [0, k]} for k in range(1, 20_000)]
    operations = [first, *inputs, *divisions, *(each | {"args": [each["args"][0] + 19_999]} for each in outputs)]
    return json.dumps(document | {"operations": operations}).encode()


@pytest.mark.parametrize(("limit", "value", "said"), [("SECONDS", 2, "in 2 s"), ("MEMORY", 150 << 20, "of memory")])
async def test_a_review_is_stopped_at_its_limits(monkeypatch, limit, value, said):
    monkeypatch.setattr(review, f"MAX_REVIEW_{limit}", value)
    with pytest.raises(TooLarge, match=said):
        await review.review_program(costly(), StockSpec(), ["a", "b", "c"])


async def test_a_costly_program_delays_no_other_peers_proposal_and_an_invalid_one_is_rejected(tmp_path, monkeypatch):
    release, reviewed = asyncio.Event(), review.review_program

    async def slow_for_one(program, *rest):
        if program == b"slow":
            await release.wait()
        return await reviewed(program, *rest)

    monkeypatch.setattr("triplemint.online.proposals.service.review_program", slow_for_one)
    async with Parties(tmp_path) as parties:
        slow = propose(parties.up[3].ledger, b"slow", name="slow")
        await parties.until(lambda party: party.all() and "program" in party.find("slow").parts)
        await parties.stop(3)
        await parties.up[1].propose("q3", body(dot, inputs=INPUTS[1]))
        await parties.approve(2)
        assert parties.up[2].find("slow").is_open
        release.set()
        await parties.until(lambda party: party.ledger.state(party.find("slow")) == "rejected")
        assert "not valid JSON" in parties.up[2].ledger.store.entries[slow.id].record.ending.reason
