"""Commands that run programs on a cluster, and look after the computations."""

import contextlib
import shlex
import signal
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Annotated

import typer

from triplemint.auditing import require_writable
from triplemint.cli import inputs as given
from triplemint.cli import options as opt
from triplemint.cli.output import messages, print_json, print_table, printable, results
from triplemint.cli.programs import load_program
from triplemint.cli.secrets import print_report
from triplemint.client import UNFINISHED, Document, Party, new_idempotency_key, succeeded
from triplemint.common.errors import Conflict, InsufficientStock, InvalidInput, TriplemintError, name_parties
from triplemint.common.stock import DEFAULT_PROTOCOL, DEFAULT_SECURITY, DEFAULT_TIMEOUT
from triplemint.files import check_output_path, write_outputs
from triplemint.online.display import Outputs, output_text
from triplemint.signals import exiting_on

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
    detach: Annotated[
        bool, typer.Option("--detach", help="Submit and return. It runs if the others join within --timeout.")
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
    """Run this party's side of a computation. It starts when every party has run the same program and name.

    Ctrl-C withdraws it, unless it has started.
    """
    if detach and output:
        hint = f"write the file later, with `triplemint computations show {shlex.quote(name)} --wait --output FILE`."
        raise InvalidInput("--detach returns before there is a result for --output.", hint=hint)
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
    values, params, key = sources.read(compiled), opt.assignments("--param", param), new_idempotency_key()
    with _withdrawing(client, name, key):
        computation = client.submit(
            compiled, name=name, inputs=values, params=params, timeout=timeout, idempotency_key=key, **level
        )
        if not detach:
            computation = _follow(client, name)
    if detach:
        _print_computation(computation, as_json)
        messages.print(f"To wait for the result: triplemint computations show {name} --wait")
        if transcript:
            messages.print(f"Then: triplemint computations transcript {name} {shlex.quote(str(transcript))}")
        return
    if as_json or not computation["error"] or computation["outputs"]:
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
        _write_outputs(output, computation)
    if transcript:
        client.save_transcript(name, transcript)
        messages.print(
            f"The transcript is in {transcript}. Check it with: "
            f"triplemint audit {shlex.quote(str(transcript))} --fingerprint {client.fingerprint}"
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
    wait: Annotated[bool, typer.Option("--wait", help="Wait until it has ended, and exit as `run` would.")] = False,
    output: given.OutputFile = None,
    cluster: opt.ClusterFile = None,
    party: opt.PartyNumber = None,
    folder: opt.PartyDir = None,
    as_json: opt.AsJson = False,
) -> None:
    """Show a computation, with its outputs."""
    if output:
        check_output_path(output)
    client = opt.find_party(cluster, party, folder)
    computation = _follow(client, name) if wait else client.computation(name)
    _print_computation(computation, as_json)
    if wait:
        succeeded(computation)
    if output:
        _write_outputs(output, computation)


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


@computations.command()
def withdraw(
    name: Name,
    cluster: opt.ClusterFile = None,
    party: opt.PartyNumber = None,
    folder: opt.PartyDir = None,
    as_json: opt.AsJson = False,
) -> None:
    """Withdraw a computation that has not started. Exits with 1 if it is too late. No result is ever deleted."""
    answer = opt.find_party(cluster, party, folder).withdraw(name)
    if as_json:
        print_json(answer)
    else:
        results.print(_withdrawal(answer))
    if not answer.get("cancelled_before_start", True):
        raise typer.Exit(1)


def _follow(client: Party, name: str) -> Document:
    said = ""

    def say(computation: Document) -> None:
        nonlocal said
        if said != (state := _state(computation)):
            messages.print(f'"{name}": {state}')
            said = state

    return client.follow(name, say)


@contextlib.contextmanager
def _withdrawing(client: Party, name: str, key: str) -> Iterator[None]:
    """Withdraw the submission if the block is left early: by Ctrl-C, `kill`, a closed terminal or an error."""
    with exiting_on(signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        try:
            yield
        except SystemExit:
            try:
                messages.print(_withdrawal(client.withdraw(name, key)))
            except TriplemintError as error:
                advice = f"To withdraw it: triplemint computations withdraw {name}"
                messages.print(f'"{name}" may still be submitted: {error.detail} {advice}')
            raise
        except InvalidInput:
            raise
        except Exception:
            with contextlib.suppress(TriplemintError):
                client.withdraw(name, key)
            raise


def _withdrawal(answer: Document) -> str:
    name = answer["name"]
    if "cancelled_before_start" not in answer:
        return f'The engine has no record of this submission of "{name}", and will not start it.'
    if answer["cancelled_before_start"]:
        return f'"{name}" was withdrawn, and its inputs were not used.'
    if answer["state"] == "cancelled":
        return f'"{name}" was cancelled after it had started, so the other parties may have a result from its inputs.'
    return f'It is too late to withdraw "{name}". To see how it ends: triplemint computations show {name} --wait'


def _write_outputs(file: Path, computation: Document) -> None:
    name = computation["name"]
    if computation["outputs"] is None:
        raise Conflict(
            f'"{name}" has no outputs to write: its state is {computation["state"]}.',
            hint="add --wait." if computation["state"] in UNFINISHED else None,
        )
    try:
        write_outputs(file, Outputs(computation["outputs"], computation["fraction_bits"]))
    except (OSError, InvalidInput) as problem:
        detail = problem.detail if isinstance(problem, InvalidInput) else f"cannot write {file}: {problem.strerror}."
        hint = f"the engine has the outputs: triplemint computations show {name} --output FILE"
        raise TriplemintError(detail, hint=hint) from None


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
        print_report(computation)
    if computation["unsaved"]:
        results.print("The engine's disk is full, so it holds this in memory. Free some space before you stop it.")
    if signed := computation.get("transcript"):
        asking = name_parties(signed["asked_by"])
        results.print(f"All parties signed a transcript of {signed['bytes']:,} bytes, which {asking} asked for.")
    if computation["error"]:
        results.print(printable(computation["error"]["detail"]))
        if computation["outputs"]:
            results.print("These outputs had been opened and checked before it failed:")
    return print_outputs(computation["outputs"] or {}, computation["fraction_bits"])


def print_outputs(outputs: Document, fraction_bits: Mapping[str, int]) -> None:
    for name, value in outputs.items():
        results.print(printable(f"{name} = {output_text(value, fraction_bits.get(name))}"))
