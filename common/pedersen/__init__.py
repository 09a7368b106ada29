"""Additive shares under Pedersen commitments, as the Orlandi protocol computes with them and opens them."""
