from refundnet import Client, Key
from tests.fixtures import PATIENCE_S, make_trade


def test_a_refund_is_final_and_its_key_gives_the_same_receipt(solo):
    alice, bob = solo.client(), solo.client()
    trade = make_trade(bob, alice)
    assert alice.dry_run(trade, "60").verdict == "REFUND_APPROVED"
    receipt = alice.refund(trade, "60", idempotency_key="item-1")
    assert (receipt.status, receipt.verdict, receipt.flagged) == ("final", "REFUND_APPROVED", False)
    assert alice.refund(trade.id, "60", idempotency_key="item-1") == receipt
    assert [each.remaining for each in bob.trades()] == ["40"]


def test_a_trade_from_one_node_is_refunded_once_through_others(testnet):
    seller = Key.generate()
    first, second = (Client(node.api, seller, timeout=PATIENCE_S) for node in testnet.nodes[:2])
    with first, second, Client(testnet.nodes[2].api, Key.generate(), timeout=PATIENCE_S) as buyer:
        trade = make_trade(buyer, first)
        receipt = first.refund(trade, "60", idempotency_key="a")
        assert receipt.verdict == "REFUND_APPROVED"
        assert second.refund(trade, "60", idempotency_key="a") == receipt
        assert second.refund(trade, "10", idempotency_key="b").verdict == "DUPLICATE_REFUND"
