"""A sealed-bid game of several rounds, as a live session. Each party runs its own copy:

    python sealed_bids.py cluster/cluster.json 1 40 10 30 20

that is, a cluster file, the party's number, and its bid for each round. Every player has a purse of 100. In each round
the highest bid wins a prize, and the winner pays its bid; a bid that the purse cannot cover counts as 0. If the highest
bids are equal, nobody wins or pays. The first player with two prizes has won the game, which ends there.

All learn who won each round, or that nobody did. No bid is ever opened. In the end each player learns what is
left in its own purse.
"""

import sys

import numpy as np

import triplemint as tm

PURSE = 100
PRIZES_TO_WIN = 2
MAX_ROUNDS = 5


def play(party, bids, name="sealed-bids", **level):
    """Return the winner of each round (None for a tie) and this party's purse. A player with no bids left bids 0."""
    with party.session(name, **level) as s:
        players = np.arange(1, s.parties + 1)
        purses = np.full(s.parties, PURSE)
        winners = []

        for bid in [*bids, *[0] * MAX_ROUNDS][:MAX_ROUNDS]:
            offers = tm.stack([s.input("bid", player, dtype=tm.Int(8), value=bid) for player in players])
            offers = tm.where((offers >= 0) & (offers <= purses), offers, 0)
            best = tm.top_k(offers, 2)
            if s.open(best.values[0] == best.values[1]):
                winners.append(None)
                continue

            winner = s.open(best.indices[0]) + 1
            winners.append(winner)
            purses = purses - offers * (players == winner)
            if winners.count(winner) == PRIZES_TO_WIN:
                break

        return winners, [s.open(purses[player - 1], to=player) for player in players][s.party - 1]


if __name__ == "__main__":
    cluster, number, *bids = sys.argv[1:]
    with tm.connect(cluster, party=int(number)) as party:
        winners, purse = play(party, [int(bid) for bid in bids])
    for turn, winner in enumerate(winners, 1):
        print(f"round {turn}: " + (f"party {winner} wins" if winner else "a tie"))
    print(f"left in this party's purse: {purse}")
