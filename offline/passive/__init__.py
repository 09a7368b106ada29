"""Preprocessing for the `paillier` protocol, which is secure against semi-honest parties."""
