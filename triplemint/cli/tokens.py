"""Commands for tokens. With --dir they change the folder itself, so they need no running node."""

import re
import secrets
from datetime import UTC, datetime
from pathlib import Path
from typing import Annotated

import typer
from pydantic import ValidationError

from triplemint.cli import options as opt
from triplemint.cli.output import messages, print_json, print_table, results
from triplemint.client import Document
from triplemint.common.errors import InvalidInput, explain
from triplemint.common.folder import SETTINGS_FILE, PartyFolder
from triplemint.common.tokens import SCOPES, TokenRequest, Tokens

tokens = typer.Typer(no_args_is_help=True, help="Let people, programs and workers use this party.")

_UNITS = {"s": 1, "m": 60, "h": 3600, "d": 86_400}


@tokens.command()
def create(
    scope: Annotated[list[str], typer.Option(help="read, jobs, compute, worker or admin. May be repeated.")],
    name: Annotated[str | None, typer.Argument(help="Whose it is. Default: its scope and a number.")] = None,
    expires: Annotated[str, typer.Option(help="After how long: 30m, 12h, 365d, or never.")] = "90d",
    cluster: opt.ClusterFile = None,
    party: opt.PartyNumber = None,
    folder: opt.PartyDir = None,
    as_json: opt.AsJson = False,
) -> None:
    """Make a token and print it. Only its digest is kept, so it cannot be shown again."""
    scopes = list(dict.fromkeys(word.strip() for words in scope for word in words.split(",")))
    if unknown := [word for word in scopes if word not in SCOPES]:
        raise InvalidInput(f'"{unknown[0]}" is not a scope.', hint=f"use {', '.join(SCOPES)}.")
    name = f"{scopes[0]}-{secrets.token_hex(3)}" if name is None else name
    try:
        request = TokenRequest.model_validate({"name": name, "scopes": scopes, "expires_in": _seconds(expires)})
    except ValidationError as problems:
        hint = "give a name of letters, digits and . _ -, and a time from 1s to 3650d."
        raise InvalidInput(explain(problems.errors()), hint=hint) from None
    if own := _own(cluster, folder):
        made = own.create(request).model_dump(mode="json")
    else:
        made = opt.find_party(cluster, party, folder).create_token(**request.model_dump())
    if as_json:
        return print_json(made)
    messages.print(f'Token "{name}" ({", ".join(made["scopes"])}; expires: {_expiry(made)}). It is shown only now:')
    return results.print(made["token"])


@tokens.command("list")
def list_tokens(
    cluster: opt.ClusterFile = None,
    party: opt.PartyNumber = None,
    folder: opt.PartyDir = None,
    as_json: opt.AsJson = False,
) -> None:
    """List the tokens. The folder's own, keys/token, is not among them."""
    if own := _own(cluster, folder):
        found = [info.model_dump(mode="json") for info in own.issued()]
    else:
        found = opt.find_party(cluster, party, folder).tokens()
    if as_json:
        print_json({"tokens": found})
    elif found:
        print_table(["name", "scopes", "expires"], [(t["name"], ", ".join(t["scopes"]), _expiry(t)) for t in found])
    else:
        results.print("No tokens yet. Make one: triplemint tokens create NAME --scope read")


@tokens.command()
def revoke(
    name: Annotated[str, typer.Argument(metavar="NAME")],
    cluster: opt.ClusterFile = None,
    party: opt.PartyNumber = None,
    folder: opt.PartyDir = None,
    as_json: opt.AsJson = False,
) -> None:
    """End a token at once, at the node and the engine."""
    if own := _own(cluster, folder):
        revoked = own.revoke(name).model_dump(mode="json")
    else:
        revoked = opt.find_party(cluster, party, folder).revoke_token(name)
    if as_json:
        print_json(revoked)
    else:
        results.print(f'"{name}" was revoked.')


def _own(cluster: Path | None, folder: Path | None) -> Tokens | None:
    return Tokens(PartyFolder(folder)) if folder and not cluster and (folder / SETTINGS_FILE).exists() else None


def _seconds(text: str) -> int | None:
    if text == "never":
        return None
    if match := re.fullmatch(r"([0-9]{1,12})([smhd])", text):
        return int(match[1]) * _UNITS[match[2]]
    raise InvalidInput(f'--expires "{text[:40]}" is not a length of time.', hint="write 45s, 30m, 12h, 365d or never.")


def _expiry(token: Document) -> str:
    if token["expires_at"] is None:
        return "never"
    when = datetime.fromisoformat(token["expires_at"])
    return f"{when:%Y-%m-%d %H:%M} UTC" + " (expired)" * (when <= datetime.now(UTC))
