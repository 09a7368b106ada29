"""The dashboard in Chromium, against real nodes."""

import contextlib
import re
import resource
import signal

import httpx
import pytest
from playwright.sync_api import expect, sync_playwright

from tests.api.nodes import Nodes
from tests.monitoring.conftest import HTML, require, start_node, tomorrow, troubled_node
from tests.system.clusters import Command, eventually, http, running, take_all
from triplemint.local_cluster import LocalCluster

expect.set_options(timeout=60_000)


# For this module only: while Playwright runs, it holds the thread's event loop, which other tests need.
@pytest.fixture(scope="module")
def browser():
    chromium = require("chromium")
    with sync_playwright() as playwright:
        offline = ["--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1", "--no-proxy-server"]
        yield playwright.chromium.launch(executable_path=chromium, args=offline)


@pytest.fixture
def page(browser):
    """No script may fail, and the browser may have nothing to refuse."""
    with browser.new_context() as context:
        page, faults = context.new_page(), []
        page.set_default_timeout(60_000)
        page.on("pageerror", lambda error: faults.append(str(error)))
        page.on("console", lambda line: "Failed to load resource" in line.text or faults.append(line.text))
        yield page
    assert faults == []


def url(cluster):
    return cluster.folders[1].settings.url("node")


def sign_in(page, cluster, token=None):
    page.goto(url(cluster))
    page.get_by_label("Token").fill(token or cluster.folders[1].token)
    page.keyboard.press("Enter")
    expect(page.get_by_text("Live", exact=True)).to_be_visible()


def button(page, name):
    return page.get_by_role("button", name=name, exact=True)


def tab_to(page, target):
    for _ in range(40):
        if target.evaluate("element => element === document.activeElement"):
            return
        page.keyboard.press("Tab")
    raise AssertionError("the keyboard never reaches it")


def test_the_page_is_open_under_a_strict_policy_and_its_data_is_not(cluster):
    with httpx.Client(base_url=url(cluster), trust_env=False) as anonymous:
        policy = anonymous.get("/").headers["content-security-policy"]
        assert anonymous.get("/v1/overview").status_code == 401
        assert anonymous.get("/dashboard/routes.py").status_code == 404

    sources = {word for directive in policy.split(";") for word in directive.split()[1:]}
    assert "default-src 'none'" in policy
    assert sources == {"'none'", "'self'", "'script'"}


def test_a_token_is_checked_kept_out_of_urls_and_forgotten_on_signing_out(page, cluster, node):
    token, requested = cluster.folders[1].token, []
    page.on("request", lambda request: requested.append(request.url))
    page.goto(url(cluster))
    old = node.post("/v1/tokens", json={"name": "old", "scopes": ["read"], "expires_in": 1}).json()["token"]
    eventually(lambda: node.get("/v1/party", headers={"Authorization": f"Bearer {old}"}).status_code == 401)
    for wrong, complaint in (("żółw", "cannot be a token"), ("not-the-token", "wrong"), (old, "expired")):
        page.get_by_label("Token").fill(wrong)
        button(page, "Sign in").click()
        expect(page.locator("#sign-in .problem")).to_contain_text(complaint)

    sign_in(page, cluster)
    page.reload()
    expect(page.locator("#parties")).to_contain_text("party2")
    button(page, "Sign out").click()

    assert "party2" not in page.content()
    assert page.evaluate("sessionStorage.length + localStorage.length + document.cookie.length") == 0
    assert all(address.startswith(url(cluster)) and token not in address for address in requested)


def test_an_operator_orders_stock_by_keyboard_alone_and_sees_it_arrive(page, cluster, node):
    sign_in(page, cluster)
    tab_to(page, button(page, "Order stock"))
    page.keyboard.press("Enter")
    for text, key in (
        ("25", "Tab"),
        ("random", "Tab"),
        ("", "Tab"),
        ("41", "Tab"),
        ("", "Tab"),
        ("for Monday", "Enter"),
    ):
        page.keyboard.type(text)
        page.keyboard.press(key)

    expect(page.locator(".job", has_text="for Monday")).to_contain_text("succeeded")
    job = node.get("/v1/jobs").json()["jobs"][0]
    assert (job["count"], job["kind"], job["security"]) == (25, "random", 41)
    expect(page.locator(".job", has_text="for Monday")).to_contain_text("paillier generator")
    expect(page.locator(".pool", has_text="41-bit")).to_contain_text(f"{job['produced']} available")
    # Neither the dialog nor the refreshes since have cost the operator their place.
    expect(button(page, "Order stock")).to_be_focused()


@pytest.mark.soak
def test_a_job_for_later_is_shown_as_scheduled_and_can_be_cancelled(page, cluster, node):
    sign_in(page, cluster)
    button(page, "Order stock").click()
    for label, text in (("How many", "5000"), ("Priority", "3"), ("Start at", tomorrow()[:16])):
        page.locator("#order").get_by_label(label).fill(text)
    button(page, "Order").click()
    row = page.locator(".job", has_text="5,000 orlandi triples")
    expect(row).to_contain_text("scheduled")
    button(page, "Cancel 5,000 orlandi triples").click()
    button(page, "Cancel the job").click()

    expect(row).to_contain_text("cancelled")
    job = node.get("/v1/jobs").json()["jobs"][0]
    assert (job["state"], job["priority"]) == ("cancelled", 3)


@pytest.mark.soak
def test_withheld_stock_is_explained_and_the_order_dialog_offers_the_generators(page, tmp_path):
    with LocalCluster.prepare(tmp_path, 2, generator="lattice") as cluster:
        with contextlib.closing(Nodes(cluster.folders.values())) as nodes:
            nodes.stock("triple", 40, generator="lattice")
        cluster.folders[2] = cluster.folders[2].reconfigure(generator="paillier")
        cluster.start_all(workers=0, engines=False)
        sign_in(page, cluster)

        pool = page.get_by_role("article", name="orlandi triples")
        expect(pool).to_contain_text("40 withheld: they come from the lattice generator, and party2 has not chosen")
        expect(page.locator(".job")).to_contain_text("lattice generator")
        button(page, "Order stock").click()
        generator = page.get_by_role("combobox", name="Generator")
        expect(generator.locator("option")).to_have_text(["automatic", "paillier", "lattice"])
        expect(page.locator("#order")).to_contain_text("Automatic means paillier, because party2 has not chosen")
        page.get_by_label("How many").fill("10")
        generator.select_option("lattice")
        button(page, "Order").click()
        expect(page.locator("#order .problem")).to_contain_text("refuses this by its rule generator")
        page.locator("#order").get_by_label("Protocol").select_option("paillier")
        expect(generator).to_be_disabled()
        expect(generator).to_have_value("")


@pytest.mark.soak
def test_an_order_sent_again_after_a_lost_answer_is_placed_once(page, cluster, node):
    sign_in(page, cluster)
    page.route("**/v1/jobs", lambda route: (route.fetch(), route.abort()), times=1)
    button(page, "Order stock").click()
    page.get_by_label("How many").fill("777")
    page.get_by_label("Start at").fill(tomorrow()[:16])
    button(page, "Order").click()
    expect(page.locator("#order .problem")).to_contain_text("does not answer")
    button(page, "Order").click()

    expect(page.get_by_role("status")).to_contain_text("Ordered 777")
    assert [job["count"] for job in node.get("/v1/jobs").json()["jobs"]].count(777) == 1


def test_a_refill_is_refused_with_a_reason_then_set_drawn_and_removed(page, cluster, node):
    sign_in(page, cluster)
    pool = page.get_by_role("article", name="orlandi triples")
    pool.get_by_role("button").click()
    page.get_by_label("When below").fill("10")
    page.get_by_label("Fill up to").fill("5")
    button(page, "Save").click()
    expect(page.locator("#refill .problem")).to_have_text("Target must be at least low.")
    page.get_by_label("Fill up to").fill("200")
    button(page, "Save").click()

    expect(pool.locator("footer")).to_contain_text("low 10target 200")
    expect(pool.locator("path.mark")).to_have_count(2)
    assert [(rule["low"], rule["target"]) for rule in node.get("/v1/refills").json()["refills"]] == [(10, 200)]

    pool.get_by_role("button").click()
    button(page, "Remove refill").click()
    expect(pool).to_contain_text("No refill")
    assert node.get("/v1/refills").json()["refills"] == []


@pytest.mark.soak
def test_spending_shows_in_the_chart_and_in_how_long_the_stock_will_last(page, cluster):
    sign_in(page, cluster)
    pool = page.get_by_role("article", name="orlandi triples")
    before = int(pool.locator(".level b").inner_text())
    take_all(cluster, "spending", "triple", 20)

    expect(pool).to_contain_text(f"{before - 20} available")
    expect(pool).to_contain_text("Lasts")
    pool.get_by_role("img", name=f"between {before - 20} and 60").press("End")
    expect(pool.locator(".cursor")).to_contain_text(f"· {before - 20}")
    pool.locator(".plot").hover(position={"x": 5, "y": 5})
    expect(pool.locator(".cursor")).to_contain_text("no record")


def test_a_read_token_is_offered_no_change_and_can_make_none(page, cluster, node):
    job = node.post("/v1/jobs", json={"count": 5, "start_at": tomorrow()}).json()
    token = node.post("/v1/tokens", json={"name": "looker", "scopes": ["read"]}).json()["token"]
    sign_in(page, cluster, token)
    expect(page.get_by_text("Read-only token")).to_be_visible()
    expect(page.get_by_role("button")).to_have_text(["Sign out"])

    changes = [
        ["POST", "jobs", {"count": 5}],
        ["DELETE", f"jobs/{job['id']}", None],
        ["PUT", "refills/orlandi/triple", {"low": 1, "target": 2}],
        ["DELETE", "refills/orlandi/triple", None],
        ["POST", "resume", None],
    ]
    send = """async ([method, path, body]) =>
        (await import("/dashboard/client.js")).call(method, path, {body}).catch((problem) => problem.status)"""
    assert [page.evaluate(send, change) for change in changes] == [403] * len(changes)
    assert node.get("/v1/jobs").json()["jobs"][0]["id"] == job["id"]
    assert node.get(f"/v1/jobs/{job['id']}").json()["state"] == "queued"


@pytest.mark.soak
def test_a_token_that_stops_working_leads_back_to_signing_in_with_the_reason(page, cluster, node):
    sign_in(page, cluster, node.post("/v1/tokens", json={"name": "brief", "scopes": ["read"]}).json()["token"])
    node.delete("/v1/tokens/brief").raise_for_status()

    expect(page.locator("#sign-in .problem")).to_contain_text("You were signed out: the token")
    assert "party2" not in page.content()


def test_html_in_a_label_an_error_an_incident_or_a_partys_name_stays_text(page, troubled):
    # No card can hold such a name, so it is put into the node's answer.
    page.route(
        "**/v1/overview*",
        lambda route: route.fulfill(
            body=route.fetch().text().replace("party2", "<i id=mine>").replace("party1", "<i>")
        ),
    )
    sign_in(page, troubled)

    expect(page.locator(".job h3")).to_have_text(HTML)
    for place in (".job .note", "#halt", "#incidents"):
        expect(page.locator(place)).to_contain_text(HTML)
    expect(page.locator("#parties h3")).to_have_text(["<i>", "<i id=mine>"])
    assert page.locator("#mine, i, main img").count() == 0
    page.unroute_all(behavior="ignoreErrors")


@pytest.mark.soak
@pytest.mark.parametrize("scheme", ["light", "dark"])
def test_nothing_overflows_a_narrow_screen(page, cluster, troubled, scheme):
    page.set_viewport_size({"width": 320, "height": 640})
    page.emulate_media(color_scheme=scheme)
    sign_in(page, cluster if scheme == "light" else troubled)
    button(page, "Order stock").click()

    red = page.evaluate("Number(getComputedStyle(document.body).backgroundColor.match(/\\d+/))")
    assert (red < 128) == (scheme == "dark")
    for element in page.locator("html, dialog[open]").all():
        assert element.evaluate("element => element.scrollWidth <= element.clientWidth")


@pytest.mark.soak
def test_an_empty_store_a_peer_that_is_down_and_a_halt_each_say_what_to_do(page, troubled):
    sign_in(page, troubled)
    expect(page.locator("#pools")).to_contain_text("No stock yet")
    expect(page.locator(".party", has_text="party2")).to_contain_text("triplemint doctor")
    expect(page.locator("#summary")).to_contain_text("1 of 2")

    with http(troubled, 1) as node:
        reason = node.get("/v1/status").json()["halted"]
        button(page, "Resume…").click()
        button(page, "Go back").click()
        assert node.get("/v1/status").json()["halted"] == reason is not None


@pytest.mark.soak
def test_a_job_says_that_it_lacks_a_worker_and_then_shows_progress_rate_and_time_left(page, tmp_path):
    with running(tmp_path, 2, workers=0) as cluster, cluster.client(1) as client:
        client.order(1_000_000)
        sign_in(page, cluster)
        expect(page.locator(".job .note")).to_contain_text("a worker at parties 1 and 2")
        expect(page.locator("#summary")).to_contain_text("Held up")

        cluster.start_all(workers=1)
        expect(page.locator(".job .progress")).to_contain_text(re.compile(r"\d+% · [\d,]+/\w+ · .+ left"))
        expect(page.locator("#parties .detail")).to_have_text(["1 worker"] * 2)


@pytest.mark.soak
def test_the_page_says_when_the_node_is_down_and_recovers_by_itself_and_can_then_resume_it(page, tmp_path):
    with troubled_node(tmp_path) as cluster:
        sign_in(page, cluster)
        cluster.stop([(1, "serve")], signal.SIGKILL)
        expect(page.locator("#outage")).to_contain_text("triplemint serve")
        expect(button(page, "Order stock")).to_be_disabled()

        start_node(cluster)
        button(page, "Resume…").click()
        button(page, "Resume").click()
        expect(page.locator("#halt")).to_be_empty()
        expect(page.locator("#outage")).to_be_empty()


@pytest.mark.soak
def test_a_lack_of_disk_space_is_shown_and_the_command_that_it_names_gives_up_stock_everywhere(page, tmp_path):
    with running(tmp_path, 2, workers=0, stock={"random": 5, "bit": 3}) as cluster:
        cluster.client(2).order(50_000, protocol="paillier")
        # A limit on the size of files stands in for a small disk.
        resource.prlimit(cluster.processes[1, "serve"].pid, resource.RLIMIT_FSIZE, (4_000_000, resource.RLIM_INFINITY))
        sign_in(page, cluster)
        expect(page.locator("#disk")).to_contain_text(re.compile("Jobs are paused.*triplemint inventory discard"))
        expect(page.get_by_text("Waiting for disk space at party 1")).to_be_visible()

        discard = ("inventory", "discard", "--kind", "bit", "--dir", cluster.folders[1].path, "--json")
        assert "--yes" in Command(*discard).finish(2).json["error"]["hint"]
        assert Command(*discard, "--yes").finish().json["discarded"] == 3
        assert {pool["kind"]: pool["available"] for pool in cluster.client(2).inventory()} == {"random": 5, "bit": 0}
