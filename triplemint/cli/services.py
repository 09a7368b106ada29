"""Commands that set up and run a party, or a whole cluster on this machine."""

import asyncio
import functools
import logging
import os
import re
import signal
import sys
import time
from pathlib import Path
from typing import Annotated, Any

import typer

from triplemint.cli.options import OwnDir
from triplemint.cli.output import messages, print_table, results
from triplemint.client import safe_url
from triplemint.common.calls import read_trust
from triplemint.common.errors import InvalidInput
from triplemint.common.folder import CARD_FILE, PartyFolder, read_card
from triplemint.common.logs import start_logging
from triplemint.common.memory import shrink_when_idle
from triplemint.common.settings import check_variables
from triplemint.local import LocalCluster

peers = typer.Typer(no_args_is_help=True, help="The other parties of this party's cluster.")


def _elsewhere(text: str) -> Any:
    return typer.Option(help=text, rich_help_panel="On another host, without the folder")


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


def serve(folder: OwnDir) -> None:
    """Run this party's node: jobs, inventory and reservations."""
    from triplemint.api.routes import serve_node
    from triplemint.workers.broker import Broker, create_celery, top_up_tasks

    party = _start_service(folder, "node")
    asyncio.run(serve_node(party, functools.partial(top_up_tasks, create_celery(Broker.of(party)))))


def worker(
    folder: Annotated[Path | None, typer.Option("--dir", help="The party's folder, on the node's host.")] = None,
    concurrency: Annotated[int, typer.Option(min=1, max=256, help="Batches at a time. Each needs a core.")] = 1,
    url: Annotated[str | None, _elsewhere("The node's address. Or set TRIPLEMINT_URL.")] = None,
    token_file: Annotated[Path | None, _elsewhere("Holds a token of scope worker. Or set TRIPLEMINT_TOKEN.")] = None,
    ca_file: Annotated[
        Path | None, _elsewhere("The node's certificate or its authority's. Or set TRIPLEMINT_CA_FILE.")
    ] = None,
    broker: Annotated[str | None, _elsewhere("The node's Redis URL, if wanted. Or set TRIPLEMINT_BROKER.")] = None,
) -> None:
    """Run a worker that makes this party's stock: from its folder, or anywhere with a token."""
    from triplemint.workers.home import Home
    from triplemint.workers.pool import run_worker

    if folder is not None:
        if url or token_file or ca_file or broker:
            raise InvalidInput("--dir was given with options for a worker elsewhere.", hint="give --dir or --url.")
        party = _start_service(folder, "worker")
        raise typer.Exit(run_worker(Home.of(party), party.settings.broker or party.path, concurrency))

    _start_process(os.environ.get("TRIPLEMINT_LOG_FORMAT") or "text", "worker", None)
    url, broker = url or os.environ.get("TRIPLEMINT_URL"), broker or os.environ.get("TRIPLEMINT_BROKER")
    token = token_file.read_text("utf-8-sig", "replace") if token_file else os.environ.get("TRIPLEMINT_TOKEN", "")
    if not url or not re.fullmatch(r"[!-~]+", token.strip()):
        raise InvalidInput(
            "the token is missing, or is not one word." if url else "no party was named.",
            hint="give --dir FOLDER; or --url, with a token from `triplemint tokens create --scope worker` "
            "in --token-file or TRIPLEMINT_TOKEN.",
        )
    _require_redis(broker)
    home = Home(safe_url(url), token.strip(), read_trust(ca_file), os.environ.get("TRIPLEMINT_KERNEL") or "auto")
    raise typer.Exit(run_worker(home, broker or None, concurrency))


def engine(folder: OwnDir) -> None:
    """Run this party's engine, which computes with the stock."""
    from triplemint.online.engine.routes import serve_engine

    asyncio.run(serve_engine(_start_service(folder, "engine")))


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
    _require_redis(broker)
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


def _require_redis(broker: str | None) -> None:
    if broker and not broker.startswith(("redis://", "rediss://")):
        raise InvalidInput("--broker is not a Redis URL.", hint="write it as redis://127.0.0.1:6379/0.")


def _start_service(folder: Path, service: str) -> PartyFolder:
    party = PartyFolder(folder)
    _start_process(party.settings.log_format, service, party.party)
    return party


def _start_process(form: str, service: str, party: int | None) -> None:
    start_logging(form, service, party)
    shrink_when_idle()
    for name in check_variables():
        logging.getLogger(__name__).warning("the variable %s is not a setting, and is ignored", name)
