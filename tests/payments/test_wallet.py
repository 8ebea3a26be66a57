"""The clients' calls and the wallet, against a real node."""

import asyncio

import pytest
import trio

from refundnet import AsyncClient, AsyncWallet, Key, NotFound, RailReport, Refused, Wallet, judge_facts
from tests.fixtures import PATIENCE_S, make_trade


def declare(client, reference="order-7", **terms):
    return client.declare_purchase(reference=reference, amount="25.5", asset="credit", **terms)


def raising(error):
    def call(attempt):
        raise error

    return call


def never(attempt):
    pytest.fail("the wallet was not allowed to make this call")


def statuses(client, payment):
    return [(report.status, report.note) for report in client.payment(payment).reports]


def test_a_wallet_pays_once_and_the_purchase_is_followed_to_its_end(solo):
    alice, sent = solo.client(), []
    order = declare(alice, pay_to="acct-9", valid_for="1h")
    assert (order.gate.decision, declare(alice, pay_to="acct-9", valid_for="1h").id) == ("ALLOW", order.id)
    with pytest.raises(Refused, match="DUPLICATE_PAYMENT"):
        declare(alice)
    wallet = Wallet(alice, lambda attempt: sent.append(attempt) or RailReport.paid("tr-" + "é" * 300))
    result = wallet.pay(order, "20")
    assert (result.paid, result.gate.rule, [result.attempt]) == (True, "delivery_unknown", sent)
    assert (sent[0].amount, sent[0].pay_to, len(sent[0].rail_key)) == ("20", "acct-9", 64)
    assert (wallet.pay(order).attempt, len(sent)) == (None, 1)

    assert alice.report_fulfillment(order, "not_delivered").detail["decision"] == "COMPENSATE"
    assert [(debt.kind, debt.amount) for debt in alice.owed()] == [("compensation", "20")]
    assert list(alice.owes()) == []
    alice.report_fulfillment(order, "refunded")
    (now,) = alice.payments()
    assert (now.id, now.gate.decision, now.gate.owed) == (alice.purchase("order-7").id, "STOP", ())
    assert judge_facts(now.facts) == now.gate
    kinds = [event.kind for event in alice.payment_history(order)]
    assert (kinds[0], kinds.count("observe")) == ("declare_purchase", 1)


@pytest.mark.parametrize("send", [raising(TimeoutError("card 4242")), lambda _: None, lambda _: False])
def test_an_exception_or_a_vague_answer_is_recorded_as_unknown(solo, send):
    alice = solo.client()
    order = declare(alice)
    result = Wallet(alice, send, max_attempts=3).pay(order)
    assert (result.decision, result.paid) == ("RECONCILE", False)
    assert statuses(alice, order) == [("unknown", type(result.error).__name__)]
    assert Wallet(alice, never, raising(OSError()), max_attempts=3).pay(order).decision == "RECONCILE"


def test_an_interrupt_is_recorded_and_passed_on(solo):
    alice = solo.client()
    order = declare(alice)
    with pytest.raises(KeyboardInterrupt):
        Wallet(alice, raising(KeyboardInterrupt()), never).pay(order)
    assert alice.record_decision(order).detail["decision"] == "RECONCILE"
    assert statuses(alice, order) == [("unknown", "KeyboardInterrupt")]


def test_a_wallet_retries_only_as_often_as_it_was_told_and_never_against_a_refusal(solo):
    alice, keys = solo.client(), []
    order = declare(alice)

    def decline(attempt):
        keys.append(attempt.rail_key)
        return RailReport.failed("declined")

    for _ in range(2):
        assert Wallet(alice, decline, max_attempts=2).pay(order, idempotency_key="k").decision == "HOLD"
    assert len(keys) == len(set(keys)) == 2
    alice.decide_retry(order, 2, granted=False)
    assert Wallet(alice, never, max_attempts=9).pay(order).gate.rule == "retry_refused"


def test_a_wallet_does_not_touch_what_is_not_its_own(solo):
    alice, first, second, stranger = (solo.client() for _ in range(4))
    order = declare(alice, spenders=[first.id, second.id])
    refused = [Wallet(stranger, never).pay(order), Wallet(first, never).pay(order, "26")]
    assert [(r.decision, r.receipt.cause) for r in refused] == [
        ("HOLD", "not_a_spender"),
        ("HOLD", "over_authority"),
    ]
    Wallet(first, lambda _: RailReport.pending("tr-1")).pay(order)
    assert Wallet(second, never, never).pay(order).decision == "RECONCILE"
    assert Wallet(stranger, never, never).pay(order).decision == "HOLD"
    assert Wallet(alice, never, lambda a: RailReport.paid(a.rail_reference)).pay(order).paid
    assert [report.rail_reference for report in alice.payment(order).reports] == ["tr-1", "tr-1"]


def test_a_lost_reply_is_still_reconciled_after_the_authority_has_ended(solo):
    alice = solo.client()
    order = declare(alice)
    alice.open_attempt(order)
    alice.revoke(order)
    result = Wallet(alice, never, lambda _: RailReport.paid()).pay(order)
    assert (result.decision, [debt.kind for debt in result.gate.owed]) == ("STOP", ["delivery"])


def test_a_key_that_was_used_for_something_else_never_gives_allow(solo):
    alice = solo.client()
    assert alice.open_attempt(declare(alice), idempotency_key="k").decision == "ALLOW"
    result = alice.open_attempt(declare(alice, "order-8"), idempotency_key="k")
    assert (result.decision, result.attempt, result.receipt.verdict) == ("HOLD", None, "IDEMPOTENCY_CONFLICT")


def test_an_attempt_that_opens_after_its_caller_gave_up_is_not_paid(solo):
    alice = solo.client()
    order = declare(alice)
    with solo.stalled():
        gave_up = Wallet(alice, never, never).pay(order, timeout=0)
    assert (gave_up.decision, gave_up.receipt.status) == ("HOLD", "pending")
    assert alice.receipt(gave_up.receipt.id, timeout=PATIENCE_S).verdict == "ATTEMPT_OPENED"
    wallet = Wallet(alice, lambda _: RailReport.paid(), lambda _: RailReport.failed(), max_attempts=2)
    assert [each.finality for each in wallet.pay(order).gate.attempts] == ["failed", "committed"]


def test_losing_the_node_after_paying_is_reconcile_and_not_an_exception(solo):
    alice = solo.client()
    order = declare(alice)
    result = Wallet(alice, lambda _: solo.stop() or RailReport.paid(), never).pay(order)
    assert (result.decision, result.attempt.number) == ("RECONCILE", 1)
    assert isinstance(result.error, ConnectionError)
    solo.start()
    assert Wallet(alice, never, lambda _: RailReport.paid()).pay(order).paid


@pytest.mark.parametrize("library", [asyncio, trio])
def test_an_async_wallet_that_is_cancelled_records_unknown_and_reconciles_later(solo, library):
    import anyio

    async def main():
        async with AsyncClient(solo.url, Key.generate(), timeout=PATIENCE_S) as alice:
            order = await declare(alice, needs_delivery=False)

            async def hang(attempt):
                scope.cancel()
                await anyio.sleep_forever()

            async def lookup(attempt):
                return RailReport.paid()

            with anyio.CancelScope() as scope:
                await AsyncWallet(alice, hang).pay(order)
            assert scope.cancelled_caught
            assert (await alice.record_decision(order)).detail["facts"]["observations"][0][
                "status"
            ] == "unknown"
            return (await AsyncWallet(alice, never, lookup).pay(order)).decision

    assert anyio.run(main, backend=library.__name__) == "STOP"


def test_both_sides_see_a_payout_until_it_is_acknowledged(solo):
    shop, buyer = solo.client(), solo.client()
    trade = make_trade(buyer, shop)
    shop.refund(trade, "40", idempotency_key="r")
    claim = buyer.claim(trade, idempotency_key="c")
    (debt,) = buyer.owed()
    assert (debt.debtor, debt.amount, debt.payment) == (shop.id, "40", shop.payment(claim).id)
    assert ([each.payment for each in shop.owes()], list(shop.owed())) == ([debt.payment], [])
    assert Wallet(shop, lambda _: RailReport.paid()).pay(debt).decision == "STOP"
    case = buyer.dispute_payout(debt, idempotency_key="d").case
    assert (buyer.payment(debt).case, [each.state for each in buyer.owed()]) == (case, ["DISPUTED"])
    assert buyer.acknowledge(debt) == buyer.acknowledge(debt)
    assert list(buyer.owed()) == list(shop.owes()) == []


def test_a_sale_to_a_stranger_is_refunded_and_can_be_countersigned(solo):
    shop, buyer = solo.client(), solo.client()
    terms = {"amount": "10", "asset": "credit", "max_refunds": 2}
    sale = shop.record_sale(reference="0xAB", paying_address="0xCD", **terms)
    assert shop.record_sale(reference="0xab", paying_address="0xcd", **terms) == sale
    payout = shop.payment(shop.refund(sale, "4", idempotency_key="r"))
    assert (payout.state, payout.receiver, payout.pay_to) == ("PAYABLE", None, "0xCD")
    assert buyer.accept(shop.offer_to_countersign(sale, buyer.id)).id == sale.id
    assert (buyer.trade(sale).payer, buyer.trade(sale).remaining) == (buyer.id, "6")


def test_bad_arguments_raise_before_anything_is_signed(solo):
    alice = solo.client()
    order, entries = declare(alice), alice.status().entry_count
    for error, call in [
        (TypeError, lambda: declare(alice, spenders=alice.id)),
        (ValueError, lambda: declare(alice, spenders=[])),
        (ValueError, lambda: declare(alice, valid_for="soon")),
        (ValueError, lambda: alice.observe(order, 1, "payed")),
        (ValueError, lambda: alice.decide_retry(order, 1, granted="no")),
        (TypeError, lambda: alice.open_attempt(order, 2.5)),
        (TypeError, lambda: Wallet(alice, asyncio.sleep)),
        (NotFound, lambda: alice.open_attempt("ab" * 32)),
    ]:
        with pytest.raises(error):
            call()
    assert alice.status().entry_count == entries
