"""Return freed memory to the system. glibc would keep it, and a process would stay at its peak size."""

import ctypes
import gc
import threading
import time

_POLL_SECONDS = 5.0
# A process that uses more CPU time than this between two polls counts as busy.
_BUSY_SECONDS = 0.05
# With Python's default of 700, garbage collections that free nothing take a quarter of a long chain of products.
_YOUNG_OBJECTS = 3000
_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD, _M_ARENA_MAX = -1, -3, -8
# The largest block that glibc will take from the heap, where it can be reused.
_REUSED_BYTES = 32 << 20
_KEPT_BYTES = 256 << 20


def shrink_when_idle() -> None:
    """Tune the allocator, and trim it whenever the process turns idle. A busy one would fault the pages in again."""
    # Imported objects live for ever, and every full collection would walk them again.
    gc.freeze()
    gc.set_threshold(_YOUNG_OBJECTS)
    libc = ctypes.CDLL(None)
    if trim := getattr(libc, "malloc_trim", None):
        # Trimming misses the top of a thread's own arena, which is where a batch's large arrays were.
        libc.mallopt(_M_ARENA_MAX, 1)
        # By default glibc also trims between two vector operations, and a fresh page costs more than filling it.
        libc.mallopt(_M_MMAP_THRESHOLD, _REUSED_BYTES)
        libc.mallopt(_M_TRIM_THRESHOLD, _KEPT_BYTES)

        def watch() -> None:
            worked = False
            while True:
                before = time.process_time()
                time.sleep(_POLL_SECONDS)
                busy = time.process_time() - before > _BUSY_SECONDS
                if worked and not busy:
                    gc.collect()
                    trim(ctypes.c_size_t(0))
                worked = busy

        threading.Thread(target=watch, name="memory", daemon=True).start()
