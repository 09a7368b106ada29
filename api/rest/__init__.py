"""The node's REST routes and their schemas."""
