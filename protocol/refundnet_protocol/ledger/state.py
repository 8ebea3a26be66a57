"""Typed tables over the store, with the writes of the running commit held back until it ends."""

from collections import defaultdict
from collections.abc import Iterator
from functools import cached_property
from typing import TYPE_CHECKING, Any, Generic, NamedTuple, TypeVar

from refundnet_protocol.genesis import Genesis, Validator
from refundnet_protocol.hashing import ZERO_DIGEST
from refundnet_protocol.policy import Policy
from refundnet_protocol.schema import Codec, codec
from refundnet_protocol.store import Store, Write, prefix_end

if TYPE_CHECKING:
    from refundnet_protocol.ledger.graph.index import Graph

R = TypeVar("R")
# By table, then by key, both in order. None deletes a row.
Changes = list[tuple[str, list[tuple[bytes, bytes | None]]]]
_PAGE_ROWS = 1000


class Table(Generic[R]):
    """Records of one type, by key. A table is only a name: its rows are in a `State`."""

    def __init__(self, name: str, record: type[R]) -> None:
        self.name = f"ledger_{name}"
        self._record = record

    @cached_property
    def codec(self) -> Codec[R]:
        return codec(self._record)


class Head(NamedTuple):
    height: int = 0
    timestamp_ms: int = 0
    clock_ms: int = 0
    log_length: int = 0


class Charter(NamedTuple):
    """What governs now. The genesis is charter 0, and each change that validators vote makes the next."""

    number: int
    # Each set of validators has a DAG of its own.
    dag: int
    validators: tuple[Validator, ...]
    policy: Policy


HEAD = Table("head", Head)
CHARTER = Table("charter", Charter)


class State:
    # Set by `graph.edges.load`.
    graph: "Graph"

    def __init__(self, genesis: Genesis, store: Store) -> None:
        self.network = genesis.network
        # A trial's writes are thrown away, so it must leave the graph's indexes alone.
        self.trial = False
        # The running commit's digest, from which panels are drawn.
        self.seed = ZERO_DIGEST
        self._store = store
        self._written: defaultdict[Table[Any], dict[bytes, Any]] = defaultdict(dict)
        self._sealed: defaultdict[str, dict[bytes, bytes | None]] = defaultdict(dict)
        self.height, self.timestamp_ms, self.clock_ms, self.log_length = self.get(HEAD, b"") or Head()
        self.charter = self.get(CHARTER, b"") or Charter(0, 0, genesis.validators, genesis.policy)
        self.policy = self.charter.policy

    @property
    def dag(self) -> int:
        return self.charter.dag

    @property
    def validators(self) -> tuple[Validator, ...]:
        return self.charter.validators

    @property
    def epoch(self) -> int:
        return self.clock_ms // self.policy.epoch_length_ms

    def get(self, table: Table[R], key: bytes) -> R | None:
        written: dict[bytes, R | None] = self._written[table]
        if key in written:
            return written[key]
        sealed = self._sealed[table.name]
        data = sealed[key] if key in sealed else self._store.get(table.name, key)
        return None if data is None else table.codec.load(data)

    def written_now(self, table: Table[R], key: bytes) -> R | None:
        """What the running commit has put there. This never reads the store."""
        record: R | None = self._written[table].get(key)
        return record

    def need(self, table: Table[R], key: bytes) -> R:
        """A record that another record refers to. Its absence is our fault, and stops the node."""
        record = self.get(table, key)
        if record is None:
            raise LookupError(f"{table.name} lacks {key.hex()}")
        return record

    def put(self, table: Table[R], key: bytes, record: R) -> None:
        self._written[table][key] = record

    def delete(self, table: Table[R], key: bytes) -> None:
        self._written[table][key] = None

    def scan(
        self, table: Table[R], prefix: bytes = b"", *, after: bytes | None = None, limit: int
    ) -> list[tuple[bytes, R]]:
        """Up to `limit` rows under `prefix`, in key order. Keys, and `after`, leave the prefix out."""
        start = prefix if after is None else prefix + after + b"\0"
        if not (self._sealed[table.name] or self._written[table]):
            load, cut = table.codec.load, len(prefix)
            found = self._store.scan(table.name, start, prefix_end(prefix), limit)
            return [(key[cut:], load(data)) for key, data in found]
        changed = {
            key
            for overlay in (self._sealed[table.name], self._written[table])
            for key in overlay
            if key >= start and key.startswith(prefix)
        }
        # Each changed key may hide one stored row.
        stored = dict(self._store.scan(table.name, start, prefix_end(prefix), limit + len(changed)))
        rows: list[tuple[bytes, R]] = []
        for key in sorted(stored.keys() | changed):
            record = self.get(table, key) if key in changed else table.codec.load(stored[key])
            if record is not None:
                rows.append((key[len(prefix) :], record))
                if len(rows) == limit:
                    break
        return rows

    def walk(
        self, table: Table[R], prefix: bytes = b"", *, after: bytes | None = None
    ) -> Iterator[tuple[bytes, R]]:
        """Every row under `prefix`. Pages start small, since many walks stop at once."""
        limit = 2
        while True:
            rows = self.scan(table, prefix, after=after, limit=limit)
            yield from rows
            if len(rows) < limit:
                return
            after, limit = rows[-1][0], min(8 * limit, _PAGE_ROWS)

    def seal(self) -> Changes:
        """End a commit."""
        self.put(HEAD, b"", Head(self.height, self.timestamp_ms, self.clock_ms, self.log_length))
        changes = []
        for table, written in self._written.items():
            if written:
                encode = table.codec.encode
                rows = [(key, None if row is None else encode(row)) for key, row in sorted(written.items())]
                self._sealed[table.name].update(rows)
                changes.append((table.name, rows))
                written.clear()
        return sorted(changes)

    def discard(self) -> None:
        """Forget all that was written since the last commit."""
        self._written.clear()
        self.height, self.timestamp_ms, self.clock_ms, self.log_length = self.get(HEAD, b"") or Head()

    def take_writes(self) -> list[Write]:
        writes = [(name, key, data) for name, rows in self._sealed.items() for key, data in rows.items()]
        self._sealed.clear()
        return writes
