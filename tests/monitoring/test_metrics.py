"""Metrics, alert rules and logs, from real processes."""

import contextlib
import json
import re
import subprocess
from datetime import UTC, datetime
from pathlib import Path

import httpx
import pytest
from prometheus_client.parser import text_string_to_metric_families

from tests import ROOT
from tests.api.nodes import Nodes
from tests.monitoring.conftest import require, tomorrow
from tests.system.clusters import assert_dot_is_right, at_every_party, eventually, http, make, run_dot
from triplemint.common.errors import CheckFailed
from triplemint.local_cluster import LocalCluster
from triplemint.online.engine.metrics import EngineCounters
from triplemint.online.engine.result_store import Computation

RULES = ROOT / "monitoring/alerts.yml"
SERVICES = ("node", "engine")


def scrape(cluster, service="node", party=1):
    with http(cluster, party, service) as client:
        return client.get("/metrics").raise_for_status().text


def samples(text):
    return [sample for family in text_string_to_metric_families(text) for sample in family.samples]


def value(text, name, **labels):
    (found,) = [s.value for s in samples(text) if (s.name, s.labels) == (f"triplemint_{name}", labels)]
    return found


@pytest.fixture(scope="module")
def worked(cluster):
    """A job and a computation have run."""
    job = make(cluster, 10, kind="random", label="private-label")[0]
    computations = run_dot(cluster, "private-name", 5)
    assert_dot_is_right(computations, 5)
    return job, computations[0]


@pytest.mark.parametrize("service", SERVICES)
def test_metrics_need_a_token(cluster, service):
    assert httpx.get(f"{cluster.folders[1].settings.url(service)}/metrics", trust_env=False).status_code == 401


def test_the_nodes_metrics_agree_with_its_inventory_jobs_and_peer(cluster, worked, node):
    node.post("/v1/jobs", json={"count": 5, "start_at": tomorrow()}).raise_for_status()
    text, jobs = scrape(cluster), node.get("/v1/jobs").json()["jobs"]

    for pool in node.get("/v1/inventory").json()["pools"]:
        labels = {name: str(pool[name]) for name in ("protocol", "kind", "security")}
        assert value(text, "stock_available_items", **labels) == pool["available"]
    # Dealt stock has jobs too, which ended before this process began.
    assert value(text, "jobs_ended_total", state="succeeded") == sum(
        job["state"] == "succeeded" and job["bytes_sent"] > 0 for job in jobs
    )
    assert (value(text, "workers"), value(text, "peer_workers", peer="2")) == (1, 1)
    assert [value(text, "jobs", state=state) for state in ("scheduled", "queued", "running")] == [1, 0, 0]
    assert value(text, "batch_duration_seconds_count", protocol="orlandi", kind="random") >= 1
    assert value(text, "batches_total", outcome="stored") >= 1
    assert (value(text, "peer_up", peer="2"), value(text, "halted"), value(text, "failed_checks_total")) == (1, 0, 0)
    sent = value(text, "peer_sent_bytes_total", peer="2")
    # A worker sends its closing frames after it has reported its byte count.
    assert sent == pytest.approx(sum(job["bytes_sent"] for job in jobs), rel=0.05) != 0
    assert 0 < value(scrape(cluster, party=2), "peer_received_bytes_total", peer="1") <= sent


def test_the_engines_metrics_agree_with_the_computation(cluster, worked):
    text, stats = scrape(cluster, "engine"), worked[1]["stats"]

    assert value(text, "computations_ended_total", protocol="orlandi", state="succeeded") == 1
    assert value(text, "computation_sent_bytes_total", protocol="orlandi") == stats["bytes_sent"]
    assert value(text, "computation_used_items_total", protocol="orlandi", kind="triple") == 5
    assert value(text, "computation_duration_seconds_sum", protocol="orlandi") == stats["seconds"]


def test_a_halt_an_incident_and_a_peer_that_is_down_are_exported(troubled):
    text = scrape(troubled)

    assert (value(text, "halted"), value(text, "incidents_total"), value(text, "peer_up", peer="2")) == (1, 1, 0)


def test_a_failed_check_is_counted_where_it_failed_and_where_it_is_reported(tmp_path):
    with contextlib.closing(Nodes(LocalCluster.prepare(tmp_path, 2).folders.values())) as nodes:
        nodes[2].jobs.end(nodes.order(count=10).id, CheckFailed("a share is wrong.").info())
        nodes.settle()
        counts = [node.context.counters.registry.get_sample_value("triplemint_failed_checks_total") for node in nodes]
    assert counts == [1, 1]


@pytest.mark.parametrize(
    "end", [{"state": "failed", "error": CheckFailed("no.").info()}, {"state": "succeeded", "cheaters": [2]}]
)
def test_cheating_in_a_computation_counts_as_a_failed_check_even_if_it_was_outlasted(end):
    counters = EngineCounters([2])
    counters.ended(Computation(name="a", program="p", program_digest="", created_at=datetime.now(UTC), **end))

    assert counters.registry.get_sample_value("triplemint_failed_checks_total") == 1


def test_a_session_is_counted_and_logged_by_its_name(cluster):
    def play(party):
        with party.session("private-session", protocol="paillier"):
            pass

    at_every_party(cluster, play)

    eventually(lambda: '"session": "private-session"' in cluster.log(1, "engine").read_text())
    assert value(scrape(cluster, "engine"), "sessions_ended_total", protocol="paillier", state="succeeded") == 1


def test_cheating_in_a_session_counts_as_a_failed_check():
    counters = EngineCounters([2])
    counters.session_ended("orlandi", CheckFailed("no."))

    assert counters.registry.get_sample_value("triplemint_failed_checks_total") == 1


def test_no_users_text_reaches_a_metric(cluster, troubled, worked):
    text = scrape(cluster) + scrape(cluster, "engine") + scrape(troubled)

    assert not any(word in text for word in ("private", "party1", "party2", "img", worked[0]["id"]))


def test_every_metric_that_the_rules_or_the_manual_name_is_exported(cluster, worked, node):
    node.put("/v1/refills/orlandi/triple", json={"low": 1, "target": 2}).raise_for_status()
    exported = [sample for service in SERVICES for sample in samples(scrape(cluster, service))]
    names = {re.sub("_(bucket|sum|count)$", "", s.name) for s in exported if s.name.startswith("triplemint_")}

    assert set(re.findall(r"triplemint_\w+", (ROOT / "docs/operations/monitoring.md").read_text())) == names
    selectors = re.findall(r'(triplemint_\w+)(?:\{(\w+)=~?"([^"]*)"\})?', RULES.read_text())
    assert len(selectors) >= 10
    for name, label, choices in selectors:
        for choice in choices.split("|"):
            assert any(s.name == name and s.labels.get(label, "") == choice for s in exported), (name, choice)
    # The rule for low stock compares these two, which works only if their labels are the same.
    pool = {"protocol": "orlandi", "kind": "triple", "security": "40"}
    assert value(scrape(cluster), "refill_available_items", **pool) > value(scrape(cluster), "refill_low_items", **pool)


def test_promtool_accepts_the_metrics_and_the_rules_and_each_alert_fires_when_it_should(cluster, worked):
    def promtool(*arguments, **options):
        result = subprocess.run([require("promtool"), *arguments], capture_output=True, text=True, **options)
        assert result.returncode == 0, result.stdout + result.stderr

    cases = Path(__file__).with_name("alert_cases.yml")
    promtool("check", "rules", RULES)
    promtool("test", "rules", cases)
    for service in SERVICES:
        promtool("check", "metrics", input=scrape(cluster, service))
    assert set(re.findall(r"alertname: (\w+)", cases.read_text())) == set(
        re.findall(r"alert: (\w+)", RULES.read_text())
    )


def test_every_process_logs_json_lines_that_carry_the_job_or_the_computation(cluster, worked):
    def carried(role, field):
        return [json.loads(line).get(field) for line in cluster.log(1, role).read_text().splitlines()]

    eventually(lambda: worked[0]["id"] in carried("serve", "job"))
    eventually(lambda: worked[0]["id"] in carried("worker1", "job"))
    eventually(lambda: "private-name" in carried("engine", "computation"))
