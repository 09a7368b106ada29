"""A party's disk, which a test can fill: a small tmpfs if one can be mounted, or else a limit on file sizes."""

import contextlib
import resource
import sqlite3
import subprocess


class Disk:
    def __init__(self, path):
        self._path = path
        path.mkdir(parents=True)
        mount = ["mount", "-t", "tmpfs", "-o", "size=96m,mode=700", "tmpfs", path]
        self.mounted = subprocess.run(mount, capture_output=True).returncode == 0

    def close(self):
        if self.mounted:
            subprocess.run(["umount", "--lazy", self._path], check=True)

    def fill(self, pids):
        """`pids` are the processes that write to it."""
        if not self.mounted:
            return _limit(pids, 0)
        # A log with room left inside it would hide the fault.
        for store in self._path.glob("*.db"):
            with contextlib.closing(sqlite3.connect(store, timeout=1)) as db, contextlib.suppress(sqlite3.Error):
                db.execute("PRAGMA wal_checkpoint(TRUNCATE)")
        with (self._path / "ballast").open("ab", buffering=0) as ballast, contextlib.suppress(OSError):
            while True:
                ballast.write(bytes(1 << 20))

    def free(self, pids):
        if self.mounted:
            (self._path / "ballast").unlink(missing_ok=True)
        else:
            _limit(pids, resource.RLIM_INFINITY)


def _limit(pids, size):
    for pid in pids:
        with contextlib.suppress(ProcessLookupError):
            resource.prlimit(pid, resource.RLIMIT_FSIZE, (size, resource.RLIM_INFINITY))
