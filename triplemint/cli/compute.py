"""The `run` command, and the `computations` commands."""

import contextlib
import shlex
import signal
from collections.abc import Iterator
from pathlib import Path
from typing import Annotated

import typer

from triplemint.cli import options as opt
from triplemint.cli import program_io
from triplemint.cli.account import print_recipients
from triplemint.cli.output import (
    messages,
    print_json,
    print_table,
    printable,
    results,
    security_text,
    timestamp,
)
from triplemint.cli.program_loader import load_program
from triplemint.cli.run_display import RunDisplay, state_text
from triplemint.client import JsonObject
from triplemint.client.audit import require_writable
from triplemint.client.party import Party
from triplemint.client.records import UNFINISHED, succeeded
from triplemint.client.run import Run
from triplemint.common.errors import Conflict, InsufficientStock, InvalidInput, TriplemintError, name_parties
from triplemint.common.stock import DEFAULT_PROTOCOL, DEFAULT_SECURITY, DEFAULT_TIMEOUT, stock_spec
from triplemint.files import check_output_path, write_outputs
from triplemint.signals import exiting_on

computations = typer.Typer(no_args_is_help=True, help="List, show, withdraw and delete computations.")

Name = Annotated[str, typer.Argument(metavar="NAME", help="The computation's name.")]


def run(
    target: opt.Target,
    program: opt.ProgramPath,
    name: Annotated[str, typer.Option(help="The computation's name, the same at every party.")],
    inputs: program_io.Inputs = None,
    output: program_io.OutputFile = None,
    prepare: Annotated[
        bool, typer.Option("--prepare", help="First order any missing stock and wait for it, even with --detach.")
    ] = False,
    transcript: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Write a signed transcript for `audit` (orlandi only).")
    ] = None,
    refuse_transcript: Annotated[
        bool, typer.Option("--refuse-transcript", help="Fail rather than sign a transcript for another party.")
    ] = False,
    detach: Annotated[
        bool, typer.Option("--detach", help="Submit and return. It runs if the others join within --timeout.")
    ] = False,
    param: opt.Params = None,
    timeout: opt.Timeout = DEFAULT_TIMEOUT,
    protocol: opt.Protocol = DEFAULT_PROTOCOL,
    security: opt.Security = DEFAULT_SECURITY,
    insecure: opt.Insecure = False,
    decimal: program_io.DecimalMark = None,
    separator: program_io.Separator = None,
    sheet: program_io.Sheet = None,
    as_json: opt.AsJson = False,
) -> None:
    """Run this party's side of a computation. It starts when every party has run the same program and name.

    Ctrl-C withdraws it, unless it has started. The time in which its stock is being made does not count towards
    --timeout, unless this party has submitted with --detach.
    """
    if detach and output:
        hint = f"write the file later, with `triplemint computations show {shlex.quote(name)} --wait --output FILE`."
        raise InvalidInput("--detach returns before there is a result for --output.", hint=hint)
    sources = program_io.InputOptions(inputs, decimal, separator, sheet)
    sources.check_output(output)
    if transcript:
        require_writable(transcript)
        if output and output.resolve() == transcript.resolve():
            raise InvalidInput("--output and --transcript name the same file.", hint="give each its own.")
    client = target.connect()
    compiled = load_program(program, param, client.names)
    level = opt.level(protocol, security, insecure)
    level |= {"transcript": transcript is not None, "refuse_transcript": refuse_transcript, "prepare": prepare}
    values, params = sources.read(compiled), opt.parse_assignments("--param", param)
    steps = client.build_run(compiled, name=name, inputs=values, params=params, timeout=timeout, **level)
    print_recipients(compiled, stock_spec(protocol=protocol, security=security), client.names, client.id)
    with _withdraw_if_interrupted(client, target, steps), contextlib.closing(RunDisplay(name)) as display:
        computation = steps.submit(display) if detach else steps.finish(display)
    if detach:
        _print_computation(computation, target, as_json)
        messages.print("To wait for the result: " + target.command(f"computations show {name} --wait"))
        if transcript:
            messages.print("Then: " + target.command(f"computations transcript {name} {shlex.quote(str(transcript))}"))
        return
    if as_json or not computation["error"] or computation["outputs"]:
        _print_computation(computation, target, as_json)
    try:
        succeeded(computation)
    except InsufficientStock as error:
        words = [program, *(word for text in param or [] for word in ("--param", text))]
        words += ["--protocol", protocol] * (protocol != DEFAULT_PROTOCOL)
        words += ["--security", str(security)] * (security != DEFAULT_SECURITY) + ["--insecure"] * insecure
        advice = "other computations keep taking it. Order more" if prepare else "add --prepare, or order it first"
        error.hint = f"{advice}: triplemint jobs create --for {shlex.join(words)} --wait"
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
    target: opt.Target, limit: opt.Limit = 100, before: opt.Before = None, as_json: opt.AsJson = False
) -> None:
    """List computations, newest first."""
    found = target.connect().computations(limit, before)
    if as_json:
        print_json({"computations": found})
    elif found:
        rows = [(c["name"], c["program"], timestamp(c["created_at"]), state_text(c)) for c in found]
        print_table(["name", "program", "submitted (UTC)", "state"], rows)
        if len(found) == limit:
            messages.print(f"For older ones, add --before {found[-1]['name']}")
    else:
        results.print("No older computations." if before else "No computations yet.")


@computations.command()
def show(
    target: opt.Target,
    name: Name,
    wait: Annotated[bool, typer.Option("--wait", help="Wait until it has ended, and exit as `run` would.")] = False,
    output: program_io.OutputFile = None,
    as_json: opt.AsJson = False,
) -> None:
    """Show a computation and its outputs."""
    if output:
        check_output_path(output)
    client = target.connect()
    with contextlib.closing(RunDisplay(name)) as display:
        computation = client.follow(name, display.progressed) if wait else client.computation(name)
    _print_computation(computation, target, as_json)
    if wait:
        succeeded(computation)
    if output:
        _write_outputs(output, computation)


@computations.command("transcript")
def fetch_transcript(
    target: opt.Target,
    name: Name,
    file: Annotated[Path, typer.Argument(metavar="FILE", help="A new file.")],
    as_json: opt.AsJson = False,
) -> None:
    """Write a computation's transcript to a file. Every party has the transcript if any party asked for one."""
    require_writable(file)
    target.connect().save_transcript(name, file)
    if as_json:
        print_json({"name": name, "file": str(file), "bytes": file.stat().st_size})
    else:
        results.print(f'The transcript of "{name}" is in {file}.')


@computations.command()
def delete(target: opt.Target, name: Name, as_json: opt.AsJson = False) -> None:
    """Cancel a computation that has not ended, or delete the result of one that has."""
    computation = target.connect().delete(name)
    if as_json:
        print_json(computation)
    else:
        results.print(f'"{name}" was {"withdrawn" if computation["state"] == "cancelled" else "forgotten"}.')


@computations.command()
def withdraw(target: opt.Target, name: Name, as_json: opt.AsJson = False) -> None:
    """Withdraw a computation that has not started. Exits with 1 if it is too late. No result is ever deleted."""
    answer = target.connect().withdraw(name)
    if as_json:
        print_json(answer)
    else:
        results.print(target.complete_hint(_describe_withdrawal(answer)))
    if not answer.get("cancelled_before_start", True):
        raise typer.Exit(1)


@contextlib.contextmanager
def _withdraw_if_interrupted(client: Party, target: opt.Target, steps: Run) -> Iterator[None]:
    """Withdraw the submission if the block is left early: by Ctrl-C, `kill`, a closed terminal or an error."""
    name = steps.name
    with exiting_on(signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        try:
            yield
        except SystemExit:
            if steps.key is None:
                # The jobs are left alone, because other parties may be waiting for them too.
                messages.print(f'"{name}" is not submitted. Any jobs for it continue: {target.command("jobs list")}')
                raise
            try:
                messages.print(target.complete_hint(_describe_withdrawal(client.withdraw(name, steps.key))))
            except TriplemintError as error:
                advice = "To withdraw it: " + target.command(f"computations withdraw {name}")
                messages.print(f'"{name}" may still be submitted: {error.detail} {advice}')
            raise
        except InvalidInput:
            raise
        except Exception:
            if steps.key:
                with contextlib.suppress(TriplemintError):
                    client.withdraw(name, steps.key)
            raise


def _describe_withdrawal(answer: JsonObject) -> str:
    name = answer["name"]
    if "cancelled_before_start" not in answer:
        return f'The engine has no record of this submission of "{name}", and will not start it.'
    if answer["cancelled_before_start"]:
        return f'"{name}" was withdrawn, and its inputs were not used.'
    if answer["state"] == "cancelled":
        return f'"{name}" was cancelled after it had started, so the other parties may have a result from its inputs.'
    return f'It is too late to withdraw "{name}". To see how it ends: triplemint computations show {name} --wait'


def _write_outputs(file: Path, computation: JsonObject) -> None:
    name = computation["name"]
    if computation["outputs"] is None:
        raise Conflict(
            f'"{name}" has no outputs to write: its state is {computation["state"]}.',
            hint="add --wait." if computation["state"] in UNFINISHED else None,
        )
    try:
        write_outputs(file, program_io.outputs_of(computation))
    except (OSError, InvalidInput) as problem:
        detail = problem.detail if isinstance(problem, InvalidInput) else f"cannot write {file}: {problem.strerror}."
        hint = f"the engine has the outputs: triplemint computations show {name} --output FILE"
        raise TriplemintError(detail, hint=hint) from None


def _print_computation(computation: JsonObject, target: opt.Target, as_json: bool) -> None:
    if as_json:
        return print_json(computation)
    summary = f'"{computation["name"]}": {state_text(computation)}'
    if stats := computation["stats"]:
        used = ", ".join(f"{count:,} {kind}s" for kind, count in stats["used"].items() if count) or "no stock"
        summary += f" in {stats['seconds']:.2f} s and {stats['rounds']:,} rounds, using {used}"
    results.print(summary)
    if computation["passive"]:
        results.print(f"{computation['protocol']} is a passive (semi-honest) protocol: cheating is not detected.")
    if computation["cheaters"]:
        results.print(f"Caught cheating, and left out: {name_parties(computation['cheaters'])}.")
    for name in computation["zeroed_inputs"]:
        results.print(printable(f'Input "{name}" was not of its type, and counted as 0.'))
    if computation["secrets"]:
        _print_secret_use(computation)
    if computation["unsaved"]:
        results.print("The engine's disk is full, so it holds this in memory. Free some space before you stop it.")
    if signed := computation.get("transcript"):
        asking = name_parties(signed["asked_by"])
        results.print(f"All parties signed a transcript of {signed['bytes']:,} bytes, which {asking} asked for.")
    if computation["error"]:
        results.print(printable(target.complete_hint(computation["error"]["detail"])))
        if computation["outputs"]:
            results.print("These outputs had been opened and checked before it failed:")
    return program_io.print_outputs(program_io.outputs_of(computation))


def _print_secret_use(computation: JsonObject) -> None:
    """Print which stored secrets a computation loaded, stored or discarded."""
    report = computation["secrets"]
    for name, version in report["discarded"].items():
        results.print(f'Discarded version {version} of "{name}": its computation succeeded at no party.')
    for name, version in report["loaded"].items():
        recovered = " This party's share was missing or wrong, and was recovered." * (name in report["recovered"])
        results.print(f'Loaded version {version} of "{name}".{recovered}')
    for name in report["weaker"]:
        security = security_text(computation)
        results.print(f'"{name}" has a lower level than this run, so the result has security {security}.')
    for name, version in report["stored"].items():
        results.print(f'Stored version {version} of "{name}".')
