"""Disable core dumps, which would write keys, shares and inputs to disk in the clear or to a crash reporter."""

import ctypes
import resource
import sys

_PR_SET_DUMPABLE = 4


def disable_core_dumps() -> None:
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    if sys.platform == "linux":
        # Linux ignores that limit when it pipes the dump to a program, such as systemd-coredump or apport.
        ctypes.CDLL(None).prctl(_PR_SET_DUMPABLE, ctypes.c_ulong(0))
