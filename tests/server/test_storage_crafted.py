"""Files whose rows pass their checksums and still make no sense: a crafted backup, or a lost write."""

import sqlite3
import threading
import tracemalloc
from contextlib import closing

import pytest
import zstandard

from refundnet.server.scrubbing import scrub
from refundnet.server.storage import Damaged, RowFile, SqliteStore
from refundnet.server.storage.journal import JOURNAL
from refundnet.server.storage.squeezed import SQUEEZED
from refundnet_protocol.encoding import ordered, pack
from refundnet_protocol.replica.identity import write_format
from refundnet_protocol.snapshots.pieces import PIECES, Cutter
from refundnet_protocol.store import MemoryStore

NETWORK, KEY = b"n" * 32, b"k" * 32
LOG, PACKS = "ledger_log", "store_packs_of_ledger_log"
MIB = 1 << 20


@pytest.fixture
def path(tmp_path):
    path = tmp_path / "node.db"
    with closing(SqliteStore(path, NETWORK, KEY)) as store:
        store.commit([write_format(2), (LOG, ordered(0), b"receipt")], sync=False)
        store.settle()
    return path


class Framing:
    """In place of the compressor, it marks any bytes as compressed."""

    def __init__(self, frame):
        self.frame = frame

    def compress(self, _):
        return self.frame


def craft(path, table, rows, frame=None):
    with closing(RowFile(path)) as file:
        if frame is not None:
            file._compressor = Framing(frame)
        file.commit({table: rows}, sync=False, compress=() if frame is None else [table])


def peak_bytes_to_refuse(path, read=SqliteStore.check):
    tracemalloc.start()
    try:
        with closing(SqliteStore.read_only(path)) as store, pytest.raises(Damaged):
            read(store)
        return tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


FRAMES = {
    "bomb": zstandard.compress(bytes(32 * MIB), 1),
    "no size": zstandard.ZstdCompressor(write_content_size=False).compress(b"row"),
    "cut short": zstandard.compress(bytes(range(256)))[:-9],
    "no frame": b"plain text",
}


@pytest.mark.parametrize("name", FRAMES)
def test_a_false_frame_in_a_row_is_damage_and_is_not_expanded(path, name):
    craft(path, "dag_blocks", {b"a": bytes(2000)}, FRAMES[name])
    assert peak_bytes_to_refuse(path) < 4 * MIB


@pytest.mark.parametrize("name", FRAMES)
def test_a_false_frame_in_a_piece_is_damage_and_is_not_expanded(path, name):
    craft(path, SQUEEZED, {ordered(0): pack((0, 1, FRAMES[name]))})
    assert peak_bytes_to_refuse(path) < 4 * MIB


def test_a_piece_cannot_ask_for_the_whole_log_as_its_dictionary(path):
    with closing(SqliteStore(path, NETWORK, KEY)) as store:
        store.commit(((LOG, ordered(at), bytes(4096)) for at in range(6000)), sync=False)
    craft(path, SQUEEZED, {ordered(0): pack((0, 6000, zstandard.compress(b"piece")))})
    assert peak_bytes_to_refuse(path) < 12 * MIB


def test_values_too_large_to_expand_are_stored_as_they_are(path):
    entries = [(ordered(1), b"receipt")]
    large = [(b"a", bytes(MIB)), (b"b", bytes(MIB + 1))]
    writes = [(LOG, *entries[0]), *(("dag_blocks", *row) for row in large)]
    writes += Cutter(MemoryStore()).add(1, [(LOG, entries), ("ledger_trades", large)], cut=True)
    with closing(SqliteStore(path, NETWORK, KEY)) as store:
        store.commit(writes, sync=False)
        assert store.check() and all(store.get(table, key) == value for table, key, value in writes)


NONSENSE = [b"\xc1", pack(7), pack([(1, 2)]), pack([7, 7, 7])]


@pytest.mark.parametrize(
    ("table", "key", "value"),
    [
        *((JOURNAL, b"", value) for value in NONSENSE),
        *((PACKS, ordered(0), value) for value in NONSENSE),
        *((SQUEEZED, ordered(0), value) for value in NONSENSE),
        (JOURNAL, b"", pack((-1, 1))),
        # An audit's scan would see each of these rows, and a look-up would miss it or find another.
        (PACKS, ordered(0), pack([(ordered(0), b"receipt"), (ordered(64), b"misfiled")])),
        (PACKS, ordered(0), pack([(ordered(0), b"receipt"), (ordered(0), b"twice")])),
    ],
)
def test_a_row_that_its_layer_cannot_read_is_damage(path, table, key, value):
    craft(path, table, {key: value})
    peak_bytes_to_refuse(path)
    peak_bytes_to_refuse(path, lambda store: [store.scan(each, b"", None, 99) for each in (LOG, PIECES)])


@pytest.mark.parametrize(
    "record",
    [
        *NONSENSE,
        pack([(LOG, (1,), (b"",), ())]),
        # No check or audit would see these rows, and a node would later lay them down.
        pack([("replica_identity", (b"network",), (b"another",), ())]),
        pack([("ledger_unlisted", (b"a",), (b"b",), ())]),
    ],
)
def test_a_record_that_no_node_writes_is_damage(path, record):
    craft(path, JOURNAL, {b"": pack((1, 2)), ordered(1): record})
    peak_bytes_to_refuse(path)


def test_a_small_file_cannot_hold_a_journal_that_fills_the_memory(path):
    record = zstandard.compress(pack([(LOG, (), (), (b"",) * 400_000)]))
    craft(path, JOURNAL, {ordered(number): bytes(2000) for number in range(1, 9)}, record)
    craft(path, JOURNAL, {b"": pack((1, 9))})
    with closing(SqliteStore.read_only(path)) as store, pytest.raises(Damaged, match="longer than"):
        store.check()


@pytest.mark.parametrize("lost", [b"", ordered(1), ordered(2)])
def test_the_background_check_finds_a_lost_record_before_a_restart_needs_it(path, lost):
    with closing(SqliteStore(path, NETWORK, KEY)) as store:
        for number in 1, 2:
            store.commit([(LOG, ordered(number), b"receipt")], sync=False)
    scrub(path, threading.Event())
    craft(path, JOURNAL, {lost: None})
    with pytest.raises(Damaged, match="store_journal"):
        scrub(path, threading.Event())


def test_damage_to_the_format_mark_spares_the_signing_log(path):
    with closing(SqliteStore(path, NETWORK, KEY)) as store:
        store.commit([("dag_signer", KEY, b"last round")], sync=False)
    with closing(sqlite3.connect(path)) as db, db:
        db.execute("UPDATE entries SET value = ? WHERE value = ?", [ordered(3), ordered(2)])
    peak_bytes_to_refuse(path)
    with closing(SqliteStore.read_only(path)) as store:
        assert store.get("dag_signer", KEY) == b"last round"
