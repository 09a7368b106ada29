"""The Paillier cryptosystem, which the `orlandi` and `paillier` protocols both use."""
