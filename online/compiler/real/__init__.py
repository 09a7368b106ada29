"""A program's operations on real numbers. Each result is exact, or has a known error, or is undefined.

The modules beside this package compute with exact integers and fractions. These add what a user is promised: rounding
only where it cannot be avoided, a bound on the error that it causes, and a secret mark on what is undefined.
"""
