"""The `audit` command."""

from pathlib import Path
from typing import Annotated, Any

import typer

from triplemint.cli import options as opt
from triplemint.cli.output import print_json, printable, results
from triplemint.cli.program_io import print_outputs
from triplemint.cli.program_loader import load_program
from triplemint.client.audit import require_known_signers
from triplemint.common.errors import InvalidInput, name_parties, quoted
from triplemint.common.party.identity import read_fingerprint
from triplemint.online.audit.auditor import output_layouts, verify
from triplemint.online.audit.reading import open_transcript
from triplemint.online.io.results import Outputs
from triplemint.online.program import Program


def audit(
    file: Annotated[Path, typer.Argument(metavar="FILE", help="A transcript, from `run --transcript`.")],
    fingerprint: Annotated[
        str | None, typer.Option(help="The cluster's fingerprint, from `doctor` at a party you trust. Required.")
    ] = None,
    any_signers: Annotated[
        bool, typer.Option("--any-signers", help="Skip the fingerprint check. Anyone could have signed.")
    ] = False,
    program: Annotated[
        str | None, typer.Option(metavar="PROGRAM.py[:NAME]", help="The agreed program, or its JSON from `compile`.")
    ] = None,
    param: opt.Params = None,
    as_json: opt.AsJson = False,
) -> None:
    """Verify that a computation's outputs follow from its committed inputs. Exits with 3 if they do not.

    This needs no cluster.
    """
    pinned = None if fingerprint is None else read_fingerprint(fingerprint)
    with open_transcript(file) as transcript:
        header = transcript.body.read_header()
        report = verify(transcript, pinned, _load_agreed_program(program, param, header.names))
    require_known_signers(report, any_signers=any_signers)
    if as_json:
        return print_json(report)
    for line in _report_lines(report):
        results.print(printable(line))
    return print_outputs(Outputs.of(output_layouts(header.ports), report["outputs"]))


def _load_agreed_program(reference: str | None, params: list[str] | None, parties: list[str]) -> Program | None:
    if reference is not None:
        return load_program(reference, params, parties)
    if params:
        raise InvalidInput("--param was given without a program to compile.", hint="add --program PROGRAM.py.")
    return None


def _report_lines(report: dict[str, Any]) -> list[str]:
    facts = [
        ("transcript", report["digest"]),
        ("program", f"{quoted(report['program'])}, {report['program_digest']}"),
        ("parties", ", ".join(f"{party['id']} {party['name']}" for party in report["parties"])),
        ("fingerprint", report["fingerprint"]),
        ("protocol", f"{report['protocol']}, at security {report['security']}"),
        *(("input", f"{quoted(name)}, from party {party}") for name, party in report["inputs"].items()),
        *(
            ("loaded", f"{quoted(name)}, {secret['digest']}" + f", times 2^{secret['shift']}" * bool(secret["shift"]))
            for name, secret in report["loaded"].items()
        ),
        *(("stored", f"{quoted(name)}, {secret['digest']}") for name, secret in report["stored"].items()),
        *(("private", f"{quoted(name)}, to {name_parties(to)}") for name, to in report["private_outputs"].items()),
    ]
    remarks = [
        "The signers are the cluster whose fingerprint you gave."
        if report["signers_verified"]
        else "The signers are UNVERIFIED: anybody could have made these keys. Give the cluster's --fingerprint.",
        "The program is the one that you gave."
        if report["program_verified"]
        else "The program was not compared with the agreed one. Give --program, or compare its digest.",
    ]
    if not report["recompiled"]:
        remarks[1] = "An earlier compiler made its steps. Only the signatures show that they belong to this program."
    if report["insecure"]:
        remarks.append("Its stock was made with short keys, which are for tests only.")
    verdict = f"{quoted(report['computation'])}: the outputs follow from the committed inputs by this program."
    return [verdict, *(f"  {label:<12} {text}" for label, text in facts), *remarks]
