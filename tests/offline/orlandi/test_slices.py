"""Batches whose α's and γ's go in three slices: two of two candidates, and one of one."""

import asyncio
import threading
from functools import partial

import pytest

from tests.offline.orlandi.batches import assert_triples, tiny
from tests.parties import assert_caught, lying, run_honestly, run_parties
from tests.wiretap import equivocating, kinds, recording
from triplemint.offline.orlandi import triplegen
from triplemint.offline.orlandi.batch import make_batch

CHEATER = 3
ROUNDS = ["key", "alpha", "factors-hash", "factors", "alpha", "gamma", "alpha", "gamma", "echo", "gamma"]

protocol = partial(make_batch, batch=tiny(buckets=1))


@pytest.fixture(autouse=True)
def small_blocks(monkeypatch):
    monkeypatch.setattr(triplegen, "BLOCK", 1)


@pytest.mark.parametrize("key_bits", [1024, 2048])
async def test_slices_make_triples_in_these_rounds(key_bits):
    sent = []
    batch = tiny(buckets=1, key_bits=key_bits)
    assert_triples(await run_parties(3, partial(make_batch, batch=batch), {1: recording(sent, 2)}), 1)
    assert kinds(sent)[: len(ROUNDS) + 1] == [*ROUNDS, "products-hash"]
    assert [len(message.body) for message in sent if message.kind == "alpha"] == [1024, 1024, 512]


@pytest.mark.parametrize(("answered", "number"), list(enumerate(n for n, kind in enumerate(ROUNDS) if kind == "alpha")))
async def test_no_gamma_answers_a_slice_that_was_not_broadcast(answered, number):
    sent = []
    results = await run_parties(3, protocol, {1: recording(sent, CHEATER), CHEATER: equivocating(number, to=1)})
    assert_caught(results, "broadcast", CHEATER)
    assert kinds(sent).count("gamma") == answered


@pytest.mark.parametrize("number", [n for n, kind in enumerate(ROUNDS) if kind == "gamma"])
async def test_an_altered_gamma_is_caught_in_every_slice(number):
    assert_caught(await run_parties(3, protocol, {CHEATER: equivocating(number, to=1)}), "decryption", CHEATER)


@pytest.mark.parametrize("occurrence", [1, 2])
async def test_a_later_slice_of_alphas_is_checked_like_the_first(occurrence):
    cheat = lying("alpha", lambda payload: payload[:-256] + bytes(256), occurrence)
    results = await run_parties(3, protocol, {CHEATER: cheat})
    assert_caught(results, "decoding", CHEATER)
    assert results[1].party == CHEATER


async def test_the_next_alphas_are_sent_while_gammas_are_being_made(monkeypatch):
    honest, on_their_way = triplegen.gamma, {1: threading.Event(), 2: threading.Event()}

    def gamma(key, alpha, seeded, receiver):
        assert on_their_way[seeded.party].wait(60)
        return honest(key, alpha, seeded, receiver)

    def watched(session):
        send, sent = session.channel.send, []

        def watch(to, kind, payload):
            sent.append(kind)
            send(to, kind, payload)
            if sent.count("alpha") == 2:
                on_their_way[session.party].set()

        session.channel.send = watch
        return protocol(session)

    monkeypatch.setattr(triplegen, "gamma", gamma)
    assert_triples(await run_honestly(2, watched), 1)
    assert asyncio.all_tasks() == {asyncio.current_task()}
