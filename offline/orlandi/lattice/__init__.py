"""The lattice generator of `orlandi` stock, which multiplies whole polynomials under Ring-LWE.

`batch` runs the steps in order. docs/design/lattice.md has the protocol, its argument, and what is not proved.
"""
