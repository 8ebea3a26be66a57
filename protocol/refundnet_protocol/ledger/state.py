"""Typed tables over the store, with the writes of the running commit held back until it ends."""

from collections import defaultdict
from collections.abc import Iterator
from functools import cached_property
from typing import TYPE_CHECKING, Any, Generic, NamedTuple, TypeVar

from refundnet_protocol.encoding import pack
from refundnet_protocol.genesis import Genesis
from refundnet_protocol.hashing import ZERO_DIGEST, digest
from refundnet_protocol.schema import Codec, codec
from refundnet_protocol.store import Store, Write, prefix_end

if TYPE_CHECKING:
    from refundnet_protocol.ledger.graph.index import Graph

R = TypeVar("R")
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


HEAD = Table("head", Head)


class State:
    def __init__(self, genesis: Genesis, store: Store, graph: "Graph") -> None:
        self.network = genesis.network
        self.policy = genesis.policy
        self.graph = graph
        # A trial's writes are thrown away, so it must leave the graph's indexes alone.
        self.trial = False
        # The running commit's digest, from which panels are drawn.
        self.seed = ZERO_DIGEST
        self._store = store
        self._written: defaultdict[Table[Any], dict[bytes, Any]] = defaultdict(dict)
        self._sealed: defaultdict[str, dict[bytes, bytes | None]] = defaultdict(dict)
        self.height, self.timestamp_ms, self.clock_ms, self.log_length = self.get(HEAD, b"") or Head()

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
        changed = {
            key
            for overlay in (self._sealed[table.name], self._written[table])
            for key in overlay
            if key >= start and key.startswith(prefix)
        }
        # Each changed key may hide one stored row.
        stored = dict(self._store.scan(table.name, start, prefix_end(prefix), limit + len(changed)))
        rows: list[tuple[bytes, R]] = []
        for key in sorted(stored.keys() | changed) if changed else stored:
            record = self.get(table, key) if key in changed else table.codec.load(stored[key])
            if record is not None:
                rows.append((key[len(prefix) :], record))
                if len(rows) == limit:
                    break
        return rows

    def walk(self, table: Table[R], prefix: bytes = b"") -> Iterator[tuple[bytes, R]]:
        """Every row under `prefix`, a page at a time."""
        after = None
        while True:
            rows = self.scan(table, prefix, after=after, limit=_PAGE_ROWS)
            yield from rows
            if len(rows) < _PAGE_ROWS:
                return
            after = rows[-1][0]

    def seal(self) -> bytes:
        """End a commit. Returns the digest of its changes."""
        self.put(HEAD, b"", Head(self.height, self.timestamp_ms, self.clock_ms, self.log_length))
        changes = []
        for table, written in self._written.items():
            if written:
                encode = table.codec.encode
                rows = [(key, None if row is None else encode(row)) for key, row in sorted(written.items())]
                self._sealed[table.name].update(rows)
                changes.append((table.name, rows))
                written.clear()
        return digest(b"changes/1", pack(sorted(changes)))

    def discard(self) -> None:
        """Forget all that was written since the last commit."""
        self._written.clear()
        self.height, self.timestamp_ms, self.clock_ms, self.log_length = self.get(HEAD, b"") or Head()

    def take_writes(self) -> list[Write]:
        writes = [(name, key, data) for name, rows in self._sealed.items() for key, data in rows.items()]
        self._sealed.clear()
        return writes
