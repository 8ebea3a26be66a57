"""Where a payout is paid."""

import pytest

from refundnet import NotFound, RailReport, Wallet
from refundnet_protocol.encoding import Malformed
from refundnet_protocol.ledger.claims import Claim
from refundnet_protocol.ledger.payments.creditor import SetPayoutAddress
from tests.fixtures import make_trade
from tests.ledger.world import World
from tests.payments.stories import Story, payout


def address(story, pay_to, name="buyer"):
    return story.world.do(name, SetPayoutAddress(story.id, pay_to)).cause


def test_a_claim_cannot_take_a_refund_from_the_address_that_both_signed():
    world = World()
    trade = world.trade("buyer", "shop", 100, paying_address="0xb0b")
    world.refund("shop", trade, 40)
    assert world.do("buyer", Claim(trade, "0xbad")).cause == "address_in_terms"
    story = Story(world, world.do("buyer", Claim(trade, "0xB0B")).detail.payout, "shop", "shop")
    assert address(story, "0xbad") == "address_in_terms"
    assert story.record.pay_to == "0xb0b"


def test_a_payout_from_version_1_gets_an_address_which_holds_while_money_may_move():
    story = payout(World(protocol_version=1))
    story.world.upgrade()
    assert address(story, "0:3F", "shop") == "not_the_creditor"
    assert address(story, "0:3F") == "address"
    assert story.open().detail.pay_to == "0:3F"
    assert address(story, "other") == "address_in_use"
    story.observe("shop", "failed")
    assert address(story, "other") == "address"
    story.retry()
    assert story.pay().detail.pay_to == "other"
    assert address(story, "third") == "address_in_use"


@pytest.mark.parametrize("pay_to", [" ", "0xb0b\n", "0xb\u200b0b"])
def test_an_address_that_hides_characters_is_refused(pay_to):
    with pytest.raises(Malformed, match="printable ASCII"):
        address(payout(), pay_to)


@pytest.mark.parametrize("is_light", [False, True])
def test_a_wallet_pays_a_refunds_receipt_to_the_address_as_its_attempt_opened(shared_solo, bob, is_light):
    shop = shared_solo.client(genesis=shared_solo.genesis if is_light else None)
    trade, sent = make_trade(bob, shop, "9", max_refunds=3), []

    def send(attempt):
        sent.append((attempt.amount, attempt.pay_to))
        return RailReport.failed() if attempt.pay_to == "closed" else RailReport.paid()

    wallet, first = Wallet(shop, send), shop.refund(trade, "4", idempotency_key="first")
    with pytest.raises(NotFound, match="claims"):
        wallet.pay(first)
    claim = bob.claim(trade, idempotency_key=f"1 {trade.id}", pay_to="closed")
    second = shop.refund(trade, "1", idempotency_key="second")
    bob.claim(trade, idempotency_key=f"2 {trade.id}", pay_to="0xB0B")
    assert wallet.pay(second).paid

    stale = shop.payment(first)
    assert not wallet.pay(stale).paid
    shop.decide_retry(stale, 1, granted=True)
    shop._saw(bob.set_payout_address(claim, "0xA1").height)
    result = wallet.pay(stale)
    assert result.paid
    assert sent == [("1", "0xB0B"), ("4", "closed"), ("4", "0xA1")]
    assert [each.pay_to for each in shop.owes()] == ["0xA1", "0xB0B"]
    assert shop.attempt(first, 1).pay_to == "closed"
    assert shop.attempt(first, 2).opened_ms == result.attempt.opened_ms >= claim.timestamp_ms


def test_the_commands_give_an_address(cli, shared_solo, alice, bob, monkeypatch):
    monkeypatch.setenv("REFUNDNET_NODE", shared_solo.url)
    bob.key.save("bob.key")
    trade = make_trade(bob, alice, "9")
    refund = alice.refund(trade, "4", idempotency_key="first")
    assert cli("claim", trade.id, "--pay-to", "0xB0B", "--as", "bob.key").status == 0
    assert alice.payment(refund).pay_to == "0xB0B"
    assert cli("payout", "address", alice.payment(refund).id, "0xA1", "--as", "bob.key").status == 0
    assert alice.payment(refund).pay_to == "0xA1"
