"""The programs of `examples/`, on their own data, under each protocol and in MPyC."""

import contextlib
import runpy
import secrets
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

import triplemint as tm
from triplemint.bench.frame import Run, expect
from triplemint.bench.online_baseline import Mpyc, Twin, close_to
from triplemint.bench.online_stock import level, protocols, supply, warm_cluster
from triplemint.bench.tables import Row, Table
from triplemint.client import succeeded
from triplemint.common.stock import ProtocolName
from triplemint.files import read_input
from triplemint.local import LocalCluster
from triplemint.online.values import outputs_from_json

# Beside the package in a checkout. An installed package has no examples.
_FOLDER = Path(tm.__file__).resolve().parents[1] / "examples"

# For each input, its file and then its columns.
_DATA: dict[str, dict[str, tuple[str, ...]]] = {
    "dot": {},
    "auction": {f"bid{k}": ("bids.csv", f"bid{k}") for k in (1, 2, 3)},
    "double_auction": {f"curves{k}": (f"curves{k}.csv", "demand", "supply") for k in (1, 2, 3)},
    "salaries": {f"staff{k}": (f"staff{k}.csv",) for k in (1, 2, 3)},
    "scoring": {"rows": ("applications.csv",), "model": ("model.csv", "weight")},
    "regression": {"x1": ("areas.csv", "area"), "x2": ("ages.csv", "age"), "y": ("rents.csv", "rent")},
}
_DOT_INPUTS = {"x": list(range(100)), "y": list(range(100, 200))}


def _numbers(*values: Any) -> list[Any]:
    return [x if isinstance(x, int) else float(x) for value in values for x in np.array(value, object).ravel()]


def _padded(rows: list[list[Any]], length: int) -> list[list[Any]]:
    return rows + [[0] * len(rows[0])] * (length - len(rows))


def _staff(table: Mapping[str, list[Any]]) -> list[list[Any]]:
    people = zip(table["grade"], table["salary"], strict=True)
    return _padded([[*(int(grade == f"G{k}") for k in range(1, 5)), salary] for grade, salary in people], 12)


def _applications(table: Mapping[str, list[Any]]) -> list[list[Any]]:
    return _padded([[*_numbers(row), 1] for row in zip(table["income"], table["debt"], table["years"], strict=True)], 8)


# For the examples that MPyC has too: how it takes each input, given its name and value.
_FOR_MPYC: dict[str, Callable[[str, Any], Any]] = {
    "dot": lambda _, value: value,
    "auction": lambda _, value: [value],
    "salaries": lambda _, value: _staff(value),
    "scoring": lambda name, value: _applications(value) if name == "rows" else _numbers(value),
}


@dataclass(frozen=True)
class _Example:
    name: str
    program: tm.Program
    inputs: Mapping[str, Any]
    expected: Mapping[str, Any]

    @classmethod
    def read(cls, name: str, parties: int) -> "_Example":
        program = runpy.run_path(str(_FOLDER / f"{name}.py"))[name].compile(parties)
        files = _DATA[name].items()
        inputs = {key: read_input(program, key, _FOLDER / "data" / file, columns) for key, (file, *columns) in files}
        return cls(name, program, inputs or _DOT_INPUTS, tm.simulate(program, inputs or _DOT_INPUTS))

    def twin(self) -> Twin:
        inputs = {key: (self.program.inputs[key].party, _FOR_MPYC[self.name](key, x)) for key, x in self.inputs.items()}
        # MPyC has one type for a whole example, which may be fixed point.
        return Twin(self.name, inputs, [float(number) for number in _numbers(*self.expected.values())])

    def seconds(self, cluster: LocalCluster, protocol: ProtocolName) -> float:
        name = f"{self.name}-{secrets.token_hex(4)}"
        with contextlib.ExitStack() as stack:
            clients = [stack.enter_context(cluster.client(party)) for party in cluster.folders]
            for client in clients:
                own = {key: x for key, x in self.inputs.items() if self.program.inputs[key].party == client.id}
                client.submit(self.program, name=name, inputs=own, **level(protocol))
            computations = [succeeded(client.follow(name)) for client in clients]
        outputs = outputs_from_json(self.program, {key: x for c in computations for key, x in c["outputs"].items()})
        expect(all(close_to(_numbers(outputs[key]), _numbers(value)) for key, value in self.expected.items()))
        return float(max(computation["stats"]["seconds"] for computation in computations))


def examples(run: Run) -> Table:
    parties, mpyc = max(run.parties or 4, 3), Mpyc.find(run)
    names, title = protocols(run, parties), f"The examples, {parties} parties (ms)"
    columns = {"example": "Example"} | {str(name): str(name) for name in names} | {"mpyc": "MPyC"}
    if not (_FOLDER / "data").is_dir():
        return Table(title, columns, [], ["Not measured: the examples come only with a checkout of the source."])

    def measure(example: _Example) -> dict[str, float]:
        times: dict[str, float] = {name: 1000 * example.seconds(cluster, name) for name in names}
        if mpyc.python and example.name in _FOR_MPYC:
            times["mpyc"] = 1000 * mpyc.costs(example.twin(), parties)["seconds"]
        return times

    chosen = [_Example.read(name, parties) for name in run.size(list(_DATA), ["dot", "auction"])]
    with warm_cluster(run, parties) as cluster:
        for name in names:
            supply(run, cluster, name, [example.program for example in chosen] * run.repeats)
        rows: list[Row] = [{"example": f"{e.name}.py", **run.repeat(e.name, partial(measure, e))} for e in chosen]
    note = "Each runs on its own small data, so rounds and fixed costs make the time. Four are written in MPyC too."
    return Table(title, columns, [*rows], [note])
