"""Each of the auditor's checks, against parties that all sign again, or even pool their shares to prove again."""

import json
from dataclasses import replace

import pytest

import triplemint as tm
from tests.online.audit.transcripts import (
    PRODUCT_INPUTS,
    SIGNS_INPUTS,
    header_with,
    opened_with,
    product,
    proved_again,
    recorded,
    refused,
    side_of,
    signed,
    signed_again,
    signs,
    weights_of,
)
from tests.parties import run_parties
from triplemint.common.algebra.field import P, Vector, scalar
from triplemint.common.algebra.group import Points
from triplemint.common.pedersen.opening import Opener
from triplemint.online.audit import auditor
from triplemint.online.audit.linear_check import Equation
from triplemint.online.audit.steps import Op, read_steps
from triplemint.online.audit.transcript import COMPILER, NotATranscript
from triplemint.online.backends import wide_masks
from triplemint.online.backends.interface import PackedShares


def fingerprint_of(transcript):
    return transcript.body.read_header().fingerprint.hex()


def test_the_forgers_tools_leave_an_unchanged_transcript_good(small):
    for transcript in (signed_again(small), proved_again(small), proved_again(small, header=header_with(small))):
        assert tm.audit(transcript.to_bytes(), any_signers=True)["outputs"] == {"z": -37}


@pytest.mark.guards("A transcript's opened values follow from its commitments", "Equation.verify", "raise openings")
@pytest.mark.parametrize("forge", [signed_again, proved_again])
@pytest.mark.parametrize("place", {"masked x": 0, "masked y": 1, "d": 2, "e": 3, "the output": 4}.values())
def test_a_changed_output_or_opened_value_is_refused_although_all_parties_sign_it(small, forge, place):
    assert refused(forge(small, opened=opened_with(small, place))) == "openings"


@pytest.mark.parametrize(("place", "factor"), [(2, "y"), (3, "x")])
def test_a_false_opening_is_refused_even_with_the_output_that_follows_from_it(small, place, factor):
    """z = c + d·b + e·a + de grows by y with d, and by x with e. Only the product's own claims are then false."""
    altered = signed_again(small, opened=opened_with(small, place))
    assert refused(proved_again(altered, opened=opened_with(altered, 4, PRODUCT_INPUTS[factor]))) == "openings"


def test_two_false_outputs_cannot_cancel(provable):
    """Neither within one output, nor between the first elements of two."""
    end = len(provable.body.opened) // 32
    for first, second in ((end - 3, end - 2), (end - 3, end - 1)):
        altered = signed_again(provable, opened=opened_with(provable, first))
        assert refused(proved_again(altered, opened=opened_with(altered, second, -1))) == "openings"


async def cheating_together(function, inputs, monkeypatch):
    """The transcript of parties that skip their own checks."""

    async def skipped(*arguments):
        pass

    with monkeypatch.context() as patch:
        patch.setattr(Opener, "check", skipped)
        patch.setattr(Opener, "_linear_check", skipped)
        patch.setattr(Equation, "verify", lambda *arguments: None)
        return (await run_parties(2, side_of(function.compile(2), inputs)))[1].transcript


async def test_an_input_out_of_its_range_is_refused_although_all_parties_let_it_pass(monkeypatch):
    @tm.program
    def vote(p):
        p.output("votes", p.input("x", 1, dtype=tm.Bit) + p.input("y", 2, dtype=tm.Bit))

    assert (
        tm.audit((await cheating_together(vote, {"x": 1, "y": 1}, monkeypatch)).to_bytes(), any_signers=True)[
            "outputs"
        ]["votes"]
        == 2
    )
    monkeypatch.setattr("triplemint.online.values.encode_input", lambda spec, values: scalar(50))
    assert refused(await cheating_together(vote, {"x": 1, "y": 1}, monkeypatch)) == "openings"


async def test_a_comparison_steered_by_a_false_masked_opening_is_refused(monkeypatch):
    @tm.program
    def negative(p):
        p.output("negative", p.input("x", 1, dtype=tm.Int(8), trusted_range=True) < 0)

    honest = Opener.mul_and_open

    async def steered(self, x, y, triples, blurred):
        return await honest(self, x, y, triples, blurred - scalar(9) if len(blurred) else blurred)

    monkeypatch.setattr(Opener, "mul_and_open", steered)
    assert refused(await cheating_together(negative, {"x": 5}, monkeypatch)) == "openings"


def enlarge_the_first_mask(monkeypatch):
    honest = wide_masks.draw_parts

    def enlarged(groups):
        first, *others = honest(groups)
        return [Vector.concatenate([scalar(1 << 200), first[1:]]), *others]

    monkeypatch.setattr(wide_masks, "draw_parts", enlarged)
    monkeypatch.setattr(wide_masks, "are_in_range", lambda *arguments: True)


@pytest.mark.guards("A transcript's wide masks are in range", "auditor._require_masks_in_range", "raise mask-range")
async def test_a_mask_beyond_its_bound_is_refused_although_all_parties_let_it_pass(monkeypatch):
    enlarge_the_first_mask(monkeypatch)
    assert refused((await recorded(signs, SIGNS_INPUTS))[1].transcript) == "mask-range"


async def test_such_a_mask_cannot_hide_behind_other_rows_or_a_wider_bound(monkeypatch):
    enlarge_the_first_mask(monkeypatch)
    forged = (await recorded(signs, SIGNS_INPUTS))[1].transcript
    steps = read_steps(forged.body.steps)
    place = 32 * sum(step.opened for step in steps[: [step.op for step in steps].index(Op.BOUND)])
    opened = forged.body.opened[:place] + bytes(32 * 128) + forged.body.opened[place + 32 * 128 :]
    assert refused(proved_again(forged, opened=opened)) == "openings"
    wider = [step._replace(argument=240) if step.op == Op.BOUND else step for step in steps]
    assert refused(proved_again(forged, steps=b"".join(step.to_bytes() for step in wider))) == "steps"


def test_format_1_has_no_wide_masks(small, masked):
    assert tm.audit(proved_again(small, format=1).to_bytes(), any_signers=True)["format"] == 1
    assert refused(signed_again(masked, format=1)) == "format"


def test_a_stored_secret_must_be_the_one_that_was_computed(rich):
    last, zero = Points.from_bytes(rich.body.commitments[-32:]), Vector.zeros(1)
    commitments = rich.body.commitments[:-32] + (last + Points.commit(scalar(1), zero, zero)).to_bytes()
    assert refused(signed_again(rich, commitments=commitments)) == "openings"
    # It is the claim on the store that refuses this, and not only the changed coefficients.
    assert weights_of(rich.body)[-1:] != zero


@pytest.mark.parametrize(
    "field", [{"computation": "q4"}, {"session": "0" * 64}, {"program": "other"}, {"security": 80}]
)
def test_the_proof_covers_the_header(small, field):
    assert refused(signed_again(small, header=header_with(small, **field))) == "openings"


def test_another_program_is_refused_although_all_parties_sign_it(small):
    other = product.compile(2, {"bonus": 6}).graph_json
    assert refused(signed_again(small, program=other)) == "openings"
    assert refused(proved_again(small, program=other)) == "steps"
    assert refused(proved_again(small, program=b'{"version":1}')) == "steps"
    assert refused(proved_again(small, program=small.body.program + b" ")) == "steps"
    assert refused(proved_again(small, program=b"[" * 100_000)) == "format"


@pytest.mark.guards("A transcript's steps are those of its program", "auditor.verify", "raise steps")
def test_other_steps_are_refused_although_their_output_is_true_to_them(small):
    steps = [step._replace(public=b"\x06") if step.op == Op.SHIFT else step for step in read_steps(small.body.steps)]
    forged = proved_again(small, steps=b"".join(step.to_bytes() for step in steps), opened=opened_with(small, 4))
    assert refused(forged) == "steps"


@pytest.mark.parametrize("change", [{"name": "w"}, {"fraction_bits": 3}, {"shape": [1]}, {"to": [1]}])
def test_an_output_cannot_be_renamed_rescaled_or_hidden(small, change):
    header = header_with(small, lambda header: header["ports"]["outputs"][0].update(change))
    assert refused(proved_again(small, header=header)) == "steps"


@pytest.mark.guards("A transcript's header matches its steps", "auditor.verify", "call _require_named")
@pytest.mark.parametrize(
    "change",
    [
        lambda header: header["ports"]["outputs"][0].update(shape=[2]),
        lambda header: header["ports"]["outputs"][0].update(to=[3]),
        lambda header: header["ports"]["inputs"].pop(),
        lambda header: header["ports"]["inputs"][0].update(name="y"),
        lambda header: header["ports"]["stores"].append("more"),
        lambda header: header["parties"][0].update(name="party2"),
        lambda header: header.update(remark="approved"),
    ],
)
def test_a_header_must_fit_the_steps(small, change):
    assert refused(proved_again(small, header=header_with(small, change))) == "format"


def test_nothing_may_be_added_and_every_number_has_one_encoding(small):
    body = small.body
    beyond = (int.from_bytes(body.opened[:32], "little") + P).to_bytes(32, "little")
    for sections in (
        {"opened": body.opened + bytes(32)},
        {"opened": beyond + body.opened[32:]},
        {"commitments": body.commitments + bytes(32)},
        {"commitments": b"\xff" * 32 + body.commitments[32:]},
    ):
        assert refused(signed_again(small, **sections)) == "format"
    with pytest.raises(tm.CheckFailed, match="another number of commitments"):
        tm.audit(signed_again(small, commitments=body.commitments * 2).to_bytes(), any_signers=True)
    assert refused(signed(replace(small, proof=b"\xff" * 64))) == "format"


@pytest.mark.guards("A transcript has one signature for each party", "verify_signatures", "raise signature 1")
@pytest.mark.guards("Every signature on a transcript is valid", "verify_signatures", "raise signature 2")
def test_every_party_must_sign_in_its_own_place(small):
    first, second = small.signatures[:64], small.signatures[64:]
    for signatures in (b"", first, first * 2, second * 2, second + first, first + second + second):
        assert refused(replace(small, signatures=signatures)) == "signature"
    assert refused(replace(proved_again(small, header=header_with(small)), signatures=first + second)) == "signature"


@pytest.mark.guards("A transcript's signers are the expected cluster", "auditor.verify", "raise fingerprint")
async def test_the_fingerprint_pins_the_signers(small):
    strangers = (await recorded(product, PRODUCT_INPUTS, parties=3))[1].transcript
    assert refused(strangers, fingerprint=fingerprint_of(small)) == "fingerprint"
    assert tm.audit(small.to_bytes(), fingerprint=f" {fingerprint_of(small).upper()}\n")["signers_verified"]
    for wrong in ("", "abc", "g" * 64):
        with pytest.raises(tm.InvalidInput, match="not a fingerprint"):
            tm.audit(small.to_bytes(), fingerprint=wrong)


@pytest.mark.guards("A transcript's program is the agreed one", "auditor.verify", "raise program")
def test_the_agreed_program_is_compared_with_its_parameters(small):
    assert refused(small, program=product, params={"bonus": 6}) == "program"
    report = tm.audit(small.to_bytes(), program=product, params={"bonus": 5}, any_signers=True)
    assert report["program_verified"] and report["program_digest"] == product.compile(2).digest.hex()


def test_after_the_compiler_has_changed_the_steps_are_still_checked_and_the_report_says_what_is_not(small, monkeypatch):
    unknown = json.dumps({"version": 1, "operations": "of a kind that no longer compiles"}).encode()
    earlier = proved_again(small, program=unknown)
    monkeypatch.setattr(auditor, "COMPILER", COMPILER + 1)
    assert tm.audit(small.to_bytes(), any_signers=True)["recompiled"]
    report = tm.audit(earlier.to_bytes(), any_signers=True)
    assert report["outputs"] == {"z": -37} and not report["recompiled"]
    relabelled = proved_again(small, program=product.compile(2, {"bonus": 6}).graph_json)
    assert not tm.audit(relabelled.to_bytes(), program=product, params={"bonus": 6}, any_signers=True)[
        "program_verified"
    ]
    assert refused(proved_again(earlier, opened=opened_with(earlier, 4))) == "openings"


def test_naming_a_later_compiler_does_not_skip_the_comparison_with_the_program(small):
    with pytest.raises(NotATranscript, match="newer triplemint"):
        tm.audit(proved_again(small, header=header_with(small, compiler=COMPILER + 1)).to_bytes(), any_signers=True)
    assert refused(proved_again(small, header=header_with(small, compiler=0))) == "format"


@pytest.mark.guards(
    "A transcript's load adds no more fraction bits than its type has", "auditor._compiles_to_its_steps", "raise steps"
)
async def test_a_load_cannot_scale_a_secret_beyond_its_fraction_bits():
    keep = tm.program(lambda p: p.store("s", p.input("x", 1, dtype=tm.Int(8))))
    show = tm.program(lambda p: p.output("s", p.load("s", dtype=tm.Int(8))))
    kept = await recorded(keep, {"x": 5})
    scaled = {party: {"s": PackedShares(outcome.kept["s"], 20)} for party, outcome in kept.items()}

    assert refused((await recorded(show, {}, given=scaled))[1].transcript) == "steps"
