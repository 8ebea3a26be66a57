"""The journal, the packs and the plain rows, read and written as one store."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from functools import cached_property, partial
from pathlib import Path
from typing import Self

from refundnet.server.storage.faults import StorageError
from refundnet.server.storage.journal import GENERATION_BYTES, JOURNAL, JOURNALED, Journal
from refundnet.server.storage.packs import Packs
from refundnet.server.storage.rows import Changes, RowFile
from refundnet.server.storage.squeezed import SQUEEZED, SqueezedPieces
from refundnet_protocol.ledger.graph.edges import EDGES
from refundnet_protocol.ledger.log import LOG
from refundnet_protocol.replica.identity import FORMAT_ROW
from refundnet_protocol.snapshots import pieces
from refundnet_protocol.store import Write

_PLAIN_FORMAT = 1
_PACKED = (LOG.name, EDGES.name)
# Their rows are deleted too soon to be worth compressing, or are compressed already.
_UNCOMPRESSED = {JOURNAL, pieces.JOURNAL, SQUEEZED}
_OWN = "store_"
_CHECKED_ROWS = 1024


class SqliteStore:
    def __init__(
        self,
        path: Path,
        network: bytes | None,
        key: bytes | None,
        *,
        generation_bytes: int = GENERATION_BYTES,
    ) -> None:
        """Opens the data of the node with this key, and makes the file if there is none."""
        self.on_failure: Callable[[StorageError], None] | None = None
        """Called on the first fault, so that the node stops even if a reader catches the exception."""
        self.path = path
        self._generation_bytes = generation_bytes
        self._file = RowFile(path, network, key)
        self._dense: dict[str, Packs | SqueezedPieces] = {
            table: Packs(self._file, table) for table in _PACKED
        }
        self._dense[pieces.PIECES] = SqueezedPieces(self._file, self)
        self._file.on_failure = self._note_failure

    @classmethod
    def read_only(cls, path: Path, network: bytes | None = None) -> Self:
        """Any node's data as it is at this moment, even while that node runs."""
        return cls(path, network, None)

    @property
    def has_deferred(self) -> bool:
        """Whether some writes are not in the file yet. Any commit without `defer` puts them there."""
        return self._file.has_deferred

    def tables(self) -> list[str]:
        return [table for table in self._file.tables() if not table.startswith(_OWN)]

    def get(self, table: str, key: bytes) -> bytes | None:
        value = self._journal.get(table, key) if table.startswith(JOURNALED) else None
        if value is None and table in self._dense:
            value = self._dense[table].get(key)
        return self._file.get(table, key) if value is None else value

    def get_many(self, table: str, keys: Sequence[bytes]) -> list[bytes | None]:
        values = self._journal.get_many(table, keys) if table.startswith(JOURNALED) else [None] * len(keys)
        if dense := self._dense.get(table):
            values = [
                dense.get(key) if value is None else value for key, value in zip(keys, values, strict=True)
            ]
        others = [key for key, value in zip(keys, values, strict=True) if value is None]
        plain = iter(self._file.get_many(table, others))
        return [next(plain) if value is None else value for value in values]

    def scan(
        self, table: str, start: bytes, stop: bytes | None, limit: int, *, reverse: bool = False
    ) -> list[tuple[bytes, bytes]]:
        if limit <= 0:
            return []
        layers: list[Callable[..., list[tuple[bytes, bytes]]]] = []
        if table.startswith(JOURNALED):
            layers += partial(self._journal.filling.scan, table), partial(self._journal.draining.scan, table)
        if table in self._dense:
            layers.append(self._dense[table].scan)
        layers.append(partial(self._file.scan, table))
        found: list[tuple[bytes, bytes]] = []
        for scan in layers:
            if rows := scan(start, stop, limit, reverse=reverse):
                found = sorted(dict(rows + found).items(), reverse=reverse)[:limit] if found else rows
                # The layers below need not read what could no longer be among the first.
                if len(found) == limit:
                    start, stop = (found[-1][0], stop) if reverse else (start, found[-1][0])
        return found

    def commit(self, writes: Iterable[Write], *, sync: bool = True, defer: bool = False) -> None:
        """All of them or none. Without `sync` a power cut may lose them, until a later commit syncs.

        With `defer` too, so may a crash, and other processes may not see them until a later commit.
        """
        changes: Changes = defaultdict(dict)
        for table, key, value in writes:
            changes[table][key] = value
        if changes or (self.has_deferred and not defer):
            self._commit(changes, sync=sync, defer=defer)

    def settle(self) -> None:
        """Lay down every row that waits in the journal."""
        self._commit({}, sync=True, settle=True)

    def check(self) -> int:
        """Reads everything, and returns the number of rows in the file. A pack or a record is one row."""
        rows = self._file.check()
        # Rows that are each sound may still not fit together, if the disk has lost a write.
        Journal(self._file, self._generation_bytes)
        for table, layer in self._dense.items():
            start, limit = b"", 1 if table == pieces.PIECES else _CHECKED_ROWS
            while found := layer.scan(start, None, limit, reverse=False):
                start = found[-1][0] + b"\0"
        return rows

    def copy_to(self, path: Path) -> None:
        """One moment's state, page for page, while another process may be writing."""
        self._file.copy_to(path)

    def assign_to(self, key: bytes) -> None:
        self._file.assign_to(key)

    def close_as_one_file(self) -> None:
        """Close it with nothing left in its write-ahead log, so that the file can be moved alone."""
        self._file.close_as_one_file()
        self._forget()

    def close(self) -> None:
        self._file.close()
        self._forget()

    @cached_property
    def _format(self) -> int:
        """Only a writer needs it, so damage to its row does not keep a repair from salvaging others."""
        return int.from_bytes(self._file.get(*FORMAT_ROW) or b"")

    @cached_property
    def _journal(self) -> Journal:
        """It is read when first needed, so that what lies outside it can be read even if it is damaged."""
        return Journal(self._file, self._generation_bytes)

    def _commit(self, changes: Changes, *, sync: bool, defer: bool = False, settle: bool = False) -> None:
        if marked := changes.get(FORMAT_ROW[0], {}).get(FORMAT_ROW[1]):
            self._format = max(self._format, int.from_bytes(marked))
        if self._format <= _PLAIN_FORMAT:
            self._file.commit(changes, sync=sync, defer=defer)
            return
        journaled = {table: rows for table, rows in changes.items() if table.startswith(JOURNALED)}
        try:
            # First, because it reads the log, which has gaps between the next step and the transaction.
            if pieces.PIECES in changes:
                self._dense[pieces.PIECES].absorb(changes)
            if journaled or settle:
                changes = changes | self._journal.absorb(journaled, settle=settle)
            for table in _PACKED:
                if changes.get(table):
                    self._dense[table].absorb(changes)
            self._file.commit(changes, sync=sync, defer=defer, compress=changes.keys() - _UNCOMPRESSED)
        except MemoryError as error:
            # The journal in memory may now be ahead of the file.
            self._file.fail(error)

    def _note_failure(self, failure: StorageError) -> None:
        self._forget()
        if self.on_failure:
            self.on_failure(failure)

    def _forget(self) -> None:
        """Every read then goes to the file, which refuses it once it is closed."""
        vars(self).pop("_journal", None)
        for layer in self._dense.values():
            layer.forget()
