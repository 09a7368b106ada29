"""What the `online` suite computes, each as a program of ours and as its twin in MPyC."""

from typing import NamedTuple

import triplemint as tm
from triplemint.bench.layers import Workload, layer_shape, wide_layer
from triplemint.bench.online_baseline import Twin
from triplemint.common.field import P


class Pair(NamedTuple):
    ours: Workload
    twin: Twin


@tm.program
def _chain(p: tm.Tracer, steps: int) -> None:
    x, y = p.input("x", party=1), p.input("y", party=2)
    for _ in range(steps):
        x = x * y
    p.output("sum", x)


@tm.program
def _comparisons(p: tm.Tracer, rows: int, columns: int) -> None:
    x = p.input("x", party=1, shape=(rows, 1), dtype=tm.Int(32))
    y = p.input("y", party=2, shape=columns, dtype=tm.Int(32))
    p.output("sum", (x < y).sum())


@tm.program
def _dot(p: tm.Tracer, length: int) -> None:
    p.output("sum", (p.input("x", party=1, shape=length) * p.input("y", party=2, shape=length)).sum())


def products(parties: int, count: int) -> Pair:
    ours = wide_layer(parties, count)
    return Pair(ours, Twin("products", {"x": (1, ours.inputs[1]["x"]), "y": (2, ours.inputs[2]["y"])}, [ours.expected]))


def chain(parties: int, steps: int) -> Pair:
    """Each product needs the one before it, so each takes a round."""
    power = 2 * pow(3, steps, P) % P
    signed = power - P if power > P // 2 else power
    ours = Workload(_chain.compile(parties, {"steps": steps}), {1: {"x": 2}, 2: {"y": 3}}, signed, steps)
    return Pair(ours, Twin("chain", {"x": (1, [2]), "y": (2, [3])}, [power], {"steps": steps}))


def comparisons(parties: int, count: int) -> Pair:
    """Each of some numbers with each of some others. Their differences fit 32 bits too, as MPyC needs."""
    rows, columns = layer_shape(count)
    x = [[k * 2**31 // rows - 2**30] for k in range(rows)]
    y = [2**30 - 1 - k * 2**31 // columns for k in range(columns)]
    less = sum(a < b for (a,) in x for b in y)
    program = _comparisons.compile(parties, {"rows": rows, "columns": columns})
    ours = Workload(program, {1: {"x": x}, 2: {"y": y}}, less, rows * columns)
    return Pair(ours, Twin("comparisons", {"x": (1, x), "y": (2, y)}, [less]))


def long_inputs(parties: int, length: int) -> Workload:
    """A dot product: every factor is an input of its own."""
    inputs = {1: {"x": list(range(length))}, 2: {"y": [-3] * length}}
    return Workload(_dot.compile(parties, {"length": length}), inputs, -3 * sum(range(length)), length)
