"""The client's files appear whole or not at all, and replace nothing."""

import resource
import stat

import pytest

from tests.online.export.reader import load
from triplemint.client.export_files import staged_files
from triplemint.common.errors import Conflict, InvalidInput, TriplemintError
from triplemint.common.storage.database import DiskFull


@pytest.fixture
def directory(tmp_path):
    return tmp_path / "Player-Data/2-p-253"


def staged(directory, party=1, size=100):
    return staged_files(directory, party, {"Params-Data": 100, f"shares-{party}": size})


def fill(files, party=1, data=b"shares"):
    files.append("Params-Data", b"p")
    files.append(f"shares-{party}", data)
    files.sync()


def test_files_are_private_and_appear_only_when_published(tmp_path, directory):
    with staged(directory) as files:
        fill(files)
        assert not directory.parent.exists()
        assert not any(path.stat().st_mode & 0o077 for path in tmp_path.rglob("*"))
        files.publish()
    assert load(directory) == {"Params-Data": b"p", "shares-1": b"shares"}
    assert {stat.S_IMODE(path.stat().st_mode) for path in directory.iterdir()} == {0o600}
    assert list(tmp_path.iterdir()) == [directory.parent]


def test_a_failure_leaves_nothing_and_removes_what_a_killed_export_left(tmp_path, directory):
    (left := tmp_path / ".triplemint-export-1").mkdir()
    (left / "shares-1").write_bytes(b"old")
    with pytest.raises(KeyboardInterrupt), staged(directory) as files:
        fill(files)
        raise KeyboardInterrupt
    assert not list(tmp_path.iterdir())


def test_an_earlier_export_and_one_under_way_are_refused(directory):
    with staged(directory) as files:
        with pytest.raises(Conflict, match="another export"), staged(directory):
            pass
        fill(files)
        files.publish()
    with pytest.raises(Conflict, match="exists"), staged(directory):
        pass
    assert load(directory)["shares-1"] == b"shares" and list(directory.parent.iterdir()) == [directory]


def test_parties_on_one_machine_can_share_a_directory(tmp_path, directory):
    with staged(directory, 1) as first, staged(directory, 2) as second:
        for party, files in enumerate((first, second), 1):
            fill(files, party)
            files.publish()
    assert load(directory).keys() == {"Params-Data", "shares-1", "shares-2"}
    assert list(tmp_path.iterdir()) == [directory.parent]


def test_a_file_that_appears_meanwhile_is_not_replaced_and_the_export_is_kept(tmp_path, directory):
    with staged(directory) as files:
        fill(files)
        directory.mkdir(parents=True)
        (directory / "shares-1").write_bytes(b"other")
        with pytest.raises(TriplemintError) as failure:
            files.publish()
    (kept,) = tmp_path.glob("export-*")
    assert load(directory) == {"shares-1": b"other"}
    assert load(kept)["shares-1"] == b"shares" and str(kept) in failure.value.hint


def test_too_little_space_and_an_unusable_path_are_found_at_the_start(tmp_path, directory):
    with pytest.raises(DiskFull, match="No stock was spent"), staged(directory, size=2**60):
        pass
    assert not list(tmp_path.iterdir())
    directory.parent.touch()
    with pytest.raises(InvalidInput, match="cannot write"), staged(directory):
        pass


def test_a_write_that_fails_later_is_an_error_and_leaves_nothing(tmp_path, directory):
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    with pytest.raises(DiskFull), staged(directory) as files:
        resource.setrlimit(resource.RLIMIT_FSIZE, (1000, limits[1]))
        try:
            fill(files, data=bytes(2000))
        finally:
            resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert not list(tmp_path.iterdir())
