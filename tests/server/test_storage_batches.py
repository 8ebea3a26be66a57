"""The store's short cuts: many rows in one statement, and the remembered gap."""

from contextlib import closing, suppress
from hashlib import sha256

import pytest

from refundnet.server.storage import Damaged, SqliteStore

NETWORK, KEY = b"n" * 32, b"k" * 32
KEYS = sorted(sha256(bytes([number])).digest()[:12] for number in range(150))


@pytest.fixture
def store(tmp_path):
    with closing(SqliteStore(tmp_path / "node.db", NETWORK, KEY)) as store:
        yield store


@pytest.mark.parametrize("count", [0, 1, 8, 31, 32, 33, 64, 75])
def test_no_count_of_rows_loses_one_between_statements(store, count):
    rows = {key: key * (200 if key[0] % 5 == 0 else 1) for key in KEYS[::2][:count]}
    store.commit([("t", key, b"old" * 500) for key in KEYS[:40]])
    store.commit([*(("t", key, None) for key in KEYS[:40]), *(("t", *row) for row in rows.items())])
    asked = [*KEYS[: 2 * count], *KEYS[:2]]
    assert store.get_many("t", asked) == [rows.get(key) for key in asked]
    assert store.scan("t", b"", None, 999) == sorted(rows.items())


def test_a_row_written_into_a_remembered_gap_is_found(store):
    store.commit([("t", b"a", b"1"), ("t", b"z", b"2")])
    assert [store.get("t", key) for key in (b"m", b"n", b"a", b"z")] == [None, None, b"1", b"2"]
    store.commit([("t", b"n", b"3")])
    assert store.get("t", b"n") == b"3"


def test_a_flipped_bit_in_a_key_never_makes_a_row_of_a_batch_seem_absent(store):
    store.commit(("t", key, key[::-1] * 5) for key in KEYS)
    store.close()
    sound, found = store.path.read_bytes(), 0
    for number, key in enumerate(KEYS):
        at = sound.rindex(key) + number % 5 - 2
        store.path.write_bytes(sound[:at] + bytes([sound[at] ^ 1 << number % 8]) + sound[at + 1 :])
        near = KEYS[max(0, number - 8) : number + 8]
        with suppress(Damaged), closing(SqliteStore.read_only(store.path)) as damaged:
            found += 1
            assert damaged.get_many("t", near) == [each[::-1] * 5 for each in near]
            found -= 1
    assert found > 100
