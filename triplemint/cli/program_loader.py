"""Loads programs from users' files. They are traced on the user's machine, so no service ever runs their code."""

import contextlib
import json
import re
import runpy
import sys
import traceback
from dataclasses import replace
from pathlib import Path

from triplemint.cli.options import parse_assignments
from triplemint.common.errors import InvalidInput, TriplemintError
from triplemint.common.party.names import Parties
from triplemint.common.rest.strict_json import read_json
from triplemint.common.stock import MAX_PARTIES
from triplemint.online.frontend.program_function import ProgramFunction
from triplemint.online.program import Program

_FILE_HINT = "give a Python file that holds a @tm.program, or the JSON that `triplemint compile` printed."
_JSON_START = re.compile(rb"(\xef\xbb\xbf)?\s*\{")


def load_program(reference: str, params: list[str] | None, parties: Parties | None) -> Program:
    """Compile the program that `reference` names, as FILE or FILE:NAME. `params` are the NAME=VALUE options.

    A file that is named .json, or that starts as JSON does, is read as what `compile` wrote, and is never executed.
    """
    file, colon, name = reference.rpartition(":")
    path, wanted = (Path(file), name) if colon and name.isidentifier() else (Path(reference), None)
    if not path.is_file():
        raise InvalidInput(f"there is no file {path}.", hint=_FILE_HINT)
    try:
        content = path.read_bytes()
    except OSError as problem:
        raise InvalidInput(f"cannot read {path}: {problem.strerror}.", hint=_FILE_HINT) from None
    if path.suffix.lower() == ".json" or (path.suffix.lower() != ".py" and _JSON_START.match(content)):
        if params or wanted:
            detail = f"{path} is one compiled program, so it takes neither --param nor a program's name."
            raise InvalidInput(detail, hint="give those to `triplemint compile`.")
        return _from_json(read_json(content, str(path), "give what `triplemint compile` printed."), parties)
    arguments = {key: _json_or_text(value) for key, value in parse_assignments("--param", params).items()}
    # Like any script, it may import the modules beside it. What it prints must not mix with the results.
    sys.path.insert(0, str(path.absolute().parent))
    try:
        with contextlib.redirect_stdout(sys.stderr):
            return _choose(path, runpy.run_path(str(path)), wanted).compile(parties, arguments)
    except TriplemintError:
        raise
    except SyntaxError as problem:
        detail = f"{problem.filename}, line {problem.lineno}: {problem.msg}."
        raise InvalidInput(detail, hint="correct that line.") from None
    except Exception as problem:
        lines = [frame.lineno for frame in traceback.extract_tb(problem.__traceback__) if frame.filename == str(path)]
        where = f"{path}, line {lines[-1]}" if lines else path
        raise InvalidInput(f"{where}: {type(problem).__name__}: {problem}", hint="correct the program.") from None


def _from_json(document: object, parties: Parties | None) -> Program:
    """Read a compiled program. With no cluster, it is for as many parties as it names, like one in Python."""
    if parties is not None:
        return Program.from_json(document, parties)
    fixed = document.get("parties") if isinstance(document, dict) else None
    if type(fixed) is int and 2 <= fixed <= MAX_PARTIES:
        return Program.from_json(document, fixed)
    program = Program.from_json(document, MAX_PARTIES)
    owners = [spec.party for spec in program.inputs.values()]
    recipients = [party for output in program.outputs.values() for party in output.to or ()]
    return replace(program, parties=max([2, *owners, *recipients, *program.party_names.values()]))


def _choose(path: Path, namespace: dict[str, object], wanted: str | None) -> ProgramFunction:
    found = {name: value for name, value in namespace.items() if isinstance(value, ProgramFunction)}
    if not found:
        raise InvalidInput(f"{path} holds no program.", hint="put @tm.program above the function.")
    if wanted is None and len(set(map(id, found.values()))) == 1:
        return next(iter(found.values()))
    if wanted not in found:
        detail = f'{path} holds no program called "{wanted}".' if wanted else f"{path} holds several programs."
        raise InvalidInput(detail, hint=f"write {' or '.join(f'{path}:{name}' for name in found)}.")
    return found[wanted]


def _json_or_text(text: str) -> object:
    try:
        return json.loads(text)
    except ValueError:
        return text
