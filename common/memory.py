"""Giving memory back. glibc keeps what a batch or a computation has freed, so a process would stay at its peak."""

import ctypes
import gc
import threading
import time

_LOOK_SECONDS = 5.0
# More CPU than this between two looks is work.
_BUSY_SECONDS = 0.05
# At Python's 700, a quarter of a long chain of products went to collections that found nothing.
_YOUNG_OBJECTS = 3000
_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD, _M_ARENA_MAX = -1, -3, -8
# The largest block that glibc will take from the heap, and so use again.
_REUSED_BYTES = 32 << 20
_KEPT_BYTES = 256 << 20


def shrink_when_idle() -> None:
    """Once after each spell of work, since a busy process would only fault the pages in again."""
    # What has been imported stays for good, and every full collection would walk it again.
    gc.freeze()
    gc.set_threshold(_YOUNG_OBJECTS)
    libc = ctypes.CDLL(None)
    if trim := getattr(libc, "malloc_trim", None):
        # Trimming misses the top of a thread's own arena, which is where a batch's large arrays were.
        libc.mallopt(_M_ARENA_MAX, 1)
        # Left to itself glibc also trims between two vectors, and a fresh page costs more than filling it.
        libc.mallopt(_M_MMAP_THRESHOLD, _REUSED_BYTES)
        libc.mallopt(_M_TRIM_THRESHOLD, _KEPT_BYTES)

        def watch() -> None:
            worked = False
            while True:
                before = time.process_time()
                time.sleep(_LOOK_SECONDS)
                busy = time.process_time() - before > _BUSY_SECONDS
                if worked and not busy:
                    gc.collect()
                    trim(ctypes.c_size_t(0))
                worked = busy

        threading.Thread(target=watch, name="memory", daemon=True).start()
