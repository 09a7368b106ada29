"""Find a service's crash points automatically. Every commit and send is one, so a new one needs no new test."""

import contextlib
import os
import signal
from pathlib import Path

from websockets.asyncio.connection import Connection

from triplemint.common.net.websocket import FrameConnection
from triplemint.common.storage.database import Database
from triplemint.online.engine.stock_client import ReservationClient


def watch_commits(patch, around):
    """Every commit that changes a store happens within `with around(db)`. `patch` works like `setattr`."""
    honest_transaction, honest_execute = Database.transaction, Database.execute

    @contextlib.contextmanager
    def transaction(db):
        outermost, before = not db._connection.in_transaction, db._connection.total_changes
        with contextlib.ExitStack() as stack, honest_transaction(db):
            yield
            if outermost and db._connection.total_changes != before:
                stack.enter_context(around(db))

    def execute(db, sql, *parameters):
        commits = not db._connection.in_transaction and sql.split()[0] in ("INSERT", "UPDATE", "DELETE")
        with around(db) if commits else contextlib.nullcontext():
            return honest_execute(db, sql, *parameters)

    patch(Database, "transaction", transaction)
    patch(Database, "execute", execute)


def die_at(number, trigger):
    """Run in a process that is starting: `kill -9` it at its `number`th step once the file `trigger` exists.

    The steps are before and after each commit, each websocket frame, and each call of an engine to its node.
    """
    left = [number]

    def step():
        left[0] -= Path(trigger).exists()
        if left[0] == 0:
            os.kill(os.getpid(), signal.SIGKILL)

    @contextlib.contextmanager
    def around(_=None):
        step()
        yield
        step()

    def stepping(honest):
        async def call(*arguments, **options):
            with around():
                return await honest(*arguments, **options)

        return call

    watch_commits(setattr, around)
    Connection.send = stepping(Connection.send)
    FrameConnection.write = around()(FrameConnection.write)
    ReservationClient._call = stepping(ReservationClient._call)
