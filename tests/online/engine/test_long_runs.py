"""Runs that are too long for memory: stock and frames that wait on disk, the limit on stock, and progress."""

import asyncio
import errno
import json
import os
import shutil
from collections import Counter
from types import SimpleNamespace

import httpx
import pytest

import triplemint as tm
from tests.dealers import deal_stock
from tests.online.engine.engines import body, ended, run_everywhere, running_engines, submit
from triplemint.common.errors import TooLarge
from triplemint.common.protocols import item_bytes
from triplemint.common.runtime import spill_queue
from triplemint.common.stock import KINDS, StockSpec
from triplemint.online.backends.bgw import Bgw
from triplemint.online.backends.dgkn import Dgkn
from triplemint.online.cost import cost
from triplemint.online.engine import progress, stock_client
from triplemint.online.engine.submission import read_submission
from triplemint.online.io.limits import MAX_STOCK

CHUNK, LAYERS = 4, 6


@tm.program
def powers(p):
    x = p.random_bits(10)
    y = x.astype(tm.Field)
    for _ in range(LAYERS):
        y = y * y
    p.output("zeros", y - x.astype(tm.Field))


def serve_stock(engines, monkeypatch):
    """Give each engine a node with a dealer's stock, which hands over nothing once the run is `running`."""
    monkeypatch.setattr(stock_client, "CHUNK_ITEMS", CHUNK)
    monkeypatch.setattr(stock_client, "_CHUNKS_IN_STEP", 2)
    monkeypatch.setattr(spill_queue, "IN_MEMORY_BYTES", 200)
    dealt, requests = {kind: deal_stock("dgkn", 4, kind, 100) for kind in KINDS}, Counter()

    def node(party, request):
        requests[request.method] += 1
        if request.method != "POST":
            granted = {"state": "reserved", "needs": {}, "taken": {}, "waiting_for": [], "error": None}
            return httpx.Response(200, json={"name": "q", "assignment": "00", **granted})
        assert engines[party].get("q").state == "waiting"
        kind, chunk = json.loads(request.content).values()
        size = CHUNK * item_bytes("dgkn", kind)
        return httpx.Response(200, content=dealt[kind][party][chunk * size : (chunk + 1) * size])

    for party, engine in engines.items():
        engine.node._transport = httpx.MockTransport(lambda request, party=party: node(party, request))
    return requests


@pytest.mark.guards("No node is needed after the synchronisation point")
async def test_no_stock_is_fetched_after_the_synchronisation_point(tmp_path, monkeypatch):
    async with running_engines(tmp_path, 4) as engines:
        serve_stock(engines, monkeypatch)
        computations = await run_everywhere(engines, "q", powers, protocol="dgkn")
    assert [computation.outputs for computation in computations] == [{"zeros": [0] * 10}] * 4


async def test_a_party_that_falls_behind_finishes_from_frames_on_disk(tmp_path, monkeypatch):
    others_ended, multiply, in_memory = asyncio.Event(), Dgkn.multiply_and_open, []

    async def slow(self, *operands):
        if self._session.party == 4:
            await others_ended.wait()
            in_memory.extend(inbox.frames._in_memory for inbox in self._session.channel._inboxes.values())
        return await multiply(self, *operands)

    monkeypatch.setattr(Dgkn, "multiply_and_open", slow)
    async with running_engines(tmp_path, 4) as engines:
        serve_stock(engines, monkeypatch)
        for engine in engines.values():
            submit(engine, "q", powers, protocol="dgkn")
        await asyncio.gather(*(ended(engines[party], "q") for party in (1, 2, 3)))
        others_ended.set()
        assert (await ended(engines[4], "q")).outputs == {"zeros": [0] * 10}
    assert max(in_memory) <= 200


@pytest.mark.parametrize("foreseen", [True, False])
async def test_a_disk_without_room_for_the_stock_fails_the_run_before_it_starts(tmp_path, monkeypatch, foreseen):
    def full(*arguments):
        raise OSError(errno.ENOSPC, "No space left on device")

    async with running_engines(tmp_path, 4) as engines:
        requests = serve_stock(engines, monkeypatch)
        monkeypatch.setattr(os, "pwrite", full)
        if foreseen:
            monkeypatch.setattr(stock_client, "IN_MEMORY_BYTES", 200)
            monkeypatch.setattr(shutil, "disk_usage", lambda path: SimpleNamespace(free=1000))
        computations = await run_everywhere(engines, "q", powers, protocol="dgkn")
    assert {computation.state for computation in computations} == {"failed"}
    assert "disk_full" in {computation.error.code for computation in computations}
    assert bool(requests["PUT"]) != foreseen


async def test_a_computation_shows_its_progress_and_the_time_left(tmp_path, monkeypatch):
    seen, multiply = [], Bgw.multiply_and_open

    def watched(self, *operands):
        if self._session.party == 1:
            seen.append(engines[1].get("q"))
        return multiply(self, *operands)

    monkeypatch.setattr(Bgw, "multiply_and_open", watched)
    monkeypatch.setattr(progress, "_SETTLED_SECONDS", 0)
    async with running_engines(tmp_path) as engines:
        done, *_ = await run_everywhere(engines, "q", powers)
    fractions = [computation.progress for computation in seen]
    assert len(fractions) == LAYERS and fractions == sorted(set(fractions)) and 0.5 < fractions[-1] < 1
    assert seen[-1].seconds_left is not None
    assert (done.progress, done.seconds_left) == (1, None)


def test_only_the_stock_that_a_protocol_spends_counts_against_the_limit():
    @tm.program
    def long(p):
        x = p.random(10**6)
        for _ in range(MAX_STOCK // 10**6):
            x = x * x
        p.output("y", x.sum())

    assert sum(cost(long.compile(3), StockSpec()).needs.values()) == MAX_STOCK + 10**6
    with pytest.raises(TooLarge, match="201,000,000 items of orlandi stock"):
        read_submission(body(long, protocol="orlandi"), 1, 3)
    # paillier draws its randoms itself, and so spends exactly the limit.
    for protocol in ("paillier", "bgw"):
        assert read_submission(body(long, protocol=protocol), 1, 3).cost.memory < 2e9
