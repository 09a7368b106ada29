"""The `export` commands."""

import contextlib
import signal
from pathlib import Path
from typing import Annotated

import typer

from triplemint.cli import options as opt
from triplemint.cli.output import messages, print_json, printable, results
from triplemint.cli.run_display import RunDisplay
from triplemint.common.errors import InsufficientStock
from triplemint.common.stock import DEFAULT_SECURITY, DEFAULT_TIMEOUT
from triplemint.signals import exiting_on

export = typer.Typer(no_args_is_help=True, help="Convert stock to preprocessing files for another engine.")

_ITEMS = {"inputs": "input masks for each party", "inverses": "inverse pairs"}


@export.command("mp-spdz")
def mp_spdz(
    target: opt.Target,
    name: Annotated[str, typer.Option(help="The export's name, the same at every party.")],
    out: Annotated[Path, typer.Option(metavar="DIR", help="The files go under DIR/Player-Data/.")],
    triples: Annotated[int, typer.Option(help="The integer triples that the program needs.")] = 0,
    bits: Annotated[int, typer.Option(help="Its integer bits.")] = 0,
    inputs: Annotated[int, typer.Option(help="The most integer inputs from one player, plus its integer randoms.")] = 0,
    inverses: Annotated[int, typer.Option(help="Its integer inverses.")] = 0,
    prepare: Annotated[bool, typer.Option("--prepare", help="First order any missing stock and wait for it.")] = False,
    timeout: opt.Timeout = DEFAULT_TIMEOUT,
    security: opt.Security = DEFAULT_SECURITY,
    insecure: opt.Insecure = False,
    as_json: opt.AsJson = False,
) -> None:
    """Write this party's preprocessing for MP-SPDZ, from orlandi stock and under a fresh MAC key.

    Every party runs this with the same name and counts, which are those that MP-SPDZ's compiler prints. Spares are
    added. The files appear only once every party has confirmed its own, and never replace an earlier export.
    """
    with exiting_on(signal.SIGINT), contextlib.closing(RunDisplay(name)) as display:
        try:
            report = target.connect().export_mp_spdz(
                name=name,
                out=out,
                triples=triples,
                bits=bits,
                inputs=inputs,
                inverses=inverses,
                prepare=prepare,
                timeout=timeout,
                on_progress=display,
                security=security,
                insecure=insecure,
            )
        except InsufficientStock as error:
            error.hint = error.hint if prepare else "add --prepare."
            raise
    if as_json:
        return print_json(report)
    items = ", ".join(f"{count:,} {_ITEMS.get(item, item)}" for item, count in report["items"].items())
    results.print(printable(f'"{name}": {report["directory"]} holds {items}, spares included.'))
    return messages.print("Use it for one run of MP-SPDZ, and delete it afterwards, even if that run fails.")
