"""The dot product of two parties' private vectors. Everyone learns the one number, and nothing else."""

import triplemint as tm


@tm.program
def dot(p, length=100):
    x = p.input("x", party=1, shape=length)
    y = p.input("y", party=2, shape=length)
    p.output("dot", (x * y).sum())
