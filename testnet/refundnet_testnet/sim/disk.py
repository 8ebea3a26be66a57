"""A disk that can lose what was not synced."""

from collections import deque
from collections.abc import Sequence

from refundnet_protocol.store import MemoryStore, Write

# An operating system writes back by itself sooner or later.
_MAX_UNSYNCED_TRANSACTIONS = 40


class Disk:
    def __init__(self, store: MemoryStore | None = None) -> None:
        self.store = store or MemoryStore()
        # For each unsynced transaction, the writes that would undo it.
        self._undo: deque[list[Write]] = deque(maxlen=_MAX_UNSYNCED_TRANSACTIONS)

    @property
    def unsynced(self) -> int:
        return len(self._undo)

    def write(self, writes: Sequence[Write], sync: bool) -> None:
        if sync:
            self._undo.clear()
        elif writes:
            get = self.store.get
            self._undo.append([(table, key, get(table, key)) for table, key, _ in writes])
        self.store.apply(writes)

    def lose(self, transactions: int) -> None:
        """Lose the last transactions, each of them whole, as a write-ahead log does."""
        for _ in range(transactions):
            self.store.apply(self._undo.pop())
        self._undo.clear()
