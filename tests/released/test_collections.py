"""Collections that an earlier triplemint closed, or left open, can be used under this one."""

import pytest

import triplemint as tm
from tests.released.make import SECURITY
from tests.released.sets import COLLECTIONS, unpack
from tests.system.clusters import at_every_party
from triplemint.common.algebra.field import scalar
from triplemint.common.algebra.group import Points
from triplemint.common.party.folder import PartyFolder
from triplemint.common.party.settings import PORT_SETTINGS
from triplemint.local_cluster import WEAK_POLICY, LocalCluster, free_ports
from triplemint.online.audit.transcript import Transcript
from triplemint.online.collections.invitations import Invitation

pytestmark = pytest.mark.soak


@pytest.fixture(scope="module", params=COLLECTIONS, ids=lambda path: path.name)
def cluster(request, tmp_path_factory):
    path, ports = unpack(request.param, tmp_path_factory.mktemp("released")), iter(free_ports(16))
    for party in range(1, 5):
        PartyFolder(path / f"party{party}").reconfigure(**dict(zip(PORT_SETTINGS, ports, strict=False)))
    with LocalCluster.prepare(path, 4, **WEAK_POLICY) as cluster:
        cluster.start_all(workers=0)
        yield cluster


def read(cluster, name, **options):
    @tm.program
    def reveal(p):
        rows = p.collection(name, 2, tm.Int(3))
        p.output("values", rows.values)
        p.output("valid", rows.valid)

    first, *others = at_every_party(cluster, lambda client: client.run(reveal, name=name, security=SECURITY, **options))
    assert all(outputs == first for outputs in others)
    return first


def test_a_transcript_does_not_show_which_rows_of_its_closed_collection_were_filled(cluster, tmp_path):
    outputs = read(cluster, "closed", transcript=(file := tmp_path / "transcript"))
    assert outputs == {"values": [-3, 0], "valid": [1, 0]}
    assert tm.audit(file, fingerprint=cluster.folders[1].cluster.id.hex())["outputs"] == outputs
    commitments = Transcript.from_bytes(file.read_bytes()).body.commitments
    assert not any(Points.commit(scalar(bit), scalar(0), scalar(0)).to_bytes() in commitments for bit in (0, 1))


def test_nor_does_a_transcript_of_a_copy_that_a_run_without_a_transcript_stored(cluster, tmp_path):
    @tm.program
    def keep(p):
        p.store("filled", p.collection("closed", 2, tm.Int(3)).valid)

    @tm.program
    def count(p):
        p.output("count", p.load("filled", 2, tm.Bit).sum())

    file = tmp_path / "transcript"
    at_every_party(cluster, lambda client: client.run(keep, name="keep", security=SECURITY))
    at_every_party(cluster, lambda client: client.run(count, name="count", security=SECURITY, transcript=file))
    assert tm.audit(file, fingerprint=cluster.folders[1].cluster.id.hex())["outputs"] == {"count": 1}
    commitments = Transcript.from_bytes(file.read_bytes()).body.commitments
    assert not any(Points.commit(scalar(bit), scalar(0), scalar(0)).to_bytes() in commitments for bit in (0, 1))


def test_its_open_dgkn_collection_takes_another_row_and_closes_with_both(cluster):
    with cluster.client(1) as client:
        invitation = Invitation.read(client.collections.invite("open")[0]["invitation"])
    # Nothing signs the addresses in an invitation, so they can follow the ports.
    members = [
        member.model_copy(update={"url": folder.settings.url("engine")})
        for member, folder in zip(invitation.charter.members, cluster.folders.values(), strict=True)
    ]
    tm.submit(invitation.model_copy(update={"charter": invitation.charter.model_copy(update={"members": members})}), 2)
    at_every_party(cluster, lambda client: client.collections.close("open"))
    assert read(cluster, "open", protocol="dgkn") == {"values": [-3, 2], "valid": [1, 1]}
