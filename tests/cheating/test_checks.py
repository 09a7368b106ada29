"""Every security check in the source has a test, and that test fails when the check is removed."""

import contextlib
import io
import multiprocessing
import os
import random
import subprocess
from concurrent.futures import ProcessPoolExecutor

import pytest

from tests import ROOT
from tests.cheating.catalogue import removable_checks
from tests.cheating.removal import changes, scope, without
from tests.cheating.source import refusals

SAMPLE_SIZE = 16


def test_every_edit_finds_its_check_and_every_refusal_in_the_source_has_a_test():
    listed = {
        node for check in removable_checks() for edit in check.edits for node in changes(edit, scope(check.place))
    }
    missing = [f"{function.name}, line {node.lineno}" for function, node in refusals() if node not in listed]
    assert not missing, "each of these needs a test with a `guards` marker"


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
    check = next(check for check in removable_checks() if check.place == "HashCommitment.reveal")
    failures, output = _in_a_process(check._replace(edits=()))
    assert not failures and " passed" in output, output
    assert _in_a_process(check)[0]


def sample(commit):
    return random.Random(commit).sample(removable_checks(), SAMPLE_SIZE)


def _marked_checks():
    """All checks. Those in this commit's sample run in `make test-slow`, and so in CI."""
    # Outside a git checkout the output is empty, which seeds a sample as well as any.
    commit = subprocess.run(["git", "rev-parse", "HEAD"], cwd=ROOT, capture_output=True, text=True).stdout
    chosen = sample(commit)
    for check in removable_checks():
        yield pytest.param(check, id=str(check), marks=pytest.mark.soak if check in chosen else pytest.mark.exhaustive)


def test_a_commit_always_gets_the_same_sample_and_many_commits_reach_every_check():
    assert sample("one commit") == sample("one commit") != sample("another")
    assert {check for commit in range(500) for check in sample(commit)} == set(removable_checks())


@pytest.mark.timeout(600)
@pytest.mark.parametrize("check", list(_marked_checks()))
def test_the_named_test_fails_without_its_check(check):
    failures, output = _in_a_process(check)
    assert failures, output
    print(failures[0])
