"""Types, shapes and size limits, and the parsing and formatting of values. Nothing here depends on the compiler.

`limits`, `shapes`, `dtypes` and `specs` describe a program's inputs and outputs, and `json_fields` reads its untrusted
JSON. `parse_input` reads a user's values, with the help of `cells`, `containers`, `spellings` and `decimals`.
`display` formats outputs.
"""
