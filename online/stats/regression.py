"""What the two regressions share. Each fits standardised features, and converts the fit back to the data's units."""

from collections.abc import Callable
from fractions import Fraction
from typing import Any

import numpy as np

from triplemint.common.errors import InvalidInput, TooLarge
from triplemint.online.compiler.real.linear_systems import MAX_UNKNOWNS
from triplemint.online.frontend.functions import concatenate, sqrt, stack
from triplemint.online.frontend.secret import Secret
from triplemint.online.frontend.tables.table import Table
from triplemint.online.io.dtypes import fraction_bits
from triplemint.online.stats.digits import NEGLIGIBLE, WIDEST
from triplemint.online.stats.rounding import as_float, null_unless, rounded, whole_bits
from triplemint.online.stats.samples import Sample, features, sample, vector

# A variance inflation factor must be below 2^LARGEST, and a feature's mean below 2^_FARTHEST standard deviations.
LARGEST, _FARTHEST = 30, 24


def observations(x: Any, y: Any) -> Sample:
    """Return the sample whose arrays are the features and then y, which may be the name of a column of x."""
    if isinstance(y, str):
        if not isinstance(x, Table):
            raise InvalidInput("y is a column's name, but x is not a table.", hint='give y as table["name"].')
        y = x[y]
    columns = features(x, y)
    if not columns:
        raise InvalidInput("x has no features.", hint="give it at least one column; the intercept is added.")
    if len(columns) >= MAX_UNKNOWNS:
        detail = f"x has {len(columns):,} features, and the limit is {MAX_UNKNOWNS - 1}."
        raise TooLarge(detail, hint="x must be rows by features, or a list of columns. Leave some features out.")
    data = sample(**columns, y=y)
    rows = len(vector("y", data.arrays[-1]))
    if rows <= len(columns) + 1:
        detail = f"{rows} rows are too few for {len(columns)} features and an intercept."
        raise InvalidInput(detail, hint="x must be rows by features, or a list of columns; perhaps write x.T.")
    width = max(map(whole_bits, data.arrays)) + max(fraction_bits(array.dtype) for array in data.arrays)
    if width + rows.bit_length() > WIDEST:
        raise InvalidInput(
            f"the columns' types span {width} bits, and with {rows:,} rows at most {WIDEST - rows.bit_length()} fit.",
            hint="declare narrower types, or narrow a computed column with .clip(low, high).",
        )
    return data


def spreads(scatter: Secret, columns: list[Secret]) -> Secret:
    """Return n times the standard deviations, given their squares. They are rounded up, so none is 0."""
    bits = max(fraction_bits(column.dtype) for column in columns)
    # The root of an integer would otherwise get 20 fraction bits, for which the field may have no room.
    return rounded(sqrt(abs(scatter if bits else rounded(scatter, 0))), bits) + Fraction(1, 1 << bits)


def symmetric(size: int, element: Callable[[int, int], Secret], finish: Callable[[Secret], Secret]) -> Secret:
    """Return a symmetric matrix. Each pair's element is computed once, and `finish` is applied to their vector."""
    rows, columns = np.triu_indices(size)
    places = np.zeros((size, size), dtype=np.int64)
    places[rows, columns] = places[columns, rows] = np.arange(len(rows))
    return finish(stack(map(element, rows.tolist(), columns.tolist())))[places]


def independent(data: Sample, inflation: Secret, per_unit: Secret) -> Secret:
    """Return 1 if no feature is a combination of the others, even to within the rounding of its inputs.

    `inflation` has the variance inflation factors, and `per_unit` the reciprocals of the standard deviations. What the
    other features leave unexplained of a fixed-point one must have a standard deviation of over two last places.
    Beside that of a computed one, its rounding must be negligible.
    """
    places = zip(data.input_places[:-1], data.roundings[:-1], strict=True)
    least = [max(place, rounding * NEGLIGIBLE / 2) for place, rounding in places]
    steps = rounded((per_unit * least).clip(0, 1), LARGEST)
    distinct: Secret = (inflation > 0) & (inflation < 2**LARGEST) & (inflation * steps * steps < 1 / 4)
    return distinct.all()


def intercept_weights(means: Secret) -> Secret:
    """Return the weights that give the intercept from standardised coefficients. `means` is in standard deviations."""
    weights: Secret = concatenate([[1], -rounded(means, 40, _FARTHEST)])
    return null_unless((abs(means) < 2**_FARTHEST - 1).all(), weights)


def original_units(coef: Secret, covariance: Secret, weights: Secret) -> tuple[Secret, Secret]:
    """Move the intercept from the features' means to zero. Return the coefficients and the roots of their variances."""
    of_intercept = rounded(covariance @ weights, 40) @ weights
    variances = rounded(concatenate([rounded(of_intercept, 40)[None], np.diagonal(covariance)[1:]]), 40)
    roots = rounded(sqrt(null_unless(variances < 4**LARGEST, variances.clip(0, 4**LARGEST))), 32)
    return concatenate([rounded(coef @ weights, 48)[None], rounded(coef[1:], 48)]), roots


def result(values: Secret, defined: Secret, data: Sample) -> Secret:
    """Round coefficients or their errors finely enough for the smallest that these types make likely."""
    *columns, y = data.arrays
    return null_unless(defined, as_float(values, max(map(whole_bits, columns)) + fraction_bits(y.dtype) + 32))
