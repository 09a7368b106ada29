"""Submitting, retrying, interrupting and fetching computations, with each party in processes of its own."""

import contextlib
import resource
import signal
import subprocess
import sys

import psutil
import pytest

import triplemint as tm
from tests.online.engine.memory_use import PROGRAMS
from tests.system.clusters import Command, at_every_party, eventually, http, running
from triplemint.cli.program_loader import load_program
from triplemint.common.errors import Unavailable
from triplemint.files import write_outputs

SOURCE = """
import triplemint as tm

@tm.program
def price(p):
    p.output("price", p.input("x", party=1, dtype=tm.Fixed(31, 16)))
"""


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    with running(tmp_path_factory.mktemp("submissions"), 3, workers=0) as cluster:
        cluster.source = cluster.path / "price.py"
        cluster.source.write_text(SOURCE)
        cluster.program = load_program(str(cluster.source), None, 3)
        yield cluster


def command(cluster, *words):
    return Command(*words, "--cluster", cluster.file, "--party", 1)


def run(cluster, name, *words):
    return command(cluster, "run", cluster.source, "--name", name, "--protocol", "bgw", "--input", "x=19.99", *words)


def others_join(cluster, name):
    return at_every_party(cluster, lambda client: client.run(cluster.program, name=name, protocol="bgw"), (2, 3))


@contextlib.contextmanager
def engine_limited(cluster, kind, limit):
    pid = cluster.processes[1, "engine"].pid
    before = resource.prlimit(pid, kind, (limit, resource.prlimit(pid, kind)[1]))
    try:
        yield
    finally:
        resource.prlimit(pid, kind, before)


def test_no_response_distinguishes_a_right_guess_of_an_input_from_a_wrong_one(cluster):
    def put(x, key):
        body = {"program": cluster.program.to_json(), "protocol": "bgw", "inputs": {"x": x}}
        answer = engine.put("/v1/computations/guess", json=body, headers={"Idempotency-Key": key} if key else {})
        return answer.status_code, answer.json().get("detail")

    def assert_nothing_is_told():
        for key, status in ((None, 409), ("another", 409), ("first", 202)):
            assert put(7, key) == put(8, key)
            assert put(7, key)[0] == status

    with http(cluster, 1, "engine") as engine:
        put(7, "first")
        assert_nothing_is_told()
        assert others_join(cluster, "guess") == [{"price": 7}] * 2
        cluster.client(1).follow("guess")
        assert_nothing_is_told()


def test_a_detached_run_is_fetched_later_and_its_name_does_not_run_again(cluster, tmp_path):
    assert "computations show later --wait" in run(cluster, "later", "--detach").finish().err
    outputs = others_join(cluster, "later")[0]
    shown = command(cluster, "computations", "show", "later", "--wait", "--output", tmp_path / "cli.csv")
    assert shown.finish().out.endswith("price = 19.99\n")
    write_outputs(tmp_path / "python.csv", outputs)
    assert outputs == {"price": 19.990005493164062}
    assert [(tmp_path / file).read_text().split() for file in ("cli.csv", "python.csv")] == [["price", "19.99"]] * 2

    again = run(cluster, "later").finish(2)
    day = cluster.client(1).computation("later")["ended_at"][:10]
    assert not again.out and f"already ran on {day}" in again.err and "computations show later" in again.err


@pytest.mark.parametrize("number", [signal.SIGINT, pytest.param(signal.SIGTERM, marks=pytest.mark.soak)])
def test_an_interrupted_run_is_withdrawn(cluster, number):
    name, client = f"cut{number}", cluster.client(1)
    waiting = run(cluster, name)
    eventually(lambda: name in [computation["name"] for computation in client.computations()])
    waiting.process.send_signal(number)
    assert "was withdrawn" in waiting.finish(128 + number).err
    assert client.computation(name)["state"] == "cancelled"


def test_a_python_script_that_is_terminated_withdraws_its_run(cluster):
    client, folder = cluster.client(1), str(cluster.folders[1].path)
    script = f"{SOURCE}\ntm.connect({folder!r}).run(price, name='script', inputs={{'x': 1}}, protocol='bgw')"
    with subprocess.Popen([sys.executable, "-c", script]) as process:
        eventually(lambda: "script" in [computation["name"] for computation in client.computations()])
        process.terminate()
    assert (process.returncode, client.computation("script")["state"]) == (128 + signal.SIGTERM, "cancelled")


def test_withdrawing_stops_what_waits_and_never_deletes_a_result(cluster):
    client = cluster.client(1)
    for name in ("waits", "done"):
        client.submit(cluster.program, name=name, inputs={"x": 3}, protocol="bgw")
    others_join(cluster, "done")
    assert client.withdraw("waits")["cancelled_before_start"]
    assert "too late" in command(cluster, "computations", "withdraw", "done").finish(1).out
    assert client.follow("done")["outputs"] == {"price": 3}


def test_python_withdraws_an_interrupted_run_and_retries_when_an_answer_is_lost(cluster, monkeypatch):
    client, lost = cluster.client(1), []
    call = client._call

    def unreliable(service, method, path, **options):
        answer = call(service, method, path, **options)
        if method == "PUT" and not lost:
            lost.append(answer)
            raise Unavailable("the answer was lost.")
        if method == "GET" and path.startswith("computations"):
            raise KeyboardInterrupt
        return answer

    monkeypatch.setattr(client, "_call", unreliable)
    with pytest.raises(KeyboardInterrupt):
        client.run(cluster.program, name="notebook", inputs={"x": 1}, protocol="bgw")
    assert cluster.client(1).computation("notebook")["state"] == "cancelled"


def test_an_output_outlasts_a_full_disk_and_is_written_once_there_is_room(cluster):
    client = cluster.client(1)
    client.submit(cluster.program, name="full", inputs={"x": 3}, protocol="bgw")
    with engine_limited(cluster, resource.RLIMIT_FSIZE, 0):
        others_join(cluster, "full")
        computation = client.follow("full")
    assert (computation["state"], computation["outputs"], computation["unsaved"]) == ("succeeded", {"price": 3}, True)
    eventually(lambda: not client.computation("full")["unsaved"])
    assert client.computation("full")["outputs"] == {"price": 3}


def test_an_engine_refuses_a_program_or_a_session_step_that_would_exhaust_its_memory(cluster):
    def huge_step(client):
        with pytest.raises(tm.TriplemintError) as refusal, client.session("huge", protocol="bgw") as session:
            x = session.random(1500)
            session.open((x.reshape(-1, 1) + x).sum())
        return refusal.value.code

    client, size = cluster.client(1), psutil.Process(cluster.processes[1, "engine"].pid).memory_info().vms
    client.submit(cluster.program, name="bystander", inputs={"x": 3}, protocol="bgw")
    with engine_limited(cluster, resource.RLIMIT_AS, size + (150 << 20)):
        with pytest.raises(tm.TriplemintError, match=r"needs about \d+ MB of memory") as refusal:
            client.submit(PROGRAMS["local"], name="huge", protocol="bgw")
        assert refusal.value.code == at_every_party(cluster, huge_step)[0] == "insufficient_memory"
        assert others_join(cluster, "bystander") == [{"price": 3}] * 2
