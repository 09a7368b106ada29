"""The Python interface for writing programs. It runs a function once, and records the operations on its secrets.

From the bottom up:

- `trace` holds the recorded operations, and `padding` tracks which elements are a table's real rows.
- `operands` and `indexing` turn constants and NumPy indices into operations.
- `secret_shape` and `secret_base` hold the methods of a secret, `functions` holds `tm.where` and its like, and
  `numpy_dispatch` maps NumPy's functions to these. `secret` joins them into `tm.Secret`.
- `table` and `program_function` hold `tm.Table`, and `tm.program` with the `p` that it passes.

A new function that can be composed from existing operations needs no change to the compiler. Add it to `secret_base` or
`functions`, and to `numpy_dispatch` if NumPy has it. A new operation that is not element-wise also needs a rule in
`padding`.
"""
