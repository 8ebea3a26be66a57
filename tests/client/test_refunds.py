"""Trades and refunds through the clients."""

import asyncio
import pickle
import time
from dataclasses import replace

import pytest
import trio

from refundnet import AsyncClient, Client, Key, NotFound, Offer, Pending, Refused, Trade, Verdict
from refundnet_protocol.ledger.refunds.gates import Refund
from tests.fixtures import PATIENCE_S, make_trade


def offer(seller, buyer, **terms):
    return seller.offer(**{"payer": buyer.id, "amount": "100", "asset": "credit", "reference": "r", **terms})


def test_a_key_gives_its_first_receipt_again_and_no_other_action(alice, bob):
    trade = make_trade(bob, alice)
    receipt = alice.refund(trade, "60", idempotency_key="item-1")
    assert (receipt.status, receipt.flagged) == ("final", False)
    assert receipt.verdict is Verdict.REFUND_APPROVED
    assert alice.refund(trade.id.upper(), "60.00", idempotency_key="item-1") == receipt
    conflict = alice.refund(trade, "50", idempotency_key="item-1")
    assert (conflict.verdict, conflict.action["amount"]) == ("IDEMPOTENCY_CONFLICT", "50")
    assert [each.remaining for each in bob.trades()] == ["40"]


def test_an_off_ledger_trade_is_recorded_by_its_first_refund_and_not_by_a_dry_run(alice, bob):
    trade = Trade.from_json(bob.accept(Offer.from_json(offer(alice, bob).to_json()), record=False).to_json())
    trial = alice.dry_run(trade, "60")
    assert (trial.verdict, trial.status, trial.digest) == ("REFUND_APPROVED", "unknown", None)
    assert alice.refund(trade.id, "60", idempotency_key="a").verdict == "UNKNOWN_TRANSACTION"
    receipt = alice.refund(trade, "60", idempotency_key="a")
    assert receipt.verdict == "REFUND_APPROVED"
    assert (
        alice.refund(trade, "60", idempotency_key="a")
        == alice.dry_run(trade, "60", idempotency_key="a")
        == receipt
    )


def test_a_dry_run_of_a_loop_flags_nobody(alice, bob):
    alice.refund(make_trade(bob, alice), "1", idempotency_key="a")
    assert bob.dry_run(make_trade(alice, bob), "1").verdict == "CYCLE_DETECTED"
    assert bob.agent().flags == ()


def test_the_payer_may_be_the_one_who_offers(alice, bob):
    made = bob.offer(payee=alice.id, amount="5", asset="credit", reference="r", kind="swap")
    trade = alice.accept(made)
    assert (trade.payer, trade.payee) == (bob.id, alice.id)
    assert alice.accept(made) == trade == pickle.loads(pickle.dumps(trade))


def test_accept_raises_a_refusal_with_its_receipt(alice, bob):
    bob.accept(offer(alice, bob))
    with pytest.raises(Refused) as raised:
        bob.accept(offer(alice, bob, amount="7"))
    assert pickle.loads(pickle.dumps(raised.value)).receipt.verdict == "DUPLICATE_REFERENCE"


def test_an_offer_is_signed_only_unchanged_and_only_by_its_other_party(shared_solo, alice, bob):
    made = offer(alice, bob)
    for changed in (
        {"amount": "1"},
        {"terms": {"max_refunds": 9}},
        {"id": "ab" * 32},
        {"network": "ab" * 32},
    ):
        with pytest.raises(ValueError, match=r"changed since|is for network"):
            bob.accept(replace(made, **changed))
    with pytest.raises(ValueError, match="payer has not signed"):
        alice.accept(made)
    with pytest.raises(ValueError, match="is between"):
        shared_solo.client().accept(made)


def test_bad_arguments_raise_before_anything_is_signed(alice, bob, monkeypatch):
    trade = make_trade(bob, alice)
    monkeypatch.setattr(alice.key, "sign", lambda _: pytest.fail("signed"))
    good = {"trade": trade, "amount": "1", "idempotency_key": "a"}
    wrong_types = [{"amount": 1.5}, {"amount": 1}, {"trade": 7}, {"idempotency_key": 7}, {"timeout": "1"}]
    wrong_values = [{"amount": each} for each in ("0", "-1", "1.001", "1e3", "")]
    wrong_values += [
        {"trade": "order-7"},
        {"idempotency_key": ""},
        {"idempotency_key": "é" * 65},
        {"timeout": -1},
    ]
    for error, changes in ((TypeError, wrong_types), (ValueError, wrong_values)):
        for change in changes:
            with pytest.raises(error):
                alice.refund(**{**good, **change})
    for change in (
        {"asset": "gold"},
        {"kind": "gift"},
        {"max_refunds": 0},
        {"reference": " "},
        {"payer": alice.id},
    ):
        with pytest.raises(ValueError):
            offer(alice, bob, **change)


def test_an_unknown_trades_decimals_are_never_guessed(start_solo):
    client = start_solo(policy={"assets": {"gold": {"decimals": 6}}}).client()
    with pytest.raises(NotFound):
        client.refund("ab" * 32, "1", idempotency_key="a")


def test_many_refunds_share_one_signature_and_stand_alone(alice, bob):
    trade = bob.accept(offer(alice, bob, max_refunds=5), record=False)
    receipts = alice.refund_many([(trade, "60", "a"), (trade, "60", "b"), (trade, "40", "c")])
    assert [each.verdict for each in receipts] == ["REFUND_APPROVED", "AMOUNT_EXCEEDED", "REFUND_APPROVED"]
    assert len({each.operation for each in receipts}) == 1


def test_bulk_results_come_in_the_order_sent(shared_solo, alice, bob, monkeypatch):
    monkeypatch.setattr("refundnet.client.operations._OPERATIONS_PER_REQUEST", 2)
    trade = bytes.fromhex(make_trade(bob, alice, max_refunds=9).id)
    signed = [alice.sign([(f"key-{at}", Refund(trade, 100))]) for at in range(3)]
    *results, junk = shared_solo.client().submit([*signed, signed[0], b"junk"])
    assert [each.receipts[0].idempotency_key for each in results] == ["key-0", "key-1", "key-2", "key-0"]
    assert (junk.status, junk.problem.code) == ("unknown", "malformed")
    assert alice.trade(trade.hex()).remaining == "97"


def test_a_time_out_is_pending_and_says_what_it_waits_for(start_solo):
    node = start_solo(absent=3)
    alice, bob = node.client(), node.client()
    with pytest.raises(Pending) as raised:
        bob.accept(offer(alice, bob), timeout=0.1)
    receipt = raised.value.receipt
    assert (receipt.status, receipt.verdict) == ("pending", None)
    assert receipt.waits_for == "1 of 4 validators reachable, 3 needed"
    assert alice.receipt(receipt) == receipt


def test_an_operation_sent_too_late_has_expired_for_good(start_solo):
    client = start_solo(policy={"epoch_length": "100ms", "operation_epochs": 2}).client()
    late, epoch = client.sign([("a", Refund(bytes(32), 1))]), client.status().epoch
    deadline = time.monotonic() + PATIENCE_S
    while (status := client.status()).epoch < epoch + 2 and time.monotonic() < deadline:
        client.commit(status.height + 1, timeout=60)
    assert [each.status for each in client.submit([late])] == ["expired"]


@pytest.mark.parametrize("run", [trio.run, lambda main: asyncio.run(main())], ids=["trio", "asyncio"])
def test_the_async_client_does_the_same(shared_solo, bob, run):
    async def main():
        async with AsyncClient(shared_solo.url, Key.generate(), timeout=PATIENCE_S) as alice:
            trade = bob.accept(await offer(alice, bob))
            receipt = await alice.refund(trade, "60", idempotency_key="a")
            events = alice.events(after=-1, agent=alice.id, kind="refund")
            assert (await anext(events)).receipt == receipt
            await events.aclose()
            return receipt.verdict, [each.remaining async for each in alice.trades()]

    assert run(main) == ("REFUND_APPROVED", ["40"])


def test_four_nodes_agree_and_vectors_follow_from_the_blocks(testnet):
    seller = Key.generate()
    first, second = (Client(node.api, seller, timeout=PATIENCE_S) for node in testnet.nodes[:2])
    with first, second, Client(testnet.nodes[2].api, Key.generate(), timeout=PATIENCE_S) as buyer:
        trade = make_trade(buyer, first)
        receipt = first.refund(trade, "60", idempotency_key="a")
        assert receipt.verdict == "REFUND_APPROVED"
        assert second.refund(trade, "60", idempotency_key="a") == receipt
        assert second.refund(trade, "10", idempotency_key="b").verdict == "DUPLICATE_REFUND"
        assert first.commit(receipt.height).digest == second.commit(receipt.height).digest

        vectors, carried_by = {}, {}
        for block in (block for commit in second.commits() for block in commit.blocks):
            past = [vectors.get(parent.digest, [0] * 4) for parent in block.parents]
            for each in (*block.parents, block):
                past.append([each.round * (author == each.author) for author in range(4)])
            vectors[block.digest] = tuple(map(max, zip(*past, strict=True)))
            for operation in block.operations:
                carried_by.setdefault(operation, block.digest)
        assert vectors[carried_by[receipt.operation]] == receipt.vector
