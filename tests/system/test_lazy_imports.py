"""Each process imports only what it needs."""

import json
import subprocess
import sys

import pytest
import typer

from triplemint.cli.app import COMMANDS, app

MODULE_OF = {name: f"triplemint.cli.{module}" for rows in COMMANDS.values() for name, module, _ in rows}
# Forgetting the command modules between runs saves starting a process for each.
SCRIPT = """
import contextlib, json, sys
import triplemint.cli.main

command_modules, imported = json.loads(sys.argv[1]), {}
for argument in sys.argv[2:]:
    sys.argv = ["triplemint", *argument.split()]
    with contextlib.suppress(SystemExit), contextlib.redirect_stdout(sys.stderr):
        triplemint.cli.main.main()
    imported[argument] = list(sys.modules)
    for name in command_modules:
        if sys.modules.pop(name, None):
            delattr(triplemint.cli, name.rpartition(".")[2])
print(json.dumps(imported))
"""


def run(*arguments):
    """Return the modules that are loaded after each command line, and all that the commands printed."""
    command = [sys.executable, "-c", SCRIPT, json.dumps(list(MODULE_OF.values())), *arguments]
    result = subprocess.run(command, capture_output=True, text=True)
    assert result.returncode == 0, result.stderr
    return {argument: set(names) for argument, names in json.loads(result.stdout).items()}, result.stderr


@pytest.mark.parametrize(
    ("argument", "expected"),
    [
        ("--version", ["triplemint "]),
        ("--help", [*COMMANDS, *MODULE_OF]),
        ("infentory", ["No such command"] + ["'inventory'"] * hasattr(app, "suggest_commands")),
    ],
)
def test_the_root_command_imports_no_other_command_and_no_large_library(argument, expected):
    imported, printed = run(argument)

    assert all(text in printed for text in expected), printed
    own = {name.removeprefix("triplemint.") for name in imported[argument] if name.startswith("triplemint.")}
    assert own == {"cli", "cli.app", "cli.main", "common", "common.runtime", "common.runtime.core_dumps"}
    assert not imported[argument] & {"celery", "cryptography", "fastapi", "httpx", "numpy"}
    # Typer loads pydantic as soon as it parses a command line.
    assert "pydantic" not in imported[argument] or not argument.startswith("--")


def test_a_command_imports_no_other_commands_module():
    imported, _ = run(*(f"{name} --help" for name in MODULE_OF))

    for name, module in MODULE_OF.items():
        assert imported[f"{name} --help"] & set(MODULE_OF.values()) == {module}, name


def test_walking_the_root_group_gives_every_command_with_help_for_all_its_parameters():
    def walk(group):
        for name in group.list_commands(None):
            yield (command := group.get_command(None, name))
            if hasattr(command, "list_commands"):
                yield from walk(command)

    commands = list(walk(typer.main.get_command(app)))

    assert {command.name for command in commands} > MODULE_OF.keys()
    for command in commands:
        assert command.help and all(parameter.help for parameter in command.params), command.name


@pytest.mark.parametrize(
    ("needed", "unwanted"),
    [
        ("triplemint.online.app", ("celery", "triplemint.offline", "triplemint.api")),
        ("triplemint.api.rest.routes, triplemint.workers.pool", ("triplemint.online", "triplemint.client")),
    ],
    ids=["engine", "node-and-worker"],
)
def test_a_service_loads_only_its_own_layers(needed, unwanted):
    script = f"import sys, triplemint.cli.main, triplemint.cli.services, {needed}; print(*sys.modules)"
    modules = subprocess.check_output([sys.executable, "-c", script], text=True).split()

    assert not [name for name in modules if name.startswith(unwanted)]
