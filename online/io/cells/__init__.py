"""Readers for one cell of each type. They raise `InvalidCell`, and the caller adds the place of the cell."""
