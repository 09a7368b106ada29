"""Party 1, or another party, alters every field of its `PeerState` in every way that still parses."""

import contextlib
import json
import random
from typing import get_args

import pytest
from pydantic import BaseModel, ValidationError

from triplemint.api.core.peer_state import Discard, PeerState
from triplemint.common.errors import TriplemintError

# (liar, the party that it lies to)
LIES = [(1, 2), (3, 1), (3, 2)]
_WORDS = ("check_failed", "bit", "paper", "main", "2100-01-01T00:00:00Z", "f" * 32, 3)


def _other_id(value, ids):
    return next(known for known in ids if known != value and len(known) == len(value))


def _next_key(key):
    return (
        str(int(key) + 1) if len(key) < 9 and key.isdigit() else {"triple": "bit", "bit": "triple"}.get(key, key[::-1])
    )


# By the type in JSON. `ids` are all the ids that the liar has seen.
ALTERATIONS = {
    bool: {"flipped": lambda value, ids: not value},
    int: {
        "one more": lambda value, ids: value + 1,
        "one less": lambda value, ids: max(value - 1, 0),
        "large": lambda value, ids: {2048: 4096}.get(value, 25 if value < 25 else 10**8),
    },
    float: {"larger": lambda value, ids: value + 1},
    str: {"garbled": lambda value, ids: value[::-1], "swapped": _other_id},
    list: {
        "emptied": lambda value, ids: [],
        "doubled": lambda value, ids: value * 2,
        "one more party": lambda value, ids: [*value, 2],
        "every id": lambda value, ids: [known for known in ids if len(known) == 32],
    },
    dict: {
        "emptied": lambda value, ids: {},
        "another order": lambda value, ids: {"protocol": "dgkn", "generator": "hyper", "count": value["count"]},
        "other keys": lambda value, ids: {_next_key(key): each for key, each in value.items()},
    },
}


def _models(annotation):
    if isinstance(annotation, type) and issubclass(annotation, BaseModel):
        yield annotation
        inner = [field.annotation for field in annotation.model_fields.values()]
    else:
        inner = get_args(annotation)
    for each in inner:
        yield from _models(each)


FIELDS = {name for model in _models(PeerState) for name in model.model_fields}


def places(value, path=()):
    """(path, container, key) of all within `value`. A path has "*" for an index or for a key that is no field."""
    for key in list(value) if isinstance(value, dict) else range(len(value)) if isinstance(value, list) else ():
        here = (*path, key if key in FIELDS else "*")
        yield from places(value[key], here)
        yield here, value, key


def altered(state, path, how, ids):
    """Return the state with every value at `path` altered, or None if that changes nothing or does not parse."""
    document = state.model_dump(mode="json")
    with contextlib.suppress(ValidationError, KeyError, StopIteration):
        for here, container, key in places(document):
            value = container[key]
            if isinstance(value, str) and len(value) >= 32:
                ids.setdefault(value)
            if here == path:
                container[key] = how if how in _WORDS else ALTERATIONS[type(value)][how](value, ids)
        lie = PeerState.model_validate_json(json.dumps(document))
        return lie if lie != state else None


def all_alterations(peer_states):
    """A word stands in only where nothing else gets through, as for a choice among names."""
    found, ids, tried = {}, {}, set()
    for state in peer_states:
        for path, container, key in places(state.model_dump(mode="json")):
            value = container[key]
            for ways in (ALTERATIONS.get(type(value), ()), () if isinstance(value, int | list | dict) else _WORDS):
                fresh = [
                    how for how in ways if (path, how) not in found and (path, how, repr(value), not ids) not in tried
                ]
                tried.update((path, how, repr(value), not ids) for how in fresh)
                if ways is not _WORDS:
                    found |= {(path, how): None for how in fresh if altered(state, path, how, ids)}
                elif not any(known == path for known, _ in found):
                    found |= dict.fromkeys([(path, how) for how in fresh if altered(state, path, how, ids)][:1])
    return list(found)


async def play(stage, liar):
    """A cancelled job; a job whose first batch the liar loses; a shortage; two reservations at a time;
    a discard; and a question about a second node.
    """
    for party in {1, 2, 3} - {liar}:
        stage[party].duplicates._newcomers[liar] = "e" * 32
    await stage.rest(1)
    cancelled = stage.place_order(liar)
    for party in (1, 2, 3):
        if party != liar:
            stage.tell(liar, party)
    with contextlib.suppress(TriplemintError):
        stage[liar].jobs.cancel(cancelled or "")
    stage.losing = {liar}
    stage.place_order(liar)
    await stage.rest(14)
    for name, count in (("short", 99), ("first", 2), ("second", 3)):
        stage.ask(name, count)
    stage[liar].discards.wanted = Discard(ticket="d" * 32, kind="triple", count=1, security=1)
    await stage.rest(5)
    for name in ("first", "second"):
        stage.take(name)


async def record(stage, liar, victim):
    peer_states = []

    def note(receiver, state):
        if receiver == victim and state not in peer_states:
            peer_states.append(state)
        return state

    await stage.renew()
    stage.lies[liar] = note
    await play(stage, liar)
    assert [len(stage.handed[party]) for party in (1, 2, 3)] == [5, 5, 5]
    return peer_states


async def withstand(stage, liar, victim, path, how):
    ids, honest = {}, sorted({1, 2, 3} - {liar})
    await stage.renew()
    stage.lies[liar] = lambda receiver, state: (receiver == victim and altered(state, path, how, ids)) or state
    await play(stage, liar)

    # The lies end, and every deadline passes twice.
    stage.lies.clear()
    for _ in range(2):
        await stage.rest(10)
        stage.let_pass(90_000)
    assert await stage.rest()
    assert stage.surprises() == []
    stage.assert_sound(honest)
    for party in honest:
        node = stage[party]
        assert not node.reservations.undecided() and not node.reservations.reserved()
        assert node.jobs.halted_parties() or not any(job.due for job in node.jobs.active.values())
    # Party 1 can always waste different items at different parties.
    assert liar == 1 or stage.counts()[1] == stage.counts()[2]


@pytest.mark.parametrize("sample", [4, pytest.param(None, marks=pytest.mark.exhaustive)])
@pytest.mark.parametrize(("liar", "victim"), LIES)
@pytest.mark.timeout(3600)
async def test_no_altered_state_makes_an_honest_node_fail_hang_or_hand_out_twice(stage, liar, victim, sample):
    cases = all_alterations(await record(stage, liar, victim))
    if liar == 1:
        # Party 1 sends no echoes. A protocol and its generator parse only together, as "another order".
        assert FIELDS - {name for path, _ in cases for name in path} <= {"echoes", "protocol", "generator"}
    assert (liar, victim) != (3, 2) or any("echoes" in path for path, _ in cases)

    failures = {}
    for case in random.Random(liar + victim).sample(cases, sample) if sample else cases:
        try:
            await withstand(stage, liar, victim, *case)
        except AssertionError as failure:
            failures[case] = failure
            print(case, failure)

    print(f"party {liar} to party {victim}: {len(cases)} alterations")
    assert not failures
