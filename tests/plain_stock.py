"""Making and recombining stock of bare shares, with arithmetic that the code under test does not use."""

from functools import partial

from triplemint.common.algebra.field import P, Vector, integers, total
from triplemint.common.algebra.shamir import interpolate
from triplemint.offline.batch import Batch
from triplemint.offline.dgkn.hyperinvertible import HyperinvertibleSharings
from triplemint.offline.dgkn.prss import Prss
from triplemint.offline.plan import BatchPlan, JobSpec
from triplemint.offline.registry import make_batch

GENERATORS = {"hyper": HyperinvertibleSharings.start, "prss": Prss.start}


def one_batch(protocol, kind, count, **options):
    plan = BatchPlan(repeat=1, outputs=count)
    return Batch(JobSpec(protocol=protocol, kind=kind, count=count, **options), plan)


def making(protocol, kind, count, **options):
    return partial(make_batch, batch=one_batch(protocol, kind, count, **options))


def shamir_secrets(shares):
    """The secrets behind all n shares, whose polynomials must each have degree t exactly."""
    t = (len(shares) - 1) // 3
    basis = {party: shares[party] for party in range(1, t + 2)}
    assert all(interpolate(basis, at=party) == share for party, share in shares.items())
    lower = {party: shares[party] for party in range(1, t + 1)}
    assert 0 not in integers(interpolate(lower, at=t + 1) - shares[t + 1])
    return integers(interpolate(basis))


def additive_secrets(shares):
    return integers(total(shares.values()))


def assert_stock(protocol, kind, count, items_by_party):
    """All parties' packed items are `count` good ones."""
    secrets = {"dgkn": shamir_secrets, "paillier": additive_secrets}[protocol]
    shares = {party: Vector.from_bytes(items) for party, items in enumerate(items_by_party, 1)}
    values = secrets(shares)
    assert not any(set(integers(share)) & set(values) for share in shares.values())
    if kind == "triple":
        a, b, c = values[::3], values[1::3], values[2::3]
        assert c == [x * y % P for x, y in zip(a, b, strict=True)]
        assert len({*a, *b}) == len(a) * 2 == count * 2
    elif kind == "bit":
        assert (len(values), set(values)) == (count, {0, 1})
        assert abs(sum(values) - count / 2) < 3.5 * count**0.5
    else:
        assert len(set(values)) == len(values) == count
