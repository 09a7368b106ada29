"""Runs a whole cluster on this machine. Each party has its own folder and its own processes."""

import contextlib
import ctypes
import fcntl
import json
import os
import random
import signal
import socket
import subprocess
import sys
import time
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any, Self

from triplemint.client.cluster_file import CLUSTER_FILE_VERSION
from triplemint.client.party import Party, connect
from triplemint.common.errors import Conflict, InvalidInput, TriplemintError, Unavailable
from triplemint.common.party.folder import PartyFolder, write_private
from triplemint.common.party.format_version import refuse_newer_json
from triplemint.common.party.names import Parties, count_and_names
from triplemint.common.party.settings import PORT_SETTINGS

CLUSTER_FILE = "cluster.json"
HOST = "127.0.0.1"
# For benchmarks and tests, whose data is not secret: accept every security level, and stock made with short keys.
WEAK_POLICY: dict[str, Any] = {"min_security": 1, "allow_insecure": True}
# These are below the ephemeral range, which the system uses for outgoing connections.
_FREE_PORTS = range(20_000, 32_000)
_STOP_SECONDS = 10.0
_PR_SET_PDEATHSIG = 1


class LocalCluster:
    """Starts and stops the processes. Each is named (party, role), with the role "serve", "engine" or "workerN"."""

    def __init__(self, path: Path, folders: list[PartyFolder]) -> None:
        self.path = path
        self.file = path / CLUSTER_FILE
        self.folders = dict(enumerate(folders, 1))
        self.processes: dict[tuple[int, str], subprocess.Popen[bytes]] = {}

    @classmethod
    def prepare(cls, path: Path, parties: Parties, base_port: int | None = None, **settings: Any) -> Self:
        """Create the folders, or reuse them. Reused ones get new ports if `base_port` is given or a port is busy."""
        path, (parties, names) = path.absolute(), count_and_names(parties)
        if (path / CLUSTER_FILE).exists():
            refuse_newer_json(path / CLUSTER_FILE, (path / CLUSTER_FILE).read_bytes(), CLUSTER_FILE_VERSION)
            folders = [PartyFolder(path / "party1")]
            if len(folders[0].cluster) != parties:
                detail = f"{path} holds a cluster of {len(folders[0].cluster)} parties, not {parties}."
                raise InvalidInput(detail, hint="give that number, or a new folder.")
            if names and list(names) != folders[0].cluster.names:
                detail = f"{path} holds a cluster of the parties {','.join(folders[0].cluster.names)}."
                raise InvalidInput(detail, hint="give those names, or a new folder.")
            folders += [PartyFolder(path / f"party{party}") for party in range(2, parties + 1)]
            _refuse_if_running(folders)
            ports = [getattr(folder.settings, name) for folder in folders for name in PORT_SETTINGS]
            if base_port or not all(map(_is_free, ports)):
                ports = _ports(len(ports), base_port)
            folders = [
                folder.reconfigure(**dict(zip(PORT_SETTINGS, ports[4 * k :], strict=False)), **settings)
                for k, folder in enumerate(folders)
            ]
        else:
            ports = _ports(4 * parties, base_port)
            folders = [
                PartyFolder.create(
                    path / f"party{k + 1}", name, HOST, ports[4 * k : 4 * k + 4], peer_host=HOST, **settings
                )
                for k, name in enumerate(names or [f"party{number}" for number in range(1, parties + 1)])
            ]
        for folder in folders:
            folder.add_peers([other.card for other in folders])
        entries = [
            {
                "id": folder.party,
                "name": folder.card.name,
                "url": folder.settings.url("node"),
                "engine_url": folder.settings.url("engine"),
                "token": folder.token,
                "dir": folder.path.name,
            }
            for folder in folders
        ]
        write_private(
            path / CLUSTER_FILE, json.dumps({"version": CLUSTER_FILE_VERSION, "parties": entries}, indent=2) + "\n"
        )
        return cls(path, folders)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.stop(self.processes)

    def client(self, party: int | str) -> Party:
        return connect(self.file, party=party)

    def log(self, party: int, role: str) -> Path:
        return self.folders[party].path / "logs" / f"{role}.log"

    def start(self, party: int, role: str, *options: str) -> None:
        self.log(party, role).parent.mkdir(exist_ok=True)
        with self.log(party, role).open("ab") as log:
            self.processes[party, role] = spawn(
                *(role.rstrip("0123456789"), "--dir", str(self.folders[party].path), *options), stdout=log, stderr=log
            )

    def start_all(self, workers: int, *, engines: bool = True) -> None:
        """Start every process that is not running, and wait until all are ready. Preprocessing needs no `engines`."""
        for party in self.folders:
            for role in ("serve", *["engine"] * engines, *(f"worker{k + 1}" for k in range(workers))):
                if (party, role) not in self.processes:
                    self.start(party, role)
        self.wait_until_ready(engines=engines)

    def wait_until_ready(self, *, engines: bool = True) -> None:
        """Wait until every node and engine responds, and all the nodes are connected to each other."""
        started, timeout = time.monotonic(), 60 + 5 * len(self.processes)
        for party in self.folders:
            with self.client(party) as client:
                while not _is_ready(client, engines):
                    for name in self.exited():
                        last_lines = self.log(*name).read_text(errors="replace").strip().splitlines()[-2:]
                        detail = f"party {name[0]}'s `{name[1]}` stopped: {' '.join(last_lines)}"
                        raise TriplemintError(detail, hint=f"see {self.log(*name)}.")
                    if time.monotonic() - started > timeout * _slowdown():
                        hint = f"see {self.log(party, 'serve').parent}."
                        raise TriplemintError(f"party {party} did not come up.", hint=hint)
                    time.sleep(0.1)

    def exited(self) -> Iterator[tuple[int, str]]:
        """Yield the processes that have exited on their own. Each is reported once."""
        for name, process in list(self.processes.items()):
            if process.poll() is not None:
                del self.processes[name]
                yield name

    def workers(self) -> list[tuple[int, str]]:
        return [name for name in self.processes if name[1].startswith("worker")]

    def stop(self, names: Iterable[tuple[int, str]], how: signal.Signals = signal.SIGTERM) -> None:
        processes = [self.processes.pop(name) for name in list(names)]
        for process in processes:
            process.send_signal(how)
        deadline = time.monotonic() + _STOP_SECONDS
        for process in processes:
            with contextlib.suppress(subprocess.TimeoutExpired):
                process.wait(max(0, deadline - time.monotonic()))
            process.kill()
            process.wait()


def spawn(*arguments: str, module: str = "triplemint", **streams: Any) -> subprocess.Popen[bytes]:
    """Start a triplemint command, or another module. On Linux the child gets SIGTERM if this process dies."""
    if sys.platform == "linux":
        prctl = ctypes.CDLL(None).prctl
        streams["preexec_fn"] = lambda: prctl(_PR_SET_PDEATHSIG, signal.SIGTERM)
    # Nothing here multiplies floats, and OpenBLAS's idle threads would spin in every process as it starts.
    streams["env"] = {"OPENBLAS_NUM_THREADS": "1", **os.environ}
    # -P: a folder called triplemint in the working directory must not shadow the package.
    return subprocess.Popen(
        [sys.executable, "-P", "-m", module, *arguments], **{"stdin": subprocess.DEVNULL, **streams}
    )


def _slowdown() -> float:
    """Return the factor by which timeouts are stretched, on a machine with far more work than cores."""
    return max(1.0, os.getloadavg()[0] / (os.cpu_count() or 1) / 4)


def _is_ready(client: Party, engine: bool) -> bool:
    try:
        if engine:
            client.computations(limit=1)
        return all(peer["connected"] for peer in client.status()["peers"])
    except Unavailable:
        return False


def _refuse_if_running(folders: list[PartyFolder]) -> None:
    for folder in folders:
        for path in folder.path.glob("*.lock"):
            with path.open() as lock:
                try:
                    fcntl.flock(lock, fcntl.LOCK_SH | fcntl.LOCK_NB)
                except BlockingIOError:
                    service = "a node" if path.stem == "node" else "an engine"
                    raise Conflict(f"{service} is running from {folder.path}.", hint="stop it first.") from None


def free_ports(count: int) -> list[int]:
    candidates = filter(_is_free, random.sample(_FREE_PORTS, len(_FREE_PORTS)))
    return [next(candidates) for _ in range(count)]


def _ports(count: int, base: int | None) -> list[int]:
    if base is None:
        return free_ports(count)
    if base + count > 65_536:
        raise InvalidInput(f"{count} ports from {base} would pass 65535.", hint="give a lower --base-port.")
    return list(range(base, base + count))


def _is_free(port: int) -> bool:
    try:
        socket.create_server((HOST, port)).close()
    except OSError:
        return False
    return True
