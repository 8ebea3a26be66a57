"""Tables of checksummed rows in one SQLite file.

All the named tables share one B-tree, so a commit dirties few pages. Large values live outside it, in
an append-mostly table: SQLite reads the whole of a row that overflows its page just to compare its key.

SQLite does not notice flipped bits, so each row carries one CRC-32 of its key and one of its value. A
damaged key is the worse fault: its row seems absent, and an absent receipt means a refund paid twice. If a
damaged key misleads a search, the search ends next to that key. So a row counts as absent only if the keys on
both sides of its place pass their checks.
"""

import sqlite3
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from contextlib import closing, suppress
from itertools import chain
from pathlib import Path
from typing import Any, NoReturn, cast
from zlib import crc32

from zstandard import ZstdCompressor, ZstdDecompressor

from refundnet.server.storage.faults import (
    FAULTS,
    UNFETCHED,
    ForeignData,
    NoRoom,
    StorageError,
    classify,
    is_disk_fault,
    lacks_room,
)
from refundnet.server.storage.frames import MAX_EXPANDED_BYTES, expand
from refundnet_protocol.keys import to_did
from refundnet_protocol.replica.identity import FORMAT_ROW
from refundnet_protocol.store import prefix_end
from refundnet_protocol.versions import NEWEST_RULES

# By table, then by key. None deletes a row.
Changes = dict[str, dict[bytes, bytes | None]]
Rows = dict[bytes, bytes]
_Cell = bytearray | int | None

# A file starts in format 1, and follows the format that the replica marks in it at a switch of versions.
DATA_FORMAT = NEWEST_RULES.store_format
_APPLICATION_ID = int.from_bytes(b"rfnd")
# The most that fits a 4 KB page's cell, less room for the row's header.
_INLINE_BYTES = 960
# A row's key starts with its table's prefix. The first two tables are the store's own.
_PREFIX_BYTES = 2
_OWNER, _NAMES = "store_owner", "store_names"
_OWN_PREFIXES = {_OWNER: b"\0\0", _NAMES: b"\0\1"}
# The two checksums make a positive number. A compressed value is marked by inverting all of its bits, so that
# no one flipped bit can pass for the mark.
_KEY_CRC = 0x7FFF_FFFF
_ZSTD_LEVEL = 1
MOST_DEFERRED = 16
_ABOVE_ALL = b"\xff" * _PREFIX_BYTES

_PRAGMAS = """
PRAGMA journal_mode = WAL;
PRAGMA synchronous = FULL;
PRAGMA fullfsync = ON;
PRAGMA cell_size_check = ON;
PRAGMA secure_delete = OFF;
PRAGMA cache_size = -32000;
PRAGMA temp_store = MEMORY;
PRAGMA wal_autocheckpoint = 8000;
PRAGMA journal_size_limit = 67108864;
"""
_SCHEMA = (
    "CREATE TABLE large (id INTEGER PRIMARY KEY, value BLOB NOT NULL)",
    # `value` is the bytes, or their id in `large`.
    "CREATE TABLE entries (key BLOB PRIMARY KEY, crc INT, value) WITHOUT ROWID",
    # In SQLite numbers sort below text and bytes above it, so `value < ''` picks out the ids.
    *(
        f"CREATE TRIGGER free_on_{change} AFTER {change} ON entries WHEN old.value < '' "
        "BEGIN DELETE FROM large WHERE id = old.value; END"
        for change in ("update", "delete")
    ),
)
# A statement for many rows takes half the time of one for each. SQLite would first copy each page that it
# changes, if it might have to undo that statement alone: hence `OR ROLLBACK`, and no function in a trigger.
_MANY = 32
_PUT = {
    count: f"INSERT OR ROLLBACK INTO entries VALUES {', '.join(['(?, ?, ?)'] * count)} "
    "ON CONFLICT (key) DO UPDATE SET crc = excluded.crc, value = excluded.value"
    for count in (1, _MANY)
}
_PUT_LARGE = "INSERT INTO large VALUES (NULL, ?)"
_AMONG = f"SELECT key, crc, value FROM entries WHERE key IN ({', '.join('?' * _MANY)})"
_FROM = "SELECT key, crc, value FROM entries WHERE key >= ? ORDER BY key"
_BELOW = "SELECT key, crc, value FROM entries WHERE key < ? ORDER BY key DESC"
_FIRST_FROM, _FIRST_BELOW = f"{_FROM} LIMIT 1", f"{_BELOW} LIMIT 1"
# The rows on both sides of each key, without their values.
_BESIDE = " UNION ALL ".join(
    f"SELECT key, crc, NULL FROM ({query.replace('?', f'?{number}')})"
    for number in range(1, _MANY + 1)
    for query in (_FIRST_FROM, _FIRST_BELOW)
).replace("key, crc, value", "key, crc")


class RowFile:
    def __init__(self, path: Path, network: bytes | None = None, key: bytes | None = None) -> None:
        """With no key, it is any node's file as it is at this moment, even while that node runs."""
        self.on_failure: Callable[[StorageError], None] | None = None
        self.path = path
        self._syncs = True
        # How many transactions are written, and wait to be committed with a later one.
        self._deferred = 0
        self._compressor, self._decompressor = ZstdCompressor(_ZSTD_LEVEL), ZstdDecompressor()
        self._failure: StorageError | None = None
        self._prefixes = dict(_OWN_PREFIXES)
        # By table, the two sound keys around the last one that was absent. Nothing lies between them.
        self._gaps: dict[str, tuple[bytes, bytes]] = {}
        try:
            if key is not None:
                path.parent.mkdir(mode=0o700, exist_ok=True)
            uri = f"{path.absolute().as_uri()}?mode={'rw' if key is None else 'rwc'}"
            self._db = sqlite3.connect(uri, isolation_level=None, uri=True)
        except (sqlite3.Error, OSError) as error:
            if lacks_room(error, path):
                raise NoRoom(f"{path}: {error}; make room on its disk") from None
            raise StorageError(f"{path}: {error}; check the folder's owner and permissions") from None
        try:
            self._open(network, key)
        except FAULTS as error:
            self.fail(error)
        except ForeignData:
            self._db.close()
            raise

    @property
    def has_deferred(self) -> bool:
        return self._deferred > 0

    def tables(self) -> list[str]:
        return sorted(self._prefixes.keys() - _OWN_PREFIXES.keys())

    def get(self, table: str, key: bytes) -> bytes | None:
        if (prefix := self._prefixes.get(table)) is None:
            return None
        key = prefix + key
        if (gap := self._gaps.get(table)) and gap[0] < key < gap[1]:
            return None
        try:
            # The sqlite3 module binds a bytearray at once, but looks for an adapter for bytes.
            sought = (bytearray(key),)
            row = self._db.execute(_FIRST_FROM, sought).fetchone()
            above = _sound_key(row) if row else _ABOVE_ALL
            if above == key:
                return self._sound_value(row)
            row = self._db.execute(_FIRST_BELOW, sought).fetchone()
            self._gaps[table] = (_sound_key(row) if row else b"", above)
            return None
        except FAULTS as error:
            self.fail(error, table)

    def get_many(self, table: str, keys: Sequence[bytes]) -> list[bytes | None]:
        if (prefix := self._prefixes.get(table)) is None or len(keys) < _MANY // 4:
            return [self.get(table, key) for key in keys]
        start = bytearray(prefix)
        try:
            rows = self._select(_AMONG, [start + key for key in keys])
            found = {_sound_key(row)[_PREFIX_BYTES:]: self._sound_value(row) for row in rows}
            for row in self._select(_BESIDE, [start + key for key in keys if key not in found]):
                _sound_key(row)
        except FAULTS as error:
            self.fail(error, table)
        return [found.get(key) for key in keys]

    def scan(
        self, table: str, start: bytes, stop: bytes | None, limit: int, *, reverse: bool = False
    ) -> list[tuple[bytes, bytes]]:
        if (prefix := self._prefixes.get(table)) is None or limit <= 0:
            return []
        low, high = prefix + start, prefix_end(prefix) if stop is None else prefix + stop
        assert high is not None
        before, rows, edge = (_FIRST_FROM, _BELOW, high) if reverse else (_FIRST_BELOW, _FROM, low)
        found = []
        try:
            if row := self._db.execute(before, (edge,)).fetchone():
                _sound_key(row)
            # The range's far end is tested here and not in SQL, which would stop silently at a damaged key.
            for row in self._db.execute(rows, (edge,)):
                if not low <= (key := _sound_key(row)) < high:
                    break
                found.append((key[_PREFIX_BYTES:], self._sound_value(row)))
                if len(found) == limit:
                    break
        except FAULTS as error:
            self.fail(error, table)
        return found

    def commit(
        self, changes: Changes, *, sync: bool = True, defer: bool = False, compress: Collection[str] = ()
    ) -> None:
        """One transaction. The large values of the tables in `compress` are compressed.

        With `defer` and no `sync`, it may be left open to share its pages with the next. Only we see it then.
        """
        defer = defer and not sync and self._deferred < MOST_DEFERRED
        # Whatever interrupts the writing, `close` must not commit half of it.
        deferred, self._deferred = self._deferred, 0
        try:
            # SQLite changes the mode only between transactions.
            must_switch = not defer and sync != self._syncs
            if must_switch or not deferred:
                self._db.commit()
                if must_switch:
                    self._db.execute(f"PRAGMA synchronous = {'FULL' if sync else 'NORMAL'}")
                    self._syncs = sync
                self._db.execute("BEGIN IMMEDIATE")
            self._write(changes, compress)
            # An older release's data commands read only this mark, and would call the newer data sound.
            if marked := changes.get(FORMAT_ROW[0], {}).get(FORMAT_ROW[1]):
                self._db.execute(f"PRAGMA user_version = {int.from_bytes(marked)}")
            if defer:
                self._deferred = deferred + 1
                return
            self._db.commit()
            # Reads until the next commit share one transaction, which spares each of them a file lock.
            self._db.execute("BEGIN")
        except FAULTS as error:
            self.fail(error)

    def check(self) -> int:
        """Reads everything, and returns the number of rows."""
        count, last = 0, b""
        self.check_pages()
        try:
            for row in self._db.execute("SELECT key, crc, value FROM entries"):
                if _sound_key(row) <= last:
                    raise sqlite3.DatabaseError("rows are out of order")
                last = row[0]
                self._sound_value(row)
                count += 1
        except FAULTS as error:
            names = {prefix: name for name, prefix in self._prefixes.items()}
            self.fail(error, names.get(last[:_PREFIX_BYTES]))
        return count

    def check_pages(self) -> None:
        """Reads the structure of every page. Damage there can hide whole rows, checksums and all."""
        try:
            [(verdict,)] = self._db.execute("PRAGMA quick_check(1)")
            if UNFETCHED.search(verdict):
                self._stop(StorageError(f"ran out of memory, or the disk failed, while reading {self.path}"))
            if verdict != "ok":
                raise sqlite3.DatabaseError(verdict.splitlines()[-1])
        except FAULTS as error:
            self.fail(error)

    def read_the_latest(self) -> None:
        """Let go of the moment that reads have shown so far. The next read picks a new one."""
        self._gaps.clear()
        try:
            self._db.commit()
            self._db.execute("BEGIN")
        except FAULTS as error:
            self.fail(error)

    def copy_to(self, path: Path) -> None:
        """One moment's state, page for page, while another process may be writing."""
        try:
            with closing(sqlite3.connect(path)) as copy:
                self._db.backup(copy)
                # One file, which can be read where nothing can be written.
                copy.execute("PRAGMA journal_mode = DELETE")
        except FAULTS as error:
            if is_disk_fault(error):
                raise StorageError(f"cannot copy {self.path} to {path.parent}: {error}") from None
            self.fail(error)

    def assign_to(self, key: bytes) -> None:
        self.commit({_OWNER: {b"key": key}})

    def close_as_one_file(self) -> None:
        """Close it with nothing left in its write-ahead log, so that the file can be moved alone."""
        try:
            self._db.commit()
            self._db.execute("PRAGMA synchronous = FULL")
            self._db.execute("PRAGMA journal_mode = DELETE").fetchall()
        except FAULTS as error:
            self.fail(error)
        self.close()

    def close(self) -> None:
        self._gaps.clear()
        if self._deferred and self._failure is None:
            with suppress(sqlite3.Error):
                self._db.commit()
        with suppress(sqlite3.Error):
            self._db.close()

    def fail(self, error: Exception, table: str | None = None) -> NoReturn:
        """Refuse everything from now on, because of one of `FAULTS`."""
        self._stop(self._failure or classify(error, self.path, table))

    def _select(self, query: str, keys: list[bytearray]) -> list[tuple[Any, ...]]:
        # No row compares with NULL.
        padded, rows = [*keys, *[None] * (-len(keys) % _MANY)], []
        for at in range(0, len(padded), _MANY):
            rows += self._db.execute(query, padded[at : at + _MANY]).fetchall()
        return rows

    def _write(self, tables: Changes, compress: Collection[str] = ()) -> None:
        self._gaps.clear()
        # Three for each row.
        cells: list[_Cell] = []
        deletes = []
        for table, rows in tables.items():
            prefix = bytearray(self._prefixes.get(table) or self._add_table(table))
            if not rows:
                continue
            small, others = split_by_size(rows, _INLINE_BYTES - _PREFIX_BYTES - max(map(len, rows)))
            cells += _cells(prefix, small)
            for suffix, value in others.items():
                if value is None:
                    deletes.append((prefix + suffix,))
                else:
                    cells += self._large_cells(prefix + suffix, value, compress=table in compress)
        done = 0
        for count in _MANY, 1:
            starts = range(done, len(cells) - 3 * count + 1, 3 * count)
            self._db.executemany(_PUT[count], (cells[at : at + 3 * count] for at in starts))
            done += 3 * count * len(starts)
        if deletes:
            self._db.executemany("DELETE FROM entries WHERE key = ?", deletes)

    def _large_cells(self, key: bytearray, value: bytes, *, compress: bool) -> tuple[_Cell, int, _Cell]:
        is_compressed = compress and _INLINE_BYTES < len(value) <= MAX_EXPANDED_BYTES
        stored = self._compressor.compress(value) if is_compressed else value
        [crc] = _checksums([key], [stored])
        fits = len(key) + len(stored) <= _INLINE_BYTES
        cell = bytearray(stored) if fits else self._db.execute(_PUT_LARGE, (stored,)).lastrowid
        return key, ~crc if is_compressed else crc, cell

    def _add_table(self, table: str) -> bytes:
        prefix = self._prefixes[table] = len(self._prefixes).to_bytes(_PREFIX_BYTES)
        self._write({_NAMES: {prefix: table.encode()}})
        return prefix

    def _open(self, network: bytes | None, key: bytes | None) -> None:
        is_new = self._check_format()
        if key is not None:
            self._db.executescript(_PRAGMAS)
            if is_new:
                marks = f"PRAGMA application_id = {_APPLICATION_ID}", "PRAGMA user_version = 1"
                for statement in ("BEGIN IMMEDIATE", *_SCHEMA, *marks):
                    self._db.execute(statement)
                self._write({_OWNER: {b"network": network, b"key": key}})
                self._db.commit()
            # A process killed before its sync leaves a commit that reads well, but is not on disk.
            self._db.execute("PRAGMA wal_checkpoint(TRUNCATE)").fetchall()
        self._db.execute("BEGIN")
        if {sql for (sql,) in self._db.execute("SELECT sql FROM sqlite_master")} != set(_SCHEMA):
            raise sqlite3.DatabaseError("its schema is not the one that was written")
        its_network, its_key = self.get(_OWNER, b"network"), self.get(_OWNER, b"key")
        if its_network is None or its_key is None:
            raise sqlite3.DatabaseError("it names no owner")
        if network is not None and its_network != network:
            raise ForeignData(
                f"{self.path} holds network {its_network.hex()[:16]}, but the genesis file is of "
                f"{network.hex()[:16]}; use the genesis file and the data of one network"
            )
        if key not in (None, its_key):
            # Another node's signing log says nothing about what this key has signed.
            raise ForeignData(
                f"{self.path} was written by the node {to_did(its_key)}; "
                "put its key file back, or run `refundnet node reset`"
            )
        for prefix, name in self.scan(_NAMES, b"", None, 1 << 8 * _PREFIX_BYTES):
            self._prefixes[name.decode()] = prefix

    def _check_format(self) -> bool:
        """Returns whether the file is empty."""
        [(application, version, tables)] = self._db.execute(
            "SELECT *, (SELECT count(*) FROM sqlite_master) FROM pragma_application_id, pragma_user_version"
        )
        if tables and application != _APPLICATION_ID:
            raise ForeignData(f"{self.path} is another program's database; move it away")
        if version > DATA_FORMAT:
            raise ForeignData(
                f"{self.path} is in data format {version}, and this release reads up to {DATA_FORMAT}; "
                "upgrade refundnet"
            )
        return not (tables or application)

    def _sound_value(self, row: tuple[Any, ...]) -> bytes:
        _, crc, value = row
        if type(value) is int:
            (value,) = self._db.execute("SELECT value FROM large WHERE id = ?", (value,)).fetchone() or (
                None,
            )
        if type(value) is not bytes or crc32(value) != (~crc if crc < 0 else crc) & 0xFFFF_FFFF:
            raise sqlite3.DatabaseError("a value fails its checksum")
        return expand(self._decompressor, value) if crc < 0 else value

    def _stop(self, failure: StorageError) -> NoReturn:
        """After a failed write or sync nobody knows what the disk holds, so nothing may be retried."""
        if self._failure is None:
            self._failure = failure
            self.close()
            if self.on_failure:
                self.on_failure(failure)
        raise self._failure from None


def split_by_size(rows: dict[bytes, bytes | None], most_bytes: int) -> tuple[Rows, dict[bytes, bytes | None]]:
    """The values that fit, and then the longer ones with the deletions."""
    small = cast(Rows, rows)
    # Most tables have only small values, which is quick to tell.
    if all(rows.values()) and max(map(len, small.values()), default=0) <= most_bytes:
        return small, {}
    others = {key: value for key, value in rows.items() if value is None or len(value) > most_bytes}
    return {key: value for key, value in small.items() if key not in others}, others


def _cells(prefix: bytearray, rows: Rows) -> Iterator[_Cell]:
    """For rows that are stored as they are. They are many, so each column is made at once."""
    keys, values = [*map(prefix.__add__, rows)], rows.values()
    return chain.from_iterable(zip(keys, _checksums(keys, values), map(bytearray, values), strict=True))


def _checksums(keys: Iterable[bytearray], values: Iterable[bytes]) -> list[int]:
    return [
        (key & _KEY_CRC) << 32 | value
        for key, value in zip(map(crc32, keys), map(crc32, values), strict=True)
    ]


def _sound_key(row: tuple[Any, ...]) -> bytes:
    key, crc, _ = row
    if (
        type(key) is not bytes
        or type(crc) is not int
        or crc32(key) & _KEY_CRC != (~crc if crc < 0 else crc) >> 32
    ):
        raise sqlite3.DatabaseError("a key fails its checksum")
    return key
