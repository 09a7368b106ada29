"""p.load and p.store in programs: types, limits and simulation."""

import pytest

import triplemint as tm
from triplemint.common.errors import TooLarge
from triplemint.online.compiler.stored_types import Layout, widening


@pytest.mark.parametrize(
    ("stored", "wanted", "shift"),
    [
        (tm.Int(8), tm.Int(8), 0),
        (tm.Int(8), tm.Int(9), 0),
        (tm.Int(8), tm.Field, 0),
        (tm.Bit, tm.Int(2), 0),
        (tm.Field, tm.Field, 0),
        (tm.Int(8), tm.Fixed(12, 4), 4),
        (tm.Fixed(12, 4), tm.Fixed(14, 6), 2),
        (tm.Int(9), tm.Int(8), None),
        (tm.Bit, tm.Int(1), None),
        (tm.Int(1), tm.Bit, None),
        (tm.Field, tm.Int(200), None),
        (tm.Int(8), tm.Fixed(11, 4), None),
        (tm.Fixed(12, 4), tm.Fixed(40, 3), None),
        (tm.Fixed(12, 4), tm.Int(40), None),
        (tm.Fixed(12, 4), tm.Field, None),
    ],
)
def test_a_secret_loads_only_as_a_type_that_holds_all_its_values(stored, wanted, shift):
    if shift is None:
        with pytest.raises(tm.InvalidInput, match="does not hold"):
            widening("x", Layout((), stored), Layout((), wanted))
    else:
        assert widening("x", Layout((), stored), Layout((), wanted)) == shift


@pytest.mark.parametrize(
    ("body", "words"),
    [
        (lambda p: [p.store("x", 1), p.store("x", 1)], "stored twice"),
        (lambda p: [p.store("x", 1), p.output("y", p.load("x"))], "loaded after it was stored"),
        (lambda p: p.output("y", p.load("x") + p.load("x", 2)), "loaded in two ways"),
        (lambda p: p.store("collection/bids", 1), "cannot be the name"),
        (lambda p: p.output("y", p.load("collection/bids")), "cannot be the name"),
        (lambda p: p.load("x"), "no output"),
        (lambda p: p.output("y", p.load("x", dtype=tm.Int(240))), "the field holds"),
    ],
)
def test_a_program_that_misuses_a_secret_does_not_compile(body, words):
    with pytest.raises(tm.InvalidInput, match=words):
        tm.program(body).compile()


@pytest.mark.parametrize(
    "body",
    [
        lambda p: p.store("x", p.random(2**20 + 1)),
        lambda p: [p.load(name, 2**19 + 1) for name in "xy"],
        lambda p: [p.store(f"x{k}", k) for k in range(257)],
    ],
)
def test_too_many_or_too_large_secrets_are_refused(body):
    with pytest.raises(TooLarge):
        tm.program(body).compile()


def test_fixed_point_is_rounded_before_it_is_stored():
    @tm.program
    def square(p):
        x = p.input("x", 1, dtype=tm.Fixed(8, 2))
        p.store("square", x * x)

    secrets = {}
    assert tm.simulate(square, {"x": 1.25}, secrets=secrets) == {}
    assert (secrets, square.compile().stores["square"].dtype.fraction_bits) == ({"square": 1.5}, 2)


def test_a_simulation_takes_a_loaded_secret_as_it_takes_an_input():
    program = tm.program(lambda p: p.output("y", p.load("x", 2, tm.Int(1)) * 3))
    assert tm.simulate(program, {"x": [-1, 0]}) == tm.simulate(program, secrets={"x": [-1, 0]}) == {"y": [-3, 0]}
    with pytest.raises(tm.InvalidInput, match="needs its value"):
        tm.simulate(program)
    with pytest.raises(tm.InvalidElement):
        tm.simulate(program, {"x": [1, 0]})


def test_a_simulation_overwrites_a_secret_that_it_did_not_load_only_if_the_program_says_so():
    program, held = tm.program(lambda p, replace: p.store("total", 0, replace=replace)), {"total": 5}
    with pytest.raises(tm.InvalidInput, match="replace=True"):
        tm.simulate(program, params={"replace": False}, secrets=held)
    assert held == {"total": 5}
    tm.simulate(program, params={"replace": True}, secrets=held)
    assert held == {"total": 0}
