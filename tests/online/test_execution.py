import random

import numpy as np
import pytest

import triplemint as tm
from tests.online.running import attempt, run, run_each
from tests.parties import assert_caught, lying, plus_one, tampering
from triplemint.common.algebra.field import P
from triplemint.common.stock import StockSpec
from triplemint.online.cost import cost


@tm.program
def dot(p, length=100):
    x = p.input("x", party=1, shape=length)
    y = p.input("y", party=2, shape=length)
    p.output("dot", (x * y).sum())


@tm.program
def total(p):
    p.output("total", p.input("x", party=1, shape=100).sum() + p.input("y", party=2, shape=100).sum())


VECTORS = {"x": list(range(100)), "y": list(range(-50, 50))}


def centred(value):
    return (value + P // 2) % P - P // 2


def recording(log):
    """Notes the kind of every message that a party sends."""

    def watch(session):
        send = session.channel.send

        def noted(to, kind, payload):
            log.append(kind)
            send(to, kind, payload)

        session.channel.send = noted

    return watch


@pytest.mark.parametrize("parties", [2, 3, 9])
async def test_field_arithmetic_equals_pythons_mod_p(parties):
    @tm.program
    def polynomial(p):
        x = [p.input(f"x{j}", party=j, shape=(2, 3)) for j in range(1, p.parties + 1)]
        p.output("result", formula(x))

    def formula(x):
        return (sum(x) * x[0][1] - 3 * x[-1][:, :1] * x[1] * np.array([1, -2, 2**200], dtype=object)).sum(0) + 7

    rng = random.Random(parties)
    x = [np.array([centred(rng.randrange(P)) for _ in range(6)], dtype=object).reshape(2, 3) for _ in range(parties)]
    outputs = await run(polynomial, {f"x{j}": value for j, value in enumerate(x, 1)}, parties)
    assert outputs == {"result": centred(formula(x)).tolist()}


async def test_a_dot_product_takes_one_triple_a_product_and_four_rounds():
    price = cost(dot.compile(), StockSpec())
    assert (price.needs, price.rounds, price.check_rounds) == ({"triple": 100, "random": 200, "bit": 0}, 4, 2)
    assert await run(dot, VECTORS) == {"dot": int(np.dot(VECTORS["x"], VECTORS["y"]))}


async def test_independent_scalar_products_share_a_round_wherever_they_stand():
    @tm.program
    def looped(p):
        x, y = p.input("x", party=1, shape=100), p.input("y", party=2, shape=100)
        p.output("dot", sum(a * b for a, b in zip(x, y, strict=True)))

    assert cost(looped.compile(), StockSpec()).rounds == 4
    assert await run(looped, VECTORS) == await run(dot, VECTORS)


async def test_a_chain_deeper_than_pythons_stack_runs():
    @tm.program
    def chain(p):
        x = y = p.input("x", party=1)
        for k in range(3000):
            y = y + x + k
        p.output("y", y * x)

    assert await run(chain, {"x": 2}) == {"y": 2 * (3001 * 2 + sum(range(3000)))}


async def test_random_values_need_no_input_and_are_the_same_for_all():
    @tm.program
    def dice(p):
        p.output("bits", p.random_bits(64))
        p.output("elements", p.random(2))

    outputs = await run(dice, {}, 3)
    assert set(outputs["bits"]) == {0, 1}
    assert len(set(outputs["elements"])) == 2


async def test_a_private_output_reaches_only_its_recipients():
    @tm.program
    def private(p):
        x = p.input("x", party=1, shape=2)
        p.output("all", x[0])
        p.output("second", x * x, to=2)
        p.output("odd", x[1] + 1, to=[1, 3])

    assert cost(private.compile(3), StockSpec()).needs["random"] == 2 + 2 + 1
    assert await run_each(private, {"x": [5, -6]}, 3) == {
        1: {"all": 5, "odd": -5},
        2: {"all": 5, "second": [25, 36]},
        3: {"all": 5, "odd": -5},
    }


@pytest.mark.guards("A private output is masked")
async def test_the_shares_that_others_see_of_a_private_output_do_not_add_up_to_it():
    @tm.program
    def private(p):
        p.output("x", p.input("x", party=1), to=2)

    seen = {}

    def curious(session):
        exchange = session.exchange

        async def watched(kind, payload, sizes=None):
            seen[kind] = await exchange(kind, payload, sizes)
            return seen[kind]

        session.exchange = watched

    await attempt(private, {"x": 5}, cheats={3: curious})
    assert sum(int.from_bytes(share, "little") for share in seen["open"].values()) % P != 5


@pytest.mark.parametrize("occurrence", [0, 1], ids=["mul", "output"])
async def test_a_false_share_yields_no_output(occurrence):
    results = await attempt(dot, VECTORS, cheats={3: lying("open", plus_one, occurrence)})
    assert_caught(results, "opening", cheater=3)


async def test_no_share_of_an_output_is_sent_after_a_false_opening():
    sent = []
    await attempt(dot, VECTORS, cheats={1: recording(sent), 3: lying("open", plus_one)})
    assert sent.count("open") == 2


async def test_a_false_share_of_a_mask_is_caught_before_the_owner_uses_it():
    sent = []
    results = await attempt(dot, VECTORS, cheats={1: recording(sent), 3: tampering("mask", plus_one, to=1)})
    assert_caught(results, "mask", cheater=3)
    assert "input" not in sent


@pytest.mark.parametrize(("function", "openings"), [(dot, 2), (total, 0)])
async def test_an_owner_who_announces_different_inputs_is_caught_before_any_output_share(function, openings):
    sent = []
    results = await attempt(function, VECTORS, cheats={1: recording(sent), 2: tampering("input", plus_one, to=3)})
    assert_caught(results, "broadcast", cheater=2)
    assert sent.count("open") == openings
