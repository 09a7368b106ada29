import pytest

from tests.files.frames import ALL_WRITERS
from tests.files.reading import Files


@pytest.fixture
def files(tmp_path):
    return Files(tmp_path)


@pytest.fixture
def saved(tmp_path):
    def save(data, name):
        ALL_WRITERS[name](data, tmp_path / name)
        return tmp_path / name

    return save
