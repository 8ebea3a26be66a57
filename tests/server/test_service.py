"""The runtime and the service, with the real core and SQLite, on a network of one validator."""

import re
import sqlite3
from contextlib import closing
from pathlib import Path
from types import SimpleNamespace

import pytest
import structlog
import trio
import trio.testing
from prometheus_client.parser import text_string_to_metric_families

from refundnet import Key
from refundnet.server.event_logging import EventLogger
from refundnet.server.runtime import NodeStopped, Runtime, Unavailable, _needs_sync
from refundnet.server.service import Service
from refundnet.server.storage import SqliteStore, StorageError
from refundnet_protocol.consensus import archive
from refundnet_protocol.consensus.block import sign_block
from refundnet_protocol.genesis import genesis_from_dict
from refundnet_protocol.gossip.messages import Blocks, decode_message
from refundnet_protocol.replica import Output, SubmitResult
from tests.consensus import lone
from tests.consensus.dags import KEYS
from tests.server.signing import trade_and_refund

KEY, PEER = Key(b"v" * 32), Key(b"p" * 32).public
GENESIS = genesis_from_dict(
    {
        "format": 1,
        "name": "test",
        "policy": {"assets": {"credit": {"decimals": 2, "bound": "1.50"}}},
        "validators": [{"name": "only", "key": KEY.id}],
    }
)
NETWORK = GENESIS.network


class Node:
    """Writes down, in order, what reaches the disk and what reaches peers."""

    def __init__(self, path, genesis=GENESIS):
        self.path = path
        self.store = SqliteStore(path, genesis.network, KEY.public)
        self.runtime = Runtime(genesis, KEY, self.store)
        self.service = Service(self.runtime)
        self.history = []
        self.fault = None
        self.ended = trio.Event()
        commit = self.store.commit

        def recording_commit(writes, *, sync, defer):
            commit(writes, sync=sync, defer=defer)
            self.history += [("synced" if sync else "written", value) for _, _, value in writes]

        self.store.commit = recording_commit

    async def run(self):
        try:
            await self.runtime.run(self)
        except Exception as error:
            self.fault = error
        finally:
            self.store.close()
            self.ended.set()

    def send(self, key, frame):
        if isinstance(message := decode_message(frame), Blocks):
            self.history += [("sent", raw) for raw in message.blocks]

    def drop(self, key, reason):
        self.history.append(("dropped", key))

    async def judge(self, operation):
        assert await self.service.submit([operation]) == [SubmitResult.PENDING]
        assert await self.service.wait_for_operations([operation.id], 60)
        return self.service.ledger.receipts(operation.id)


@pytest.fixture
async def node(nursery, tmp_path):
    node = Node(tmp_path / "node.db")
    nursery.start_soon(node.run)
    assert await node.service.wait_for_height(1, 60)
    return node


async def test_a_receipt_is_on_disk_before_anyone_hears_of_it(node):
    operation = trade_and_refund(NETWORK)
    receipts = await node.judge(operation)
    assert [receipt.verdict for receipt in receipts] == ["TRADE_RECORDED", "REFUND_APPROVED"]
    with closing(SqliteStore(node.path, NETWORK, None)) as disk:
        assert Runtime(GENESIS, KEY, disk).replica.ledger.receipts(operation.id) == receipts
    assert await node.service.submit([operation]) == [SubmitResult.JUDGED]
    assert await node.service.wait_for_operations([operation.id], 0)


async def test_our_block_is_synced_before_it_is_sent(node):
    node.runtime.connected(PEER, 1)
    await node.judge(trade_and_refund(NETWORK))
    sent = [(at, raw) for at, (what, raw) in enumerate(node.history) if what == "sent"]
    assert sent
    assert all(("synced", raw) in node.history[:at] for at, raw in sent)


async def test_a_live_backup_of_a_stalled_network_has_its_last_blocks(nursery, tmp_path, autojump_clock):
    """A validator that restores it with `--lost-quorum` would sign a missing block's round again."""
    node, parts = Node(tmp_path / "node.db", lone.GENESIS), lone.Lone().parts
    nursery.start_soon(node.run)
    await trio.testing.wait_all_tasks_blocked()
    node.runtime.connected(PEER, parts.committee.version)
    blocks = [
        sign_block(parts.committee, KEYS[at], at, 1, 0, [], [], parts.certifier.latest) for at in (0, 1)
    ]
    for block in blocks:
        await node.runtime.received(PEER, [lone.frame_of(lone.push(block))])
        assert archive.read_raw_block(node.store, block.ref) == block.raw
    await trio.sleep(0.5)
    with closing(SqliteStore.read_only(node.path)) as disk:
        assert all(archive.read_raw_block(disk, block.ref) for block in blocks)


@pytest.mark.parametrize(
    ("sync", "table", "judged", "expected"),
    [
        (True, archive.BLOCKS, None, True),
        (False, archive.BLOCKS, None, False),
        (False, archive.CERTIFICATES, None, False),
        (False, archive.COMMITS, [], False),
        (False, archive.COMMITS, [b"id"], True),
        (False, "ledger_trades", None, True),
    ],
)
def test_only_what_promises_nothing_waits_for_a_later_sync(sync, table, judged, expected):
    executed = [] if judged is None else [(None, SimpleNamespace(entries=[], judged=judged))]
    assert _needs_sync(Output([(table, b"key", b"value")], sync, executed=executed)) == expected


async def test_a_failed_write_stops_the_node_before_it_sends_or_answers(node):
    node.runtime.connected(PEER, 1)
    node.store._file._db.set_authorizer(
        lambda action, *_: sqlite3.SQLITE_DENY * (action == sqlite3.SQLITE_INSERT)
    )
    node.history.clear()
    operation = trade_and_refund(NETWORK)
    await node.service.submit([operation])
    await node.ended.wait()
    assert isinstance(node.fault, StorageError)
    assert node.history == []
    with pytest.raises(NodeStopped):
        node.service.ledger.receipts(operation.id)
    with pytest.raises(NodeStopped):
        await node.service.submit([operation])


async def test_damage_that_a_reader_finds_stops_the_node(node):
    node.store._file._db.execute("UPDATE entries SET crc = crc + 1")
    with pytest.raises(StorageError):
        archive.read_commit(node.service.store, 1)
    await node.ended.wait()
    assert "damaged" in str(node.fault)


async def test_a_malformed_message_drops_its_peer_and_no_more(node):
    node.runtime.connected(PEER, 1)
    await node.runtime.received(PEER, [b"\xc1"])
    assert ("dropped", PEER) in node.history
    assert await node.judge(trade_and_refund(NETWORK))


async def test_a_bulk_submission_answers_for_each_operation(node):
    operations = [trade_and_refund(NETWORK) for _ in range(70)]
    forged = trade_and_refund(NETWORK)
    forged = forged._replace(raw=forged.raw[:-64] + bytes(64))
    assert await node.service.submit([*operations, forged]) == [SubmitResult.PENDING] * 70 + [
        SubmitResult.FORGED
    ]
    assert await node.service.wait_for_operations([operation.id for operation in operations], 60)
    assert all(node.service.ledger.judged(operation.id) for operation in operations)
    assert not await node.service.wait_for_operations([forged.id], 0.01)
    assert node.service._watches == {}


async def test_a_pending_operation_says_what_it_waits_for(node):
    early = trade_and_refund(NETWORK, seen=5000)
    await node.service.submit([early])
    assert "height 5000" in node.service.waits_for(early.id)


async def test_empty_commits_wake_nobody_who_waits_for_entries(node):
    service, height = node.service, node.service.ledger.height
    assert await service.wait_for_height(height + 1, 60)
    assert not await service.wait_for_entries(height, 0)
    await service.submit([operation := trade_and_refund(NETWORK)])
    assert await service.wait_for_entries(height, 60)
    judged = service.ledger.judged(operation.id)
    assert await service.wait_for_certificate(judged.height, 60)
    assert archive.certificate_covering(service.store, judged.height)


async def test_stopping_ends_every_wait(node):
    service, results = node.service, []

    async def wait(call, what):
        results.append(await call(what, 1000))

    with trio.fail_after(60):
        async with trio.open_nursery() as nursery:
            nursery.start_soon(wait, service.wait_for_operations, [bytes(32)])
            for call in service.wait_for_height, service.wait_for_certificate, service.wait_for_entries:
                nursery.start_soon(wait, call, 10**9)
            await trio.testing.wait_all_tasks_blocked()
            service.stop()
    assert results == [False] * 4
    assert service.status().not_ready == "stopping"


async def test_the_log_and_the_metrics_show_a_loop_and_a_halt(node):
    node.runtime.observers.append(EventLogger(node.runtime).observe)
    a, b = Key.generate(), Key.generate()
    with structlog.testing.capture_logs() as logs:
        for payer, payee in (a, b), (b, a), (a, b):
            await node.judge(trade_and_refund(NETWORK, 80, payer, payee))
    stopped = [entry for entry in logs if entry["event"] == "refund stopped"]
    assert [entry["verdict"] for entry in stopped] == ["CYCLE_DETECTED", "HELD_FOR_ARBITRATION"]
    assert f'"sender":"{a.id}","receiver":"{b.id}"' in stopped[0]["detail"]
    assert "case opened" in [entry["event"] for entry in logs]
    families = text_string_to_metric_families(node.service.metrics()[0].decode())
    samples = {(each.name, *each.labels.values()): each.value for one in families for each in one.samples}
    assert samples["refundnet_receipts_total", "TRADE_RECORDED"] == 3
    assert samples["refundnet_receipts_total", "CYCLE_DETECTED"] == 1
    assert samples["refundnet_height",] == node.service.ledger.height


async def test_every_metric_that_an_alert_or_the_manual_names_is_exported(node):
    assert await node.service.wait_for_height(2, 60)
    root = Path(__file__).parents[2]
    text = (root / "deploy" / "alerts.yml").read_text() + (root / "docs" / "operating.md").read_text()
    exported = re.findall(r"# TYPE (\w+)", node.service.metrics()[0].decode())
    assert set(re.findall(r"\brefundnet_[a-z_]+", text)) - set(exported) == set()


async def test_while_a_snapshot_is_laid_down_nothing_is_read_but_the_status(node, monkeypatch):
    monkeypatch.setattr(type(node.runtime.replica), "restoring", True)
    for read in "ledger", "store":
        with pytest.raises(Unavailable, match="snapshot"):
            getattr(node.service, read)
    assert node.service.status().height and len(node.service.progress()) == 3


async def test_the_metrics_show_the_write_ahead_log(node):
    assert await node.service.wait_for_height(2, 60)
    path = node.runtime.store.path
    (shown,) = re.findall(r"^refundnet_wal_bytes (.+)", node.service.metrics()[0].decode(), re.MULTILINE)
    assert float(shown) == path.with_name(f"{path.name}-wal").stat().st_size > 0
