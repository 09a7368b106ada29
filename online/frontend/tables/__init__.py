"""Tables as a program sees them. `table` has the pandas-like classes, and the other modules work on `Frame`s."""
