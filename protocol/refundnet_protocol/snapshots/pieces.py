"""The state as a hash chain of pieces. Laid down in order, they give every row of it.

A piece holds the rows that changed since the one before. So a snapshot costs what changed since the last,
never what history holds, and that cost is paid a little at each commit. Pieces never change: a download
cannot go stale, and a node that was away fetches only those that it lacks.

Every node must cut the same pieces, so the sizes below are part of the protocol.
"""

from bisect import bisect_left
from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import accumulate, chain
from typing import NamedTuple, cast

from refundnet_protocol.encoding import ordered, pack, unpack_own
from refundnet_protocol.hashing import ZERO_DIGEST, digest
from refundnet_protocol.ledger.log import LOG
from refundnet_protocol.ledger.state import HEAD
from refundnet_protocol.schema import MAX_INT, Digest, codec
from refundnet_protocol.store import Store, Write

# Changes are cut into pieces after the commit that brings them to this size.
CUT_BYTES = 256 * 1024
# A piece ends with the row that brings it to this size.
PIECE_BYTES = 512 * 1024
# What each row counts for, beyond its key and value.
_ROW_BYTES = 8

PIECES = "snapshot_pieces"
_CHAIN = "snapshot_chain"
# By height: the keys that changed since the last piece, so that a restart cuts the same next one.
JOURNAL = "snapshot_journal"

Rows = Sequence[tuple[bytes, bytes | None]]


class Row(NamedTuple):
    key: bytes
    # None deletes the key.
    value: bytes | None


class TableRows(NamedTuple):
    table: str
    rows: tuple[Row, ...]


class Piece(NamedTuple):
    number: int
    previous: Digest
    # Whether it is the last of its cut, so that the state after it is that of one height.
    whole: bool
    tables: tuple[TableRows, ...]


class Chain(NamedTuple):
    length: int = 0
    # The last piece's digest.
    head: Digest = ZERO_DIGEST


class Cutter:
    """Gathers each commit's changes, and cuts them into pieces."""

    def __init__(self, store: Store, cut_bytes: int = CUT_BYTES, piece_bytes: int = PIECE_BYTES) -> None:
        self.chain = read_chain(store)
        self._cut_bytes, self._piece_bytes = cut_bytes, piece_bytes
        self._changed: defaultdict[str, dict[bytes, bytes | None]] = defaultdict(dict)
        self._changed_bytes = 0
        self._journal: list[bytes] = []
        for height, row in store.scan(JOURNAL, b"", None, MAX_INT):
            self._journal.append(height)
            self._changed_bytes, tables = unpack_own(row)
            for table, keys in tables:
                self._changed[table].update((key, store.get(table, key)) for key in keys)

    def add(self, height: int, changes: Sequence[tuple[str, Rows]], cut: bool) -> list[Write]:
        """Take one commit's changes. With `cut`, the chain then holds the whole state."""
        for table, rows in changes:
            self._changed[table].update(rows)
        # Every commit writes the head anew, so an idle network needs no journal.
        counted = [(table, rows) for table, rows in changes if table != HEAD.name]
        self._changed_bytes += sum(_size(rows) for _, rows in counted)
        if cut or self._changed_bytes >= self._cut_bytes:
            return self._cut()
        if not counted:
            return []
        keys = [(table, [key for key, _ in rows]) for table, rows in counted]
        self._journal.append(ordered(height))
        return [(JOURNAL, ordered(height), pack((self._changed_bytes, keys)))]

    def _cut(self) -> list[Write]:
        writes: list[Write] = [(JOURNAL, height, None) for height in self._journal]
        contents = list(self._split())
        for at, tables in enumerate(contents, 1):
            piece = Piece(self.chain.length, self.chain.head, at == len(contents), tables)
            self.chain = Chain(piece.number + 1, piece_digest(pack(piece)))
            writes.append(write_piece(piece))
        self._changed.clear()
        self._changed_bytes, self._journal = 0, []
        return [*writes, write_chain(self.chain)]

    def _split(self) -> Iterator[tuple[TableRows, ...]]:
        tables: dict[str, Rows] = {}
        size_bytes = 0
        for table, changed in sorted(self._changed.items()):
            rows, first = sorted(changed.items()), 0
            if (with_all := size_bytes + _size(rows)) < self._piece_bytes:
                tables[table], size_bytes = rows, with_all
                continue
            # Before each row and after the last: the bytes so far, from the start of the piece under way.
            totals, start_bytes = list(accumulate(_sizes(rows), initial=size_bytes)), 0
            while (at := bisect_left(totals, start_bytes + self._piece_bytes)) < len(rows):
                yield _frozen({**tables, table: rows[first:at]})
                tables, start_bytes, first = {}, totals[at], at
            size_bytes = totals[-1] - start_bytes
            tables[table] = rows[first:]
        yield _frozen(tables)


def piece_digest(encoded: bytes) -> bytes:
    return digest(b"piece/1", encoded)


def write_piece(piece: Piece) -> Write:
    """The log's entries are half of a piece, and never change. So they are not stored a second time."""
    tables = [(table, (rows[0][0], len(rows)) if table == LOG.name else rows) for table, rows in piece.tables]
    return PIECES, ordered(piece.number), pack((piece.number, piece.previous, piece.whole, tables))


def read_piece(store: Store, number: int) -> bytes | None:
    """The piece as it is hashed and sent."""
    row = store.get(PIECES, ordered(number))
    if row is None:
        return None
    number, previous, whole, stored = unpack_own(row)
    tables = [
        (table, store.scan(table, rows[0], None, rows[1]) if table == LOG.name else rows)
        for table, rows in stored
    ]
    return pack((number, previous, whole, tables))


def outline_of(row: bytes) -> tuple[bool, range]:
    """Of a stored piece: whether it is the last of its cut, and the sequences of its entries."""
    _, _, whole, stored = unpack_own(row)
    key, count = dict(stored).get(LOG.name, (b"", 0))
    first = int.from_bytes(key)
    return whole, range(first, first + count)


def write_chain(chain: Chain) -> Write:
    return _CHAIN, b"", codec(Chain).encode(chain)


def read_chain(store: Store) -> Chain:
    row = store.get(_CHAIN, b"")
    return Chain() if row is None else codec(Chain).load(row)


def forget_journal(store: Store) -> list[Write]:
    return [(JOURNAL, height, None) for height, _ in store.scan(JOURNAL, b"", None, MAX_INT)]


def _size(rows: Rows) -> int:
    """The sum of `_sizes`, with no step of the interpreter for each row."""
    return _ROW_BYTES * len(rows) + sum(map(len, filter(None, chain.from_iterable(rows))))


def _sizes(rows: Rows) -> list[int]:
    return [_ROW_BYTES + len(key) + len(value or b"") for key, value in rows]


def _frozen(tables: dict[str, Rows]) -> tuple[TableRows, ...]:
    """The rows stay plain pairs, which encode exactly as `Row` does. There are too many to wrap each one."""
    return tuple(
        TableRows(table, cast(tuple[Row, ...], tuple(rows))) for table, rows in tables.items() if rows
    )
