"""Drops old blocks, commits and certificates, a few at a time. The ledger's own rows are never dropped."""

from refundnet_protocol.consensus import archive
from refundnet_protocol.consensus.commit import Commit
from refundnet_protocol.durations import FOREVER_MS
from refundnet_protocol.store import Store, Write

_STEP_HEIGHTS = 32


class Pruner:
    def __init__(self, store: Store, keep_ms: int) -> None:
        self.height = archive.pruned_height(store)
        # Whether rows below the pruned height may be left.
        self.sweeping = self.height > 0
        self._store = store
        self._keep_ms = keep_ms
        self._next: Commit | None = None

    def step(self, snapshot_height: int, snapshot_heights: int, timestamp_ms: int) -> list[Write]:
        """A whole interval stays below the latest snapshot, so that a peer a little behind needs none."""
        if self.sweeping:
            writes = archive.sweep(self._store, self.height)
            self.sweeping = bool(writes)
            return writes
        height = self.height + min(_STEP_HEIGHTS, snapshot_heights)
        if height > snapshot_height - snapshot_heights or self._keep_ms >= FOREVER_MS:
            return []
        if self._next is None or self._next.height != height:
            record = archive.read_commit(self._store, height)
            assert record is not None
            self._next = record.commit
        # A commit that false clocks dated in the future must not hold pruning up until that day.
        if 0 <= timestamp_ms - self._next.timestamp_ms < self._keep_ms:
            return []
        self.height, self.sweeping = height, True
        return [archive.write_pruned_height(height)]
