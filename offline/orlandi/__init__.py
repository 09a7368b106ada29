"""Preprocessing for `orlandi`: TripleGen, cut-and-choose, TripleTest (the sacrifice) and distillation."""
