"""Format 2: the journal, the packs and the squeezed pieces read as one plain store, whatever befalls them."""

import shutil
import sqlite3
import subprocess
import sys
from contextlib import closing, suppress
from random import Random

import pytest

from refundnet.server.storage import Damaged, NoRoom, RowFile, SqliteStore, StorageError
from refundnet.server.storage.journal import JOURNAL
from refundnet.server.storage.squeezed import SQUEEZED
from refundnet_protocol.encoding import ordered
from refundnet_protocol.replica.identity import write_format
from refundnet_protocol.schema import MAX_INT
from refundnet_protocol.snapshots.pieces import PIECES, Cutter
from refundnet_protocol.store import MemoryStore

NETWORK, KEY = b"n" * 32, b"k" * 32
TABLES = ("ledger_log", "ledger_edges", "ledger_trades", "local_dates", "dag_blocks")


@pytest.fixture
def path(tmp_path):
    return tmp_path / "node.db"


def opened(path, generation_bytes=1 << 20, format=2):
    store = SqliteStore(path, NETWORK, KEY, generation_bytes=generation_bytes)
    store.commit([write_format(format)], sync=False)
    return closing(store)


def contents(store, tables=TABLES):
    return {table: store.scan(table, b"", None, MAX_INT) for table in tables}


def records(path):
    with closing(RowFile(path)) as file:
        return file.scan(JOURNAL, ordered(0), None, MAX_INT)


def some_writes(random):
    """Runs of keys that overlap earlier ones: deleted, small, or too large to wait."""
    writes = []
    for _ in range(random.randrange(4)):
        table, first = random.choice(TABLES), random.randrange(900)
        sizes = random.choice([(None,), (0, 9), (9,), (None, 9, 9, 2048, 2049)])
        for number in range(first, first + random.choice([1, 3, 70, 600 if len(sizes) < 3 else 20])):
            size = random.choice(sizes)
            writes.append((table, ordered(number), None if size is None else random.randbytes(1) * size))
    return writes


def assert_reads_alike(store, model, random):
    for table in TABLES:
        first = random.randrange(1500)
        start = random.choice([b"", ordered(first), ordered(first) + b"\0", ordered(first)[:7]])
        stop = random.choice([None, ordered(first + random.randrange(200)), ordered(first + 64)[:7]])
        scan, reverse = (table, start, stop, random.choice([0, 1, 2, 64, 150])), random.random() < 0.5
        assert store.scan(*scan, reverse=reverse) == model.scan(*scan, reverse=reverse)
        keys = [ordered(first + random.randrange(100)) for _ in range(12)]
        assert store.get_many(table, keys) == [store.get(table, key) for key in keys]
        assert store.get_many(table, keys) == model.get_many(table, keys)


@pytest.mark.parametrize("seed", range(3))
def test_it_reads_as_the_memory_store_does_through_the_switch_and_restarts(path, seed):
    random, model = Random(seed), MemoryStore()
    for format in 1, 2, 2, 2, 2:
        with opened(path, random.choice([30_000, 300_000, 900_000]), format) as store:
            for _ in range(random.randrange(15, 40)):
                writes = some_writes(random)
                store.commit(writes, sync=False)
                model.apply(writes)
                assert_reads_alike(store, model, random)
            with closing(SqliteStore.read_only(path)) as reader:
                assert contents(reader) == contents(store) == contents(model)
    with opened(path) as store:
        store.settle()
        assert contents(store) == contents(model) and store.check()
        assert set(store.tables()) == {*TABLES, "replica_identity"}
    assert records(path) == []


def test_until_the_switch_the_file_has_only_plain_rows(path):
    with opened(path, format=1) as store:
        store.commit([("ledger_log", ordered(0), b"small"), ("dag_blocks", b"a", b"large" * 1000)])
        store.settle()
    with closing(sqlite3.connect(path)) as db:
        assert db.execute("SELECT value FROM large").fetchall() == [(b"large" * 1000,)]
        assert db.execute("SELECT count(*) FROM entries WHERE value = ?", [b"small"]).fetchall() == [(1,)]
        assert db.execute("PRAGMA user_version").fetchall() == [(1,)]
    with closing(RowFile(path)) as file:
        assert file.tables() == ["dag_blocks", "ledger_log", "replica_identity"]


def test_a_reader_keeps_its_moment_while_the_journal_is_laid_down(path):
    with opened(path) as store:
        store.commit([("ledger_log", ordered(0), b"first"), ("ledger_trades", b"a", b"old")])
        with closing(SqliteStore.read_only(path)) as reader:
            store.commit([("ledger_log", ordered(1), b"second"), ("ledger_trades", b"a", b"new")])
            store.settle()
            reader.copy_to(path.with_name("copy.db"))
            assert reader.get("ledger_trades", b"a") == b"old"
    with closing(SqliteStore.read_only(path.with_name("copy.db"))) as copy:
        assert copy.scan("ledger_log", b"", None, 9) == [(ordered(0), b"first")]


@pytest.mark.parametrize("commits_per_start", [1, 400])
def test_the_journal_stays_short_even_if_the_node_keeps_restarting(path, commits_per_start):
    longest = 0
    for start in range(400 // commits_per_start // (5 if commits_per_start == 1 else 1)):
        with opened(path, 40_000) as store:
            for number in range(commits_per_start):
                writes = [(f"ledger_{table}", ordered(start + number), b"") for table in range(8)]
                store.commit(writes, sync=False)
            longest = max(longest, len(records(path)))
    assert 0 < longest <= 2 * 40_000 // 4096


def test_no_commit_lays_down_much_more_than_it_brings(path):
    laid = [0]
    with opened(path, 2 << 20) as store:
        for first in range(0, 40_000, 400):
            store.commit((("ledger_trades", ordered(first + at), b"") for at in range(400)), sync=False)
            with closing(sqlite3.connect(path)) as db:
                laid += db.execute("SELECT count(*) FROM entries").fetchone()
    assert laid[-1] > 20_000 and max(map(int.__sub__, laid[1:], laid)) <= 1025


def test_after_a_full_disk_nothing_is_served_from_memory_and_nothing_is_lost(path):
    with opened(path) as store:
        store.commit([("ledger_log", ordered(0), b"kept")])
        store.settle()
        store.commit([("ledger_trades", b"a", b"1")])
        assert store.get("ledger_log", ordered(0)) == b"kept"
        store._file._db.execute("PRAGMA max_page_count = 100")
        with pytest.raises(NoRoom):
            store.commit([("ledger_trades", b"a", b"2"), ("dag_blocks", b"b", Random(0).randbytes(2 << 20))])
        for row in ("ledger_trades", b"a"), ("ledger_log", ordered(0)):
            with pytest.raises(StorageError):
                store.get(*row)
    with opened(path) as store:
        assert (store.get("ledger_trades", b"a"), store.get("dag_blocks", b"b")) == (b"1", None)


@pytest.mark.parametrize("lost", [b"", ordered(0), ordered(1), ordered(2)])
def test_a_lost_record_is_damage_that_spares_the_signing_log(path, lost):
    with opened(path) as store:
        for number in range(3):
            store.commit([("ledger_keys", ordered(number), b"used"), ("dag_signer", b"", ordered(number))])
    with closing(RowFile(path)) as file:
        file.commit({JOURNAL: {lost: None}})
    for read in SqliteStore.check, lambda store: store.get("ledger_keys", ordered(9)):
        with closing(SqliteStore.read_only(path)) as store:
            assert store.get("dag_signer", b"") == ordered(2)
            with pytest.raises(Damaged, match="store_journal"):
                read(store)


def cut_of(random, first, entries):
    """The writes of one commit whose receipts name the ids of its other rows."""
    ids = [random.randbytes(32) for _ in range(entries)]
    log = [(ordered(first + at), b"receipt of " + id) for at, id in enumerate(ids)]
    changes = [("ledger_log", log), ("ledger_trades", [(id, id) for id in sorted(ids)])]
    return [(table, *row) for table, rows in changes for row in rows], changes


def cut_history(store, model, sizes):
    random, cutter, first = Random(0), Cutter(model, 6000, 4000), 0
    for height, entries in enumerate(sizes):
        writes, changes = cut_of(random, first, entries)
        writes += cutter.add(height, changes, cut=entries == 1)
        store.commit(writes, sync=False)
        model.apply(writes)
        first += entries


def test_pieces_come_back_exactly_and_do_not_store_the_ids_of_their_receipts_again(path):
    model = MemoryStore()
    with opened(path, 50_000) as store:
        cut_history(store, model, [1, 20, 20, 20, 1, 300, 1, 300])
    with opened(path) as store, closing(RowFile(path)) as file:
        pieces = model.scan(PIECES, b"", None, MAX_INT)
        assert store.scan(PIECES, b"", None, MAX_INT) == pieces
        assert [(key, store.get(PIECES, key)) for key, _ in pieces[::-1]] == pieces[::-1]
        assert 0 < sum(len(row) for _, row in file.scan(SQUEEZED, b"", None, MAX_INT)) < 660 * 16
    # One entry is another, and then all are gone.
    for writes in [(400, b"receipt of " + bytes(32))], [(sequence, None) for sequence in range(700)]:
        with opened(path) as store:
            store.commit(("ledger_log", ordered(sequence), entry) for sequence, entry in writes)
        for read in SqliteStore.check, lambda store: store.scan(PIECES, b"", None, MAX_INT):
            with opened(path) as store, pytest.raises(Damaged, match="a piece does not fit the log"):
                read(store)


def test_a_flipped_bit_anywhere_is_harmless_or_found_and_in_a_row_is_never_believed(path):
    model, tables = MemoryStore(), ("ledger_log", "ledger_trades", PIECES)
    with opened(path, 30_000) as store:
        cut_history(store, model, [70, 70, 70, 5, 5])
    assert records(path)
    sound, found = path.read_bytes(), 0
    for at in range(0, len(sound), 157):
        path.write_bytes(sound[:at] + bytes([sound[at] ^ 1 << at % 8]) + sound[at + 1 :])
        try:
            with closing(SqliteStore.read_only(path)) as store:
                store.check()
                assert contents(store, tables) == contents(model, tables), at
        except Damaged:
            found += 1
            # A page's header and its list of cells have no checksum.
            if at % 4096 > 400:
                with suppress(Damaged), closing(SqliteStore.read_only(path)) as store:
                    for table, rows in contents(model, tables).items():
                        assert [(key, store.get(table, key)) for key, _ in rows] == rows, at
    assert found > 100


WRITER = """
import os, sys, pathlib
from refundnet.server.storage import SqliteStore
from refundnet_protocol.replica.identity import write_format
store = SqliteStore(pathlib.Path(sys.argv[1]), b"n" * 32, b"k" * 32, generation_bytes=25_000)
store.commit([write_format(2)])
for number in range(12):
    print(os.path.getsize(sys.argv[1] + "-wal"), flush=True)
    tables = "ledger_log", "ledger_edges", "ledger_trades", "dag_blocks"
    store.commit((table, (number + row).to_bytes(8), bytes([number])) for table in tables for row in range(9))
print(os.path.getsize(sys.argv[1] + "-wal"), flush=True)
os._exit(0)
"""


def test_a_power_cut_anywhere_leaves_every_table_at_the_last_whole_commit(path, tmp_path):
    ends = [*map(int, subprocess.check_output([sys.executable, "-c", WRITER, path]).split())]
    log, rows = path.with_name("node.db-wal").read_bytes(), {}
    for number, end in enumerate(ends):
        later = ends[number + 1] if number < 12 else end + 1
        for cut in end, later - 1:
            copy = shutil.copy(path, tmp_path / f"{number}-{cut}.db")
            copy.with_name(copy.name + "-wal").write_bytes(log[:cut])
            with opened(copy) as store:
                for table in "ledger_log", "ledger_edges", "ledger_trades", "dag_blocks":
                    assert store.scan(table, b"", None, 99) == sorted(rows.items())
        rows |= {ordered(number + row): bytes([number]) for row in range(9)}
