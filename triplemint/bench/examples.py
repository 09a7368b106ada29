"""The programs of `examples/` as workloads, on their own data."""

import runpy
from pathlib import Path

import triplemint as tm
from triplemint.bench.workloads import Workload
from triplemint.files import read_input

# Only a checkout has this folder. An installed package has no examples.
FOLDER = Path(tm.__file__).resolve().parents[1] / "examples"
# For each input of each example, the file and then the columns to read.
FILES: dict[str, dict[str, tuple[str, ...]]] = {
    "dot": {},
    "auction": {f"bid{k}": ("bids.csv", f"bid{k}") for k in (1, 2, 3)},
    "double_auction": {f"curves{k}": (f"curves{k}.csv", "demand", "supply") for k in (1, 2, 3)},
    "salaries": {f"staff{k}": (f"staff{k}.csv",) for k in (1, 2, 3)},
    "scoring": {"rows": ("applications.csv",), "model": ("model.csv", "weight")},
    "regression": {"x1": ("areas.csv", "area"), "x2": ("ages.csv", "age"), "y": ("rents.csv", "rent")},
}
_DOT_INPUTS = {"x": list(range(100)), "y": list(range(100, 200))}


def example(name: str, parties: int) -> Workload:
    program, files = runpy.run_path(str(FOLDER / f"{name}.py"))[name].compile(parties), FILES[name]
    inputs = {key: read_input(program, key, FOLDER / "data" / file, columns) for key, (file, *columns) in files.items()}
    return Workload(name, program, inputs or _DOT_INPUTS)
