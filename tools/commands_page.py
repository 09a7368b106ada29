"""The command reference, from the command line's own help."""

from collections.abc import Iterator
from typing import Any

import typer

from tools.markdown import code, escape, table
from triplemint.cli.app import app

INTRODUCTION = """\
This page holds the text of `triplemint COMMAND --help` for every command. See also
[how a command finds its party, and what the exit codes mean](api.md#command-line)."""


def blocks() -> Iterator[str]:
    yield from ("# Commands", INTRODUCTION)
    root = typer.main.get_command(app)
    context = root.context_class(root, info_name="triplemint")
    yield from _parameters(context)
    panels: dict[str, list[Any]] = {}
    for child in _subcommands(context):
        panels.setdefault(child.command.rich_help_panel, []).append(child)
    for panel, children in panels.items():
        yield f"## {panel}"
        for child in children:
            yield from _describe(child)


# Contexts are typed as `Any` because typer keeps its copy of click private.
def _subcommands(context: Any) -> Iterator[Any]:
    group = context.command
    for name in group.list_commands(context) if hasattr(group, "list_commands") else ():
        command = group.get_command(context, name)
        if not command.hidden:
            yield command.context_class(command, parent=context, info_name=name)


def _describe(context: Any) -> Iterator[str]:
    command, children = context.command, list(_subcommands(context))
    name = context.command_path.removeprefix("triplemint ")
    yield f"### `{name}`"
    yield from (escape(paragraph) for paragraph in (command.help or "").split("\n\n") if paragraph)
    if not children or command.invoke_without_command:
        yield f"```\n{context.command_path} {' '.join(command.collect_usage_pieces(context))}\n```"
        yield from _parameters(context)
    for child in children:
        yield from _describe(child)


def _parameters(context: Any) -> Iterator[str]:
    records = [record for parameter in context.command.params if (record := parameter.get_help_record(context))]
    if records:
        yield table(["Argument or option", "Meaning"], ([code(name), escape(meaning)] for name, meaning in records))
