"""The `dev` command."""

import time
from pathlib import Path
from typing import Annotated

import typer

from triplemint.cli.options import Generator, generator_setting, parse_parties, require_redis
from triplemint.cli.output import messages, results
from triplemint.local_cluster import LocalCluster
from triplemint.signals import exit_on_signals


def dev(
    folder: Annotated[Path, typer.Option("--dir", help="The folder for the parties' folders and cluster.json.")],
    parties: Annotated[str, typer.Option(metavar="N|NAME,NAME,…", help="The number of parties, or their names.")] = "3",
    base_port: Annotated[
        int | None, typer.Option(min=1, help="The first port. Each party takes four. Default: any free ports.")
    ] = None,
    workers: Annotated[int, typer.Option(min=0, max=64, help="Worker processes for each party.")] = 1,
    broker: Annotated[str | None, typer.Option(help="A Redis URL. Default: files in each party's folder.")] = None,
    generator: Generator = None,
    start: Annotated[bool, typer.Option(help="With --no-start, write the folders and exit.")] = True,
) -> None:
    """Run a whole cluster on this machine until interrupted.

    If restarted on the same folder, it keeps its stock and its settings.
    """
    require_redis(broker)
    settings = generator_setting(generator) | ({} if broker is None else {"broker": broker})
    with LocalCluster.prepare(folder, parse_parties(parties), base_port, **settings) as cluster:
        if not start:
            results.print(f"wrote {cluster.file}")
            return
        exit_on_signals(0)
        cluster.start_all(workers)
        count = len(cluster.folders)
        print(f"ready: {count} parties; try `triplemint inventory --cluster {cluster.file} --party 1`", flush=True)
        while True:
            for party, role in cluster.exited():
                messages.print(f"party {party}'s `{role}` has stopped; see {cluster.log(party, role)}")
            time.sleep(0.5)
