"""Refunding a buyer that has no key here."""

import pytest

from refundnet_protocol.encoding import Malformed
from refundnet_protocol.ledger.cases.disputes import Dispute
from refundnet_protocol.ledger.cases.records import Decision
from refundnet_protocol.ledger.payments.creditor import Acknowledge
from refundnet_protocol.ledger.recording import RecordTrade
from tests.ledger.world import World, agent
from tests.payments.stories import Story, debts

ADDRESS = "0x" + "Ab" * 20
HASH = "0x" + "Cd" * 32


def sale(world, amount=100, payer=None, **terms):
    return world.trade(payer, "shop", amount, **{"paying_address": ADDRESS, **terms})


def test_a_refund_is_payable_at_once_to_the_paying_address():
    world = World()
    trade = sale(world)
    assert world.record(trade).is_one_sided
    assert world.refund("shop", trade, 30).verdict == "REFUND_APPROVED"
    (record,) = debts(world, "shop")
    assert (record.receiver, record.pay_to, record.trade, record.facts.amount) == (None, ADDRESS, trade, 30)
    debt = Story(world, record.id, "shop", "shop")
    debt.pay()
    assert world.do("stranger", Acknowledge(debt.id)).cause == "not_the_creditor"
    world.wait("7d")
    assert (debt.state, debts(world, "shop")) == ("CLOSED", [])


@pytest.mark.parametrize("address", ["", " ", "\t\n"])
def test_a_one_sided_trade_needs_a_paying_address(address):
    """A blank one matched every trade that has none: an escrow was merged into it, and its money stuck."""
    world = World()
    with pytest.raises(Malformed, match="paying address"):
        sale(world, paying_address=address)


def test_one_evm_payment_in_upper_and_lower_case_is_one_trade():
    world = World()
    trade = sale(world, reference=HASH)
    twin = world.signed_trade(None, "shop", 100, reference=HASH.lower(), paying_address=ADDRESS.lower())
    receipt = world.do("shop", RecordTrade(twin))
    assert (receipt.verdict, receipt.detail.trade) == ("DUPLICATE_REFERENCE", trade)


def test_a_payment_that_both_signed_cannot_be_recorded_again_as_one_sided():
    world = World()
    trade = sale(world, payer="buyer", reference=HASH)
    twin = world.signed_trade(None, "shop", 100, reference=HASH, paying_address=ADDRESS)
    assert world.do("shop", RecordTrade(twin)).detail.trade == trade


def test_countersigning_keeps_the_id_and_the_sum_and_governs_later_refunds_only():
    world = World()
    trade = sale(world, reference=HASH, max_refunds=3)
    world.refund("shop", trade, 30)
    assert sale(world, payer="buyer", reference=HASH.lower(), max_refunds=3) == trade
    assert world.claim("buyer", trade).verdict == "NOT_CLAIMABLE"
    assert world.refund("shop", trade, 71).verdict == "AMOUNT_EXCEEDED"
    world.refund("shop", trade, 70)
    world.claim("buyer", trade)
    owed = [(each.receiver, each.facts.amount) for each in debts(world, "shop")]
    assert owed == [(None, 30), (agent("buyer"), 70)]


def test_it_adds_no_edge_and_cannot_be_disputed():
    world = World()
    trade = sale(world)
    world.refund("shop", trade, 100)
    assert world.do("shop", Dispute(trade)).cause == "no_other_party"
    assert world.edge("buyer", "shop", 10).verdict == "REFUND_APPROVED"


def test_it_counts_toward_the_payees_volume_and_a_breach_halts_only_the_payee():
    world = World(bound=100)
    world.refund("shop", sale(world, 60), 60)
    held = world.refund("shop", sale(world, 60), 60)
    assert held.verdict == "HELD_FOR_ARBITRATION"
    assert world.case(held.detail.case).halted == (agent("shop"),)
    assert len(debts(world, "shop")) == 1
    world.rule(held.detail.case, Decision.RELEASE)
    assert [each.facts.amount for each in debts(world, "shop")] == [60, 60]


def test_a_countersignature_that_allows_fewer_refunds_undoes_none_and_admits_no_more():
    world = World()
    trade = sale(world, reference=HASH, max_refunds=3)
    world.refund("shop", trade, 10)
    world.refund("shop", trade, 10)
    sale(world, payer="buyer", reference=HASH, max_refunds=1)
    assert (world.refund("shop", trade, 10).cause, world.record(trade).returned) == ("no_refund_left", 20)
