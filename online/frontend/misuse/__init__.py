"""Detect programs that would compile, but would not do what their authors must have meant."""
