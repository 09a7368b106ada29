"""Seeded faults against a cluster at work. The seed fixes the faults and the work, but not how they interleave."""

import contextlib
import random
import signal
import time
from collections import Counter
from functools import partial

from tests.faults.rig import ROLES
from tests.system.clusters import eventually

LONGEST_FAULT = 1.5
# After so many faults, jobs and computations of every grade of stock must each have succeeded anew.
FAULTS_PER_FLOOR = 10
_RECOVERY_SECONDS = 400


@contextlib.contextmanager
def killed(role, rig, party, chance):
    rig.kill(party, role)
    yield
    rig.start(party, role)


@contextlib.contextmanager
def stopped(role, rig, party, chance):
    process = rig.processes[party, role]
    process.signal(signal.SIGSTOP)
    yield
    process.signal(signal.SIGCONT)


@contextlib.contextmanager
def party_killed(rig, party, chance):
    with contextlib.ExitStack() as stack:
        for role in ROLES:
            stack.enter_context(killed(role, rig, party, chance))
        yield


@contextlib.contextmanager
def lattice_withdrawn(rig, party, chance):
    def restart_with(generator):
        rig.kill(party, "node")
        rig.folders[party] = rig.folders[party].reconfigure(generator=generator)
        rig.start(party, "node")

    restart_with("paillier")
    yield
    restart_with("lattice")


@contextlib.contextmanager
def redis_restarted(rig, party, chance):
    rig.redis.kill()
    yield
    rig.redis.start()


@contextlib.contextmanager
def redis_emptied(rig, party, chance):
    yield
    rig.redis.empty()


@contextlib.contextmanager
def links_broken(state, rig, party, chance):
    """Some of a party's links: to other parties, or from its worker and engine to its node."""
    own = [link for (one, other, _), link in rig.links.items() if party in (one, other)]
    links = chance.sample(own, chance.randint(1, len(own)))
    for link in links:
        link.set(state)
    yield
    for link in links:
        link.set("whole")


@contextlib.contextmanager
def disk_full(rig, party, chance):
    rig.disks[party].fill(rig.pids(party))
    yield
    rig.disks[party].free(rig.pids(party))


FAULTS = {
    **{f"kill -9, {role}": partial(killed, role) for role in ROLES},
    "kill -9, whole party": party_killed,
    **{f"SIGSTOP, {role}": partial(stopped, role) for role in ROLES},
    "lattice withdrawn": lattice_withdrawn,
    "Redis restarted": redis_restarted,
    "Redis emptied": redis_emptied,
    "links cut": partial(links_broken, "cut"),
    "links stalled": partial(links_broken, "stalled"),
    "disk full": disk_full,
}


def schedule(seed, count, parties):
    """Groups of (kind, party, seconds). Kinds come in shuffled rounds, and a third of the groups overlap two faults."""
    chance, kinds = random.Random(seed), []
    while len(kinds) < count:
        kinds += chance.sample(list(FAULTS), len(FAULTS))
    del kinds[count:]
    while kinds:
        size = 2 if chance.random() < 1 / 3 and not all("Redis" in kind for kind in kinds[:2]) else 1
        group, kinds = kinds[:size], kinds[size:]
        victims = chance.sample(parties, len(group))
        yield [(kind, party, chance.uniform(0.1, LONGEST_FAULT)) for kind, party in zip(group, victims, strict=True)]


def soak(rig, workload, seed, count):
    """Returns the faults by kind. Some work must succeed after each, and no process may end by itself."""
    chance, done = random.Random(seed), Counter()

    def await_progress(lanes, before):
        def progressed():
            workload.raise_failures()
            for name, process in rig.processes.items():
                assert process.exit_code is None, f"{name} has ended: {rig.log(*name).read_text()[-2000:]}"
            return lanes(workload.successes[lane] > before[lane] for lane in workload.lanes)

        eventually(progressed, _RECOVERY_SECONDS)

    await_progress(all, Counter())
    for group in schedule(seed, count, list(rig.parties)):
        time.sleep(chance.uniform(0, 0.5))
        with contextlib.ExitStack() as faults:
            for kind, party, seconds in group:
                print(f"{time.strftime('%X')} fault {done.total() + 1}: {kind}, party {party}", flush=True)
                faults.enter_context(FAULTS[kind](rig, party, chance))
                done[kind] += 1
                time.sleep(seconds)
        floor_is_due = done.total() % FAULTS_PER_FLOOR < len(group) or done.total() == count
        await_progress(all if floor_is_due else any, workload.successes.copy())
    return done
