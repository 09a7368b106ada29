"""The guide's script for running MP-SPDZ, with a shell script in the place of MP-SPDZ."""

import os
import re
import subprocess

import pytest

from tests import ROOT


@pytest.mark.parametrize(("ending", "leftovers"), [("exit 0", 0), ("exit 1", 0), ("kill -9 $PPID", 1)])
def test_the_guides_script_cannot_run_twice_on_one_export(tmp_path, ending, leftovers):
    (script,) = re.findall(r"```sh\n(\(\n.*?)```", (ROOT / "docs/guide/mp-spdz.md").read_text(), re.DOTALL)
    files = {
        "Player-Data/3-p-253/Params-Data": "101\n1\n",
        "Player-Data/Input-P0-0": "7\n",
        "Programs/auction": "code\n",
        "Player-Online.x": f'#!/bin/sh\necho "$@"; cat Player-Data/*/Params* Player-Data/Input* Programs/*; {ending}\n',
    }
    for name, text in files.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)
    (tmp_path / "Player-Online.x").chmod(0o700)

    environment = os.environ | {"PLAYER": "0", "HOST": "localhost"}
    first, second = (
        subprocess.run(["bash", "-c", script], cwd=tmp_path, env=environment, capture_output=True, text=True)
        for _ in range(2)
    )
    assert first.stdout == "-N 3 -p 0 -h localhost -P 101 auction\n101\n1\n7\ncode\n"
    assert second.returncode and not second.stdout
    assert len(list(tmp_path.glob("run.*"))) == leftovers and (tmp_path / "Player-Data/Input-P0-0").exists()
