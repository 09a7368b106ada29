"""The command line as a user runs it, on real processes."""

import json
import shlex
import signal
from pathlib import Path

import psutil
import pytest

import triplemint as tm
from tests.system.clusters import DOT_FILE, Command, eventually
from triplemint.cli.options import Target
from triplemint.online.simulation import simulate_in_python


def start_dev(path):
    dev = Command("dev", "--parties", 2, "--dir", path)
    assert dev.process.stdout.readline().startswith("ready")
    return dev, psutil.Process(dev.process.pid).children()


def test_the_demo_shows_a_job_the_inventory_and_a_computation():
    demo = Command("demo", "--count", 8).finish()

    assert "2048-bit Paillier, 40." in demo.out
    assert "In the clear it is" in demo.out


def test_a_user_starts_a_cluster_orders_what_a_program_lacks_and_runs_it_after_a_restart(tmp_path, monkeypatch):
    first = ("--cluster", tmp_path / "cluster.json", "--party", 1)
    second = ("--dir", tmp_path / "party2")
    program = (DOT_FILE, "--param", "length=3")
    (tmp_path / "y.json").write_text("[4, 5, 6]")

    def run_both(code):
        waiting = Command("run", *program, "--name", "q3", "--input", "x=[1,2,3]", *first, "--json")
        assert waiting.process.stderr.readline() == '"dot" goes to party1 (you) and party2: one value.\n'
        assert waiting.process.stderr.readline() == '"q3": waiting for party 2\n'
        joining = Command("run", *program, "--name", "q3", "--input", f"y=@{tmp_path}/y.json", *second)
        return waiting.finish(code), joining.finish(code)

    dev, children = start_dev(tmp_path)
    try:
        assert len(children) == 6
        machine, person = run_both(1)
        assert machine.json["error"]["needed"] == {"triple": 3, "random": 6, "bit": 0}
        hint = f"jobs create --for {DOT_FILE} --param length=3 --wait --dir {second[1]}"
        assert f"hint: add --prepare, or order it first: triplemint {hint}\n" in person.err
        assert "failed: insufficient_stock" in Command("computations", "show", "q3", *second).finish().out

        ordered = Command(*shlex.split(hint), "--json").finish()
        assert [job["state"] for job in ordered.json["jobs"]] == ["succeeded"] * 2
        assert "3 triples: 100%" in ordered.err
        assert ordered.json["jobs"][0]["id"] in Command(*first, "jobs", "list").finish().out
        assert "running from" in Command("dev", "--parties", 2, "--dir", tmp_path).finish(2).err
    finally:
        dev.process.send_signal(signal.SIGINT)
        dev.finish()
    assert not any(child.is_running() for child in children)

    dev, children = start_dev(tmp_path)
    try:
        entry = json.loads((tmp_path / "cluster.json").read_text())["parties"][0]
        for key in ("url", "engine_url", "token"):
            monkeypatch.setenv(f"TRIPLEMINT_{key.upper()}", entry[key])
        Command("inventory", "--min", 3).finish()
        machine, person = run_both(0)
        assert machine.json["outputs"] == {"dot": 32}
        assert "dot = 32" in person.out
        cost = Command("cost", *program).finish().json
        assert (cost["needs"], cost["rounds"]) == (machine.json["stats"]["used"], machine.json["stats"]["rounds"])
        assert Command("computations", "show", "q3", "--json").finish().json == machine.json
        assert "below 3" in Command("inventory", "--min", 3).finish(1).err
    finally:
        dev.process.kill()
        dev.process.wait()
    eventually(lambda: all(not child.is_running() or child.status() == psutil.STATUS_ZOMBIE for child in children))
    assert Command("inventory", "--json").finish(1).json["error"]["code"] == "unavailable"


def test_cost_and_compile_need_no_cluster(tmp_path):
    cost = Command("cost", DOT_FILE).finish().json
    assert (cost["needs"], cost["rounds"]) == ({"triple": 100, "random": 200, "bit": 0}, 4)
    noisy = tmp_path / "noisy.py"
    noisy.write_text(f"print('hello')\n{DOT_FILE.read_text()}\nother = tm.program(lambda p: None)")

    assert Command("compile", f"{noisy}:dot").finish().json == Command("compile", DOT_FILE).finish().json
    assert f"write {noisy}:dot or {noisy}:other" in Command("compile", noisy).finish(2).err


@pytest.mark.parametrize(
    ("source", "arguments", "complaint"),
    [
        (None, ["cost", "FILE"], "there is no file"),
        ("def f(:", ["cost", "FILE"], "line 1"),
        ("x = 1\n1 / 0", ["cost", "FILE"], "line 2: ZeroDivisionError"),
        ("x = 1", ["cost", "FILE"], "@tm.program"),
        (None, ["inventory"], "no party was named"),
        ("[]", ["inventory", "--cluster", "FILE", "--party", 1], "is not a cluster file"),
        (None, ["serve", "--dir", "FILE"], "is not a party's folder"),
        (None, ["jobs", "create"], "--count N"),
    ],
)
def test_a_users_mistake_exits_with_2_and_says_what_to_do(tmp_path, source, arguments, complaint):
    file = tmp_path / "program.py"
    if source is not None:
        file.write_text(source)

    command = Command(*(file if word == "FILE" else word for word in arguments)).finish(2)

    assert complaint in command.err
    assert "\nhint: " in command.err


@pytest.mark.parametrize(
    ("hint", "completed"),
    [
        ("triplemint jobs create --count 5", "triplemint jobs create --count 5 --dir 'my party'"),
        ("see `triplemint secrets list`, and retry.", "see `triplemint secrets list --dir 'my party'`, and retry."),
        ("run triplemint computations show q3.", "run triplemint computations show q3 --dir 'my party'."),
        ("write triplemint inventory discard --dir FOLDER", "write triplemint inventory discard --dir FOLDER"),
        ("party 2's operator runs `triplemint resume`.", "party 2's operator runs `triplemint resume`."),
    ],
)
def test_a_hint_gets_the_options_that_name_the_users_own_party(hint, completed):
    assert Target(folder=Path("my party")).complete_hint(hint) == completed
    assert Target().complete_hint(hint) == hint


def test_every_name_that_the_package_offers_is_there():
    assert all(getattr(tm, name) is not None for name in dir(tm))
    assert tm.simulate is simulate_in_python
    assert not hasattr(tm, "simulat")


@pytest.mark.soak
def test_the_benchmark_reports_ratios_to_a_yardstick():
    figures = Command("bench", "--parties", 2, "--count", 30, "--json").finish().json

    assert figures["triples"]["sent_bytes"] > 1024
    for suite in ("triples", "online"):
        expected = figures[suite]["cpu_ms"] / figures["yardstick_ms"]
        assert figures[suite]["cpu_yardsticks"] == pytest.approx(expected, rel=0.01)
        assert expected > 0
