"""Tests for the security checks that no single altered message reaches and no other test covers."""

import pytest

import triplemint as tm
from tests.dealers import signer
from tests.online.running import CyclingStock, execute
from tests.parties import CLUSTER_ID, network, run_honestly
from triplemint.common.algebra.field import P, integers, vector
from triplemint.common.errors import CheckFailed
from triplemint.common.mpc.session import ProtocolSession
from triplemint.common.stock import StockSpec
from triplemint.local_cluster import LocalCluster
from triplemint.online.audit.replay import trace
from triplemint.online.backends import dgkn
from triplemint.online.engine.agreement import TranscriptPreference, transcript_requesters
from triplemint.online.values import Inputs


@pytest.mark.guards("A signature is valid only for its party and its statement", "Cluster.verify", "raise signature")
def test_a_signature_is_good_for_one_party_and_statement(tmp_path):
    first, second = LocalCluster.prepare(tmp_path, 2).folders.values()
    signature = first.signing_key.sign(b"statement")
    second.cluster.verify(1, b"statement", signature)
    for party, statement, given in ((2, b"statement", signature), (1, b"other", signature), (1, b"statement", b"")):
        with pytest.raises(CheckFailed, match=f"party {party}"):
            second.cluster.verify(party, statement, given)


@pytest.mark.guards(
    "The weights of a `dgkn` range check depend on the masked inputs",
    "Dgkn._check_ranges",
    "unbind transcript_hash",
)
async def test_non_bits_that_cancel_under_the_weights_of_an_earlier_run_become_zero(monkeypatch):
    """Both runs have one session id, so only the masked inputs can make their weights differ."""
    program = tm.program(lambda p: p.output("bits", p.input("bits", 2, 2, tm.Bit))).compile(4)
    weights, derive = [], dgkn.derived_vector
    monkeypatch.setattr(dgkn, "derived_vector", lambda *arguments: weights.append(derive(*arguments)) or weights[-1])

    async def zeroed(bits):
        def side(session):
            party, session = session.party, ProtocolSession(session.channel, CLUSTER_ID, b"fixed")
            inputs, stock = Inputs({"bits": vector(bits)} if party == 2 else {}), CyclingStock(4, party, "dgkn")
            return execute(program, StockSpec(protocol="dgkn"), session, stock, inputs, signer(party))

        return (await run_honestly(4, side))[1].zeroed_inputs

    assert await zeroed([0, 1]) == []
    v, w = integers(weights[0])
    b = (v + 2 * w) * pow(v + 4 * w, -1, P)
    assert (v * b * (b - 1) + w * 2 * b * (2 * b - 1)) % P == 0
    assert await zeroed([b, 2 * b]) == ["bits"]


@pytest.mark.guards("An invalid transcript request is refused", "transcript_requesters", "raise malformed")
@pytest.mark.parametrize(("note", "possible"), [(TranscriptPreference.ASK.value, False), (255, True)])
def test_an_invalid_transcript_request_names_its_party(note, possible):
    session = ProtocolSession(network(2)[1], CLUSTER_ID, b"")
    session.notes = {1: bytes([TranscriptPreference.NONE.value]), 2: bytes([note])}
    with pytest.raises(CheckFailed, match="party 2"):
        transcript_requesters(session, possible=possible)


@pytest.mark.guards("A transcript's program opens no more values than the file holds", "audit.replay", "raise steps")
def test_a_program_is_not_traced_past_the_values_that_were_opened():
    program = tm.program(lambda p: p.output("x", p.input("x", 1, dtype=tm.Field))).compile(2)
    with pytest.raises(CheckFailed, match="opens more values"):
        trace(program, 40, {}, vector([1]).to_bytes(), lambda step: None)
