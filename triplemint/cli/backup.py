"""The `backup` and `restore` commands."""

import contextlib
import getpass
import math
import os
import shlex
import sys
import tempfile
from datetime import UTC, datetime
from pathlib import Path
from typing import Annotated

import typer

from triplemint.admin import backup as backups
from triplemint.cli import options as opt
from triplemint.cli.output import messages, print_json, printable, results
from triplemint.common.errors import Conflict, InvalidInput
from triplemint.common.party.folder import sync

PassphraseFile = Annotated[
    Path | None,
    typer.Option(help="A file whose first line is the passphrase. Default: TRIPLEMINT_PASSPHRASE, or a prompt."),
]
_MAX_PASSPHRASE_LENGTH = 4096


def backup(
    target: opt.Target,
    file: Annotated[Path, typer.Argument(help="A new file, or - for standard output.")],
    passphrase_file: PassphraseFile = None,
    as_json: opt.AsJson = False,
) -> None:
    """Save this party's keys, settings, secrets, collections and results, encrypted under a passphrase.

    Stock is never saved, because restored stock could be spent twice.
    """
    party_folder, piped = target.party_folder(), str(file) == "-"
    if piped and (as_json or sys.stdout.isatty()):
        raise InvalidInput("standard output cannot take the backup.", hint="name a file, or pipe it without --json.")
    if not piped and os.path.lexists(file):
        raise Conflict(f"{file} exists.", hint="choose a new name: a backup is never overwritten.")
    if not file.parent.is_dir():
        raise InvalidInput(f"there is no folder {file.parent}.", hint="make it, or choose another place.")
    chunks = backups.back_up(party_folder, _read_passphrase(passphrase_file, confirm=True))
    if piped:
        sys.stdout.buffer.writelines(chunks)
        sys.stdout.buffer.flush()
    else:
        with tempfile.TemporaryDirectory(dir=file.parent) as scratch:
            (partial := Path(scratch, "backup")).touch(0o600)
            with partial.open("wb") as output:
                output.writelines(chunks)
                output.flush()
                sync(output.fileno())
            partial.rename(file)
    for path in backups.excluded_files(party_folder):
        messages.print(f"{path} is outside the folder, and is not in the backup.")
    if as_json:
        print_json({"name": party_folder.card.name, "file": str(file), "bytes": file.stat().st_size})
    else:
        console = messages if piped else results
        console.print(f"Backed up {party_folder.card.name}, without its stock. Keep the passphrase.")


def restore(
    file: Annotated[Path, typer.Argument(help="A backup, or - for standard input.")],
    folder: Annotated[Path, typer.Option("--dir", help="A new or empty folder for the party.")],
    keep_tokens: Annotated[
        bool, typer.Option("--keep-tokens", help="Keep the backup's tokens, even those that were revoked since.")
    ] = False,
    passphrase_file: PassphraseFile = None,
    as_json: opt.AsJson = False,
) -> None:
    """Recreate a party's folder from a backup. When its node starts, all parties discard their stock."""
    if str(file) != "-" and (not file.exists() or file.is_dir()):
        raise InvalidInput(f"there is no file {file}.", hint="give a file that `triplemint backup` wrote.")
    with contextlib.nullcontext(sys.stdin.buffer) if str(file) == "-" else file.open("rb") as encrypted:
        passphrase = _read_passphrase(passphrase_file, confirm=False)
        party_folder, revoked, stopped = backups.restore(encrypted, passphrase, folder, keep_tokens=keep_tokens)
    if as_json:
        tokens = [token.model_dump(mode="json") for token in revoked]
        return print_json(
            {
                "name": party_folder.card.name,
                "dir": str(party_folder.path),
                "revoked_tokens": tokens,
                "stopped_collections": stopped,
            }
        )
    results.print(
        f"Restored {party_folder.card.name} in {folder}. Stop its old services permanently, then start these."
    )
    results.print("Once its node starts, every party's stock is void: order more.")
    if not keep_tokens:
        results.print("All earlier tokens are revoked, and keys/token is new.")
    if usable := [token for token in revoked if not token.expired]:
        results.print("Some of these may have been revoked after the backup. Recreate only those still in use:")
    target = opt.Target(folder=folder)
    for token in usable:
        hours = token.expires_at and math.ceil((token.expires_at - datetime.now(UTC)).total_seconds() / 3600)
        words = [token.name, "--scope", ",".join(token.scopes), "--expires", "never" if hours is None else f"{hours}h"]
        results.print(printable("  " + target.command(f"tokens create {shlex.join(words)}")))
    for name in stopped:
        results.print(
            f'"{name}" takes no more values. For the next step: ' + target.command(f"collections show {name}")
        )
    return results.print(f"Then run: {target.command('doctor')}")


def _read_passphrase(file: Path | None, *, confirm: bool) -> str:
    if file:
        with file.open(encoding="utf-8-sig", errors="surrogateescape") as lines:
            passphrase = lines.readline(_MAX_PASSPHRASE_LENGTH + 1).rstrip("\n")
    elif not (passphrase := os.environ.get("TRIPLEMINT_PASSPHRASE", "")):
        if not sys.stdin.isatty():
            raise InvalidInput("no passphrase was given.", hint="give --passphrase-file, or set TRIPLEMINT_PASSPHRASE.")
        passphrase = getpass.getpass("Passphrase: ")
        if confirm and getpass.getpass("The same again: ") != passphrase:
            raise InvalidInput("the two passphrases differ.", hint="try again.")
    if len(passphrase) > _MAX_PASSPHRASE_LENGTH:
        raise InvalidInput(f"the passphrase is over {_MAX_PASSPHRASE_LENGTH:,} characters.", hint="use a shorter one.")
    return passphrase
