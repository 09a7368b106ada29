"""Converts the cells of a block to the values of an input."""
