"""Scenarios that run a program, from the engines' first message to their last."""

import triplemint as tm
from tests.cheating.engines import WithEngines
from triplemint.common.algebra.field import P
from triplemint.common.errors import CheckFailed
from triplemint.online.audit.auditor import verify

SMALL = tm.Int(2)


@tm.program
def everything(p, last):
    """It outputs its inputs too, as a cheater is free to enter others."""
    x, y = p.input("x", 1, dtype=SMALL), p.input("y", last, dtype=tm.Bit)
    u, v = p.input("u", 1, dtype=tm.Field), p.input("v", last, dtype=tm.Field)
    for name, value in {"x": x, "y": y, "u": u, "v": v, "product": u * v, "less": x < y}.items():
        p.output(f"the_{name}", value)
    p.output("private", u + v, to=2)


@tm.program
def ladder(p):
    """It has just enough comparisons for wide masks."""
    x = p.input("x", 2, dtype=SMALL)
    p.output("below", (x * 8 < list(range(-13, 13))).sum())


@tm.program
def joined(p, owner):
    """It outputs the right table too, as a cheater is free to enter another."""
    left = p.table("left", 2, {"key": tm.Bit}, 1)
    right = p.table("right", owner, {"key": tm.Bit, "value": tm.Bit}, 2)
    p.output("table", tm.stack([right.valid, right.key, right.value]))
    p.output("found", left.merge(right, on="key").value.sum())


@tm.program
def deposit(p):
    p.store("total", p.input("first", 2, dtype=tm.Field))


@tm.program
def multiply(p):
    p.store("total", p.load("total") * p.input("factor", 2, dtype=tm.Field))


@tm.program
def show(p):
    p.output("total", p.load("total"))


class _Program(WithEngines):
    def require_finish_if_synchronised(self, results):
        if self.protocol == "dgkn" and any(self.progress[party].has_run for party in self.honest):
            assert len(self.finished(results)) == len(self.honest), f"no output after synchronisation: {results}"
        for outcome in self.finished(results).values():
            self.require_only_cheater(outcome.cheaters)


class Computation(_Program):
    INPUTS = {"x": -1, "y": 1, "u": 6, "v": 7}

    def __init__(self, protocol, options, *arguments):
        super().__init__(protocol, *arguments)
        self._options = options

    async def prepare(self):
        await super().prepare()
        self._tasks = self.tasks("all", everything, self.INPUTS, self._options, last=self.parties)

    async def play(self, adversary):
        return await self.compute(adversary, self._tasks)

    async def judge(self, adversary, results):
        self.require_finish_if_synchronised(results)
        seen = set()
        for party, outcome in self.finished(results).items():
            outputs = {name.removeprefix("the_"): int(value) for name, value in outcome.outputs.items()}
            x, y, u, v = entered = tuple(outputs[name] for name in self.INPUTS)
            expected = self.INPUTS | ({"x": x, "u": u} if self.cheater == 1 else {"y": y, "v": v})
            expected |= {"product": u * v, "less": x < y} | ({"private": u + v} if party == 2 else {})
            assert -2 <= x < 2 and y in (0, 1), "wrong output: an input is out of its range"
            assert _reduced(outputs) == _reduced(expected), f"wrong output: {outputs}"
            seen.add(entered)
        assert len(seen) <= 1, "wrong output: the parties took different inputs"


class Audited(Computation):
    """Every honest party that succeeds has a transcript, from which an auditor derives its public outputs."""

    def __init__(self, *arguments):
        super().__init__("orlandi", {"transcript": True}, *arguments)

    async def judge(self, adversary, results):
        await super().judge(adversary, results)
        for party, outcome in self.finished(results).items():
            try:
                report = verify(self.progress[party].transcript, self.engines[party].folder.cluster.id)
            except CheckFailed as refusal:
                raise AssertionError(f"wrong output: {refusal}") from None
            public = {name: value for name, value in outcome.outputs.items() if name != "private"}
            assert report["outputs"] == public, "wrong output: the auditor derives other outputs"


class WideMasks(_Program):
    """A cheater may choose its parts of the masks within their bound, which must change no output."""

    def __init__(self, *arguments):
        super().__init__("orlandi", *arguments)

    async def prepare(self):
        await super().prepare()
        self._tasks = self.tasks("ladder", ladder, {"x": 1})
        assert self._tasks[1].schedule.with_wide_masks.mask_groups

    async def play(self, adversary):
        return await self.compute(adversary, self._tasks)

    async def judge(self, adversary, results):
        for outcome in self.finished(results).values():
            assert int(outcome.outputs["below"]) == 4, f"wrong output: {outcome.outputs}"


class Joining(_Program):
    """The cheater owns the right table of a join, and enters its order."""

    async def prepare(self):
        await super().prepare()
        inputs = {"left": {"key": [1]}, "right": {"key": [0, 1], "value": [0, 1]}}
        self._tasks = self.tasks("joined", joined, inputs, owner=self.cheater)

    async def play(self, adversary):
        return await self.compute(adversary, self._tasks)

    async def judge(self, adversary, results):
        self.require_finish_if_synchronised(results)
        for outcome in self.finished(results).values():
            rows = [(key, value) for valid, key, value in zip(*outcome.outputs["table"], strict=True) if valid]
            assert len(dict(rows)) == len(rows), "wrong output: a key is repeated"
            assert outcome.outputs["found"] == dict(rows).get(1, 0), f"wrong output: {outcome.outputs}"


class Storing(_Program):
    """Loads a secret and stores its next version. If `recovering`, an honest party has lost its share before."""

    def __init__(self, protocol, recovering, *arguments):
        super().__init__(protocol, *arguments)
        self._recovering = recovering

    async def prepare(self):
        await super().prepare()
        await self.compute(self.bystander(), self.tasks("deposit", deposit, {"first": 6}))
        if self._recovering:
            self.engines[3].secrets.delete("total")
        self.snapshot()
        self._tasks, self._show = self.tasks("multiply", multiply, {"factor": 7}), self.tasks("show", show, {})
        self._before = self._holdings()

    async def play(self, adversary):
        self.restore()
        return await self.compute(adversary, self._tasks)

    async def judge(self, adversary, results):
        self.require_finish_if_synchronised(results)
        stored = bool(self.finished(results))
        if stored or self._holdings() != self._before:
            outputs = await self.afterwards(self._show)
            assert outputs or not stored, "wrong output: what was stored cannot be loaded"
            assert not outputs or int(outputs["total"]) in (42, 42 if stored else 6), f"wrong output: {outputs}"

    def require_clean(self, error):
        """That the recovering party lacks the secret is true."""
        if not (self._recovering and getattr(error, "code", None) == "secret_mismatch" and error.party == 3):
            super().require_clean(error)

    def _holdings(self):
        return [self.engines[party].secrets.holding("total") for party in self.honest]


def _reduced(outputs):
    return {name: value % P for name, value in outputs.items()}
