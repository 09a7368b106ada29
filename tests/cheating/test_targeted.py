"""Checks that no single altered message reaches, and that no other test takes aim at."""

import pytest

import triplemint as tm
from tests.dealers import notary
from tests.online.running import CyclingStock
from tests.parties import CLUSTER_ID, network, run_honestly
from triplemint.common.errors import CheckFailed
from triplemint.common.field import P, integers, vector
from triplemint.common.session import Session
from triplemint.common.stock import Grade
from triplemint.local import LocalCluster
from triplemint.online.audit.tracing import trace
from triplemint.online.backends import dgkn
from triplemint.online.engine.agreement import Wish, transcript_askers
from triplemint.online.interpreter import execute
from triplemint.online.values import Inputs


def test_a_signature_is_good_for_one_party_and_statement(tmp_path):
    first, second = LocalCluster.prepare(tmp_path, 2).folders.values()
    signature = first.signing_key.sign(b"statement")
    second.cluster.verify(1, b"statement", signature)
    for party, statement, given in ((2, b"statement", signature), (1, b"other", signature), (1, b"statement", b"")):
        with pytest.raises(CheckFailed, match=f"party {party}"):
            second.cluster.verify(party, statement, given)


async def test_non_bits_that_cancel_under_the_weights_of_an_earlier_run_become_zero(monkeypatch):
    """Both runs have one session id, so only the masked inputs can make their weights differ."""
    program = tm.program(lambda p: p.output("bits", p.input("bits", 2, 2, tm.Bit))).compile(4)
    weights, derive = [], dgkn.derived_vector
    monkeypatch.setattr(dgkn, "derived_vector", lambda *arguments: weights.append(derive(*arguments)) or weights[-1])

    async def zeroed(bits):
        def side(session):
            party, session = session.party, Session(session.channel, CLUSTER_ID, b"fixed")
            inputs, stock = Inputs({"bits": vector(bits)} if party == 2 else {}), CyclingStock(4, party, "dgkn")
            return execute(program, Grade(protocol="dgkn"), session, stock, inputs, notary(party))

        return (await run_honestly(4, side))[1].zeroed_inputs

    assert await zeroed([0, 1]) == []
    v, w = integers(weights[0])
    b = (v + 2 * w) * pow(v + 4 * w, -1, P)
    assert (v * b * (b - 1) + w * 2 * b * (2 * b - 1)) % P == 0
    assert await zeroed([b, 2 * b]) == ["bits"]


@pytest.mark.parametrize(("note", "possible"), [(Wish.ASK.value, False), (255, True)])
def test_a_wish_for_a_transcript_that_cannot_be_met_names_its_party(note, possible):
    session = Session(network(2)[1], CLUSTER_ID, b"")
    session.notes = {1: bytes([Wish.NONE.value]), 2: bytes([note])}
    with pytest.raises(CheckFailed, match="party 2"):
        transcript_askers(session, possible=possible)


def test_a_program_is_not_traced_past_the_values_that_were_opened():
    program = tm.program(lambda p: p.output("x", p.input("x", 1, dtype=tm.Field))).compile(2)
    with pytest.raises(CheckFailed, match="opens more values"):
        trace(program, 40, {}, vector([1]))
