import asyncio
import logging
from functools import partial

import pytest

from tests.offline.orlandi.batches import tiny
from tests.parties import run_honestly
from triplemint.common.runtime.logs import JsonLines, TextLines
from triplemint.offline import profiling
from triplemint.offline.profiling import begin, logging_phases, seconds_by_phase
from triplemint.offline.registry import make_batch


@pytest.fixture(autouse=True)
def listening(caplog):
    caplog.set_level(logging.INFO, profiling.log.name)


@pytest.mark.parametrize("formatter", [TextLines(), JsonLines("worker", 1)], ids=["text", "json"])
def test_a_log_gives_back_the_sum_of_every_turn_of_each_phase(caplog, monkeypatch, formatter):
    monkeypatch.setattr(profiling.time, "process_time", partial(next, iter([0, 1, 3, 7, 15] * 2)))
    for _ in range(2):
        with logging_phases():
            for phase in ("commit", "cut-and-choose", "commit"):
                begin(phase)
    lines = ["key=1.000 in some other line", *map(formatter.format, caplog.records)]
    assert seconds_by_phase(lines) == {"other": 2, "commit": 20, "cut-and-choose": 8}


async def test_each_party_logs_the_phases_of_its_batch_in_order(caplog):
    await run_honestly(2, partial(make_batch, batch=tiny()))
    expected = "other key encrypt receive commit multiply decrypt cut-and-choose test distil finish"
    assert [" ".join(seconds_by_phase([line])) for line in caplog.messages] == [expected] * 2


async def test_a_batch_that_is_stopped_or_has_no_phases_logs_nothing(caplog):
    def stopped():
        with logging_phases():
            begin("key")
            raise asyncio.CancelledError

    with pytest.raises(asyncio.CancelledError):
        stopped()
    with logging_phases():
        pass
    assert not caplog.messages
