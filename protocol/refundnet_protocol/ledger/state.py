"""Typed tables over the store, with the writes of the running commit held back until it ends."""

from bisect import bisect_left, insort
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property
from itertools import repeat
from typing import TYPE_CHECKING, Annotated, Any, Generic, NamedTuple, TypeVar

from refundnet_protocol.genesis import Genesis, Validator
from refundnet_protocol.hashing import ZERO_DIGEST
from refundnet_protocol.policy import Policy
from refundnet_protocol.schema import Codec, Since, codec
from refundnet_protocol.store import Store, Write, prefix_end
from refundnet_protocol.upgrades import split_version
from refundnet_protocol.versions import OLDEST_VERSION, rules_of

if TYPE_CHECKING:
    from refundnet_protocol.ledger.graph.index import Graph
    from refundnet_protocol.ledger.hooks import Hooks

R = TypeVar("R")
# By table, then by key, both in order. None deletes a row.
Changes = list[tuple[str, list[tuple[bytes, bytes | None]]]]
_PAGE_ROWS = 1000
_MOST_CACHED_ROWS = 100_000


class Table(Generic[R]):
    """Records of one type, by key. A table is only a name: its rows are in a `State`."""

    def __init__(self, name: str, record: type[R], *, cached: bool = False) -> None:
        """`cached` is for small records that are read again and again."""
        self.name = f"ledger_{name}"
        self.cached = cached
        self._record = record

    @cached_property
    def codec(self) -> Codec[R]:
        return codec(self._record)


class Pace(NamedTuple):
    """One validator's own clock: its last block's timestamp, and how far that lets the ledger's clock go."""

    timestamp_ms: int
    clock_ms: int


class Head(NamedTuple):
    height: int = 0
    timestamp_ms: int = 0
    clock_ms: int = 0
    log_length: int = 0
    # One for each validator, or none before a DAG's first commit.
    paces: Annotated[tuple[Pace, ...], Since(2)] = ()


class Charter(NamedTuple):
    """What governs now. The genesis is charter 0, and each change that validators vote makes the next."""

    number: int
    # Each set of validators has a DAG of its own.
    dag: int
    validators: tuple[Validator, ...]
    policy: Policy
    protocol_version: Annotated[int, Since(2)] = OLDEST_VERSION

    def in_force(self) -> "Charter":
        """A charter is stored as it was voted, and a vote names a new version among its validators."""
        validators, version = split_version(self.validators) if self.dag else (self.validators, None)
        return self._replace(validators=validators, protocol_version=version or self.protocol_version)


HEAD = Table("head", Head)
CHARTER = Table("charter", Charter)


class _Overlay:
    """What one table has that its store does not show yet. None stands for no row."""

    __slots__ = ("cache", "sealed", "sorted_keys", "written")

    def __init__(self) -> None:
        # By the running commit, and by those before it whose writes have not been taken.
        self.written: dict[bytes, Any] = {}
        self.sealed: dict[bytes, bytes | None] = {}
        # The keys of both, once a scan has needed them.
        self.sorted_keys: list[bytes] | None = None
        # Records as of the last commit. Unless the table is cached, only those that were read ahead, and only
        # until the writes are taken: the local indexes read the same trades just before that.
        self.cache: dict[bytes, Any] = {}

    def keys_between(self, start: bytes, stop: bytes | None) -> list[bytes]:
        if self.sorted_keys is None:
            self.sorted_keys = sorted(self.written.keys() | self.sealed.keys())
        keys = self.sorted_keys
        return keys[bisect_left(keys, start) : None if stop is None else bisect_left(keys, stop)]


class State:
    # Set by `graph.edges.load`.
    graph: "Graph"
    # Set by whoever runs rules on this state. A reader needs none.
    hooks: "Hooks"

    def __init__(self, genesis: Genesis, store: Store) -> None:
        self.network = genesis.network
        # A trial's writes are thrown away, so it must leave the graph's indexes alone.
        self.trial = False
        # The running commit's digest, from which panels are drawn.
        self.seed = ZERO_DIGEST
        self._store = store
        self._overlays: defaultdict[Table[Any], _Overlay] = defaultdict(_Overlay)
        self._read_head()
        founding = Charter(0, 0, genesis.validators, genesis.policy, genesis.protocol_version)
        self.charter = (self.get(CHARTER, b"") or founding).in_force()
        self.policy = self.charter.policy
        self.rules = rules_of(self.charter.protocol_version)

    @property
    def store(self) -> Store:
        """For readers of what lies beside the ledger, such as local indexes. No rule may use it."""
        return self._store

    @property
    def entry_timestamp_ms(self) -> int | None:
        """The calendar time that a new receipt or notice holds."""
        return (self.timestamp_ms or None) if self.rules.dated_entries else None

    @property
    def rows_written(self) -> int:
        """By the running commit. Every node counts the same, since these rows are hashed."""
        return sum(len(overlay.written) for overlay in self._overlays.values())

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
        overlay = self._overlays[table]
        record: R | None
        if key in overlay.written:
            record = overlay.written[key]
        elif key in overlay.cache:
            record = overlay.cache[key]
        else:
            data = overlay.sealed[key] if key in overlay.sealed else self._store.get(table.name, key)
            record = None if data is None else table.codec.load(data)
            if table.cached:
                if len(overlay.cache) >= _MOST_CACHED_ROWS:
                    overlay.cache.clear()
                overlay.cache[key] = record
        return record

    def read_ahead(self, table: Table[R], keys: Iterable[bytes]) -> list[R | None]:
        """Fetch at once what the running commit is about to read. Returns the records that this fetched."""
        overlay, load = self._overlays[table], table.codec.load
        if len(overlay.cache) >= _MOST_CACHED_ROWS:
            overlay.cache.clear()
        wanted = sorted(set(keys).difference(overlay.cache).difference(overlay.sealed))
        stored = self._store.get_many(table.name, wanted)
        records = [None if data is None else load(data) for data in stored]
        overlay.cache.update(zip(wanted, records, strict=True))
        return records

    def need_all(self, table: Table[R], keys: Sequence[bytes]) -> list[R]:
        """As `need` for each key, in fewer reads."""
        overlay, load = self._overlays[table], table.codec.load
        if overlay.written or overlay.sealed:
            return [self.need(table, key) for key in keys]
        rows = zip(keys, self._store.get_many(table.name, keys), strict=True)
        return [self.need(table, key) if data is None else load(data) for key, data in rows]

    def written_now(self, table: Table[R], key: bytes) -> R | None:
        """What the running commit has put there. This never reads the store."""
        record: R | None = self._overlays[table].written.get(key)
        return record

    def need(self, table: Table[R], key: bytes) -> R:
        """A record that another record refers to. Its absence is our fault, and stops the node."""
        record = self.get(table, key)
        if record is None:
            raise LookupError(f"{table.name} lacks {key.hex()}")
        return record

    def put(self, table: Table[R], key: bytes, record: R | None) -> None:
        overlay = self._overlays[table]
        if overlay.sorted_keys is not None and key not in overlay.written and key not in overlay.sealed:
            insort(overlay.sorted_keys, key)
        overlay.written[key] = record

    def delete(self, table: Table[R], key: bytes) -> None:
        self.put(table, key, None)

    def scan(
        self, table: Table[R], prefix: bytes = b"", *, after: bytes | None = None, limit: int
    ) -> list[tuple[bytes, R]]:
        """Up to `limit` rows under `prefix`, in key order. Keys, and `after`, leave the prefix out."""
        start = prefix if after is None else prefix + after + b"\0"
        stop, overlay, cut = prefix_end(prefix), self._overlays[table], len(prefix)
        changed = overlay.keys_between(start, stop) if overlay.written or overlay.sealed else []
        # Each changed key may hide one stored row.
        stored = self._store.scan(table.name, start, stop, limit + len(changed))
        if not changed:
            return [(key[cut:], table.codec.load(data)) for key, data in stored]
        merged: dict[bytes, bytes | None] = {**dict(stored), **dict.fromkeys(changed)}
        rows: list[tuple[bytes, R]] = []
        for key, data in sorted(merged.items()):
            record = self.get(table, key) if data is None else table.codec.load(data)
            if record is not None:
                rows.append((key[cut:], record))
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
        self.put(HEAD, b"", Head(self.height, self.timestamp_ms, self.clock_ms, self.log_length, self.paces))
        changes = []
        for table, overlay in self._overlays.items():
            if written := overlay.written:
                encode = table.codec.encode
                rows = [
                    (key, None if (row := written[key]) is None else encode(row)) for key in sorted(written)
                ]
                changes.append((table.name, rows))
                overlay.sealed.update(rows)
                if cache := overlay.cache:
                    cache.update({key: row for key, row in written.items() if key in cache})
                overlay.written = {}
        return sorted(changes)

    def discard(self) -> None:
        """Forget all that was written since the last commit."""
        for overlay in self._overlays.values():
            overlay.written, overlay.sorted_keys = {}, None
        self._read_head()

    def _read_head(self) -> None:
        head = self.get(HEAD, b"") or Head()
        self.height, self.log_length = head.height, head.log_length
        self.timestamp_ms, self.clock_ms, self.paces = head.timestamp_ms, head.clock_ms, head.paces

    def take_writes(self) -> list[Write]:
        writes: list[Write] = []
        for table, overlay in self._overlays.items():
            if overlay.cache and not table.cached:
                overlay.cache = {}
            if overlay.sealed:
                writes += zip(repeat(table.name), overlay.sealed, overlay.sealed.values())
                overlay.sealed, overlay.sorted_keys = {}, None
        return writes
