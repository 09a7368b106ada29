"""Options that several commands share. The services import this module too, so it loads the client only on demand."""

import functools
import inspect
import os
import re
import shlex
from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, get_args

import typer

from triplemint.common.errors import InvalidInput, TriplemintError, quoted
from triplemint.common.party.folder import PartyFolder
from triplemint.common.party.names import count_and_names
from triplemint.common.party.settings import OrlandiGenerator

if TYPE_CHECKING:
    from triplemint.client.party import Party

RequiredDir = Annotated[Path, typer.Option("--dir", help="The party's folder.")]
AsJson = Annotated[bool, typer.Option("--json", help="Print one JSON document.")]

ProgramPath = Annotated[
    str,
    typer.Argument(metavar="PROGRAM.py[:NAME]", help="A Python file with a @tm.program, or the JSON from `compile`."),
]
Params = Annotated[
    list[str] | None, typer.Option("--param", metavar="NAME=VALUE", help="A keyword argument of the program.")
]
Parties = Annotated[
    str | None,
    typer.Option(metavar="N|NAME,NAME,…", help="The number of parties, or all their names, if no cluster is named."),
]
Protocol = Annotated[
    str, typer.Option(help="orlandi or dgkn (malicious security), or bgw or paillier (semi-honest: nobody may cheat).")
]
Security = Annotated[
    int, typer.Option(help="Statistical security, in bits. Below 40, every party must lower min_security.")
]
Insecure = Annotated[
    bool, typer.Option("--insecure", help="Use stock made with short keys. Every party must set allow_insecure.")
]
Generator = Annotated[
    str | None,
    typer.Option(help="How orlandi stock is made: paillier (the default), or lattice, which is faster but unproved."),
]
Timeout = Annotated[float, typer.Option(help="Seconds to wait for the other parties.")]
Limit = Annotated[int, typer.Option(min=1, max=1000, help="How many entries to show, newest first.")]
Before = Annotated[str | None, typer.Option(help="Show only entries older than this one, to get the next page.")]

SECONDS_PER_UNIT = {"s": 1, "m": 60, "h": 3600, "d": 86_400}

_PANEL = "Which party (or set TRIPLEMINT_URL, TRIPLEMINT_ENGINE_URL and TRIPLEMINT_TOKEN)"
# A command that a hint tells the user to run at their own party. It ends at a backquote or with the hint.
_SUGGESTED_COMMAND = re.compile(
    r"\btriplemint ((?:collections|computations|inventory|jobs|proposals|refills|secrets|tokens)\b[^`\n]*?)(?=`|\.?$)"
)


@dataclass(frozen=True)
class Target:
    """The party that a command acts on. A command with the parameter `target: Target` gets these three options."""

    cluster: Annotated[Path | None, typer.Option(help="The cluster.json that `dev` wrote.", rich_help_panel=_PANEL)] = (
        None
    )
    party: Annotated[
        str | None, typer.Option(help="The party's name or number in that file.", rich_help_panel=_PANEL)
    ] = None
    folder: Annotated[Path | None, typer.Option("--dir", help="The party's folder.", rich_help_panel=_PANEL)] = None

    def connect(self) -> "Party":
        from triplemint.client.party import connect

        if self.cluster and self.folder:
            raise InvalidInput("both --cluster and --dir were given.", hint="give one of them.")
        if self.party is not None and not (self.cluster or self.folder):
            raise InvalidInput("--party was given without --cluster.", hint="add --cluster FILE.")
        return connect(self.cluster or self.folder, parse_party(self.party) if self.party else None)

    def connect_if_named(self) -> "Party | None":
        """Connect to any party of the cluster that was named, for a command that can also do without one."""
        if self.cluster or self.folder or os.environ.get("TRIPLEMINT_TOKEN"):
            return replace(self, party=self.party or ("1" if self.cluster else None)).connect()
        return None

    def party_folder(self) -> PartyFolder:
        """Open the party's folder, for a command that works on its files and not through its services."""
        cluster = self.cluster
        if self.folder and not cluster:
            return PartyFolder(self.folder)
        if cluster and self.party is not None and not self.folder:
            from triplemint.client.cluster_file import cluster_entry

            if isinstance(number := parse_party(self.party), str):
                number = cluster_entry(cluster, number)["id"]
            return PartyFolder((cluster if cluster.is_dir() else cluster.parent) / f"party{number}")
        raise InvalidInput("this command works on one party's folder.", hint="give --dir, or --cluster and --party.")

    def command(self, arguments: str) -> str:
        """Return a command line that runs `arguments` at this party when the user pastes it."""
        options = {"--cluster": self.cluster, "--party": self.party, "--dir": self.folder}
        given = [f"{option} {shlex.quote(str(value))}" for option, value in options.items() if value is not None]
        return " ".join(["triplemint", arguments, *given])

    def complete_hint(self, hint: str) -> str:
        """Add this party's options to the commands in a hint. The service that wrote it cannot know them."""
        return _SUGGESTED_COMMAND.sub(lambda found: found[0] if " --dir " in found[0] else self.command(found[1]), hint)


def expand_target(command: Callable[..., Any]) -> Callable[..., Any]:
    """Replace a command's `target` parameter with the fields of `Target`, which typer then reads as options."""
    own, fields = inspect.signature(command).parameters, inspect.signature(Target).parameters
    if "target" not in own or own["target"].annotation is not Target:
        return command

    @functools.wraps(command)
    def expanded(**arguments: Any) -> Any:
        target = Target(**{name: arguments.pop(name) for name in fields})
        try:
            return command(target=target, **arguments)
        except TriplemintError as error:
            error.hint = error.hint and target.complete_hint(error.hint)
            raise

    parameters = [parameter for parameter in (*own.values(), *fields.values()) if parameter.name != "target"]
    expanded.__dict__["__signature__"] = inspect.Signature(parameters)
    expanded.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
    return expanded


def level(protocol: str, security: int, insecure: bool) -> dict[str, Any]:
    """Return these options as the `**level` arguments that the client's methods take."""
    return {"protocol": protocol, "security": security, "insecure": insecure}


def generator_setting(generator: str | None) -> dict[str, Any]:
    """Check --generator, and return it as a party's settings. They are empty if it was not given."""
    if generator is None:
        return {}
    if generator not in (known := get_args(OrlandiGenerator)):
        raise InvalidInput(f"--generator cannot be {quoted(generator)}.", hint=f"choose {' or '.join(known)}.")
    return {"generator": generator}


def parse_party(text: str) -> int | str:
    """Return a party's number if the text is one, and otherwise its name."""
    return int(text) if re.fullmatch(r"[0-9]{1,2}", text) else text


def parse_parties(text: str) -> int | tuple[str, ...]:
    """Parse --parties, which is a count or a list of names."""
    parties = [name.strip() for name in text.split(",")] if "," in text else parse_party(text.strip())
    try:
        count, names = count_and_names(parties)
    except InvalidInput as error:
        hint = "give their number, or all their names in small letters, as in --parties acme,beta."
        raise InvalidInput(f"--parties is not valid: {error.detail}", hint=hint) from None
    return names or count


def parse_assignments(option: str, texts: list[str] | None) -> dict[str, str]:
    """Parse the NAME=VALUE pairs of a repeated option. Errors never quote a value, because it may be secret."""
    pairs: dict[str, str] = {}
    for text in texts or []:
        name, equals, value = text.partition("=")
        if not equals or not name.strip():
            raise InvalidInput(f"one {option} has no name.", hint=f"write {option} NAME=VALUE.")
        if name.strip() in pairs:
            raise InvalidInput(f'{option} "{name.strip()}" was given twice.', hint="give it once.")
        pairs[name.strip()] = value
    return pairs


def require_redis(broker: str | None) -> None:
    if broker and not broker.startswith(("redis://", "rediss://")):
        raise InvalidInput("--broker is not a Redis URL.", hint="write it as redis://127.0.0.1:6379/0.")
