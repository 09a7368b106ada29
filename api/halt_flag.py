"""A record of a failed check that needs no free disk space: an empty file, made in advance, is renamed."""

import contextlib
from pathlib import Path

from triplemint.common.folder import sync_directory


class HaltFlag:
    def __init__(self, store: Path) -> None:
        self._lowered, self._raised = store.with_suffix(".unhalted"), store.with_suffix(".halted")
        self.is_set = self._raised.exists()
        if not (self.is_set or self._lowered.exists()):
            self._lowered.touch(0o600)
            sync_directory(store.parent)

    def set(self) -> None:
        self.is_set = True
        with contextlib.suppress(OSError):
            self._lowered.replace(self._raised)
            sync_directory(self._raised.parent)

    def clear(self) -> None:
        with contextlib.suppress(FileNotFoundError):
            self._raised.replace(self._lowered)
        self.is_set = False
