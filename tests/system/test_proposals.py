"""From a proposal to its result, by the commands, with every party in processes of its own."""

import signal
from concurrent.futures import ThreadPoolExecutor

import httpx
import pytest

import triplemint as tm
from tests.system.clusters import DOT_FILE, Command, at_every_party, dot, dot_inputs, eventually, http, running
from triplemint.common.errors import Cancelled

pytestmark = pytest.mark.soak


def restart(cluster, workers=0):
    cluster.stop(cluster.processes, signal.SIGKILL)
    cluster.start_all(workers)


@pytest.mark.exhaustive
def test_three_parties_reach_a_result_with_every_process_killed_between_their_commands(tmp_path):
    def at(party, *words, code=0):
        return Command(*words, "--cluster", cluster.file, "--party", party).finish(code)

    with running(tmp_path, 3, workers=0) as cluster:
        note = "\x1b[2Jharmless\nDigest: 0"
        at(1, "propose", DOT_FILE, "--name", "q3", "--param", "length=3", "--input", "x=[1,2,3]", "--note", note)
        restart(cluster)

        assert "triplemint_proposals_waiting 1.0" in http(cluster, 2, "engine").get("/metrics").text
        assert '"q3" from party1 waits for your approval' in at(2, "doctor").out
        shown = at(2, "proposals", "show", "q3")
        assert "?[2Jharmless Digest: 0" in shown.out and "\x1b" not in shown.out + shown.err
        digest = cluster.client(2).proposals.show("q3")["digest"]
        assert f"--digest {digest} --input y=@FILE" in shown.err
        at(2, "proposals", "approve", "q3", "--input", "y=[4,5,6]", "--digest", "0" * 64, code=2)
        at(2, "proposals", "approve", "q3", "--input", "y=[4,5,6]", "--digest", digest)
        assert "triplemint_proposals_waiting 0.0" in http(cluster, 2, "engine").get("/metrics").text
        restart(cluster, workers=1)

        assert at(3, "proposals", "approve", "q3", "--wait", "--json").json["outputs"] == {"dot": 32}
        assert at_every_party(cluster, lambda client: client.follow("q3")["outputs"]) == [{"dot": 32}] * 3
        jobs = cluster.client(3).jobs()
        assert sorted((job["kind"], job["origin"]) for job in jobs) == sorted({(job["kind"], 1) for job in jobs})


@pytest.fixture(scope="module")
def four(tmp_path_factory):
    with running(tmp_path_factory.mktemp("four"), 4, peer_quota=50_000) as cluster:
        yield cluster


def approve_everywhere(cluster, name, length, parties):
    cluster.client(1).propose(dot, name=name, inputs=dot_inputs(1, length), params={"length": length}, protocol="dgkn")
    for party in parties:
        eventually(lambda party=party: name in [found["name"] for found in cluster.client(party).proposals.list()])
        cluster.client(party).proposals.approve(name, inputs=dot_inputs(party, length))


def test_dgkn_waits_for_an_approver_whose_engine_is_away_and_uses_its_input(four):
    approve_everywhere(four, "away", 3, [2, 3])
    four.stop([(2, "engine")], signal.SIGKILL)
    four.client(4).proposals.approve("away")
    eventually(lambda: four.client(1).proposals.show("away")["waiting"] == "the engine of party 2 cannot be reached")
    assert four.client(1).computation("away")["waiting_for"] == [2]
    four.start_all(1)
    eventually(lambda: four.client(2).proposals.show("away")["state"] == "approved")
    for computation in at_every_party(four, lambda client: client.follow("away")):
        assert (computation["outputs"], computation["zeroed_inputs"]) == ({"dot": -9}, [])


def test_every_party_learns_which_policy_refused_the_stock(four):
    approve_everywhere(four, "large", 60_000, [2, 3, 4])
    eventually(lambda: all(at_every_party(four, lambda client: client.proposals.show("large")["ended_by"])))
    for computation in at_every_party(four, lambda client: client.follow("large")):
        assert computation["error"]["code"] == "refused"
        assert "peer_quota" in computation["error"]["detail"]


def test_following_a_computation_waits_for_its_proposal_and_learns_of_a_rejection(four):
    approve_everywhere(four, "pending", 3, [2])
    with ThreadPoolExecutor() as pool:
        following = pool.submit(four.client(1).follow, "pending")
        four.client(2).proposals.withdraw("pending")
        with pytest.raises(Cancelled, match="withdrawn"):
            following.result()
    with pytest.raises(tm.TriplemintError, match="no computation called"):
        four.client(1).follow("unknown")


def test_waiting_follows_the_approved_proposal_when_its_name_is_reused(four):
    proposer, options = four.client(1), {"name": "again", "inputs": dot_inputs(1, 3), "params": {"length": 3}}
    first = proposer.propose(dot, **options, protocol="dgkn")
    proposer.proposals.withdraw("again")
    proposer.propose(dot, **options, protocol="dgkn")
    with pytest.raises(Cancelled, match="withdrawn"):
        proposer.proposals.await_start(first, lambda _: pytest.fail("it waits for the second proposal"))


def test_cancelling_a_job_ends_a_proposal_only_if_the_job_is_its_own(four):
    def ordered():
        return [job for job in client.jobs() if (job["label"] or "").startswith("for patient")]

    four.stop([key for key in four.processes if key[1].startswith("worker")], signal.SIGKILL)
    client = four.client(1)
    others = client.prepare(dot, params={"length": 500}, protocol="dgkn").jobs
    approve_everywhere(four, "patient", 500, [2, 3, 4])
    eventually(lambda: "being made" in (client.proposals.show("patient")["waiting"] or ""))
    assert not ordered()
    for job in others:
        client.cancel(job["id"])
    eventually(ordered)
    assert client.proposals.show("patient")["ended_by"] is None
    client.cancel(ordered()[0]["id"])
    assert client.follow("patient")["state"] == "cancelled"
    four.start_all(1)


def test_a_token_that_only_reads_cannot_decide(four):
    token = four.client(2).create_token("reader", ["read", "jobs"])["token"]
    url, headers = four.folders[2].settings.url("engine"), {"Authorization": f"Bearer {token}"}
    with httpx.Client(base_url=url, headers=headers, trust_env=False) as engine:
        assert engine.get("/v1/proposals").status_code == 200
        refused = [engine.post(f"/v1/proposals/x/{verb}") for verb in ("approve", "reject", "withdraw")]
        assert {response.status_code for response in (*refused, engine.put("/v1/proposals/x"))} == {403}
