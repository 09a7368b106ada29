"""A backup of a party that has collections, results and transcripts."""

import io
import shutil
import sqlite3

import pytest

from tests.admin.test_backup import PASSPHRASE, quick_keys, saved  # noqa: F401
from tests.online.collections.engines import NAME
from tests.online.collections.test_closing import close_until_the_rows_are_fixed, close_until_the_shares_are_pending
from triplemint.admin.backup import restore
from triplemint.common.errors import Conflict
from triplemint.online.collections.submission_handler import CollectionClosed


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
        return orlandi.collections[1].all(), engine.get("reveal1"), bytes(engine.transcript("reveal1"))

    before = held()
    assert (await lose_and_restore(orlandi, 1, saved(orlandi.folders[1]))).stopped == []
    assert held() == before
    assert await orlandi.read() == rows


@pytest.mark.guards("Each closing stores its shares under an id of its own")
async def test_shares_from_an_unfinished_closing_do_not_pass_for_those_of_the_next(engines, monkeypatch):
    await engines.open()
    engines.submit(await engines.invite(), 5)
    await close_until_the_shares_are_pending(engines, monkeypatch)
    data = saved(engines.folders[2])
    await engines.close()
    await lose_and_restore(engines, 2, data)

    results = await engines.run("after")

    if engines.protocol == "dgkn":
        assert all((each.outputs["values"], each.cheaters) == ([5, 0, 0], []) for each in results.values())
    else:
        assert {each.error.code for each in results.values()} == {"secret_mismatch"}
        assert engines.collections[2].get(NAME).state == "stopped"


@pytest.mark.parametrize("state", ["open", "stopped"])
async def test_under_dgkn_a_party_that_is_restored_to_before_closing_recovers_its_shares(dgkn, monkeypatch, state):
    dgkn.submit(await dgkn.invite(), 5)
    if state == "stopped":
        await close_until_the_rows_are_fixed(dgkn, monkeypatch, dgkn.store(3).rows(dgkn.manifest)[0])
    data = saved(dgkn.folders[2])
    await dgkn.close()
    await lose_and_restore(dgkn, 2, data)
    dgkn.collections[2].close(NAME, 0.01)
    assert "run the program" in (await dgkn.ended())[2].error.hint
    await dgkn.restart(2)

    assert await dgkn.read() == ([5, 0, 0], [1, 0, 0])
    assert dgkn.collections[2].get(NAME).state == "closed"


@pytest.mark.parametrize("collections_too", [True, False])
async def test_under_dgkn_a_party_whose_stores_went_back_recovers_its_shares(dgkn, collections_too):
    dgkn.submit(await dgkn.invite(), 5)
    dgkn.store(2)._db._connection.backup(copy := sqlite3.connect(":memory:"))
    await dgkn.close()
    if collections_too:
        copy.backup(dgkn.store(2)._db._connection)
    copy.close()
    await dgkn.stop(2)
    for file in dgkn.folders[2].path.glob("engine.*"):
        file.unlink()
    await dgkn.restart(2)

    assert await dgkn.read() == ([5, 0, 0], [1, 0, 0])


@pytest.mark.guards(
    "A party without shares starts no run, unless it lost them", "service._require_recoverable", "raise Conflict 1"
)
async def test_a_restored_party_that_has_joined_an_unfinished_closing_starts_no_run(dgkn, monkeypatch):
    row = dgkn.contribution(await dgkn.invite()).send(dgkn.bits(5))
    await lose_and_restore(dgkn, 2, saved(dgkn.folders[2]))
    await close_until_the_rows_are_fixed(dgkn, monkeypatch, row)
    for party in (1, 2):
        with pytest.raises(Conflict, match="not closed"):
            dgkn.submit_program(party, "early")


async def test_under_orlandi_a_party_that_is_restored_to_before_closing_is_told_to_restore_a_newer_backup(orlandi):
    orlandi.submit(await orlandi.invite(), 5)
    older = saved(orlandi.folders[2])
    await orlandi.close()
    newer = saved(orlandi.folders[2])

    await lose_and_restore(orlandi, 2, older)
    with pytest.raises(Conflict, match=r"was restored.*restore a newer backup"):
        orlandi.submit_program(2, "early")

    await lose_and_restore(orlandi, 2, newer)
    assert await orlandi.read() == ([5, 0, 0], [1, 0, 0])
