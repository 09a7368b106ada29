"""Party 3's worker or engine runs here, altered, against honest parties in processes of their own."""

import asyncio
import contextlib
import json
import threading

import pytest

import triplemint as tm
from tests.parties import lying, plus_one, tampering
from tests.system.clusters import (
    DOT_FILE,
    QUICK,
    Command,
    agreed_inventory,
    at_every_party,
    dot,
    ended_everywhere,
    make,
    running,
)
from triplemint.common.algebra.field import scalar
from triplemint.common.mpc.channel import FrameChannel
from triplemint.offline.orlandi import batch, triplegen
from triplemint.offline.orlandi.seeds import SeededRandomness
from triplemint.online.engine import computations, runner
from triplemint.online.engine.stock_client import ReservationClient
from triplemint.online.engine.submission import read_submission
from triplemint.workers import attempt
from triplemint.workers.node_address import NodeAddress


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    with running(tmp_path_factory.mktemp("cheaters"), 3, stock={"triple": 10, "random": 20}) as cluster:
        cluster.stop([(3, "worker1"), (3, "engine")])
        yield cluster
        cluster.start(3, "engine")


@contextlib.contextmanager
def cheating_worker(cluster):
    stopping = threading.Event()

    def serve():
        while not stopping.wait(0.05):
            asyncio.run(attempt.work(NodeAddress.of(cluster.folders[3]), stopping))

    thread = threading.Thread(target=serve)
    thread.start()
    try:
        yield
    finally:
        stopping.set()
        thread.join()
        at_every_party(cluster, tm.Party.resume)


def in_session(cheat):
    def install(patch):
        # A cheater addresses each peer separately, so that it can tell them different things.
        patch.setattr(attempt, "_RelayedChannel", FrameChannel)
        patch.setattr(attempt, "make_batch", lambda session, job: cheat(session) or batch.make_batch(session, job))

    return install


def oversized(method):
    def install(patch):
        honest = getattr(SeededRandomness, method)

        def inflated(draws, *receiver):
            rows = honest(draws, *receiver)
            if draws.party == 3:
                rows[:, 95] |= 0x40
            return rows

        patch.setattr(SeededRandomness, method, inflated)

    return install


def wrong_gamma(patch):
    honest = triplegen.gamma
    patch.setattr(triplegen, "gamma", lambda key, alpha, *rest: key.add(honest(key, alpha, *rest), alpha))


def wrong_c(patch):
    honest = triplegen.product_shares
    patch.setattr(triplegen, "product_shares", lambda *given: tuple(c + scalar(1) for c in honest(*given)))


def flip_last(payload):
    return payload[:-1] + bytes([payload[-1] ^ 1])


@pytest.mark.parametrize(
    ("cheat", "check"),
    [
        pytest.param(wrong_gamma, "gamma", id="a wrong gamma"),
        pytest.param(wrong_c, "product", id="a wrong c"),
        pytest.param(oversized("plaintexts"), "alpha", id="an oversized share"),
        pytest.param(oversized("masks"), "gamma", id="an oversized mask"),
        pytest.param(in_session(lying("seeds", flip_last)), "seed", id="a false seed"),
        pytest.param(in_session(tampering("coin-hash", flip_last, to=1)), "broadcast", id="different messages"),
        pytest.param(in_session(lying("coin", flip_last)), "reveal", id="a false coin reveal"),
        pytest.param(in_session(lying("open", plus_one)), "opening", id="a false opening"),
    ],
)
def test_a_cheating_worker_fails_the_job_stores_nothing_and_halts_the_honest_nodes(cluster, monkeypatch, cheat, check):
    before = agreed_inventory(cluster)
    cheat(monkeypatch)
    # A cheater would not report itself, or see the fault in its own work.
    monkeypatch.setattr(attempt, "Failed", lambda error: attempt.Progress(fraction=0))

    with cheating_worker(cluster):
        jobs = ended_everywhere(cluster, cluster.client(1).order(1, **QUICK).jobs[0], (1, 2))

        assert [job["error"]["code"] for job in jobs] == ["check_failed"] * 2
        assert check in [job["error"].get("check") for job in jobs]
        assert agreed_inventory(cluster) == before
        for party in (1, 2):
            with pytest.raises(tm.TriplemintError, match="halted"):
                cluster.client(party).order(1)


def test_a_party_that_keeps_leaving_once_it_has_seen_the_coin_is_named_and_stopped(cluster, monkeypatch):
    async def leave(*_):
        raise tm.TriplemintError("the coin is not to my liking")

    with cheating_worker(cluster):
        with monkeypatch.context() as patch:
            patch.setattr(batch, "cut_and_choose", leave)
            jobs = ended_everywhere(cluster, cluster.client(1).order(1, **QUICK).jobs[0], (1, 2))
        assert [(job["error"]["code"], job["error"]["party"]) for job in jobs] == [("too_many_incidents", 3)] * 2
        incidents = [i for i in cluster.client(2).status()["incidents"] if i["job"] == jobs[0]["id"]]
        # Another node may count the fourth first.
        assert [incident["name"] for incident in incidents] in (["party3"] * 3, ["party3"] * 4)

        for party in cluster.folders:
            assert "Resumed" in Command("resume", "--dir", cluster.folders[party].path).finish().out
        make(cluster, 1, kind="bit", **QUICK)


def false_share(patch):
    honest = runner.run_schedule

    def run_schedule(schedule, spec, session, *rest):
        lying("open", plus_one)(session)
        return honest(schedule, spec, session, *rest)

    patch.setattr(runner, "run_schedule", run_schedule)


def other_stock(patch):
    honest = ReservationClient.reserve

    async def reserve(*given):
        return flip_last(await honest(*given))

    patch.setattr(ReservationClient, "reserve", reserve)


@pytest.mark.parametrize(("cheat", "check"), [(false_share, "opening"), (other_stock, "assignment")])
async def test_a_cheating_engine_yields_no_output_and_its_stock_is_spent(cluster, monkeypatch, cheat, check):
    before = agreed_inventory(cluster)["triple"]["available"]
    cheat(monkeypatch)
    engine = computations.Engine(cluster.folders[3])
    body = json.dumps({"program": dot.compile(3, {"length": 2}).to_json()}).encode()
    run = ("run", DOT_FILE, "--name", check, "--param", "length=2", "--json", "--cluster", cluster.file)

    async with engine.running():
        engine.submit(check, read_submission(body, 3, 3))
        runs = [Command(*run, "--party", 1, "--input", "x=[1,2]"), Command(*run, "--party", 2, "--input", "y=[3,4]")]
        for command in runs:
            computation = (await asyncio.to_thread(command.finish, 3)).json
            assert (computation["error"]["check"], computation["outputs"]) == (check, None)
        await engine.changes.until(lambda: not engine.is_active(check), 60)

    assert agreed_inventory(cluster)["triple"]["available"] == before - 2
