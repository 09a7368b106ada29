"""What steps compute, how they share rounds, and what becomes of a bad one."""

import asyncio

import pytest

from tests.online.live.sessions import AVAILABLE, END, OK, PROTOCOLS, given, live, opening, step
from tests.virtual_time import elapsed, virtual_time
from triplemint.common.algebra.field import P
from triplemint.online.live import client_connection, limits, session_loop, symbol_table

INPUTS = given("x", 1, 3, 4), given("y", 2, 5, -6)
INT8 = {"type": "int", "bits": 8}


@pytest.mark.parametrize("ahead", [False, True])
@pytest.mark.parametrize("protocol", PROTOCOLS)
async def test_steps_compute_the_same_one_at_a_time_and_sent_ahead(protocol, ahead):
    steps = [
        *INPUTS,
        step("mul", "z", "x", "y"),
        opening("z"),
        step("random", "r", size=2),
        step("add", "z", "z", "r"),
        step("mul", "z", "z", [2, 3]),
        step("mul", "r", [2, 3], "r"),
        step("sub", "z", "z", "r"),
        step("sub", "w", 1, "x"),
        step("mul", "big", "x", str(2**100)),
        given("a", 3, -7, 100, dtype=INT8),
        step("lt", "small", "a", 5),
        step("mul", "half", "a", 0.5),
        opening("z", "w", "big", "small", "half"),
    ]
    async with live(protocol) as clients:
        answers = await clients.ask(*steps) if ahead else [await clients.last(each) for each in steps]
    assert answers[3] == {"values": [15, -24]}
    assert answers[-1] == {"values": [30, -72, -2, -3, str(3 * 2**100), str(4 * 2**100), 1, 0, -3.5, 50]}
    assert answers.count(OK) == len(steps) - 2


@pytest.mark.parametrize("protocol", PROTOCOLS)
async def test_each_random_is_new_and_the_same_at_all_parties(protocol):
    async with live(protocol) as clients:
        drawn = [(await clients.last(step("random", "r", size=2), opening("r")))["values"] for _ in range(3)]
    numbers = {int(value) % P for values in drawn for value in values}
    assert len(numbers) == 6 and min(numbers) > 2**200


@pytest.mark.parametrize("protocol", PROTOCOLS)
async def test_a_value_is_opened_to_the_chosen_parties_only(protocol):
    async with live(protocol) as clients:
        answers = await clients.each(*INPUTS, opening("x", to=3), opening("y", to=[1, 3]))
    x, y = {"values": [3, 4]}, {"values": [5, -6]}
    assert [answers[party][2:] for party in (1, 2, 3)] == [[OK, y], [OK, OK], [x, y]]


@virtual_time
async def test_independent_steps_share_a_round_though_the_clients_go_at_different_paces():
    products = [step("mul", f"z{k}", "x", "y") for k in range(200)]

    async def paced(client, burst):
        for start in range(0, len(products), burst):
            await client.send(*products[start : start + burst])
            await asyncio.sleep(burst / 1000)
        return await client.receive(len(products))

    async with live() as clients:
        await clients.ask(*INPUTS)
        clients[1].sent.clear()
        answers = await asyncio.gather(*map(paced, clients.values(), (200, 50, 40)))
        assert answers == [[OK] * 200] * 3
        # Each burst of the two slower clients may begin a batch.
        assert 4 <= clients[1].sent.count("open") <= 9
        assert await clients.last(opening("z0", "z199")) == {"values": [15, -24] * 2}


@pytest.mark.parametrize(("size", "last"), [(1, ["open"]), (2, ["open", "check"])])
async def test_a_mul_and_then_an_open_take_five_rounds_or_four_if_sent_together_and_a_vector_one_more(size, last):
    steps = step("mul", "z", "x", "y"), opening("z")
    async with live() as clients:
        await clients.ask(given("x", 1, *[3] * size), given("y", 2, 5), opening("x"))
        sent = clients[1].sent
        sent.clear()
        for each in steps:
            await clients.ask(each)
        assert sent == ["offer", "open", "offer", "check", *last]
        sent.clear()
        assert await clients.last(*steps) == {"values": [15] * size}
        assert sent == ["offer", "open", "check", *last]


BAD_STEPS = [
    ("{", "invalid_input", "not valid JSON"),
    ("[" * 100_000, "invalid_input", "nested too deeply"),
    ("[]", "invalid_input", "JSON object"),
    ({}, "invalid_input", '"op" is missing'),
    ({"op": "start"}, "invalid_input", "started already"),
    (step("mull", "z", "x", "y"), "invalid_input", 'did you mean "mul"'),
    (step("mul", "z", "x", "nothing"), "not_found", 'no value called "nothing"'),
    (step("mul", "z", "x"), "invalid_input", "a length of 2"),
    (step("mul", "z", "x", [1, 2, 3]), "invalid_input", "do not match"),
    (step("mul", "z", "x", True), "invalid_input", "names, numbers"),
    (step("mul", "z", "x", {}), "invalid_input", "names, numbers"),
    (step("mul", "z", "x", 0.5), "invalid_input", "fractions"),
    (step("mul", "z", "x", "y", high=1), "invalid_input", '"high" is not a known field'),
    (step("mul", "12", "x", "y"), "invalid_input", "read as a number"),
    (step("mul", ["z"], "x", "y"), "invalid_input", '"out" must be a text'),
    (step("lt", "z", "x", "y"), "invalid_input", "has no order"),
    (step("random", "z", size=10**12), "invalid_input", '"size" must be'),
    (step("random", "z", size=20_000), "insufficient_stock", "20,000 of kind random"),
    (step("input", "z", party=4), "invalid_input", "there is no party 4"),
    (opening(), "invalid_input", '"args" is empty'),
    (opening("x", to=[]), "invalid_input", "for nobody"),
    ({"op": "free", "args": ["x", "nothing"]}, "not_found", "nothing"),
    ({"op": "reserve", "reserve": {"triples": 1}}, "invalid_input", "triples"),
    (step("run", "r", operations=[{"op": "load", "name": "x"}]), "invalid_input", "not an operation of sessions"),
    (step("run", "r", operations=[{"op": "value", "name": "x", "high": 1}]), "invalid_input", "not a known field"),
    (step("run", "r", operations=[], keep=[0]), "invalid_input", '"keep" must'),
]


async def test_a_bad_step_gets_a_clear_error_in_its_place_and_the_session_goes_on():
    async with live() as clients:
        *answers, last = await clients.ask(*INPUTS, *(bad for bad, _, _ in BAD_STEPS), opening("x"))
    for number, (answer, (_, code, words)) in enumerate(zip(answers[2:], BAD_STEPS, strict=True), 4):
        error = answer["error"]
        assert (error["code"], error["step"]) == (code, number) and words in error["detail"] and error["hint"], error
    assert last == {"values": [3, 4]}


@pytest.mark.parametrize("values", [[77], [77, 128], [77, "seventy"], None])
async def test_an_owner_can_correct_its_values_while_the_others_wait(values):
    good = given("x", 1, 77, 78, dtype=INT8)
    async with live() as clients:
        (refusal,) = await clients[1].ask(good | {"values": values})
        assert "error" in refusal and "77" not in str(refusal) and not clients[1].sent.count("offer")
        assert await clients.last(good, opening("x")) == {"values": [77, 78]}


async def test_a_step_sent_ahead_does_not_open_what_a_refused_step_was_to_replace():
    async with live(reserve={"random": 6}) as clients:
        await clients.ask(*INPUTS, step("random", "mask", size=2))
        answers = await clients.ask(step("mul", "x", "x", "mask"), step("add", "x", "x", 1), opening("x"))
        assert [answer["error"]["code"] for answer in answers] == ["insufficient_stock", "stale_value", "stale_value"]
        assert await clients.last({"op": "keep", "args": ["x"]}, opening("x")) == {"values": [3, 4]}


async def test_the_engine_keeps_the_bounds_of_values_from_step_to_step():
    async with live() as clients:
        answers = await clients.ask(given("x", 1, 2, dtype=INT8), *[step("mul", "x", "x", "x")] * 5)
    assert [answer.get("error", {}).get("code") for answer in answers] == [None] * 5 + ["overflow"]


async def test_a_session_reserves_more_and_outlives_a_reservation_that_fails():
    product = step("mul", "z", "x", "y")
    async with live(reserve={"triple": 1, "random": 4}) as clients:
        error = (await clients.last(*INPUTS, product))["error"]
        assert (error["needed"]["triple"], error["available"]["triple"]) == (2, 1)
        too_much, enough = ({"op": "reserve", "reserve": {"triple": count}} for count in (AVAILABLE + 1, 1))
        assert (await clients.last(too_much))["error"]["code"] == "insufficient_stock"
        assert await clients.last(enough, product, opening("z")) == {"values": [15, -24]}
        assert (await clients.each(END))[1][0]["stats"]["used"] == {"triple": 2, "random": 4, "bit": 0}


async def test_a_session_holds_a_limited_number_of_reservations():
    more = {"op": "reserve", "reserve": {"bit": 20_000}}
    async with live("paillier", reserve={}) as clients:
        answers = await clients.ask(*[more] * (limits.MAX_RESERVATIONS + 1))
        assert answers[-2] == OK and answers[-1]["error"]["code"] == "busy"
        assert await clients.last(*INPUTS, opening("x")) == {"values": [3, 4]}


@pytest.mark.parametrize("limit", [("MAX_VALUES", 3), ("MAX_HELD_ELEMENTS", 6)])
async def test_a_full_session_takes_more_values_once_some_are_freed(monkeypatch, limit):
    monkeypatch.setattr(symbol_table, *limit)
    async with live() as clients:
        full = await clients.last(*INPUTS, *[step("add", "z", "x", "y")] * 2, step("add", "w", "z", 1))
        assert full["error"]["code"] == "too_large"
        answer = await clients.last({"op": "free", "args": ["x"]}, step("add", "w", "z", 1), opening("w"))
        assert answer == {"values": [9, -1]}
        assert (await clients.last(opening("x")))["error"]["code"] == "not_found"


@pytest.mark.parametrize("limit", [("MAX_STEPS_AHEAD", 40), ("MAX_BYTES_AHEAD", 2000)])
@virtual_time
async def test_a_client_that_is_too_far_ahead_is_not_read_until_the_others_catch_up(monkeypatch, limit):
    monkeypatch.setattr(client_connection, *limit)
    sums = [step("add", "x", "x", 1)] * 300
    async with live("paillier", 2) as clients:
        await clients.ask(*INPUTS)
        sending = asyncio.create_task(clients[1].ask(*sums))
        await asyncio.sleep(1)
        assert 40 <= clients[1].connection.unanswered <= 100
        assert await clients[2].ask(*sums) == await sending
        assert await clients.last(opening("x")) == {"values": [3 + len(sums), 4 + len(sums)]}


@pytest.mark.parametrize("protocol", PROTOCOLS)
@virtual_time
async def test_a_session_ends_when_one_client_is_idle_for_its_timeout(protocol):
    async with live(protocol, timeout=20) as clients:
        await asyncio.sleep(15)
        await clients.ask(*INPUTS)
        await asyncio.sleep(5)
        for party in clients.keys() - {2}:
            await clients[party].send(opening("x"))
        failures = await clients.failures()
    assert elapsed() == pytest.approx(35)
    assert {failure.code for failure in failures.values()} == {"timeout"}
    assert failures[1].party == 2


@pytest.mark.guards(
    "All clients of a live session sent the same steps", "step_agreement._common_prefix", "raise ProgramMismatch"
)
@pytest.mark.parametrize("other", [step("add", "z", "x", "y"), step("mul", "z", "y", "x"), opening("x"), END])
@pytest.mark.parametrize("protocol", PROTOCOLS)
async def test_parties_that_send_different_steps_learn_which_step_differs(protocol, other):
    async with live(protocol) as clients:
        scripts = {j: [*INPUTS, opening("y"), other if j == 2 else step("mul", "z", "x", "y")] for j in clients}
        answers = await asyncio.gather(*(clients[j].ask(*scripts[j], opening("y")) for j in clients))
    for *before, parted, after in answers:
        assert before == [OK, OK, {"values": [5, -6]}] and after == parted
        assert (parted["error"]["code"], parted["error"]["step"]) == ("program_mismatch", 5)
    assert answers[0][3]["error"]["party"] == 2 and "step 5" in answers[0][3]["error"]["detail"]
    assert clients[1].sent[-2:] == ["offer", "steps"]


async def test_parties_may_keep_different_results_of_a_run_step():
    operations = [{"op": "value", "name": "x"}, {"op": "mul", "args": [0, 0]}, {"op": "mul", "args": [1, 0]}]
    async with live() as clients:
        await clients.ask(*INPUTS, step("add", "r.2", "x", 1))
        own = {1: {"keep": [1]}, 2: {"keep": [1, 2], "free": ["y"]}, 3: {}}
        await asyncio.gather(*(clients[j].ask(step("run", "r", operations=operations, **own[j])) for j in clients))
        assert await clients.last(opening("r.1")) == {"values": [9, 16]}
        assert [answers[0]["stats"]["values"] for answers in (await clients.each(END)).values()] == [3, 3, 5]


@pytest.mark.parametrize(("size", "times"), [(1, 100), (100, 10)])
async def test_naming_one_value_many_times_does_not_get_more_into_a_batch_than_its_limit(size, times, monkeypatch):
    monkeypatch.setattr(session_loop, "MAX_BATCH_WORK", 1000)
    async with live("bgw") as clients:
        await clients.ask(step("random", "r", size=size))
        await clients.ask(*[opening(*["r"] * times)] * 5)
        assert (await clients.each(END))[1][0]["stats"]["batches"] == 7
