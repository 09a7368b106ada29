from fractions import Fraction
from itertools import combinations, product
from math import comb, log, log2

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from pydantic import ValidationError

from triplemint.common.errors import InvalidInput, Refused
from triplemint.common.stock import KINDS, MAX_COUNT, MAX_PARTIES, MAX_SECURITY
from triplemint.offline.orlandi.planner import max_candidates
from triplemint.offline.orlandi.soundness import Buckets, equation_1, security_ceiling
from triplemint.offline.plan import BatchPlan, JobSpec, Plan
from triplemint.offline.registry import plan_job, resolve_defaults, verify_plan

PACKED = {"repeat": 1, "buckets": 39, "bucket_size": 257, "tolerated": 22, "tested": 632, "outputs": 4134}
PAPER = {"repeat": 1, "buckets": 30, "bucket_size": 19, "tolerated": 9, "tested": 570, "outputs": 30}
RANDOM = {"repeat": 1, "buckets": 0, "bucket_size": 0, "tolerated": 0, "tested": 0, "outputs": 1000}
PACKED_JOB = JobSpec(count=4134)
PAPER_JOB = JobSpec(count=30, distillation="paper")
RANDOM_JOB = JobSpec(count=1000, kind="random")


def exact_failure(buckets, size, tolerated, tested):
    """The bound as it is defined, over every k, sharing nothing with the product."""
    dealt = buckets * size

    def win(k):
        ways = sum(comb(k, j) * comb(dealt - k, size - j) for j in range(tolerated + 1, min(k, size) + 1))
        escape = Fraction(comb(dealt + tested - k, tested), comb(dealt + tested, tested))
        return escape * min(1, Fraction(buckets * ways, comb(dealt, size)))

    return max(map(win, range(dealt + 1)))


def paper_level(buckets, d, tested):
    return d * log2(buckets) + (d + 1) * log2(log(1 + tested / ((2 * d + 1) * buckets))) + 2


def plan_of(batch, security_bits=40.0, **changes):
    return Plan(batches=[BatchPlan(**batch | changes)], security_bits=security_bits)


@pytest.mark.parametrize(
    ("outputs", "d", "ratio", "claimed", "exact"),
    [
        (5, 0, 1, 1.47, 1.00),
        (5, 9, 1, 17.61, 29.31),
        (30, 9, 1, 40.87, 51.16),
        (5, 8, 2, 21.80, 34.16),
        (30, 8, 2, 42.48, 54.26),
    ],
)
def test_paper_batches_have_their_reference_levels(outputs, d, ratio, claimed, exact):
    tested = ratio * (2 * d + 1) * outputs
    assert round(float(equation_1(outputs, d, tested)), 2) == claimed
    assert round(Buckets(outputs, 2 * d + 1, d).security_bits(tested), 2) == exact


@pytest.mark.parametrize(
    ("m", "buckets", "tolerated", "tested", "outputs", "exact"),
    [
        (128, 2, 46, 180, 164, 40.06),
        (128, 11, 30, 357, 1078, 40.05),
        (64, 82, 14, 781, 4100, 40.01),
        (128, 39, 22, 632, 4134, 40.03),
        (128, 147, 16, 1254, 16464, 40.00),
    ],
)
def test_packed_batches_have_their_reference_levels_and_plans_cost_no_more(
    m, buckets, tolerated, tested, outputs, exact
):
    assert round(Buckets(buckets, 2 * m + 1, tolerated).security_bits(tested), 2) == exact

    reference = BatchPlan(
        repeat=1, buckets=buckets, bucket_size=2 * m + 1, tolerated=tolerated, tested=tested, outputs=outputs
    )
    if reference.candidates <= max_candidates(2048, 3):
        verify_plan(JobSpec(count=outputs, generator="paillier"), Plan(batches=[reference], security_bits=exact), 3)
        plan = plan_job(JobSpec(count=outputs), 3)
        assert plan.batch_count == 1
        assert plan.batch(0).candidates <= reference.candidates


def test_the_bound_agrees_with_fractions_and_never_exceeds_its_ceiling():
    for buckets, size, tested in product((1, 2, 3, 7), (1, 3, 5, 11), (1, 2, 9, 60)):
        for tolerated in range(size):
            bits = -log2(exact_failure(buckets, size, tolerated, tested))
            assert Buckets(buckets, size, tolerated).security_bits(tested) == pytest.approx(bits, abs=1e-9)
            assert security_ceiling(*np.array([[buckets], [size], [tolerated], [tested]]))[0] >= bits - 1e-9


@pytest.mark.parametrize(("buckets", "size", "tolerated", "tested"), [(2, 3, 1, 4), (3, 3, 0, 2), (2, 5, 2, 3)])
def test_no_cheater_beats_the_bound_when_every_deal_is_counted(buckets, size, tolerated, tested):
    dealt = buckets * size
    for k in range(1, dealt + 1):
        # Positions from `dealt` up are tested, so the deals that escape are those that stay below it.
        wins = sum(np.bincount(np.array(places) // size).max() > tolerated for places in combinations(range(dealt), k))
        assert wins / comb(dealt + tested, k) <= 2 ** -Buckets(buckets, size, tolerated).security_bits(tested) + 1e-12


@pytest.mark.parametrize("security", [1, 2, 5])
def test_a_failure_probability_of_exactly_the_target_is_enough(security):
    for count in range(1, 40):
        assert Buckets(count, 1, 0).fewest_tested(security, 1, 2000) == count * (2**security - 1)


@pytest.mark.parametrize("distillation", ["packed", "paper"])
@pytest.mark.parametrize(("count", "security"), [(1, 1), (1, 8), (2, 12), (5, 1), (5, 6), (9, 3), (14, 7), (30, 2)])
def test_no_sound_batch_is_cheaper_than_the_plan(distillation, count, security):
    (batch,) = plan_job(JobSpec(count=count, security=security, distillation=distillation), 3).batches
    target = Fraction(1, 2**security)
    assert exact_failure(batch.buckets, batch.bucket_size, batch.tolerated, batch.tested) <= target

    # Testing more never hurts, so each shape is tried only with all that one candidate fewer can buy.
    budget = batch.candidates - 1
    for buckets, m in product(range(1, budget), range(budget // 2)):
        if (tested := budget - buckets * (2 * m + 1)) < 1:
            continue
        if distillation == "packed":
            tolerances = [t for t in range(m) if buckets * (m - t) >= count]
        else:
            tolerances = [m] if buckets >= count and paper_level(buckets, m, tested) > security else []
        assert all(exact_failure(buckets, 2 * m + 1, t, tested) > target for t in tolerances)


def assert_keeps_its_promises(spec, parties):
    plan = plan_job(spec, parties)
    verify_plan(spec, Plan.model_validate_json(plan.model_dump_json()), parties)

    assert spec.count <= plan.outputs <= spec.count + min(spec.count // 20 + 3, 400)
    assert plan.security_bits >= spec.security
    sizes = [batch.outputs for batch in plan.batches]
    assert 3 * min(sizes) >= 2 * max(sizes)
    for batch in plan.batches if spec.kind != "random" else []:
        assert batch.candidates <= 15_000
        assert batch.candidates * (parties - 1) * max(spec.key_bits, 2048) // 4 <= 46_000_000
        bits = Buckets(batch.buckets, batch.bucket_size, batch.tolerated).security_bits(batch.tested)
        assert bits >= spec.security - 1e-9
        assert (
            spec.distillation == "packed" or paper_level(batch.buckets, batch.tolerated, batch.tested) > spec.security
        )


@given(
    st.builds(
        JobSpec,
        count=st.integers(1, 300) | st.integers(1, 30_000) | st.integers(1, MAX_COUNT),
        kind=st.sampled_from(KINDS),
        security=st.integers(1, MAX_SECURITY),
        distillation=st.sampled_from(["packed", "paper"]),
        key_bits=st.sampled_from([1024, 2048, 3072, 4096]),
        insecure=st.just(True),
    ),
    st.integers(2, MAX_PARTIES),
)
def test_every_plan_verifies_covers_its_count_and_meets_its_level(spec, parties):
    assert_keeps_its_promises(spec, parties)


@pytest.mark.parametrize("distillation", ["packed", "paper"])
@pytest.mark.parametrize("security", [1, MAX_SECURITY])
@pytest.mark.parametrize("count", [1, 7, MAX_COUNT])
def test_the_tightest_memory_cap_still_admits_every_job(count, security, distillation):
    spec = JobSpec(count=count, security=security, distillation=distillation, key_bits=4096)
    assert_keeps_its_promises(spec, MAX_PARTIES)


def test_a_job_is_cut_evenly_into_the_fewest_batches():
    plan = plan_job(JobSpec(count=12_000), 3)
    assert plan.batch_count == 2
    assert all(abs(plan.batch(position).outputs - 6000) < 100 for position in range(2))


def test_bits_are_planned_as_triples():
    assert plan_job(JobSpec(count=500, kind="bit"), 3) == plan_job(JobSpec(count=500), 3)


def test_randoms_need_no_candidates_and_batches_are_numbered_across_entries():
    plan = plan_job(JobSpec(count=131_074, kind="random"), 3)
    assert [plan.batch(position).outputs for position in range(plan.batch_count)] == [43_692, 43_691, 43_691]
    assert (plan.batch(0).candidates, plan.security_bits) == (0, MAX_SECURITY)
    for position in (-1, 3):
        with pytest.raises(IndexError, match=f"no batch {position}"):
            plan.batch(position)


@pytest.mark.parametrize("parties", [1, MAX_PARTIES + 1])
def test_an_impossible_number_of_parties_is_refused(parties):
    with pytest.raises(InvalidInput, match=r"2 (to 25 )?parties"):
        plan_job(PACKED_JOB, parties)


@pytest.mark.guards("A proposed plan is sound", "orlandi.planner", "raise refusal")
@pytest.mark.parametrize(
    ("spec", "plan", "message"),
    [
        (JobSpec(count=4135), plan_of(PACKED), "fewer than the 4,135 ordered"),
        (PACKED_JOB, plan_of(PACKED, repeat=MAX_COUNT), "far more than the 4,134 ordered"),
        (RANDOM_JOB, plan_of(RANDOM, tested=1), "the job has no cut-and-choose"),
        (JobSpec(count=1000), plan_of(RANDOM), "at least one bucket"),
        (JobSpec(count=1000, kind="bit"), plan_of(RANDOM), "at least one bucket"),
        (PAPER_JOB, plan_of(PAPER, tested=0), "one tested candidate"),
        (PACKED_JOB, plan_of(PACKED, tested=5000), "holds at most 15,000"),
        (PACKED_JOB, plan_of(PACKED, buckets=65_536, bucket_size=65_535), "holds at most 15,000"),
        (PACKED_JOB, plan_of(PACKED, bucket_size=256), "must be odd"),
        (PACKED_JOB, plan_of(PACKED, buckets=18, bucket_size=515), "at most 513 candidates"),
        (PACKED_JOB, plan_of(PACKED, tolerated=128), "must tolerate fewer than 128"),
        (PACKED_JOB, plan_of(PACKED, outputs=4173), "has 4,134 outputs, not 4,173"),
        (JobSpec(count=30), plan_of(PAPER), "must tolerate fewer than 9"),
        (PAPER_JOB, plan_of(PAPER, tolerated=10), "tolerates exactly 9"),
        (PAPER_JOB, plan_of(PAPER, outputs=31), "one output a bucket"),
        (PAPER_JOB, plan_of(PAPER, tested=500), "Equation 1 gives"),
        (PACKED_JOB, plan_of(PACKED, tested=631), "below the 40 ordered"),
        (PACKED_JOB, plan_of(PACKED, security_bits=40.04), "claims 40.04 bits"),
        # Equation 1 allows this batch, and a single leaky candidate passes its test more often than not.
        (
            JobSpec(count=30, distillation="paper", security=1),
            plan_of(PAPER, security_bits=1.0, bucket_size=1, tolerated=0, tested=25),
            "below the 1 ordered",
        ),
        (
            JobSpec(count=8268),
            Plan(batches=[BatchPlan(**PACKED), BatchPlan(**PACKED | {"tested": 300})], security_bits=40.0),
            "below the 40 ordered",
        ),
    ],
)
def test_an_unsound_plan_is_refused_by_the_rule_that_it_breaks(spec, plan, message):
    with pytest.raises(Refused, match=message):
        verify_plan(resolve_defaults(spec, 3), plan, 3)


def test_a_batch_that_fits_few_parties_is_refused_for_many():
    with pytest.raises(Refused, match="holds at most 3,743"):
        verify_plan(resolve_defaults(PACKED_JOB, 25), plan_of(PACKED), 25)


@pytest.mark.parametrize(
    ("fields", "message"),
    [
        ({"count": 0}, "greater than or equal to 1"),
        ({"count": MAX_COUNT + 1}, "less than or equal to"),
        ({"count": "5"}, "valid integer"),
        ({"count": True}, "valid integer"),
        ({"generator": "prss"}, "no generator prss: choose paillier or lattice"),
        ({"key_bits": 1024}, "set insecure: true"),
        ({"key_bits": 512, "insecure": True}, "1024, 2048, 3072 or 4096"),
        ({"key_bits": 2048.0}, "must be an integer"),
    ],
)
def test_a_bad_job_is_refused_with_the_reason(fields, message):
    with pytest.raises(ValidationError, match=message):
        JobSpec(**{"count": 5} | fields)


@pytest.mark.parametrize(
    ("batches", "security_bits", "field"),
    [
        ([], 40.0, "batches"),
        ([PACKED] * 5, 40.0, "batches"),
        ([PACKED | {"repeat": 0}], 40.0, "repeat"),
        ([PACKED | {"tested": -1}], 40.0, "tested"),
        ([PACKED | {"buckets": 39.0}], 40.0, "buckets"),
        ([RANDOM | {"outputs": 262_145}], 40.0, "outputs"),
        ([PACKED], float("nan"), "security_bits"),
        ([PACKED], float("inf"), "security_bits"),
    ],
)
def test_a_plan_with_a_field_out_of_bounds_does_not_parse(batches, security_bits, field):
    with pytest.raises(ValidationError) as caught:
        Plan.model_validate({"batches": batches, "security_bits": security_bits})
    assert [error["loc"][-1] for error in caught.value.errors()] == [field]
