"""Record the figures of docs/performance.md: `python -m benchmarks.record [NAME…]`, or `make bench-record`.

Each recording is one `triplemint bench`, and replaces its file in figures/ when it has succeeded. Those that decide a
target come first, so stopping early loses the least.
"""

import argparse
import json
import subprocess
import sys
import time

from benchmarks.recorded import FOLDER
from triplemint.offline.modexp import available_kernels


def recordings() -> dict[str, str]:
    best, *others = (kernel for kernel in available_kernels() if kernel != "emulated")
    return {
        f"triples-{best}": f"triples --only kernels --only phases --only node --kernel {best} --repeats 1",
        "paillier-batched": "paillier --only batched",
        "wan": "wan --repeats 1",
        "online": "online --only products --only comparisons --only chains --only scaling --only memory",
        **{f"triples-{other}": f"triples --only kernels --kernel {other} --repeats 1" for other in others},
        "triples-parties": "triples --only parties --repeats 1",
        "triples-tenfold": "triples --only tenfold --repeats 1",
        "triples-rest": "triples --only sizes --only workers --only protocols --repeats 1",
        "paper-commands": "paper --only mul --only triplegen",
        "paper-randomtriple": "paper --only randomtriple --repeats 1",
        "online-examples": "online --only examples --repeats 1",
        "paillier-study": "paillier --only variants --only multiexp",
        "paper-dgkn": "paper --only dgkn-online --only dgkn-triples --repeats 1",
    }


def record(name: str, arguments: list[str], mpyc_python: str | None) -> bool:
    baseline = ["--mpyc-python", mpyc_python] if mpyc_python and arguments[0] == "online" else []
    command = [sys.executable, "-P", "-m", "triplemint", "bench", *arguments, *baseline, "--json"]
    done = subprocess.run(command, stdout=subprocess.PIPE, check=False)
    if done.returncode == 0:
        document = {"command": f"triplemint bench {' '.join(arguments)}", **json.loads(done.stdout)}
        (FOLDER / f"{name}.json").write_text(json.dumps(document, ensure_ascii=False) + "\n")
    return done.returncode == 0


def main() -> None:
    known = recordings()
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", metavar="NAME", help=f"of {', '.join(known)}; by default all")
    parser.add_argument("--mpyc-python", help="a Python that has MPyC")
    parser.add_argument("--also", default="", metavar="OPTIONS", help="for each bench, as in --also='--repeats 5'")
    options = parser.parse_args()
    if unknown := set(options.names) - known.keys():
        parser.error(f"there is no recording {min(unknown)}: use {', '.join(known)}")
    failed = []
    for name in options.names or known:
        began = time.monotonic()
        if not record(name, f"{known[name]} {options.also}".split(), options.mpyc_python):
            failed.append(name)
        print(f"== {name}: {'FAILED after' if name in failed else 'took'} {time.monotonic() - began:.0f} s", flush=True)
    sys.exit(f"not recorded: {' '.join(failed)}" if failed else 0)


if __name__ == "__main__":
    main()
