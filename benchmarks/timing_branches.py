"""Look for compiled branches and addresses that depend on a secret: `python -m benchmarks.timing_branches`.

It runs each routine of `benchmarks.timing` once under Valgrind, with a secret that Memcheck takes for uninitialised
memory, as Langley's ctgrind does. The exit code is 1 if a constant-time routine is reported, or the control is not.
"""

import ctypes
import os
import re
import shutil
import subprocess
import sys

MARK = "routine: "
# Only reports whose innermost frame is in an extension count, since Python makes no constant-time claim.
REPORT = re.compile(r"uninitialised.*\n==\d+== +at 0x\w+: (.*) \(in .*/_(?:modexp|algebra)\.")
# Decoding branches on whether each element is valid.
MAY_BRANCH = "field: from bytes"


def uninitialised(size: int) -> bytes:
    allocate = ctypes.pythonapi.PyBytes_FromStringAndSize
    allocate.argtypes, allocate.restype = [ctypes.c_void_p, ctypes.c_ssize_t], ctypes.py_object
    return allocate(None, size)


def run_routines() -> None:
    from benchmarks.timing import all_cases

    for case in all_cases():
        if case.claim != "none":
            print(f"{MARK}{case.claim} {case.name}", file=sys.stderr, flush=True)
            case.prepare(uninitialised(case.size))()


def main() -> int:
    if not shutil.which("valgrind"):
        sys.exit("error: Valgrind is not installed.\nhint: install the package valgrind.")
    # Memcheck reports a place only once, so a fault that routines share shows in the first of them.
    command = [
        "valgrind",
        "--quiet",
        "--error-limit=no",
        "--malloc-fill=55",
        sys.executable,
        "-m",
        __spec__.name,
        "run",
    ]
    environment = os.environ | {"PYTHONMALLOC": "malloc"}
    child = subprocess.run(command, env=environment, capture_output=True, text=True, check=False)
    if child.returncode:
        sys.exit(f"error: the routines did not finish under Valgrind.\n{child.stderr[-2000:]}")

    failures = controls = 0
    for section in child.stderr.split(MARK)[1:]:
        claim, name = section.splitlines()[0].split(" ", 1)
        places = sorted(set(REPORT.findall(section)))
        controls += claim == "control" and bool(places)
        failed = claim == "constant" and bool(places) and name != MAY_BRANCH
        failures += failed
        print(f"{name}: {'FAILED in ' * failed}{'; '.join(places) or 'nothing'}")
    if not controls:
        print("FAILED: no control was reported")
    return int(failures > 0 or not controls)


if __name__ == "__main__":
    sys.exit(run_routines() if sys.argv[1:] == ["run"] else main())
