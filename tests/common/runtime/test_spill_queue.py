"""A queue that overflows to disk, held to a `deque`."""

import os
import random
from collections import deque

import pytest

from triplemint.common.runtime import spill_queue
from triplemint.common.runtime.spill_queue import SpillQueue


@pytest.fixture(autouse=True)
def little_memory(monkeypatch):
    monkeypatch.setattr(spill_queue, "IN_MEMORY_BYTES", 1000)


@pytest.mark.parametrize("failing", [0, 0.3])
def test_it_returns_what_a_deque_would_even_if_writes_fail_or_are_cut_short(tmp_path, monkeypatch, failing):
    rng, queue, expected, pwrite = random.Random(1), SpillQueue(tmp_path), deque(), os.pwrite

    def unreliable(file, data, place):
        if rng.random() < failing:
            raise OSError("full")
        return pwrite(file, data[:300], place)

    monkeypatch.setattr(os, "pwrite", unreliable)
    for step in rng.choices(["append", "popleft", "extendleft", "clear"], [50, 50, 2, 1], k=3000):
        data = rng.randbytes(rng.randrange(600))
        arguments = {"append": [data], "extendleft": [[data, b"x"]]}.get(step, [])
        if expected or step != "popleft":
            assert getattr(queue, step)(*arguments) == getattr(expected, step)(*arguments)
        assert len(queue) == len(expected)
    assert bool(queue.disk_error) == bool(failing)


def test_the_file_has_no_name_shows_nothing_and_is_closed_once_it_is_read(tmp_path):
    queue, share = SpillQueue(tmp_path), b"a share " * 500
    queue.append(share)
    queue.append(share)
    file = queue._file._file
    written = os.pread(file.fileno(), 10_000, 0)
    assert len(written) > 2 * len(share) and b"a share" not in written and written.count(written[:32]) == 1
    assert not list(tmp_path.iterdir())
    assert [queue.popleft(), queue.popleft()] == [share] * 2 and file.closed
