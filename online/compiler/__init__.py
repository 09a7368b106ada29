"""Compile a program's operations to a schedule of gates over Z_p.

From the bottom up:

- `circuit`: wires and gates. `schedule` sorts them into rounds.
- `exact`: protocols on integers and fractions of known bounds, such as comparison, truncation and division.
- `real`: the values that users compute with, which add rounding, error bounds and undefined elements.
- `inputs` and `operations`: the encoding and range proofs of inputs, and the table of operations on arrays.
- `lowering`: one pass over a program. `passes` repeats it, with the rounding that `precision_planner` chooses.

To add an operation, write it on `Value`s in `real` (with any new protocol in `exact`), list it in `operations`, and
record it from `frontend`. Tell `precision_planner` if it amplifies errors, and list it in
docs/reference/program-format.md. Any change to the gates of an existing program needs a new `COMPILER` number in
`online/audit/transcript.py`, because auditors recompile the programs that they check.
"""
