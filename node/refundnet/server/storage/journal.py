"""Rows that are safe in the file's journal, and wait in memory to be laid down in key order.

They gather in one generation until it is full. The full one is laid down in step with the filling of the
next, so that no transaction takes long. Its records are deleted with its last rows. Reading them again after
a crash is harmless: a row that is laid down already has the same value, or is shadowed by a later record.
"""

from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain
from sqlite3 import DatabaseError

from refundnet.server.storage.faults import MISSHAPEN
from refundnet.server.storage.rows import Changes, RowFile, Rows, split_by_size
from refundnet_protocol.consensus import log_tree
from refundnet_protocol.encoding import ordered, pack, unpack_own
from refundnet_protocol.store import MemoryStore

JOURNAL = "store_journal"
# By the start of their names. What a repair salvages is not among them, so it outlives a damaged journal.
JOURNALED = ("ledger_", "local_", log_tree.NODES)
# Holds the numbers of the first record and of the next, so that a missing one is noticed.
_SPAN_KEY = b""

# About the memory that a full generation takes.
GENERATION_BYTES = 32 << 20
# One generation drains, which a restart can overfill to twice its size, and one fills.
_MAX_BYTES = 4 * GENERATION_BYTES
# A larger value fills pages by itself, and gains nothing by waiting.
SMALL_BYTES = 2048
# What Python adds to each row.
_ROW_BYTES = 128
# What each record counts for, so that an idle node's journal stays short too.
_RECORD_BYTES = 4096
_STEP_ROWS = 512


def are_bytes(*groups: Iterable[object]) -> bool:
    return set(map(type, chain.from_iterable(groups))) <= {bytes}


def records_in(file: RowFile) -> Iterator[bytes]:
    """The journal's records, oldest first. Raises `Damaged` if one is lost."""
    numbers = _span(file)
    if file.scan(JOURNAL, ordered(numbers.stop), None, 1):
        file.fail(DatabaseError("the journal goes on past its end"), JOURNAL)
    for number in numbers:
        record = file.get(JOURNAL, ordered(number))
        if record is None:
            file.fail(DatabaseError("a record is missing"), JOURNAL)
        yield record


def _span(file: RowFile) -> range:
    span = file.get(JOURNAL, _SPAN_KEY)
    try:
        first, end = (0, 0) if span is None else unpack_own(span)
        if not 0 <= first <= end:
            raise ValueError(span)
        return range(first, end)
    except MISSHAPEN:
        file.fail(DatabaseError("the journal's span is not one that a node writes"), JOURNAL)


class Journal:
    def __init__(self, file: RowFile, generation_bytes: int) -> None:
        """Reads all of its records. Raises `Damaged`."""
        self._generation_bytes = generation_bytes
        self.filling, self.draining = MemoryStore(), MemoryStore()
        self._filled_bytes = 0
        # For each step that is left of the draining generation, the table that it takes rows from.
        self._steps: deque[str] = deque()
        self._step_bytes = generation_bytes
        numbers = _span(file)
        # The draining generation's records are those from the first to before `_filling_from`.
        self._first, self._next = numbers.start, numbers.stop
        self._filling_from = self._first
        tables = {table for table in file.tables() if table.startswith(JOURNALED)}
        for record in records_in(file):
            try:
                self._replay(record, tables)
            except MISSHAPEN:
                file.fail(DatabaseError("a record is not one that a node writes"), JOURNAL)
            if self._filled_bytes > _MAX_BYTES:
                file.fail(DatabaseError("the journal is longer than a node lets it grow"), JOURNAL)

    def get(self, table: str, key: bytes) -> bytes | None:
        value = self.filling.tables[table].get(key)
        return self.draining.tables[table].get(key) if value is None else value

    def get_many(self, table: str, keys: Sequence[bytes]) -> list[bytes | None]:
        filling, draining = self.filling.tables[table], self.draining.tables[table]
        return [filling[key] if key in filling else draining.get(key) for key in keys]

    def absorb(self, changes: Changes, *, settle: bool) -> Changes:
        """Returns what the file must take in one transaction instead. With `settle`, that is every row."""
        now: Changes = {}
        record, before_bytes = [], self._filled_bytes
        for table, rows in changes.items():
            small, now[table] = split_by_size(rows, SMALL_BYTES)
            dropped = tuple(now[table])
            self._hold(table, small, dropped)
            record.append((table, tuple(small), tuple(small.values()), dropped))
        now[JOURNAL] = {}
        if record:
            now[JOURNAL][ordered(self._next)] = pack(record)
            self._next += 1
            self._filled_bytes += _RECORD_BYTES
        self._drain(now, self._filled_bytes // self._step_bytes - before_bytes // self._step_bytes)
        # One huge transaction can overfill a generation, and so can restarts that come again and again.
        settle = settle or self._filled_bytes >= 2 * self._generation_bytes
        if settle or self._filled_bytes >= self._generation_bytes:
            self._drain(now, len(self._steps))
            self._turn_over()
        if settle:
            self._drain(now, len(self._steps))
        now[JOURNAL][_SPAN_KEY] = pack((self._first, self._next))
        return now

    def _replay(self, record: bytes, tables: set[str]) -> None:
        for table, keys, values, dropped in unpack_own(record):
            # Rows of any other table would be hidden from an audit, and be laid down after it.
            if table not in tables or not are_bytes(keys, values, dropped):
                raise ValueError(table)
            self._hold(table, dict(zip(keys, values, strict=True)), dropped)
        self._filled_bytes += _RECORD_BYTES

    def _hold(self, table: str, rows: Rows, dropped: tuple[bytes, ...]) -> None:
        """`dropped` are the keys whose deletions or large values went straight to the file."""
        for generation in self.filling, self.draining:
            generation.apply((table, key, None) for key in dropped)
        self.filling.put_all(table, rows)
        self._filled_bytes += _ROW_BYTES * (len(rows) + len(dropped))
        self._filled_bytes += sum(map(len, rows)) + sum(map(len, rows.values()))

    def _turn_over(self) -> None:
        self.filling, self.draining = MemoryStore(), self.filling
        self._filled_bytes, self._filling_from = 0, self._next
        # The tables take turns, because a step costs far more in one whose keys are random.
        steps = sorted(
            (start / len(rows), table)
            for table, rows in self.draining.tables.items()
            for start in range(0, len(rows), _STEP_ROWS)
        )
        self._steps = deque(table for _, table in steps)
        # The last step comes just before the next generation is full.
        self._step_bytes = max(1, self._generation_bytes // (len(steps) + 1))

    def _drain(self, now: Changes, steps: int) -> None:
        for _ in range(min(steps, len(self._steps))):
            table = self._steps.popleft()
            now.setdefault(table, {}).update(self.draining.take_first(table, _STEP_ROWS))
        if not self._steps and self._first < self._filling_from:
            now[JOURNAL].update(dict.fromkeys(map(ordered, range(self._first, self._filling_from))))
            self._first, self.draining = self._filling_from, MemoryStore()
