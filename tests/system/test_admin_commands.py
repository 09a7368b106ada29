"""An operator's commands on a cluster that runs."""

import shutil
import signal

import pytest

import triplemint as tm
from tests.system.clusters import Command, at_every_party, eventually, running

pytestmark = pytest.mark.soak


@tm.program
def keep(p):
    p.store("kept", p.input("x", party=1) + p.input("y", party=2))


@tm.program
def square(p):
    kept = p.load("kept")
    p.output("square", kept * kept)


def compute(cluster, program, name, inputs=None):
    return at_every_party(cluster, lambda client: client.run(program, name=name, inputs=(inputs or {}).get(client.id)))


def problems(folder, code=0):
    checks = Command("doctor", "--dir", folder, "--json").finish(code).json["checks"]
    return {check["code"] for check in checks} - {"ok"}


def test_a_party_rotates_without_losing_stock_and_is_restored_with_its_secrets_and_none(tmp_path, monkeypatch):
    monkeypatch.setenv("TRIPLEMINT_PASSPHRASE", "correct horse battery")
    with running(tmp_path / "cluster", 2, workers=0, stock={"triple": 20, "random": 20}) as cluster:
        one, two = (folder.path for folder in cluster.folders.values())
        assert problems(one) == {"no_worker"}

        Command("rotate", "--dir", one).finish()
        compute(cluster, keep, "keep", {1: {"x": 3}, 2: {"y": 4}})
        Command("peers", "add", "--dir", two, one / "card.json").finish()
        with cluster.client(1) as client:
            client.set_refill(low=1, target=2, kind="random")
        Command("backup", "--dir", one, tmp_path / "backup").finish()
        assert compute(cluster, square, "before") == [{"square": 49}] * 2

        cluster.stop([(1, "serve"), (1, "engine")], signal.SIGKILL)
        assert problems(two, code=1) == {"port_closed", "not_connected", "no_worker"}
        shutil.rmtree(one)
        Command("restore", "--dir", one, tmp_path / "backup").finish()
        cluster.start_all(workers=1)

        def available(kind):
            pools = at_every_party(cluster, tm.Party.inventory)
            return [sum(pool["available"] for pool in own if pool["kind"] == kind) for own in pools]

        assert available("triple") == [0, 0]
        with pytest.raises(tm.TriplemintError, match="not enough stock"):
            compute(cluster, square, "spent")

        eventually(lambda: all(available("random")))
        at_every_party(cluster, lambda client: client.prepare(square).wait())
        assert compute(cluster, square, "after") == [{"square": 49}] * 2
        assert problems(one) == set()
