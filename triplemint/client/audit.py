"""`tm.audit`, and the writing of transcript files."""

import filecmp
import os
import tempfile
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

from triplemint.common.errors import Conflict, InvalidInput, TriplemintError
from triplemint.common.party.folder import sync
from triplemint.common.party.identity import read_fingerprint
from triplemint.online.audit.auditor import output_layouts, verify
from triplemint.online.audit.reading import open_transcript
from triplemint.online.collections.terms import FingerprintRequired
from triplemint.online.frontend.program_function import ProgramFunction
from triplemint.online.program import Program
from triplemint.online.values import arrays_from_json


def audit(
    transcript: str | os.PathLike[str] | bytes,
    *,
    fingerprint: str | None = None,
    any_signers: bool = False,
    program: ProgramFunction | Program | None = None,
    params: Mapping[str, object] | None = None,
) -> dict[str, Any]:
    """Verify a transcript, given as a file or as bytes, and return a report. Its `outputs` are as from `Party.run`.

    The cluster's `fingerprint` is required, unless `any_signers` is true. Without `program`, a transcript of any
    program passes. Raises `CheckFailed` if it was altered or the parties cheated, and `InvalidInput` if it is not a
    transcript.
    """
    pinned = None if fingerprint is None else read_fingerprint(fingerprint)
    if not isinstance(program, ProgramFunction | Program | None):
        raise InvalidInput("this is not a program.", hint="put @tm.program above the function.")
    if params and not isinstance(program, ProgramFunction):
        raise InvalidInput("params were given without a program to compile.", hint="pass the function as program=…")
    with open_transcript(transcript) as parsed:
        header = parsed.body.read_header()
        if isinstance(program, ProgramFunction):
            program = program.compile(header.names, params)
        elif program:
            program.require_party_names(header.names)
        report = verify(parsed, pinned, program)
    require_known_signers(report, any_signers=any_signers)
    return report | {"outputs": arrays_from_json(output_layouts(header.ports), report["outputs"])}


def require_known_signers(report: Mapping[str, Any], *, any_signers: bool) -> None:
    """Refuse a report whose signers are unverified. Call this last, so that any other failure is reported first."""
    if not (report["signers_verified"] or any_signers):
        raise FingerprintRequired(
            "no fingerprint was given, so the transcript proves nothing: anyone can make keys and sign one.",
            hint="pass --fingerprint, as `triplemint doctor` prints it at a party that you trust. To check all but "
            "the signers, pass --any-signers (in Python, any_signers=True).",
        )


def require_writable(file: str | os.PathLike[str]) -> None:
    """Refuse a path that `write_transcript` would refuse, before a run spends its stock. This writes nothing."""
    if not isinstance(file, str | os.PathLike):
        raise InvalidInput("the transcript needs the name of a file.", hint='write, say, transcript="q3.transcript".')
    try:
        try:
            Path(file).lstat()
        except FileNotFoundError:
            tempfile.TemporaryFile(dir=Path(file).parent).close()
        else:
            raise _exists(file)
    except OSError as problem:
        hint = "choose a new file in a folder that exists and that you may write to."
        raise InvalidInput(f"cannot write {file}: {problem.strerror}.", hint=hint) from None


def write_transcript(file: str | os.PathLike[str], chunks: Iterable[bytes], name: str) -> None:
    """Write a transcript atomically. An identical file may exist, as parties on one machine can share a path."""
    path, hint = Path(file), f"the engine has it: triplemint computations transcript {name} FILE"
    try:
        with tempfile.TemporaryDirectory(dir=path.parent, prefix=".triplemint-") as folder:
            (partial := Path(folder, "transcript")).touch(0o600)
            with partial.open("wb") as stream:
                stream.writelines(chunks)
                stream.flush()
                sync(stream.fileno())
            if os.path.lexists(path) and not (path.is_file() and filecmp.cmp(path, partial, shallow=False)):
                raise _exists(file, hint)
            partial.replace(path)
    except OSError as problem:
        raise TriplemintError(f"cannot write {file}: {problem.strerror}.", hint=hint) from None


def _exists(file: str | os.PathLike[str], hint: str = "choose a new name.") -> Conflict:
    return Conflict(f"{file} exists, and a transcript never replaces a file.", hint=hint)
