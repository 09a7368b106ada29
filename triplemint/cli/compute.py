"""Commands that run programs on a cluster, and look after the computations."""

import shlex
from collections.abc import Mapping
from pathlib import Path
from typing import Annotated

import typer

from triplemint.auditing import require_writable
from triplemint.cli import inputs as given
from triplemint.cli import options as opt
from triplemint.cli.output import messages, print_json, print_table, printable, results
from triplemint.cli.programs import load_program
from triplemint.cli.secrets import print_report
from triplemint.client import Document, Party, succeeded
from triplemint.common.errors import InsufficientStock, InvalidInput, name_parties
from triplemint.common.stock import DEFAULT_PROTOCOL, DEFAULT_SECURITY, DEFAULT_TIMEOUT
from triplemint.files import write_outputs
from triplemint.online.display import Outputs, output_text

computations = typer.Typer(no_args_is_help=True, help="What ran, and who is being waited for.")

Name = Annotated[str, typer.Argument(metavar="NAME")]


def run(
    program: opt.ProgramPath,
    name: Annotated[str, typer.Option(help="The computation's name, the same at every party.")],
    inputs: given.Inputs = None,
    output: given.OutputFile = None,
    transcript: Annotated[
        Path | None, typer.Option(metavar="FILE", help="orlandi: write a signed transcript for `audit` to a new file.")
    ] = None,
    refuse_transcript: Annotated[
        bool, typer.Option("--refuse-transcript", help="Fail rather than sign a transcript for another party.")
    ] = False,
    param: opt.Params = None,
    timeout: Annotated[float, typer.Option(help="Seconds to wait for the other parties.")] = DEFAULT_TIMEOUT,
    protocol: opt.Protocol = DEFAULT_PROTOCOL,
    security: opt.Security = DEFAULT_SECURITY,
    insecure: opt.Insecure = False,
    decimal: given.DecimalMark = None,
    separator: given.Separator = None,
    sheet: given.Sheet = None,
    cluster: opt.ClusterFile = None,
    party: opt.PartyNumber = None,
    folder: opt.PartyDir = None,
    as_json: opt.AsJson = False,
) -> None:
    """Run this party's side of a computation. It starts when every party has run the same program and name."""
    sources = given.InputOptions(inputs, decimal, separator, sheet)
    sources.check_output(output)
    if transcript:
        require_writable(transcript)
        if output and output.resolve() == transcript.resolve():
            raise InvalidInput("--output and --transcript name the same file.", hint="give each its own.")
    client = opt.find_party(cluster, party, folder)
    compiled = load_program(program, param, client.parties)
    level = opt.level(protocol, security, insecure)
    level |= {"transcript": transcript is not None, "refuse_transcript": refuse_transcript}
    client.submit(compiled, name=name, inputs=sources.read(compiled), timeout=timeout, **level)
    computation = _follow(client, name)
    if as_json or not computation["error"]:
        _print_computation(computation, as_json)
    try:
        succeeded(computation)
    except InsufficientStock as error:
        words = [program, *(word for text in param or [] for word in ("--param", text))]
        words += ["--protocol", protocol] * (protocol != DEFAULT_PROTOCOL)
        words += ["--security", str(security)] * (security != DEFAULT_SECURITY) + ["--insecure"] * insecure
        error.hint = f"triplemint jobs create --for {shlex.join(words)} --wait"
        raise
    if output:
        write_outputs(output, Outputs(computation["outputs"], computation["fraction_bits"]))
    if transcript:
        client.save_transcript(name, transcript)
        messages.print(
            f"The transcript is in {transcript}. Check it with: triplemint audit {shlex.quote(str(transcript))}"
        )


@computations.command("list")
def list_computations(
    limit: opt.Limit = 100,
    before: opt.Before = None,
    cluster: opt.ClusterFile = None,
    party: opt.PartyNumber = None,
    folder: opt.PartyDir = None,
    as_json: opt.AsJson = False,
) -> None:
    """List computations, newest first."""
    found = opt.find_party(cluster, party, folder).computations(limit, before)
    if as_json:
        print_json({"computations": found})
    elif found:
        rows = [(c["name"], c["program"], c["created_at"][:19].replace("T", " "), _state(c)) for c in found]
        print_table(["name", "program", "submitted (UTC)", "state"], rows)
        if len(found) == limit:
            messages.print(f"For older ones, add --before {found[-1]['name']}")
    else:
        results.print("No older computations." if before else "No computations yet.")


@computations.command()
def show(
    name: Name,
    cluster: opt.ClusterFile = None,
    party: opt.PartyNumber = None,
    folder: opt.PartyDir = None,
    as_json: opt.AsJson = False,
) -> None:
    """Show a computation, with its outputs."""
    _print_computation(opt.find_party(cluster, party, folder).computation(name), as_json)


@computations.command("transcript")
def fetch_transcript(
    name: Name,
    file: Annotated[Path, typer.Argument(metavar="FILE", help="A new file.")],
    cluster: opt.ClusterFile = None,
    party: opt.PartyNumber = None,
    folder: opt.PartyDir = None,
    as_json: opt.AsJson = False,
) -> None:
    """Write a computation's transcript to a file. Every party has it, if any party asked for one."""
    require_writable(file)
    opt.find_party(cluster, party, folder).save_transcript(name, file)
    if as_json:
        print_json({"name": name, "file": str(file), "bytes": file.stat().st_size})
    else:
        results.print(f'The transcript of "{name}" is in {file}.')


@computations.command()
def delete(
    name: Name,
    cluster: opt.ClusterFile = None,
    party: opt.PartyNumber = None,
    folder: opt.PartyDir = None,
    as_json: opt.AsJson = False,
) -> None:
    """Withdraw a computation that has not ended, or forget one that has."""
    computation = opt.find_party(cluster, party, folder).delete(name)
    if as_json:
        print_json(computation)
    else:
        results.print(f'"{name}" was {"withdrawn" if computation["state"] == "cancelled" else "forgotten"}.')


def _follow(client: Party, name: str) -> Document:
    said = ""

    def say(computation: Document) -> None:
        nonlocal said
        if said != (state := _state(computation)):
            messages.print(f'"{name}": {state}')
            said = state

    try:
        return client.follow(name, say)
    except KeyboardInterrupt:
        messages.print(f'"{name}" stays submitted. To withdraw it: triplemint computations delete {name}')
        raise


def _state(computation: Document) -> str:
    if computation["waiting_for"]:
        return f"waiting for {name_parties(computation['waiting_for'])}"
    return f"failed: {computation['error']['code']}" if computation["state"] == "failed" else computation["state"]


def _print_computation(computation: Document, as_json: bool) -> None:
    if as_json:
        return print_json(computation)
    summary = f'"{computation["name"]}": {_state(computation)}'
    if stats := computation["stats"]:
        used = ", ".join(f"{count:,} {kind}s" for kind, count in stats["used"].items() if count) or "no stock"
        summary += f" in {stats['seconds']:.2f} s and {stats['rounds']:,} rounds, using {used}"
    results.print(summary)
    if computation["passive"]:
        results.print(f"{computation['protocol']} is a passive protocol: a party that cheats is not noticed.")
    if computation["cheaters"]:
        results.print(f"Caught cheating, and done without: {name_parties(computation['cheaters'])}.")
    for name in computation["zeroed_inputs"]:
        results.print(printable(f'Input "{name}" was not of its type, and counted as 0.'))
    if computation["secrets"]:
        print_report(computation["secrets"])
    if signed := computation.get("transcript"):
        asking = name_parties(signed["asked_by"])
        results.print(f"All parties signed a transcript of {signed['bytes']:,} bytes, which {asking} asked for.")
    if computation["error"]:
        results.print(printable(computation["error"]["detail"]))
    return print_outputs(computation["outputs"] or {}, computation["fraction_bits"])


def print_outputs(outputs: Document, fraction_bits: Mapping[str, int] | None = None) -> None:
    for name, value in outputs.items():
        results.print(printable(f"{name} = {output_text(value, (fraction_bits or {}).get(name))}"))
