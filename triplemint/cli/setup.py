"""The commands that set up a party and its certificate: `init`, `peers add` and `rotate`."""

import shlex
from pathlib import Path
from typing import Annotated, Any

import typer

from triplemint.cli import options as opt
from triplemint.cli.output import LATTICE_CAVEAT, print_json, print_table, results
from triplemint.common.party.folder import CARD_FILE, PartyFolder, read_card
from triplemint.common.party.identity import CERTIFICATE_DAYS

peers = typer.Typer(no_args_is_help=True, help="Add the other parties of the cluster.")


def init(
    folder: opt.RequiredDir,
    name: Annotated[str, typer.Option(help="This party's name. Parties are numbered in the order of their names.")],
    host: Annotated[str, typer.Option(help="The name or address at which the other parties reach this one.")],
    base_port: Annotated[int, typer.Option(min=1, max=65_532, help="The first of this party's four ports.")] = 8100,
    engine_host: Annotated[str | None, typer.Option(help="The engine's address, if it is not --host.")] = None,
    generator: opt.Generator = None,
) -> None:
    """Create a party's folder, with its keys, its settings, and a card to give to the other parties."""
    PartyFolder.create(
        folder, name, host, range(base_port, base_port + 4), engine_host, **opt.generator_setting(generator)
    )
    if generator == "lattice":
        results.print(LATTICE_CAVEAT)
    results.print(
        f"Give {folder / CARD_FILE} to the other parties, and let them reach ports {base_port + 2} and {base_port + 3}."
    )
    results.print(f"Then add their cards: triplemint peers add --dir {shlex.quote(str(folder))} CARD...")


@peers.command()
def add(
    folder: opt.RequiredDir, cards: Annotated[list[Path], typer.Argument(help="The other parties' card.json files.")]
) -> None:
    """Add other parties from their cards, or update a party from its newer card."""
    cluster = PartyFolder(folder).add_peers([read_card(path) for path in cards])
    print_table(["party", "name", "host"], [(k, card.name, card.host) for k, card in enumerate(cluster.cards, 1)])
    results.print(f"Cluster fingerprint, to compare with every other party: {cluster.id.hex()}")


def rotate(
    target: opt.Target,
    days: Annotated[
        int, typer.Option(min=1, max=CERTIFICATE_DAYS, help="The certificate's lifetime.")
    ] = CERTIFICATE_DAYS,
    host: Annotated[str | None, typer.Option(help="A new name or address for the card.")] = None,
    engine_host: Annotated[str | None, typer.Option(help="The engine's address, if it is not --host.")] = None,
    node_port: Annotated[int | None, typer.Option(min=1, max=65_535, help="The node's port for peers.")] = None,
    engine_port: Annotated[int | None, typer.Option(min=1, max=65_535, help="The engine's port for peers.")] = None,
    as_json: opt.AsJson = False,
) -> None:
    """Make a new certificate, and a new card for the other parties to add. Stock is kept, and no restart is needed."""
    folder = target.party_folder()
    ports = {"node": node_port or folder.card.ports["node"], "engine": engine_port or folder.card.ports["engine"]}
    endpoints: dict[str, Any] = {"ports": ports}
    if host is not None or engine_host is not None:
        endpoints |= {"host": folder.card.host if host is None else host, "engine_host": engine_host}
    card = folder.rotate(days, **endpoints).card
    if as_json:
        return print_json({"name": card.name, "card": str(folder.path / CARD_FILE), "serial": card.serial})
    results.print(f"Send {folder.path / CARD_FILE} to every other party. Each runs, with no restart:")
    results.print(f"  triplemint peers add --dir ITS_FOLDER {CARD_FILE}")
    doctor = target.command("doctor")
    return results.print(f"Until it has, it accepts your earlier certificate. `{doctor}` shows who has not.")
