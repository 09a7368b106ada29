"""One party commits one fault at one message. Every honest party must end with the right output, or abort cleanly."""

import contextlib
from collections import Counter
from typing import get_args

import pytest

from tests.cheating.removal import without
from tests.cheating.scenarios import SCENARIOS
from tests.cheating.source import senders
from tests.cheating.sweep import Sweep
from triplemint.online.collections.messages import Step

# They promise nothing against a party that lies.
PASSIVE = ("offline.passive.batch", "online.backends.bgw", "online.backends.paillier")


@pytest.fixture(scope="module")
def sweeps(tmp_path_factory):
    with contextlib.ExitStack() as stack:

        class Sweeps(dict):
            def __missing__(self, name):
                scenario = stack.enter_context(contextlib.closing(SCENARIOS[name](tmp_path_factory.mktemp(name))))
                return self.setdefault(name, Sweep(scenario))

        yield Sweeps()


def assert_survived(tally):
    assert not tally.failures, "\n".join(tally.failures)
    assert tally.outcomes


def test_every_message_that_the_source_can_send_is_in_some_recording(sweeps):
    recordings = [sweeps[name].honest for name in SCENARIOS if not name.endswith("-last")]
    lines = set().union(*(recording.lines for recording in recordings))
    missing = [
        f"{function.name}, line {call.lineno}"
        for function, call in senders()
        if function.module not in PASSIVE
        and lines.isdisjoint((str(function.path), line) for line in range(call.lineno, call.end_lineno + 1))
    ]
    assert not missing, "no scenario sends these; add one to tests/cheating/scenarios.py"
    assert {spot.kind for recording in recordings for _, _, spot in recording.said} > set(get_args(Step))


def test_the_senders_that_are_found_in_the_source_include_those_that_hand_their_kind_on():
    assert {function.name for function, _ in senders()} > {
        "offline.dgkn.prss._compare_keys",
        "offline.dgkn.hyperinvertible.HyperinvertibleSharings.double",
        "offline.orlandi.rand.recommit",
        "online.backends.dgkn.Dgkn.output",
    }


@pytest.mark.parametrize("name", ["orlandi-packed-subgroup-first", "dgkn-computation-first", "orlandi-closing-first"])
def test_a_run_repeats_its_recording_and_another_session_differs(sweeps, name):
    sweep = sweeps[name]
    assert sweep.record("this session").said == sweep.honest.said != sweep.earlier.said


@pytest.mark.parametrize(
    ("name", "kind", "removal", "verdict"),
    [
        ("orlandi-computation-first", "open", ("Opener._linear_check", "raise CheckFailed"), "wrong output"),
        ("orlandi-computation-first", "mask", ("Opener.open_to", "raise mask"), "wrong output"),
        ("orlandi-export-first", "open", ("Opener._linear_check", "raise CheckFailed"), "wrong output"),
        ("orlandi-wide-masks-first", "input", ("make_checked", "raise mask-range"), "wrong output"),
        ("dgkn-prss-triple-first", "point", ("open_products", "call require_degree"), "wrong output"),
        (
            "orlandi-lattice-triple-first",
            "encodings",
            ("lattice.batch.triple_test", "raise triple-test"),
            "wrong output",
        ),
        ("orlandi-random-first", "rand", ("Opener._linear_check", "raise CheckFailed"), "wrong output"),
        ("orlandi-random-first", "open", ("session.decode", "raise malformed"), "crash"),
        ("dgkn-computation-first", "signature", ("Synchronisation._consider", "call send"), "no output after"),
    ],
)
def test_the_sweep_finds_out_when_a_check_is_missing(sweeps, name, kind, removal, verdict):
    sweep = sweeps[name]
    faults = [fault for fault in sweep.faults if fault.spot.kind == kind and fault.field not in (None, "echo")]
    faults.sort(key=lambda fault: (-fault.spot.number, fault.spot.layer))
    with without(*removal):
        assert any(verdict in failure for fault in faults for failure in sweep.run([fault]).failures)


@pytest.mark.parametrize("name", [name for name in SCENARIOS if not name.endswith("-last")])
def test_a_few_faults(sweeps, name):
    assert_survived(sweeps[name].run(sweeps[name].sample(6, "a few")))


@pytest.mark.soak
@pytest.mark.parametrize("name", SCENARIOS)
def test_many_faults(sweeps, name):
    assert_survived(sweeps[name].run(sweeps[name].sample(40, "many")))


@pytest.fixture(scope="module")
def totals():
    tallies = []
    yield tallies
    kinds, outcomes = set().union(*(t.kinds for t in tallies)), sum((t.outcomes for t in tallies), Counter())
    print(f"\nin all: {len(kinds)} kinds, {sum(t.fields for t in tallies)} fields, {outcomes.total()} runs, {outcomes}")


@pytest.mark.exhaustive
@pytest.mark.timeout(3600)
@pytest.mark.parametrize("name", SCENARIOS)
def test_every_fault(sweeps, totals, name):
    totals.append(tally := sweeps[name].run(sweeps[name].faults))
    print(f"\n{name}: {sorted(tally.kinds)}, {tally.fields} fields, {tally.outcomes.total()} runs, {tally.outcomes}")
    assert_survived(tally)
