"""The protocol's `Store` in one SQLite file.

All the named tables share one B-tree, so a commit dirties few pages. Large values live outside it, in
an append-mostly table: SQLite reads the whole of a row that overflows its page just to compare its key.
Each row carries a CRC-32, since SQLite does not notice damaged values.
"""

import sqlite3
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any, NoReturn
from zlib import crc32

from refundnet.errors import RefundnetError
from refundnet_protocol.keys import to_did
from refundnet_protocol.store import Write

DATA_FORMAT = 1
_APPLICATION_ID = int.from_bytes(b"rfnd")
# The most that fits a 4 KB page's cell, less room for the row's header.
_INLINE_BYTES = 960
_REMEDY = "restore a backup, or delete the data folder and let the node catch up from its peers"

_PRAGMAS = """
PRAGMA journal_mode = WAL;
PRAGMA synchronous = FULL;
PRAGMA fullfsync = ON;
PRAGMA cache_size = -24000;
PRAGMA temp_store = MEMORY;
PRAGMA wal_autocheckpoint = 8000;
PRAGMA journal_size_limit = 67108864;
"""
_SCHEMA = (
    "CREATE TABLE owner (network BLOB NOT NULL, key BLOB NOT NULL)",
    "CREATE TABLE names (id INTEGER PRIMARY KEY, name TEXT NOT NULL UNIQUE)",
    "CREATE TABLE large (id INTEGER PRIMARY KEY, value BLOB NOT NULL)",
    # `value` is the bytes, or their id in `large`.
    "CREATE TABLE entries (name INT, key BLOB, crc INT, value, PRIMARY KEY (name, key)) WITHOUT ROWID",
    *(
        f"CREATE TRIGGER free_on_{change} AFTER {change} ON entries WHEN typeof(old.value) = 'integer' "
        "BEGIN DELETE FROM large WHERE id = old.value; END"
        for change in ("update", "delete")
    ),
    f"PRAGMA application_id = {_APPLICATION_ID}",
    f"PRAGMA user_version = {DATA_FORMAT}",
)
_PUT = (
    "INSERT INTO entries VALUES (?, ?, ?, ?) "
    "ON CONFLICT (name, key) DO UPDATE SET crc = excluded.crc, value = excluded.value"
)


class StorageError(RefundnetError):
    """The disk failed or the data is damaged. The store refuses everything from then on."""


class ForeignData(RefundnetError):
    """The file is sound, but is not this node's to open."""


class SqliteStore:
    def __init__(self, path: Path, network: bytes, key: bytes) -> None:
        self.on_failure: Callable[[StorageError], None] | None = None
        """Told even if the reader that met the fault swallows it."""
        self._path = path
        self._syncs = True
        self._failure: StorageError | None = None
        path.parent.mkdir(mode=0o700, exist_ok=True)
        try:
            self._db = sqlite3.connect(path, isolation_level=None)
        except sqlite3.Error as error:
            raise StorageError(f"{path}: {error}; check the folder's owner and permissions") from None
        try:
            self._open(network, key)
        except sqlite3.Error as error:
            self._fail(error)
        except ForeignData:
            self._db.close()
            raise

    def get(self, table: str, key: bytes) -> bytes | None:
        rows = self._query(
            "SELECT crc, value FROM entries WHERE name = ? AND key = ?", (self._names.get(table), key)
        )
        return self._checked(table, key, *rows[0]) if rows else None

    def scan(
        self, table: str, start: bytes, stop: bytes | None, limit: int, *, reverse: bool = False
    ) -> list[tuple[bytes, bytes]]:
        rows = self._query(
            f"SELECT key, crc, value FROM entries WHERE name = ? AND key >= ? "
            f"{'' if stop is None else 'AND key < ?'} ORDER BY key {'DESC' if reverse else ''} LIMIT ?",
            (self._names.get(table), start, *(() if stop is None else (stop,)), max(limit, 0)),
        )
        return [(key, self._checked(table, key, crc, value)) for key, crc, value in rows]

    def commit(self, writes: Iterable[Write], *, sync: bool = True) -> None:
        """All of them or none. Without `sync` a power cut may lose them, until a later commit syncs."""
        latest = {(table, key): value for table, key, value in writes}
        if not latest:
            return
        try:
            if sync != self._syncs:
                self._db.execute(f"PRAGMA synchronous = {'FULL' if sync else 'NORMAL'}")
                self._syncs = sync
            self._db.execute("BEGIN IMMEDIATE")
            self._write(latest)
            self._db.commit()
        except sqlite3.Error as error:
            self._fail(error)

    def close(self) -> None:
        self._db.close()

    def _write(self, rows: dict[tuple[str, bytes], bytes | None]) -> None:
        puts: list[tuple[int, bytes, int, bytes | int | None]] = []
        deletes = []
        for (table, key), value in rows.items():
            name = self._names.get(table) or self._add_name(table)
            if value is None:
                deletes.append((name, key))
            elif len(key) + len(value) <= _INLINE_BYTES:
                puts.append((name, key, crc32(value, crc32(key)), value))
            else:
                row = self._db.execute("INSERT INTO large VALUES (NULL, ?)", (value,)).lastrowid
                puts.append((name, key, crc32(value, crc32(key)), row))
        self._db.executemany(_PUT, puts)
        if deletes:
            self._db.executemany("DELETE FROM entries WHERE name = ? AND key = ?", deletes)

    def _open(self, network: bytes, key: bytes) -> None:
        [(application, version, tables)] = self._db.execute(
            "SELECT *, (SELECT count(*) FROM sqlite_master) FROM pragma_application_id, pragma_user_version"
        )
        if tables and application != _APPLICATION_ID:
            raise ForeignData(f"{self._path} is another program's database; move it away")
        if version > DATA_FORMAT:
            raise ForeignData(
                f"{self._path} is in data format {version}, and this release reads up to {DATA_FORMAT}; "
                "upgrade refundnet"
            )
        self._db.executescript(_PRAGMAS)
        if not tables:
            for statement in ("BEGIN IMMEDIATE", *_SCHEMA):
                self._db.execute(statement)
            self._db.execute("INSERT INTO owner VALUES (?, ?)", (network, key))
            self._db.commit()
        [(its_network, its_key)] = self._db.execute("SELECT * FROM owner")
        if its_network != network:
            raise ForeignData(
                f"{self._path.parent} holds network {its_network.hex()[:16]}, but the genesis file is of "
                f"{network.hex()[:16]}; put the right genesis file back, or move that folder away"
            )
        if its_key != key:
            # Another node's log says nothing of what this key has signed.
            raise ForeignData(
                f"{self._path.parent} was written by the node {to_did(its_key)}; "
                "put its key file back, or move that folder away"
            )
        # A process killed between its write and its sync leaves a commit that reads well, but is not on disk.
        self._db.execute("PRAGMA wal_checkpoint(TRUNCATE)").fetchall()
        self._names: dict[str, int] = dict(self._db.execute("SELECT name, id FROM names"))

    def _add_name(self, table: str) -> int:
        self._names[table] = len(self._names) + 1
        self._db.execute("INSERT INTO names VALUES (?, ?)", (self._names[table], table))
        return self._names[table]

    def _query(self, statement: str, parameters: tuple[Any, ...]) -> list[Any]:
        try:
            return self._db.execute(statement, parameters).fetchall()
        except sqlite3.Error as error:
            self._fail(error)

    def _checked(self, table: str, key: object, crc: object, value: object) -> bytes:
        if isinstance(value, int):
            rows = self._query("SELECT value FROM large WHERE id = ?", (value,))
            value = rows[0][0] if rows else None
        if not (isinstance(key, bytes) and isinstance(value, bytes) and crc32(value, crc32(key)) == crc):
            self._fail(sqlite3.DatabaseError(f"a row of the table {table!r} is damaged"))
        return value

    def _fail(self, error: sqlite3.Error) -> NoReturn:
        """After a failed write or sync nobody knows what the disk holds, so nothing may be retried."""
        if self._failure is None:
            damaged = type(error) is sqlite3.DatabaseError
            remedy = _REMEDY if damaged else "make room or mend the disk, then start the node again"
            self._failure = StorageError(f"storage failed in {self._path}: {error}; {remedy}")
            self._db.close()
            if self.on_failure:
                self.on_failure(self._failure)
        raise self._failure from None
