"""Simulated users who keep ordering stock and running computations through faults, and record every answer."""

import contextlib
import itertools
import random
import threading
import time
from collections import Counter

from tests.system.clusters import dot
from triplemint.client.records import UNFINISHED
from triplemint.common.errors import NotFound, TriplemintError

# The cluster must have chosen lattice. Its stock is in other pools than the insecure stock of the Paillier generator.
GRADES = {
    "orlandi": {"protocol": "orlandi", "security": 1, "insecure": True},
    "lattice": {"protocol": "orlandi", "security": 1, "insecure": False},
    "dgkn": {"protocol": "dgkn", "security": 1},
}
# A job's size by kind. Those of lattice and dgkn pass the 1,024 items that are sealed together.
_COUNTS = {
    "orlandi": {"triple": (6, 12), "random": (20, 60)},
    "lattice": {"triple": (50, 1300), "random": (50, 1300)},
    "dgkn": {"triple": (50, 1300), "random": (50, 1300)},
}
_LONGEST = {"orlandi": 2, "lattice": 100, "dgkn": 100}
_JOB_OPTIONS = {"orlandi": {"key_bits": 1024}, "lattice": {"generator": "lattice"}, "dgkn": {}}
_PAUSE_SECONDS = 0.25


def order(client, protocol, kind, count, **options):
    return client.order(count, kind=kind, **GRADES[protocol], **_JOB_OPTIONS[protocol], **options).jobs[0]


class Workload:
    """`successes` counts by (protocol, "job" or "computation"). `reports` are computations as a party showed them."""

    def __init__(self, clients, seed, timeout):
        self.successes, self.errors, self.expected, self.reports, self.ordered = Counter(), Counter(), {}, [], []
        self._clients, self._seed, self._timeout = clients, seed, timeout
        self._stopping, self._failures = threading.Event(), []
        self.lanes = list(itertools.product(GRADES, ("job", "computation")))

    @contextlib.contextmanager
    def running(self):
        threads = [threading.Thread(target=self._keep_busy, args=lane, daemon=True) for lane in self.lanes]
        for thread in threads:
            thread.start()
        try:
            yield self
        finally:
            self._stopping.set()
        for thread in threads:
            thread.join()
        self.raise_failures()

    def raise_failures(self):
        for failure in self._failures:
            raise failure

    def run_job(self, protocol, kind, count, party):
        """Whether it succeeded. A node that was halted by incidents is resumed, as its operator would."""
        client = self._clients[party]
        job = order(client, protocol, kind, count)
        self.ordered.append((party, job["id"]))
        while job["state"] in UNFINISHED and not self._stopping.is_set():
            with self._noting_errors():
                job = client.job(job["id"], wait=1)
        if job["error"]:
            self.errors[job["error"]["code"]] += 1
            for each in self._clients.values():
                if each.status()["halted"]:
                    each.resume()
        return job["state"] == "succeeded"

    def run_computation(self, protocol, name, x, y):
        """Whether it succeeded at all parties. Once it has failed at one, those that still wait withdraw it."""
        self.expected[name] = {"dot": sum(a * b for a, b in zip(x, y, strict=True))}
        program, inputs = dot.compile(len(self._clients), {"length": len(x)}), {1: {"x": x}, 2: {"y": y}}
        unfinished, succeeded, doomed = dict(self._clients), 0, False
        for party, client in self._clients.items():
            with self._noting_errors():
                if not doomed:
                    doomed = True
                    client.submit(
                        program, name=name, inputs=inputs.get(party), timeout=self._timeout, **GRADES[protocol]
                    )
                    doomed = False
        while unfinished and not self._stopping.is_set():
            for party, client in list(unfinished.items()):
                with self._noting_errors():
                    shown = _look(client, name, withdraw=doomed)
                    if shown is None or shown["state"] not in UNFINISHED:
                        del unfinished[party]
                        succeeded += bool(shown and shown["state"] == "succeeded")
                        doomed |= not shown or shown["state"] != "succeeded"
                        self._note(party, shown)
        return succeeded == len(self._clients)

    def _note(self, party, computation):
        if computation:
            self.reports.append((party, computation))
            if computation["error"]:
                self.errors[computation["error"]["code"]] += 1

    def _keep_busy(self, protocol, activity):
        chance = random.Random(f"{self._seed}/{protocol}/{activity}")
        try:
            for number in itertools.count():
                if self._stopping.wait(_PAUSE_SECONDS):
                    return
                with self._noting_errors():
                    self.successes[protocol, activity] += self._act(chance, protocol, activity, number)
        except Exception as failure:
            self._failures.append(failure)

    def _act(self, chance, protocol, activity, number):
        party = chance.choice(list(self._clients))
        pools = [pool for pool in self._clients[party].inventory() if GRADES[protocol].items() <= pool.items()]
        stock = Counter({pool["kind"]: pool["available"] for pool in pools})
        if activity == "job":
            kind = "random" if stock["random"] < 3 * stock["triple"] else "triple"
            return self.run_job(protocol, kind, chance.randint(*_COUNTS[protocol][kind]), party)
        length = min(chance.randint(1, _LONGEST[protocol]), stock["triple"], stock["random"] // 3)
        x, y = ([chance.randint(-(10**6), 10**6) for _ in range(length)] for _ in "xy")
        return length > 0 and self.run_computation(protocol, f"{protocol}-{number}", x, y)

    @contextlib.contextmanager
    def _noting_errors(self):
        try:
            yield
        except TriplemintError as error:
            self.errors[error.code] += 1
            time.sleep(_PAUSE_SECONDS)


def _look(client, name, withdraw):
    try:
        computation = client.computation(name, wait=0.25)
        return client.delete(name) if withdraw and computation["state"] == "waiting" else computation
    except NotFound:
        return None
