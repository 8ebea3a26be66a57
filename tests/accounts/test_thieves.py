"""What a key that is gone, or a worker, can still do with an accomplice."""

import pytest

from refundnet_protocol.durations import DAY_MS
from refundnet_protocol.ledger.accounts.owning import RemoveKey
from refundnet_protocol.ledger.accounts.recovery import Freeze, Unfreeze
from refundnet_protocol.ledger.cases.actions import Settle
from refundnet_protocol.ledger.cases.disputes import Dispute
from refundnet_protocol.ledger.recording import RecordTrade
from refundnet_protocol.ledger.trades import EscrowTerms
from tests.accounts.keys import guard, hire, rotate, signed_by, vote
from tests.agents.test_tasks import tasks
from tests.ledger.world import World, agent


@pytest.fixture
def world():
    world = World(balances={"A": 1000, "B": 1000})
    guard(world, "A"), hire(world, "A", "till", 100, valid_for="1h")
    return world


def disputed_escrow(world, payer="B", payee="A", **terms):
    trade = world.trade(payer, payee, 100, escrow=EscrowTerms(DAY_MS, **terms))
    return trade, world.do(payer, Dispute(trade)).detail.case


ENDS = {
    "removed": ("till", lambda world: world.do("A", RemoveKey(agent("till")))),
    "expired": ("till", lambda world: world.wait("1h")),
    "narrowed": ("till", lambda world: hire(world, "A", "till", actions=["claim"])),
    "rotated": ("A", lambda world: rotate(world, "A", "A2")),
    "frozen": ("A", lambda world: vote(world, "A", Freeze())),
}


@pytest.mark.parametrize("end", ENDS)
def test_an_offer_to_settle_binds_only_while_its_key_could_make_it(world, end):
    (trade, case), (key, take_away) = disputed_escrow(world), ENDS[end]
    assert world.do(key, Settle(case, 100), account="A").reason.accepted
    take_away(world)
    world.do("B", Settle(case, 100))
    assert world.record(trade).returned == 0 and world.case(case).is_open


def test_an_offer_to_settle_binds_again_after_a_freeze_and_the_new_key_can_agree(world):
    (first, thawed), (second, rotated) = disputed_escrow(world), disputed_escrow(world)
    world.do("till", Settle(thawed, 60), account="A")
    vote(world, "A", Freeze()), vote(world, "A", Unfreeze())
    world.do("B", Settle(thawed, 60))
    world.do("B", Settle(rotated, 70)), rotate(world, "A", "A2")
    world.do("A2", Settle(rotated, 70), account="A")
    assert (world.record(first).returned, world.record(second).returned) == (60, 70)


def test_a_buyers_worker_that_settles_gives_up_the_claim_to_the_bond_too(world):
    _, case = disputed_escrow(world, "A", "B", bond=500)
    assert world.do("till", Settle(case, 100), account="A").cause == "above_key_limit"


def sale(world, amount=40, **terms):
    return world.signed_trade(None, "A", amount, **{"paying_address": "0x1", **terms})


def test_a_workers_one_sided_sale_counts_and_so_does_its_refund(world):
    def sell(amount):
        return world.do("till", RecordTrade(signed_by(sale(world, amount), payee="till")), account="A")

    trade = sell(60).detail.trade
    assert sell(41).detail.left == 40
    assert world.refund("till", trade, 41, account="A").detail.left == 40
    assert world.refund("till", trade, 40, account="A").verdict == "REFUND_APPROVED"


@pytest.mark.parametrize("carrier", ["clerk", "g1"])
def test_a_replaced_key_names_no_address_for_a_one_sided_sale(world, carrier):
    hire(world, "A", "clerk", None, actions=["dispute"]), rotate(world, "A", "A2")
    if carrier == "g1":
        vote(world, "A", Freeze())
    assert world.do(carrier, RecordTrade(sale(world, 900)), account="A").cause == "key_removed"


def test_an_invented_trade_does_not_use_up_the_reference_of_a_real_sale(world):
    rotate(world, "A", "A2")
    invented = world.do("B", RecordTrade(world.signed_trade("B", "A", 1, reference="0xabc")))
    assert invented.detail.unconfirmed == (agent("A"),)
    assert world.do("A2", RecordTrade(sale(world, reference="0xabc")), account="A").cause == "recorded"


def test_an_unconfirmed_trade_that_was_refunded_is_not_recorded_again_one_sided(world):
    rotate(world, "A", "A2")
    trade = world.do("B", RecordTrade(world.signed_trade("B", "A", 40, reference="0xabc"))).detail.trade
    world.refund("A2", trade, 40, account="A")
    assert world.do("A2", RecordTrade(sale(world, reference="0xabc")), account="A").cause == "reference_used"


def test_a_freeze_and_a_vote_toward_one_are_the_owners_tasks(world):
    assert tasks(world, "A") == []
    vote(world, "A", Freeze(), ["g1"])
    (voted,) = tasks(world, "A")
    vote(world, "A", Freeze(), ["g2"])
    (frozen,) = tasks(world, "A")
    assert (voted.kind, voted.time_left_ms, frozen.time_left_ms) == ("keys", 3 * DAY_MS, 6 * DAY_MS)
    assert "has voted" in voted.directive and "frozen" in frozen.directive and voted.step != frozen.step
    world.wait("6d")
    assert tasks(world, "A") == []
