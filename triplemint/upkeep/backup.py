"""Backups: a tar archive of what a party cannot make again, in an envelope.

Stock must never come back, as it may have been spent since. So no store is copied and then emptied: each is made anew,
and only the tables listed here are filled. A table that someone adds later is left out until it is listed.
"""

import contextlib
import errno
import os
import shutil
import sqlite3
import tarfile
import tempfile
from collections.abc import Iterator
from pathlib import Path, PurePosixPath
from typing import BinaryIO

from triplemint.api import schema
from triplemint.common.errors import Conflict, InvalidInput, StoreDamaged
from triplemint.common.folder import SETTINGS_FILE, PartyFolder
from triplemint.common.formats import refuse_newer
from triplemint.common.identity import SERVICES, Service
from triplemint.online.engine import results
from triplemint.upkeep.envelope import decrypt, encrypt

MIN_PASSPHRASE = 12

# Members that clash, or have an impossible name or size.
_FROM_THE_ARCHIVE = (errno.EISDIR, errno.ENOTDIR, errno.EEXIST, errno.ENAMETOOLONG, errno.EINVAL)
_KEPT_TABLES: dict[Service, tuple[str, ...]] = {"node": ("owner", "refills"), "engine": ("owner", "secrets")}
_FORMATS: dict[Service, int] = {"node": len(schema.MIGRATIONS), "engine": len(results.MIGRATIONS)}


def back_up(folder: PartyFolder, passphrase: str) -> Iterator[bytes]:
    """The services may run meanwhile: each store is read in one transaction."""
    if len(passphrase) < MIN_PASSPHRASE:
        hint = f"use at least {MIN_PASSPHRASE} characters: it alone protects this party's keys."
        raise InvalidInput("the passphrase is too short.", hint=hint)
    # In the folder, so that no key is written to a disk that does not hold it already.
    with tempfile.TemporaryDirectory(dir=folder.path) as scratch, tempfile.TemporaryFile(dir=scratch) as plain:
        with tarfile.open(fileobj=plain, mode="w", dereference=True) as archive:
            for path in _files(folder):
                archive.add(path, path.relative_to(folder.path).as_posix())
            for service in SERVICES:
                if (store := folder.store_path(service)).exists():
                    _extract_store(store, Path(scratch, store.name), service)
                    archive.add(Path(scratch, store.name), store.name)
        plain.seek(0)
        yield from encrypt(plain, passphrase)


def left_out(folder: PartyFolder) -> list[Path]:
    """Files that the settings name outside the folder."""
    return [path for path in _rest_files(folder) if not path.is_relative_to(folder.path)]


def restore(sealed: BinaryIO, passphrase: str, path: Path) -> PartyFolder:
    """`path` becomes a party's folder only when all has been read and checked."""
    if path.exists() and (not path.is_dir() or any(entry.name != "lost+found" for entry in path.iterdir())):
        raise Conflict(f"{path} is not empty.", hint="restore into a new folder: keys are never overwritten.")
    path.mkdir(0o700, parents=True, exist_ok=True)
    # Inside it, since it may be a mount point, which cannot be renamed.
    with tempfile.TemporaryDirectory(dir=path) as scratch, tempfile.TemporaryFile(dir=scratch) as plain:
        plain.writelines(decrypt(sealed, passphrase))
        plain.seek(0)
        _unpack(plain, Path(scratch))
        (unpacked := PartyFolder(Path(scratch))).read_cards()
        for service in SERVICES:
            _refuse_newer_store(unpacked.store_path(service), service)
        for entry in sorted(Path(scratch).iterdir(), key=lambda entry: entry.name == SETTINGS_FILE):
            entry.rename(path / entry.name)
    return PartyFolder(path)


def _files(folder: PartyFolder) -> list[Path]:
    keys = [path for path in (folder.path / "keys").iterdir() if path.suffix != ".partial"]
    named = [folder.path / SETTINGS_FILE, folder.path / "tokens.json", *folder.card_files(), *_rest_files(folder)]
    return sorted({path for path in (*keys, *named) if path.is_file() and path.is_relative_to(folder.path)})


def _rest_files(folder: PartyFolder) -> list[Path]:
    names = (folder.settings.tls_certificate, folder.settings.tls_key)
    return [Path(os.path.normpath(folder.path / name)) for name in names if name]


def _extract_store(source: Path, target: Path, service: Service) -> None:
    try:
        with contextlib.closing(sqlite3.connect(target.as_uri(), uri=True, isolation_level=None, timeout=60)) as copy:
            copy.execute("ATTACH ? AS source", [f"{source.as_uri()}?mode=ro"])
            copy.execute("BEGIN")
            (version,) = copy.execute("PRAGMA source.user_version").fetchone()
            # It may have tables to keep that are not listed here.
            refuse_newer(source, version, _FORMATS[service])
            definitions = copy.execute(
                "SELECT type, name, sql FROM source.sqlite_master"
                " WHERE name NOT LIKE 'sqlite_%' ORDER BY type != 'table', rowid"
            ).fetchall()
            for kind, name, sql in definitions:
                copy.execute(sql)
                if kind == "table" and name in _KEPT_TABLES[service]:
                    copy.execute(f"INSERT INTO main.{name} SELECT * FROM source.{name}")
                elif (service, name) == ("node", "facts"):
                    # On this the node begins a new epoch, whatever its peers remember of it.
                    copy.execute("INSERT INTO main.facts VALUES ('restored', 'true')")
            copy.execute(f"PRAGMA main.user_version = {version}")
            copy.execute("COMMIT")
    except sqlite3.DatabaseError as problem:
        hint = "run as the folder's owner, with room on its disk; if the store is damaged, move it away."
        raise StoreDamaged(f"{source} cannot be backed up: {problem}.", hint=hint) from None


def _refuse_newer_store(store: Path, service: Service) -> None:
    """Any other fault in it is for its service to report."""
    with (
        contextlib.suppress(sqlite3.DatabaseError),
        contextlib.closing(sqlite3.connect(f"{store.as_uri()}?immutable=1&mode=ro", uri=True)) as connection,
    ):
        (version,) = connection.execute("PRAGMA user_version").fetchone()
        refuse_newer(f"the backup's {store.name}", version, _FORMATS[service])


def _unpack(plain: BinaryIO, folder: Path) -> None:
    foreign = InvalidInput("the backup holds more than a party's files.", hint="give one from `triplemint backup`.")
    for name in ("keys", "peers"):
        (folder / name).mkdir(0o700)
    try:
        with tarfile.open(fileobj=plain, mode="r:") as archive:
            for member in archive:
                place = PurePosixPath(member.name)
                # A sparse member stands for any number of zeros, and one of a negative size leads back to itself.
                is_plain = member.isfile() and not member.issparse() and member.size >= 0
                content = archive.extractfile(member) if is_plain else None
                if content is None or place.is_absolute() or ".." in place.parts:
                    raise foreign
                (folder / place).parent.mkdir(0o700, parents=True, exist_ok=True)
                (folder / place).touch(0o600)
                with (folder / place).open("wb") as file:
                    shutil.copyfileobj(content, file)
                    file.flush()
                    os.fsync(file.fileno())
    except (tarfile.TarError, ValueError, OverflowError, MemoryError, RecursionError):
        raise foreign from None
    except OSError as problem:
        if problem.errno not in _FROM_THE_ARCHIVE:
            raise
        raise foreign from None
