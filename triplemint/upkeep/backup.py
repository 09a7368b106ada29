"""Backups: a tar archive of what a party cannot make again, in an envelope.

Stock must never come back, as it may have been spent since. So the node's store is not copied and then emptied: it is
made anew, and only the tables listed here are filled. The engine's stores hold no such stock, and are copied whole,
except for the digests of inputs that an engine.db of format 3 holds.
"""

import contextlib
import errno
import json
import os
import shutil
import sqlite3
import tarfile
import tempfile
from collections.abc import Iterator
from pathlib import Path, PurePosixPath
from typing import BinaryIO, NamedTuple

from triplemint.api import schema
from triplemint.client import CLUSTER_FILE_VERSION
from triplemint.common.errors import Conflict, InvalidInput, StoreDamaged
from triplemint.common.folder import SETTINGS_FILE, PartyFolder, sync, write_private
from triplemint.common.formats import refuse_newer
from triplemint.common.identity import StoreName
from triplemint.common.tokens import TOKENS_FILE, TokenInfo, Tokens
from triplemint.local import CLUSTER_FILE
from triplemint.online.collections import store as collections
from triplemint.online.engine import results
from triplemint.upkeep.envelope import decrypt, encrypt

MIN_PASSPHRASE = 12

# Members that clash, or have an impossible name or size.
_FROM_THE_ARCHIVE = (errno.EISDIR, errno.ENOTDIR, errno.EEXIST, errno.ENAMETOOLONG, errno.EINVAL)
_KEPT_NODE_TABLES = ("owner", "refills")
# In the order in which they are read. A collection that closes meanwhile is then saved with its result in engine.db.
_FORMATS: dict[StoreName, int] = {
    "node": len(schema.MIGRATIONS),
    "collections": len(collections.MIGRATIONS),
    "engine": len(results.MIGRATIONS),
}


class Restored(NamedTuple):
    folder: PartyFolder
    revoked: list[TokenInfo]
    # The collections that were open at the backup.
    stopped: list[str]


class _WithStoresIn(PartyFolder):
    """A party's keys and cards, with copies of its stores in another directory."""

    def __init__(self, folder: PartyFolder, stores: Path) -> None:
        super().__init__(folder.path)
        self._stores = stores

    def store_path(self, service: StoreName) -> Path:
        return self._stores / super().store_path(service).name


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
            for service in _FORMATS:
                if (store := folder.store_path(service)).exists():
                    _extract_store(store, Path(scratch, store.name), service)
                    if service == "engine":
                        _drop_input_digests(folder, Path(scratch, store.name))
                    archive.add(Path(scratch, store.name), store.name)
        plain.seek(0)
        yield from encrypt(plain, passphrase)


def left_out(folder: PartyFolder) -> list[Path]:
    """Files that the settings name outside the folder."""
    return [path for path in _rest_files(folder) if not path.is_relative_to(folder.path)]


def restore(sealed: BinaryIO, passphrase: str, path: Path, *, keep_tokens: bool = False) -> Restored:
    """`path` becomes a party's folder only when all has been read and checked.

    A backup cannot tell which of its tokens were revoked later, so all are revoked unless `keep_tokens` is true.
    """
    if path.exists() and (not path.is_dir() or any(entry.name != "lost+found" for entry in path.iterdir())):
        raise Conflict(f"{path} is not empty.", hint="restore into a new folder: keys are never overwritten.")
    path.mkdir(0o700, parents=True, exist_ok=True)
    # Inside it, since it may be a mount point, which cannot be renamed.
    with tempfile.TemporaryDirectory(dir=path) as scratch, tempfile.TemporaryFile(dir=scratch) as plain:
        plain.writelines(decrypt(sealed, passphrase))
        plain.seek(0)
        _unpack(plain, Path(scratch))
        (unpacked := PartyFolder(Path(scratch))).read_cards()
        for service in _FORMATS:
            _refuse_newer_store(unpacked.store_path(service), service)
        revoked = [] if keep_tokens else Tokens(unpacked).revoke_all()
        stopped = _stop_collections(unpacked)
        for entry in sorted(Path(scratch).iterdir(), key=lambda entry: entry.name == SETTINGS_FILE):
            entry.rename(path / entry.name)
    _update_cluster_file(folder := PartyFolder(path))
    return Restored(folder, revoked, stopped)


def _update_cluster_file(folder: PartyFolder) -> None:
    """`triplemint dev` keeps a copy of each party's keys/token beside the folders."""
    file = folder.path.parent / CLUSTER_FILE
    with contextlib.suppress(OSError, ValueError, KeyError, TypeError):
        cluster = json.loads(file.read_bytes())
        for entry in cluster["parties"] if cluster["version"] == CLUSTER_FILE_VERSION else ():
            if (entry["dir"], entry["name"]) == (folder.path.name, folder.card.name):
                entry["token"] = folder.token
                write_private(file, json.dumps(cluster, indent=2) + "\n")


def _stop_collections(folder: PartyFolder) -> list[str]:
    """Damage in the store is for the engine to report, and must not keep the keys from being restored."""
    if folder.store_path("collections").exists():
        with contextlib.suppress(StoreDamaged), contextlib.closing(collections.Store(folder)) as store:
            return store.stop_all("this party was restored from a backup")
    return []


def _files(folder: PartyFolder) -> list[Path]:
    keys = [path for path in (folder.path / "keys").iterdir() if path.suffix != ".partial"]
    named = [folder.path / SETTINGS_FILE, folder.path / TOKENS_FILE, *folder.card_files(), *_rest_files(folder)]
    return sorted({path for path in (*keys, *named) if path.is_file() and path.is_relative_to(folder.path)})


def _rest_files(folder: PartyFolder) -> list[Path]:
    names = (folder.settings.tls_certificate, folder.settings.tls_key)
    return [Path(os.path.normpath(folder.path / name)) for name in names if name]


def _extract_store(source: Path, target: Path, service: StoreName) -> None:
    try:
        with contextlib.closing(sqlite3.connect(target.as_uri(), uri=True, isolation_level=None, timeout=60)) as copy:
            copy.execute("ATTACH ? AS source", [f"{source.as_uri()}?mode=ro"])
            copy.execute("BEGIN")
            (version,) = copy.execute("PRAGMA source.user_version").fetchone()
            # A later format may have to be saved in another way.
            refuse_newer(source, version, _FORMATS[service])
            definitions = copy.execute(
                "SELECT type, name, sql FROM source.sqlite_master"
                " WHERE name NOT LIKE 'sqlite_%' ORDER BY type != 'table', rowid"
            ).fetchall()
            for kind, name, sql in definitions:
                copy.execute(sql)
                if kind == "table" and _is_kept(service, name):
                    copy.execute(f"INSERT INTO main.{name} SELECT * FROM source.{name}")
                elif (service, name) == ("node", "facts"):
                    # On this the node begins a new epoch, whatever its peers remember of it.
                    copy.execute("INSERT INTO main.facts VALUES ('restored', 'true')")
            copy.execute(f"PRAGMA main.user_version = {version}")
            copy.execute("COMMIT")
    except sqlite3.DatabaseError as problem:
        hint = "run as the folder's owner, with room on its disk; if the store is damaged, move it away."
        raise StoreDamaged(f"{source} cannot be backed up: {problem}.", hint=hint) from None


def _drop_input_digests(folder: PartyFolder, copy: Path) -> None:
    """Migrate the copy as the engine would at its next start. The store itself may be in use by an older engine."""
    with contextlib.closing(sqlite3.connect(copy)) as connection:
        if not results.holds_input_digests(connection):
            return
    with tempfile.TemporaryDirectory(dir=copy.parent) as scratch:
        migrating = _WithStoresIn(folder, Path(scratch))
        migrated = copy.rename(migrating.store_path("engine"))
        try:
            results.Results(migrating).close()
        except StoreDamaged as damage:
            damage.detail = damage.detail.replace(str(migrated), str(folder.store_path("engine")))
            raise
        # Only live rows are copied, so no old record survives in the unused part of a page.
        _extract_store(migrated, copy, "engine")


def _is_kept(service: StoreName, table: str) -> bool:
    """A store computes its checksums anew when it has none."""
    return table in _KEPT_NODE_TABLES if service == "node" else table != "tallies"


def _refuse_newer_store(store: Path, service: StoreName) -> None:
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
                    sync(file.fileno())
    except (tarfile.TarError, ValueError, OverflowError, MemoryError, RecursionError):
        raise foreign from None
    except OSError as problem:
        if problem.errno not in _FROM_THE_ARCHIVE:
            raise
        raise foreign from None
