import pytest

from tests.files.reading import Files


@pytest.fixture
def files(tmp_path):
    return Files(tmp_path)
