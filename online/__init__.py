"""Programs, and the engine that runs them on stock.

A program passes through these layers, each of which imports only from those before it:

- `io`: types, shapes, size limits, and the parsing of untrusted JSON and of users' values.
- `compiler`: checks a program's operations, and lowers them to a schedule of gates over Z_p.
- `program`: the validated program, with its JSON form and its digest.
- `frontend` records a Python function as a program, and `values` encodes its inputs and decodes its outputs.
- `interpreter` runs a schedule on one of the `backends`, and `engine` is the service around it.
"""
