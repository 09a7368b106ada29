"""Options that several commands share."""

from pathlib import Path
from typing import Annotated, Any

import typer

from triplemint.client import Party, connect
from triplemint.common.errors import InvalidInput

_WHO = "Which party (or set TRIPLEMINT_URL, TRIPLEMINT_ENGINE_URL and TRIPLEMINT_TOKEN)"

ClusterFile = Annotated[Path | None, typer.Option("--cluster", help="A cluster.json from `dev`.", rich_help_panel=_WHO)]
PartyNumber = Annotated[int | None, typer.Option("--party", help="The party in that file.", rich_help_panel=_WHO)]
PartyDir = Annotated[Path | None, typer.Option("--dir", help="A party's folder.", rich_help_panel=_WHO)]
AsJson = Annotated[bool, typer.Option("--json", help="Print one JSON document.")]

ProgramPath = Annotated[str, typer.Argument(metavar="PROGRAM.py[:NAME]", help="A file with a @tm.program.")]
Params = Annotated[
    list[str] | None, typer.Option("--param", metavar="NAME=VALUE", help="A keyword argument of the program.")
]
Parties = Annotated[int | None, typer.Option(min=2, max=25, help="How many parties there are, if no cluster is named.")]
Protocol = Annotated[str, typer.Option(help="orlandi or dgkn; or, if no party will cheat, bgw or paillier.")]
Security = Annotated[
    int, typer.Option(help="Statistical security, in bits. Below 40, every party must lower min_security.")
]
Insecure = Annotated[
    bool, typer.Option("--insecure", help="Use stock made with short keys. Every party must set allow_insecure.")
]
Limit = Annotated[int, typer.Option(min=1, max=1000, help="How many to show, newest first.")]
Before = Annotated[str | None, typer.Option(help="Show those older than this one, the last of the page before.")]


def find_party(cluster: Path | None, party: int | None, folder: Path | None) -> Party:
    if cluster and folder:
        raise InvalidInput("both --cluster and --dir were given.", hint="give one of them.")
    if party is not None and not (cluster or folder):
        raise InvalidInput("--party was given without --cluster.", hint="add --cluster FILE.")
    return connect(cluster or folder, party)


def level(protocol: str, security: int, insecure: bool) -> dict[str, Any]:
    return {"protocol": protocol, "security": security, "insecure": insecure}


def assignments(option: str, texts: list[str] | None) -> dict[str, str]:
    """NAME=VALUE pairs. No error quotes a value, which may be secret."""
    pairs: dict[str, str] = {}
    for text in texts or []:
        name, equals, value = text.partition("=")
        if not equals or not name.strip():
            raise InvalidInput(f"one {option} has no name.", hint=f"write {option} NAME=VALUE.")
        if name.strip() in pairs:
            raise InvalidInput(f'{option} "{name.strip()}" was given twice.', hint="give it once.")
        pairs[name.strip()] = value
    return pairs
