"""Checksums over a store's rows. SQLite has none, and would return a row with a flipped bit without an error.

A table's checksum is the XOR of its rows' checksums, and is stored in the table `tallies`. Triggers update it in the
transaction that changes the table, so a row that is altered, lost or restored in any other way causes a mismatch. Long
blobs count only by their length, because they are encrypted and are authenticated when they are read. This guards
against accidents, not against the folder's owner.
"""

import hashlib
import sqlite3

_SCHEMA = "the schema"
_SHORT_BLOB = 64


def checksum(*values: object) -> int:
    # SQLite may return a whole number in a REAL column as an int or as a float.
    normalised = [int(value) if isinstance(value, float) and value.is_integer() else value for value in values]
    return int.from_bytes(hashlib.blake2b(ascii(normalised).encode(), digest_size=8).digest(), signed=True)


class TableChecksums:
    def __init__(self, connection: sqlite3.Connection) -> None:
        self._connection = connection
        connection.create_function("checksum", -1, checksum, deterministic=True)
        connection.create_function("fold", -1, lambda total, *row: total ^ checksum(*row), deterministic=True)
        # Otherwise a row that INSERT OR REPLACE removes would fire no trigger.
        connection.execute("PRAGMA recursive_triggers = ON")
        connection.execute(
            "CREATE TABLE IF NOT EXISTS tallies (name TEXT PRIMARY KEY, tally INTEGER, changes INTEGER) WITHOUT ROWID"
        )

    @property
    def changes(self) -> int:
        """The number of rows that were ever written or deleted."""
        return int(self._connection.execute("SELECT TOTAL(changes) FROM tallies").fetchone()[0])

    def verify(self, large_tables: tuple[str, ...]) -> str | None:
        """Return a description of the first damage found, or None.

        The pages of `large_tables` are not checked. A restored or migrated store may have no checksums to compare yet.
        """
        stored = dict(self._connection.execute("SELECT name, tally FROM tallies"))
        if stored:
            found = self._compute()
            for name in (*found, *stored):
                if found.get(name) != stored.get(name):
                    return f"what it holds in {name if name in found else 'a table'} is not what was written there"
        for table in ("tallies", *self._tables()):
            if (
                table not in large_tables
                and self._connection.execute(f'PRAGMA integrity_check("{table}")').fetchone()[0] != "ok"
            ):
                return f"the pages or indexes of {table} are broken"
        return None

    def recompute(self) -> None:
        """Recompute all checksums from the current rows. The caller must hold a transaction."""
        changes = self.changes
        self._connection.execute("DELETE FROM tallies")
        rows = [(name, total, changes if name == _SCHEMA else 0) for name, total in self._compute().items()]
        self._connection.executemany("INSERT INTO tallies VALUES (?, ?, ?)", rows)

    def install_triggers(self) -> None:
        """Keep the checksums up to date. The triggers are temporary, so that the file needs no custom SQL function."""
        for table in self._tables():
            for event, rows in {"INSERT": ["new"], "DELETE": ["old"], "UPDATE": ["old", "new"]}.items():
                total = "tally"
                for row in rows:
                    total = f"fold({total}, {self._fields(table, row)})"
                self._connection.execute(
                    f'CREATE TEMP TRIGGER "tally {event} {table}" AFTER {event} ON main."{table}" BEGIN'
                    f" UPDATE tallies SET tally = {total}, changes = changes + 1 WHERE name = '{table}'; END"
                )

    def _compute(self) -> dict[str, int]:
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
