"""Docker and Compose, as an operator runs them. Everything that a test creates has a unique name, and is removed."""

import contextlib
import functools
import json
import os
import secrets
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor

PREFIX = "triplemint-test"
IMAGES = {"IMAGE": PREFIX} | {f"{base.upper()}_IMAGE": f"{PREFIX}-{base}" for base in ("python", "rust", "redis")}


def shell(*command, check=True, text=True, input=None, **options):
    feed = {"stdin": subprocess.DEVNULL} if input is None else {"input": input}
    done = subprocess.run(list(map(str, command)), capture_output=True, text=text, **feed, **options)
    assert done.returncode == 0 or not check, f"{command}\n{done.stdout}\n{done.stderr}"
    return done


def docker(*arguments, **options):
    return shell("docker", *arguments, **options).stdout.strip()


def unique():
    return f"{PREFIX}-{secrets.token_hex(4)}"


def at_once(action, items):
    with ThreadPoolExecutor() as pool:
        return list(pool.map(action, items))


def wait_for(condition, pause=1.0):
    deadline = time.monotonic() + 600
    while not (result := condition()):
        assert time.monotonic() < deadline, "the condition never held"
        time.sleep(pause)
    return result


@contextlib.contextmanager
def network():
    """One that leads nowhere else."""
    docker("network", "create", "--internal", name := unique())
    try:
        yield name
    finally:
        docker("network", "rm", name)


@functools.cache
def _compose():
    if chosen := os.environ.get("COMPOSE"):
        return chosen.split()
    return (
        ["docker-compose"] if shell("docker", "compose", "version", check=False).returncode else ["docker", "compose"]
    )


class Project:
    def __init__(self, *files, **variables):
        self.name = unique()
        self._command = [*_compose(), "--project-name", self.name, *(f"--file={file}" for file in files)]
        self._variables = os.environ | IMAGES | {"COMPOSE_HTTP_TIMEOUT": "600"} | variables

    def __enter__(self):
        return self

    def __exit__(self, kind, *_):
        if kind:
            print(self.compose("logs", "--no-color", "--tail=40", check=False).stdout)
        self.compose("down", "--volumes", "--remove-orphans")

    def compose(self, *arguments, **options):
        return shell(*self._command, *arguments, env=self._variables, **options)

    def containers(self, service=None):
        labels = [f"project={self.name}", *([f"service={service}"] if service else [])]
        found = docker("ps", "--all", "--quiet", *(f"--filter=label=com.docker.compose.{label}" for label in labels))
        return json.loads(docker("inspect", *found.split())) if found else []

    def id(self, service):
        return self.containers(service)[0]["Id"]

    def wait_until_healthy(self):
        def is_well(container):
            state = container["State"]
            if container["Config"]["Labels"]["com.docker.compose.service"].startswith("setup"):
                return state["Status"] == "exited" and state["ExitCode"] == 0
            assert container["RestartCount"] == 0, container["Name"]
            return state["Health"]["Status"] == "healthy"

        wait_for(lambda: all(map(is_well, self.containers())), 2)
