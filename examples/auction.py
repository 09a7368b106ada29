"""A second-price auction: the highest bidder wins, and pays the second-highest bid.

Each party is a bidder. All learn who won and the price. The winner's own bid stays secret, as do all bids below the
price. Of equal bids, the party with the lower number wins.
"""

import triplemint as tm


@tm.program
def auction(p, bidders=3):
    bids = tm.stack([p.input(f"bid{party}", party, dtype=tm.Int(24)) for party in range(1, bidders + 1)])
    best = tm.top_k(bids, 2)
    p.output("winner", best.indices[0] + 1)
    p.output("price", best.values[1])
