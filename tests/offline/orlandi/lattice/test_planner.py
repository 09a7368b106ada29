"""Which `orlandi` jobs get the lattice generator, and which plans for it a party accepts."""

import pytest
from pydantic import ValidationError

from triplemint.common.errors import InvalidInput, Refused
from triplemint.offline.plan import BatchPlan, JobSpec, Plan
from triplemint.offline.registry import plan_job, resolve_defaults, verify_plan

BLOCK = 16_382


@pytest.mark.parametrize(
    ("options", "allowed", "generator"),
    [
        ({}, False, "paillier"),
        ({}, True, "lattice"),
        ({"security": 110, "insecure": False, "key_bits": None}, True, "lattice"),
        ({"security": 111}, True, "paillier"),
        ({"generator": "paillier"}, True, "paillier"),
        ({"distillation": "packed"}, True, "paillier"),
        ({"paillier": "subgroup"}, True, "paillier"),
        ({"key_bits": 2048}, True, "paillier"),
        ({"insecure": True}, True, "paillier"),
    ],
)
def test_lattice_is_the_default_only_if_allowed_and_the_job_needs_nothing_of_paillier(options, allowed, generator):
    sent = JobSpec.model_validate_json(JobSpec(count=1, **options).model_dump_json())
    spec = resolve_defaults(sent, 3, lattice_allowed=allowed)
    assert spec.generator == generator
    assert JobSpec.model_validate_json(spec.model_dump_json()) == spec
    assert spec.model_dump()["key_bits"] == (2048 if generator == "paillier" else None)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"key_bits": 2048}, "lattice has no key_bits"),
        ({"insecure": True}, "lattice has no insecure"),
        ({"protocol": "dgkn"}, "dgkn has no generator lattice"),
        ({"protocol": "paillier"}, "paillier has no generator"),
    ],
)
def test_options_that_do_not_go_with_lattice_are_refused(options, message):
    with pytest.raises(ValidationError, match=message):
        JobSpec(count=1, generator="lattice", **options)


def test_a_level_above_110_bits_is_refused():
    with pytest.raises(InvalidInput, match="110 bits"):
        plan_job(JobSpec(count=1, generator="lattice", security=111), 3)


@pytest.mark.parametrize(("parties", "blocks"), [(2, 4), (5, 4), (6, 3), (7, 2), (9, 2), (10, 1), (25, 1)])
def test_a_batch_has_fewer_blocks_among_more_parties(parties, blocks):
    spec = JobSpec(count=12 * BLOCK, generator="lattice")
    plan = plan_job(spec, parties)
    assert plan == Plan(batches=[BatchPlan(repeat=12 // blocks, outputs=blocks * BLOCK)], security_bits=110)
    verify_plan(spec, plan, parties)


@pytest.mark.guards(
    "A proposed plan has neither oversized nor needlessly many batches", "EvenPlanner.verify", "raise refusal"
)
@pytest.mark.parametrize(
    ("repeat", "outputs", "bits", "message"),
    [
        (8 * BLOCK, 1, 110, "where 2 would do"),
        (1, 8 * BLOCK, 110, "at most 65,528"),
        (2, 4 * BLOCK, 111, "claims 111"),
        (1, 4 * BLOCK, 110, "yields 65,528"),
    ],
)
def test_a_wasteful_or_unsound_plan_is_refused(repeat, outputs, bits, message):
    plan = Plan(batches=[BatchPlan(repeat=repeat, outputs=outputs)], security_bits=bits)
    with pytest.raises(Refused, match=message):
        verify_plan(JobSpec(count=8 * BLOCK, generator="lattice"), plan, 3)
