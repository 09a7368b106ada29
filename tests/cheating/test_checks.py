"""docs/checks.md is in step with the source and the tests, and each test there fails without its check."""

import contextlib
import io
import multiprocessing
import os
import re
from concurrent.futures import ProcessPoolExecutor

import pytest

from tests.cheating.removal import changes, checks, scope, without
from tests.cheating.source import ROOT, refusals


def test_every_edit_finds_its_check_and_every_refusal_in_the_source_has_a_row():
    listed = {node for check in checks() for edit in check.edits for node in changes(edit, scope(check.place))}
    missing = [f"{function.name}, line {node.lineno}" for function, node in refusals() if node not in listed]
    assert not missing, "docs/checks.md needs a row for each of these"


def test_every_named_test_exists():
    def exists(file, name):
        return re.search(rf"^(async )?def {name}\(", (ROOT / file).read_text(), re.MULTILINE)

    assert not [check.test for check in checks() if not exists(*check.test.split("::"))]


class _Failures(list):
    def pytest_runtest_logreport(self, report):
        if report.failed and report.when == "call" and "Failed: Timeout" not in report.longreprtext:
            self.append(report.longreprtext)


def _failures_without(check):
    failures, output = _Failures(), io.StringIO()
    os.environ["PYTEST_DISABLE_PLUGIN_AUTOLOAD"] = "1"
    options = ["-x", "-m", "", "--tb=line", "-pno:cacheprovider", "-ppytest_asyncio.plugin", "-ppytest_timeout"]
    with without(check.place, *check.edits), contextlib.redirect_stdout(output):
        pytest.main([str(ROOT / check.test), *options], [failures])
    return list(failures), output.getvalue()


def _in_a_process(check):
    context = multiprocessing.get_context("forkserver")
    context.set_forkserver_preload([__name__, "pytest_asyncio", "tests.conftest", "tests.cheating.scenarios"])
    with ProcessPoolExecutor(1, context) as process:
        return process.submit(_failures_without, check).result()


@pytest.mark.soak
def test_a_test_that_is_run_in_this_way_passes_with_its_check_and_fails_without():
    check = next(check for check in checks() if check.place == "Pledge.reveal")
    failures, output = _in_a_process(check._replace(edits=()))
    assert not failures and " passed" in output, output
    assert _in_a_process(check)[0]


@pytest.mark.exhaustive
@pytest.mark.timeout(600)
@pytest.mark.parametrize("check", checks(), ids=str)
def test_the_named_test_fails_without_its_check(check):
    failures, output = _in_a_process(check)
    assert failures, output
    print(failures[0])
