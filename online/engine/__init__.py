"""Runs computations: admission, agreement with the other engines, stock, results and stored secrets."""
