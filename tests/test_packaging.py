"""Every distribution holds each source file once, under its import name, although the checkout uses symbolic links."""

import os
import subprocess
import sys
import tarfile
import tomllib
from pathlib import Path

import pytest
from setuptools import find_packages

from tests import ROOT

EXTENSIONS = {"triplemint/common/_algebra.abi3.so", "triplemint/offline/_modexp.abi3.so"}
LINKED_FOLDERS = [path.name for path in (ROOT / "triplemint").iterdir() if path.is_symlink()]


def package_files(root):
    """Return the files of the package in `root`, following links and leaving out bytecode."""
    return {
        Path(folder, name).relative_to(root).as_posix()
        for folder, _, names in os.walk(root / "triplemint", followlinks=True)
        for name in names
        if not name.endswith(".pyc")
    }


def source_files():
    return {name for name in package_files(ROOT) if not name.endswith(".so")}


def run(*command, cwd):
    result = subprocess.run(list(map(str, command)), cwd=cwd, capture_output=True, text=True)
    assert result.returncode == 0, result.stdout + result.stderr
    return result.stdout


def assert_installs_and_runs_the_demo(requirement, path):
    """Return the files that were installed."""
    run(sys.executable, "-m", "venv", "empty", cwd=path)
    run("empty/bin/pip", "install", "--quiet", requirement, cwd=path)
    assert "In the clear it is" in run("empty/bin/triplemint", "demo", cwd=path)
    (site,) = path.glob("empty/lib/*/site-packages")
    assert not any((site / folder).exists() for folder in LINKED_FOLDERS)
    return package_files(site)


def test_the_build_finds_every_folder_of_source():
    search = tomllib.loads((ROOT / "pyproject.toml").read_text())["tool"]["setuptools"]["packages"]["find"]
    folders = {".".join(Path(name).parent.parts) for name in package_files(ROOT) if name.endswith(".py")}

    assert set(find_packages(ROOT, include=search["include"])) == folders


def test_the_docker_context_has_the_target_of_every_link():
    assert {f"!{folder}" for folder in LINKED_FOLDERS} <= set((ROOT / ".dockerignore").read_text().splitlines())


@pytest.mark.packaging
@pytest.mark.timeout(1800)
def test_the_sdist_and_a_wheel_from_it_hold_every_file_once_and_run_the_demo_elsewhere(tmp_path):
    build = "import sys, setuptools.build_meta as backend; backend.build_sdist(sys.argv[1])"
    run(sys.executable, "-c", build, tmp_path, cwd=ROOT)
    (sdist,) = tmp_path.glob("*.tar.gz")
    with tarfile.open(sdist) as archive:
        assert all(member.isfile() or member.isdir() for member in archive)
        names = [member.name.partition("/")[2] for member in archive if member.isfile()]
    source = [name for name in names if name.partition("/")[0] in ("triplemint", *LINKED_FOLDERS)]
    assert sorted(source) == sorted(source_files())

    run(sys.executable, "-m", "pip", "wheel", "--quiet", "--no-deps", "--no-build-isolation", sdist, cwd=tmp_path)
    (wheel,) = tmp_path.glob("*.whl")
    assert assert_installs_and_runs_the_demo(wheel, tmp_path) == source_files() | EXTENSIONS


@pytest.mark.packaging
@pytest.mark.timeout(1800)
def test_the_last_commit_installs_from_a_git_url_and_runs_the_demo(tmp_path):
    assert assert_installs_and_runs_the_demo(f"git+{ROOT.as_uri()}", tmp_path) > EXTENSIONS
