"""Ways to take an honest agent's money that need two rules at once, such as a queue and a last call."""

import pytest

from refundnet_protocol.durations import DAY_MS
from refundnet_protocol.ledger.cases.actions import Settle
from refundnet_protocol.ledger.cases.appeals import AppealRuling
from refundnet_protocol.ledger.cases.disputes import Appeal, Dispute
from refundnet_protocol.ledger.cases.records import Decision, EscrowEnd
from refundnet_protocol.ledger.escrow.actions import Deposit, NameWinner
from tests.cases.test_appeals import BENCH, disputed
from tests.escrow.stories import claimed, dispute, ending, funded, open_escrow, refusal, state_of
from tests.ledger.world import agent
from tests.remedies.test_claims import first_vote
from tests.remedies.test_queues import escrow_of, wait_until

WHOLE = 1_000_000


def fill_queue(world, name):
    """Cases with an accomplice, which keep this agent's next one from a panel for a month."""
    return [dispute(world, name, world.trade(name, "accomplice", 1)) for _ in range(18)]


def test_settlement_that_would_be_held_does_not_wipe_out_an_award():
    world, trade, case = disputed(bound=70)
    world.rule(case, Decision.AWARD, award=60, end_escrow=EscrowEnd.FINALIZE)
    world.do("seller", Settle(case, 80))
    assert world.do("buyer", Settle(case, 80)).verdict == "BOUND_EXCEEDED"
    world.wait("2d")
    assert claimed(world, "buyer", trade) == 60


def test_seller_that_settles_after_winning_is_paid_the_rest():
    world, trade, case = disputed("seller")
    world.rule(case, Decision.REJECT, end_escrow=EscrowEnd.FINALIZE)
    for party in ("seller", "buyer"):
        world.do(party, Settle(case, 10))
    world.wait("30d")
    assert (claimed(world, "buyer", trade), claimed(world, "seller", trade)) == (10, 90)


@pytest.mark.parametrize("settles", [False, True])
def test_small_early_award_does_not_let_a_silent_buyer_take_the_rest(settles):
    world, trade, case = disputed()
    world.rule(case, Decision.AWARD, award=1)
    for party in ("seller", "buyer") if settles else ():
        world.do(party, Settle(case, 1))
    world.wait("2d")
    assert refusal(world, "buyer", Dispute(trade)) == "DUPLICATE_CASE already_decided"
    world.rule(dispute(world, "seller", trade), Decision.REJECT, end_escrow=EscrowEnd.FINALIZE)
    world.wait("2d")
    assert claimed(world, "seller", trade) == 99


def test_seller_that_owns_up_to_a_trifle_does_not_close_the_buyers_claim():
    world = funded()
    trade = open_escrow(world, payee_share_on_timeout_ppm=WHOLE)
    world.rule(dispute(world, "seller", trade), Decision.AWARD, award=1)
    world.rule(dispute(world, "buyer", trade), Decision.AWARD, award=99)
    assert claimed(world, "buyer", trade) == 100


@pytest.mark.parametrize("before_ms", [DAY_MS, 1, 0])
def test_standing_offer_cannot_be_taken_when_no_time_is_left_to_dispute_the_rest(before_ms):
    world = funded()
    trade = open_escrow(world, days=1)
    fill_queue(world, "seller")
    case = dispute(world, "seller", trade)
    world.do("seller", Settle(case, 10))
    wait_until(world, escrow_of(world, trade).last_call_ms - before_ms)
    assert world.do("buyer", Settle(case, 10)).cause == "too_late_to_settle"
    wait_until(world, escrow_of(world, trade).last_call_ms)
    world.rule(case, Decision.AWARD, award=10, end_escrow=EscrowEnd.FINALIZE)
    assert claimed(world, "seller", trade) == 90


def test_seller_that_joined_the_buyers_dispute_can_appeal_the_ruling_that_closes_its_claim():
    world = funded(arbiters=BENCH, appeal_window="2d")
    trade = open_escrow(world)
    fill_queue(world, "buyer")
    case = dispute(world, "buyer", trade)
    assert dispute(world, "seller", trade) == case
    world.rule(case, Decision.REJECT)
    assert world.do("seller", AppealRuling(case)).verdict == "RULING_APPEALED"


def test_seller_can_appeal_when_the_window_leaves_it_no_time_for_a_dispute_of_its_own():
    world = funded(arbiters=BENCH, appeal_window="2d", open_cases_per_agent=1)
    trade = open_escrow(world, days=1)
    ahead = fill_queue(world, "buyer")
    case = dispute(world, "buyer", trade)
    wait_until(world, escrow_of(world, trade).last_call_ms - DAY_MS)
    world.commit(*(world.sign(name, Settle(each, 0)) for each in ahead for name in ("buyer", "accomplice")))
    world.commit()
    world.commit()
    world.rule(case, Decision.REJECT)
    assert refusal(world, "seller", Dispute(trade)) == "DUPLICATE_CASE already_open"
    assert world.do("seller", AppealRuling(case)).verdict == "RULING_APPEALED"


def test_seller_that_has_lost_gets_no_second_panel_by_having_a_refund_held():
    world = funded(bound=10)
    trade = open_escrow(world)
    world.rule(dispute(world, "seller", trade), Decision.REJECT)
    halt = world.refund("seller", trade, 11).detail.case
    cause = first_vote(world, halt, Decision.REJECT, end_escrow=EscrowEnd.FINALIZE)
    assert cause == "INVALID_RULING halt_cannot_finalize"


@pytest.mark.parametrize(("obstructs", "bond_left"), [(True, 100), (False, 50)])
def test_bidder_that_keeps_the_payee_from_naming_a_winner_does_not_get_its_bond(obstructs, bond_left):
    world = funded()
    lot = open_escrow(
        world, mode="auction", days=1, bond=100, slash_on_timeout_ppm=WHOLE // 2, deposits={"a": 1}
    )
    if obstructs:
        fill_queue(world, "a")
    case = dispute(world, "a", lot)
    if obstructs:
        wait_until(world, escrow_of(world, lot).last_call_ms)
        assert not world.do("seller", NameWinner(lot, agent("a"), 1)).reason.accepted
    world.rule(case, Decision.REJECT)
    world.wait("1d")
    assert (state_of(world, lot), claimed(world, "seller", lot)) == ("VOIDED", bond_left)


def test_payee_cannot_bring_depositors_before_a_panel_that_it_has_picked_in_advance():
    """It could try new puppets on escrows of its own, until the panel that such a pair shares suited it."""
    world = funded(arbiters=BENCH, open_cases_per_agent=1)
    fill_queue(world, "b")

    def case_behind_another(*joiners):
        trade = open_escrow(world, mode="group", deposits={"b": 1})
        for name in joiners:
            world.do(name, Deposit(trade, 99))
        ahead, case = dispute(world, "seller", trade), dispute(world, "b", trade)
        for name in joiners:
            dispute(world, name, trade)
        world.rule(ahead, Decision.REJECT)
        world.commit()
        return world.case(case)

    known = case_behind_another()
    assert known.shares_panel and case_behind_another().panel == known.panel
    assert len({case_behind_another("a").panel for _ in range(4)} - {known.panel}) > 1


def test_refusal_of_a_refund_that_has_since_been_made_cannot_be_awarded_again():
    world = funded()
    world.edge("buyer", "seller", 1)
    trade = world.trade("buyer", "seller", 100)
    _, first, second = (world.refund("seller", trade, 40) for _ in range(3))
    case = world.do("seller", Appeal(first.sequence)).detail.case
    world.rule(case, Decision.AWARD, award=40)
    assert ending(world, case).awarded == 40
    assert refusal(world, "buyer", Appeal(second.sequence)) == "NOT_APPEALABLE refusal_outdated"
