"""StripeRail, through the official library, against the stand-in."""

import json
import time
from dataclasses import replace

import pytest
from stripe import IdempotencyError, InvalidRequestError, WebhookSignature

from refundnet import RailReport, Wallet
from refundnet.rails import Changes, Incoming, RailError
from refundnet.rails.stripe import StripeRail
from refundnet.rails.stripe.currencies import from_stripe, to_stripe
from refundnet.rails.stripe.rail import MAX_WEBHOOK_BYTES
from refundnet_testnet.rails.stripe_account import DAY_S
from refundnet_testnet.rails.stripe_api import CREATE_REFUND, LocalStripe, local_client
from tests.rails.worlds import open_on, payout_to

ASSETS = {"usd": "credit", "jpy": "yen"}


@pytest.fixture
def rail(stripe):
    return stripe.rail(ASSETS)


@pytest.fixture
def wallet(shop, rail):
    return Wallet(shop, rail=rail, max_attempts=3)


@pytest.fixture
def payout(stripe, shop):
    return payout_to(shop, stripe.account.pay(10_000))


def test_the_stand_in_keeps_a_key_for_a_day_and_never_refunds_more_than_was_paid(stripe):
    refunds, paid = stripe.client().v1.refunds, stripe.account.pay(1000)

    def refund(amount, **more):
        return refunds.create({"payment_intent": paid, "amount": amount, **more}, {"idempotency_key": "k"})

    with pytest.raises(InvalidRequestError, match="unknown parameter"):
        refund(400, currency="usd")
    assert refund(400).id == refund(400).id
    with pytest.raises(IdempotencyError):
        refund(401)
    stripe.account.advance(DAY_S)
    refund(400)
    stripe.account.advance(DAY_S)
    with pytest.raises(InvalidRequestError, match="200 that is left"):
        refund(400)
    assert stripe.account.refunded(paid) == 800


def test_a_refund_is_found_on_a_later_page_after_its_key_is_forgotten(stripe, rail, shop, wallet, payout):
    refund = rail.send(open_on(rail, shop, payout)).rail_reference
    for _ in range(150):
        stripe.account.refund(payout.pay_to, 1)
    stripe.account.advance(30 * DAY_S)
    assert (wallet.pay(payout).paid, stripe.account.refunded(payout.pay_to)) == (True, 402 + 150)
    assert shop.payment(payout).reports[0].rail_reference == refund


def test_a_500_stays_in_doubt_after_its_key_is_forgotten_and_may_still_take_effect(stripe, wallet, payout):
    stripe.break_next_refund()
    for wait_s in (0, 3600, DAY_S, 5 * DAY_S):
        stripe.account.advance(wait_s)
        assert (wallet.pay(payout).decision, stripe.account.refunds_of(payout.pay_to)) == ("RECONCILE", [])
    stripe.repair()
    assert (wallet.pay(payout).paid, stripe.account.refunded(payout.pay_to)) == (True, 402)


def test_a_500_that_takes_effect_after_it_was_given_up_shows_as_an_overpayment(
    stripe, rail, shop, wallet, payout, follow
):
    reconciler = follow(rail)
    stripe.break_next_refund()
    wallet.pay(payout)
    stripe.account.advance(7 * DAY_S)
    assert wallet.pay(payout).paid
    assert reconciler.run_once().waiting == 0
    stripe.repair()
    stripe.account.advance(600)
    reconciler.run_once()
    assert [(each.kind, each.amount) for each in shop.owed()] == [("overpayment", "4.02")]


@pytest.mark.parametrize("status", [400, 401, 403, 409, 429])
def test_being_turned_away_says_nothing_of_a_request_that_is_still_on_its_way(
    stripe, rail, shop, wallet, payout, status
):
    stripe.server.delay_request(CREATE_REFUND)
    with pytest.raises(RailError):
        rail.send(open_on(rail, shop, payout))
    for _ in range(2):
        stripe.turn_away(status)
    assert wallet.pay(payout).decision == "RECONCILE"
    stripe.server.deliver_delayed()
    assert (wallet.pay(payout).paid, stripe.account.refunded(payout.pay_to)) == (True, 402)


def test_a_stored_refusal_is_a_failure(stripe, shop, rail, payout):
    stripe.account.dispute(payout.pay_to)
    too_much = payout_to(shop, stripe.account.pay(100))
    for each, code in (payout, "charge_disputed"), (too_much, "invalid_request"):
        assert Wallet(shop, rail=rail).pay(each).gate.rule == "retry_unresolved"
        assert shop.payment(each).reports[0].note == f"Stripe refused it: {code}"


@pytest.mark.parametrize("status", ["pending", "requires_action"])
def test_an_unfinished_refund_is_waited_for_however_long(stripe, wallet, payout, status):
    stripe.account.new_refund_status = status
    wallet.pay(payout)
    stripe.account.advance(40 * DAY_S)
    assert wallet.pay(payout).gate.findings.finality == "pending"
    (refund,) = stripe.account.refunds_of(payout.pay_to)
    assert refund["status"] == status


def test_cancel_ends_a_refund_that_waits_for_its_customer_and_a_dispute_ends_a_pending_one(
    stripe, rail, shop, payout
):
    stripe.account.new_refund_status = "requires_action"
    attempt = open_on(rail, shop, payout)
    refund = rail.send(attempt).rail_reference
    assert rail.cancel(attempt) == RailReport("failed", refund, "merchant_request")
    stripe.account.new_refund_status = "pending"
    attempt = open_on(rail, shop, payout_to(shop, payout.pay_to))
    assert rail.cancel(attempt).status == "pending"
    stripe.account.dispute(payout.pay_to)
    assert rail.lookup(attempt).note == "charge_for_pending_refund_disputed"


def test_yen_are_not_multiplied_and_a_payment_in_another_currency_is_refused(stripe, shop, wallet):
    paid = stripe.account.charge_of(stripe.account.pay(100_000, "jpy"))["id"]
    assert (wallet.pay(payout_to(shop, paid, "500", "yen")).paid, stripe.account.refunded(paid)) == (
        True,
        500,
    )
    with pytest.raises(ValueError, match="was paid in jpy"):
        wallet.pay(payout_to(shop, paid, "5"))
    with pytest.raises(ValueError, match="not purchases"):
        wallet.pay(shop.declare_purchase(reference="r", amount="5", asset="yen", pay_to=paid))
    with pytest.raises(ValueError, match="pay_to"):
        wallet.pay(payout_to(shop, "pi_../../balance"))


@pytest.mark.parametrize(
    ("currency", "amount", "units", "too_fine"),
    [
        ("usd", "10.99", 1099, "0.001"),
        ("jpy", "500", 500, "0.5"),
        ("isk", "5", 500, "5.5"),
        ("huf", "10.45", 1045, "10.451"),
        ("kwd", "5.12", 5120, "5.124"),
    ],
)
def test_amounts_are_as_stripe_counts_them_and_never_rounded(currency, amount, units, too_fine):
    assert (to_stripe(amount, currency), from_stripe(units, currency)) == (units, amount)
    with pytest.raises(ValueError, match="multiples of"):
        to_stripe(too_fine, currency)


def test_bad_settings_are_named(stripe):
    for assets, cause in (
        ({}, "assets"),
        ({"usd": "a", "eur": "a"}, "assets"),
        ({"$": "a"}, "three"),
        ({"UGX": "a"}, "ugx"),
    ):
        with pytest.raises(ValueError, match=cause):
            stripe.rail(assets)
    with pytest.raises(ValueError, match="give_up_after"):
        stripe.rail(ASSETS, give_up_after="1h")
    with pytest.raises(RailError, match="401"):
        StripeRail(local_client(stripe.url, "sk_test_wrong"), ASSETS).now()
    with pytest.raises(RailError, match="webhook_secret"):
        StripeRail(stripe.client(), ASSETS).read_webhook(b"{}", "t=1,v1=00")


def test_a_webhook_brings_money_only_once_it_is_captured_and_in_a_known_currency(stripe, rail):
    held = stripe.account.pay(5000, capture=False)
    stripe.account.pay(700, "eur")
    stripe.account.refund(stripe.account.pay(100, "eur"))
    assert {rail.read_webhook(*each) for each in stripe.webhooks()} == {Changes()}
    stripe.account.capture(held, 3000)
    (news,) = [rail.read_webhook(*each) for each in stripe.webhooks()]
    assert news == Changes(incoming=(Incoming(f"stripe:{held}", held, "30", "credit"),))


def test_a_webhook_is_believed_only_if_fresh_whole_and_of_this_account(stripe, rail):
    stripe.account.pay(5000)
    [(body, signature)] = stripe.webhooks()
    sign = WebhookSignature.generate_signature_header
    for bad_body, bad_signature in [
        (body.replace(b"5000", b"9000"), signature),
        (json.dumps(json.loads(body), indent=1).encode(), signature),
        (body, None),
        (body, "t=x,v1"),
        (body, signature.partition("v1=")[0] + "v1=é"),
        (body, sign(body.decode(), "whsec_other")),
        (body, sign(body.decode(), stripe.webhook_secret, int(time.time()) - 301)),
        (b"\xff", signature),
        (b" " * MAX_WEBHOOK_BYTES + body, signature),
    ]:
        with pytest.raises(ValueError, match="webhook"):
            rail.read_webhook(bad_body, bad_signature)
    with LocalStripe() as test_mode:
        test_mode.webhook_secret = stripe.webhook_secret
        test_mode.account.pay(5000)
        assert rail.read_webhook(*test_mode.webhooks()[0]) == Changes()


def test_changes_go_through_every_page_and_every_day_and_miss_no_second(stripe):
    rail, paid = stripe.rail(ASSETS, start_time=stripe.account.now()), []
    for payments in (120, 1, 1):
        paid += [stripe.account.pay(100) for _ in range(payments)]
        stripe.account.advance(DAY_S)
    pages = [rail.changes(None)]
    while pages[-1].has_more:
        pages.append(rail.changes(pages[-1].cursor))
    assert [each.payer for page in pages for each in page.incoming] == paid
    assert replace(rail.changes(pages[-1].cursor), cursor=None) == Changes()
