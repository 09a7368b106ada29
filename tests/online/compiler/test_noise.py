"""`p.laplace` follows the discrete Laplace distribution, and is decided by bits that no party knows."""

from fractions import Fraction

import mpmath
import numpy as np
import pytest
from scipy import stats

import triplemint as tm
from tests.online.running import program_of, run, simulated
from triplemint.common.algebra.field import vector
from triplemint.common.protocols import min_parties
from triplemint.common.stock import StockSpec
from triplemint.online.backends import PROTOCOLS
from triplemint.online.compiler.exact.noise import coins


def noise(shape, scale):
    return tm.program(lambda p: p.output("noise", p.laplace(shape, scale)))


@pytest.mark.parametrize("scale", [0.5, pytest.param(10 / 3, marks=pytest.mark.soak)])
def test_the_noise_passes_a_chi_squared_test(scale):
    """The simulation draws fresh bits, so a right implementation fails once in a billion runs."""
    drawn, law = np.array(tm.simulate(noise(2000, scale))["noise"]), stats.dlaplace(1 / scale)
    edges = np.arange(law.ppf(0.01), law.ppf(0.99))
    observed = np.bincount(np.searchsorted(edges, drawn), minlength=len(edges) + 1)
    assert stats.chisquare(observed, np.diff([0, *law.cdf(edges), 1]) * len(drawn)).pvalue > 1e-9


@pytest.mark.parametrize("scale", [Fraction(1, 1000), Fraction(1), Fraction(10, 3), Fraction(10**6)], ids=str)
def test_the_distance_from_the_exact_distribution_is_below_the_stated_one(scale):
    """Enter chosen bits in place of random ones, to show for exactly how many of them each digit is 1."""
    digits, width = coins(scale)
    with mpmath.workprec(300):
        ratio = mpmath.exp(-mpmath.mpf(scale.denominator) / scale.numerator)
        chances = [ratio ** (1 << i) / (1 + ratio ** (1 << i)) for i in range(digits)]
        counts = [int(mpmath.nint(chance * 2**width)) for chance in chances]
        rounding = sum(
            abs(chance - mpmath.mpf(count) / 2**width) for chance, count in zip(chances, counts, strict=True)
        )
        assert 2 * (rounding + ratio ** (1 << digits)) < mpmath.mpf(2) ** -64

    # For each digit and each of the two variables: the highest number that loses, and the lowest that wins, if any.
    cases = [(i, side, wins) for i in range(digits) for side in (0, 1) for wins in (0, 1) if counts[i] or not wins]
    bits = np.zeros((width, digits, 2, len(cases)), int)
    for case, (i, side, wins) in enumerate(cases):
        bits[:, i, side, case] = [(2**width - counts[i] - 1 + wins) >> place & 1 for place in range(width)]

    def from_bits(x):
        return x.apply("laplace", x, scale=scale.numerator, denominator=scale.denominator)

    results = simulated(from_bits, (tm.Bit, bits.reshape(-1, len(cases))))
    assert results == [wins * (-1) ** side * 2**i for i, side, wins in cases]


def test_each_call_and_each_simulation_draws_anew():
    twice = tm.program(lambda p: p.output("noise", [p.laplace((2, 3), 10**6), p.laplace((2, 3), 10**6)]))
    assert len(set(np.ravel([tm.simulate(twice)["noise"] for _ in range(2)]))) > 20


@pytest.mark.parametrize("protocol", ["orlandi", "dgkn", "paillier"])
async def test_the_stock_alone_decides_the_noise(protocol):
    """Both runs get the same stock, whose bits no party knows, while each party's own randomness differs."""
    first, second = [
        await run(noise(4, 1000), {}, min_parties(protocol), StockSpec(protocol=protocol)) for _ in range(2)
    ]
    assert first == second
    assert len(set(first["noise"])) > 1


@pytest.mark.parametrize("party", [1, 2, 3])
async def test_without_stock_a_party_that_fixes_its_randomness_does_not_fix_the_noise(party, monkeypatch):
    backend = PROTOCOLS["bgw"].backend
    contribute = backend._contributions

    def fixed(self, values):
        return contribute(self, vector([1] * len(values)) if self._session.party == party else values)

    monkeypatch.setattr(backend, "_contributions", fixed)
    first, second = [await run(noise(4, 1000), {}, 3, StockSpec(protocol="bgw")) for _ in range(2)]
    assert first != second


@pytest.mark.parametrize("scale", [0, -1, 10**19, float("inf"), "1", [1, 2]])
def test_a_scale_that_is_no_positive_number_is_refused(scale):
    with pytest.raises(tm.InvalidInput, match="the scale of the noise must be"):
        noise((), scale).compile()


def test_a_secret_scale_and_too_few_bits_are_refused():
    with pytest.raises(tm.InvalidInput, match="one public number"):
        tm.program(lambda p: p.laplace((), p.random_bits())).compile()
    with pytest.raises(tm.InvalidInput, match="first axis"):
        program_of(lambda x: x.apply("laplace", x, scale=1, denominator=1), (tm.Bit, [0, 1]))[0].compile()


@pytest.mark.parametrize(
    ("formula", "message"),
    [
        (lambda p, t: t.grade.sum(0) + 2 * p.laplace((), 5), r"same noise.*p.laplace\(\(2,\), scale\)"),
        (lambda p, t: t.groupby("grade").size()["size"] - p.laplace(2, 5), "may be missing"),
        (lambda p, t: p.laplace(3, 5) + t.pay, "not to its padding"),
        (lambda p, t: t.groupby("grade").size()["size"].fillna(0) + p.laplace(2, 5), None),
        (lambda p, t: tm.where(t.valid, t.pay, 0) + p.laplace(3, 5), None),
    ],
)
def test_noise_that_would_give_no_privacy_is_refused(formula, message):
    columns = {"grade": tm.Category(["a", "b"]), "pay": tm.Int(4)}
    program = tm.program(lambda p: p.output("noisy", formula(p, p.table("t", 1, columns, 3))))
    if message:
        with pytest.raises(tm.InvalidInput, match=message):
            program.compile()
    else:
        assert None not in tm.simulate(program, {"t": []})["noisy"]
