"""The simultaneous exponentiations that section 5 of the Orlandi paper compares.

Only benchmarks and tests use this package. Its methods are not constant-time, so no protocol may use them.
"""
