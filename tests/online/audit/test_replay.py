"""An auditor derives from a transcript what the parties computed, and learns nothing else."""

import numpy as np
import pytest

import triplemint as tm
from tests.online.audit.transcripts import EVERYTHING_INPUTS, everything, product, recorded, side_of
from tests.online.running import dealt
from tests.parties import CLUSTER_ID, assert_caught, lying, plus_one, recombine, run_parties, tampering
from triplemint.common.algebra.field import scalar
from triplemint.common.errors import TooLarge
from triplemint.common.mpc.session import ProtocolSession
from triplemint.common.stock import KINDS, StockSpec
from triplemint.online.audit import replay
from triplemint.online.audit.replay import require_recordable
from triplemint.online.audit.steps import Op, read_steps
from triplemint.online.backends.interface import PackedShares
from triplemint.online.cost import cost
from triplemint.online.engine.agreement import transcript_requesters

FORMULAS = {
    "linear": lambda x, y: 3 * x - y[::-1] + 1,
    "products": lambda x, y: x * y * x,
    "matrices": lambda x, y: (x[:, None] * y) @ np.arange(6).reshape(3, 2) + (x @ y),
    "comparison": lambda x, y: tm.where(x < y, x, y) + (x == y),
    "division": lambda x, y: x / y,
    "null": lambda x, y: x / (y - 3),
    "wide division": lambda x, y: (x * y) ** 8 // 7,
    "root": lambda x, y: tm.sqrt(abs(x)),
    "order": lambda x, y: tm.sort(x) + y.argmax(),
    "constant": lambda x, y: 42,
    "nothing": lambda x, y: x[:0] * y[:0],
}


@pytest.mark.parametrize("formula", FORMULAS)
async def test_the_auditor_derives_the_outputs_that_the_parties_got(formula):
    @tm.program
    def applied(p):
        p.output("result", FORMULAS[formula](p.input("x", 2, 3, tm.Int(8)), p.input("y", 1, 3, tm.Int(8))))

    inputs = {"x": [100, -7, 3], "y": [9, -128, 3]}
    side = (await recorded(applied, inputs))[1]
    report = tm.audit(side.transcript.to_bytes(), program=applied, any_signers=True)
    assert len(side.transcript.file()) <= cost(applied.compile(2), StockSpec()).transcript_bytes
    assert report["outputs"] == side.outputs == tm.simulate(applied, inputs)
    assert report["recompiled"] and report["program_verified"] and not report["signers_verified"]


async def test_the_bit_that_guards_a_store_is_no_output_of_the_transcript():
    @tm.program
    def keep(p):
        p.store("ratio", p.input("x", 1, dtype=tm.Int(4)) // p.input("y", 2, dtype=tm.Int(4)))

    side = (await recorded(keep, {"x": 7, "y": 2}))[1]
    report = tm.audit(side.transcript.to_bytes(), program=keep, any_signers=True)
    assert (report["outputs"], list(report["stored"]), report["program_verified"]) == ({}, ["ratio"], True)


@pytest.mark.parametrize("proof_block", [7, 10**6])
async def test_tables_random_values_and_inputs_in_any_order_are_audited_among_three_parties(monkeypatch, proof_block):
    monkeypatch.setattr("triplemint.common.pedersen.opening.PROOF_BLOCK", proof_block)

    @tm.program
    def pay(p):
        first = p.input("first", party=3)
        columns = {"grade": tm.Category(["a", "b"]), "pay": tm.Int(8), "id": tm.Field}
        staff = p.table("staff", party=1, columns=columns, max_rows=3)
        p.output("by_grade", staff["pay"] @ staff["grade"])
        p.output("difference", first - p.input("second", party=3))
        p.output("lots", p.random(2) + p.random_bits(2))

    inputs = {"first": 9, "second": 4, "staff": {"grade": ["b", "b"], "pay": [10, 20], "id": [1, 2]}}
    side = (await recorded(pay, inputs, parties=3))[2]
    report = tm.audit(side.transcript.to_bytes(), any_signers=True)
    assert report["outputs"] == side.outputs
    assert (side.outputs["by_grade"], side.outputs["difference"]) == ([0, 30], 5)
    assert report["inputs"] == {"first": 3, "staff": 1, "second": 3}


async def test_what_one_computation_stored_has_the_same_digest_where_the_next_loads_it():
    @tm.program
    def put(p):
        x = p.input("x", party=1, shape=2, dtype=tm.Fixed(8, 2))
        p.store("a", x)
        p.store("b", x + 1)

    @tm.program
    def show(p):
        p.output("b", p.load("b", 2, tm.Fixed(20, 5)))

    first = await recorded(put, {"x": [1.25, -3]})
    given = {party: {"b": PackedShares(side.kept["b"], shift=3)} for party, side in first.items()}
    second = await recorded(show, {}, given=given)
    stored, loading = (tm.audit(sides[1].transcript.to_bytes(), any_signers=True) for sides in (first, second))
    assert loading["outputs"] == {"b": [2.25, -2]}
    assert loading["loaded"] == {"b": {"digest": stored["stored"]["b"]["digest"], "shift": 3}}
    assert stored["stored"]["a"] != stored["stored"]["b"]


async def test_a_stored_secret_with_public_elements_has_the_same_digest_where_it_is_loaded():
    @tm.program
    def put(p):
        p.store("a", tm.concatenate([p.input("x", party=1, shape=1), [7]]))

    @tm.program
    def show(p):
        p.output("a", p.load("a", 2))

    first = await recorded(put, {"x": [4]})
    second = await recorded(
        show, {}, given={party: {"a": PackedShares(side.kept["a"])} for party, side in first.items()}
    )
    stored, loading = (tm.audit(sides[1].transcript.to_bytes(), any_signers=True) for sides in (first, second))
    assert loading["outputs"] == {"a": [4, 7]}
    assert loading["loaded"]["a"]["digest"] == stored["stored"]["a"]["digest"]


def test_the_sample_transcripts_have_every_kind_of_step_but_a_load(rich, masked):
    assert {step.op for sample in (rich, masked) for step in read_steps(sample.body.steps)} == set(Op) - {Op.LOAD}


async def test_a_transcript_holds_no_share_no_stock_no_input_and_no_private_output():
    x, y = 0x1122334455667788_99AABBCCDDEEFF00, 0x0F1E2D3C4B5A6978_8796A5B4C3D2E1F0
    sent = []

    @tm.program
    def secretive(p):
        a, b = p.input("x", party=1), p.input("y", party=2)
        p.output("private", a * b, to=[2, 3])
        p.output("public", p.input("small", party=3, dtype=tm.Int(8)) < 5)
        p.store("sum", a + b)

    def listening(session):
        exchange = session.exchange

        async def noted(kind, payload, sizes=None):
            sent.append(payload * (kind in ("open", "check", "proof")))
            return await exchange(kind, payload, sizes)

        session.exchange = noted

    protocol = side_of(secretive.compile(3), {"x": x, "y": y, "small": 3})
    sides = await run_parties(3, protocol, dict.fromkeys((1, 2, 3), listening))
    data, report = sides[1].transcript.to_bytes(), tm.audit(sides[1].transcript.to_bytes(), any_signers=True)
    assert (report["outputs"], report["private_outputs"]) == ({"public": 1}, {"private": [2, 3]})
    assert sides[2].outputs["private"] == x * y

    packed = [items for kind in KINDS for items in dealt(3, kind, "orlandi").values()] + [
        s.kept["sum"] for s in sides.values()
    ]
    secrets = {items[k : k + 32] for items in packed for k in range(0, len(items), 32) if k % 128 != 96}
    secrets |= {payload[k : k + 32] for payload in sent for k in range(0, len(payload), 32)}
    for kind in ("triple", "random"):
        secrets |= {
            scalar(value).to_bytes() for part in recombine(kind, dealt(3, kind, "orlandi").values()) for value in part
        }
    secrets |= {scalar(value).to_bytes() for value in (x, y, x * y, x + y)}
    # Half of each is enough, and also finds one that was written narrower.
    windows = {data[k : k + 15] for k in range(len(data))}
    assert any(sent) and not windows & {secret[:15] for secret in secrets}
    assert dealt(3, "random", "orlandi")[1][96:111] in windows


@pytest.mark.guards("All parties recorded the same transcript", "TranscriptRecorder.conclude", "raise transcript")
@pytest.mark.guards(
    "A party signs a transcript only if its proof is valid", "TranscriptRecorder.conclude", "raise proof"
)
@pytest.mark.guards(
    "A party verifies its peers' signatures on a transcript", "TranscriptRecorder.conclude", "call verify 2"
)
@pytest.mark.parametrize(
    ("cheat", "check"),
    [
        (lying("transcript", lambda digest: digest[::-1]), "transcript"),
        (lying("proof", plus_one), "proof"),
        (tampering("signature", lambda message: message[:-1] + bytes([message[-1] ^ 1])), "signature"),
    ],
)
async def test_a_party_that_cheats_while_the_transcript_is_made_is_caught(cheat, check):
    results = await run_parties(3, side_of(product.compile(3), {"x": 1, "y": 2}), {2: cheat})
    assert_caught(results, check, cheater=2)


def require_fit(function, **params):
    require_recordable(function.compile(2, params), 40)


def test_a_program_whose_transcript_could_be_too_large_is_refused_before_it_runs(monkeypatch):
    @tm.program
    def dot(p, length):
        p.output("dot", (p.input("x", 1, length) * p.input("y", 2, length)).sum())

    monkeypatch.setattr(replay, "MAX_BYTES", 256 << 20)
    require_fit(dot, length=1000)
    with pytest.raises(TooLarge, match="268,435,456 bytes"):
        require_fit(dot, length=5_000_000)


async def test_cost_gives_a_close_upper_bound_on_the_size_and_only_where_there_are_transcripts():
    ranked = tm.program(lambda p: p.output("ranked", tm.sort(p.input("x", 1, 24, tm.Int(16)))))
    for function, inputs, slack in [(everything, EVERYTHING_INPUTS, 4), (ranked, {"x": list(range(24))}, 1.75)]:
        size = len((await recorded(function, inputs))[1].transcript.file())
        assert size <= cost(function.compile(2), StockSpec()).to_json()["transcript_bytes"] <= slack * size
    assert cost(ranked.compile(2), StockSpec(protocol="paillier")).transcript_bytes is None


@pytest.mark.parametrize(("note", "possible"), [(b"\x03", True), (b"\x01", False)])
async def test_an_invalid_transcript_preference_is_caught(note, possible):
    async def agree(session):
        agreed = await ProtocolSession.start(session.channel, CLUSTER_ID, {}, note if session.party == 2 else b"\0")
        return transcript_requesters(agreed, possible=possible)

    assert_caught(await run_parties(3, agree), "decoding", cheater=2)
