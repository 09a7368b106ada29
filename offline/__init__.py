"""Preprocessing: Paillier, TripleGen, TripleTest, distillation and the planner."""
