"""Checksums over a store's rows. SQLite has none, and would hand back a row with a flipped bit as if it were true.

A table's tally is the XOR of its rows' checksums. Triggers keep it in the transaction that changes the table, so a row
that is altered, lost or brought back by anything else no longer adds up. Long blobs count only by their length: they
are sealed, and are checked when they are opened. This guards against accidents, not against the folder's owner.
"""

import hashlib
import sqlite3

_SCHEMA = "the schema"
_SHORT_BLOB = 64


def checksum(*values: object) -> int:
    # SQLite may give a whole number in a REAL column either way.
    plain = [int(value) if isinstance(value, float) and value.is_integer() else value for value in values]
    return int.from_bytes(hashlib.blake2b(ascii(plain).encode(), digest_size=8).digest(), signed=True)


class Tallies:
    def __init__(self, connection: sqlite3.Connection) -> None:
        self._connection = connection
        connection.create_function("checksum", -1, checksum, deterministic=True)
        connection.create_function("fold", -1, lambda tally, *row: tally ^ checksum(*row), deterministic=True)
        # Or a row that INSERT OR REPLACE removes would fire no trigger.
        connection.execute("PRAGMA recursive_triggers = ON")
        connection.execute(
            "CREATE TABLE IF NOT EXISTS tallies (name TEXT PRIMARY KEY, tally INTEGER, changes INTEGER) WITHOUT ROWID"
        )

    @property
    def changes(self) -> int:
        """How many rows were ever written or deleted."""
        return int(self._connection.execute("SELECT TOTAL(changes) FROM tallies").fetchone()[0])

    def flaw(self, unread: tuple[str, ...]) -> str | None:
        """What is wrong, if anything. A store from a backup, or from before there were tallies, has none to fail."""
        kept = dict(self._connection.execute("SELECT name, tally FROM tallies"))
        if kept:
            found = self._count()
            for name in (*found, *kept):
                if found.get(name) != kept.get(name):
                    return f"what it holds in {name if name in found else 'a table'} is not what was written there"
        # An older SQLite cannot check one table alone.
        for table in ("tallies", *self._tables()) if sqlite3.sqlite_version_info >= (3, 33) else ():
            if (
                table not in unread
                and self._connection.execute(f'PRAGMA integrity_check("{table}")').fetchone()[0] != "ok"
            ):
                return f"the pages or indexes of {table} are broken"
        return None

    def renew(self) -> None:
        """Take the store as it is. Call it within a transaction."""
        changes = self.changes
        self._connection.execute("DELETE FROM tallies")
        rows = [(name, tally, changes if name == _SCHEMA else 0) for name, tally in self._count().items()]
        self._connection.executemany("INSERT INTO tallies VALUES (?, ?, ?)", rows)

    def keep(self) -> None:
        """From now on. The triggers belong to this connection, so that the file needs none of its functions."""
        for table in self._tables():
            for event, rows in {"INSERT": ["new"], "DELETE": ["old"], "UPDATE": ["old", "new"]}.items():
                tally = "tally"
                for row in rows:
                    tally = f"fold({tally}, {self._fields(table, row)})"
                self._connection.execute(
                    f'CREATE TEMP TRIGGER "tally {event} {table}" AFTER {event} ON main."{table}" BEGIN'
                    f" UPDATE tallies SET tally = {tally}, changes = changes + 1 WHERE name = '{table}'; END"
                )

    def _count(self) -> dict[str, int]:
        queries = {
            _SCHEMA: "SELECT checksum(name, sql, (SELECT * FROM pragma_user_version)) FROM sqlite_master"
            " WHERE name NOT LIKE 'sqlite_%'",
            **{table: f'SELECT checksum({self._fields(table, "t")}) FROM "{table}" t' for table in self._tables()},
        }
        found = dict.fromkeys(queries, 0)
        for name, query in queries.items():
            for (row,) in self._connection.execute(query):
                found[name] ^= row
        return found

    def _tables(self) -> list[str]:
        query = "SELECT name FROM sqlite_master WHERE type = 'table' AND name NOT LIKE 'sqlite_%' AND name != 'tallies'"
        return [name for (name,) in self._connection.execute(query)]

    def _fields(self, table: str, row: str) -> str:
        columns = [
            f'{row}."{name}"' for (name,) in self._connection.execute("SELECT name FROM pragma_table_info(?)", [table])
        ]
        return ", ".join(
            f"CASE WHEN typeof({c}) = 'blob' AND length({c}) > {_SHORT_BLOB} THEN length({c}) ELSE {c} END"
            for c in columns
        )
