"""Engines in one process, with real stores and links. They use bgw, which needs no nodes."""

import asyncio
import contextlib
import gc
import io
import json
import shutil
import weakref

import httpx
import pytest

import triplemint as tm
from tests.online.engine.engines import body, submit
from triplemint.admin.backup import back_up, restore
from triplemint.common.errors import (
    Busy,
    Cancelled,
    CheckFailed,
    Conflict,
    InvalidInput,
    NotFound,
    PeerUnreachable,
    Timeout,
)
from triplemint.local_cluster import LocalCluster
from triplemint.online.engine import admission
from triplemint.online.engine.computations import Engine
from triplemint.online.proposals import execution, reviewer, service
from triplemint.online.proposals.execution import MAX_PROPOSAL_ATTEMPTS, Execution
from triplemint.online.proposals.review import ReviewRequest
from triplemint.online.proposals.routes import describe
from triplemint.online.proposals.service import Proposals

INPUTS = {1: {"x": [1, 2, 3]}, 2: {"y": [4, 5, 6]}, 3: {}}


@tm.program
def dot(p):
    p.output("dot", (p.input("x", party=1, shape=3) * p.input("y", party=2, shape=3)).sum())


@tm.program
def leaky(p):
    x, y = p.input("x", party=1, shape=3), p.input("y", party=2, shape=3)
    p.output("mine", x[0], to=3)
    p.output("debug", y[1], to=1)


class Parties:
    def __init__(self, path):
        self.folders = LocalCluster.prepare(path, 3).folders
        self.up, self._stacks = {}, {}

    async def __aenter__(self):
        await self.start(*self.folders)
        return self

    async def __aexit__(self, *exception):
        await self.stop(*self.up)

    async def start(self, *parties):
        for party in parties:
            stack = self._stacks[party] = contextlib.AsyncExitStack()
            await stack.enter_async_context((engine := Engine(self.folders[party])).running())
            self.up[party] = await stack.enter_async_context(Proposals.running(engine))

    async def stop(self, *parties):
        for party in parties:
            del self.up[party]
        await asyncio.gather(*(self._stacks.pop(party).aclose() for party in parties))

    async def propose(self, function=dot, **fields):
        entry = await self.up[1].propose("q3", body(function, inputs=INPUTS[1], **fields))
        await self.until(lambda party: entry.id in party.ledger.store.entries)
        return entry

    async def approve(self, *parties, **fields):
        for party in parties:
            await self.up[party].approve("q3", json.dumps({"inputs": INPUTS[party]} | fields).encode())

    async def until(self, condition):
        async with asyncio.timeout(60):
            while not all(map(condition, self.up.values())):  # noqa: ASYNC110
                await asyncio.sleep(0.02)

    async def ended(self):
        """Return the state and each party's computation, once the proposal has ended and all inputs are erased."""
        await self.until(lambda party: not party.find("q3").is_open and not party.executions)
        assert not any("consent" in party.find("q3").parts for party in self.up.values())
        (state,) = {party.ledger.state(party.find("q3")) for party in self.up.values()}
        computations = {}
        for number, party in self.up.items():
            with contextlib.suppress(NotFound):
                computations[number] = party.engine.get("q3")
        return state, computations

    async def assert_succeeds(self):
        state, computations = await self.ended()
        assert (state, [found.outputs for found in computations.values()]) == ("approved", [{"dot": 32}] * 3)


@pytest.fixture
def parties(tmp_path, monkeypatch):
    async def review_here(program, spec, names):
        return reviewer.review(ReviewRequest(spec=spec, names=names, seconds=0, memory=0), program)

    monkeypatch.setattr(service, "review_program", review_here)
    monkeypatch.setattr("triplemint.online.proposals.execution._LONGEST_PAUSE", 0.05)
    return Parties(tmp_path / "cluster")


def interfere(monkeypatch, event, party, action):
    """Call `action` at one party after an event of each attempt. Return a list that counts the calls."""
    calls, original = [], getattr(Execution, event)

    def interfering(execution, *arguments):
        original(execution, *arguments)
        if execution._engine.folder.party == party:
            calls.append(event)
            action(len(calls))

    monkeypatch.setattr(Execution, event, interfering)
    return calls


async def test_it_runs_once_the_last_engine_is_back_though_the_approvers_never_met(parties):
    async with parties:
        await parties.stop(3)
        await parties.propose()
        await parties.approve(2)
        await parties.stop(1)
        await parties.start(3)
        await parties.until(lambda party: party.all())
        await parties.approve(3)
        assert parties.up[3].engine.get("q3").state == "waiting"
        await parties.stop(2, 3)
        await parties.start(1, 2, 3)
        await parties.assert_succeeds()
        with pytest.raises(Conflict, match="already has a computation"):
            await parties.propose()


@pytest.mark.parametrize("state", ["rejected", "withdrawn", "expired"])
async def test_the_sealed_inputs_leave_the_disk_when_a_proposal_ends(parties, state, monkeypatch):
    def on_disk():
        return b"".join(path.read_bytes() for path in parties.folders[2].path.glob("proposals.*"))

    async with parties:
        await parties.propose()
        await parties.approve(2, inputs={"y": [4, 5, 987654321]})
        (sealed,) = parties.up[2].ledger.store.db.execute("SELECT content FROM parts WHERE part = 'consent'").fetchone()
        assert sealed in on_disk() and b"987654321" not in on_disk()
        if state == "expired":
            monkeypatch.setattr("triplemint.online.proposals.ledger.seconds_left", lambda terms: 0)
        else:
            await parties.up[3 if state == "rejected" else 1].veto("q3", state.removesuffix("ed").removesuffix("n"))
        assert await parties.ended() == (state, {})
        assert sealed[-32:] not in on_disk()
        with pytest.raises(Conflict, match=state):
            await parties.approve(3)


@pytest.mark.parametrize("how", ["proposal", "computation"])
async def test_an_approver_can_withdraw_while_an_engine_is_away(parties, how):
    async with parties:
        await parties.propose()
        await parties.approve(2)
        await parties.stop(1)
        await parties.approve(3)
        await parties.until(lambda party: party.executions)
        second = parties.up[2]
        await (second.veto("q3", "withdraw") if how == "proposal" else second.engine.withdraw("q3", None))
        await parties.start(1)
        state, computations = await parties.ended()
        assert (state, {found.state for found in computations.values()}) == ("withdrawn", {"cancelled"})


async def test_a_restart_before_the_outputs_are_opened_leads_to_another_attempt(parties, monkeypatch):
    def stall_once(call):
        if call == 1:
            raise PeerUnreachable("the link is down.")

    calls = interfere(monkeypatch, "starting", 2, stall_once)
    async with parties:
        await parties.propose()
        await parties.approve(2, 3)
        await parties.until(lambda party: calls)
        await parties.stop(2)
        await parties.start(2)
        await parties.assert_succeeds()


@pytest.mark.guards("A proposal never runs again once outputs may be open", "Execution.opening", "call erase")
async def test_a_run_that_breaks_as_outputs_are_opened_is_not_repeated(parties, monkeypatch):
    def lose_the_links(execution):
        opening(execution)
        raise PeerUnreachable("the link is down.")

    calls, opening = interfere(monkeypatch, "starting", 1, lambda call: None), Execution.opening
    monkeypatch.setattr(Execution, "opening", lose_the_links)
    async with parties:
        await parties.propose()
        await parties.approve(2, 3)
        await parties.ended()
        assert len(calls) == 1


@pytest.mark.parametrize(("error", "attempts"), [(CheckFailed, 1), (PeerUnreachable, MAX_PROPOSAL_ATTEMPTS)])
async def test_attempts_are_limited_and_a_failed_check_allows_no_other(parties, monkeypatch, error, attempts):
    def fail(call):
        raise error("something is wrong.")

    calls = interfere(monkeypatch, "starting", 2, fail)
    async with parties:
        await parties.propose()
        await parties.approve(2, 3)
        state, computations = await parties.ended()
        assert (state, len(calls)) == ("approved", attempts)
        assert [found.state for found in computations.values()] == ["failed"] * 3


@pytest.mark.guards(
    "Exposing a party's rows takes its explicit consent", "Proposals.approve", "call require_raw_allowed"
)
async def test_each_party_must_name_the_outputs_that_expose_its_own_values(parties):
    async with parties:
        with pytest.raises(InvalidInput, match='"mine" would expose'):
            await parties.propose(leaky)
        await parties.propose(leaky, allow_raw=["mine"])
        for allowed in ([], ["mine"]):
            with pytest.raises(InvalidInput, match='"debug" would expose'):
                await parties.approve(2, allow_raw=allowed)
        with pytest.raises(InvalidInput, match='"y"'):
            await parties.approve(2, allow_raw=["debug"], inputs={"y": [1, 2]})
        assert describe(parties.up[2], parties.up[2].find("q3")).approved_by == ["party1"]
        await parties.approve(2, allow_raw=["debug"])
        await parties.approve(3)
        assert (await parties.ended())[1][1].outputs == {"debug": 5}


async def test_every_party_must_allow_an_output_that_exposes_a_stored_secret(parties):
    @tm.program
    def keep(p):
        p.store("kept", p.input("x", party=1, shape=3))

    @tm.program
    def reveal(p):
        p.output("shown", p.load("kept", 3), to=3)

    async with parties:
        for number, party in parties.up.items():
            submit(party.engine, "keep", keep, inputs=INPUTS[1] if number == 1 else {})
        await parties.until(lambda party: party.engine.get("keep").state == "succeeded")
        with pytest.raises(InvalidInput, match='"shown" would expose'):
            await parties.up[1].propose("q3", body(reveal))
        await parties.up[1].propose("q3", body(reveal, allow_raw=["shown"]))
        await parties.until(lambda party: party.all())
        for number in (2, 3):
            with pytest.raises(InvalidInput, match='"shown" would expose'):
                await parties.approve(number, inputs={})
            await parties.approve(number, inputs={}, allow_raw=["shown"])
        assert (await parties.ended())[1][3].outputs == {"shown": [1, 2, 3]}


@pytest.mark.guards("An approval is for the proposal that was read", "Proposals.approve", "call require_digest")
async def test_a_proposal_that_was_replaced_after_it_was_read_is_not_approved(parties):
    async with parties:
        read = await parties.propose(security=60)
        await parties.approve(2)
        await parties.up[1].veto("q3", "withdraw")
        replacement = await parties.propose()
        for fields in ({"digest": read.id.hex()}, {}):
            with pytest.raises(Conflict, match="another"):
                await parties.approve(3, **fields)
        await parties.approve(3, digest=replacement.id.hex())
        assert describe(parties.up[3], parties.up[3].find("q3")).approved_by == ["party1", "party3"]


async def test_a_name_that_has_run_before_shows_the_fate_of_its_new_proposal(parties):
    async with parties:
        old = await parties.propose()
        await parties.approve(2, 3)
        await parties.assert_succeeds()
        for party in parties.up.values():
            await party.engine.delete("q3")
        new = await parties.propose()
        await parties.up[3].veto("q3", "reject")
        assert await parties.ended() == ("rejected", {})
        assert parties.up[1].all() == [new]
        assert parties.up[1].find("q3", old.id.hex()) is old
        with pytest.raises(NotFound, match="with that digest"):
            parties.up[1].find("q3", "0" * 64)


@pytest.fixture
def loaded(monkeypatch):
    """Weak references to the programs and inputs that party 1 has loaded for a run."""
    references, load = [], Proposals._load

    async def recording(proposals, entry):
        submission = await load(proposals, entry)
        if proposals.engine.folder.party == 1:
            references.append(weakref.ref(submission))
        return submission

    monkeypatch.setattr(Proposals, "_load", recording)
    gc.disable()
    yield references
    gc.enable()


async def test_the_inputs_leave_memory_while_a_peer_is_not_ready(parties, loaded, monkeypatch):
    monkeypatch.setattr(execution, "_HOLD_SECONDS", 0.01)
    async with parties:
        parties.up[3]._loading = stalled = asyncio.Semaphore(0)
        entry = await parties.propose()
        await parties.approve(2, 3)
        await parties.until(lambda _: entry.record.deciders("ready") == [1, 2] and not loaded[0]())
        assert (len(loaded), parties.up[1].engine.held) == (1, {})
        stalled.release()
        await parties.assert_succeeds()


async def test_proposals_and_submissions_share_the_limit_on_what_is_held(parties, loaded, monkeypatch):
    monkeypatch.setattr(admission, "MAX_HELD_INPUTS", 5)
    async with parties:
        first, other = parties.up[1], body(dot, inputs=INPUTS[1])
        await admission.Admission(first.engine).submit("other", other)
        parties.up[3]._loading = stalled = asyncio.Semaphore(0)
        entry = await parties.propose()
        await parties.approve(2, 3)
        await parties.until(lambda _: len(loaded) > MAX_PROPOSAL_ATTEMPTS and not any(each() for each in loaded))
        assert entry.is_open and not first.ledger.has_decided(entry, "ready")
        await first.engine.delete("other")
        await parties.until(lambda _: first.ledger.has_decided(entry, "ready"))
        with pytest.raises(Busy):
            await admission.Admission(first.engine).submit("other", other)
        stalled.release()
        await parties.assert_succeeds()


async def test_a_job_that_keeps_failing_is_ordered_a_limited_number_of_times(parties):
    jobs = []

    def node(request):
        if request.url.path == "/v1/top-ups":
            job = {"id": str(len(jobs)), "label": json.loads(request.content)["label"], "ended_at": "2026-01-01"}
            jobs.append(job | {"error": Timeout("a batch took too long.").info().model_dump()})
            return httpx.Response(202, json={"jobs": jobs[-1:]})
        return httpx.Response(200, json={"peers": []} if request.url.path == "/v1/status" else jobs[-1])

    async with parties, httpx.AsyncClient(transport=httpx.MockTransport(node), base_url="http://127.0.0.1") as client:
        parties.up[1].engine.node = client
        await parties.propose(protocol="orlandi")
        await parties.approve(2, 3)
        _, computations = await parties.ended()
        assert len(jobs) == MAX_PROPOSAL_ATTEMPTS
        assert all("a batch took too long" in found.error.detail for found in computations.values())


async def test_a_client_that_has_left_does_not_approve(parties):
    async def has_left():
        return True

    async with parties:
        entry = await parties.propose()
        with pytest.raises(Cancelled):
            await parties.up[3].approve("q3", b"{}", has_left)
        assert parties.up[3].ledger.store.entries[entry.id].record.deciders("approve") == [1]


async def test_an_older_copy_of_the_store_does_not_revive_an_approval(parties):
    async with parties:
        await parties.stop(2, 3)
        await parties.propose()
        await parties.stop(1)
        older = (store := parties.folders[1].store_path("proposals")).read_bytes()
        await parties.start(1)
        await parties.up[1].veto("q3", "withdraw")
        await parties.stop(1)
        store.write_bytes(older)
        await parties.start(1)
        assert "consent" not in parties.up[1].find("q3").parts


async def test_a_name_that_this_party_approved_cannot_be_submitted(parties):
    async with parties:
        await parties.propose()
        with pytest.raises(Conflict, match="runs by itself"):
            submit(parties.up[1].engine, "q3", dot, inputs=INPUTS[1])


async def test_a_restored_party_has_no_inputs_and_its_old_approval_runs_nothing(parties):
    async with parties:
        await parties.propose()
        await parties.approve(2)
        await parties.stop(2)
        folder, passphrase = parties.folders[2], "a long passphrase"
        backup = b"".join(back_up(folder, passphrase))
        shutil.rmtree(folder.path)
        parties.folders[2] = restore(io.BytesIO(backup), passphrase, folder.path).folder
        await parties.approve(3)
        await parties.start(2)
        await parties.until(lambda party: party.all() and party.ledger.state(party.find("q3")) == "approved")
        restored = parties.up[2]
        assert restored.awaits_this_party(restored.find("q3")) and not restored.executions
        await parties.approve(2)
        await parties.assert_succeeds()
