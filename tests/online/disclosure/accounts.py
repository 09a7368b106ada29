"""Accounts of small programs, for three parties."""

import triplemint as tm
from triplemint.common.stock import StockSpec
from triplemint.online.disclosure import account_of

NAMES = ["acme", "beta", "gamma"]
COLUMNS = {"id": tm.Key, "grade": tm.Category(["A", "B"]), "pay": tm.Int(16), "bonus": tm.Nullable(tm.Int(12))}


def account(function, **params):
    program = function if hasattr(function, "compile") else tm.program(function)
    return account_of(program.compile(NAMES, params), StockSpec(), NAMES)


class Secrets:
    """What an expression can use. The recipient is acme, who owns `own`, `mask` and `ours`."""

    def __init__(self, p, rows=8):
        self.p = p
        self.own, self.x, self.z = (p.input(name, k, rows, tm.Int(16)) for k, name in enumerate(("own", "x", "z"), 1))
        self.mask = p.input("mask", 1, rows, tm.Bit)
        self.matrix = p.input("matrix", 2, (rows, 3), tm.Fixed(20, 8))
        self.ours = p.table("ours", 1, {"id": tm.Key, "age": tm.Int(8), "region": tm.Category(["N", "S"])}, rows)
        self.t, self.u = p.table("t", 2, COLUMNS, rows), p.table("u", 3, COLUMNS, rows)

    @property
    def joined(self):
        return self.ours.merge(self.t, on="id")


def output_of(expression):
    """Return the account of the last output, if acme is given the expression's value, or each of a list of values."""

    def program(p):
        values = expression(Secrets(p))
        for k, value in enumerate(values if isinstance(values, list) else [values]):
            p.output(f"out{k}", value, to=1)

    found = account(program)
    assert found.complete
    return found.outputs[-1]
