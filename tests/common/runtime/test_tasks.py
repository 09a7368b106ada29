import asyncio

from triplemint.api.node import Node
from triplemint.common.runtime import tasks
from triplemint.local_cluster import LocalCluster


async def test_a_background_task_that_fails_is_logged_while_it_is_still_referred_to(caplog):
    async def pump():
        raise ValueError("broken")

    await asyncio.wait([task := tasks.spawn(pump())])

    assert task.done() and "pump" in caplog.text and "ValueError: broken" in caplog.text


async def test_a_nodes_link_that_fails_unexpectedly_is_logged_and_made_again(tmp_path, monkeypatch, caplog):
    monkeypatch.setattr(tasks, "FIRST_PAUSE", 0)
    first, second = (Node(folder, lambda tasks: None) for folder in LocalCluster.prepare(tmp_path, 2).folders.values())

    async def fail_once(*arguments):
        del second.mesh.link
        raise ValueError("broken")

    second.mesh.link = fail_once
    async with first.running(), second.running():
        assert await second.context.changes.until(lambda: not second.context.absent, 60)

    assert "the link to party 1 failed" in caplog.text
