"""Generates mostly valid programs, one operation at a time, at the limits of every type and shape."""

import math

import numpy as np

from triplemint.common.errors import InvalidInput
from triplemint.online.compiler import lowering, operations
from triplemint.online.io.decimals import decimal_text
from triplemint.online.io.dtypes import Category, FieldType, Fixed, Nullable
from triplemint.online.io.specs import TableInput

SMALL = [0, 1, 1, 2, 2, 3]
HUGE = [0, 1, 2, 4096, 2**16, 2**24]
VALUES = [0, 1, -1, 2, 3, 10, -128, 2**40, str(2**100), str(-(2**200)), str(2**252)]


def dtype(rng):
    bits = rng.choice([1, 2, 3, 8, 8, 16, 33, 64, 100, 207, 248])
    fixed = {"type": "fixed", "bits": bits, "fraction_bits": rng.choice([0, 1, bits // 2, bits])}
    return rng.choice([{"type": "field"}, {"type": "bit"}, *[{"type": "int", "bits": bits}, fixed] * 2])


def operation(rng, arrays, lengths):
    """Return a random operation on `arrays`, the earlier results by number. An unknown operation fails the sweep."""
    op = rng.choice(lowering.OPERATIONS if arrays else ["input", "constant", "table"])
    name, shape = f"n{rng.randrange(1000)}", rng.choices(lengths, k=rng.choice([0, 1, 1, 2, 2, 3]))
    args = rng.choices(list(arrays) or [0], k=3)
    if op in operations.SIMPLE:
        return {"op": op, "args": args[: operations.SIMPLE[op][0]]}
    operand, one, size = arrays.get(args[0]), {"args": args[:1]}, min(math.prod(shape), 50)
    owner = {"name": name, "party": rng.choice([1, 2]), "trusted_range": rng.random() < 0.3}
    labels = {"type": "category", "labels": ["a", 5, "c"][: rng.randint(1, 3)]}

    def some(condition):
        return rng.choice([number for number, value in arrays.items() if condition(value)] or args)

    def rows(rank=None, *, bits=False):
        """An operand with as many rows as the first valid bits, as the operations on rows need."""
        return some(
            lambda x: x.shape[:1] == arrays[valid].shape[:1] and rank in (None, len(x.shape)) and x.is_bit >= bits
        )

    valid = some(lambda x: x.is_bit and len(x.shape) == 1)
    fields = {
        "input": lambda: owner | {"shape": shape, "dtype": dtype(rng)},
        "table": lambda: (
            owner
            | {
                "max_rows": rng.choice(lengths),
                "columns": [
                    {"name": "values", "dtype": dtype(rng) | {"nullable": rng.random() < 0.3}},
                    {"name": "kind", "dtype": labels},
                ],
            }
        ),
        "column": lambda: one | {"name": rng.choice(["values", "kind"])},
        "output": lambda: one | {"name": name, "to": [rng.choice([1, 2])]},
        "output_records": lambda: (
            rng.choice([one, {"args": args[:2], "counted": True}])
            | {"name": name, "columns": [{"name": "c"} | rng.choice([{}, {"labels": labels["labels"]}])]}
        ),
        "output_object": lambda: {"args": args[:2], "name": name, "fields": ["a", "b"]},
        "load": lambda: {"name": name, "shape": shape, "dtype": dtype(rng)},
        "store": lambda: one | {"name": name},
        "collection": lambda: {"name": name, "max_rows": rng.choice(lengths), "dtype": dtype(rng)},
        "constant": lambda: {
            "shape": shape,
            "values": rng.choices(VALUES[: rng.randint(1, len(VALUES))], k=size),
            "denominator": rng.choice([1, 1, 1, 2, 3, 10, 2**50, str(3**50)]),
        },
        "random": lambda: {"shape": shape},
        "random_bits": lambda: {"shape": shape},
        "view": lambda: (
            one
            | {"offset": rng.choice([0, 0, 1]), "shape": shape, "strides": rng.choices([0, 0, 1, -1, 2], k=len(shape))}
        ),
        "take": lambda: one | {"shape": shape, "indices": rng.choices(range(operand.size or 1), k=size)},
        "sum": lambda: one | {"axes": [axis for axis in range(len(operand.shape)) if rng.random() < 0.6]},
        "concatenate": lambda: {"args": args[: rng.randint(1, 3)]},
        "laplace": lambda: {"args": [some(lambda x: x.is_bit)], "scale": rng.choice(VALUES), "denominator": 1},
        "sort_rows": lambda: {"args": [valid, rows(), rows()], "descending": rng.choice([[], [1]])},
        "compact": lambda: {"args": [valid], "shuffle": rng.random() < 0.5},
        "lookup": lambda: {"args": [valid, rng.choice([args[0], rows()]), rows()], "repeats": rng.random() < 0.5},
        "gather": lambda: {"args": [valid, rows()]},
        "uses": lambda: {"args": [valid, rows(bits=True)]},
        "order_statistic": lambda: {"args": [rows(1), rows(2, bits=True), some(lambda x: len(x.shape) == 1)]},
        "solve": lambda: {"args": args[:2]},
        "astype": lambda: one | {"dtype": dtype(rng)},
        "sort": lambda: {"args": args[: rng.choice([1, 1, 2])]},
        "top_k": lambda: {
            "args": args[: rng.choice([1, 1, 2])],
            "k": rng.choice(lengths),
            "indices": rng.random() < 0.5,
        },
    }
    return {"op": op, **fields[op]()}


class Grown:
    """A program that is generated only when it is read, so that a crash of the compiler on the way fails the sweep."""

    def __init__(self, rng, lengths=SMALL):
        self.rng, self._lengths, self.operations = rng, lengths, []

    def __repr__(self):
        return repr(self.operations)

    def document(self):
        compiler, arrays = lowering.Lowering(2, 40), {}
        for _ in range(self.rng.randint(2, 16)):
            self.operations.append(operation(self.rng, arrays, self._lengths))
            try:
                if (result := compiler.add(self.operations[-1])) is not None:
                    arrays[len(self.operations) - 1] = result
            except InvalidInput:
                # Now and then the invalid operation stays, so that the reader has something to refuse.
                if self.rng.random() < 0.05:
                    break
                self.operations.pop()
        outputs = [{"op": "output", "name": f"out{number}", "args": [number]} for number in arrays]
        return {"version": 1, "name": "grown", "operations": self.operations + outputs[-4:]}


def edge_values(rng, spec):
    def cells(dtype, count):
        if isinstance(dtype, Nullable):
            return [rng.choice([None, cell]) for cell in cells(dtype.dtype, count)]
        if isinstance(dtype, Category):
            return rng.choices(dtype.labels, k=count)
        edges = [-(2**250), 2**250] if isinstance(dtype, FieldType) else [dtype.low, dtype.high]
        fraction = dtype.fraction_bits if isinstance(dtype, Fixed) else 0
        return [decimal_text(value, fraction) for value in rng.choices([0, *edges, rng.randint(*edges)], k=count)]

    if isinstance(spec, TableInput):
        rows = rng.randint(0, min(spec.max_rows, 3))
        return {name: cells(dtype, rows) for name, dtype in spec.columns.items()}
    return np.array(cells(spec.dtype, math.prod(spec.shape)), object).reshape(spec.shape).tolist()
