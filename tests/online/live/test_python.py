"""`party.session`, against real processes."""

import itertools
import runpy

import numpy as np
import pytest

import triplemint as tm
from tests.examples.conftest import EXAMPLES
from tests.system.clusters import at_every_party
from triplemint.common.rest.tokens import TokenRequest, Tokens
from triplemint.common.stock import StockSpec
from triplemint.online.cost import cost

NAMES = (f"python{k}" for k in itertools.count())
GAME = EXAMPLES / "sealed_bids.py"


def together(cluster, play, protocol="dgkn", **options):
    """What `play(s)` returns at each party, and party 1's figures."""
    name = next(NAMES)

    def run(party):
        with party.session(name, protocol=protocol, **options) as s:
            result = play(s)
        return result, s.stats

    results, stats = zip(*at_every_party(cluster, run), strict=True)
    return list(results), stats[0]


@pytest.mark.parametrize("protocol", ["orlandi", "dgkn", "bgw"])
def test_ordinary_code_branches_on_opened_values(cluster, protocol):
    def search(s):
        secret, low, high = s.input("secret", 2, dtype=tm.Int(5), value=11), -16, 15
        while low < high:
            middle = (low + high) // 2
            low, high = (low, middle) if s.open(secret <= middle) else (middle + 1, high)
        return low

    assert together(cluster, search, protocol)[0] == [11] * 4


def test_fractions_errors_nulls_and_padding_outlast_a_step(cluster):
    def play(s):
        a, b = (s.input(name, 1, 3, tm.Int(5), value=value) for name, value in (("a", [2, 4, 9]), ("b", [3, 0, 1])))
        pay = s.table("t", 2, {"pay": tm.Int(5)}, 4, value={"pay": [-3, -6]}).pay + 1
        ratio, total = a / b, tm.sqrt(a) + 1
        s.sync()
        return s.open(ratio * 3000, ratio == 2 / 3, total <= 3, pay.max(), pay.mean(), pay)

    right = [2000, None, 27_000], [1, None, 0], [1, 1, 0], -2, -3.5, [-2, -5, 0, 0]
    assert together(cluster, play, "bgw")[0] == [right] * 4


def test_a_long_iteration_is_rounded_at_its_clips(cluster):
    def logistic(x):
        for _ in range(14):
            x = (2.8 * x * (1 - x)).clip(0, 1)
        return x

    def play(s):
        return s.open(logistic(s.input("x", 1, dtype=tm.Fixed(31, 16), value=0.25)))

    assert together(cluster, play, "bgw")[0] == [pytest.approx(logistic(np.float64(0.25)), abs=2**-15)] * 4


def test_a_session_computes_and_spends_what_the_same_program_does(cluster):
    columns = {"grade": tm.Category(["a", "b"]), "pay": tm.Int(8)}
    values = {"x": [[1.5, -2], [0.25, 7]], "n": [7, -3], "staff": [{"grade": "b", "pay": 40}, {"grade": "a", "pay": 9}]}

    def formulas(x, n, staff):
        return [(x @ x.T).mean(0), x[0] / n, *divmod(n, 4), tm.sort(n), np.abs(n).argmax(), staff.pay @ staff.grade]

    def declared(p, **given):
        x = p.input("x", 1, (2, 2), tm.Fixed(12, 4), **given.get("x", {}))
        n = p.input("n", 2, 2, tm.Int(4), **given.get("n", {}))
        return x, n, p.table("staff", 3, columns, 3, **given.get("staff", {}))

    @tm.program
    def program(p):
        for k, result in enumerate(formulas(*declared(p))):
            p.output(str(k), result)

    def play(s):
        inputs = declared(s, **{name: {"value": value} for name, value in values.items()})
        s.sync()
        return s.open(*formulas(*inputs))

    results, stats = together(cluster, play)
    assert results == [tuple(tm.simulate(program, values).values())] * 4
    assert stats["used"] == cost(program.compile(4), StockSpec(protocol="dgkn")).needs


def test_parties_may_keep_and_look_at_different_secrets(cluster):
    def play(s):
        x, hoard = s.input("x", 1, value=2), []
        for _ in range(30):
            x = x * x * 0 + x + 1
            if s.party == 2:
                hoard.append((x, repr(x)))
            s.sync()
        return s.open(x, to=[2, 4])

    results, stats = together(cluster, play)
    assert results == [None, 32, None, 32]
    assert stats["values"] <= 3


def test_more_operations_than_fit_one_step_are_cut_into_several(cluster):
    def play(s):
        x = total = s.input("x", 1, value=1)
        for k in range(1500):
            total = total + k
        return s.open(total + x)

    results, stats = together(cluster, play, "bgw")
    assert results == [2 + sum(range(1500))] * 4 and stats["steps"] > 2


def test_a_mistake_is_raised_at_its_line_and_the_session_goes_on(cluster):
    def play(s):
        if s.party == 1:
            for wrong, words in ((None, "has no value"), (200, "outside the range"), ([1, 2], "one number")):
                with pytest.raises(tm.InvalidInput, match=words):
                    s.input("x", 1, dtype=tm.Int(8), value=wrong)
        x = s.input("x", 1, dtype=tm.Int(8), value=5)
        with pytest.raises(tm.InvalidInput, match="cannot decide"):
            bool(x)
        with pytest.raises(tm.InvalidInput, match="no party 9"):
            s.open(x, to=9)
        with pytest.raises(tm.InsufficientStock):
            s.reserve(triple=10**7)
        return s.open(x + 1)

    assert together(cluster, play)[0] == [6] * 4


def test_an_open_that_fails_for_want_of_stock_opens_nothing_later(cluster):
    def play(s):
        x = s.input("x", 1, 200, dtype=tm.Fixed(60, 30), trusted_range=True, value=[1] * 200)
        square = (x * x)[:, None] + np.zeros(5)
        # Only the rounding before it is shown takes bits, and more than there are.
        with pytest.raises(tm.InsufficientStock, match="dgkn bits"):
            s.open(square)
        return s.open(x[0])

    assert together(cluster, play)[0] == [1] * 4


def test_a_party_whose_code_takes_another_branch_is_named(cluster):
    def play(s):
        x = s.input("x", 1, value=1)
        with pytest.raises(tm.ProgramMismatch) as mismatch:
            s.open(x + (s.party == 3))
        with pytest.raises(tm.ProgramMismatch):
            s.open(x)
        return mismatch.value.party

    assert together(cluster, play, "bgw")[0] == [3, 3, 1, 3]


def test_an_exception_in_one_block_ends_the_session_for_all(cluster):
    def run(party):
        with pytest.raises((KeyError, tm.PeerUnreachable)) as raised, party.session("raising", protocol="bgw") as s:
            s.open({1: 1, 2: 1, 3: 1}[party.id] * s.random())
        return raised.type

    assert at_every_party(cluster, run) == [tm.PeerUnreachable] * 3 + [KeyError]


def test_a_token_without_the_compute_scope_gets_a_clear_error(cluster):
    token = Tokens(cluster.folders[1]).create(TokenRequest(name="onlooker", scopes=["read"])).token
    party = tm.connect(engine_url=cluster.folders[1].settings.url("engine"), token=token)
    with party, pytest.raises(tm.InvalidInput, match='scope "compute"'), party.session("refused"):
        pass


# A tie; party 2 wins for 60; it cannot cover 50, so party 1 wins for 30; party 2 wins again, and the game ends.
BIDS = {1: [20, 10, 30, 5, 70], 2: [20, 60, 50, 35], 3: [-5, 59, 29, 34], 4: [101]}


def test_the_sealed_bid_game_ends_when_a_player_has_two_prizes(cluster):
    play = runpy.run_path(str(GAME))["play"]
    results = at_every_party(cluster, lambda party: play(party, BIDS[party.id], protocol="dgkn"))
    assert results == [([None, 2, 1, 2], purse) for purse in (70, 5, 100, 100)]
