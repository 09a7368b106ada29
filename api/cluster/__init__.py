"""Keeping the nodes of a cluster in step, and detecting a node that was duplicated or rolled back."""
