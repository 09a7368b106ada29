"""A cluster of real processes in which every process, link, disk and broker can be broken and mended."""

import contextlib
import itertools
import shutil
import subprocess
from unittest import mock

import redis

from tests.faults.disks import Disk
from tests.faults.links import HOST, switchboard
from tests.faults.processes import Handover, Process
from tests.system.clusters import eventually
from triplemint import local_cluster
from triplemint.common.errors import Unavailable
from triplemint.common.party.identity import SERVICES

ROLES = {"node": "serve", "worker": "worker", "engine": "engine"}
# Apart from those of other tests, which could otherwise take the port of a process while it is down.
_PORTS = range(32_000, 32_760)


class Redis:
    def __init__(self, path, port):
        self.url = f"redis://{HOST}:{port}/0"
        self._command = ["redis-server", "--bind", HOST, "--port", str(port), "--save", "", "--dir", path]
        self.start()

    def start(self):
        self._process = subprocess.Popen(self._command, stdout=subprocess.DEVNULL)
        eventually(self.empty)

    def empty(self):
        with contextlib.suppress(redis.ConnectionError), redis.Redis.from_url(self.url, retry=None) as server:
            return server.flushall()

    def kill(self):
        self._process.kill()
        self._process.wait()


class Rig:
    """Processes are named (party, role). `links` has those between parties, and from each process to its own node."""

    def __init__(self, stack, path, parties, with_redis, settings):
        self.path, self.parties = path, range(1, parties + 1)
        self.processes, self.handovers, self.links = {}, [], {}
        self.disks = {p: stack.enter_context(contextlib.closing(Disk(path / f"party{p}"))) for p in self.parties}
        with mock.patch.object(local_cluster, "_FREE_PORTS", _PORTS):
            if with_redis:
                self.redis = Redis(path, *local_cluster.free_ports(1))
                stack.callback(self.redis.kill)
                settings = {"broker": self.redis.url, **settings}
            self.cluster = local_cluster.LocalCluster.prepare(path, parties, **local_cluster.WEAK_POLICY | settings)
        self.folders = self.cluster.folders
        self._wire(stack.enter_context(switchboard()))
        self.clients = {party: stack.enter_context(self.cluster.client(party)) for party in self.parties}
        stack.callback(self.kill_all)

    def start(self, party, role, prepare=None):
        own = self.links.get((party, party, role))
        self.processes[party, role] = Process(
            [ROLES[role], "--dir", str(self.folders[party].path)],
            {"TRIPLEMINT_NODE_PORT": str(own.port)} if own else {},
            self.log(party, role),
            lambda *fields: self.handovers.append(Handover(party, *fields)),
            prepare,
        )

    def start_all(self, roles=ROLES):
        for name in itertools.product(self.parties, roles):
            if name not in self.processes:
                self.start(*name)
        eventually(lambda: all(self._serves(party, roles) for party in self.parties), 300)

    def kill(self, party, role):
        self.processes.pop((party, role)).kill()

    def kill_all(self):
        for name in list(self.processes):
            self.kill(*name)

    def pids(self, party):
        return [process.pid for (owner, _), process in self.processes.items() if owner == party]

    def log(self, party, role):
        return self.path / f"party{party}-{role}.log"

    def logs(self):
        return {log.name: log.read_text(errors="replace") for log in sorted(self.path.glob("*.log"))}

    def _serves(self, party, roles):
        for (owner, role), process in self.processes.items():
            assert process.exit_code is None, self.log(owner, role).read_text()[-2000:]
        with contextlib.suppress(Unavailable):
            if "engine" in roles:
                self.clients[party].computations(limit=1)
            return all(peer["connected"] for peer in self.clients[party].status()["peers"])

    def _wire(self, link_to):
        """The higher party dials, at the ports on a card that is made for it alone."""
        for low, high in itertools.combinations(self.parties, 2):
            folder = self.folders[low]
            for service in SERVICES:
                self.links[high, low, service] = link_to(folder.settings.peer_port(service))
            ports = {service: self.links[high, low, service].port for service in SERVICES}
            self.folders[high].add_peers([folder.card.reissue(folder.signing_key, ports=ports)])
        for party, role in itertools.product(self.parties, ("worker", "engine")):
            self.links[party, party, role] = link_to(self.folders[party].settings.node_port)


@contextlib.contextmanager
def rigged(path, parties, with_redis=False, **settings):
    assert not with_redis or shutil.which("redis-server"), "install redis-server"
    with contextlib.ExitStack() as stack:
        yield Rig(stack, path, parties, with_redis, settings)
