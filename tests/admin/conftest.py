import sys
from types import SimpleNamespace

import pytest

from triplemint.cli.main import main
from triplemint.local_cluster import LocalCluster


@pytest.fixture
def folders(tmp_path):
    return LocalCluster.prepare(tmp_path / "cluster", 3).folders


@pytest.fixture
def command(capsys, monkeypatch):
    """Run the command line in this process, which is faster than starting another."""

    def run(*arguments, code=0):
        monkeypatch.setattr(sys, "argv", ["triplemint", *map(str, arguments)])
        monkeypatch.setattr("triplemint.cli.output._printed_json", False)
        with pytest.raises(SystemExit) as end:
            main()
        out, err = capsys.readouterr()
        assert end.value.code == code, out + err
        return SimpleNamespace(out=out, err=err)

    return run
