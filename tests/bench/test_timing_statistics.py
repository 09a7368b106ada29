import math

import numpy as np
import pytest

from benchmarks.timing_statistics import compare, levelled, welch


def timings(seed, count=5000):
    """10 µs with 50 ns of jitter. One call in twenty is interrupted for up to a millisecond."""
    rng = np.random.default_rng(seed)
    return rng.normal(10_000, 50, count) + (rng.random(count) < 0.05) * rng.uniform(0, 1e6, count)


def test_t_weighs_each_class_by_its_own_variance_and_size():
    # Means of 2 and 7, and variances of 1 and 20/3.
    assert welch(np.array([1.0, 2, 3]), np.array([4.0, 6, 8, 10])) == pytest.approx(-5 / math.sqrt(1 / 3 + 20 / 12))


def test_equal_classes_are_not_flagged():
    assert not any(compare(timings(seed, 1000), timings(seed + 100, 1000)).differs for seed in range(20))


@pytest.mark.parametrize("shift", [10, -10])
def test_cropping_finds_a_shift_that_interrupts_hide(shift):
    first, second = timings(1) + shift, timings(2)
    assert abs(welch(first, second)) < 2
    assert compare(first, second).t * np.sign(shift) > 4.5


@pytest.mark.parametrize("shift", [0, 10])
def test_levelling_finds_a_shift_that_a_changing_machine_hides_and_makes_up_none(shift):
    speeds = np.random.default_rng(0).uniform(1, 2, 100).repeat(64)
    times = (timings(1, 6400) + np.tile([shift, 0], 3200)) * speeds
    assert not compare(times[::2], times[1::2]).differs
    times = levelled(times, 64)
    assert compare(times[::2], times[1::2]).differs == bool(shift)


def test_the_resolution_is_a_shift_that_is_flagged_and_a_tenth_of_it_is_not():
    first, second = timings(1), timings(2)
    resolution = compare(first, second).resolution
    assert compare(first + 1.2 * resolution, second).differs
    assert not compare(first + resolution / 10, second).differs


def test_classes_that_do_not_overlap_or_do_not_vary_are_judged_too():
    assert compare(timings(1) + 1e7, timings(2)).differs
    assert compare(np.full(100, 7.0), np.full(100, 8.0)).differs
    assert not compare(np.full(100, 7.0), np.full(100, 7.0)).differs


def test_too_few_timings_are_refused():
    with pytest.raises(ValueError, match="at least 60"):
        compare(timings(1, 59), timings(2))
