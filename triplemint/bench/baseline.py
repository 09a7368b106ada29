"""MPyC as the baseline of the online phase, with one process for each party. triplemint does not depend on it."""

import json
import subprocess
import sys
from dataclasses import dataclass
from functools import cache, partial
from pathlib import Path

from triplemint.bench.harness import Measure, Run, expect, run_processes
from triplemint.bench.processes import mpyc_party
from triplemint.bench.usage import Costs, per_operation
from triplemint.bench.workloads import Workload, close_to, numbers
from triplemint.common.errors import InvalidInput
from triplemint.common.stock import DEFAULT_SECURITY
from triplemint.local_cluster import HOST, free_ports

MPYC = "MPyC"
_INSTALL = "pip install mpyc gmpy2 numpy uvloop"
_PRINT_VERSIONS = """
from importlib.metadata import distributions
found = {package.name.lower(): package.version for package in distributions()}
print(found["mpyc"], *(name for name in ("gmpy2", "numpy", "uvloop") if name in found))
"""


@dataclass(frozen=True)
class Mpyc:
    """`python` has MPyC, or is None if none was found. `note` says so for a table."""

    python: Path | None
    note: str

    def subjects(self, workload: Workload, parties: int) -> dict[str, Measure]:
        """Return MPyC's ways of running the workload, for `Run.compare`. The baseline among them is named `MPYC`."""
        types = mpyc_party.TYPES.get(workload.name, {}) if self.python else {}
        return {name: partial(self._costs, workload, parties, name) for name in types}

    def _costs(self, workload: Workload, parties: int, subject: str) -> Costs:
        inputs = {key: (workload.program.inputs[key].party, value) for key, value in workload.inputs.items()}
        task = json.dumps([workload.name, subject, inputs, workload.params or {}], default=float)
        addresses = [word for port in free_ports(parties) for word in ("-P", f"{HOST}:{port}")]
        command = [str(self.python), mpyc_party.__file__, task, "--no-log", "-K", str(DEFAULT_SECURITY), *addresses]
        reports = run_processes(([*command, "-I", str(k)] for k in range(parties)), hint="use MPyC 0.11.")
        expected = numbers(*workload.expected.values())
        expect(all(close_to(report["result"], expected) for report in reports), "MPyC's result is wrong.")
        return per_operation(
            workload.operations, *(max(report[key] for report in reports) for key in ("seconds", "cpu"))
        )


@cache
def find_mpyc(run: Run) -> Mpyc:
    """Look for MPyC in the Python that `--mpyc-python` names, or else in this one."""
    python = run.mpyc_python or Path(sys.executable)
    try:
        words = subprocess.run([python, "-c", _PRINT_VERSIONS], capture_output=True, text=True).stdout.split()
    except OSError:
        words = []
    if "numpy" in words:
        return Mpyc(python, f"The baseline is MPyC {words[0]} with {', '.join(words[1:])}, in the same run.")
    if run.mpyc_python:
        raise InvalidInput(f"{python} is not a Python with MPyC and NumPy.", hint=f"run `{_INSTALL}` with it.")
    return Mpyc(None, f"MPyC was not measured: give --mpyc-python a Python in which you have run `{_INSTALL}`.")
