"""Scenarios that make one batch of stock."""

from tests.cheating.adversary import Spot
from tests.cheating.fields import numbers
from tests.cheating.sweep import Scenario
from tests.parties import recombine
from tests.wiretap import flip
from triplemint.common.algebra.field import P, Vector, integers
from triplemint.common.algebra.ring import RingElement
from triplemint.common.algebra.shamir import interpolate
from triplemint.common.mpc.session import ProtocolSession
from triplemint.common.pedersen.commitments import public_part
from triplemint.offline.registry import make_batch

_CLUSTER_ID = bytes(32)


class _Preprocessing(Scenario):
    def __init__(self, batch, *arguments):
        super().__init__(*arguments)
        self.batch = batch

    async def play(self, adversary):
        async def side(channel):
            with channel.concluding():
                return await make_batch(
                    await ProtocolSession.start(channel, _CLUSTER_ID, {"attempt": "one"}), self.batch
                )

        return await adversary.run(side)

    def require_right(self, parts):
        assert len(parts[0]) == self.batch.plan.outputs, "wrong output: another number of items"
        if self.batch.spec.kind == "triple":
            assert all(x * y % P == z for x, y, z in zip(*parts, strict=True)), "wrong output: c is not a·b"
        if self.batch.spec.kind == "bit":
            assert set(parts[0]) <= {0, 1}, "wrong output: a bit is none"
        else:
            assert len({0, *parts[0]}) > len(parts[0]), "wrong output: a random value is zero or repeats"


class OrlandiBatch(_Preprocessing):
    def layout(self, adversary, receiver, kind, payload):
        """Another key is still odd, and another ciphertext encrypts one more."""
        scheme = self.batch.scheme

        def changed(change):
            return lambda old: change(int.from_bytes(old, "little")).to_bytes(len(old), "little")

        if kind == "key":
            modulus = numbers(payload, "N", scheme.plaintext_bytes, changed(lambda n: n ^ 2))["N 0"]
            h = numbers(payload, "h", scheme.ciphertext_bytes, changed(lambda h: h + 1), scheme.plaintext_bytes)
            return {"N": modulus, **h}
        if kind in ("alpha", "gamma"):
            key = adversary.said[self.cheater if kind == "alpha" else receiver, None, Spot("round", "key", 0)].payload
            n = int.from_bytes(key[: scheme.plaintext_bytes], "little")
            return numbers(payload, "ciphertext", scheme.ciphertext_bytes, changed(lambda c: c * (1 + n) % n**2))
        return None

    async def judge(self, adversary, results):
        if finished := self.finished(results):
            assert len(set(map(public_part, finished.values()))) == 1, "wrong output: the commitments differ"
            # A party that a false last message stopped holds what it would have held in the honest run.
            if adversary.fault is None:
                adversary.items = results
            items = [adversary.honest.items[j] if isinstance(r, Exception) else r for j, r in results.items()]
            try:
                parts = recombine(self.batch.spec.kind, items)
            except AssertionError:
                raise AssertionError("wrong output: the shares do not open the commitments") from None
            self.require_right(parts)


class LatticeBatch(OrlandiBatch):
    def layout(self, adversary, receiver, kind, payload):
        """The first and last four residues of L and of R stand for all. Another group has one residue changed."""
        if kind != "encodings":
            return None
        starts = [half + at for half in (0, RingElement.BYTES) for at in (0, RingElement.BYTES - 25)]
        groups = (numbers(payload, "group", 25, lambda old: flip(old, 0), at, at + 25) for at in starts)
        return {f"residues at {at}": group["group 0"] for at, group in zip(starts, groups, strict=True)}


class DgknBatch(_Preprocessing):
    parties = 4

    async def judge(self, adversary, results):
        if finished := self.finished(results):
            if adversary.fault is None:
                adversary.items = results
            shares = {j: Vector.from_bytes(finished.get(j) or adversary.honest.items[j]) for j in self.honest}
            last = shares.pop(self.honest[-1])
            assert interpolate(shares, self.honest[-1]) == last, "wrong output: the shares lie on no line"
            values, width = integers(interpolate(shares)), 3 if self.batch.spec.kind == "triple" else 1
            self.require_right([values[k::width] for k in range(width)])
