"""The commands that run a party's processes. Each imports only what it needs, since imports stay in memory."""

import functools
import logging
import os
import re
from pathlib import Path
from typing import Annotated, Any

import typer

from triplemint.cli.options import RequiredDir, require_redis
from triplemint.common.errors import InvalidInput
from triplemint.common.party.folder import PartyFolder
from triplemint.common.party.settings import check_variables
from triplemint.common.runtime.logs import start_logging
from triplemint.common.runtime.malloc_tuning import shrink_when_idle


def _remote_option(text: str) -> Any:
    return typer.Option(help=text, rich_help_panel="On another host, without the folder")


def serve(folder: RequiredDir) -> None:
    """Run this party's node, which manages its jobs, inventory and reservations."""
    from triplemint.api.rest.routes import serve_node
    from triplemint.common.runtime import event_loop
    from triplemint.workers.broker import Broker, create_celery, top_up_tasks

    party = _start_service(folder, "node")
    event_loop.run(serve_node(party, functools.partial(top_up_tasks, create_celery(Broker.of(party)))))


def worker(
    folder: Annotated[Path | None, typer.Option("--dir", help="The party's folder, on the node's host.")] = None,
    concurrency: Annotated[int, typer.Option(min=1, max=256, help="Parallel batches. Each needs a core.")] = 1,
    url: Annotated[str | None, _remote_option("The node's address. Or set TRIPLEMINT_URL.")] = None,
    token_file: Annotated[Path | None, _remote_option("A file with a worker token. Or set TRIPLEMINT_TOKEN.")] = None,
    ca_file: Annotated[
        Path | None, _remote_option("The node's certificate, or that of its CA. Or set TRIPLEMINT_CA_FILE.")
    ] = None,
    broker: Annotated[str | None, _remote_option("The node's Redis URL (optional). Or set TRIPLEMINT_BROKER.")] = None,
) -> None:
    """Run a worker, which makes this party's stock. It needs either the party's folder, or a URL and a token."""
    from triplemint.workers.node_address import NodeAddress
    from triplemint.workers.pool import run_worker

    if folder is not None:
        if url or token_file or ca_file or broker:
            raise InvalidInput("--dir was given with options for a remote worker.", hint="give --dir or --url.")
        party = _start_service(folder, "worker")
        raise typer.Exit(run_worker(NodeAddress.of(party), party.settings.broker or party.path, concurrency))

    from triplemint.common.rest.client import read_trust, safe_url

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
    node = NodeAddress(safe_url(url), token.strip(), read_trust(ca_file), os.environ.get("TRIPLEMINT_KERNEL") or "auto")
    raise typer.Exit(run_worker(node, broker or None, concurrency))


def engine(folder: RequiredDir) -> None:
    """Run this party's engine, which computes with the stock."""
    from triplemint.common.runtime import event_loop
    from triplemint.online.app import serve_engine

    event_loop.run(serve_engine(_start_service(folder, "engine")))


def _start_service(folder: Path, service: str) -> PartyFolder:
    party = PartyFolder(folder)
    _start_process(party.settings.log_format, service, party.party)
    return party


def _start_process(log_format: str, service: str, party: int | None) -> None:
    start_logging(log_format, service, party)
    shrink_when_idle()
    for name in check_variables():
        logging.getLogger(__name__).warning("the variable %s is not a setting, and is ignored", name)
