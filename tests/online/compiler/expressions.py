"""Random expressions over mixed types, constants and magnitudes, and their exact values.

The oracle computes with Python's fractions. A root or a function that is not rational is taken to 1,500 bits, and two
numbers that agree to 700 bits count as equal. None stands for an undefined element.
"""

import math
import operator
import random
from dataclasses import dataclass
from fractions import Fraction
from functools import cmp_to_key, reduce

import mpmath
import numpy as np

import triplemint as tm

LENGTH = 3
TYPES = [
    *(tm.Int(bits) for bits in (8, 16, 32, 32, 64)),
    *(tm.Fixed(*size) for size in ((16, 8), (31, 16), (31, 16), (48, 16), (40, 32), (64, 32))),
    tm.Bit,
]
# Each is written as an analyst would write it, beside the number that it stands for.
CONSTANTS = [
    *((value, Fraction(value)) for value in (1, 2, 3, -7, 10, 12, 100, 365, 100_000, 10**9)),
    *((float(text), Fraction(text)) for text in ("0.5", "-2.25", "0.0001", "1e-6", "6.674e-11", "0.1", "19.99")),
    *((a / b, Fraction(a, b)) for a, b in ((1, 3), (2, 3), (-5, 7), (1, 365))),
    (math.pi, Fraction(repr(math.pi))),
]
_TIE = Fraction(1, 2**700)


def _root(x):
    if x < -_TIE:
        return None
    top, bottom = (x if x > _TIE else Fraction(0)).as_integer_ratio()
    if math.isqrt(top) ** 2 == top and math.isqrt(bottom) ** 2 == bottom:
        return Fraction(math.isqrt(top), math.isqrt(bottom))
    return Fraction(math.isqrt((top << 3000) // bottom), 1 << 1500)


def _real(function):
    """Adapt a function of mpmath to fractions."""

    def on_fraction(x):
        with mpmath.workprec(1600):
            return Fraction(
                int(mpmath.nint(mpmath.ldexp(function(mpmath.mpf(x.numerator) / x.denominator), 1500))), 1 << 1500
            )

    return on_fraction


def _power(base):
    """The power of a base, or of e for None. A result above e^400 fits no type, and one below e^−400 is negligible."""

    def raised(x):
        exponent = x * _real(mpmath.log)(base) if base else x
        return None if exponent > 400 else _real(mpmath.exp)(max(exponent, Fraction(-400)))

    return raised


def _saturating(function):
    """Stay further than a tie from the limits, which the true function never reaches."""
    return lambda x: _real(function)(min(max(x, Fraction(-200)), Fraction(200)))


def _round(x):
    return Fraction(round(half if abs(x - (half := Fraction(round(2 * x), 2))) <= _TIE else x))


def _argsort(row):
    order = cmp_to_key(lambda i, j: _less(row[j], row[i]) - _less(row[i], row[j]))
    return [None] * LENGTH if None in row else list(map(Fraction, sorted(range(LENGTH), key=order)))


def _divide(a, b):
    return a / b if abs(b) > _TIE else None


def _floor(x):
    return None if x is None else Fraction(math.floor(x + _TIE))


def _less(a, b):
    return Fraction(b - a > _TIE)


def _variance(*row):
    return sum((x - sum(row) / len(row)) ** 2 for x in row) / len(row)


def _each(function):
    return lambda *rows: [None if None in cells else function(*cells) for cells in zip(*rows, strict=True)]


def _whole(function):
    return lambda row: [None if None in row else function(*row)] * LENGTH


def _where(a, b, x, y):
    return [None if bit is None else p if bit else q for bit, p, q in zip(_each(_less)(a, b), x, y, strict=True)]


# name: (weight, operands, on secrets, on rows of fractions)
OPERATIONS = {
    "+": (8, 2, operator.add, _each(operator.add)),
    "-": (8, 2, operator.sub, _each(operator.sub)),
    "*": (10, 2, operator.mul, _each(operator.mul)),
    "/": (12, 2, operator.truediv, _each(_divide)),
    "//": (1, 2, operator.floordiv, _each(lambda a, b: _floor(_divide(a, b)))),
    "%": (1, 2, operator.mod, _each(lambda a, b: a - _floor(a / b) * b if abs(b) > _TIE else None)),
    "<": (2, 2, operator.lt, _each(_less)),
    ">=": (1, 2, operator.ge, _each(lambda a, b: 1 - _less(a, b))),
    "==": (1, 2, operator.eq, _each(lambda a, b: Fraction(abs(a - b) <= _TIE))),
    "maximum": (2, 2, tm.maximum, _each(max)),
    "minimum": (1, 2, tm.minimum, _each(min)),
    "where": (1, 4, lambda a, b, x, y: tm.where(a < b, x, y), _where),
    "neg": (1, 1, operator.neg, _each(operator.neg)),
    "abs": (2, 1, abs, _each(abs)),
    "sqrt": (1, 1, tm.sqrt, _each(_root)),
    "sqrt abs": (3, 1, lambda x: tm.sqrt(abs(x)), _each(lambda x: _root(abs(x)))),
    "**2": (2, 1, lambda x: x**2, _each(lambda x: x**2)),
    "**3": (1, 1, lambda x: x**3, _each(lambda x: x**3)),
    "**-2": (1, 1, lambda x: x**-2, _each(lambda x: _divide(1, x * x) if abs(x) > _TIE else None)),
    "floor": (2, 1, np.floor, _each(_floor)),
    "round": (1, 1, np.round, _each(_round)),
    "round 2": (1, 1, lambda x: round(x, 2), _each(lambda x: _round(100 * x) / 100)),
    "exp": (1, 1, np.exp, _each(_power(None))),
    "exp clip": (
        1,
        1,
        lambda x: np.exp(x.clip(-9, 9)),
        _each(lambda x: _power(None)(min(max(x, Fraction(-9)), Fraction(9)))),
    ),
    "0.9**": (1, 1, lambda x: 0.9**x, _each(_power(Fraction(9, 10)))),
    "log": (1, 1, np.log, _each(lambda x: _real(mpmath.log)(x) if x > _TIE else None)),
    "log abs": (1, 1, lambda x: np.log(abs(x)), _each(lambda x: _real(mpmath.log)(abs(x)) if abs(x) > _TIE else None)),
    "sigmoid": (2, 1, tm.sigmoid, _each(_saturating(mpmath.sigmoid))),
    "tanh": (1, 1, np.tanh, _each(_saturating(mpmath.tanh))),
    "clip": (2, 1, lambda x: x.clip(-0.1, 1000), _each(lambda x: min(max(x, Fraction(-1, 10)), Fraction(1000)))),
    "flip": (1, 1, lambda x: x[::-1], lambda row: row[::-1]),
    "sum": (1, 1, lambda x: x.sum(keepdims=True), _whole(lambda *row: sum(row))),
    "mean": (1, 1, lambda x: x.mean(keepdims=True), _whole(lambda *row: sum(row) / LENGTH)),
    "std": (1, 1, lambda x: x.std(keepdims=True), _whole(lambda *row: _root(_variance(*row)))),
    "max": (1, 1, lambda x: x.max(keepdims=True), _whole(max)),
    "argmax": (
        *(1, 1, lambda x: x.argmax(keepdims=True)),
        _whole(lambda *row: Fraction(next(k for k, x in enumerate(row) if not _less(x, max(row))))),
    ),
    "argsort": (1, 1, np.argsort, _argsort),
    "sort": (1, 1, tm.sort, lambda row: [None] * LENGTH if None in row else sorted(row)),
}
_ALONG_THE_AXIS = ("flip", "sum", "mean", "std", "max", "argmax", "argsort", "sort")


@dataclass
class Expression:
    """A tree of (operation, operands…), with an input's name or a constant's place in `CONSTANTS` at each leaf."""

    tree: object
    inputs: dict

    @classmethod
    def random(cls, seed):
        rng = random.Random(seed)
        inputs = {name: (dtype := rng.choice(TYPES), _row(dtype, rng)) for name in "abcd"[: rng.randint(2, 4)]}

        def grow(depth):
            if not depth:
                return rng.choice(list(inputs))
            name = rng.choices(list(OPERATIONS), [weight for weight, *_ in OPERATIONS.values()])[0]
            operands = [grow(depth - 1)]
            for _ in range(OPERATIONS[name][1] - 1):
                other = rng.randrange(len(CONSTANTS)) if rng.random() < 0.3 else grow(rng.randrange(depth))
                # The first two operands of "where" are compared, so a secret must stay among them.
                operands.insert(rng.randrange(2) if len(operands) == 1 else len(operands), other)
            return name, *operands

        return cls(grow(rng.randint(1, 5)), inputs)

    def program(self):
        @tm.program
        def expression(p):
            given = {name: p.input(name, 1, LENGTH, dtype, True) for name, (dtype, _) in self.inputs.items()}

            def build(node):
                if not isinstance(node, tuple):
                    return given[node] if isinstance(node, str) else CONSTANTS[node][0]
                operands = list(map(build, node[1:]))
                if node[0] in _ALONG_THE_AXIS:
                    operands = [np.broadcast_to(operands[0], LENGTH)]
                return OPERATIONS[node[0]][2](*operands)

            p.output("y", np.broadcast_to(build(self.tree), LENGTH))

        return expression

    @property
    def values(self):
        return {name: row for name, (_, row) in self.inputs.items()}

    def exact(self):
        def evaluate(node):
            if not isinstance(node, tuple):
                return self.values[node] if isinstance(node, str) else [CONSTANTS[node][1]] * LENGTH
            return OPERATIONS[node[0]][3](*map(evaluate, node[1:]))

        return evaluate(self.tree)

    def verdicts(self, **level):
        """For each element: "right", "null" for a number that is withheld, "refused" or "wrong".

        An undefined element that has a number is only "absorbed" if a factor may have been a 0 bit.
        """
        try:
            program = self.program().compile(2)
            got = tm.simulate(program, self.values, **level)["y"]
        except tm.InvalidInput as error:
            assert "expressions.py, line" in error.detail
            return ["refused"] * LENGTH
        bits = getattr(program.outputs["y"].dtype, "fraction_bits", None)
        allowed = 0 if bits is None else Fraction(2, 2**bits)

        def verdict(value, right):
            if value is None or right is None:
                return "right" if value is right else "null" if value is None else self._undefined_with_a_number()
            return "right" if abs(Fraction(value) - right) <= allowed else "wrong"

        return list(map(verdict, got, self.exact()))

    def _undefined_with_a_number(self):
        def may_be_bit(node):
            if isinstance(node, tuple):
                return node[0] in ("<", ">=", "==", "floor", "round", "//", "%", "argmax") or any(
                    map(may_be_bit, node[1:])
                )
            return isinstance(node, str) and self.inputs[node][0] == tm.Bit

        def absorbs(node):
            return isinstance(node, tuple) and ((node[0] == "*" and may_be_bit(node)) or any(map(absorbs, node[1:])))

        return "absorbed" if absorbs(self.tree) else "wrong"

    def __str__(self):
        def text(node):
            if isinstance(node, tuple):
                return f"{node[0]}({', '.join(map(text, node[1:]))})"
            return node if isinstance(node, str) else repr(CONSTANTS[node][0])

        given = (f"{name}: {dtype} = {list(map(float, row))}" for name, (dtype, row) in self.inputs.items())
        return reduce("{}; {}".format, given, text(self.tree))


def _row(dtype, rng):
    """Values of every magnitude from the last place to the type's limit, and now and then 0 or a limit itself."""

    def value():
        if rng.random() < 0.1:
            return rng.choice([0, 0, dtype.low, dtype.high])
        size = rng.randrange(1 << rng.randrange(dtype.bits)) + 1
        return min(max(size if rng.random() < 0.7 else -size, dtype.low), dtype.high)

    return [Fraction(value(), 1 << getattr(dtype, "fraction_bits", 0)) for _ in range(LENGTH)]
