"""One party's node and engine as real processes, each with a memory limit. The other party never starts."""

import contextlib
import socket

import httpx
import psutil

from tests.system.clusters import eventually, http
from triplemint.local_cluster import LocalCluster

# The memory that a process may use beyond its idle size.
SPARE_BYTES = 1 << 30
ROLES = {"node": "serve", "engine": "engine"}


class Services:
    def __init__(self, cluster, stack):
        self.folder = cluster.folders[1]
        self.clients = {service: stack.enter_context(http(cluster, 1, service)) for service in ROLES}
        self.node, self.engine = self.clients.values()
        self._logs = {cluster.log(1, role): 0 for role in ROLES.values()}
        self._processes = [psutil.Process(cluster.processes[1, role].pid) for role in ROLES.values()]
        eventually(self._serving)
        for process in self._processes:
            process.rlimit(psutil.RLIMIT_AS, (process.memory_info().vms + SPARE_BYTES,) * 2)

    def cpu_seconds(self):
        return sum(sum(process.cpu_times()[:2]) for process in self._processes)

    def connect(self, service):
        return socket.create_connection(("127.0.0.1", self.folder.settings.api_port(service)), 120)

    def socket_url(self, service, path):
        return self.folder.settings.url(service).replace("http", "ws") + path

    def assert_well(self):
        """Assert that both services respond, and have logged no error since the last call."""
        assert self._serving()
        for log, seen in self._logs.items():
            text = log.read_text()
            self._logs[log] = len(text)
            assert not any(sign in text[seen:] for sign in ("Traceback", " ERROR ", "panicked")), text[seen:][-6000:]

    def _serving(self):
        with contextlib.suppress(httpx.TransportError):
            return all(client.get("/v1/party").is_success for client in self.clients.values())
        return False


@contextlib.contextmanager
def lone_party(path):
    with LocalCluster.prepare(path, 2, accept_timeout=3600) as cluster, contextlib.ExitStack() as stack:
        for role in ROLES.values():
            cluster.start(1, role)
        services = Services(cluster, stack)
        yield services
        services.assert_well()
