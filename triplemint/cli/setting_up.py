"""Commands that set up a party, or a whole cluster on this machine."""

import signal
import sys
import time
from pathlib import Path
from typing import Annotated

import typer

from triplemint.cli.output import messages, print_table, results
from triplemint.cli.services import OwnDir, require_redis
from triplemint.common.folder import CARD_FILE, PartyFolder, read_card
from triplemint.local import LocalCluster

peers = typer.Typer(no_args_is_help=True, help="The other parties of this party's cluster.")


def init(
    folder: OwnDir,
    name: Annotated[str, typer.Option(help="This party's name. Parties are numbered in the order of their names.")],
    host: Annotated[str, typer.Option(help="The name or address at which the other parties reach this one.")],
    base_port: Annotated[int, typer.Option(min=1, max=65_532, help="The first of four ports.")] = 8100,
    engine_host: Annotated[str | None, typer.Option(help="Where they reach the engine, if not at --host.")] = None,
) -> None:
    """Make a party's folder: its keys, its settings, and a card to give to the others."""
    PartyFolder.create(folder, name, host, range(base_port, base_port + 4), engine_host)
    results.print(
        f"Give {folder / CARD_FILE} to the other parties, and let them reach ports {base_port + 2} and {base_port + 3}."
    )
    results.print(f"Then add their cards: triplemint peers add --dir {folder} CARD...")


@peers.command()
def add(
    folder: OwnDir, cards: Annotated[list[Path], typer.Argument(help="The other parties' card.json files.")]
) -> None:
    """Add other parties by their cards."""
    cluster = PartyFolder(folder).add_peers([read_card(path) for path in cards])
    print_table(["party", "name", "host"], [(k, card.name, card.host) for k, card in enumerate(cluster.cards, 1)])
    results.print(f"Cluster fingerprint, to compare with every other party: {cluster.id.hex()}")


def dev(
    folder: Annotated[Path, typer.Option("--dir", help="Where the parties' folders and cluster.json go.")],
    parties: Annotated[int, typer.Option(min=2, max=25)] = 3,
    base_port: Annotated[
        int | None, typer.Option(min=1, help="The first of four ports a party. Default: free ones.")
    ] = None,
    workers: Annotated[int, typer.Option(min=0, max=64, help="Worker processes for each party.")] = 1,
    broker: Annotated[str | None, typer.Option(help="A Redis URL. Default: files in each party's folder.")] = None,
    start: Annotated[bool, typer.Option(help="With --no-start, write the folders and exit.")] = True,
) -> None:
    """Run a whole cluster on this machine, until interrupted. Started again on the same folder, it has its stock."""
    require_redis(broker)
    with LocalCluster.prepare(folder, parties, base_port, **({} if broker is None else {"broker": broker})) as cluster:
        if not start:
            results.print(f"wrote {cluster.file}")
            return
        exit_on_signals(0)
        cluster.start_all(workers)
        print(f"ready: {parties} parties; try `triplemint inventory --cluster {cluster.file} --party 1`", flush=True)
        while True:
            for party, role in cluster.exited():
                messages.print(f"party {party}'s `{role}` has stopped; see {cluster.log(party, role)}")
            time.sleep(0.5)


def exit_on_signals(code: int) -> None:
    """Turn the first SIGINT or SIGTERM into an exit that cleans up, and let no later one disturb that."""
    numbers = (signal.SIGINT, signal.SIGTERM)

    def leave(*_: object) -> None:
        for number in numbers:
            signal.signal(number, signal.SIG_IGN)
        sys.exit(code)

    for number in numbers:
        signal.signal(number, leave)
