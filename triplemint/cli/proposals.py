"""The `propose` command, and the `proposals` commands."""

import re
import shlex
from typing import Annotated

import typer

from triplemint.cli import options as opt
from triplemint.cli import program_io
from triplemint.cli.account import print_account
from triplemint.cli.output import messages, print_json, print_table, printable, results, state_printer, timestamp
from triplemint.cli.program_loader import load_program
from triplemint.client import JsonObject
from triplemint.common.errors import InvalidInput
from triplemint.common.stock import DEFAULT_PROTOCOL, DEFAULT_SECURITY, DEFAULT_TIMEOUT
from triplemint.online.disclosure.model import Account

proposals = typer.Typer(no_args_is_help=True, help="Read, approve, reject and withdraw proposals.")

Name = Annotated[str, typer.Argument(metavar="NAME", help="The proposal's name.")]
AllowRaw = Annotated[
    list[str] | None,
    typer.Option(
        metavar="OUTPUT",
        help="Let this output expose single values or rows of this party, "
        "of a stored secret or of a collection. May be repeated.",
    ),
]
MessageTimeout = Annotated[float, typer.Option(help="Seconds to wait for another party's message, once it runs.")]


def propose(
    target: opt.Target,
    program: opt.ProgramPath,
    name: Annotated[str, typer.Option(help="The name of the proposal, and later of its computation.")],
    inputs: program_io.Inputs = None,
    note: Annotated[str, typer.Option(help="A text for the other parties to read.")] = "",
    expires: Annotated[str, typer.Option(help="It must start within this time, such as 30m, 12h or 7d.")] = "7d",
    allow_raw: AllowRaw = None,
    transcript: Annotated[
        bool, typer.Option("--transcript", help="Have all parties sign a transcript for `audit` (orlandi only).")
    ] = False,
    # A proposal always does what these options of `run` ask for.
    prepare: Annotated[bool, typer.Option("--prepare", hidden=True, help="Has no effect.")] = False,
    detach: Annotated[bool, typer.Option("--detach", hidden=True, help="Has no effect.")] = False,
    refuse_transcript: Annotated[
        bool, typer.Option("--refuse-transcript", hidden=True, help="The default without --transcript.")
    ] = False,
    param: opt.Params = None,
    timeout: MessageTimeout = DEFAULT_TIMEOUT,
    protocol: opt.Protocol = DEFAULT_PROTOCOL,
    security: opt.Security = DEFAULT_SECURITY,
    insecure: opt.Insecure = False,
    decimal: program_io.DecimalMark = None,
    separator: program_io.Separator = None,
    sheet: program_io.Sheet = None,
    as_json: opt.AsJson = False,
) -> None:
    """Offer a computation to the other parties, and approve it with this party's inputs.

    It returns at once. When all have approved, any missing stock is ordered, and it runs by itself.
    """
    if not (lifetime := re.fullmatch(r"([0-9]{1,9})([smhd]?)", expires)):
        raise InvalidInput("--expires is not a length of time.", hint="write, say, 90s, 30m, 12h or 7d.")
    if transcript and refuse_transcript:
        raise InvalidInput("both --transcript and --refuse-transcript were given.", hint="give one of them.")
    client = target.connect()
    compiled = load_program(program, param, client.names)
    proposal = client.propose(
        compiled,
        name=name,
        inputs=program_io.InputOptions(inputs, decimal, separator, sheet).read(compiled),
        params=opt.parse_assignments("--param", param),
        note=note,
        expires_in=int(lifetime[1]) * opt.SECONDS_PER_UNIT[lifetime[2] or "s"],
        allow_raw=allow_raw or (),
        timeout=timeout,
        transcript=transcript,
        **opt.level(protocol, security, insecure),
    )
    _print_proposal(proposal, target, as_json)


@proposals.command("list")
def list_proposals(target: opt.Target, as_json: opt.AsJson = False) -> None:
    """List proposals, newest first."""
    found = target.connect().proposals.list()
    if as_json:
        print_json({"proposals": found})
    elif found:
        rows = [(p["name"], p["proposer"], timestamp(p["expires_at"]), _state(p)) for p in found]
        print_table(["name", "proposer", "expires (UTC)", "state"], rows)
    else:
        results.print("No proposals yet.")


@proposals.command()
def show(target: opt.Target, name: Name, as_json: opt.AsJson = False) -> None:
    """Show a proposal, and what this party's engine finds that it would reveal."""
    _print_proposal(target.connect().proposals.show(name), target, as_json)


@proposals.command()
def approve(
    target: opt.Target,
    name: Name,
    inputs: program_io.Inputs = None,
    digest: Annotated[str | None, typer.Option(help="Approve only the proposal that had this digest.")] = None,
    allow_raw: AllowRaw = None,
    wait: Annotated[bool, typer.Option("--wait", help="Wait for the result, and exit as `run` would.")] = False,
    output: program_io.OutputFile = None,
    timeout: MessageTimeout = DEFAULT_TIMEOUT,
    decimal: program_io.DecimalMark = None,
    separator: program_io.Separator = None,
    sheet: program_io.Sheet = None,
    as_json: opt.AsJson = False,
) -> None:
    """Consent to a proposal, with this party's inputs. They wait encrypted on its engine's disk until it ends.

    Ctrl-C during --wait only stops the waiting. To take the approval back, use `proposals withdraw`.
    """
    if output and not wait:
        raise InvalidInput("there is no result for --output yet.", hint="add --wait.")
    sources = program_io.InputOptions(inputs, decimal, separator, sheet)
    sources.check_output(output)
    client = target.connect().proposals
    values = sources.read(client.program(name))
    proposal = client.approve(name, inputs=values, digest=digest, allow_raw=allow_raw or (), timeout=timeout)
    if not wait:
        return _print_decision(proposal, target, as_json)
    # Imported here, so that the other commands do not load it.
    from triplemint.cli import compute

    client.await_start(proposal, state_printer(_state))
    return compute.show(target, name, wait=True, output=output, as_json=as_json)


@proposals.command()
def reject(
    target: opt.Target,
    name: Name,
    reason: Annotated[str, typer.Option(help="A text for the other parties to read.")] = "",
    as_json: opt.AsJson = False,
) -> None:
    """End a proposal at every party."""
    _print_decision(target.connect().proposals.reject(name, reason), target, as_json)


@proposals.command()
def withdraw(target: opt.Target, name: Name, as_json: opt.AsJson = False) -> None:
    """Take back this party's proposal or approval. That ends it at every party, and erases the inputs."""
    _print_decision(target.connect().proposals.withdraw(name), target, as_json)


def _state(proposal: JsonObject) -> str:
    state = proposal["state"]
    if proposal["awaits_this_party"]:
        return f"{state}, waiting for this party"
    if state == "pending":
        return f"pending, approved by {', '.join(proposal['approved_by'])}"
    if proposal["succeeded"]:
        return f"{state}, and has run"
    if proposal["waiting"]:
        return f"{state}; {_one_line(proposal['waiting'])}"
    if state in ("rejected", "withdrawn"):
        return f"{state} by {proposal['ended_by']}"
    return (
        f"approved, but it stopped at {proposal['ended_by']}" if state == "approved" and proposal["ended_by"] else state
    )


def _one_line(text: str) -> str:
    """Make a peer's text printable, on one line, so that it cannot pose as a line of the account."""
    return printable(" ".join(text.split()))


def _print_decision(proposal: JsonObject, target: opt.Target, as_json: bool) -> None:
    if as_json:
        print_json(proposal)
    else:
        results.print(f'"{proposal["name"]}": {_state(proposal)}')
        _print_next_step(proposal, target)


def _print_proposal(proposal: JsonObject, target: opt.Target, as_json: bool) -> None:
    if as_json:
        print_json(proposal)
        return
    proposer = proposal["proposer"]
    results.print(f'"{proposal["name"]}": {_state(proposal)}')
    results.print(
        f"Proposed by {proposer} on {timestamp(proposal['created_at'])} UTC. "
        f"It expires on {timestamp(proposal['expires_at'])} UTC."
    )
    results.print(f"Approved by: {', '.join(proposal['approved_by'])}")
    results.print(f"Digest: {proposal['digest']}")
    params = ", ".join(f"{key}={value}" for key, value in proposal["params"].items())
    for title, text in (("Note", proposal["note"]), ("Parameters", params)):
        if text:
            results.print(f"{title}, in {proposer}'s words: {_one_line(text)}")
    if proposal["reason"]:
        results.print(f"Reason, in {proposal['ended_by']}'s words: {_one_line(proposal['reason'])}")
    if proposal["transcript"]:
        results.print("All parties will sign a transcript, which any of them can show to an auditor.")
    results.print()
    if proposal["reviewed"]:
        print_account(Account.model_validate(proposal), proposal["party"])
        _print_next_step(proposal, target)
    else:
        results.print("This party's engine has not reviewed the program, so there is no account of what it reveals.")


def _print_next_step(proposal: JsonObject, target: opt.Target) -> None:
    name, me = proposal["name"], proposal["party"]
    if proposal["awaits_this_party"]:
        words = ["proposals", "approve", name, "--digest", proposal["digest"]]
        words += [w for i in proposal["inputs"] if i["party"] == me for w in ("--input", f"{i['name']}=@FILE")]
        messages.print("\nTo approve it: " + target.command(_one_line(shlex.join(words))))
        # The option is left out of that command, so that nobody pastes it without reading.
        for raw in Account.model_validate(proposal).raw_names(me):
            option = _one_line(shlex.join(["--allow-raw", raw]))
            messages.print(f"It exposes values or rows that may be this party's, so you would have to add {option}")
    elif proposal["state"] == "approved":
        messages.print("For the result: " + target.command(f"computations show {name} --wait"))
