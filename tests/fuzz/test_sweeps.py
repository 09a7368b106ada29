"""A sweep fails for a broken reader, at every effort."""

import pytest

from tests.fuzz.sweeps import EFFORTS, Sweep
from triplemint.common.errors import InvalidInput


@pytest.fixture(params=EFFORTS.values())
def sweep_digits(request):
    return lambda read: Sweep("digits", request.param)(50, lambda rng: rng.randrange(10), read)


def refuse_odd(digit):
    if digit % 2:
        raise InvalidInput("the digit is odd.")


def test_a_reader_that_accepts_some_inputs_and_refuses_others_passes(sweep_digits):
    sweep_digits(refuse_odd)


def test_a_reader_that_accepts_everything_fails(sweep_digits):
    with pytest.raises(AssertionError, match="accepted every input"):
        sweep_digits(lambda digit: None)


def test_a_reader_that_refuses_everything_fails(sweep_digits):
    with pytest.raises(AssertionError, match="refused every input"):
        sweep_digits(lambda digit: refuse_odd(1))


def test_a_reader_that_crashes_on_one_input_fails(sweep_digits):
    with pytest.raises(AssertionError, match="ZeroDivisionError"):
        sweep_digits(lambda digit: refuse_odd(10 // digit))
