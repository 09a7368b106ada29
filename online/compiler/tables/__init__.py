"""Tables: their encoding, and the operations that move their rows in secret. See docs/design/tables.md.

- `networks`: switching networks on wires, which sort, merge, compact and fill. `routing` sets one in the clear.
- `encoding`: the vector that an owner enters for a table, and its proof. `owner_order` adds an order of its rows.
- `ownership`: which values are linear in one owner's columns, so that the owner can sort by them.
- `ordering`, `joining` and `selection`: sorting, lookups by key and order statistics, on values.
- `operations`: these as operations of the program format.
"""
