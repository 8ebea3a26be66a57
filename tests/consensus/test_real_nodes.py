"""Changes of validators, pruning, snapshots and the audit, on real processes."""

import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from refundnet import Client, Key
from refundnet_testnet.network import Plan, running
from tests.fixtures import PATIENCE_S, make_trade, wait_until

ARCHIVE, NEWCOMER = 4, 8
PLAN = Plan(
    followers=1,
    spares=4,
    direct=True,
    policy={"snapshot_heights": 16},
    settings={"keep_history": "1s"},
    node_settings={ARCHIVE: {"archive": True}},
)


def agent(apis, key=None):
    return Client(apis, key or Key.generate(), timeout=PATIENCE_S)


def refund_until(stop, apis):
    """One agent's refunds, through whichever node answers."""
    receipts = []
    with agent(apis) as payer, agent(apis) as payee:
        while not stop.wait(1):
            if len(receipts) % 100 == 0:
                trade = make_trade(payer, payee, max_refunds=100)
            receipts.append(payee.refund(trade, "1", idempotency_key=f"refund-{len(receipts)}"))
    return receipts


def replace(network, members, old, new):
    node = network.nodes[new]
    change = {"add": [{"name": node.name, "key": node.id}], "remove": [network.nodes[old].name]}
    for member in members[1:]:
        with agent(network.apis[new], Key.load(network.nodes[member].key_file)) as voter:
            receipt = voter.propose_change(**change, idempotency_key=f"replace-{old}")
    assert receipt.verdict == "CHANGE_ENACTED"
    with Client(network.apis[new]) as reader:
        wait_until(lambda: reader.status().dag == old + 1 and reader.status().ready)


@pytest.mark.long
def test_all_four_validators_are_replaced_under_load_and_a_new_node_joins_by_snapshot(cli):
    with running(PLAN) as network, ThreadPoolExecutor(1) as pool:
        stop, members = threading.Event(), [0, 1, 2, 3]
        load = pool.submit(refund_until, stop, network.apis[:NEWCOMER])
        try:
            for old, new in enumerate(range(4, 8)):
                network.start(new)
                network.wait_ready(new)
                replace(network, members, old, new)
                members = [*members[1:], new]
                network.kill(old)
        finally:
            stop.set()
        receipts = load.result()
        assert len(receipts) > 3 and {receipt.verdict for receipt in receipts} == {"REFUND_APPROVED"}

        # A validator loses its disk too. Once it is ready, the network needs its vote.
        network.wipe(5)
        # The archive could give them every commit, and they would then need no snapshot.
        network.stop(ARCHIVE)
        network.start(5, NEWCOMER)
        wait_until(lambda: all("took snapshot" in network.log(node) for node in (5, NEWCOMER)))
        network.start(ARCHIVE)
        network.wait_ready(ARCHIVE, 5, NEWCOMER)
        network.kill(6)
        with agent(network.apis[NEWCOMER]) as payer:
            with agent(network.apis[5]) as payee:
                assert (
                    payee.refund(make_trade(payer, payee), "1", idempotency_key="last").verdict
                    == "REFUND_APPROVED"
                )
            assert [payer.receipt(receipt.id).digest for receipt in receipts] == [
                each.digest for each in receipts
            ]
            assert list(payer.equivocations()) == []
        audit = cli("audit", "--home", network.nodes[ARCHIVE].home, "--json").json
        assert (audit["valid"], audit["changes_of_validators"]) == (True, 4)
        assert cli("audit", "--home", network.nodes[NEWCOMER].home).status == 2
