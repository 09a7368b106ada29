"""A record of a failed check that needs no free disk space: an empty file, made in advance, is renamed."""

import contextlib
from pathlib import Path

from triplemint.common.party.folder import sync_directory


class HaltFlag:
    def __init__(self, store: Path) -> None:
        self._clear_path, self._set_path = store.with_suffix(".unhalted"), store.with_suffix(".halted")
        self.is_set = self._set_path.exists()
        if not (self.is_set or self._clear_path.exists()):
            self._clear_path.touch(0o600)
            sync_directory(store.parent)

    def set(self) -> None:
        self.is_set = True
        with contextlib.suppress(OSError):
            self._clear_path.replace(self._set_path)
            sync_directory(self._set_path.parent)

    def clear(self) -> None:
        with contextlib.suppress(FileNotFoundError):
            self._set_path.replace(self._clear_path)
        self.is_set = False
