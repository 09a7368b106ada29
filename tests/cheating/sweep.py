"""From the recording of an honest run to all its faults, and from a run with one fault to a verdict."""

import random
from collections import Counter
from dataclasses import dataclass, field
from functools import cached_property

from tests.cheating.adversary import CONTRIBUTOR, Adversary, Fault
from tests.cheating.chance import seeded
from tests.cheating.fields import WAYS
from tests.virtual_time import virtual_time
from triplemint.common.errors import PeerUnreachable, Timeout, TriplemintError

# These say whom a party was waiting for. That party may have been waiting too, so they accuse nobody.
_SILENCE = (Timeout.code, PeerUnreachable.code, "peer_aborted", "not_synchronised")


class Scenario:
    """One protocol run. `play` returns every party's result or exception; `judge` asserts that results are right."""

    parties = 3
    whole_ways = ("dropped", "cut short", "lengthened", "repeated", "replayed", "copied", "slander", "goodbye")

    def __init__(self, place, path):
        self.cheater = 1 if place == "first" else self.parties
        self.honest = [party for party in range(1, self.parties + 1) if party != self.cheater]
        self.path = path

    async def prepare(self):
        pass

    def close(self):
        pass

    def layout(self, adversary, receiver, kind, payload):
        return None

    async def play(self, adversary):
        raise NotImplementedError

    async def judge(self, adversary, results):
        raise NotImplementedError

    def outcomes(self, results):
        """Those by which the run is counted."""
        return [results[party] for party in self.honest]

    def finished(self, results):
        return {party: got for party, got in results.items() if party in self.honest and not isinstance(got, Exception)}

    def require_clean(self, error):
        assert isinstance(error, TriplemintError), f"crash: {error!r}"
        if error.code not in _SILENCE and "reported_by" not in error.facts:
            assert error.party not in self.honest, f"false blame: {error!r}"

    def require_only_cheater(self, named):
        assert set(named) <= {self.cheater}, f"false blame: {named} were named"


@dataclass
class Tally:
    kinds: set = field(default_factory=set)
    fields: int = 0
    outcomes: Counter = field(default_factory=Counter)
    failures: list = field(default_factory=list)


def in_virtual_time(seed, work):
    results = []

    async def run():
        results.append(await work())

    with seeded(seed):
        virtual_time(run)()
    return results[0]


class Sweep:
    def __init__(self, scenario):
        self.scenario = scenario
        in_virtual_time("preparation", scenario.prepare)
        self.honest, self.earlier = self.record("this session", set()), self.record("an earlier session")

    def record(self, seed, lines=None):
        adversary = self._adversary()
        adversary.lines = lines
        outcome = in_virtual_time(seed, lambda: self._outcome(adversary))
        assert outcome == "right output", outcome
        return adversary

    @cached_property
    def faults(self):
        recording, faults = self.honest, {}
        for (sender, receiver, spot), said in recording.said.items():
            if sender != recording.cheater:
                continue
            parts = recording.fields(receiver, spot, said)
            if receiver is not None:
                # Where all receivers are told the same, one victim stands for the others.
                alike = said.echo or sender == CONTRIBUTOR
                single = receiver != CONTRIBUTOR and (not alike or receiver == recording.model)
                audiences = [None, receiver] if single else [None]
                whole = [Fault(spot, way, None, victim) for way in self.scenario.whole_ways for victim in audiences]
                ways = [(way, None) for way in WAYS] + [("other", victim) for victim in audiences[1:]]
                if said.echo:
                    # To give all the same false body is a lie at the layer of the round.
                    ways = [("other", victim) for victim in audiences[1:]]
                    whole.append(Fault(spot, "other", "echo"))
            else:
                whole = [Fault(spot, way) for way in ("replayed", "copied", *["parroted"] * (spot.layer == "round"))]
                whole, ways = whole if said.payload else [], [(way, None) for way in WAYS]
            faults |= dict.fromkeys(whole)
            faults |= dict.fromkeys(Fault(spot, way, part, victim) for part in parts for way, victim in ways)
        return list(faults)

    def sample(self, count, seed):
        """As many kinds of message as `count` allows."""
        by_kind, rng = {}, random.Random(seed)
        for fault in rng.sample(self.faults, len(self.faults)):
            by_kind.setdefault(fault.spot.kind, []).append(fault)
        ranked = sorted((rank, k, f) for k, same in enumerate(by_kind.values()) for rank, f in enumerate(same))
        return [fault for _, _, fault in ranked[:count]]

    def run(self, faults):
        tally, fields = Tally(), set()
        for fault in faults:
            adversary = self._adversary(fault, self.honest, self.earlier)
            try:
                outcome = in_virtual_time("this session", lambda adversary=adversary: self._outcome(adversary))
            except AssertionError as failure:
                outcome = "failure"
                tally.failures.append(f"{fault}: {str(failure).splitlines()[0]}")
            assert any(key[::2] == (adversary.cheater, fault.spot) for key in adversary.said), f"never said: {fault}"
            # Zero in the place of zero, say, is no fault.
            if adversary.struck:
                tally.outcomes[outcome] += 1
                tally.kinds.add(fault.spot.kind)
                fields.add((fault.spot.kind, fault.spot.number, fault.field))
        tally.fields = sum(name is not None for _, _, name in fields)
        return tally

    def _adversary(self, *fault):
        return Adversary(self.scenario.parties, self.scenario.cheater, self.scenario.layout, *fault)

    async def _outcome(self, adversary):
        scenario = self.scenario
        results = await scenario.play(adversary)
        for party in set(scenario.honest) - scenario.finished(results).keys():
            scenario.require_clean(results[party])
        await scenario.judge(adversary, results)
        outcomes = scenario.outcomes(results)
        errors = [outcome for outcome in outcomes if isinstance(outcome, Exception)]
        if adversary.fault is None and errors:
            raise errors[0]
        return "abort" if len(errors) == len(outcomes) else "some of each" if errors else "right output"
