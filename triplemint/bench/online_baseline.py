"""Running MPyC beside a measurement: a process for each party, on this machine. MPyC is no dependency."""

import contextlib
import json
import os
import subprocess
import sys
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Self

import numpy as np

from triplemint.bench.frame import Run
from triplemint.common.errors import InvalidInput, TriplemintError
from triplemint.common.stock import DEFAULT_SECURITY
from triplemint.local import HOST, free_ports

_SCRIPT = Path(__file__).with_name("online_mpyc.py")
_PATIENCE_SECONDS = 600
_VERSIONS = """
from importlib.metadata import distributions
found = {package.name.lower(): package.version for package in distributions()}
print(found["mpyc"], *(name for name in ("gmpy2", "numpy", "uvloop") if name in found))
"""


@dataclass(frozen=True)
class Twin:
    """A workload as MPyC runs it. `inputs` has the owner and the numbers of each name."""

    task: str
    inputs: Mapping[str, tuple[int, Any]]
    expected: Sequence[float]
    params: Mapping[str, int] = field(default_factory=dict)

    def seen_by(self, party: int) -> str:
        inputs = {
            name: (owner, numbers if owner == party else np.zeros(np.shape(numbers), int).tolist())
            for name, (owner, numbers) in self.inputs.items()
        }
        return json.dumps({**inputs, "params": self.params})


def close_to(numbers: Sequence[float], expected: Sequence[float]) -> bool:
    """Whole numbers exactly. Fixed point rounds at random, and in each system in its own way."""
    return len(numbers) == len(expected) and all(
        x == y if isinstance(y, int) else abs(x - y) <= 1e-3 * max(abs(y), 1)
        for x, y in zip(numbers, expected, strict=True)
    )


@dataclass(frozen=True)
class Mpyc:
    """`python` is None if there is no MPyC. `note` says what the baseline is."""

    python: Path | None
    note: str

    @classmethod
    def find(cls, run: Run) -> Self:
        python, hint = run.mpyc_python or Path(sys.executable), "pip install mpyc gmpy2 numpy uvloop"
        try:
            words = subprocess.run([python, "-c", _VERSIONS], capture_output=True, text=True).stdout.split()
        except OSError:
            words = []
        if "numpy" in words:
            return cls(python, f"The baseline is MPyC {words[0]} with {', '.join(words[1:])}, in the same run.")
        if run.mpyc_python:
            raise InvalidInput(f"{python} is not a Python with MPyC and NumPy.", hint=f"run `{hint}` with it.")
        return cls(None, f"MPyC was not measured: give --mpyc-python a Python in which you have run `{hint}`.")

    def costs(self, twin: Twin, parties: int) -> dict[str, float]:
        """`seconds` and `cpu`, each at the party where it is highest."""
        addresses = [word for port in free_ports(parties) for word in ("-P", f"{HOST}:{port}")]
        with contextlib.ExitStack() as stack:
            processes = []
            for k in range(parties):
                options = ["--no-log", "-K", str(DEFAULT_SECURITY), *addresses, "-I", str(k)]
                process = subprocess.Popen(
                    [str(self.python), str(_SCRIPT), twin.task, twin.seen_by(k + 1), *options],
                    stdout=subprocess.PIPE,
                    env={"OPENBLAS_NUM_THREADS": "1", **os.environ},
                )
                processes.append(stack.enter_context(process))
                stack.callback(process.kill)
            try:
                reports = [json.loads(process.communicate(timeout=_PATIENCE_SECONDS)[0]) for process in processes]
            except (ValueError, subprocess.TimeoutExpired):
                raise TriplemintError(f"MPyC did not finish {twin.task}.", hint="use MPyC 0.11.") from None
        if not all(close_to(report["result"], twin.expected) for report in reports):
            raise TriplemintError(f"MPyC's result for {twin.task} is wrong.", hint="use MPyC 0.11.")
        return {key: max(report[key] for report in reports) for key in ("seconds", "cpu")}
