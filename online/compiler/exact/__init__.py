"""Exact protocols on integers and fractions. Each lowers to gates, and tracks the bounds that size its masks.

- On wires: `bits` (masked openings, truncation, comparison), and `division` and `roots`, which build on it.
- On `Array`s, which add a shape and bounds: `arrays`, `arithmetic` and `logic`.
- Functions and noise: `piecewise` evaluates the Taylor `series` that it finds by `lookup`, and `noise` tosses coins.
- On `Quotient`s of two arrays: `quotients`, `rounding` and `sorting`.

Put a new protocol at the lowest of these levels that can express it.
"""
