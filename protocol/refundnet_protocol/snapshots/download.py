"""A snapshot on its way into a store.

Pieces come newest first: the certified manifest names the last, and each names the one before, so each is
checked as it arrives. They wait on disk until they join our own chain, and are then laid down oldest
first. Every step is one transaction, so a restart goes on from where it was.
"""

from refundnet_protocol.consensus import archive
from refundnet_protocol.consensus.certifier import Diverged
from refundnet_protocol.encoding import Malformed, ordered
from refundnet_protocol.schema import codec
from refundnet_protocol.snapshots import pieces
from refundnet_protocol.snapshots.manifest import Snapshot, write_snapshot
from refundnet_protocol.snapshots.pieces import Chain, Piece
from refundnet_protocol.store import Store, Write

_TARGET = "snapshot_target"
_FETCHED = "snapshot_fetched"
# About this much is applied in one step. A step goes on to the end of a cut, so that it leaves the state of
# one height.
STEP_BYTES = 1024 * 1024


class Download:
    def __init__(self, store: Store, snapshot: Snapshot) -> None:
        """The snapshot has been verified."""
        self.snapshot = snapshot
        self.laid = pieces.read_chain(store)
        # The chain as far as we have yet to fetch it: its last piece is the next that we need.
        self.wanted = snapshot.manifest.pieces
        self.done = False
        self._store = store
        self._writes: list[Write] = [(_TARGET, b"", codec(Snapshot).encode(snapshot))]
        for _, encoded in store.scan(_FETCHED, b"", None, 1):
            self._note(codec(Piece).load(encoded))

    @classmethod
    def resume(cls, store: Store) -> "Download | None":
        row = store.get(_TARGET, b"")
        return None if row is None else cls(store, codec(Snapshot).load(row))

    @property
    def is_fetched(self) -> bool:
        return self.wanted.length <= self.laid.length

    def add(self, encoded: bytes) -> None:
        """Take the next piece that is wanted. Raises `Malformed`."""
        number = self.wanted.length - 1
        if pieces.piece_digest(encoded) != self.wanted.head:
            raise Malformed(f"piece {number} of the snapshot is not the one that the validators signed")
        self._note(codec(Piece).decode(encoded))
        self._writes.append((_FETCHED, ordered(number), encoded))

    def step(self, step_bytes: int = STEP_BYTES) -> list[Write]:
        """What to store now. The store must show it before the next step. Raises `Diverged`."""
        writes, self._writes = self._writes, []
        if writes or self.done or not self.is_fetched:
            return writes
        size_bytes, whole, target = 0, True, self.snapshot.manifest.pieces
        while self.laid.length < target.length and (size_bytes < step_bytes or not whole):
            key = ordered(self.laid.length)
            encoded = self._store.get(_FETCHED, key)
            assert encoded is not None
            piece = codec(Piece).load(encoded)
            if piece.previous != self.laid.head:
                raise Diverged(self.snapshot.height)
            writes += [(table, row.key, row.value) for table, rows in piece.tables for row in rows]
            writes += [pieces.write_piece(piece), (_FETCHED, key, None)]
            self.laid = Chain(piece.number + 1, pieces.piece_digest(encoded))
            size_bytes, whole = size_bytes + len(encoded), piece.whole
        writes += [pieces.write_chain(self.laid), *pieces.forget_journal(self._store)]
        return writes + self._finish() if self.laid.length >= target.length else writes

    def abandon(self) -> list[Write]:
        """The writes that undo a download of which nothing has been laid down."""
        numbers = range(self.wanted.length, self.snapshot.manifest.pieces.length)
        return [(_TARGET, b"", None), *((_FETCHED, ordered(number), None) for number in numbers)]

    def _finish(self) -> list[Write]:
        snapshot = self.snapshot
        if self.laid != snapshot.manifest.pieces:
            raise Diverged(snapshot.height)
        self.done = True
        return [
            *write_snapshot(self._store, snapshot),
            archive.write_commit(snapshot.record),
            archive.write_pruned_height(snapshot.height),
            (_TARGET, b"", None),
        ]

    def _note(self, piece: Piece) -> None:
        self.wanted = Chain(piece.number, piece.previous)
