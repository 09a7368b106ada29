"""Live sessions, in which clients send a computation one step at a time. See docs/guide/live-sessions.md.

In this package, as elsewhere, a variable called `session` is the `ProtocolSession` among the engines.
"""
