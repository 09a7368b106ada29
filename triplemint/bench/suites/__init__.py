"""One module for each suite. A function under `@table` is a table, which `--only` selects by the function's name."""
