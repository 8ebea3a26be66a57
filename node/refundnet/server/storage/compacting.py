"""Copies a store row by row, so that the copy has the densest form of its format and no free pages."""

from collections.abc import Callable, Iterator
from hashlib import blake2b

from refundnet.server.storage.faults import StorageError
from refundnet.server.storage.store import SqliteStore
from refundnet_protocol.encoding import pack
from refundnet_protocol.replica.identity import FORMAT_ROW
from refundnet_protocol.snapshots.pieces import PIECES, outline_of
from refundnet_protocol.store import Write

# A row can take half a megabyte.
_PAGE_ROWS = 64
_COMMIT_BYTES = 4 << 20


def rewrite(source: SqliteStore, copy: SqliteStore, show: Callable[[str], None]) -> None:
    """Fills the empty `copy`, and reads it back. `show` is told how far it has come."""
    copy.commit([(*FORMAT_ROW, source.get(*FORMAT_ROW))])
    # The pieces go last, and in whole cuts, because they are compressed against the log.
    for table in sorted(source.tables(), key=lambda table: table == PIECES):
        writes: list[Write] = []
        size_bytes, written = 0, blake2b()
        for key, value in _rows(source, table, "Copying", show):
            written.update(pack((key, value)))
            writes.append((table, key, value))
            size_bytes += len(key) + len(value)
            if size_bytes >= _COMMIT_BYTES and (table != PIECES or outline_of(value)[0]):
                copy.commit(writes, sync=False)
                writes, size_bytes = [], 0
        copy.commit(writes, sync=False)
        copy.settle()
        read = blake2b()
        for row in _rows(copy, table, "Checking", show):
            read.update(pack(row))
        if read.digest() != written.digest():
            raise StorageError(f"the table {table!r} did not read back from {copy.path} as it was written")


def _rows(
    store: SqliteStore, table: str, task: str, show: Callable[[str], None]
) -> Iterator[tuple[bytes, bytes]]:
    start, count = b"", 0
    while rows := store.scan(table, start, None, _PAGE_ROWS):
        yield from rows
        start, count = rows[-1][0] + b"\0", count + len(rows)
        show(f"{task} {table}: {count:,} rows")
