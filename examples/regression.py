"""Least squares over columns that different parties hold, about the same rows in the same order.

Party k has the feature xk, and the party after the last feature has the target y. All learn the coefficients, the
intercept and R², which are null if a column is constant. Values lie within ±2,048. Leave out a feature that the others
nearly determine: the elimination is rounded with `.astype`, so coefficients beyond ±2^23 wrap around.
"""

import triplemint as tm

VALUE = tm.Fixed(32, 20)
# Every step of the elimination is rounded to this type, which holds the square of a value's last place.
WORKING = tm.Fixed(64, 40)


@tm.program
def regression(p, rows=12, features=2, trusted_range=False):
    names = [*(f"x{party}" for party in range(1, features + 1)), "y"]
    columns = [p.input(name, party, rows, VALUE, trusted_range) for party, name in enumerate(names, 1)]

    # Only these sums of products grow with the rows. The matrix is symmetric, so each is made once.
    covariance = {}
    for i, a in enumerate(columns):
        for j, b in enumerate(columns[i:], i):
            covariance[i, j] = covariance[j, i] = ((rows * (a @ b) - a.sum() * b.sum()) / rows**2).astype(WORKING)
    matrix = [tm.stack([covariance[i, j] for j in range(len(columns))]) for i in range(len(columns))]

    # Gauss-Jordan elimination. A covariance matrix needs no search for pivots. Each step drops the column it clears.
    for k in range(features):
        pivot = (matrix[k][1:] / matrix[k][0]).astype(WORKING)
        matrix = [pivot if i == k else (row[1:] - row[0] * pivot).astype(WORKING) for i, row in enumerate(matrix)]
    *slopes, unexplained = (row[0] for row in matrix)

    *xs, y = columns
    p.output("coefficients", tm.stack(slopes))
    p.output("intercept", (y.sum() - sum(slope * x.sum() for slope, x in zip(slopes, xs, strict=True))) / rows)
    p.output("r_squared", 1 - unexplained / covariance[features, features])
