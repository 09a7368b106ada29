"""`run --prepare` and the choice of generator, on real processes. Rare orders of events use a scripted client."""

import signal
from concurrent.futures import ThreadPoolExecutor

import pytest

import triplemint as tm
from tests.system.clusters import DOT_FILE, Command, at_every_party, dot, dot_inputs, eventually, running, take_all
from triplemint.client.run import MAX_ATTEMPTS, Observer, Run
from triplemint.common.errors import Cancelled, Conflict, InsufficientStock, InvalidInput, Timeout
from triplemint.common.party.folder import PartyFolder
from triplemint.common.stock import StockSpec

LEVEL = StockSpec().model_dump()
NEEDS = {"triple": 3, "random": 6}
INPUTS = {1: ("--input", "x=[1,2,3]"), 2: ("--input", "y=[4,5,6]"), 3: ()}
NOT_JOINED = Timeout("party 2 did not join within 1 s.")


class Scripted:
    """A party whose computations end with `errors` in turn, and whose jobs reach the state `outcome` when polled."""

    id, parties, names = 1, 2, ("party1", "party2")

    def __init__(self, *errors, stock=False, under_way=False, outcome="succeeded"):
        self.errors, self.stock, self.outcome = list(errors), stock, outcome
        self.known = self.new_jobs() if under_way else []
        self.submissions = self.orders = 0

    def new_jobs(self):
        job = {**LEVEL, "state": "running", "produced": 0, "waiting_for": []}
        job |= dict.fromkeys(("error", "start_at", "ended_at"))
        return [
            job | {"id": k, "kind": k, "plan": {"batches": [{"repeat": 1, "outputs": n}]}} for k, n in NEEDS.items()
        ]

    def order(self, needs):
        self.orders += 1
        self.known = self.new_jobs()
        return self.known

    def inventory(self):
        return [{**LEVEL, "kind": kind, "available": count * self.stock} for kind, count in NEEDS.items()]

    def jobs(self):
        return self.known

    def job(self, id, wait=0):
        self.stock = self.outcome in ("succeeded", "running")
        error = Cancelled("party 2 cancelled it.").info().model_dump() if self.outcome == "cancelled" else None
        changes = {"state": self.outcome, "error": error, "waiting_for": [2] * (self.outcome == "waiting")}
        return next(job for job in self.known if job["id"] == id) | changes

    def computation(self, name):
        return {"state": "failed", "outputs": None}

    def send(self, key):
        self.submissions += 1

    def follow(self, name, on_progress):
        on_progress({"waiting_for": [2]})
        error = self.errors.pop(0) if self.errors else None
        self.stock &= not isinstance(error, InsufficientStock)
        return {"error": error and error.info().model_dump()}

    def run(self, *, prepare):
        program = dot.compile(2, {"length": 3})
        body = {**LEVEL, "program": program.to_json(), "inputs": {"x": [1, 2, 3]}, "timeout": 0.01}
        error = Run(self, "q", program, body, self.send, self.order if prepare else None).finish(Observer())["error"]
        return error and error["code"], self.orders, self.submissions


def test_stock_that_is_there_is_not_ordered():
    assert Scripted(stock=True).run(prepare=True) == (None, 0, 1)


def test_stock_that_is_taken_meanwhile_is_ordered_again_but_not_for_ever():
    taken = InsufficientStock("not enough.")

    assert Scripted(taken).run(prepare=True) == (None, 2, 2)
    assert Scripted(*[taken] * 99).run(prepare=True) == ("insufficient_stock", MAX_ATTEMPTS, MAX_ATTEMPTS)
    assert Scripted(taken).run(prepare=False) == ("insufficient_stock", 0, 1)


def test_a_run_does_not_wait_for_the_rest_of_a_job_that_has_made_enough():
    assert Scripted(outcome="running").run(prepare=True) == (None, 1, 1)


def test_a_job_that_fails_ends_the_run_before_anything_is_submitted():
    party = Scripted(outcome="cancelled")
    with pytest.raises(Cancelled):
        party.run(prepare=True)

    assert (party.orders, party.submissions) == (1, 0)


def test_a_timeout_is_excused_only_while_missing_stock_is_being_made():
    assert Scripted(NOT_JOINED, under_way=True).run(prepare=False) == (None, 0, 2)
    assert Scripted(NOT_JOINED, NOT_JOINED, under_way=True).run(prepare=False) == ("timeout", 0, 2)
    assert Scripted(NOT_JOINED).run(prepare=False) == ("timeout", 0, 1)
    assert Scripted(NOT_JOINED, stock=True, under_way=True).run(prepare=False) == ("timeout", 0, 1)
    assert Scripted(NOT_JOINED, under_way=True, outcome="waiting").run(prepare=False) == ("timeout", 0, 1)


def test_a_computation_that_may_have_used_its_inputs_is_never_submitted_again():
    silence = Timeout("party 2 no longer hears from party 1.", party=1, reported_by=2)

    assert Scripted(silence, under_way=True).run(prepare=False) == ("timeout", 0, 1)
    assert Scripted(silence).run(prepare=True) == ("timeout", 1, 1)


def test_init_records_the_generator_and_says_that_lattice_is_unproved(tmp_path):
    options = ("init", "--dir", tmp_path, "--name", "acme", "--host", "127.0.0.1", "--generator")

    assert "choose paillier or lattice" in Command(*options, "prss").finish(2).err
    assert "but no proof" in Command(*options, "lattice").finish().out
    assert PartyFolder(tmp_path).settings.generator == "lattice"


def test_explain_gives_the_time_under_both_generators():
    explained = Command("cost", DOT_FILE, "--explain", "--json", "--generator", "lattice").finish().json

    assert explained["stock_times"].keys() == {"paillier", "lattice"}
    assert explained["stock_time"] == explained["stock_times"]["lattice"]
    assert explained["stock_time"]["candidates"] == explained["needs"]["triple"]


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    with running(tmp_path_factory.mktemp("prepare"), 3, generator="lattice") as cluster:
        yield cluster


@pytest.fixture
def client(cluster):
    with cluster.client(1) as client:
        yield client


def start(cluster, party, name, *options):
    where = ("--dir", cluster.folders[party].path)
    return Command("run", DOT_FILE, "--param", "length=3", "--name", name, *INPUTS[party], *where, *options)


def run_dot(client, name, **options):
    return client.run(dot, name=name, inputs=dot_inputs(client.id, 3), params={"length": 3}, **options)


@pytest.mark.soak
def test_stock_is_made_once_when_all_parties_prepare_and_a_taken_name_orders_none(cluster, client):
    before = len(client.jobs())
    runs = [start(cluster, party, "all", "--prepare", "--json") for party in cluster.folders]

    assert [run.finish().json["outputs"] for run in runs] == [{"dot": 32}] * 3
    assert {(job["count"], job["generator"], job["label"]) for job in client.jobs(2)} == {
        (count, "lattice", "for all") for count in NEEDS.values()
    }
    with pytest.raises(Conflict, match="already ran"):
        run_dot(client, "all", prepare=True)
    assert len(client.jobs()) == before + 2


@pytest.mark.soak
def test_nothing_is_ordered_for_a_bad_submission_or_for_bgw(cluster, client):
    before = client.jobs()
    with pytest.raises(InvalidInput):
        client.run(dot, name="bad", inputs={"x": [1, 2]}, params={"length": 3}, prepare=True)
    with pytest.raises(InvalidInput, match="timeout"):
        run_dot(client, "bad", prepare=True, timeout=-1)

    assert at_every_party(cluster, lambda each: run_dot(each, "bgw", prepare=True, protocol="bgw")) == [{"dot": -9}] * 3
    assert client.jobs() == before


@pytest.mark.soak
def test_a_party_that_times_out_while_the_stock_is_made_submits_again(cluster, client):
    class LateOthers(Observer):
        others = None

        def progressed(self, computation):
            if self.others is None:
                client.prepare(dot, params={"length": 3}).wait()
                eventually(lambda: client.computation("late")["state"] == "failed")
                self.others = pool.submit(at_every_party, cluster, lambda each: run_dot(each, "late"), [2, 3])

    with ThreadPoolExecutor() as pool:
        run = client.build_run(dot, name="late", inputs=dot_inputs(1, 3), params={"length": 3}, timeout=6)
        assert run.finish(observer := LateOthers())["outputs"] == {"dot": -9}
        assert observer.others.result() == [{"dot": -9}] * 2


@pytest.mark.soak
def test_a_detached_party_replaces_stock_that_was_taken_after_another_submitted(cluster, client):
    first = start(cluster, 1, "taken", "--prepare")
    eventually(lambda: any(computation["name"] == "taken" for computation in client.computations()))
    take_all(cluster, "other", "triple", 1)
    detached = start(cluster, 2, "taken", "--prepare", "--detach").finish()
    start(cluster, 3, "taken").finish()

    assert "1 triples: 100%" in detached.err
    assert "dot = 32" in first.finish().out


@pytest.mark.soak
def test_an_interrupted_wait_submits_nothing_and_a_cancelled_job_fails_the_run(cluster, client):
    cluster.stop(cluster.workers())
    runs = [start(cluster, party, "stopped", "--prepare", "--json") for party in (1, 2)]
    for run in runs:
        assert " goes to " in run.process.stderr.readline()
        assert run.process.stderr.readline() == '"stopped": waiting for its stock\n'
    runs[0].process.send_signal(signal.SIGINT)
    assert '"stopped" is not submitted' in runs[0].finish(130).err
    for job in client.jobs(2):
        assert not job["ended_at"]
        client.cancel(job["id"])

    assert runs[1].finish(1).json["error"]["code"] == "cancelled"
    assert not any(c["name"] == "stopped" for found in at_every_party(cluster, tm.Party.computations) for c in found)
    cluster.start_all(1)


@pytest.mark.soak
def test_jobs_show_their_generator_and_the_inventory_explains_withheld_stock(cluster, client):
    where = ("--dir", cluster.folders[1].path)
    client.order(5, kind="bit").wait()
    ordered = Command("jobs", "create", "--for", DOT_FILE, "--generator", "paillier", *where).finish()
    assert ordered.out.count("paillier") == 2

    cluster.stop([(3, "serve")])
    cluster.folders[3].reconfigure(generator="paillier")
    cluster.start_all(1)

    assert "5 items are withheld" in (shown := Command("inventory", *where).finish().out)
    assert "party 3 has not chosen it" in shown
    assert "Discarded 5 items" in Command("inventory", "discard", "--kind", "bit", "--yes", *where).finish().out
