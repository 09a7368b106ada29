"""Backups. Each is an encrypted tar archive of everything that a party cannot recreate.

Stock must never be restored, because it may have been spent since. So the node's store is not copied and then emptied.
It is created empty, and only the tables listed here are filled. The engine's stores hold no such stock and are copied
whole, except for the input digests in an engine.db of format 3. proposals.db is left out, because it holds inputs that
are to be erased, and a consent that may have been withdrawn or used since.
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

from triplemint.admin.backup_encryption import decrypt, encrypt
from triplemint.api.core import migrations
from triplemint.client.cluster_file import CLUSTER_FILE_VERSION
from triplemint.common.errors import Conflict, InvalidInput, StoreDamaged
from triplemint.common.party.folder import SETTINGS_FILE, PartyFolder, sync, write_private
from triplemint.common.party.format_version import refuse_newer
from triplemint.common.party.identity import StoreName
from triplemint.common.rest.tokens import TOKENS_FILE, TokenInfo, Tokens
from triplemint.local_cluster import CLUSTER_FILE
from triplemint.online.collections import store as collections
from triplemint.online.engine import result_store

MIN_PASSPHRASE = 12

# These errors mean that an archive member clashes with another, or has an invalid name or size.
_BAD_MEMBER_ERRNOS = (errno.EISDIR, errno.ENOTDIR, errno.EEXIST, errno.ENAMETOOLONG, errno.EINVAL)
_KEPT_NODE_TABLES = ("owner", "refills")
# Each store's current format. They are read in this order, so that a collection which closes during the backup is
# saved with its result in engine.db.
_FORMATS: dict[StoreName, int] = {
    "node": len(migrations.MIGRATIONS),
    "collections": len(collections.MIGRATIONS),
    "engine": len(result_store.MIGRATIONS),
}


class Restored(NamedTuple):
    folder: PartyFolder
    revoked: list[TokenInfo]
    # The collections that were open at the backup.
    stopped: list[str]


class _FolderWithCopiedStores(PartyFolder):
    """A party's keys and cards, with copies of its stores in another directory."""

    def __init__(self, folder: PartyFolder, stores: Path) -> None:
        super().__init__(folder.path)
        self._stores = stores

    def store_path(self, service: StoreName) -> Path:
        return self._stores / super().store_path(service).name


def back_up(folder: PartyFolder, passphrase: str) -> Iterator[bytes]:
    """Yield the encrypted backup in chunks. The services may keep running, as each store is read in one transaction."""
    if len(passphrase) < MIN_PASSPHRASE:
        hint = f"use at least {MIN_PASSPHRASE} characters: it alone protects this party's keys."
        raise InvalidInput("the passphrase is too short.", hint=hint)
    # The scratch files go in the party's folder, so that no key reaches a disk that does not hold it already.
    with tempfile.TemporaryDirectory(dir=folder.path) as scratch, tempfile.TemporaryFile(dir=scratch) as plaintext:
        with tarfile.open(fileobj=plaintext, mode="w", dereference=True) as archive:
            for path in _included_files(folder):
                archive.add(path, path.relative_to(folder.path).as_posix())
            for service in _FORMATS:
                if (store := folder.store_path(service)).exists():
                    _copy_store(store, Path(scratch, store.name), service)
                    if service == "engine":
                        _drop_input_digests(folder, Path(scratch, store.name))
                    archive.add(Path(scratch, store.name), store.name)
        plaintext.seek(0)
        yield from encrypt(plaintext, passphrase)


def excluded_files(folder: PartyFolder) -> list[Path]:
    """Return the files that the settings name but that the backup leaves out, because they are outside the folder."""
    return [path for path in _rest_tls_files(folder) if not path.is_relative_to(folder.path)]


def restore(encrypted: BinaryIO, passphrase: str, path: Path, *, keep_tokens: bool = False) -> Restored:
    """Restore a backup into `path`, which becomes a party's folder only after everything has been read and checked.

    A backup cannot show which of its tokens were revoked later, so all are revoked unless `keep_tokens` is true.
    """
    if path.exists() and (not path.is_dir() or any(entry.name != "lost+found" for entry in path.iterdir())):
        raise Conflict(f"{path} is not empty.", hint="restore into a new folder: keys are never overwritten.")
    path.mkdir(0o700, parents=True, exist_ok=True)
    # Unpack inside `path`, because it may be a mount point, which a rename cannot replace.
    with tempfile.TemporaryDirectory(dir=path) as scratch, tempfile.TemporaryFile(dir=scratch) as plaintext:
        plaintext.writelines(decrypt(encrypted, passphrase))
        plaintext.seek(0)
        _unpack(plaintext, Path(scratch))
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
    """Update the copy of this party's token that `triplemint dev` keeps in cluster.json, if there is one."""
    file = folder.path.parent / CLUSTER_FILE
    with contextlib.suppress(OSError, ValueError, KeyError, TypeError):
        cluster = json.loads(file.read_bytes())
        for entry in cluster["parties"] if cluster["version"] == CLUSTER_FILE_VERSION else ():
            if (entry["dir"], entry["name"]) == (folder.path.name, folder.card.name):
                entry["token"] = folder.token
                write_private(file, json.dumps(cluster, indent=2) + "\n")


def _stop_collections(folder: PartyFolder) -> list[str]:
    """Stop the open collections. A damaged store must not block restoring the keys, so the engine reports it later."""
    if folder.store_path("collections").exists():
        with contextlib.suppress(StoreDamaged), contextlib.closing(collections.CollectionStore(folder)) as store:
            return store.stop_all("this party was restored from a backup")
    return []


def _included_files(folder: PartyFolder) -> list[Path]:
    keys = [path for path in (folder.path / "keys").iterdir() if path.suffix != ".partial"]
    named = [folder.path / SETTINGS_FILE, folder.path / TOKENS_FILE, *folder.card_files(), *_rest_tls_files(folder)]
    return sorted({path for path in (*keys, *named) if path.is_file() and path.is_relative_to(folder.path)})


def _rest_tls_files(folder: PartyFolder) -> list[Path]:
    names = (folder.settings.tls_certificate, folder.settings.tls_key)
    return [Path(os.path.normpath(folder.path / name)) for name in names if name]


def _copy_store(source: Path, target: Path, service: StoreName) -> None:
    try:
        with contextlib.closing(sqlite3.connect(target.as_uri(), uri=True, isolation_level=None, timeout=60)) as copy:
            copy.execute("ATTACH ? AS source", [f"{source.as_uri()}?mode=ro"])
            copy.execute("BEGIN")
            (version,) = copy.execute("PRAGMA source.user_version").fetchone()
            # A newer format may need a different kind of backup.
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
                    # This makes the node begin a new epoch, whatever its peers remember about it.
                    copy.execute("INSERT INTO main.facts VALUES ('restored', 'true')")
            copy.execute(f"PRAGMA main.user_version = {version}")
            copy.execute("COMMIT")
    except sqlite3.DatabaseError as problem:
        hint = "run as the folder's owner, with room on its disk; if the store is damaged, move it away."
        raise StoreDamaged(f"{source} cannot be backed up: {problem}.", hint=hint) from None


def _drop_input_digests(folder: PartyFolder, copy: Path) -> None:
    """Migrate the copy as the engine would at its next start. The store itself may be in use by an older engine."""
    with contextlib.closing(sqlite3.connect(copy)) as connection:
        if not result_store.holds_input_digests(connection):
            return
    with tempfile.TemporaryDirectory(dir=copy.parent) as scratch:
        migrating = _FolderWithCopiedStores(folder, Path(scratch))
        migrated = copy.rename(migrating.store_path("engine"))
        try:
            result_store.ResultStore(migrating).close()
        except StoreDamaged as damage:
            damage.detail = damage.detail.replace(str(migrated), str(folder.store_path("engine")))
            raise
        # Only live rows are copied, so no old record survives in the unused part of a page.
        _copy_store(migrated, copy, "engine")


def _is_kept(service: StoreName, table: str) -> bool:
    """Return whether a table's rows are backed up. The checksums ("tallies") are not, as a store recomputes them."""
    return table in _KEPT_NODE_TABLES if service == "node" else table != "tallies"


def _refuse_newer_store(store: Path, service: StoreName) -> None:
    """Refuse a store from a newer triplemint. Any other fault in it is left for its service to report."""
    with (
        contextlib.suppress(sqlite3.DatabaseError),
        contextlib.closing(sqlite3.connect(f"{store.as_uri()}?immutable=1&mode=ro", uri=True)) as connection,
    ):
        (version,) = connection.execute("PRAGMA user_version").fetchone()
        refuse_newer(f"the backup's {store.name}", version, _FORMATS[service])


def _unpack(plaintext: BinaryIO, folder: Path) -> None:
    invalid = InvalidInput("the backup holds more than a party's files.", hint="give one from `triplemint backup`.")
    for name in ("keys", "peers"):
        (folder / name).mkdir(0o700)
    try:
        with tarfile.open(fileobj=plaintext, mode="r:") as archive:
            for member in archive:
                place = PurePosixPath(member.name)
                # A sparse member can expand to any size, and one with a negative size makes tarfile loop.
                is_regular = member.isfile() and not member.issparse() and member.size >= 0
                content = archive.extractfile(member) if is_regular else None
                if content is None or place.is_absolute() or ".." in place.parts:
                    raise invalid
                (folder / place).parent.mkdir(0o700, parents=True, exist_ok=True)
                (folder / place).touch(0o600)
                with (folder / place).open("wb") as file:
                    shutil.copyfileobj(content, file)
                    file.flush()
                    sync(file.fileno())
    except (tarfile.TarError, ValueError, OverflowError, MemoryError, RecursionError):
        raise invalid from None
    except OSError as problem:
        if problem.errno not in _BAD_MEMBER_ERRNOS:
            raise
        raise invalid from None
