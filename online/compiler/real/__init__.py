"""A program's operations on real numbers. Each result is exact, or has a bounded error, or is undefined.

`value` defines what an operation takes and returns: a `Quotient` from `exact`, an error bound from `errors`, and a
count from `undefined`. `approximation` rounds a value when the field has no room for it. The operations are in
`arithmetic`, `division`, `elementary`, `choices`, `structure` and `ranking`. A new one computes its result through
`apply_fitting`, and must propagate its operands' errors and undefined elements.
"""
