"""Jobs and plans of every protocol."""

import pytest
from pydantic import ValidationError

from triplemint.common.errors import InvalidInput, Refused
from triplemint.common.stock import KINDS, MAX_COUNT
from triplemint.offline.plan import BatchPlan, JobSpec, Plan
from triplemint.offline.registry import plan_job, resolve_defaults, verify_plan


def plan_of(outputs, security_bits=40.0, **shape):
    untested = {"repeat": 1, "buckets": 0, "bucket_size": 0, "tolerated": 0, "tested": 0}
    return Plan(batches=[BatchPlan(**untested | shape, outputs=outputs)], security_bits=security_bits)


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize(
    ("options", "clusters"),
    [
        ({"protocol": "dgkn"}, (4, 7, 25)),
        ({"protocol": "dgkn", "generator": "prss"}, (4, 10, 16)),
        ({"protocol": "paillier"}, (2, 25)),
    ],
)
def test_a_plan_makes_exactly_what_was_ordered_and_peers_accept_it(options, clusters, kind):
    for n in clusters:
        for count in (1, 262_144, 262_145, MAX_COUNT):
            spec = JobSpec(count=count, kind=kind, **options)
            plan = plan_job(spec, n)
            assert plan.outputs == count
            verify_plan(resolve_defaults(spec, n), plan, n)


@pytest.mark.parametrize(("n", "generator"), [(4, "prss"), (7, "prss"), (8, "hyper"), (25, "hyper")])
def test_the_default_generator_is_the_faster_one(n, generator):
    assert resolve_defaults(JobSpec(count=1, protocol="dgkn"), n).generator == generator


@pytest.mark.parametrize(
    ("options", "n", "message"),
    [({}, 3, "at least 4 parties.*use orlandi"), ({"generator": "prss"}, 17, "at most 16.*use the generator hyper")],
)
def test_a_job_unfit_for_the_cluster_is_refused_with_what_to_use_instead(options, n, message):
    with pytest.raises(InvalidInput, match=message):
        plan_job(JobSpec(count=1, protocol="dgkn", **options), n)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"protocol": "bgw"}, "bgw needs no stock: run the program"),
        ({"protocol": "dgkn", "key_bits": 2048}, "dgkn has no key_bits to choose: leave the field out"),
        ({"protocol": "dgkn", "paillier": "main"}, "dgkn has no paillier to choose"),
        ({"protocol": "dgkn", "distillation": "packed"}, "dgkn has no distillation to choose"),
        ({"protocol": "dgkn", "insecure": True}, "leave insecure out"),
        ({"protocol": "dgkn", "generator": "dealer"}, "'hyper' or 'prss'"),
        ({"protocol": "paillier", "generator": "hyper"}, "paillier has no generator to choose"),
        ({"protocol": "paillier", "distillation": "paper"}, "paillier has no distillation to choose"),
        ({"protocol": "paillier", "key_bits": 1024}, "set insecure: true"),
        ({"protocol": ["dgkn"]}, "'orlandi', 'dgkn'"),
    ],
)
def test_an_option_that_the_protocol_lacks_is_refused_with_the_remedy(options, message):
    with pytest.raises(ValidationError, match=message):
        JobSpec(count=1, **options)


@pytest.mark.parametrize(
    ("protocol", "nulls"),
    [
        ("orlandi", set()),
        ("dgkn", {"distillation", "key_bits", "paillier"}),
        ("paillier", {"distillation", "generator"}),
    ],
)
def test_a_jobs_json_shows_only_its_protocols_options_and_reads_back(protocol, nulls):
    spec = resolve_defaults(JobSpec(count=1, protocol=protocol), 4)
    assert {name for name, value in spec.model_dump().items() if value is None} == nulls
    assert JobSpec.model_validate_json(spec.model_dump_json()) == spec


@pytest.mark.parametrize(
    ("options", "plan", "n", "message"),
    [
        ({"protocol": "dgkn", "generator": "hyper"}, plan_of(70_000), 3, "at least 4 parties"),
        ({"protocol": "dgkn", "generator": "prss"}, plan_of(70_000), 17, "at most 16 parties"),
        ({"protocol": "dgkn", "generator": "prss"}, plan_of(70_000), 16, "a worker makes at most 5,586"),
        ({"protocol": "dgkn"}, plan_of(70_000), 4, "names no generator"),
        ({"protocol": "dgkn", "generator": "hyper"}, plan_of(69_999), 4, "not the 70,000 ordered"),
        ({"protocol": "dgkn", "generator": "hyper"}, plan_of(70_000, repeat=2), 4, "not the 70,000 ordered"),
        ({"protocol": "dgkn", "generator": "hyper"}, plan_of(70_000, tested=1), 4, "no cut-and-choose"),
        ({"protocol": "paillier"}, plan_of(70_000), 2, "a worker makes at most 32,768"),
        ({"protocol": "paillier"}, plan_of(7_000, 41.0, repeat=10), 2, "claims 41.0 bits"),
        ({"kind": "random"}, plan_of(70_000), 2, "names no generator"),
        ({"kind": "random", "generator": "paillier"}, plan_of(70_000), 2, "a worker makes at most 65,536"),
    ],
)
def test_a_peers_unsound_job_or_plan_is_refused_with_the_reason(options, plan, n, message):
    with pytest.raises(Refused, match=message):
        verify_plan(JobSpec(count=70_000, **options), plan, n)
