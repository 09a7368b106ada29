"""The `tokens` commands. With --dir they change the folder directly, so they need no running node."""

import re
import secrets
from datetime import UTC, datetime
from typing import Annotated

import typer
from pydantic import ValidationError

from triplemint.cli import options as opt
from triplemint.cli.output import messages, print_json, print_table, results
from triplemint.client import JsonObject
from triplemint.common.errors import InvalidInput, explain
from triplemint.common.party.folder import SETTINGS_FILE, PartyFolder
from triplemint.common.rest.tokens import SCOPES, TokenRequest, Tokens

tokens = typer.Typer(no_args_is_help=True, help="Manage the API tokens of people, programs and workers.")


@tokens.command()
def create(
    target: opt.Target,
    scope: Annotated[list[str], typer.Option(help="read, jobs, compute, worker or admin. May be repeated.")],
    name: Annotated[str | None, typer.Argument(help="The token's name. Default: its scope and a number.")] = None,
    expires: Annotated[str, typer.Option(help="Its lifetime, such as 30m, 12h or 365d, or never.")] = "90d",
    as_json: opt.AsJson = False,
) -> None:
    """Create a token and print it. Only its hash is stored, so it cannot be shown again."""
    scopes = list(dict.fromkeys(word.strip() for words in scope for word in words.split(",")))
    if unknown := [word for word in scopes if word not in SCOPES]:
        raise InvalidInput(f'"{unknown[0]}" is not a scope.', hint=f"use {', '.join(SCOPES)}.")
    name = f"{scopes[0]}-{secrets.token_hex(3)}" if name is None else name
    try:
        request = TokenRequest.model_validate({"name": name, "scopes": scopes, "expires_in": _parse_lifetime(expires)})
    except ValidationError as problems:
        hint = "give a name of letters, digits and . _ -, and a time from 1s to 3650d."
        raise InvalidInput(explain(problems.errors()), hint=hint) from None
    if store := _local_tokens(target):
        token = store.create(request).model_dump(mode="json")
    else:
        token = target.connect().create_token(**request.model_dump())
    if as_json:
        return print_json(token)
    messages.print(f'Token "{name}" ({", ".join(token["scopes"])}; expires: {_expiry(token)}). It is shown only now:')
    return results.print(token["token"])


@tokens.command("list")
def list_tokens(target: opt.Target, as_json: opt.AsJson = False) -> None:
    """List the tokens, except the folder's own in keys/token."""
    if store := _local_tokens(target):
        found = [info.model_dump(mode="json") for info in store.issued()]
    else:
        found = target.connect().tokens()
    if as_json:
        print_json({"tokens": found})
    elif found:
        print_table(["name", "scopes", "expires"], [(t["name"], ", ".join(t["scopes"]), _expiry(t)) for t in found])
    else:
        results.print(f"No tokens yet. Make one: {target.command('tokens create NAME --scope read')}")


@tokens.command()
def revoke(
    target: opt.Target,
    name: Annotated[str, typer.Argument(metavar="NAME", help="The token's name.")],
    as_json: opt.AsJson = False,
) -> None:
    """Revoke a token immediately, at both the node and the engine."""
    if store := _local_tokens(target):
        revoked = store.revoke(name).model_dump(mode="json")
    else:
        revoked = target.connect().revoke_token(name)
    if as_json:
        print_json(revoked)
    else:
        results.print(f'"{name}" was revoked.')


def _local_tokens(target: opt.Target) -> Tokens | None:
    folder, cluster = target.folder, target.cluster
    return Tokens(PartyFolder(folder)) if folder and not cluster and (folder / SETTINGS_FILE).exists() else None


def _parse_lifetime(text: str) -> int | None:
    if text == "never":
        return None
    if match := re.fullmatch(r"([0-9]{1,12})([smhd])", text):
        return int(match[1]) * opt.SECONDS_PER_UNIT[match[2]]
    raise InvalidInput(f'--expires "{text[:40]}" is not a length of time.', hint="write 45s, 30m, 12h, 365d or never.")


def _expiry(token: JsonObject) -> str:
    if token["expires_at"] is None:
        return "never"
    when = datetime.fromisoformat(token["expires_at"])
    return f"{when:%Y-%m-%d %H:%M} UTC" + " (expired)" * (when <= datetime.now(UTC))
