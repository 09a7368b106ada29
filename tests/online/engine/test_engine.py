"""How an engine accepts, withdraws, records and erases computations."""

import asyncio
import contextlib
import contextvars
import json
import threading
import time
from datetime import UTC, datetime

import pytest

import triplemint as tm
from tests.online.engine.engines import body, ended, run_everywhere, running_engines, submit
from tests.online.engine.secret_stores import add, put, show
from triplemint.cli.compute import _describe_withdrawal
from triplemint.common.errors import Cancelled, Conflict, StoreDamaged
from triplemint.common.storage import write_ahead_log
from triplemint.common.storage.database import Database, DiskFull
from triplemint.local_cluster import LocalCluster
from triplemint.online.engine import admission, runner
from triplemint.online.engine.computations import Engine
from triplemint.online.engine.result_store import MIGRATIONS, Computation, ResultStore
from triplemint.online.engine.secret_store import SecretStore, Version
from triplemint.online.engine.secret_versions import SecretReport
from triplemint.online.engine.stock_client import ReservationClient


@pytest.fixture
async def engines(tmp_path):
    async with running_engines(tmp_path) as engines:
        yield engines


def on_disk(folder):
    return b"".join(path.read_bytes() for path in folder.path.glob("engine.db*"))


@pytest.mark.parametrize("way", ["by its key", "by its name", "before it arrives", "by leaving"])
async def test_a_submission_that_is_withdrawn_while_it_compiles_never_waits(engines, monkeypatch, way):
    taking, may_finish, read = admission.Admission(engines[1]), threading.Event(), admission.read_submission
    monkeypatch.setattr(admission, "read_submission", lambda *arguments: may_finish.wait() and read(*arguments))

    async def has_left():
        return way == "by leaving"

    if way == "before it arrives":
        await taking.withdraw("q", "key")
    submitting = asyncio.create_task(taking.submit("q", body(put), "key", has_left))
    await asyncio.sleep(0)
    try:
        if way in ("by its key", "by its name"):
            answer = await (taking.withdraw("q", "key") if way == "by its key" else taking.delete("q"))
            assert answer.state == "cancelled"
    finally:
        may_finish.set()
    with pytest.raises(Cancelled):
        await submitting
    assert engines[1].page(9, None) == []

    await taking.submit("q", body(put), "another key")
    assert engines[1].is_active("q")


async def test_withdrawing_by_key_touches_no_other_submission_and_no_result(engines):
    taking = admission.Admission(engines[1])
    submit(engines[1], "q", put, "a colleague's")
    await taking.withdraw("q", "mine")
    for party in (2, 3):
        submit(engines[party], "q", put)
    assert (await ended(engines[1], "q")).state == "succeeded"

    assert (await taking.withdraw("q", "a colleague's")).state == "succeeded"
    assert engines[1].get("q").state == "succeeded"


async def test_a_run_whose_inputs_are_in_use_is_not_reported_as_withdrawn(engines, monkeypatch):
    storing = asyncio.Event()
    monkeypatch.setattr(engines[1].secrets, "write", lambda *arguments: storing.set())
    running = asyncio.create_task(run_everywhere(engines, "q", put, key="key"))
    await storing.wait()
    answer = await engines[1].withdraw("q", "key")
    assert {computation.state for computation in (answer, *await running)} <= {"running", "succeeded"}


async def test_the_command_line_says_that_inputs_were_not_used_only_if_that_is_known(engines, monkeypatch):
    async def interrupt(name):
        answer = await admission.Admission(engines[1]).withdraw(name, "key")
        return _describe_withdrawal(answer.model_dump(mode="json"))

    submit(engines[1], "waiting", put, "key")
    assert "its inputs were not used" in await interrupt("waiting")

    started = asyncio.Barrier(4)

    async def stall(*arguments, **options):
        await started.wait()
        await asyncio.Future()

    monkeypatch.setattr(runner, "run_schedule", stall)
    for engine in engines.values():
        submit(engine, "q", put, "key")
    await started.wait()
    await engines[1].delete("q")
    assert "cancelled after it had started" in await interrupt("q")
    await engines[1].delete("q")
    assert "no record" in await interrupt("q")


async def test_a_late_retry_does_not_bring_back_a_withdrawn_computation(engines):
    submit(engines[1], "q", put, "key")
    await engines[1].withdraw("q", "key")
    submit(engines[1], "q", put, "key")
    assert engines[1].get("q").state == "cancelled"
    with pytest.raises(Conflict, match="Idempotency-Key"):
        submit(engines[1], "q", add, "key")


async def test_an_overwrite_is_refused_at_once_and_a_deleted_result_does_not_free_an_update(engines):
    for name, function in (("q1", put), ("q2", add), ("q3", add)):
        await run_everywhere(engines, name, function)
    with pytest.raises(Conflict, match="replace=True"):
        submit(engines[1], "q4", tm.program(lambda p: p.store("total", 0)))

    for engine in engines.values():
        await engine.delete("q2")
    assert {computation.error.code for computation in await run_everywhere(engines, "q2", add)} == {"already_stored"}
    assert (await run_everywhere(engines, "q5", show))[0].outputs == {"total": 7}


async def test_a_result_has_the_level_of_its_weakest_secret_and_no_transcript_claims_more(engines):
    await run_everywhere(engines, "weak", put, protocol="orlandi", security=20)
    result = (await run_everywhere(engines, "strong", show, protocol="orlandi"))[0]
    assert (result.outputs, result.security) == ({"total": 5}, 20)
    for computation in await run_everywhere(engines, "signed", show, protocol="orlandi", transcript=True):
        assert "a transcript would state security 40" in computation.error.detail


async def test_replaced_shares_and_deleted_results_leave_the_disk(tmp_path, monkeypatch):
    monkeypatch.setattr(write_ahead_log, "DELAY_SECONDS", 0)
    async with running_engines(tmp_path) as engines:
        engine = engines[1]
        await run_everywhere(engines, "q1", put)
        await run_everywhere(engines, "seen", show)
        (shares,) = engine.db.execute("SELECT shares FROM secrets").fetchone()
        (outputs,) = engine.db.execute("SELECT outputs FROM computations WHERE name = 'seen'").fetchone()
        assert shares in on_disk(engine.folder) and outputs in on_disk(engine.folder)

        await run_everywhere(engines, "q2", add)
        await asyncio.sleep(0.01)
        assert shares not in on_disk(engine.folder)
        await engine.delete("seen")
        assert outputs not in on_disk(engine.folder)


@pytest.mark.parametrize("step", ["write", "confirm"])
async def test_a_store_that_meets_a_full_disk_loses_no_party_its_opened_outputs(engines, monkeypatch, step):
    @tm.program
    def draw(p):
        p.store("total", 1)
        p.output("y", p.random())

    def full(*arguments, **options):
        raise DiskFull("the disk is full.")

    monkeypatch.setattr(engines[2].secrets, step, full)
    first, second, third = await run_everywhere(engines, "q", draw)
    assert (second.state, second.error.code, second.secrets.stored) == ("failed", "disk_full", {})
    assert first.outputs and first.outputs == second.outputs == third.outputs

    with pytest.raises(Conflict, match="after its outputs were opened"):
        submit(engines[2], "q", draw)
    assert engines[2].get("q").outputs == first.outputs
    await engines[2].delete("q")
    submit(engines[2], "q", show if step == "confirm" else draw)
    assert engines[2].is_active("q")


@pytest.mark.parametrize(("wrong", "seconds"), [(1, 360), (3, -360)])
async def test_a_wrong_clock_is_named_by_all_before_any_stock_is_reserved(tmp_path, monkeypatch, wrong, seconds):
    offset, now, reserved = contextvars.ContextVar("offset", default=0), time.time, []
    monkeypatch.setattr(time, "time", lambda: now() + offset.get())
    monkeypatch.setattr(ReservationClient, "reserve", lambda *arguments: reserved.append(arguments))
    async with running_engines(tmp_path, 4) as engines:
        for party, engine in engines.items():
            offset.set(seconds * (party == wrong))
            submit(engine, "q", tm.program(lambda p: p.output("y", p.random())), protocol="dgkn")
        errors = [(await ended(engine, "q")).error for engine in engines.values()]

    assert [(error.code, error.party) for error in errors] == [("clock_skew", wrong)] * 4
    assert all(("ahead of" if seconds > 0 else "behind") in error.detail for error in errors)
    assert not reserved


def test_a_store_of_format_3_loses_its_digests_of_inputs_and_remembers_its_updates(tmp_path):
    folder = LocalCluster.prepare(tmp_path, 2).folders[1]
    current = Version(version=3, id="0" * 64, computation="q3", shape=(), dtype={"type": "field"})
    report = SecretReport(loaded={"total": 1}, stored={"total": 2})
    fields = {"program": "add", "program_digest": "", "state": "succeeded", "created_at": datetime.now(UTC)}
    computation = Computation(name="q2", secrets=report, **fields)
    record = {"computation": computation.model_dump(mode="json"), "fingerprint": "f00d", "wish": 0}
    with contextlib.closing(Database(folder, "engine", MIGRATIONS[:3])) as db:
        sealed = db.seal(json.dumps(record).encode(), "computation", "q2")
        db.execute("INSERT INTO computations (name, active, record) VALUES ('q2', FALSE, ?)", sealed)
        SecretStore(db).write("total", current, bytes(128))
        db.execute("UPDATE secrets SET confirmed = TRUE")

    with contextlib.closing(ResultStore(folder)) as results:
        (rewritten,) = results.db.execute("SELECT record FROM computations").fetchone()
        assert b"f00d" not in results.db.unseal(rewritten, "computation", "q2")
        assert sealed not in on_disk(folder)
        assert results.find("q2").computation == computation
        assert SecretStore(results.db).stored_by("total", current, "q2") == 2


@pytest.mark.parametrize("active", [False, True])
async def test_a_damaged_old_record_fails_only_its_own_requests_and_can_be_deleted(tmp_path, active):
    folder = LocalCluster.prepare(tmp_path, 2).folders[1]
    fields = {"program": "add", "program_digest": "", "state": "succeeded", "created_at": datetime.now(UTC).isoformat()}
    with contextlib.closing(Database(folder, "engine", MIGRATIONS[:3])) as db:
        insert = "INSERT INTO computations (name, active, record) VALUES (?, ?, ?)"
        record = json.dumps({"computation": {"name": "good", **fields}, "fingerprint": "f00d"}).encode()
        db.execute(insert, "good", False, db.seal(record, "computation", "good"))
        db.execute(insert, "bad", active, damaged := db.seal(record, "computation", "elsewhere"))

    for _ in range(2):
        async with (engine := Engine(folder)).running():
            assert [computation.name for computation in engine.page(1, None)] == ["good"]
            with pytest.raises(StoreDamaged, match='"bad"'):
                engine.get("bad")
            assert engine.db.damage is None and damaged not in on_disk(folder)

    async with (engine := Engine(folder)).running():
        assert (await engine.delete("bad")).state == "damaged"
        assert not engine.is_taken("bad")
