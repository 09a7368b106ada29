"""The commands that run a party's processes. They import little, as what they import stays in memory."""

import functools
import logging
import os
import re
from pathlib import Path
from typing import Annotated, Any

import typer

from triplemint.common.errors import InvalidInput
from triplemint.common.folder import PartyFolder
from triplemint.common.logs import start_logging
from triplemint.common.memory import shrink_when_idle
from triplemint.common.settings import check_variables

OwnDir = Annotated[Path, typer.Option("--dir", help="The party's folder.")]


def _elsewhere(text: str) -> Any:
    return typer.Option(help=text, rich_help_panel="On another host, without the folder")


def serve(folder: OwnDir) -> None:
    """Run this party's node: jobs, inventory and reservations."""
    from triplemint.api.routes import serve_node
    from triplemint.common import loop
    from triplemint.workers.broker import Broker, create_celery, top_up_tasks

    party = _start_service(folder, "node")
    loop.run(serve_node(party, functools.partial(top_up_tasks, create_celery(Broker.of(party)))))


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

    from triplemint.common.calls import read_trust, safe_url

    _start_process(os.environ.get("TRIPLEMINT_LOG_FORMAT") or "text", "worker", None)
    url, broker = url or os.environ.get("TRIPLEMINT_URL"), broker or os.environ.get("TRIPLEMINT_BROKER")
    token = token_file.read_text("utf-8-sig", "replace") if token_file else os.environ.get("TRIPLEMINT_TOKEN", "")
    if not url or not re.fullmatch(r"[!-~]+", token.strip()):
        raise InvalidInput(
            "the token is missing, or is not one word." if url else "no party was named.",
            hint="give --dir FOLDER; or --url, with a token from `triplemint tokens create --scope worker` "
            "in --token-file or TRIPLEMINT_TOKEN.",
        )
    require_redis(broker)
    home = Home(safe_url(url), token.strip(), read_trust(ca_file), os.environ.get("TRIPLEMINT_KERNEL") or "auto")
    raise typer.Exit(run_worker(home, broker or None, concurrency))


def engine(folder: OwnDir) -> None:
    """Run this party's engine, which computes with the stock."""
    from triplemint.common import loop
    from triplemint.online.engine.routes import serve_engine

    loop.run(serve_engine(_start_service(folder, "engine")))


def require_redis(broker: str | None) -> None:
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
