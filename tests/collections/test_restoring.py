"""A backup of a party that has collections, results and transcripts."""

import io
import shutil

import pytest

from tests.collections.engines import NAME
from tests.upkeep.test_backup import PASSPHRASE, quick_keys, saved  # noqa: F401
from triplemint.online.collections.desk import CollectionClosed
from triplemint.upkeep.backup import restore


async def lose_and_restore(engines, party, data):
    await engines.stop(party)
    shutil.rmtree(path := engines.folders[party].path)
    restored = restore(io.BytesIO(data), PASSPHRASE, path)
    engines.folders[party] = restored.folder
    await engines.restart(party)
    return restored


async def test_an_open_collection_comes_back_stopped_and_closes_with_rows_from_before_and_after_the_backup(engines):
    await engines.open()
    engines.submit(await engines.invite(), 5)
    data = saved(engines.folders[2])
    engines.submit(await engines.invite(), -3)

    assert (await lose_and_restore(engines, 2, data)).stopped == [NAME]

    found = engines.collections[2].get(NAME)
    assert (found.state, found.filled) == ("stopped", [0])
    assert found.needs["triple"] >= 2 * 4
    assert "restored from a backup" in found.error.detail
    with pytest.raises(CollectionClosed):
        engines.submit(await engines.invite(), 1)
    assert await engines.result() == ([5, -3, 0], [1, 1, 0])


async def test_a_closed_collection_a_result_and_its_transcript_come_back(orlandi):
    orlandi.submit(await orlandi.invite(), 5)
    await orlandi.close()
    rows = await orlandi.read(transcript=True)

    def held():
        engine = orlandi.engines[1]
        return orlandi.collections[1].all(), engine.get("reveal1"), engine.transcript("reveal1")

    before = held()
    assert (await lose_and_restore(orlandi, 1, saved(orlandi.folders[1]))).stopped == []
    assert held() == before
    assert await orlandi.read() == rows
