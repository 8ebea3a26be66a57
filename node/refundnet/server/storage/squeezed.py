"""Snapshot pieces, compressed with the log's entries of the same cut as a dictionary.

A piece is mostly ids and keys, which do not compress. But the receipts of its commits name most of them,
and the log never changes and is never dropped. So each costs a reference, and is not stored again.
"""

from collections.abc import Iterator
from sqlite3 import DatabaseError

import zstandard
from zstandard import ZstdCompressionDict, ZstdCompressionParameters, ZstdCompressor, ZstdDecompressor

from refundnet.server.storage.faults import MISSHAPEN
from refundnet.server.storage.frames import MAX_EXPANDED_BYTES, expand
from refundnet.server.storage.journal import SMALL_BYTES
from refundnet.server.storage.rows import Changes, RowFile, Rows
from refundnet_protocol.encoding import ordered, pack, unpack_own
from refundnet_protocol.ledger.log import LOG
from refundnet_protocol.snapshots.pieces import PIECES, outline_of
from refundnet_protocol.store import Store

SQUEEZED = "store_squeezed_pieces"
# Reading one piece reads this much of the log at most.
_DICTIONARY_BYTES = 4 << 20
_PAGE_ENTRIES = 128


class SqueezedPieces:
    def __init__(self, file: RowFile, store: Store) -> None:
        """The log is read from `store`."""
        self._file, self._store = file, store
        # The dictionary that was read last, since a cut's pieces are read one after another.
        self._last: tuple[range, ZstdDecompressor] | None = None

    def get(self, key: bytes) -> bytes | None:
        row = self._file.get(SQUEEZED, key)
        return None if row is None else self._expand(row)

    def scan(
        self, start: bytes, stop: bytes | None, limit: int, *, reverse: bool
    ) -> list[tuple[bytes, bytes]]:
        rows = self._file.scan(SQUEEZED, start, stop, limit, reverse=reverse)
        return [(key, self._expand(row)) for key, row in rows]

    def absorb(self, changes: Changes) -> None:
        """Move the pieces that gain by it to their own table. The store must not show these changes yet."""
        plain = changes[PIECES]
        squeezed = changes[SQUEEZED] = dict.fromkeys(plain)
        for cut, sequences in list(_cuts(plain)):
            entries = self._first_entries(sequences, changes.get(LOG.name, {}))
            if entries and sum(map(len, cut.values())) > SMALL_BYTES:
                compressor = _compressor(b"".join(entries))
                for key, piece in cut.items():
                    if len(piece) <= MAX_EXPANDED_BYTES:
                        squeezed[key] = pack((sequences.start, len(entries), compressor.compress(piece)))
                        del plain[key]

    def forget(self) -> None:
        self._last = None

    def _first_entries(self, sequences: range, unwritten: dict[bytes, bytes | None]) -> list[bytes]:
        keys = [*map(ordered, sequences)]
        earlier = iter(self._store.get_many(LOG.name, [key for key in keys if key not in unwritten]))
        entries, size_bytes = [], 0
        for key in keys:
            entry = unwritten[key] if key in unwritten else next(earlier)
            if entry is None or (size_bytes := size_bytes + len(entry)) > _DICTIONARY_BYTES:
                break
            entries.append(entry)
        return entries

    def _expand(self, row: bytes) -> bytes:
        try:
            first, count, compressed = unpack_own(row)
            sequences = range(first, first + count)
            if self._last is None or self._last[0] != sequences:
                self._last = sequences, ZstdDecompressor(_dictionary(self._joined_entries(sequences)))
            return expand(self._last[1], compressed)
        except (zstandard.ZstdError, DatabaseError, *MISSHAPEN):
            self._file.fail(DatabaseError("a piece does not fit the log's entries"), PIECES)

    def _joined_entries(self, sequences: range) -> bytes:
        joined, start, stop = bytearray(), ordered(sequences.start), ordered(sequences.stop)
        while rows := self._store.scan(LOG.name, start, stop, _PAGE_ENTRIES):
            joined += b"".join(entry for _, entry in rows)
            if len(joined) > _DICTIONARY_BYTES:
                raise DatabaseError("the dictionary is larger than any that a node uses")
            start = rows[-1][0] + b"\0"
        return bytes(joined)


def _cuts(pieces: dict[bytes, bytes | None]) -> Iterator[tuple[Rows, range]]:
    """The pieces of each whole cut, and the sequences of its entries."""
    cut: Rows = {}
    sequences = range(0)
    for key, piece in sorted(pieces.items()):
        if piece is not None:
            cut[key] = piece
            is_last, more = outline_of(piece)
            if more:
                sequences = range((sequences or more).start, more.stop)
            if is_last:
                yield cut, sequences
                cut, sequences = {}, range(0)


def _dictionary(entries: bytes) -> ZstdCompressionDict:
    return ZstdCompressionDict(entries, zstandard.DICT_TYPE_RAWCONTENT)


def _compressor(entries: bytes) -> ZstdCompressor:
    # The usual tables are too small to remember a whole dictionary. The checksum ties a piece to its entries.
    parameters = ZstdCompressionParameters(
        strategy=zstandard.STRATEGY_FAST,
        window_log=23,
        hash_log=max(12, len(entries).bit_length() - 3),
        min_match=7,
        write_checksum=True,
        write_content_size=True,
    )
    dictionary = _dictionary(entries)
    dictionary.precompute_compress(compression_params=parameters)
    return ZstdCompressor(dict_data=dictionary, compression_params=parameters)
