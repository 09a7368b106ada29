"""Four parties' real processes, each party in a namespace, at the product's own deadlines."""

import contextlib
import itertools
import os
import signal
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

import triplemint as tm
from tests.api.nodes import deal_into
from tests.networks.namespaces import DROP, PASS, PORTS, RESET, FarCluster, Network, Partition, Resets, host, why_not
from tests.networks.silent_servers import STAGES, mute
from tests.system.clusters import at_every_party, ended_everywhere, eventually
from triplemint.client import contributor
from triplemint.common.errors import Unavailable
from triplemint.common.net.cert_pinning import PinnedCertificates
from triplemint.common.net.resumable import SUSPECT_SECONDS

pytestmark = [pytest.mark.soak, pytest.mark.timeout(900)]

NAMES = (f"run-{k}" for k in itertools.count())
WIDTH, DEPTH = 20, 25
# More than the handshakes, the agreement and the inputs take, and less than half of the chain.
MID_CHAIN = 25_000
ENGINE_URL = f"http://127.0.0.1:{PORTS[1]}"
RESUMED, LOST = "goes on with party", "has lost its link"


@tm.program
def chain(p):
    x, y = p.input("x", 1, WIDTH), p.input("y", 2, WIDTH)
    for _ in range(DEPTH):
        x = x * y
    p.output("sum", x.sum())


CHAIN_INPUTS = {1: {"x": list(range(WIDTH))}, 2: {"y": [2] * WIDTH}}
CHAIN_OUTPUTS = {"sum": sum(range(WIDTH)) << DEPTH}


@tm.program
def total(p, length):
    p.output("sum", p.input("x", 1, length).sum())


@tm.program
def bids(p, name):
    p.output("sum", p.collection(name, 2, tm.Int(4)).values.sum())


@pytest.fixture(scope="module")
def started(tmp_path_factory):
    if (lack := why_not()) and not os.environ.get("CI"):
        pytest.skip(lack)
    path = tmp_path_factory.mktemp("far")
    with Network(4) as network, FarCluster(path, network, 4) as cluster:
        deal_into(list(cluster.folders.values()), {"triple": 7000, "random": 1500})
        cluster.start_all(1)
        at_every_party(cluster, lambda client: client.prepare(chain, protocol="dgkn", times=14).wait())
        yield cluster
        logs = "".join(log.read_text() for log in path.glob("*/logs/*.log"))
    assert "Traceback" not in logs, logs


@pytest.fixture
def cluster(started, monkeypatch):
    post = contributor._PartyClients._post

    def from_inside(self, party, *arguments):
        with started.network.inside(party):
            return post(self, party, *arguments)

    monkeypatch.setattr(contributor._PartyClients, "_post", from_inside)
    started.start_all(1)
    return started


def start_chain(cluster, protocol, parties=None, **options):
    name = next(NAMES)
    at_every_party(
        cluster,
        lambda c: c.submit(chain, name=name, inputs=CHAIN_INPUTS.get(c.id), protocol=protocol, **options),
        parties,
    )
    return name


def ends_of(cluster, name, parties=None):
    return at_every_party(cluster, lambda client: client.follow(name), parties)


def assert_chain_is_right(cluster, name, parties=None):
    for computation in ends_of(cluster, name, parties):
        assert computation["outputs"] == CHAIN_OUTPUTS and not computation.get("cheaters"), computation


def order(cluster):
    """A job that every party knows of."""
    with cluster.client(2) as client:
        (job,) = client.order(2000, protocol="dgkn").jobs
    at_every_party(cluster, lambda client: eventually(lambda: job["id"] in [known["id"] for known in client.jobs()]))
    return job


def assert_succeeds(cluster, job):
    assert [ended["state"] for ended in ended_everywhere(cluster, job)] == ["succeeded"] * 4


def refill(cluster):
    pool = {"protocol": "dgkn", "kind": "bit"}
    with cluster.client(3) as client:

        def available():
            return sum(found["available"] for found in client.inventory() if pool.items() <= found.items())

        wanted = available() + 100
        client.set_refill(wanted, wanted + 1, **pool)
        eventually(lambda: time.sleep(0.5) or available() >= wanted, 200)
        client.remove_refill(**pool)


def session(cluster):
    name = next(NAMES)

    def play(client):
        with client.session(name) as s:
            x = s.input("x", 1, value=3 if client.id == 1 else None)
            return [s.open(x := x * x) for _ in range(3)]

    assert at_every_party(cluster, play) == [[9, 81, 6561]] * 4


def collection(cluster):
    name = next(NAMES)
    at_every_party(cluster, lambda client: client.collections.open(name, 2, tm.Int(4), url=ENGINE_URL))
    with cluster.client(1) as client:
        invitations = client.collections.invite(name, 2)
    for entry, value in zip(invitations, (5, -2), strict=True):
        tm.submit(entry["invitation"], value, fingerprint=cluster.folders[1].cluster.id.hex(), timeout=200)
    at_every_party(cluster, lambda client: client.collections.close(name))
    assert at_every_party(cluster, lambda c: c.run(bids, name=name, params={"name": name})) == [{"sum": 3}] * 4


@contextlib.contextmanager
def all_kinds_of_work(cluster):
    """It starts with the block, and must have succeeded, with no second try by any client, some time after it."""
    pool = ThreadPoolExecutor(8)
    try:
        work = [pool.submit(assert_succeeds, cluster, order(cluster))]
        work += [pool.submit(kind, cluster) for kind in (refill, session, collection)]
        for protocol in ("orlandi", "dgkn"):
            work.append(pool.submit(lambda p: assert_chain_is_right(cluster, start_chain(cluster, p)), protocol))
        yield
        for future in work:
            future.result()
    finally:
        pool.shutdown(wait=False)


def test_all_work_goes_through_100_ms_of_delay_on_slow_links_and_none_is_taken_for_lost(cluster):
    lost = cluster.logged("engine", LOST) + cluster.logged("serve", LOST) + cluster.logged("serve", "lost party")
    with cluster.network.under(delay=0.1), cluster.network.throttled("1mbit", 1, 2, 3, 4), all_kinds_of_work(cluster):
        pass
    assert (
        cluster.logged("engine", LOST) + cluster.logged("serve", LOST) + cluster.logged("serve", "lost party") == lost
    )


def test_all_work_goes_on_though_connections_keep_being_reset(cluster):
    resets, resumed = Resets(after=10_000), [cluster.logged(role, RESUMED) for role in ("engine", "serve")]
    with cluster.network.under(resets), all_kinds_of_work(cluster):
        pass
    assert cluster.logged("engine", RESUMED) > resumed[0] and cluster.logged("serve", RESUMED) > resumed[1]


@pytest.mark.parametrize(
    "seconds", [pytest.param(s, marks=[] if s == 40 else pytest.mark.exhaustive) for s in (4, 40, 100)]
)
def test_all_work_goes_on_after_a_partition(cluster, seconds):
    partition, resumed = Partition(DROP, {1, 2}, {3, 4}, after=MID_CHAIN), cluster.logged("engine", RESUMED)
    with cluster.network.under(partition), all_kinds_of_work(cluster):
        eventually(lambda: partition.has_lasted(seconds), 250)
        cluster.network.rule = lambda packet: PASS
    assert seconds < 30 or cluster.logged("engine", RESUMED) > resumed


@pytest.mark.parametrize(("fate", "seconds"), [(DROP, 4), (RESET, 3 * SUSPECT_SECONDS)])
def test_dgkn_gives_its_output_though_one_party_is_silent_and_two_honest_ones_lose_each_other(cluster, fate, seconds):
    partition = Partition(fate, {2}, {3}, after=MID_CHAIN)

    def rule(packet):
        return DROP if partition.began_at and 1 in packet.parties else partition(packet)

    with cluster.network.under(rule, delay=0.01):
        name = start_chain(cluster, "dgkn")
        eventually(lambda: partition.has_lasted(seconds))
        assert at_every_party(cluster, lambda client: client.computation(name)["state"], [2, 3]) == ["running"] * 2

        cluster.network.rule = lambda packet: DROP if 1 in packet.parties else PASS
        assert_chain_is_right(cluster, name, [2, 3, 4])
    assert_chain_is_right(cluster, name, [1])


@pytest.mark.parametrize("victim", [1, pytest.param(4, marks=pytest.mark.exhaustive)])
def test_a_killed_engine_is_named_without_waiting_for_the_timeout(cluster, victim):
    others = sorted(cluster.folders.keys() - {victim})
    partition = Partition(DROP, {victim}, set(others), after=MID_CHAIN)
    with cluster.network.under(partition):
        name = start_chain(cluster, "orlandi", timeout=86_400)
        eventually(lambda: partition.began_at)
        cluster.stop([(victim, "engine")], signal.SIGKILL)

    errors = [computation["error"] for computation in ends_of(cluster, name, others)]
    assert {(error["code"], error["party"]) for error in errors} == {("peer_unreachable", victim)}


@pytest.mark.exhaustive
def test_a_partition_that_does_not_heal_ends_in_an_error(cluster):
    with cluster.network.under(Partition(DROP, {4}, {1, 2, 3}, after=MID_CHAIN)):
        computations = ends_of(cluster, start_chain(cluster, "orlandi", timeout=20))
    assert {computation["error"]["code"] for computation in computations} == {"timeout"}


@pytest.mark.exhaustive
def test_a_message_that_takes_longer_than_the_timeout_on_a_slow_link_arrives(cluster):
    name, length = next(NAMES), 100_000

    def run(client):
        inputs = {"x": [1] * length} if client.id == 1 else {}
        client.submit(total, name=name, inputs=inputs, params={"length": length}, protocol="bgw", timeout=30)
        return client.follow(name)

    with cluster.network.throttled("1500kbit", 1):
        computations = at_every_party(cluster, run)
    assert [computation["outputs"] for computation in computations] == [{"sum": length}] * 4
    assert computations[1]["stats"]["seconds"] > 30


@pytest.mark.exhaustive
@pytest.mark.parametrize("stage", STAGES)
def test_work_fails_in_time_while_a_party_accepts_and_never_answers_and_resumes_once_it_does(cluster, stage):
    cluster.stop([(1, "serve"), (1, "engine")])
    context = PinnedCertificates(cluster.folders[1]).server_context()
    with contextlib.ExitStack() as stack:
        with cluster.network.inside(1):
            for port in PORTS[2:]:
                stack.enter_context(mute((host(1), port), stage, context))
        with cluster.client(2) as client:
            (ordered,) = client.order(10, protocol="dgkn").jobs
        name = start_chain(cluster, "dgkn", [2, 3, 4], timeout=15)
        for ended in (*ends_of(cluster, name, [2, 3, 4]), *ended_everywhere(cluster, ordered, [2])):
            assert (ended["state"], ended["error"]["party"]) == ("failed", 1), ended
        name = start_chain(cluster, "dgkn", [2, 3, 4])

    cluster.start_all(1)
    with cluster.client(1) as client:
        client.submit(chain, name=name, inputs=CHAIN_INPUTS[1], protocol="dgkn")
    assert_chain_is_right(cluster, name)
    assert_succeeds(cluster, order(cluster))


@pytest.mark.exhaustive
def test_a_node_that_never_answers_keeps_neither_its_worker_nor_its_engine_nor_a_client_waiting(cluster):
    node = cluster.processes[2, "serve"]
    name = start_chain(cluster, "orlandi", [1, 2, 3])
    node.send_signal(signal.SIGSTOP)
    try:
        with cluster.client(4) as client:
            client.submit(chain, name=name)
        with cluster.client(2) as client, pytest.raises(Unavailable, match=r"node at .* does not answer"):
            client.inventory()
        assert [computation["state"] for computation in ends_of(cluster, name)] == ["failed"] * 4
        assert "it is silent" in cluster.log(2, "worker1").read_text()
    finally:
        node.send_signal(signal.SIGCONT)
    cluster.wait_until_ready()
    assert_succeeds(cluster, order(cluster))
