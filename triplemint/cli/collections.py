"""Commands for collections: the parties' own, and `submit` for outsiders."""

import re
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Annotated

import typer

from triplemint.cli import options as opt
from triplemint.cli.output import messages, print_json, print_table, printable, results
from triplemint.client import Document
from triplemint.common.errors import InvalidInput, name_parties
from triplemint.common.stock import DEFAULT_PROTOCOL, DEFAULT_SECURITY, DEFAULT_TIMEOUT
from triplemint.contributor import DEFAULT_PATIENCE, read_invitation, require_trusted
from triplemint.contributor import submit as send
from triplemint.online.dtypes import Bit, DType, Field, Fixed, Int, dtype_from_json

collections = typer.Typer(no_args_is_help=True, help="Take values from outsiders, who each send one and leave.")

Name = Annotated[str, typer.Argument(metavar="NAME")]
Patience = Annotated[float, typer.Option(help="Seconds to wait for the other parties.")]

_UNITS = {"": 1, "s": 1, "m": 60, "h": 3600, "d": 86_400}
_MAX_VALUE_CHARACTERS = 1000


@collections.command("open")
def open_collection(
    name: Name,
    max_rows: Annotated[int, typer.Option(help="The most contributors that it takes.")],
    dtype: Annotated[str, typer.Option("--type", help="int:BITS, fixed:BITS:FRACTION_BITS, bit or field.")],
    issuer: Annotated[
        list[int] | None, typer.Option(help="A party that may invite; repeat it for more. The default is party 1.")
    ] = None,
    url: Annotated[
        str | None, typer.Option(help="Where contributors reach this party's engine, if not at its own address.")
    ] = None,
    timeout: Patience = DEFAULT_TIMEOUT,
    protocol: Annotated[str, typer.Option(help="orlandi or dgkn.")] = DEFAULT_PROTOCOL,
    security: opt.Security = DEFAULT_SECURITY,
    insecure: opt.Insecure = False,
    cluster: opt.ClusterFile = None,
    party: opt.PartyNumber = None,
    folder: opt.PartyDir = None,
    as_json: opt.AsJson = False,
) -> None:
    """Consent to a collection. It opens when every party has given the same name and terms."""
    client, level = opt.find_party(cluster, party, folder).collections, opt.level(protocol, security, insecure)
    found = client.open(
        name, max_rows, _type(dtype), issuers=issuer or [1], url=url, timeout=timeout, wait=False, **level
    )
    _print(found if found["state"] == "open" else client.follow(name, _announcer()), as_json)


@collections.command()
def invite(
    name: Name,
    count: Annotated[int, typer.Option(help="How many, each for a row of its own.")] = 1,
    expires_in: Annotated[str, typer.Option(help="How long they last, such as 90s, 30m, 12h or 7d.")] = "7d",
    row: Annotated[int | None, typer.Option(help="Invite to this row again, as its invitation is lost or old.")] = None,
    cluster: opt.ClusterFile = None,
    party: opt.PartyNumber = None,
    folder: opt.PartyDir = None,
    as_json: opt.AsJson = False,
) -> None:
    """Print single-use invitations, one a line. Each is a secret, and is shown only now."""
    if not (match := re.fullmatch(r"([0-9]{1,9})([smhd]?)", expires_in)):
        raise InvalidInput("--expires-in is not a length of time.", hint="write, say, 90s, 30m, 12h or 7d.")
    client = opt.find_party(cluster, party, folder).collections
    issued = client.invite(name, count, expires_in=int(match[1]) * _UNITS[match[2]], row=row)
    if as_json:
        return print_json({"invitations": issued})
    print("\n".join(entry["invitation"] for entry in issued), flush=True)
    first, last = issued[0], issued[-1]
    rows = f"row {first['row']}" if first is last else f"rows {first['row']} to {last['row']}, in order"
    return messages.print(f"For {rows}; valid until {_time(first['expires_at'])} UTC.")


@collections.command()
def close(
    name: Name,
    timeout: Patience = DEFAULT_TIMEOUT,
    cluster: opt.ClusterFile = None,
    party: opt.PartyNumber = None,
    folder: opt.PartyDir = None,
    as_json: opt.AsJson = False,
) -> None:
    """Consent to closing. When every party has, the rows are fixed and programs can read them."""
    client = opt.find_party(cluster, party, folder).collections
    client.close(name, timeout=timeout, wait=False)
    _print(client.follow(name, _announcer()), as_json)


@collections.command("list")
def list_collections(
    cluster: opt.ClusterFile = None,
    party: opt.PartyNumber = None,
    folder: opt.PartyDir = None,
    as_json: opt.AsJson = False,
) -> None:
    """List collections, newest first."""
    found = opt.find_party(cluster, party, folder).collections.list()
    if as_json:
        print_json({"collections": found})
    elif found:
        rows = [
            (c["name"], dtype_from_json(c["dtype"]), c["protocol"], c["rows"], c["max_rows"], _state(c)) for c in found
        ]
        print_table(["name", "type", "protocol", "rows", "at most", "state"], rows)
    else:
        results.print("No collections yet.")


@collections.command()
def show(
    name: Name,
    cluster: opt.ClusterFile = None,
    party: opt.PartyNumber = None,
    folder: opt.PartyDir = None,
    as_json: opt.AsJson = False,
) -> None:
    """Show a collection, and how many rows have arrived."""
    _print(opt.find_party(cluster, party, folder).collections.get(name), as_json)


@collections.command()
def delete(
    name: Name,
    cluster: opt.ClusterFile = None,
    party: opt.PartyNumber = None,
    folder: opt.PartyDir = None,
    as_json: opt.AsJson = False,
) -> None:
    """Erase this party's rows and shares of a collection, for good."""
    collection = opt.find_party(cluster, party, folder).collections.delete(name)
    if as_json:
        print_json(collection)
    else:
        results.print(f'"{name}" was deleted at this party.')


def submit(
    invitation: Annotated[str, typer.Argument(metavar="INVITATION", help="Its text, or a file that holds it.")],
    value: Annotated[
        str | None, typer.Option(help="A number. Without it, you are asked, or standard input is read.")
    ] = None,
    receipt: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Where to keep the receipt. The default is in this folder.")
    ] = None,
    fingerprint: Annotated[
        str | None, typer.Option(help="The cluster's, from a party that you trust. Required off loopback.")
    ] = None,
    trust_invitation: Annotated[
        bool,
        typer.Option("--trust-invitation", help="Send without a fingerprint. Whoever invited you can read the value."),
    ] = False,
    timeout: Annotated[float, typer.Option(help="Seconds to keep trying a party.")] = DEFAULT_PATIENCE,
    as_json: opt.AsJson = False,
) -> None:
    """Send one value to a collection, as an outsider. No party learns it. After a failure, run it again."""
    invited = read_invitation(invitation.removeprefix("@"))
    charter, row = invited.charter, invited.ticket.row
    require_trusted(charter, fingerprint, trust_invitation=trust_invitation)
    names = ", ".join(member.name for member in charter.members)
    messages.print(f'Row {row} of "{charter.name}", one {charter.terms.type}, held by {names}.')
    messages.print(f"Their cluster's fingerprint: {charter.fingerprint.hex()}")
    if value is None:
        asked = sys.stdin.isatty()
        value = typer.prompt("Value", hide_input=True, err=True) if asked else sys.stdin.read(_MAX_VALUE_CHARACTERS + 1)
    if len(value) > _MAX_VALUE_CHARACTERS:
        raise InvalidInput(f"the value has more than {_MAX_VALUE_CHARACTERS:,} characters.", hint="give one number.")
    path = receipt or Path(f"{charter.name}-{charter.id.hex()[:8]}-row{row}.receipt.json")
    signed = send(
        invited,
        value.strip(),
        receipt=path,
        fingerprint=fingerprint,
        trust_invitation=trust_invitation,
        timeout=timeout,
    )
    if as_json:
        print_json(signed.model_dump(mode="json"))
    else:
        results.print(printable(f"All {len(charter.members)} parties have signed for it. The receipt is {path}."))


def _type(text: str) -> DType:
    """Also as a program spells it, such as tm.Int(16)."""
    match re.findall(r"[a-z]+|[0-9]{1,9}|[^\s:,()]", text.lower().removeprefix("tm.")):
        case ["int", bits] if bits.isdecimal():
            return Int(int(bits))
        case ["fixed", bits, fraction_bits] if bits.isdecimal() and fraction_bits.isdecimal():
            return Fixed(int(bits), int(fraction_bits))
        case ["bit"]:
            return Bit
        case ["field"]:
            return Field
    raise InvalidInput("--type is not a type.", hint="write, say, int:16, fixed:31:16, bit or field.")


def _announcer() -> Callable[[Document], None]:
    said = ""

    def say(collection: Document) -> None:
        nonlocal said
        if said != (state := _state(collection)):
            messages.print(f'"{collection["name"]}": {state}')
            said = state

    return say


def _state(collection: Document) -> str:
    waiting = collection["waiting_for"]
    return f"{collection['state']}, waiting for {name_parties(waiting)}" if waiting else str(collection["state"])


def _time(text: str) -> str:
    return text[:19].replace("T", " ")


def _print(collection: Document, as_json: bool) -> None:
    if as_json:
        print_json(collection)
        return
    dtype = dtype_from_json(collection["dtype"])
    results.print(f'"{collection["name"]}": {_state(collection)}; {dtype} under {collection["protocol"]}')
    results.print(
        f"{collection['rows']:,} of at most {collection['max_rows']:,} rows have arrived. "
        f"This party has invited {collection['invited']:,}."
    )
    if collection["spoiled"]:
        results.print(f"Rows that were not of the type, and count as absent: {collection['spoiled']}")
    if collection["cheaters"]:
        results.print(f"Caught cheating, and corrected: {name_parties(collection['cheaters'])}.")
    if collection["error"]:
        results.print(printable(collection["error"]["detail"]))
