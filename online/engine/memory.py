"""Admits runs by their estimated memory, because a failed allocation would kill the engine and every run in it."""

import contextlib
import ctypes
import gc
import resource
from collections.abc import Iterator
from pathlib import Path

import psutil

from triplemint.common.errors import TriplemintError
from triplemint.common.party.folder import PartyFolder
from triplemint.common.party.settings import is_loopback
from triplemint.online.memory_estimate import size_text

# For each version of cgroups: where it is mounted, the files with the limit and the usage, and the entry of
# memory.stat for the part of that usage which the kernel can reclaim.
_CGROUP_V2 = ("sys/fs/cgroup", "memory.max", "memory.current", "inactive_file")
_CGROUP_V1 = ("sys/fs/cgroup/memory", "memory.limit_in_bytes", "memory.usage_in_bytes", "total_inactive_file")
# Left free for what runs share, such as threads, and for serving requests.
_HEADROOM = 32 << 20


class InsufficientMemory(TriplemintError):
    code = "insufficient_memory"
    status = 409


class MemoryBudget:
    """Tracks the memory that runs have claimed. Memory that is claimed but not yet allocated is not free."""

    def __init__(self, folder: PartyFolder) -> None:
        self._party = folder.party
        self._claimed = 0
        self._size_when_idle = 0
        # Parties on one machine, as under `dev`, all run the same program at the same moment.
        self._engines_here = max(1, sum(is_loopback(card.host) for card in folder.cluster.cards))

    def require_capacity(self, name: str, needed: int) -> None:
        """Refuse a run that would not fit even after those under way have ended."""
        self._require(name, needed, alone=True)

    @contextlib.contextmanager
    def claim(self, name: str, needed: int) -> Iterator[None]:
        """Hold `needed` bytes during the block, or raise `InsufficientMemory`."""
        self._require(name, needed, alone=not self._claimed)
        if not self._claimed:
            self._size_when_idle = _size()
        self._claimed += needed
        try:
            yield
        finally:
            self._claimed -= needed

    def _room(self, alone: bool) -> int:
        allocated = min(max(_size() - self._size_when_idle, 0), self._claimed)
        return free_memory(self._engines_here) - _HEADROOM + allocated - (0 if alone else self._claimed)

    def _require(self, name: str, needed: int, *, alone: bool) -> None:
        if needed <= self._room(alone):
            return
        _release_freed_memory()
        if needed <= (room := max(self._room(alone), 0)):
            return
        hint = "give the engine more memory, or split the program. `triplemint cost` shows what it needs."
        raise InsufficientMemory(
            f'"{name}" needs about {size_text(needed)} of memory, and the engine of party {self._party} has '
            f"{size_text(room)} to spare{'' if alone else ' beside its other runs'}.",
            hint=hint if alone else "submit it again when those have ended.",
            party=self._party,
            needed=needed,
            available=room,
        )


def free_memory(engines: int = 1) -> int:
    """Return the bytes that this process can still allocate, if `engines` engines share its machine or container."""
    limits = [min([psutil.virtual_memory().available, *cgroup_headroom(Path("/"))]) // engines]
    usage = psutil.Process().memory_info()
    for kind, used in ((resource.RLIMIT_AS, usage.vms), (resource.RLIMIT_DATA, getattr(usage, "data", 0))):
        if (limit := resource.getrlimit(kind)[0]) != resource.RLIM_INFINITY:
            limits.append(limit - used)
    return min(limits)


def cgroup_headroom(root: Path) -> Iterator[int]:
    """Yield the bytes left under the limit of this process's control group, and of each group above it."""
    try:
        groups = [line.split(":", 2) for line in (root / "proc/self/cgroup").read_text().splitlines()]
    except OSError:
        return
    for _, controllers, path in groups:
        if controllers and "memory" not in controllers.split(","):
            continue
        mount, limit, usage, reclaimable = _CGROUP_V1 if controllers else _CGROUP_V2
        group = Path(path.lstrip("/"))
        for folder in (root / mount / each for each in (group, *group.parents)):
            # A container sees only the levels below its own, and a group without a limit says "max".
            with contextlib.suppress(OSError, ValueError):
                left = int((folder / limit).read_text()) - int((folder / usage).read_text())
                stat = dict(line.split() for line in (folder / "memory.stat").read_text().splitlines())
                yield left + int(stat.get(reclaimable, 0))


def _size() -> int:
    return psutil.Process().memory_info().rss


def _release_freed_memory() -> None:
    """Return freed memory to the system. glibc otherwise keeps it, and the system counts it as used."""
    gc.collect()
    if trim := getattr(ctypes.CDLL(None), "malloc_trim", None):
        trim(ctypes.c_size_t(0))
