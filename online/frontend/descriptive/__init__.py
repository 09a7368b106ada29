"""NumPy's descriptive statistics on secrets. Each leaves out the padding of a table's columns."""
