"""No transcript shows which rows of a collection were filled, also through the secrets that were derived from it."""

import pytest

import triplemint as tm
from tests.online.collections.engines import NAME
from triplemint.common.algebra.field import scalar
from triplemint.common.algebra.group import Points
from triplemint.online.audit.transcript import Transcript
from triplemint.online.backends import orlandi as orlandi_backend
from triplemint.online.backends import reblinding


@tm.program
def keep(p, max_rows, dtype):
    """Where `valid` is unblinded, `shifted` has no constants, but the same commitment for every empty row."""
    rows = p.collection(NAME, max_rows, dtype)
    p.store("valid", rows.valid)
    p.store("shifted", rows.valid + p.random())


@tm.program
def count(p, max_rows, dtype):
    p.output("count", p.load("valid", max_rows, tm.Bit).sum())


@tm.program
def load_shifted(p, max_rows, dtype):
    shifted = p.load("shifted", max_rows)
    p.output("difference", shifted[0] - shifted[1])


async def unchanged(session, packed):
    return packed


async def close_with_one_row(orlandi, monkeypatch, in_format):
    orlandi.submit(await orlandi.invite(), 5)
    monkeypatch.setattr(orlandi_backend, "_REBLIND_CHUNK", 2)
    with monkeypatch.context() as patch:
        if in_format == 1:
            patch.setattr(reblinding, "reblind", unchanged)
        await orlandi.close()


def audited(orlandi, name):
    """The report on a transcript, and how many different commitments it has that are not to an unblinded bit."""
    file = bytes(orlandi.engines[1].transcript(name))
    commitments = Transcript.from_bytes(file).body.commitments
    points = {commitments[start : start + 32] for start in range(0, len(commitments), 32)}
    unblinded = {Points.commit(scalar(bit), scalar(0), scalar(0)).to_bytes() for bit in (0, 1)}
    return tm.audit(file, fingerprint=orlandi.manifest.fingerprint.hex()), len(points - unblinded)


@pytest.mark.parametrize("closed_in_format", [1, 2])
async def test_a_transcript_does_not_show_which_rows_were_filled(orlandi, monkeypatch, closed_in_format):
    await close_with_one_row(orlandi, monkeypatch, closed_in_format)
    for _ in range(2):
        assert await orlandi.read(transcript=True) == ([5, 0, 0], [1, 0, 0])
    (first, blinded), (second, blinded_again) = audited(orlandi, "reveal1"), audited(orlandi, "reveal2")
    assert blinded == blinded_again == 6
    assert (first["loaded"] == second["loaded"]) == (closed_in_format == 2)


async def test_a_secret_derived_without_a_transcript_does_not_show_which_rows_were_filled(orlandi, monkeypatch):
    await close_with_one_row(orlandi, monkeypatch, in_format=1)
    await orlandi.run("keep", keep)
    await orlandi.run("load", load_shifted, transcript=True)
    report, blinded = audited(orlandi, "load")
    assert (report["outputs"], blinded) == ({"difference": 1}, 3)


async def test_a_copy_that_was_stored_unblinded_does_not_show_which_rows_were_filled(orlandi, monkeypatch):
    await close_with_one_row(orlandi, monkeypatch, in_format=1)
    with monkeypatch.context() as patch:
        patch.setattr(reblinding, "reblind", unchanged)
        await orlandi.run("keep", keep)
    await orlandi.run("count", count, transcript=True)
    report, blinded = audited(orlandi, "count")
    assert (report["outputs"], blinded) == ({"count": 1}, 3)
