"""Transcripts of every earlier triplemint are still audited."""

import pytest

import triplemint as tm
from tests.released.sets import TRANSCRIPTS, read
from triplemint.online.audit.steps import Op, read_steps
from triplemint.online.audit.transcript import Transcript


@pytest.mark.parametrize("fixtures", TRANSCRIPTS, ids=lambda path: path.name)
def test_a_released_transcript_gives_its_outputs(fixtures):
    """If its steps are no longer those of its program, the compiler has changed: raise `COMPILER`."""
    facts, program = read(fixtures, "facts"), tm.Program.from_json(read(fixtures, "program"), 2)
    report = tm.audit(fixtures / "run.transcript", fingerprint=facts["fingerprint"], program=program)
    assert report["outputs"] == facts["outputs"] == {"sizes": [5, -8], "above": 1, "mixed": [22.25, -25.5, 7]}
    assert (report["private_outputs"], report["loaded"]["limits"]["shift"]) == ({"rest": [1]}, 1)


def test_the_released_transcripts_have_every_kind_of_step_of_format_1():
    bodies = [Transcript.from_bytes((fixtures / "run.transcript").read_bytes()).body for fixtures in TRANSCRIPTS]
    assert {step.op for body in bodies for step in read_steps(body.steps)} == set(Op) - {Op.MASK, Op.BOUND}
