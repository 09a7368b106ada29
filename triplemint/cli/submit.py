"""The `submit` command, with which an outsider contributes to a collection."""

import sys
from pathlib import Path
from typing import Annotated

import typer

from triplemint.cli import options as opt
from triplemint.cli.output import messages, print_json, printable, results
from triplemint.client.contributor import DEFAULT_SUBMIT_TIMEOUT, read_invitation, require_trusted
from triplemint.client.contributor import submit as send
from triplemint.common.errors import InvalidInput

_MAX_VALUE_CHARACTERS = 1000


def submit(
    invitation: Annotated[str, typer.Argument(metavar="INVITATION", help="The invitation, or a file with it.")],
    value: Annotated[str | None, typer.Option(help="The number to send. Default: a prompt, or standard input.")] = None,
    receipt: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Where to save the receipt. Default: the current folder.")
    ] = None,
    fingerprint: Annotated[
        str | None, typer.Option(help="The cluster's fingerprint, from a party you trust. Required off loopback.")
    ] = None,
    trust_invitation: Annotated[
        bool,
        typer.Option("--trust-invitation", help="Send without a fingerprint. Whoever invited you can read the value."),
    ] = False,
    timeout: Annotated[float, typer.Option(help="Seconds to keep retrying a party.")] = DEFAULT_SUBMIT_TIMEOUT,
    as_json: opt.AsJson = False,
) -> None:
    """Send one value to a collection, as an outsider. No party learns it. If this fails, it is safe to run it again."""
    parsed = read_invitation(invitation.removeprefix("@"))
    manifest, row = parsed.charter, parsed.ticket.row
    require_trusted(manifest, fingerprint, trust_invitation=trust_invitation)
    names = ", ".join(member.name for member in manifest.members)
    messages.print(f'Row {row} of "{manifest.name}", one {manifest.terms.type}, held by {names}.')
    messages.print(f"Their cluster's fingerprint: {manifest.fingerprint.hex()}")
    if value is None:
        interactive = sys.stdin.isatty()
        value = (
            typer.prompt("Value", hide_input=True, err=True)
            if interactive
            else sys.stdin.read(_MAX_VALUE_CHARACTERS + 1)
        )
    if len(value) > _MAX_VALUE_CHARACTERS:
        raise InvalidInput(f"the value has more than {_MAX_VALUE_CHARACTERS:,} characters.", hint="give one number.")
    path = receipt or Path(f"{manifest.name}-{manifest.id.hex()[:8]}-row{row}.receipt.json")
    signed = send(
        parsed,
        value.strip(),
        receipt=path,
        fingerprint=fingerprint,
        trust_invitation=trust_invitation,
        timeout=timeout,
    )
    if as_json:
        print_json(signed.model_dump(mode="json"))
    else:
        results.print(printable(f"All {len(manifest.members)} parties have signed for it. The receipt is {path}."))
