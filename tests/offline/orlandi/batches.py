"""Batches far too small to be sound, which run in a moment."""

from tests.parties import recombine
from triplemint.common.algebra.field import P
from triplemint.offline.batch import Batch
from triplemint.offline.plan import BatchPlan, JobSpec


def tiny(kind="triple", distillation="packed", *, buckets=2, size=3, tolerated=0, tested=2, **options):
    outputs = buckets * (size // 2 - tolerated if distillation == "packed" else 1)
    spec = JobSpec(count=outputs, kind=kind, distillation=distillation, **{"key_bits": 1024, **options}, insecure=True)
    if kind == "random":
        return Batch(spec, BatchPlan(repeat=1, outputs=outputs))
    shape = {"buckets": buckets, "bucket_size": size, "tolerated": tolerated, "tested": tested}
    return Batch(spec, BatchPlan(repeat=1, outputs=outputs, **shape))


def assert_triples(results, count):
    a, b, c = recombine("triple", results.values())
    assert c == [x * y % P for x, y in zip(a, b, strict=True)]
    assert len(a) == count
    assert len({*a, *b}) == 2 * count
