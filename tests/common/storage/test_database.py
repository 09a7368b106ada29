import sqlite3

import pytest

from triplemint.common.errors import InvalidInput
from triplemint.common.storage.database import Database
from triplemint.local_cluster import LocalCluster


def test_an_old_sqlite_is_refused_before_any_file_is_created(tmp_path, monkeypatch):
    folder = LocalCluster.prepare(tmp_path, 2).folders[1]
    monkeypatch.setattr(sqlite3, "sqlite_version_info", (3, 34, 1))
    monkeypatch.setattr(sqlite3, "sqlite_version", "3.34.1")

    with pytest.raises(InvalidInput, match=r"needs SQLite 3\.35 or later, and this Python has 3\.34\.1"):
        Database(folder, "node", [])
    assert not list(folder.path.glob("node.*"))
