"""What the operating system or the container platform around a party must not be able to spoil."""

import os
import stat
import subprocess
import sys

import pytest

from triplemint.common.errors import InvalidInput
from triplemint.common.party.folder import PartyFolder, write_private
from triplemint.common.party.settings import check_variables
from triplemint.common.storage.database import Database
from triplemint.local_cluster import LocalCluster

REPORT_AT_EXIT = """
import atexit, ctypes, resource, sys
from triplemint.cli.main import main
resource.setrlimit(resource.RLIMIT_CORE, (resource.getrlimit(resource.RLIMIT_CORE)[1],) * 2)
PR_GET_DUMPABLE = 3
atexit.register(lambda: print(resource.getrlimit(resource.RLIMIT_CORE), ctypes.CDLL(None).prctl(PR_GET_DUMPABLE)))
main()
"""


@pytest.fixture
def folder(tmp_path):
    return LocalCluster.prepare(tmp_path, 2).folders[1]


@pytest.mark.skipif(sys.platform != "linux", reason="prctl is Linux's")
def test_a_command_cannot_dump_core_to_a_file_or_to_a_crash_reporter():
    command = [sys.executable, "-P", "-c", REPORT_AT_EXIT, "serve", "--help"]

    assert subprocess.run(command, capture_output=True, text=True).stdout.endswith("(0, 0) 0\n")


def test_the_variables_that_kubernetes_sets_for_services_are_not_taken_for_settings(folder, monkeypatch):
    for service in ("TRIPLEMINT", "TRIPLEMINT_NODE", "TRIPLEMINT_ENGINE_PEER", "TRIPLEMINT_BROKER"):
        for name, value in {
            "SERVICE_HOST": "10.0.0.11",
            "SERVICE_PORT": "8100",
            "SERVICE_PORT_REST": "8100",
            "PORT": "tcp://10.0.0.11:8100",
            "PORT_8100_TCP": "tcp://10.0.0.11:8100",
            "PORT_8100_TCP_PROTO": "tcp",
            "PORT_8100_TCP_PORT": "8100",
            "PORT_8100_TCP_ADDR": "10.0.0.11",
        }.items():
            monkeypatch.setenv(f"{service}_{name}", value)

    assert (PartyFolder(folder.path).settings, check_variables()) == (folder.settings, [])
    monkeypatch.setenv("TRIPLEMINT_NODE_PORT", "9000")
    assert PartyFolder(folder.path).settings.node_port == 9000
    monkeypatch.setenv("TRIPLEMINT_PORT", "9000")
    with pytest.raises(InvalidInput, match="TRIPLEMINT_PORT is not a setting"):
        PartyFolder(folder.path)


def test_a_private_file_is_synced_and_then_the_directory_that_names_it(tmp_path, monkeypatch):
    synced, path = [], tmp_path / "key"
    monkeypatch.setattr(os, "fsync", lambda file: synced.append((stat.S_ISDIR(os.fstat(file).st_mode), path.exists())))

    write_private(path, "secret")

    assert synced == [(False, False), (True, True)]


def test_a_store_asks_macos_to_flush_the_drives_cache(folder):
    db = Database(folder, "node", ["CREATE TABLE notes (text)"])

    assert db.execute("PRAGMA fullfsync").fetchone()[0] == 1
    db.close()
