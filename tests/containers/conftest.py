import os

import pytest

from tests import ROOT
from tests.containers.docker import IMAGES, PREFIX, Project, docker, shell


@pytest.fixture(scope="session", autouse=True)
def image():
    """compose.yaml's own build, on stand-in bases. With KEEP_IMAGES set, the next run finds them and their cache."""
    try:
        if not docker("images", "--quiet", IMAGES["RUST_IMAGE"]):
            shell("nice", ROOT / "docker/stand-ins.sh", PREFIX)
        proxies = [name for name in os.environ if name.lower() in ("http_proxy", "https_proxy", "no_proxy")]
        arguments = [f"--build-arg={name}={os.environ[name]}" for name in proxies]
        Project(ROOT / "compose.yaml", BUILD_NETWORK="host").compose("build", "--force-rm", *arguments)
        yield IMAGES["IMAGE"]
    finally:
        if not os.environ.get("KEEP_IMAGES"):
            docker("image", "prune", "--all", "--force", "--filter", f"label=triplemint.stand-in={PREFIX}")
