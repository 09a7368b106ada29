"""Commands that set up and run a party, or a whole cluster on this machine."""

import asyncio
import functools
import logging
import signal
import sys
import time
from pathlib import Path
from typing import Annotated

import typer

from triplemint.cli.options import OwnDir
from triplemint.cli.output import messages, print_table, results
from triplemint.common.errors import InvalidInput
from triplemint.common.folder import CARD_FILE, PartyFolder, read_card
from triplemint.local import LocalCluster

peers = typer.Typer(no_args_is_help=True, help="The other parties of this party's cluster.")


def init(
    folder: OwnDir,
    name: Annotated[str, typer.Option(help="This party's name. Parties are numbered in the order of their names.")],
    host: Annotated[str, typer.Option(help="The name or address at which the other parties reach this one.")],
    base_port: Annotated[int, typer.Option(min=1, max=65_532, help="The first of four ports.")] = 8100,
) -> None:
    """Make a party's folder: its keys, its settings, and a card to give to the others."""
    PartyFolder.create(folder, name, host, range(base_port, base_port + 4))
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


def serve(folder: OwnDir) -> None:
    """Run this party's node: jobs, inventory and reservations."""
    from triplemint.api.routes import serve_node
    from triplemint.workers.broker import create_celery, top_up_tasks

    party = _start_service(folder)
    asyncio.run(serve_node(party, functools.partial(top_up_tasks, create_celery(party))))


def worker(
    folder: OwnDir,
    concurrency: Annotated[int, typer.Option(min=1, max=256, help="Batches at a time. Each needs a core.")] = 1,
) -> None:
    """Run a Celery worker that makes this party's stock."""
    from triplemint.workers.pool import run_worker

    raise typer.Exit(run_worker(_start_service(folder), concurrency))


def engine(folder: OwnDir) -> None:
    """Run this party's engine, which computes with the stock."""
    from triplemint.online.engine.routes import serve_engine

    asyncio.run(serve_engine(_start_service(folder)))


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
    if broker and not broker.startswith(("redis://", "rediss://")):
        raise InvalidInput("--broker is not a Redis URL.", hint="write it as redis://127.0.0.1:6379/0.")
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


def _start_service(folder: Path) -> PartyFolder:
    logging.basicConfig(level=logging.WARNING, format="%(asctime)s %(levelname)s %(name)s: %(message)s")
    logging.getLogger("triplemint").setLevel(logging.INFO)
    return PartyFolder(folder)
