"""The `collections` commands, with which the parties open, fill and close a collection."""

import re
from typing import Annotated

import typer

from triplemint.cli import options as opt
from triplemint.cli.output import messages, print_json, print_table, printable, results, state_printer, timestamp
from triplemint.client import JsonObject
from triplemint.common.errors import InvalidInput, name_parties
from triplemint.common.stock import DEFAULT_PROTOCOL, DEFAULT_SECURITY, DEFAULT_TIMEOUT
from triplemint.online.io.dtypes import Bit, DType, Field, Fixed, Int, dtype_from_json

collections = typer.Typer(no_args_is_help=True, help="Collect secret values from outsiders, one value from each.")

Name = Annotated[str, typer.Argument(metavar="NAME", help="The collection's name, the same at every party.")]


@collections.command("open")
def open_collection(
    target: opt.Target,
    name: Name,
    max_rows: Annotated[int, typer.Option(help="The maximum number of contributors.")],
    dtype: Annotated[str, typer.Option("--type", help="int:BITS, fixed:BITS:FRACTION_BITS, bit or field.")],
    issuer: Annotated[
        list[str] | None, typer.Option(help="A party that may issue invitations. May be repeated. Default: party 1.")
    ] = None,
    url: Annotated[
        str | None, typer.Option(help="Where contributors reach this party's engine, if not at its own address.")
    ] = None,
    timeout: opt.Timeout = DEFAULT_TIMEOUT,
    protocol: Annotated[str, typer.Option(help="orlandi or dgkn.")] = DEFAULT_PROTOCOL,
    security: opt.Security = DEFAULT_SECURITY,
    insecure: opt.Insecure = False,
    as_json: opt.AsJson = False,
) -> None:
    """Consent to a collection. It opens when every party has given the same name and terms."""
    client, level = target.connect().collections, opt.level(protocol, security, insecure)
    issuers = list(map(opt.parse_party, issuer or ["1"]))
    found = client.open(
        name, max_rows, _parse_type(dtype), issuers=issuers, url=url, timeout=timeout, wait=False, **level
    )
    _print_collection(found if found["state"] == "open" else client.follow(name, state_printer(_state)), as_json)


@collections.command()
def invite(
    target: opt.Target,
    name: Name,
    count: Annotated[int, typer.Option(help="The number of invitations. Each is for one row.")] = 1,
    expires_in: Annotated[str, typer.Option(help="How long they are valid, such as 90s, 30m, 12h or 7d.")] = "7d",
    row: Annotated[int | None, typer.Option(help="Reissue this row's lost or expired invitation.")] = None,
    as_json: opt.AsJson = False,
) -> None:
    """Print single-use invitations, one per line. Each is a secret, and cannot be shown again."""
    if not (match := re.fullmatch(r"([0-9]{1,9})([smhd]?)", expires_in)):
        raise InvalidInput("--expires-in is not a length of time.", hint="write, say, 90s, 30m, 12h or 7d.")
    client = target.connect().collections
    issued = client.invite(name, count, expires_in=int(match[1]) * opt.SECONDS_PER_UNIT[match[2] or "s"], row=row)
    if as_json:
        return print_json({"invitations": issued})
    print("\n".join(entry["invitation"] for entry in issued), flush=True)
    first, last = issued[0], issued[-1]
    rows = f"row {first['row']}" if first is last else f"rows {first['row']} to {last['row']}, in order"
    return messages.print(f"For {rows}; valid until {timestamp(first['expires_at'])} UTC.")


@collections.command()
def close(target: opt.Target, name: Name, timeout: opt.Timeout = DEFAULT_TIMEOUT, as_json: opt.AsJson = False) -> None:
    """Consent to closing a collection. Once every party has, its rows are fixed and programs can read them."""
    client = target.connect().collections
    client.close(name, timeout=timeout, wait=False)
    _print_collection(client.follow(name, state_printer(_state)), as_json)


@collections.command("list")
def list_collections(target: opt.Target, as_json: opt.AsJson = False) -> None:
    """List collections, newest first."""
    found = target.connect().collections.list()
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
def show(target: opt.Target, name: Name, as_json: opt.AsJson = False) -> None:
    """Show a collection, and how many rows have arrived."""
    _print_collection(target.connect().collections.get(name), as_json)


@collections.command()
def delete(target: opt.Target, name: Name, as_json: opt.AsJson = False) -> None:
    """Erase this party's rows and shares of a collection. This cannot be undone."""
    collection = target.connect().collections.delete(name)
    if as_json:
        print_json(collection)
    else:
        results.print(f'"{name}" was deleted at this party.')


def _parse_type(text: str) -> DType:
    """Parse --type. The spelling of a program, such as tm.Int(16), is accepted too."""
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


def _state(collection: JsonObject) -> str:
    waiting = collection["waiting_for"]
    return f"{collection['state']}, waiting for {name_parties(waiting)}" if waiting else str(collection["state"])


def _print_collection(collection: JsonObject, as_json: bool) -> None:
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
