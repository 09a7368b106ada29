"""Parties that go by name, each in processes of its own."""

import pytest

import triplemint as tm
from tests.system.clusters import Command, at_every_party, http, running
from triplemint.cli.options import Target
from triplemint.cli.program_loader import load_program

pytestmark = pytest.mark.soak

SOURCE = """
import triplemint as tm

@tm.program
def difference(p, first="gamma", second="acme"):
    p.output("d", p.input("x", party=first) - p.input("y", party=second), to=first)
"""


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    with running(tmp_path_factory.mktemp("names"), ["gamma", "acme", "beta"], workers=0) as cluster:
        cluster.source = cluster.path / "difference.py"
        cluster.source.write_text(SOURCE)
        yield cluster


def test_a_party_that_writes_names_agrees_with_those_that_write_numbers(cluster):
    options = "--name", "d", "--protocol", "bgw", "--input", "x=5", "--json"
    gamma = Command("run", cluster.source, *options, "--cluster", cluster.file, "--party", "gamma")
    numbered = load_program(str(cluster.source), ["first=3", "second=1"], 3)

    def run(client):
        return client.run(numbered, name="d", protocol="bgw", inputs={"y": 3} if client.id == 1 else {})

    assert at_every_party(cluster, run, ["acme", "beta"]) == [{}, {}]
    assert gamma.finish().json["outputs"] == {"d": 2}


def test_a_program_compiled_for_other_parties_is_refused_by_the_client_and_by_the_engine(cluster):
    document = Command("compile", cluster.source, "--parties", "acme,gamma").finish().json
    with http(cluster, 2, "engine") as engine:
        answer = engine.put("/v1/computations/e", json={"program": document, "protocol": "bgw", "inputs": {"x": 1}})
    assert answer.status_code == 422
    assert '"gamma" as party 2, and in this cluster it is party 3' in answer.json()["detail"]
    with cluster.client("beta") as client, pytest.raises(tm.InvalidInput, match="--parties acme,beta,gamma"):
        client.compile(load_program(str(cluster.source), None, None))


def test_a_live_session_takes_names(cluster):
    def talk(client):
        with client.session("s", protocol="bgw") as session:
            return session.open(session.input("x", "beta", value=7), to="gamma")

    assert at_every_party(cluster, talk) == [None, None, 7]


def test_a_name_selects_its_party_and_no_other(cluster):
    assert Target(cluster.file, "beta").party_folder().party == 2
    with pytest.raises(tm.InvalidInput, match=r'no party "delta".*"acme", "beta", "gamma"'):
        tm.connect(cluster.file, "delta")
    with pytest.raises(tm.InvalidInput, match='another party, "acme"'):
        tm.connect(cluster.folders[1].path, "beta")
