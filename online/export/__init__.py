"""Converts orlandi stock to SPDZ preprocessing under a fresh MAC key, and streams it out as MP-SPDZ's files."""
