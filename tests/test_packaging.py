import subprocess
import sys
import tomllib
import zipfile
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
SETUP = tomllib.loads((ROOT / "pyproject.toml").read_text())["tool"]["setuptools"]


def installed_names():
    """Every source file, by the path that it has once installed."""
    return {
        Path(*package.split("."), path.relative_to(ROOT / folder)).as_posix()
        for package, folder in SETUP["package-dir"].items()
        for path in (ROOT / folder).rglob("*")
        if path.is_file() and path.suffix not in (".pyc", ".so")
    }


def run(*command, cwd):
    result = subprocess.run(list(map(str, command)), cwd=cwd, capture_output=True, text=True)
    assert result.returncode == 0, result.stdout + result.stderr
    return result.stdout


def assert_installs_and_runs_the_demo(requirement, path):
    run(sys.executable, "-m", "venv", "empty", cwd=path)
    run("empty/bin/pip", "install", "--quiet", requirement, cwd=path)
    assert "In the clear it is" in run("empty/bin/triplemint", "demo", cwd=path)


def test_every_package_is_listed_for_the_build():
    packages = {name.removesuffix("/__init__.py") for name in installed_names() if name.endswith("/__init__.py")}
    assert {package.replace("/", ".") for package in packages} == set(SETUP["packages"])


@pytest.mark.packaging
@pytest.mark.timeout(1800)
def test_a_wheel_holds_every_file_under_one_name_and_runs_the_demo_elsewhere(tmp_path):
    run(sys.executable, "-m", "pip", "wheel", "--quiet", "--no-deps", "--no-build-isolation", ROOT, cwd=tmp_path)
    (wheel,) = tmp_path.glob("*.whl")
    with zipfile.ZipFile(wheel) as archive:
        names = {name for name in archive.namelist() if ".dist-info/" not in name}

    assert names == installed_names() | {"triplemint/common/_algebra.abi3.so", "triplemint/offline/_modexp.abi3.so"}
    assert_installs_and_runs_the_demo(wheel, tmp_path)


@pytest.mark.packaging
@pytest.mark.timeout(1800)
def test_the_last_commit_installs_from_a_git_url_and_runs_the_demo(tmp_path):
    assert_installs_and_runs_the_demo(f"git+{ROOT.as_uri()}", tmp_path)
