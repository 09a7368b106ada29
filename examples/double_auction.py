"""A double auction, in the manner of the Danish market for sugar-beet contracts.

Each trader says how much it would buy and sell at each price of a public, rising list. The market clears at the lowest
price at which supply covers demand. All learn that price, and each trader learns what it offered there. If supply
never covers demand, `cleared` is 0 and so is all the rest.
"""

import numpy as np

import triplemint as tm


@tm.program
def double_auction(p, traders=3, prices=(10, 12, 14, 16, 18, 20, 22, 24)):
    parties = range(1, traders + 1)
    curves = [p.input(f"curves{party}", party, shape=(len(prices), 2), dtype=tm.Int(12)) for party in parties]
    demand, supply = sum(curves).T

    covered = supply >= demand
    # One bit per price, set only at the first that is covered. Multiplying by it selects that row in secret.
    chosen = covered & (covered.argmax() == np.arange(len(prices)))

    p.output("cleared", chosen.sum())
    p.output("price", chosen @ np.array(prices))
    for party, curve in zip(parties, curves, strict=True):
        buys, sells = chosen @ curve
        p.output(f"buys{party}", buys, to=party)
        p.output(f"sells{party}", sells, to=party)
