"""A cluster that an earlier triplemint left on disk starts under this one, and all that it held can be used."""

import shutil
import signal

import pytest

import triplemint as tm
from tests.released.make import PASSPHRASE, PROTOCOLS, SECURITY
from tests.released.sets import CLUSTERS, read, unpack
from tests.system.clusters import at_every_party, eventually
from triplemint.admin.backup import restore
from triplemint.common.errors import Forbidden
from triplemint.common.party.folder import PartyFolder
from triplemint.common.party.settings import PORT_SETTINGS
from triplemint.local_cluster import WEAK_POLICY, LocalCluster, free_ports
from triplemint.online.collections.invitations import Invitation

pytestmark = pytest.mark.soak


@pytest.fixture(scope="module", params=CLUSTERS, ids=lambda path: path.name)
def fixtures(request):
    return request.param


@pytest.fixture(scope="module")
def cluster(fixtures, tmp_path_factory):
    """The cluster runs on new ports, as its original ones may be in use. The tests depend on their order here."""
    path, ports = unpack(fixtures, tmp_path_factory.mktemp("released")), iter(free_ports(16))
    for party in range(1, 5):
        PartyFolder(path / f"party{party}").reconfigure(**dict(zip(PORT_SETTINGS, ports, strict=False)))
    with LocalCluster.prepare(path, 4, **WEAK_POLICY) as cluster:
        cluster.start_all(workers=0)
        yield cluster


def run(cluster, program, name, inputs=None, **level):
    def act(client):
        return client.run(program, name=name, inputs=(inputs or {}).get(client.id), security=SECURITY, **level)

    first, *others = at_every_party(cluster, act)
    assert all(outputs == first for outputs in others)
    return first


def load(cluster, protocol, name):
    @tm.program
    def show(p):
        p.output("kept", p.load(f"kept-{protocol}", 2, tm.Fixed(8, 2)))

    return run(cluster, show, name, protocol=protocol)["kept"]


def test_it_has_its_identity_inventory_jobs_rule_token_and_result(cluster, fixtures):
    facts = read(fixtures, "facts")
    assert {folder.cluster.id.hex() for folder in cluster.folders.values()} == {facts["fingerprint"]}
    for pools in at_every_party(cluster, tm.Party.inventory):
        assert [{key: pool[key] for key in facts["inventory"][0]} for pool in pools] == facts["inventory"]
    with cluster.client(1) as client:
        assert [(rule["protocol"], rule["kind"], rule["target"]) for rule in client.refills()] == [("dgkn", "bit", 2)]
        assert client.computation("earlier")["outputs"] == {"dot": -280, "zeros": [0, 0]}
    with tm.connect(url=cluster.folders[1].settings.url("node"), token=facts["reader_token"]) as reader:
        assert {job["id"]: job["state"] for job in reader.jobs()} == facts["jobs"]
        for job in reader.jobs():
            if job["protocol"] == "orlandi":
                assert job["generator"] == ("lattice" if job["id"] in facts.get("lattice_jobs", ()) else "paillier")
        with pytest.raises(Forbidden):
            reader.order(1)


def test_a_name_that_it_had_finished_does_not_run_again(cluster, fixtures):
    program = tm.Program.from_json(read(fixtures, "program"), 4)
    assert program.digest.hex() == read(fixtures, "facts")["program_digest"]
    with cluster.client(1) as client, pytest.raises(tm.InvalidInput, match="already ran on"):
        client.run(program, name="earlier", inputs={"x": [2, 3]}, security=SECURITY, timeout=1)


@pytest.mark.parametrize("protocol", PROTOCOLS)
def test_its_program_spends_its_stock_and_its_secret_loads(cluster, fixtures, protocol):
    program, inputs = tm.Program.from_json(read(fixtures, "program"), 4), {1: {"x": [7, -1]}, 2: {"y": [6, 5]}}
    assert run(cluster, program, f"spend-{protocol}", inputs, protocol=protocol) == {"dot": 37, "zeros": [0, 0]}
    assert load(cluster, protocol, f"show-{protocol}") == [1.25, -7]


def test_its_invitation_adds_to_its_collection(cluster, fixtures):
    @tm.program
    def bids(p):
        p.output("bids", p.collection("bids", 2, tm.Int(3)).values)

    tm.Receipt.model_validate_json((fixtures / "receipt.json").read_text()).verify()
    # Nothing signs the addresses in an invitation, so they can follow the ports.
    invitation = Invitation.read((fixtures / "invitation.txt").read_text())
    members = [
        member.model_copy(update={"url": folder.settings.url("engine")})
        for member, folder in zip(invitation.charter.members, cluster.folders.values(), strict=True)
    ]
    moved = invitation.model_copy(update={"charter": invitation.charter.model_copy(update={"members": members})})
    tm.submit(moved.text(), 2, fingerprint=read(fixtures, "facts")["fingerprint"])
    at_every_party(cluster, lambda client: client.collections.close("bids"))
    assert run(cluster, bids, "bids") == {"bids": [-3, 2]}


def test_its_backup_brings_back_a_party_with_its_secrets_and_no_stock(cluster, fixtures):
    lost = cluster.folders[2]
    cluster.stop([(2, "serve"), (2, "engine")], signal.SIGKILL)
    shutil.rmtree(lost.path)
    with (fixtures / "party2.backup").open("rb") as sealed:
        restored = restore(sealed, PASSPHRASE, lost.path).folder
    restored = restored.reconfigure(**{name: getattr(lost.settings, name) for name in PORT_SETTINGS}, **WEAK_POLICY)
    restored.add_peers([folder.card for party, folder in cluster.folders.items() if party != 2])
    cluster.start_all(workers=0)
    assert load(cluster, "orlandi", "restored") == [1.25, -7]
    eventually(lambda: not any(p["available"] for pools in at_every_party(cluster, tm.Party.inventory) for p in pools))
