"""Apart from its outputs, a run shows the same whatever the lengths of the tables and their overlap."""

import random

import numpy as np
import pytest
from scipy import stats

import triplemint as tm
from tests.online.running import protocol_for
from tests.parties import run_parties
from triplemint.common.algebra.field import integers, signed, vector
from triplemint.common.protocols import min_parties
from triplemint.common.stock import DEFAULT_SECURITY, StockSpec
from triplemint.online.backends.cleartext import Cleartext
from triplemint.online.backends.unauthenticated import RawShares
from triplemint.online.compiler.tables.encoding import encoded
from triplemint.online.interpreter import evaluate_locally
from triplemint.online.values import outputs_to_json, read_inputs


@tm.program
def overlap(p):
    ours = p.table("ours", 1, {"email": tm.Key, "balance": tm.Int(8)}, 4)
    theirs = p.table("theirs", 2, {"email": tm.Key, "student": tm.Category(["No", "Yes"])}, 4)
    both = ours.merge(theirs, on="email")
    p.output("groups", both.groupby("student", min_size=2).agg(median=("balance", "median")))
    p.output("rows", both[["balance"]])


def tables(ours, theirs):
    return {
        "ours": [{"email": email, "balance": 127 - 60 * k} for k, email in enumerate(ours)],
        "theirs": [{"email": email, "student": "Yes"} for email in theirs],
    }


EMPTY, SAME, APART = tables("", ""), tables("abcd", "dcba"), tables("aab", "x")


class Watcher(Cleartext):
    """Notes what is opened, with seeded masks. With `exposed`, the masks' bits are all 0."""

    def __init__(self, rng, exposed=False):
        super().__init__()
        self.opened, self._rng, self._exposed = [], rng, exposed

    async def random(self, kind, count):
        return RawShares(vector([0 if self._exposed else self._rng.getrandbits(1) for _ in range(count)]))

    async def wide_masks(self, groups):
        wires = [wire for group in groups for wire in group.wires]
        return [RawShares(vector([self._rng.getrandbits(wire.bits) for _ in range(wire.size)])) for wire in wires]

    async def multiply_and_open(self, x, y, masked):
        self.opened += signed(masked.values)
        return await super().multiply_and_open(x, y, masked)


def openings(program, inputs, runs, seed, exposed):
    """A matrix of the opened values, with a row for each run."""
    rng, found = random.Random(seed), []
    schedule, own = program.schedule(DEFAULT_SECURITY).with_wide_masks, read_inputs(program, None, inputs).encoded
    for _ in range(runs):
        watcher = Watcher(rng, exposed)
        evaluate_locally(schedule, watcher, encoded(schedule, own, rng.randbytes(32)))
        found.append(watcher.opened)
    return np.array(found, dtype=object)


def differ(a, b):
    """Whether any opened value differs between two sets of runs, in its size or in its lowest bits."""
    tests = [
        stats.ks_2samp(*(part(x).astype(float) for x in (a, b)), method="asymp") for part in (abs, lambda x: x % 16)
    ]
    return min(test.pvalue.min() for test in tests) < 1e-3 / a.shape[1]


@pytest.mark.parametrize("exposed", [False, True])
def test_the_masked_openings_have_one_distribution_unless_their_masks_are_taken_away(exposed):
    program = overlap.compile()
    empty, same, apart = (openings(program, x, 25, seed, exposed) for seed, x in enumerate((EMPTY, SAME, APART)))
    assert (differ(empty, same), differ(same, apart)) == (exposed, exposed)


@pytest.mark.parametrize("protocol", ["orlandi", "paillier"])
async def test_a_party_sends_messages_of_the_same_kinds_and_sizes(protocol):
    parties = min_parties(protocol)
    program = overlap.compile(parties)

    async def sent(inputs):
        log = []

        def watch(session):
            send = session.channel.send
            session.channel.send = lambda to, kind, data: (log.append((to, kind, len(data))), send(to, kind, data))[1]

        await run_parties(parties, protocol_for(program, inputs, StockSpec(protocol=protocol)), {1: watch})
        return log

    first = await sent(EMPTY)
    assert len(first) > 50
    assert first == await sent(SAME) == await sent(APART)


def test_an_output_opens_nothing_of_the_rows_that_are_left_out_or_of_small_groups():
    program = overlap.compile()

    def opened(inputs):
        own = read_inputs(program, None, inputs).encoded
        return {
            k: integers(v) for k, v in evaluate_locally(program.schedule(DEFAULT_SECURITY), Cleartext(), own).items()
        }

    first, second = tables("abc", "a"), tables("xy", "zyw")
    second["ours"][0]["balance"], second["ours"][1]["balance"] = -5, 127
    second["theirs"][1]["student"] = "No"
    assert opened(first) == opened(second)
    assert opened(first) != opened(SAME)


def test_the_rows_of_a_join_are_opened_in_a_random_order_and_shown_in_a_fixed_one():
    program = overlap.compile()
    own = read_inputs(program, None, SAME).encoded
    runs = [evaluate_locally(program.schedule(DEFAULT_SECURITY), Cleartext(), own) for _ in range(60)]

    assert {signed(run["rows"])[0] for run in runs} == {127, 67, 7, -53}
    assert all(outputs_to_json(program, run)["rows"] == [{"balance": x} for x in (-53, 7, 67, 127)] for run in runs)
