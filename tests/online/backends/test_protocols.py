"""The same programs under every protocol."""

from fractions import Fraction

import numpy as np
import pytest

import triplemint as tm
from tests.online.running import program_of, protocol_for, run, run_and_simulate, run_each
from tests.parties import run_parties
from triplemint.common.algebra.field import P, Vector, integers, vector
from triplemint.common.algebra.shamir import interpolate, share
from triplemint.common.errors import InvalidInput
from triplemint.common.protocols import require_fit
from triplemint.common.stock import StockSpec
from triplemint.online.backends import bgw
from triplemint.online.cost import cost

CLUSTERS = [
    ("orlandi", 3),
    *(("dgkn", n) for n in (4, 6, 7)),
    *(("bgw", n) for n in (3, 4, 5, 8)),
    *(("paillier", n) for n in (2, 5)),
]
every_cluster = pytest.mark.parametrize(("protocol", "parties"), CLUSTERS)


@tm.program
def medley(p):
    x = p.input("x", 1, 3, tm.Int(8))
    y = p.input("y", 2, 3, tm.Fixed(10, 4))
    table = p.table("table", 2, {"group": tm.Category(["a", "b"]), "pay": tm.Int(4)}, 3)
    p.output("dot", x @ y - 3)
    p.output("sorted", tm.sort(x))
    p.output("quotient", x // x[0], to=2)
    p.output("pay", table.pay @ table.group, to=[1, p.parties])
    p.output("constant", tm.concatenate([x[:1], [5]]))


INPUTS = {"x": [-7, 127, -128], "y": [0.5, -2, 1.25], "table": {"group": ["b", "b"], "pay": [7, -2]}}


@every_cluster
async def test_every_protocol_gives_each_party_its_outputs_and_takes_what_cost_says(protocol, parties):
    outputs = await run_each(medley, INPUTS, parties, StockSpec(protocol=protocol))

    public = {"dot": Fraction(-841, 2), "sorted": [-128, -7, 127], "constant": [-7, 5]}
    for party, seen in outputs.items():
        private = {"quotient": [1, -19, 18]} if party == 2 else {}
        assert seen == public | private | ({"pay": [0, 5]} if party in (1, parties) else {})


@every_cluster
async def test_randoms_and_bits_need_no_input_and_vary(protocol, parties, monkeypatch):
    monkeypatch.setattr(bgw, "_SIGNS", 200)

    @tm.program
    def draws(p):
        p.output("randoms", p.random(50))
        p.output("bits", p.random_bits(300))

    outputs = await run(draws, {}, parties, StockSpec(protocol=protocol))

    assert len(set(outputs["randoms"])) == 50
    assert set(outputs["bits"]) == {0, 1}
    assert 90 < sum(outputs["bits"]) < 210


@pytest.mark.guards("No message reveals an input or another party's private output")
@pytest.mark.parametrize(("protocol", "parties"), [("dgkn", 4), ("bgw", 3), ("paillier", 3)])
async def test_no_share_of_a_private_output_goes_to_another_party_and_no_message_holds_an_input(protocol, parties):
    secret, sent = 0x1234567890ABCDEF, []

    @tm.program
    def private(p):
        x = p.input("x", 1)
        p.output("copy", x, to=2)
        p.output("square", x * x, to=2)

    def record(session):
        send = session.channel.send
        session.channel.send = lambda *message: sent.append(message) or send(*message)

    protocol = protocol_for(private.compile(parties), {"x": secret}, StockSpec(protocol=protocol))
    outcomes = await run_parties(parties, protocol, dict.fromkeys(range(1, parties + 1), record))

    assert outcomes[2].outputs == {"copy": str(secret), "square": str(secret**2)}
    assert {to for to, kind, _ in sent if kind == "output"} == {2}
    assert not any(vector([secret]).to_bytes() in payload for _, _, payload in sent)


@pytest.mark.guards("No random value is used twice")
@pytest.mark.parametrize(("protocol", "parties"), [("dgkn", 4), ("bgw", 3), ("paillier", 2)])
async def test_no_random_is_drawn_twice(protocol, parties):
    @tm.program
    def layered(p):
        early, late = p.random(2), p.random(2)
        p.output("early", early)
        p.output("late", late)
        p.output("square", early * early)

    outputs = await run(layered, {}, parties, StockSpec(protocol=protocol))

    assert len({*outputs["early"], *outputs["late"]}) == 4


@pytest.mark.guards("`bgw` shares inputs at degree t")
async def test_t_parties_shares_of_a_bgw_input_do_not_give_it_away():
    sent = {}

    def record(session):
        send = session.channel.send
        session.channel.send = lambda to, kind, data: sent.update({(to, kind): data}) or send(to, kind, data)

    program = tm.program(lambda p: p.output("x", p.input("x", 1), to=1)).compile(5)
    await run_parties(5, protocol_for(program, {"x": 42}, StockSpec(protocol="bgw")), {1: record})

    def pooled(*parties):
        return integers(interpolate({party: Vector.from_bytes(sent[party, "input"]) for party in parties}))

    assert pooled(2, 3) != pooled(2, 3, 4) == [42]


@pytest.mark.guards("`bgw` combines the randomness of t + 1 dealers")
async def test_bgw_randoms_stay_random_when_t_dealers_fix_theirs(monkeypatch):
    honest = bgw.Bgw._contributions

    def contributions(backend, values):
        return honest(backend, values if backend._session.party == free else Vector.zeros(len(values)))

    monkeypatch.setattr(bgw.Bgw, "_contributions", contributions)
    randoms = tm.program(lambda p: p.output("randoms", p.random(3)))
    for free in (1, 2, 3):
        assert len(set((await run(randoms, {}, 5, StockSpec(protocol="bgw")))["randoms"])) == 3, free


@pytest.mark.guards("`bgw` combines the randomness of t + 1 dealers")
async def test_bgw_bits_stay_random_when_t_dealers_fix_their_signs(monkeypatch):
    honest = bgw.Bgw._contributions

    def contributions(backend, values):
        fixed = backend._session.party != free
        return honest(backend, vector([1] * len(values)) if fixed else values)

    monkeypatch.setattr(bgw.Bgw, "_contributions", contributions)
    bits = tm.program(lambda p: p.output("bits", p.random_bits(100)))
    for free in (1, 2, 3):
        assert set((await run(bits, {}, 5, StockSpec(protocol="bgw")))["bits"]) == {0, 1}, free


@pytest.mark.guards("A protocol is refused where its sharings would have degree 0")
@pytest.mark.parametrize(("degree", "parties"), [(1, 3), (2, 7), (12, 25)])
def test_a_sharing_has_exactly_its_degree(degree, parties):
    values = vector([0, -1, P // 2])
    shares = list(share(values, degree, parties).items())

    assert interpolate(dict(shares[: degree + 1])) == interpolate(dict(shares[-degree - 1 :])) == values
    assert 0 not in integers(interpolate(dict(shares[:degree])) - values)
    with pytest.raises(ValueError, match="is the secret"):
        share(Vector.zeros(1), 0, parties)


def test_bgw_needs_no_stock():
    assert set(cost(medley.compile(3), StockSpec(protocol="bgw")).needs.values()) == {0}


@pytest.mark.parametrize(("protocol", "parties"), [("dgkn", 3), ("bgw", 2)])
def test_a_protocol_is_refused_where_a_share_would_be_the_secret(protocol, parties):
    require_fit(protocol, parties + 1)
    with pytest.raises(InvalidInput, match=f"at least {parties + 1} parties.*use orlandi"):
        require_fit(protocol, parties)


@pytest.mark.parametrize("protocol", ["orlandi", "dgkn", "bgw", "paillier"])
async def test_quotients_roots_and_nulls_are_those_of_the_simulation(protocol):
    def formula(a, b):
        total = tm.sqrt(a) + 1
        return tm.stack([a / b * 1000, a / b > 2 / 3, tm.sqrt(b), total / 7, total < 3, a // np.array([3, 5, 7])])

    function, inputs = program_of(formula, (tm.Int(8), [2, 4, 5]), (tm.Int(8), [3, 0, -1]))
    result = (await run_and_simulate(function, inputs, 4 if protocol == "dgkn" else 3, StockSpec(protocol=protocol)))[
        "result"
    ]
    assert [row[1:] for row in result[:3]] == [[None, -5000], [None, 0], [0, None]]
