"""Commands that look after a party's folder: `backup`, `restore` and `rotate`."""

import contextlib
import getpass
import math
import os
import shlex
import sys
import tempfile
from datetime import UTC, datetime
from pathlib import Path
from typing import Annotated, Any

import typer

from triplemint.cli import options as opt
from triplemint.cli.output import messages, print_json, printable, results
from triplemint.common.errors import Conflict, InvalidInput
from triplemint.common.folder import CARD_FILE, PartyFolder, sync
from triplemint.common.identity import CERTIFICATE_DAYS
from triplemint.upkeep import backup as backups

PassphraseFile = Annotated[
    Path | None, typer.Option(help="Its first line is the passphrase. Or set TRIPLEMINT_PASSPHRASE, or be asked.")
]
_MAX_PASSPHRASE = 4096


def backup(
    file: Annotated[Path, typer.Argument(help="A new file, or - for standard output.")],
    folder: opt.PartyDir = None,
    cluster: opt.ClusterFile = None,
    party: opt.PartyNumber = None,
    passphrase_file: PassphraseFile = None,
    as_json: opt.AsJson = False,
) -> None:
    """Save this party's keys, settings, secrets, collections and results under a passphrase. Never its stock."""
    own, piped = find_folder(folder, cluster, party), str(file) == "-"
    if piped and (as_json or sys.stdout.isatty()):
        raise InvalidInput("standard output cannot take the backup.", hint="name a file, or pipe it without --json.")
    if not piped and os.path.lexists(file):
        raise Conflict(f"{file} exists.", hint="choose a new name: a backup is never overwritten.")
    if not file.parent.is_dir():
        raise InvalidInput(f"there is no folder {file.parent}.", hint="make it, or choose another place.")
    chunks = backups.back_up(own, _passphrase(passphrase_file, twice=True))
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
    for path in backups.left_out(own):
        messages.print(f"{path} is outside the folder, and is not in the backup.")
    if as_json:
        print_json({"name": own.card.name, "file": str(file), "bytes": file.stat().st_size})
    else:
        (messages if piped else results).print(f"Backed up {own.card.name}, without its stock. Keep the passphrase.")


def restore(
    file: Annotated[Path, typer.Argument(help="A backup, or - for standard input.")],
    folder: Annotated[Path, typer.Option("--dir", help="A new or empty folder for the party.")],
    keep_tokens: Annotated[
        bool, typer.Option("--keep-tokens", help="Keep the backup's tokens, even those that were revoked since.")
    ] = False,
    passphrase_file: PassphraseFile = None,
    as_json: opt.AsJson = False,
) -> None:
    """Make a party's folder from a backup. When its node starts, all parties give up the stock that they shared."""
    if str(file) != "-" and (not file.exists() or file.is_dir()):
        raise InvalidInput(f"there is no file {file}.", hint="give a file that `triplemint backup` wrote.")
    with contextlib.nullcontext(sys.stdin.buffer) if str(file) == "-" else file.open("rb") as sealed:
        passphrase = _passphrase(passphrase_file, twice=False)
        own, revoked, stopped = backups.restore(sealed, passphrase, folder, keep_tokens=keep_tokens)
    if as_json:
        tokens = [token.model_dump(mode="json") for token in revoked]
        return print_json(
            {"name": own.card.name, "dir": str(own.path), "revoked_tokens": tokens, "stopped_collections": stopped}
        )
    results.print(f"Restored {own.card.name} in {folder}. Stop its old services for good, then start these.")
    results.print("Every party's stock is void from then on: order more.")
    if not keep_tokens:
        results.print("All earlier tokens are revoked, and keys/token is new.")
    if usable := [token for token in revoked if not token.expired]:
        results.print("Some of these may have been revoked after the backup. Create anew only those still in use:")
    for token in usable:
        left = token.expires_at and math.ceil((token.expires_at - datetime.now(UTC)).total_seconds() / 3600)
        options = [
            "--scope",
            ",".join(token.scopes),
            "--expires",
            "never" if left is None else f"{left}h",
            "--dir",
            str(folder),
        ]
        results.print(printable(f"  triplemint tokens create {shlex.join([token.name, *options])}"))
    for name in stopped:
        results.print(
            f'"{name}" takes no more values. For the next step: triplemint collections show {name} --dir {folder}'
        )
    return results.print(f"Then run: triplemint doctor --dir {folder}")


def rotate(
    folder: opt.PartyDir = None,
    cluster: opt.ClusterFile = None,
    party: opt.PartyNumber = None,
    days: Annotated[int, typer.Option(min=1, max=CERTIFICATE_DAYS, help="Its lifetime.")] = CERTIFICATE_DAYS,
    host: Annotated[str | None, typer.Option(help="A new name or address for the card.")] = None,
    engine_host: Annotated[str | None, typer.Option(help="The engine's, if it is another.")] = None,
    node_port: Annotated[int | None, typer.Option(min=1, max=65_535, help="Where peers find the node.")] = None,
    engine_port: Annotated[int | None, typer.Option(min=1, max=65_535, help="Where they find the engine.")] = None,
    as_json: opt.AsJson = False,
) -> None:
    """Make a new certificate, and a card for the other parties to add. Stock stays, and nothing needs a restart."""
    own = find_folder(folder, cluster, party)
    ports = {"node": node_port or own.card.ports["node"], "engine": engine_port or own.card.ports["engine"]}
    places: dict[str, Any] = {"ports": ports}
    if host is not None or engine_host is not None:
        places |= {"host": own.card.host if host is None else host, "engine_host": engine_host}
    card = own.rotate(days, **places).card
    if as_json:
        return print_json({"name": card.name, "card": str(own.path / CARD_FILE), "serial": card.serial})
    results.print(f"Send {own.path / CARD_FILE} to every other party. Each runs, with no restart:")
    results.print(f"  triplemint peers add --dir ITS_FOLDER {CARD_FILE}")
    return results.print("Until it has, it accepts your earlier certificate. `triplemint doctor` shows who has not.")


def find_folder(folder: Path | None, cluster: Path | None, party: int | None) -> PartyFolder:
    if folder and not cluster:
        return PartyFolder(folder)
    if cluster and party is not None and not folder:
        return PartyFolder((cluster if cluster.is_dir() else cluster.parent) / f"party{party}")
    raise InvalidInput("this command works on one party's folder.", hint="give --dir, or --cluster and --party.")


def _passphrase(file: Path | None, *, twice: bool) -> str:
    if file:
        with file.open(encoding="utf-8-sig", errors="surrogateescape") as lines:
            passphrase = lines.readline(_MAX_PASSPHRASE + 1).rstrip("\n")
    elif not (passphrase := os.environ.get("TRIPLEMINT_PASSPHRASE", "")):
        if not sys.stdin.isatty():
            raise InvalidInput("no passphrase was given.", hint="give --passphrase-file, or set TRIPLEMINT_PASSPHRASE.")
        passphrase = getpass.getpass("Passphrase: ")
        if twice and getpass.getpass("The same again: ") != passphrase:
            raise InvalidInput("the two passphrases differ.", hint="try again.")
    if len(passphrase) > _MAX_PASSPHRASE:
        raise InvalidInput(f"the passphrase is over {_MAX_PASSPHRASE:,} characters.", hint="use a shorter one.")
    return passphrase
