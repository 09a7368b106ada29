"""`inventory --watch`."""

import io
import json
import os
import pty
import signal

import pytest
from rich.console import Console

from tests.monitoring.conftest import HTML, start_node, troubled_node
from tests.system.clusters import Command, take_all
from triplemint.cli.watch import render_dashboard, sparkline
from triplemint.local_cluster import spawn


def test_in_a_terminal_it_shows_stock_and_parties_and_gives_the_screen_back(cluster, monkeypatch):
    monkeypatch.setenv("TERM", "xterm")
    ours, theirs = pty.openpty()
    process = spawn("inventory", "--watch", "--dir", str(cluster.folders[1].path), stdout=theirs, stderr=theirs)
    os.close(theirs)
    seen = b""
    while b"orlandi random" not in seen:
        seen += os.read(ours, 65_536)
    process.send_signal(signal.SIGINT)
    while b"\x1b[?1049l" not in seen:
        seen += os.read(ours, 65_536)

    assert process.wait(60) == 0
    assert b"party2" in seen
    os.close(ours)


def test_in_a_pipe_it_prints_a_document_when_the_stock_changes(cluster):
    def triples():
        pools = json.loads(command.process.stdout.readline())["pools"]
        return next(pool["available"] for pool in pools if pool["kind"] == "triple")

    command = Command("inventory", "--watch", "--json", "--dir", cluster.folders[1].path)
    before = triples()
    take_all(cluster, "watched", "triple", 3)
    while triples() != before - 3:
        pass
    command.process.send_signal(signal.SIGINT)
    command.finish()


def test_trouble_is_named_and_a_peers_text_cannot_control_the_terminal(troubled):
    console = Console(file=io.StringIO(), width=300)
    with troubled.client(1) as client:
        console.print(render_dashboard(client.overview(), None, console))
    shown = console.file.getvalue()

    assert all(words in shown for words in ("HALTED", "party2 UNREACHABLE", "No stock yet", f"dropped {HTML}"))
    assert "\x1b" not in shown


def test_a_sparkline_is_blank_before_the_first_record_and_scaled_to_the_target():
    history = [{"at": 15, "available": 70}, {"at": 35, "available": 0}]

    assert sparkline({"history": history, "available": 30, "refill": None}, 0, 50, 5) == " ██▁▄"
    assert sparkline({"history": history, "available": 0, "refill": {"target": 490}}, 0, 50, 5) == " ▂▂▁▁"


@pytest.mark.soak
def test_it_outlasts_a_restart_of_the_node(tmp_path):
    with troubled_node(tmp_path) as cluster:
        command = Command("inventory", "--watch", "--json", "--dir", cluster.folders[1].path)
        assert json.loads(command.process.stdout.readline())["status"]["halted"]
        cluster.stop([(1, "serve")])
        assert "does not answer" in command.process.stderr.readline()
        start_node(cluster)
        assert json.loads(command.process.stdout.readline())["status"]["halted"]
        command.process.send_signal(signal.SIGINT)
        command.finish()
