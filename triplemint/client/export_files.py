"""Writes an export's files so that they appear whole or not at all, and never replace anything."""

import contextlib
import errno
import fcntl
import os
import shutil
import tempfile
from collections.abc import Iterator, Mapping
from io import FileIO
from pathlib import Path

from triplemint.common.errors import Conflict, InvalidInput, TriplemintError
from triplemint.common.party.folder import sync, sync_directory
from triplemint.common.storage.database import DiskFull
from triplemint.online.export.mp_spdz import is_public
from triplemint.online.memory_estimate import size_text


class StagedFiles:
    """The files of an export, in a hidden directory until `publish`. Create it with `staged_files`."""

    def __init__(self, directory: Path, staging: Path, files: Mapping[str, FileIO]) -> None:
        self._directory = directory
        self._staging = staging
        self._files = files

    def append(self, file: str, data: bytes) -> None:
        with self._writing():
            rest = memoryview(data)
            while rest:
                rest = rest[self._files[file].write(rest) :]

    def sync(self) -> None:
        with self._writing():
            for file in self._files.values():
                file.truncate()
                sync(file.fileno())
            sync_directory(self._staging)

    def publish(self) -> None:
        """Move the files into place. If that fails they are kept, because the other parties have theirs."""
        parent = self._directory.parent
        try:
            parent.mkdir(exist_ok=True)
            try:
                self._staging.rename(self._directory)
            except OSError as problem:
                if problem.errno not in (errno.EEXIST, errno.ENOTEMPTY):
                    raise
                self._link_beside_others()
        except OSError as problem:
            kept = self._staging.rename(tempfile.mkdtemp(prefix="export-", dir=self._staging.parent))
            raise TriplemintError(
                f"the export succeeded, but its files cannot be put in {self._directory}: {problem.strerror}.",
                hint=f"they are in {kept}. Rename that directory.",
            ) from None
        for directory in (self._directory, parent, parent.parent):
            sync_directory(directory)

    def _link_beside_others(self) -> None:
        """Join other parties that were given the same directory. The key comes last, and a link never replaces."""
        with contextlib.ExitStack() as undo:
            for file in self._files:
                if not (is_public(file) and (self._directory / file).exists()):
                    os.link(self._staging / file, self._directory / file)
                    undo.callback(os.unlink, self._directory / file)
            undo.pop_all()

    @contextlib.contextmanager
    def _writing(self) -> Iterator[None]:
        try:
            yield
        except OSError as problem:
            detail = f"cannot write the export in {self._staging.parent}: {problem.strerror}."
            raise DiskFull(detail, hint="check the disk, and have all parties export again.") from None


@contextlib.contextmanager
def staged_files(directory: Path, party: int, sizes: Mapping[str, int]) -> Iterator[StagedFiles]:
    """Create the files and allocate their space, or raise. Whatever the block has not published is deleted."""
    parent = directory.parent
    with contextlib.ExitStack() as stack:
        try:
            # The parent may be a file system of its own. If it does not exist, a failure should not leave it behind.
            home = parent if os.path.lexists(parent) else parent.parent
            home.mkdir(parents=True, exist_ok=True)
            staging = stack.enter_context(_locked(home / f".triplemint-export-{party}"))
            if os.path.lexists(directory):
                raise Conflict(
                    f"{directory} exists, and an export never replaces or extends another.",
                    hint="delete it if it has been used, or choose another directory. No stock was spent.",
                )
            files = {file: stack.enter_context(FileIO(staging / file, "x", opener=_private)) for file in sizes}
            _allocate(home, files, sizes)
        except OSError as problem:
            hint = "choose a directory that you may write to. No stock was spent."
            raise InvalidInput(f"cannot write in {parent}: {problem.strerror}.", hint=hint) from None
        yield StagedFiles(directory, staging, files)


@contextlib.contextmanager
def _locked(staging: Path) -> Iterator[Path]:
    """Yield an empty private directory that no other export uses. One that was killed may have left shares in it."""
    staging.mkdir(0o700, exist_ok=True)
    descriptor = os.open(staging, os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW)

    def is_in_place() -> bool:
        return staging.exists() and os.path.samestat(staging.lstat(), os.fstat(descriptor))

    try:
        try:
            fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
            if not is_in_place():
                raise BlockingIOError
        except BlockingIOError:
            hint = "wait for it, or choose another directory."
            raise Conflict(f"another export is writing to {staging.parent}.", hint=hint) from None
        if os.fstat(descriptor).st_uid != os.geteuid():
            raise PermissionError(errno.EACCES, f"{staging.name} belongs to another user")
        try:
            for leftover in staging.iterdir():
                leftover.unlink()
            yield staging
        finally:
            if is_in_place():
                shutil.rmtree(staging, ignore_errors=True)
    finally:
        os.close(descriptor)


def _allocate(home: Path, files: Mapping[str, FileIO], sizes: Mapping[str, int]) -> None:
    """Make sure of the space. Where the system cannot allocate it in advance, it is only seen to be free."""
    needed, free = sum(sizes.values()), shutil.disk_usage(home).free
    full = DiskFull(
        f"the export needs {size_text(needed)} in {home}, and cannot have it. The disk has {size_text(free)} free.",
        hint="free some space, or choose another directory. No stock was spent.",
    )
    if needed > free:
        raise full
    for name, file in files.items():
        try:
            if allocate := getattr(os, "posix_fallocate", None):
                allocate(file.fileno(), 0, sizes[name])
        except OSError as problem:
            if problem.errno not in (errno.EOPNOTSUPP, errno.EINVAL):
                raise full from None


def _private(path: str, flags: int) -> int:
    return os.open(path, flags, 0o600)
