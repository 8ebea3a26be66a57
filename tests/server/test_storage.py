import sqlite3
import subprocess
import sys
from contextlib import closing, suppress
from hashlib import sha256

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from refundnet.server.storage import Damaged, ForeignData, SqliteStore, StorageError
from refundnet.server.storage.rows import MOST_DEFERRED
from refundnet_protocol.replica.identity import write_format
from refundnet_protocol.store import MemoryStore

NETWORK, KEY = b"n" * 32, b"k" * 32


@pytest.fixture
def path(tmp_path):
    return tmp_path / "data" / "node.db"


def opened(path, network=NETWORK, key=KEY):
    return closing(SqliteStore(path, network, key))


def sql(path, statement):
    with closing(sqlite3.connect(path, isolation_level=None)) as db:
        return db.execute(statement).fetchall()


tables = st.sampled_from(["a", "b", "it's; DROP"])
keys = st.lists(st.sampled_from([0, 1, 255]), max_size=2).map(bytes)
values = st.none() | st.binary(max_size=3) | st.integers(955, 965).map(bytes) | st.just(b"x" * 9000)
scans = st.tuples(tables, keys, st.none() | keys, st.integers(0, 5), st.booleans())


@settings(max_examples=40, derandomize=True, deadline=None)
@given(st.lists(st.tuples(st.lists(st.tuples(tables, keys, values)), scans), min_size=1, max_size=6))
def test_it_reads_as_the_memory_store_does(tmp_path_factory, steps):
    path, model = tmp_path_factory.mktemp("store") / "node.db", MemoryStore()
    with opened(path) as store:
        for writes, (*scan, reverse) in steps:
            store.commit(writes)
            model.apply(writes)
            assert store.scan(*scan, reverse=reverse) == model.scan(*scan, reverse=reverse)
            assert store.get(*scan[:2]) == model.get(*scan[:2])
    with opened(path) as store:
        for table in list(model.tables):
            assert store.scan(table, b"", None, 99) == model.scan(table, b"", None, 99)
    unused = "SELECT id FROM large EXCEPT SELECT value FROM entries"
    assert sql(path, unused) == []


def test_a_commit_is_synced_unless_it_is_excused(path):
    with opened(path) as store:
        for options, level in ({}, 2), ({"sync": False}, 1), ({}, 2):
            store.commit([("t", b"a", b"1")], **options)
            modes = store._file._db.execute("SELECT * FROM pragma_synchronous, pragma_journal_mode")
            assert modes.fetchall() == [(level, "wal")]


def test_deferred_rows_are_read_at_once_and_reach_the_file_with_the_next_commit(path):
    def on_file():
        with closing(SqliteStore.read_only(path)) as other:
            return len(other.scan("t", b"", None, 99))

    with opened(path) as store:
        for count, options in enumerate(({}, {"sync": False}, {"defer": True})):
            store.commit([("t", bytes([count, 0]), b"1")], sync=False, defer=True)
            assert (store.get("t", bytes([count, 0])), on_file()) == (b"1", 2 * count)
            store.commit([("t", bytes([count, 1]), b"2")], **options)
            assert on_file() == 2 * count + 2
            assert store._file._db.execute("PRAGMA synchronous").fetchone() == (1 + options.get("sync", 1),)
        for number in range(MOST_DEFERRED + 2):
            store.commit([("t", bytes([9, number]), b"3")], sync=False, defer=True)
        assert on_file() == 6 + MOST_DEFERRED + 1
    assert on_file() == 6 + MOST_DEFERRED + 2


def test_closing_after_an_error_of_our_own_stores_no_part_of_that_transaction(path):
    with opened(path) as store:
        store.commit([("t", b"a", b"1")], sync=False, defer=True)
        with pytest.raises(TypeError):
            store.commit([("t", b"b", b"2" * 9000), ("u", b"c", "not bytes")], sync=False)
    assert sql(path, "SELECT id FROM large") == []
    with opened(path) as store:
        assert "u" not in store.tables()


WRITER = """
import os, sys, pathlib
from refundnet.server.storage import SqliteStore
store = SqliteStore(pathlib.Path(sys.argv[1]), b"n" * 32, b"k" * 32)
for number in b"123":
    store.commit([("t", bytes([row]), bytes([number]) * 2000) for row in range(10)])
    print(os.path.getsize(sys.argv[1] + "-wal"), flush=True)
os._exit(0)
"""


def test_a_write_torn_anywhere_leaves_the_commit_before_it(path, tmp_path):
    _, second, third = map(int, subprocess.check_output([sys.executable, "-c", WRITER, path]).split())
    log = path.with_name("node.db-wal").read_bytes()
    for cut in range(second, third, 3001):
        hole = bytes(byte ^ 0xFF for byte in log[cut : cut + 512])
        for number, torn in enumerate([log[:cut], log[:cut] + hole + log[cut + 512 :]]):
            copy = tmp_path / f"{cut}-{number}.db"
            copy.write_bytes(path.read_bytes())
            copy.with_name(copy.name + "-wal").write_bytes(torn)
            with opened(copy) as store:
                assert [value for _, value in store.scan("t", b"", None, 99)] == [b"2" * 2000] * 10


def test_after_a_failed_write_the_store_refuses_everything(path):
    with opened(path) as store:
        store.commit([("t", b"a", b"1")])
        # Not a limit on the size of files, which would also hit nodes that other tests run in this process.
        store._file._db.execute("PRAGMA max_page_count = 100")
        with pytest.raises(StorageError, match="make room or repair the disk"):
            store.commit([("t", b"a", b"2"), ("t", b"b", bytes(2 << 20))])
        for use in lambda: store.get("t", b"a"), lambda: store.commit([("t", b"b", b"")]):
            with pytest.raises(StorageError):
                use()
    with opened(path) as store:
        assert store.get("t", b"a") == b"1"


STARVED = """
import pathlib, resource, sys
from refundnet.server.storage import SqliteStore, StorageError
path, value = pathlib.Path(sys.argv[1]), bytes(60 << 20)
store = SqliteStore(path, b"n", b"k")
store.commit([("t", b"a", value)])
size = int(open("/proc/self/statm").read().split()[0]) * resource.getpagesize()
resource.setrlimit(resource.RLIMIT_AS, (size + (20 << 20), resource.RLIM_INFINITY))
for use in "get('t', b'a')", "check()", "commit([('t', b'b', value)])":
    try:
        eval(f"SqliteStore(path, b'n', b'k').{use}")
    except StorageError as error:
        print(type(error).__name__, error)
"""


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux enforces a limit on a process's memory")
def test_running_out_of_memory_is_not_damage(path):
    lines = subprocess.check_output([sys.executable, "-c", STARVED, path], text=True).splitlines()
    assert [line.startswith("StorageError ran out of memory") for line in lines] == [True] * 3, lines


@pytest.mark.parametrize("padding", [0, 5000])
def test_a_damaged_value_is_named_and_never_served(path, padding):
    with opened(path) as store:
        store.commit([("receipts", b"a", b"amount=100" + bytes(padding))])
    path.write_bytes(path.read_bytes().replace(b"amount=100", b"amount=900"))
    with opened(path) as store, pytest.raises(Damaged, match="damaged at the table 'receipts'"):
        store.get("receipts", b"a")


ROWS = {
    sha256(bytes([number])).digest()[:12]: bytes([number]) * (2000 if number % 50 == 0 else 60)
    for number in range(150)
}


def misreads(path):
    """Whether a node would be told anything false, be it only that a row is absent."""
    with suppress(StorageError, ForeignData), opened(path) as store:
        return any(store.get("receipts", key) != value for key, value in ROWS.items()) or store.scan(
            "receipts", b"", None, 999
        ) != sorted(ROWS.items())
    return False


def flipped(path, sound, at, bit):
    path.write_bytes(sound[:at] + bytes([sound[at] ^ 1 << bit]) + sound[at + 1 :])
    return path


def test_a_flipped_bit_in_a_key_never_makes_a_row_seem_absent(path):
    with opened(path) as store:
        store.commit(("receipts", *row) for row in ROWS.items())
    sound, keys = path.read_bytes(), sorted(ROWS)
    for number, key in enumerate(keys):
        # From the row's header, through its table's prefix, into its key.
        flipped(path, sound, sound.rindex(key) + number % 9 - 6, number % 8)
        for neighbour in keys[max(0, number - 1) : number + 2 : 2]:
            with suppress(Damaged), closing(SqliteStore(path, NETWORK, None)) as store:
                assert store.get("receipts", neighbour) == ROWS[neighbour]
        for reverse in False, True:
            with suppress(Damaged), closing(SqliteStore(path, NETWORK, None)) as store:
                assert store.scan("receipts", key, key + b"\0", 1, reverse=reverse) == [(key, ROWS[key])]
                assert store.get("receipts", key) == ROWS[key]


def test_a_flipped_bit_anywhere_is_harmless_or_found_by_a_check(path):
    with opened(path) as store:
        store.commit(("receipts", *row) for row in ROWS.items())
    sound, found = path.read_bytes(), 0
    page_headers = [page + offset for page in range(4096, len(sound), 4096) for offset in range(12)]
    for at in [*page_headers, *range(0, len(sound), 211)]:
        try:
            with closing(SqliteStore(flipped(path, sound, at, at % 8), NETWORK, None)) as store:
                store.check()
        except Damaged:
            found += 1
        else:
            assert not misreads(path), at
    assert found > 100


def test_a_file_that_is_no_database_is_named(path):
    path.parent.mkdir()
    path.write_bytes(b"not a database" * 100)
    with pytest.raises(Damaged, match=r"node\.db is damaged: file is not a database"):
        opened(path)


def test_data_that_is_not_this_nodes_is_refused_and_kept(path):
    with opened(path) as store:
        store.commit([("t", b"a", b"1")])
    with pytest.raises(ForeignData, match=r"holds network 6e6e.* the genesis file is of 6f6f"):
        opened(path, network=b"o" * 32)
    with pytest.raises(ForeignData, match="was written by the node did:key:"):
        opened(path, key=b"o" * 32)
    sql(path, "PRAGMA user_version = 99")
    with pytest.raises(ForeignData, match="data format 99, and this release reads up to"):
        opened(path)
    sql(path, "PRAGMA user_version = 1")
    with opened(path) as store:
        assert store.get("t", b"a") == b"1"
    sql(path, "PRAGMA application_id = 0")
    with pytest.raises(ForeignData, match="another program's database"):
        opened(path)


def test_the_file_and_its_copies_take_on_the_format_that_the_replica_marks(path, tmp_path):
    with opened(path) as store:
        store.commit([write_format(1)])
        assert sql(path, "PRAGMA user_version") == [(1,)]
        store.commit([write_format(2)])
    with closing(SqliteStore.read_only(path, NETWORK)) as store:
        store.copy_to(tmp_path / "copy.db")
    with opened(path):
        assert sql(path, "PRAGMA user_version") == sql(tmp_path / "copy.db", "PRAGMA user_version") == [(2,)]
