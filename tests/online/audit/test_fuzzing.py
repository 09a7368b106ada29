"""The auditor refuses any damaged transcript with its own error, quickly and in little memory."""

import json
import random
import struct
import tracemalloc
from collections import Counter
from contextlib import suppress
from dataclasses import replace

import pytest

import triplemint as tm
from tests.online.audit.transcripts import header_with, proved_again, refused, signed, signed_again
from triplemint.online.audit import auditor, reading, transcript
from triplemint.online.audit.steps import MAX_STEP_ELEMENTS, Op, Step, read_steps
from triplemint.online.audit.transcript import NotATranscript

HEADING = len(b"triplemint transcript 2\n")
NUMBERS = [0, 1, 2, 3, 31, 32, 33, 255, 2**16, 2**22 + 1, 2**31, 2**32 - 1]
JSON_VALUES = [None, True, -1, 0, 1, 2, 26, 249, 2**22, 2**64, 1.5, "", "x", "\ud800", "9" * 800, [], [0], [[]], {}]


def verdict(data):
    """The check that refuses it. Any error but these two fails the test."""
    try:
        tm.audit(data, any_signers=True)
    except NotATranscript:
        return "no transcript"
    except tm.CheckFailed as error:
        return error.check
    return "accepted"


def flips(data, masks):
    verdicts = Counter()
    for place in range(len(data)):
        for mask in masks(place):
            found = verdict(data[:place] + bytes([data[place] ^ mask]) + data[place + 1 :])
            assert found != "accepted" and (found == "no transcript") == (place < HEADING), (place, mask)
            verdicts[found] += 1
    return verdicts


def cuts(data):
    verdicts = Counter(verdict(data[:length]) for length in range(len(data)))
    assert "accepted" not in verdicts and verdicts["no transcript"] == HEADING
    return verdicts


def mutated_json(rng, text):
    root = [json.loads(text)]
    parent, key = root, 0
    while isinstance(child := parent[key], list | dict) and child and rng.random() < 0.9:
        parent, key = child, rng.choice(list(child) if isinstance(child, dict) else range(len(child)))
    if parent is not root and rng.random() < 0.15:
        del parent[key]
    elif isinstance(parent, list) and rng.random() < 0.15:
        parent.append(parent[key])
    else:
        parent[key] = rng.choice(JSON_VALUES)
    return json.dumps(root[0], sort_keys=True, separators=(",", ":")).encode()


def mutated_steps(rng, data):
    steps = read_steps(data)
    k = rng.randrange(len(steps))
    step, parts = steps[k], [step.to_bytes() for step in steps]
    near = rng.choice([*NUMBERS, step.size + 1, max(step.size - 1, 0), k, rng.randrange(len(steps))])
    changes = [
        {"op": rng.choice(list(Op))},
        {"size": near},
        {"argument": near},
        {"operands": (*step.operands[1:], near)},
        {"operands": (*step.operands, near)},
        {"operands": step.operands[::-1]},
        {"public": rng.randbytes(len(step.public))},
        {"public": step.public[step.width :]},
        {"public": b"\xff" * 32 * step.numbers, "width": 32},
    ]
    parts[k] = rng.choice([b"", parts[k] * 2, *(step._replace(**change).to_bytes() for change in changes)])
    return b"".join(parts)


def mutated_bytes(rng, data):
    start = rng.randrange(len(data))
    stop, other = start + rng.choice([0, 1, 4, 32]), rng.randrange(len(data)) // 32 * 32
    news = [b"", rng.randbytes(stop - start), data[other : other + 32], struct.pack("<I", rng.choice(NUMBERS))]
    return data[:start] + rng.choice(news) + data[stop:]


def mutations(original, seed, count):
    """Signed again by all; and where the stock allows it, proved again too, so that the last checks are reached."""
    rng, verdicts, outputs = random.Random(seed), Counter(), tm.audit(original.to_bytes(), any_signers=True)["outputs"]
    structured = {"header": mutated_json, "program": mutated_json, "steps": mutated_steps}
    while verdicts.total() < count:
        section = rng.choice(["header", "program", "steps", "steps", "commitments", "opened"])
        mutate = structured.get(section, mutated_bytes) if rng.random() < 0.8 else mutated_bytes
        if (changed := mutate(rng, before := getattr(original.body, section))) == before:
            continue
        forged = signed_again(original, **{section: changed})
        found = verdict(forged.to_bytes())
        assert found != "accepted"
        if found == "openings":
            with suppress(KeyError):
                data = proved_again(original, **{section: changed}).to_bytes()
                # All parties together may rename their run, or prove another true statement about their stock.
                if (found := verdict(data)) == "accepted" and section != "program":
                    assert (
                        tm.audit(data, any_signers=True)["outputs"] == outputs or auditor.COMPILER > transcript.COMPILER
                    )
        verdicts[found] += 1
    return verdicts


def test_a_transcript_with_any_byte_changed_is_refused(small):
    assert flips(small.to_bytes(), lambda place: [1 << place % 8]).total() == len(small.to_bytes())


def test_a_transcript_that_is_cut_short_or_goes_on_is_refused(small):
    cuts(small.to_bytes())
    assert {verdict(small.to_bytes() + more) for more in (b"\n", bytes(64), small.to_bytes())} == {"signature"}


def test_mutations_that_all_parties_sign_reach_every_check_and_break_none(provable):
    assert mutations(provable, seed=1, count=250).keys() >= {"format", "openings", "steps"}


def test_mutations_of_wide_masks_are_refused_too(masked):
    assert mutations(masked, seed=6, count=40).keys() >= {"format", "openings"}


def test_signed_mutations_do_not_break_the_audit_of_an_earlier_compilers_steps(provable, monkeypatch):
    monkeypatch.setattr(auditor, "COMPILER", transcript.COMPILER + 1)
    assert mutations(provable, seed=2, count=100).keys() >= {"format", "openings", "accepted"}


@pytest.mark.exhaustive
@pytest.mark.timeout(3600)
def test_the_full_run(small, rich, provable, monkeypatch):
    runs = {
        "bits flipped": flips(small.to_bytes(), lambda place: [1 << bit for bit in range(8)]),
        "bytes inverted": flips(rich.to_bytes(), lambda place: [0xFF]),
        "cuts": cuts(small.to_bytes()) + cuts(rich.to_bytes()),
        "mutations signed again": mutations(small, 3, 5000) + mutations(provable, 4, 5000),
    }
    monkeypatch.setattr(auditor, "COMPILER", transcript.COMPILER + 1)
    runs["the same, as of an earlier compiler"] = mutations(provable, 5, 3000)
    for name, verdicts in runs.items():
        print(f"\n{name}: {verdicts.total():,} {dict(verdicts)}", end="")


def doubling(times):
    return [Step(Op.RANDOM, 1), *(Step(Op.JOIN, 2 << k, (k, k)) for k in range(times))]


BOMBS = {
    "one huge step": [Step(Op.RANDOM, 2**32 - 1)],
    "doubling": doubling(30),
    "many large steps": [*doubling(24), *[Step(Op.ADD, MAX_STEP_ELEMENTS, (24, 24))] * 1000],
    "many at once": [
        *doubling(24),
        *[Step(Op.ADD, MAX_STEP_ELEMENTS, (24, 24))] * 4,
        *(Step(Op.ZERO, MAX_STEP_ELEMENTS, (25 + k,)) for k in range(4)),
    ],
    "many range checks": [Step(Op.MASK, 2**22), *[Step(Op.BOUND, 128, (0,))] * 200],
    "a huge sum": [Step(Op.RANDOM, 1), Step(Op.FOLD, 2**31, (0,), public=b"\0")],
    "matrix products": [*doubling(22), Step(Op.ROWS, 2**22, (22,), 1024, bytes(2**20))],
    "stock that is not there": [Step(Op.RANDOM, MAX_STEP_ELEMENTS), Step(Op.ZERO, MAX_STEP_ELEMENTS, (0,))],
}


@pytest.mark.parametrize("bomb", BOMBS)
def test_steps_that_would_take_too_much_are_refused_before_any_is_run(small, bomb, monkeypatch):
    monkeypatch.setattr("triplemint.online.audit.linear_check._Walk", None)
    count = len(read_steps(small.body.steps))
    steps = [step._replace(operands=[count + k for k in step.operands]) for step in BOMBS[bomb]]
    assert refused(signed_again(small, steps=small.body.steps + b"".join(map(Step.to_bytes, steps)))) == "format"


def test_each_limit_on_steps_holds_by_itself():
    for bomb in BOMBS.keys() - {"stock that is not there"}:
        with pytest.raises(tm.InvalidInput, match="which is the limit"):
            read_steps(b"".join(map(Step.to_bytes, BOMBS[bomb])))


def test_lengths_that_promise_more_than_there_is_allocate_nothing(small):
    lies = [
        struct.pack("<BIIIIB", Op.JOIN, 1, 0, arity, numbers, 32) for arity, numbers in ((2**32 - 1, 0), (0, 2**31))
    ]
    empty = header_with(small, lambda header: header["ports"]["outputs"][0].update(shape=[2**22] * 15 + [0]))
    tracemalloc.start()
    try:
        assert {refused(signed_again(small, steps=lie)) for lie in lies} == {"format"}
        assert refused(signed_again(small, header=empty)) == "format"
        assert refused(small.to_bytes()[:HEADING] + b"\xff" * 100) == "format"
        assert tracemalloc.get_traced_memory()[1] < 1 << 20
    finally:
        tracemalloc.stop()


def test_a_file_beyond_the_limit_is_not_read_to_its_end(small, tmp_path, monkeypatch):
    for module in (reading, transcript):
        monkeypatch.setattr(module, "MAX_BYTES", 1 << 20)
    with (tmp_path / "huge").open("wb") as file:
        file.write(small.to_bytes())
        file.truncate(1 << 40)
    with pytest.raises(tm.CheckFailed, match="longer than"):
        tm.audit(tmp_path / "huge", any_signers=True)
    with pytest.raises(NotATranscript):
        tm.audit("/dev/zero", any_signers=True)
    assert refused(signed(replace(small, body=replace(small.body, header=b"[" * 100_000)))) == "format"


@pytest.mark.parametrize(
    "unfit",
    [
        Step(Op.ADD, 2, (0, 1)),
        Step(Op.ADD, 2, (0, 2)),
        Step(Op.ADD, 2, (0, 3)),
        Step(Op.ADD, 2, (0, 0), argument=1),
        Step(Op.RANDOM, 2, public=b"\1"),
        Step(Op.CONSTANT, 2, public=b"\1"),
        Step(Op.SCALE, 2, (0,), public=b"\1\1\1"),
        Step(Op.SLICE, 2, (0,), argument=1),
        Step(Op.TAKE, 1, (0,), public=b"\2"),
        Step(Op.TAKE, 1, (0,), public=b"\xff" * 8, width=8),
        Step(Op.FOLD, 1, (0,), public=b"\0\1"),
        Step(Op.ROWS, 1, (0,), public=b"\1\1"),
        Step(Op.ROWS, 1, (0,), argument=2, public=b"\1\1\1"),
        Step(Op.JOIN, 4, (0, 1)),
        Step(Op.OUTPUT, 1, (0,)),
        Step(Op.MASK, 128),
        Step(Op.BOUND, 128, (0,)),
    ],
)
def test_a_step_that_is_unfit_for_its_operands_is_refused(unfit):
    sound = b"".join(map(Step.to_bytes, [Step(Op.RANDOM, 2), Step(Op.RANDOM, 1), Step(Op.ZERO, 2, (0,))]))
    assert len(read_steps(sound)) == 3
    with pytest.raises(tm.CheckFailed, match="step 3 cannot be read"):
        read_steps(sound + unfit.to_bytes())
