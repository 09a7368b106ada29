"""A second-price auction among outside bidders, who each send one bid with an invitation and leave.

The parties learn the winner's row and the price, and no other bid. Of equal bids, the lower row wins. A lone bidder
pays nothing; with no bid above 0, the winner is -1.
"""

import triplemint as tm


@tm.program
def open_auction(p, bidders=200, bits=16, collection="bids"):
    bids = p.collection(collection, max_rows=bidders, dtype=tm.Int(bits))
    best = tm.top_k(bids.values, 2)
    p.output("bids", bids.valid.sum())
    p.output("winner", tm.where(best.values[0] > 0, best.indices[0], -1))
    p.output("price", tm.maximum(best.values[1], 0))
