from contextlib import closing

import pytest

from refundnet.files.genesis import save_genesis
from refundnet.server.storage import SqliteStore
from refundnet_protocol.consensus import archive
from refundnet_protocol.durations import FOREVER_MS
from refundnet_protocol.encoding import ordered
from refundnet_protocol.ledger.log import LOG, encode_entry
from refundnet_protocol.ledger.verdicts import Verdict
from refundnet_protocol.replica.audit import Audit, Discrepancy
from refundnet_protocol.store import MemoryStore
from tests.consensus.nets import OFTEN, Net


@pytest.fixture(scope="module")
def net():
    """Node 0 is an archive, and the others prune."""
    net = Net(followers=1, policy=OFTEN, keep_ms=0, start=False)
    net.machines[0].keep_ms = FOREVER_MS
    net.start()
    net.operation = net.decide(0)
    net.receipt = net.replica(0).ledger.receipts(net.operation.id)[0]
    net.change([4, 1, 2], through=0)
    net.work(4)
    net.assert_sound()
    return net


def audit(net, writes):
    source, scratch = net.store(0).copy(), MemoryStore()
    source.apply(writes)
    run = Audit(net.genesis, source, scratch, scratch.apply)
    list(run.run(list(source.tables)))
    return run.findings


def carrier(net):
    return next(block for block in net.blocks(0) if net.operation in block.operations)


def flipped(table, pick, at=-1):
    def tamper(net):
        key, value = pick(net)[1:] if callable(pick) else sorted(net.store(0).tables[table].items())[pick]
        changed = bytearray(value)
        changed[at] ^= 1
        return table, key, bytes(changed)

    return tamper


def other_verdict(net):
    false = net.receipt._replace(verdict=Verdict.REFUND_APPROVED)
    return LOG.name, ordered(false.sequence), LOG.codec.encode(encode_entry(false))


def forged_block(net):
    table, key, raw = archive.write_block(block := carrier(net))
    return table, key, raw.replace(block.header.signature, bytes(64))


def other_checkpoint(net):
    return archive.write_commit(archive.read_commit(net.store(0), 3)._replace(checkpoint=bytes(32)))


def other_time(net):
    record = archive.read_commit(net.store(0), 3)
    return archive.write_commit(record._replace(commit=record.commit._replace(timestamp_ms=1)))


TAMPERINGS = {
    "a verdict": (other_verdict, "says REFUND_APPROVED; the rules give UNKNOWN_TRANSACTION"),
    "a block's signature": (forged_block, "not signed by validator"),
    "an operation": (flipped(archive.BLOCKS, lambda net: archive.write_block(carrier(net))), "body is not"),
    "a lost block": (lambda net: (*archive.write_block(carrier(net))[:2], None), "is missing"),
    "a lost commit": (lambda net: (archive.COMMITS, ordered(3), None), "height 3: the commit is missing"),
    "a checkpoint": (other_checkpoint, "height 3: running the commit gives another checkpoint"),
    "a commit's time": (other_time, "height 3: the commit's blocks or time"),
    "a certificate": (flipped(archive.CERTIFICATES, -1, at=-2), "not signed by validator"),
    "a handover": (flipped("dag_handovers", 0, at=-2), "not signed by validator"),
    "a lost handover": (lambda net: ("dag_handovers", ordered(0), None), "the handover is missing"),
    "a row of the state": (flipped("ledger_operations", 0), "table ledger_operations"),
    "a new table": (lambda net: ("ledger_gifts", b"me", b"all"), "table ledger_gifts"),
    "a snapshot's piece": (flipped("snapshot_pieces", 0), "table snapshot_pieces"),
    "rubbish for a commit": (lambda net: (archive.COMMITS, ordered(3), b"\x01"), "at height"),
}


@pytest.mark.parametrize(("tamper", "reason"), TAMPERINGS.values(), ids=TAMPERINGS)
def test_the_audit_names_what_was_tampered_with(net, tamper, reason):
    with pytest.raises(Discrepancy, match=reason):
        audit(net, [tamper(net)])


def test_the_command_passes_an_archive_fails_a_false_one_and_refuses_a_pruned_one(net, cli, tmp_path):
    def run(node, *writes, flags=()):
        path = tmp_path / f"{node}-{len(writes)}.db"
        with closing(SqliteStore(path, net.genesis.network, bytes(32))) as store:
            rows = [(name, *row) for name, table in net.store(node).tables.items() for row in table.items()]
            store.commit([*rows, *writes])
        return cli("audit", "--backup", path, "--genesis", "genesis.json", *flags)

    save_genesis(tmp_path / "genesis.json", net.genesis)
    status, found = net.status(0), run(0, flags=["--json"]).json
    assert (found["valid"], found["height"], found["certified_height"]) == (True, *status[4:6])
    assert (found["operations"], found["changes_of_validators"]) == (1 + 4 + 4, 1)
    assert run(0).out.endswith("follows from the genesis.\n")
    false, pruned, absent = run(0, other_verdict(net)), run(1), cli("audit", "--home", "nowhere")
    assert (false.status, pruned.status, absent.status) == (1, 2, 2)
    assert net.receipt.id in false.err and "--archive" in pruned.err and "--home" in absent.err
