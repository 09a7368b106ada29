"""Transcripts as users get them: from the command line, REST and Python, at parties in processes of their own."""

import json
import sqlite3
from contextlib import closing

import pytest

import triplemint as tm
from tests.system.clusters import (
    DOT_FILE,
    Command,
    agreed_inventory,
    at_every_party,
    dot,
    dot_inputs,
    http,
    run_dot,
    running,
)
from triplemint.cli.program_loader import load_program
from triplemint.common.errors import Conflict, NotFound, TooLarge


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    stock = {"triple": 300, "random": 300, "bit": 200}
    with running(tmp_path_factory.mktemp("audit"), 2, workers=0, stock=stock) as cluster:
        yield cluster


def submit(cluster, party, name, length=2, **options):
    with cluster.client(party) as client:
        return client.submit(dot, name=name, inputs=dot_inputs(party, length), params={"length": length}, **options)


def run_at_party_1(cluster, name, *options):
    words = ["--name", name, "--param", "length=2", "--input", "x=[5,6]", "--cluster", cluster.file, "--party", 1]
    return Command("run", DOT_FILE, *words, *options)


def test_one_party_asks_and_a_regulator_checks_the_file(cluster, tmp_path):
    file, fingerprint = tmp_path / "q3.transcript", cluster.folders[1].cluster.id.hex()
    compiled = load_program(str(DOT_FILE), ["length=2"], 2)
    with cluster.client(2) as other:
        other.submit(compiled, name="q3", inputs={"y": [7, -1]})
        ran = run_at_party_1(cluster, "q3", "--transcript", file, "--json").finish().json
        assert other.follow("q3")["transcript"] == ran["transcript"]
        assert other.transcript("q3") == file.read_bytes()
    assert (ran["transcript"]["asked_by"], ran["transcript"]["bytes"]) == ([1], file.stat().st_size)

    agreed = ["--program", DOT_FILE, "--param", "length=2"]
    report = Command("audit", file, "--fingerprint", fingerprint, *agreed, "--json").finish().json
    assert report["outputs"] == ran["outputs"] == {"dot": 29}
    assert (report["digest"], report["program_digest"]) == (ran["transcript"]["digest"], ran["program_digest"])
    assert report["signers_verified"] and report["program_verified"]

    (tmp_path / "dot.json").write_text(json.dumps(compiled.to_json()))
    refusal = Command("audit", file, *agreed, "--json").finish(2).json
    assert refusal["error"]["code"] == "fingerprint_required" and fingerprint not in str(refusal)
    with pytest.raises(tm.InvalidInput, match="any_signers"):
        tm.audit(file)
    plain = Command("audit", file, "--any-signers", "--program", tmp_path / "dot.json").finish().out
    assert all(words in plain for words in ("dot = 29", "UNVERIFIED", fingerprint, "1 party1, 2 party2", "you gave"))

    data = file.read_bytes()
    file.write_bytes(data[:-200] + bytes([data[-200] ^ 1]) + data[-199:])
    assert Command("audit", file, "--json").finish(3).json["error"]["check"] == "signature"
    assert "not a transcript" in Command("audit", DOT_FILE).finish(2).err


@pytest.mark.soak
def test_from_python_with_stored_secrets_a_comparison_and_a_private_output(cluster, tmp_path):
    @tm.program
    def put(p):
        p.store("limit", p.input("limit", party=1, dtype=tm.Fixed(6, 1)))

    @tm.program
    def compare(p):
        limit, bid = p.load("limit", dtype=tm.Fixed(8, 2)), p.input("bid", party=2, dtype=tm.Fixed(8, 2))
        p.output("above", bid > limit)
        p.output("margin", bid - limit, to=1)

    def act(client):
        inputs = [{"limit": 2.5}, {}] if client.id == 1 else [{}, {"bid": 3.25}]
        client.run(put, name="put", inputs=inputs[0], transcript=tmp_path / "put" if client.id == 2 else None)
        return client.run(compare, name="compare", inputs=inputs[1], transcript=tmp_path / f"compare{client.id}")

    assert at_every_party(cluster, act) == [{"above": 1, "margin": 0.75}, {"above": 1}]
    first, second = (
        tm.audit(tmp_path / "put", program=put, any_signers=True),
        tm.audit(tmp_path / "compare1", program=compare, any_signers=True),
    )
    assert (second["outputs"], second["private_outputs"]) == ({"above": 1}, {"margin": [1]})
    assert second["loaded"] == {"limit": {"digest": first["stored"]["limit"]["digest"], "shift": 1}}


@pytest.mark.soak
def test_what_cannot_give_a_transcript_is_refused_before_any_stock_is_spent(cluster, tmp_path):
    before = agreed_inventory(cluster)
    (tmp_path / "old").write_text("kept")
    (tmp_path / "link").symlink_to(tmp_path / "nowhere")
    with cluster.client(1) as client:
        for file, words in (("old", "exists"), ("link", "exists"), (".", "exists"), ("no/folder", "cannot write")):
            with pytest.raises(tm.InvalidInput, match=words):
                client.run(dot, name="no", inputs=dot_inputs(1, 100), transcript=tmp_path / file)
        with pytest.raises(tm.InvalidInput, match="no transcript under paillier: its stock has no public commitments"):
            client.run(dot, name="no", inputs=dot_inputs(1, 100), transcript=tmp_path / "new", protocol="paillier")
        with pytest.raises(TooLarge, match="transcript"):
            client.run(tm.program(lambda p: p.output("z", p.random(2**22 + 1))), name="no", transcript=tmp_path / "new")
        assert "exists" in run_at_party_1(cluster, "no", "--transcript", tmp_path / "old").finish(2).err
        with pytest.raises(NotFound):
            client.computation("no")

        submit(cluster, 2, "unwilling", refuse_transcript=True)
        submit(cluster, 1, "unwilling", transcript=True)
        for computation in at_every_party(cluster, lambda client: client.follow("unwilling")):
            assert computation["error"]["code"] == "refused" and "party 2 refused" in computation["error"]["detail"]
    assert agreed_inventory(cluster) == before
    assert sorted(path.name for path in tmp_path.iterdir()) == ["link", "old"]


@pytest.mark.soak
def test_a_finished_name_gives_its_transcript_again_until_it_is_deleted(cluster, tmp_path):
    submit(cluster, 2, "again", transcript=True)
    with cluster.client(2) as client, pytest.raises(Conflict, match="has not ended"):
        client.transcript("again")
    with pytest.raises(Conflict, match="already submitted"):
        submit(cluster, 2, "again", refuse_transcript=True)
    submit(cluster, 1, "again")
    with cluster.client(1) as client, http(cluster, 1, "engine") as rest:
        client.follow("again")
        client.save_transcript("again", tmp_path / "late")
        Command("computations", "transcript", "again", tmp_path / "copy", "--dir", cluster.folders[1].path).finish()
        route = "/v1/computations/again/transcript"
        assert rest.get(route).content == (tmp_path / "late").read_bytes() == (tmp_path / "copy").read_bytes()
        reader = client.create_token("reader", ["read"])["token"]
        assert rest.get(route, headers={"Authorization": f"Bearer {reader}"}).status_code == 403

        client.delete("again")
        assert rest.get(route).status_code == 404
    with closing(sqlite3.connect(f"{cluster.folders[1].store_path('engine').as_uri()}?mode=ro", uri=True)) as store:
        assert ("again",) not in store.execute("SELECT name FROM transcript_chunks").fetchall()


@pytest.mark.soak
def test_a_computation_that_nobody_asked_a_transcript_of_has_none_and_takes_no_round_for_one(cluster):
    plain = run_dot(cluster, "plain", 2)[0]
    signed = run_dot(cluster, "signed", 2, transcript=True)[0]
    assert plain["transcript"] is None and signed["transcript"]["asked_by"] == [1, 2]
    assert signed["stats"]["check_rounds"] == plain["stats"]["check_rounds"] + 3
    with cluster.client(1) as client, pytest.raises(NotFound, match="no party asked"):
        client.transcript("plain")
    with pytest.raises(Conflict, match="already ran"):
        submit(cluster, 1, "plain", transcript=True)
