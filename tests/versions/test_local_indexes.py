"""A node's own look-ups follow the log, outside the checkpoint."""

from refundnet_protocol.consensus import archive
from refundnet_protocol.encoding import ordered
from refundnet_protocol.indexes import indexer
from refundnet_protocol.indexes.dates import timestamp_of
from refundnet_protocol.indexes.indexer import LocalIndex
from refundnet_protocol.replica import Replica
from tests.consensus.nets import OFTEN, Net

BY_KIND = LocalIndex("kinds", lambda entry, sources: [(ordered(entry.sequence), entry.kind.encode())])


def pruned(net, node, height):
    net.wait(lambda: archive.pruned_height(net.store(node)) > height, 120_000)


def test_a_new_index_is_built_page_by_page_across_restarts_on_a_node_that_took_a_snapshot(monkeypatch):
    monkeypatch.setattr(indexer, "_PAGE_ENTRIES", 2)
    net = Net(policy=OFTEN, keep_ms=0)
    net.work(7)
    for node in range(3):
        pruned(net, node, net.status(1).height)
    net.wipe(3)
    net.wait_ready([3])
    assert "took_snapshot" in net.events(3)
    net.assert_sound()
    store, cursors = net.store(3).copy(), []
    for _ in range(4):
        store.apply(Replica(net.genesis, store, None, bytes(16), 0, indexes=[BY_KIND]).flush(0).writes)
        cursors.append(BY_KIND.cursor(store))
    assert cursors == [2, 4, 6, 7]
    assert store.tables[BY_KIND.table] == {ordered(sequence): b"refund" for sequence in range(7)}


def test_a_version_1_entry_keeps_its_date_past_pruning_where_the_node_ran_its_commit():
    net = Net(policy=OFTEN, keep_ms=0, version=1)
    (receipt,) = net.replica(0).ledger.receipts(net.decide(0).id)
    time_ms = archive.read_commit(net.store(0), receipt.height).commit.timestamp_ms
    for node in range(3):
        pruned(net, node, receipt.height + 1)
    net.wipe(3)
    net.wait_ready([3])
    assert receipt.timestamp_ms is archive.read_commit(net.store(0), receipt.height) is None
    assert [timestamp_of(net.store(node), receipt) for node in (0, 3)] == [time_ms, None]
