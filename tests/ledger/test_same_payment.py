import pytest

from refundnet_protocol.ledger.cases.disputes import Dispute
from refundnet_protocol.ledger.cases.records import Decision
from refundnet_protocol.ledger.recording import RecordTrade
from tests.ledger.markets import APPROVED, HELD, assets, each_era, switch, world_in
from tests.ledger.world import World

HASH = "0x" + "ab" * 32


def record(world, payer, paying_address="", **terms):
    terms = {"reference": HASH, "paying_address": paying_address, "max_refunds": 3, **terms}
    return world.trade(payer, "shop", 10, **terms)


def both(world):
    return record(world, None, "0xb0b"), record(world, "bob")


@each_era
def test_a_payment_refunded_one_sided_is_not_refunded_to_a_key_as_well(era):
    world = world_in(era)
    first = record(world, None, "0xb0b")
    world.refund("shop", first, 10)
    switch(world, era)
    second = world.refund("shop", record(world, "bob"), 10)
    expected = (APPROVED, None) if era == "old" else ("DUPLICATE_REFUND", first)
    assert (second.verdict, second.detail.same_payment_as) == expected
    assert world.refund("shop", record(world, "carl", "0xca71"), 10).verdict == APPROVED


@pytest.mark.parametrize("order", [list, reversed])
def test_the_two_records_share_the_amount_in_either_order(order):
    world = World()
    one, other = order(both(world))
    steps = [(one, 6), (other, 5), (other, 4), (one, 1)]
    accepted = [world.refund("shop", trade, amount).reason.accepted for trade, amount in steps]
    assert accepted == [True, False, True, False]


def test_another_spelling_is_the_same_payment_and_another_asset_is_not():
    world = World(assets=assets(names=("credit", "gold")))
    world.refund("shop", record(world, None, "0xb0b"), 10)
    assert world.refund("shop", record(world, "bob", reference=HASH[2:].upper()), 1).cause == "same_payment"
    assert world.refund("shop", record(world, "carl", asset="gold"), 10).verdict == APPROVED


def test_buyers_may_share_a_reference_which_then_takes_no_one_sided_trade():
    world = World()
    assert [world.refund("shop", record(world, name), 10).verdict for name in ("ann", "bob")] == [
        APPROVED
    ] * 2
    late = world.signed_trade(None, "shop", 10, reference=HASH, paying_address="0xb0b")
    assert world.do("shop", RecordTrade(late)).verdict == "DUPLICATE_REFERENCE"


@pytest.mark.parametrize("order", [list, reversed])
@pytest.mark.parametrize(("decision", "cause"), [(Decision.RELEASE, "same_payment"), (Decision.REJECT, None)])
def test_a_held_refund_counts_until_it_is_dropped(order, decision, cause):
    world = World(bound=8)
    one, other = order(both(world))
    held = world.refund("shop", one, 9)
    assert (held.verdict, world.refund("shop", other, 2).cause) == (HELD, "same_payment_held")
    world.rule(held.detail.case, decision)
    after = world.refund("shop", other, 2)
    assert after.cause == cause if cause else after.verdict == APPROVED


def test_a_made_up_one_sided_refund_does_not_shrink_an_award():
    world = World()
    made_up, real = both(world)
    world.refund("shop", made_up, 10)
    world.rule(world.do("bob", Dispute(real)).detail.case, Decision.AWARD, award=10)
    assert world.record(real).returned == 10


def test_an_award_limits_the_sellers_refund_on_the_other_record():
    world = World()
    one_sided, real = both(world)
    world.rule(world.do("bob", Dispute(real)).detail.case, Decision.AWARD, award=10)
    assert world.refund("shop", one_sided, 1).cause == "same_payment"


def test_a_two_sided_refund_from_version_1_is_seen_once_more_goes_back_on_its_trade():
    """Version 1 kept nothing that leads from a one-sided trade to the other record."""
    world = World(protocol_version=1)
    one_sided, two_sided = both(world)
    world.refund("shop", two_sided, 6)
    world.upgrade()
    world.refund("shop", two_sided, 1)
    assert [world.refund("shop", one_sided, amount).cause for amount in (4, 3)] == ["same_payment", "payable"]
