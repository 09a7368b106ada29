"""The fixtures that `make.py` wrote. Each set comes from an earlier release of triplemint."""

import json
import tarfile
from pathlib import Path

CLUSTERS = sorted(Path(__file__).parent.glob("cluster-*"))
COLLECTIONS = sorted(Path(__file__).parent.glob("collections-*"))
TRANSCRIPTS = sorted(Path(__file__).parent.glob("transcript-*"))


def read(fixtures, name):
    return json.loads((fixtures / f"{name}.json").read_text())


def unpack(fixtures, path):
    with tarfile.open(fixtures / "folders.tar.xz") as archive:
        for entry in archive:
            (file := path / entry.name).parent.mkdir(0o700, parents=True, exist_ok=True)
            file.touch(entry.mode)
            file.write_bytes(archive.extractfile(entry).read())
    return path
