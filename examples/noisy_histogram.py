"""How many people earn within each band, over several employers, with differential privacy.

All learn the counts plus noise that nobody knows. So an employer that subtracts its own staff still cannot tell whether
one person is among the others. Every run spends epsilon again, even one that aborts.
"""

import numpy as np

import triplemint as tm


@tm.program
def noisy_histogram(p, employers=3, edges=(0, 45_000, 60_000, 500_000), max_rows=12, epsilon=1):
    tables = [p.table(f"staff{party}", party, {"salary": tm.Int(20)}, max_rows) for party in range(1, employers + 1)]
    counts, _ = np.histogram(tm.concatenate([table["salary"] for table in tables]), edges)

    # Adding or removing one person changes one count by 1. Clipping after the noise is added costs no privacy.
    p.output("count", (counts + p.laplace(len(edges) - 1, 1 / epsilon)).clip(0))
