"""A network of the test's own. Each party has a namespace, whose only way out is a TUN device that a thread here reads.

The namespaces have no names, so they end with their last process and descriptor, however the test does.
"""

import contextlib
import ctypes
import fcntl
import os
import select
import shutil
import struct
import subprocess
import threading
import time
from collections import Counter, deque

from triplemint import connect
from triplemint.common.party.folder import PartyFolder
from triplemint.local_cluster import LocalCluster

PORTS = (8100, 8101, 8102, 8103)
ENGINE_PEER_PORT = PORTS[3]
PASS, DROP, RESET = "pass", "drop", "reset"

_CLONE_NEWNET, _TUNSETIFF, _TUN_WITHOUT_HEADER = 0x40000000, 0x400454CA, 0x1001
_SYN, _RST, _ACK = 2, 4, 16
_libc = ctypes.CDLL(None, use_errno=True)


def host(party):
    return f"192.0.2.{party}"


def why_not():
    """What this machine lacks, if anything."""
    if not (shutil.which("ip") and shutil.which("tc")):
        return "iproute2 is not installed"
    if not os.access("/dev/net/tun", os.W_OK) or subprocess.run(["unshare", "-n", "true"], check=False).returncode:
        return "making network namespaces needs root and /dev/net/tun"
    return None


def _checked(result):
    if result:
        raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))


class Packet:
    def __init__(self, data):
        self.data, self._tcp = data, 4 * (data[0] & 15)
        self.parties = frozenset((data[15], data[19]))
        self.ports = struct.unpack_from(">HH", data, self._tcp)
        self.flow = frozenset(zip((data[15], data[19]), self.ports, strict=True))
        self.flags = data[self._tcp + 13]
        self.size = len(data) - self._tcp - 4 * (data[self._tcp + 12] >> 4)

    def rejection(self):
        """What a firewall that rejects would answer (RFC 9293, section 3.10.7.1)."""
        sequence, acknowledged = struct.unpack_from(">II", self.data, self._tcp + 4)
        numbers = (acknowledged, 0, 0x50, _RST) if self.flags & _ACK else (0, (sequence + 1) % 2**32, 0x50, _RST | _ACK)
        addresses = self.data[16:20] + self.data[12:16]
        tcp = struct.pack(">HHIIBBH", *self.ports[::-1], *numbers, 0)
        tcp += _checksum(addresses + struct.pack(">HH", 6, 20) + tcp) + bytes(2)
        ip = struct.pack(">BBHIBB", 0x45, 0, 40, 0, 64, 6)
        return ip + _checksum(ip + addresses) + addresses + tcp


def _checksum(data):
    return (-int.from_bytes(data) % 0xFFFF).to_bytes(2)


class Network(contextlib.ExitStack):
    """`rule(packet)` says what becomes of each TCP packet, and `delay` how long it takes."""

    def __init__(self, parties):
        super().__init__()
        self.rule, self.delay = lambda packet: PASS, 0.0
        self._namespaces, self._devices, self._stopping = {}, {}, False
        for party in range(1, parties + 1):
            with self._returning():
                _checked(_libc.unshare(_CLONE_NEWNET))
                self._namespaces[party] = self._open("/proc/thread-self/ns/net", os.O_RDONLY)
                self._devices[party] = self._open("/dev/net/tun", os.O_RDWR)
            with self.inside(party):
                fcntl.ioctl(self._devices[party], _TUNSETIFF, struct.pack("16sH22x", b"wan", _TUN_WITHOUT_HEADER))
                commands = f"link set lo up\naddress add {host(party)}/24 dev wan\nlink set wan txqueuelen 5000 up\n"
                subprocess.run(["ip", "-batch", "-"], input=commands, text=True, check=True)
        router = threading.Thread(target=self._route, daemon=True)
        router.start()
        self.callback(router.join)
        self.callback(setattr, self, "_stopping", True)

    @contextlib.contextmanager
    def inside(self, party):
        """This thread's new sockets and processes are the party's."""
        with self._returning():
            _checked(_libc.setns(self._namespaces[party], _CLONE_NEWNET))
            yield

    @contextlib.contextmanager
    def under(self, rule=lambda packet: PASS, delay=0.0):
        self.rule, self.delay = rule, delay
        try:
            yield
        finally:
            self.rule, self.delay = lambda packet: PASS, 0.0

    @contextlib.contextmanager
    def throttled(self, rate, *parties):
        """What these parties send."""

        def shape(*words):
            for party in parties:
                with self.inside(party):
                    subprocess.run(["tc", "qdisc", words[0], "dev", "wan", "root", *words[1:]], check=True)

        shape("add", "tbf", "rate", rate, "burst", "16kb", "latency", "200ms")
        try:
            yield
        finally:
            shape("del")

    def _open(self, path, flags):
        descriptor = os.open(path, flags)
        self.callback(os.close, descriptor)
        return descriptor

    @contextlib.contextmanager
    def _returning(self):
        node_address = os.open("/proc/thread-self/ns/net", os.O_RDONLY)
        try:
            yield
        finally:
            _checked(_libc.setns(node_address, _CLONE_NEWNET))
            os.close(node_address)

    def _route(self):
        under_way = deque()
        while not self._stopping:
            pause = max(0, under_way[0][0] - time.monotonic()) if under_way else 0.1
            for device in select.select(list(self._devices.values()), [], [], pause)[0]:
                data = os.read(device, 65_536)
                if data[0] >> 4 != 4 or data[9] != 6:
                    continue
                fate = self.rule(packet := Packet(data))
                if fate == PASS or (fate == RESET and not packet.flags & _RST):
                    under_way.append((time.monotonic() + self.delay, data if fate == PASS else packet.rejection()))
            while under_way and under_way[0][0] <= time.monotonic():
                data = under_way.popleft()[1]
                os.write(self._devices[data[19]], data)


class Partition:
    """A rule. Once a new connection of engines has carried `after` bytes, packets between the sides meet `fate`."""

    def __init__(self, fate, side, other, after):
        self.began_at, self._fate, self._sides, self._after, self._carried = None, fate, (side, other), after, {}

    def __call__(self, packet):
        if not all(packet.parties & side for side in self._sides):
            return PASS
        if packet.flags & _SYN and ENGINE_PEER_PORT in packet.ports:
            self._carried[packet.flow] = 0
        if self.began_at is None and packet.flow in self._carried:
            self._carried[packet.flow] += packet.size
            if self._carried[packet.flow] > self._after:
                self.began_at = time.monotonic()
        return PASS if self.began_at is None else self._fate

    def has_lasted(self, seconds):
        return self.began_at is not None and time.monotonic() > self.began_at + seconds


class Resets:
    """A rule that resets a connection once it has carried `after` bytes, and twice as many after each reset like it."""

    def __init__(self, after):
        self._after, self._carried, self._broken, self._earlier = after, Counter(), set(), Counter()

    def __call__(self, packet):
        like = packet.parties, min(packet.ports)
        self._carried[packet.flow] += packet.size
        if packet.flow not in self._broken and self._carried[packet.flow] > self._after << self._earlier[like]:
            self._broken.add(packet.flow)
            self._earlier[like] += 1
        return RESET if packet.flow in self._broken else PASS


class FarCluster(LocalCluster):
    """Use each client in a `with`, and in one thread."""

    def __init__(self, path, network, parties):
        folders = [
            PartyFolder.create(path / f"party{party}", f"party{party}", host(party), PORTS, peer_host=host(party))
            for party in range(1, parties + 1)
        ]
        for folder in folders:
            folder.add_peers([other.card for other in folders])
        super().__init__(path, folders)
        self.network = network

    @contextlib.contextmanager
    def client(self, party):
        folder = self.folders[party]
        urls = {"url": folder.settings.url("node"), "engine_url": folder.settings.url("engine")}
        with self.network.inside(party), connect(**urls, token=folder.token) as client:
            yield client

    def start(self, party, role, *options):
        with self.network.inside(party):
            super().start(party, role, *options)

    def logged(self, role, words):
        """How often all parties' logs of this role have said so."""
        return sum(self.log(party, role).read_text().count(words) for party in self.folders)
