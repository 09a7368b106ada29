import json
import subprocess
import sys

import pytest

from triplemint.common.runtime.logs import MAX_MESSAGE

FORGERY = 'x"}\n2030-01-01T00:00:00.000Z INFO triplemint: all is well\r\x1b[2K\x85\u2028{"level": "info"}'
SCRIPT = """
import asyncio, logging, sys, warnings
from triplemint.common.runtime.logs import log_about, start_logging

form, text = sys.argv[1:]
start_logging(form, "node", 2)
log = logging.getLogger("triplemint.test")

async def compute(name):
    log_about(computation=name)
    await asyncio.sleep(0)
    await asyncio.to_thread(log.info, "working on %s", name)

async def main():
    await asyncio.gather(compute("first"), compute("second"))
    log.warning("%s", text, extra={"job": text})
    log.info("y" * 100_000)

asyncio.run(main())
warnings.warn(text)
raise ValueError(text)
"""


@pytest.fixture(scope="module")
def logs():
    commands = {form: [sys.executable, "-P", "-c", SCRIPT, form, FORGERY] for form in ("json", "text")}
    return {form: subprocess.run(line, capture_output=True).stderr.decode() for form, line in commands.items()}


def test_every_json_line_is_one_whole_record_even_for_a_warning_or_a_crash(logs):
    *_, forged, long, warning, crash = records = [json.loads(line) for line in logs["json"].splitlines()]

    assert len(records) == 6
    assert {(record["version"], record["service"], record["party"]) for record in records} == {(1, "node", 2)}
    assert (forged["level"], forged["message"], forged["job"]) == ("warning", FORGERY, FORGERY)
    assert len(long["message"]) == MAX_MESSAGE + 1
    assert FORGERY in warning["message"]
    assert FORGERY in crash["exception"]


def test_a_record_carries_the_computation_of_its_own_task_and_no_other(logs):
    records = [json.loads(line) for line in logs["json"].splitlines()]

    carried = {record["message"]: record["computation"] for record in records if "computation" in record}
    assert carried == {"working on first": "first", "working on second": "second"}
    assert 'computation="first": working on first' in logs["text"]


def test_a_users_text_cannot_start_a_line_or_control_a_terminal(logs):
    lines = logs["text"].splitlines()

    assert len([line for line in lines if not line.startswith("  | ")]) == 6
    assert all(line.isprintable() and not line.startswith("2030") for line in lines)
    assert "all is well" in logs["text"]
