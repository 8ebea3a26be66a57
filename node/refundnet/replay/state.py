"""The ledger's state for a run that nobody stores, hashes or reads afterwards."""

from array import array
from bisect import bisect_left, bisect_right, insort
from collections import defaultdict
from collections.abc import Iterable
from typing import Any, TypeVar

from refundnet_protocol.genesis import Genesis
from refundnet_protocol.hashing import ZERO_DIGEST
from refundnet_protocol.ledger import log
from refundnet_protocol.ledger.agents import FLAGS
from refundnet_protocol.ledger.graph import edges
from refundnet_protocol.ledger.hooks import HOOKS
from refundnet_protocol.ledger.records import STAKES
from refundnet_protocol.ledger.state import State, Table
from refundnet_protocol.policy import Policy
from refundnet_protocol.store import MemoryStore

R = TypeVar("R")
# These tables grow with the history, and no gate of a refund reads them.
_NOT_KEPT = frozenset((log.LOG, STAKES, FLAGS, edges.PAGES))


class _SortedKeys:
    """Edges and deadlines leave from the front, where cutting a list would move all the rest."""

    def __init__(self, keys: Iterable[bytes]) -> None:
        self._keys = sorted(keys)
        self._first = 0

    def add(self, key: bytes) -> None:
        if self._first == len(self._keys) or key > self._keys[-1]:
            self._keys.append(key)
        else:
            insort(self._keys, key, self._first)

    def remove(self, key: bytes) -> None:
        if self._keys[self._first] != key:
            del self._keys[bisect_left(self._keys, key, self._first)]
        elif 2 * self._first < len(self._keys):
            self._first += 1
        else:
            del self._keys[: self._first + 1]
            self._first = 0

    def from_key(self, start: bytes, limit: int) -> list[bytes]:
        at = self._first
        if self._keys[at] < start:
            at = bisect_left(self._keys, start, at)
        return self._keys[at : at + limit]


class UnstoredState(State):
    """Records stay unencoded. Of the log it keeps only when each entry was made, which is what flags need."""

    def __init__(self, policy: Policy, protocol_version: int) -> None:
        self._records: defaultdict[Table[Any], dict[bytes, Any]] = defaultdict(dict)
        # Only for tables that have been scanned.
        self._sorted_keys: dict[Table[Any], _SortedKeys] = {}
        # For each height from 1, the first sequence in its log and its clock.
        self._first_sequences, self._clocks_ms = array("q"), array("q")
        super().__init__(Genesis("replay", (), policy, protocol_version=protocol_version), MemoryStore())
        self.hooks = HOOKS
        edges.load(self)

    def advance(self, clock_ms: int) -> None:
        """Start the next commit."""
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
                self._sorted_keys[table].add(key)
            records[key] = record

    def delete(self, table: Table[R], key: bytes) -> None:
        if self._records[table].pop(key, None) is not None and table in self._sorted_keys:
            self._sorted_keys[table].remove(key)

    def scan(
        self, table: Table[R], prefix: bytes = b"", *, after: bytes | None = None, limit: int
    ) -> list[tuple[bytes, R]]:
        if not (records := self._records[table]):
            return []
        if table not in self._sorted_keys:
            self._sorted_keys[table] = _SortedKeys(records)
        keys = self._sorted_keys[table].from_key(prefix if after is None else prefix + after + b"\0", limit)
        return [(key[len(prefix) :], records[key]) for key in keys if key.startswith(prefix)]

    def _entry(self, key: bytes) -> bytes:
        sequence = int.from_bytes(key)
        height = bisect_right(self._first_sequences, sequence)
        clock_ms = self._clocks_ms[height - 1]
        epoch = clock_ms // self.policy.epoch_length_ms
        return log.encode_entry(log.Notice(sequence, height, clock_ms, epoch, "", ZERO_DIGEST, None, (), b""))
