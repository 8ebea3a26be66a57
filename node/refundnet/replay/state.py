"""The ledger's state for a run that nobody stores, hashes or reads afterwards."""

from array import array
from bisect import bisect_left, bisect_right, insort
from collections import defaultdict
from typing import Any, TypeVar

from refundnet_protocol.genesis import Genesis
from refundnet_protocol.hashing import ZERO_DIGEST
from refundnet_protocol.ledger import log
from refundnet_protocol.ledger.agents import FLAGS
from refundnet_protocol.ledger.graph import edges
from refundnet_protocol.ledger.records import STAKES
from refundnet_protocol.ledger.state import State, Table
from refundnet_protocol.policy import Policy
from refundnet_protocol.store import MemoryStore

R = TypeVar("R")
# They grow with the history, and no refund's gates read them.
_NOT_KEPT = frozenset((log.LOG, STAKES, FLAGS))


class UnstoredState(State):
    """Records stay unencoded. Of the log it keeps only when each entry was made, which is what flags need."""

    def __init__(self, policy: Policy) -> None:
        self._records: defaultdict[Table[Any], dict[bytes, Any]] = defaultdict(dict)
        # Only for tables that have been scanned.
        self._sorted_keys: dict[Table[Any], list[bytes]] = {}
        # For each height from 1.
        self._first_sequences, self._clocks_ms = array("q"), array("q")
        super().__init__(Genesis("replay", (), policy), MemoryStore())
        edges.load(self)

    def advance(self, clock_ms: int) -> None:
        self.height += 1
        self.clock_ms = clock_ms
        self._first_sequences.append(self.log_length)
        self._clocks_ms.append(clock_ms)

    def get(self, table: Table[R], key: bytes) -> R | None:
        record: Any = self._records[table].get(key) if table is not log.LOG else self._entry(key)
        return record  # type: ignore[no-any-return]

    def put(self, table: Table[R], key: bytes, record: R | None) -> None:
        if record is None:
            self.delete(table, key)
        elif table not in _NOT_KEPT:
            records = self._records[table]
            if table in self._sorted_keys and key not in records:
                insort(self._sorted_keys[table], key)
            records[key] = record

    def delete(self, table: Table[R], key: bytes) -> None:
        if self._records[table].pop(key, None) is not None and table in self._sorted_keys:
            keys = self._sorted_keys[table]
            del keys[bisect_left(keys, key)]

    def scan(
        self, table: Table[R], prefix: bytes = b"", *, after: bytes | None = None, limit: int
    ) -> list[tuple[bytes, R]]:
        if not (records := self._records[table]):
            return []
        if table not in self._sorted_keys:
            self._sorted_keys[table] = sorted(records)
        keys, cut = self._sorted_keys[table], len(prefix)
        start = bisect_left(keys, prefix) if after is None else bisect_right(keys, prefix + after)
        return [(key[cut:], records[key]) for key in keys[start : start + limit] if key.startswith(prefix)]

    def _entry(self, key: bytes) -> bytes:
        sequence = int.from_bytes(key)
        height = bisect_right(self._first_sequences, sequence)
        clock_ms = self._clocks_ms[height - 1]
        epoch = clock_ms // self.policy.epoch_length_ms
        return log.encode_entry(log.Notice(sequence, height, clock_ms, epoch, "", ZERO_DIGEST, None, (), b""))
