import pytest

from refundnet_protocol.durations import DAY_MS
from refundnet_protocol.ledger.agents import flags_of
from refundnet_protocol.ledger.cases.actions import Settle
from refundnet_protocol.ledger.cases.disputes import Appeal, Dispute
from refundnet_protocol.ledger.cases.reasons import MAX_DISPUTES_BY_DEPOSITORS
from refundnet_protocol.ledger.cases.records import Decision, EscrowEnd
from refundnet_protocol.ledger.claims import Claim
from refundnet_protocol.ledger.escrow.actions import Confirm
from refundnet_protocol.ledger.money import Give
from refundnet_protocol.ledger.refunds.gates import Refund
from tests.escrow.stories import claimed, dispute, ending, funded, open_escrow, refusal, state_of, vote
from tests.ledger.world import agent, names


def test_refund_of_one_unit_neither_releases_the_escrow_nor_blocks_an_award():
    world = funded()
    trade = open_escrow(world)
    world.refund("seller", trade, 1)
    assert refusal(world, "seller", Claim(trade)) == "NOT_CLAIMABLE escrow_not_ended"
    world.rule(dispute(world, "buyer", trade), Decision.AWARD, award=99)
    assert (state_of(world, trade), claimed(world, "buyer", trade)) == ("CANCELLED", 100)


@pytest.mark.parametrize("kind", ["escrow", "external"])
@pytest.mark.parametrize("refund_first", [True, False])
def test_ruling_races_the_payees_refund_and_the_buyer_gets_the_trade_once(kind, refund_first):
    world = funded()
    trade = open_escrow(world) if kind == "escrow" else world.trade("buyer", "seller", 100)
    case = dispute(world, "buyer", trade)
    first, second, _ = names(world.case(case).panel)
    award = vote(world, case, Decision.AWARD, award=100)
    world.do(first, award)
    ruling, refund = world.sign(second, award), world.sign("seller", Refund(trade, 100))
    world.commit(*((refund, ruling) if refund_first else (ruling, refund)))
    assert world.receipt(ruling).verdict == "CASE_DECIDED"
    assert world.receipt(refund).verdict == ("REFUND_APPROVED" if refund_first else "AMOUNT_EXCEEDED")
    assert ending(world, case).awarded == (0 if refund_first else 100)
    assert claimed(world, "buyer", trade) == 100


def test_time_lock_that_would_run_out_during_a_case_waits_for_it():
    world = funded()
    trade = open_escrow(world)
    world.wait("9d")
    case = dispute(world, "seller", trade)
    world.wait("2d")
    assert state_of(world, trade) == "RESOLVING"
    assert refusal(world, "buyer", Confirm(trade)) == "ESCROW_NOT_ACTIVE case_open"
    world.rule(case, Decision.REJECT)
    world.wait(DAY_MS - 1)
    assert state_of(world, trade) == "ACTIVE"
    world.wait(1)
    assert state_of(world, trade) == "VOIDED"


@pytest.mark.parametrize(("end_escrow", "paid"), [(None, "buyer"), (EscrowEnd.FINALIZE, "seller")])
def test_seller_who_delivered_can_win_only_because_a_ruling_may_finalize(end_escrow, paid):
    """Release, reject and award alone would leave a silent buyer with the goods and its deposit."""
    world = funded()
    trade = open_escrow(world)
    world.rule(dispute(world, "seller", trade), Decision.REJECT, end_escrow=end_escrow)
    world.wait("10d")
    assert claimed(world, paid, trade) == 100


def test_silent_arbiters_leave_delivered_work_to_the_terms_own_fallback():
    world = funded()
    trade = open_escrow(world, payee_share_on_timeout_ppm=1_000_000)
    case = dispute(world, "buyer", trade)
    world.wait("6d")
    assert world.case(case).state == "VOIDED"
    world.wait("10d")
    assert claimed(world, "seller", trade) == 100
    assert refusal(world, "buyer", Claim(trade)) == "NOT_CLAIMABLE nothing_owed"


def test_ruling_splits_an_escrow_and_slashes_its_bond():
    world = funded()
    trade = open_escrow(world, bond=20)
    case = dispute(world, "buyer", trade)
    world.rule(case, Decision.AWARD, award=30, slash=5, end_escrow=EscrowEnd.FINALIZE)
    assert (claimed(world, "buyer", trade), claimed(world, "seller", trade)) == (35, 85)


def test_refunding_all_does_not_take_the_bond_out_of_the_panels_reach():
    world = funded()
    trade = open_escrow(world, bond=20)
    case = dispute(world, "buyer", trade)
    world.refund("seller", trade, 100)
    assert refusal(world, "seller", Claim(trade)) == "NOT_CLAIMABLE escrow_not_ended"
    world.rule(case, Decision.REJECT, slash=20, end_escrow=EscrowEnd.FINALIZE)
    assert (state_of(world, trade), claimed(world, "buyer", trade)) == ("CANCELLED", 120)


@pytest.mark.parametrize(("claims_first", "awarded"), [(False, 80), (True, 30)])
def test_award_after_finalizing_reaches_what_the_payee_still_has(claims_first, awarded):
    world = funded()
    trade = open_escrow(world)
    world.do("buyer", Confirm(trade))
    if claims_first:
        claimed(world, "seller", trade)
    world.do("seller", Give("credit", agent("a"), world.balance("seller") - 30))
    world.rule(dispute(world, "buyer", trade), Decision.AWARD, award=80)
    assert claimed(world, "buyer", trade) == awarded


@pytest.mark.parametrize("end", ["release", "reject", "void"])
def test_payee_cannot_dodge_an_award_by_getting_a_refund_held(end):
    world = funded(bound=50)
    trade = world.trade("buyer", "seller", 100)
    case = dispute(world, "buyer", trade)
    halt = world.refund("seller", trade, 90).detail.case
    world.rule(case, Decision.AWARD, award=100)
    assert (ending(world, case).awarded, ending(world, case).deferred) == (10, 90)
    if end == "void":
        world.wait("6d")
    else:
        world.rule(halt, Decision(end))
    assert claimed(world, "buyer", trade) == 100


def test_both_sides_agree_on_nothing_and_the_case_closes_with_no_arbiter():
    world = funded(arbiters=[])
    trade = open_escrow(world)
    case = dispute(world, "buyer", trade)
    for _ in range(2):
        assert world.do("seller", Settle(case, 0)).verdict == "SETTLEMENT_OFFERED"
    assert world.do("buyer", Settle(case, 0)).verdict == "CASE_SETTLED"
    assert (world.case(case).state, state_of(world, trade)) == ("SETTLED", "ACTIVE")
    assert world.record(trade).returned == 0


def test_settlement_passes_every_gate_but_the_count_of_refunds():
    world = funded(cycle_window="1d")
    trade = world.trade("buyer", "seller", 100)
    world.refund("seller", trade, 1)
    world.wait("1d")
    world.edge("buyer", "seller", 1)
    case = dispute(world, "buyer", trade)
    assert refusal(world, "buyer", Settle(case, 100)) == "AMOUNT_EXCEEDED settlement_above_trade"
    assert refusal(world, "a", Settle(case, 1)) == "NOT_AUTHORIZED not_a_side"
    world.do("seller", Settle(case, 40))
    assert refusal(world, "buyer", Settle(case, 40)) == "CYCLE_DETECTED closes_loop"
    world.wait("1d")
    assert world.do("buyer", Settle(case, 40)).verdict == "REFUND_APPROVED"
    assert (world.case(case).state, claimed(world, "buyer", trade)) == ("SETTLED", 41)


def test_offer_lapses_once_its_amount_has_been_refunded_anyway():
    world = funded()
    trade = world.trade("buyer", "seller", 100)
    case = dispute(world, "buyer", trade)
    world.do("seller", Settle(case, 40))
    world.refund("seller", trade, 40)
    assert world.do("buyer", Settle(case, 40)).verdict == "SETTLEMENT_OFFERED"
    assert world.record(trade).returned == 40


def test_settlement_above_the_bound_goes_on_as_a_halt():
    world = funded(bound=50)
    trade = open_escrow(world)
    case = dispute(world, "buyer", trade)
    world.do("seller", Settle(case, 60))
    held = world.do("buyer", Settle(case, 60))
    assert (held.verdict, state_of(world, trade)) == ("HELD_FOR_ARBITRATION", "RESOLVING")
    assert refusal(world, "seller", Settle(held.detail.case, 0)) == "NOT_AUTHORIZED panel_only"
    world.rule(held.detail.case, Decision.RELEASE)
    assert (world.record(trade).returned, world.record(trade).places_used) == (60, 0)


def test_appeal_against_a_cycle_succeeds_by_an_award_and_clears_the_flag():
    world = funded()
    approved = world.edge("a", "b", 10)
    refused = world.edge("b", "a", 10)
    assert refusal(world, "a", Appeal(approved.sequence)) == "NOT_APPEALABLE not_appealable"
    assert refusal(world, "c", Appeal(refused.sequence)) == "NOT_A_PARTY stranger_to_trade"
    case = world.do("b", Appeal(refused.sequence)).detail.case
    world.rule(case, Decision.AWARD, award=10, clear_flag=True)
    assert claimed(world, "a", refused.subject) == 10
    assert [flag.cleared_by for flag in flags_of(world.state, agent("b"), limit=9)] == [case]
    # The award added no edge from b to a.
    assert world.edge("a", "b", 1).verdict == "REFUND_APPROVED"
    assert refusal(world, "b", Appeal(refused.sequence)) == "DUPLICATE_CASE already_appealed"


def test_each_side_of_a_swap_can_dispute_and_value_still_runs_one_way():
    world = funded()
    trade = world.trade("a", "b", 100, kind="swap")
    by_a, by_b = dispute(world, "a", trade), dispute(world, "b", trade)
    world.rule(by_b, Decision.AWARD, award=30)
    world.rule(by_a, Decision.AWARD, award=30)
    assert (claimed(world, "b", trade), ending(world, by_a).awarded) == (30, 0)


def test_version_1_refuses_a_case_past_the_quota():
    world = funded(protocol_version=1)
    trades = [world.trade("a", "b", 1) for _ in range(4)]
    cases = [dispute(world, "a", trade) for trade in trades[:3]]
    assert refusal(world, "a", Dispute(trades[3])) == "LIMIT_REACHED open_cases"
    assert refusal(world, "b", Dispute(trades[0])) == "DUPLICATE_CASE already_open"
    assert refusal(world, "c", Dispute(trades[3])) == "NOT_A_PARTY stranger_to_trade"
    world.rule(cases[0], Decision.REJECT)
    assert world.do("a", Dispute(trades[3])).verdict == "CASE_OPENED"


def test_version_1_counts_disputes_to_limit_the_pauses():
    world = funded(protocol_version=1)
    trade = open_escrow(world, mode="group", deposits=dict.fromkeys("abcd", 1))
    for name in ("seller", "seller", *"abcd"[:MAX_DISPUTES_BY_DEPOSITORS]):
        dispute(world, name, trade)
        world.wait("6d")
    assert refusal(world, "seller", Dispute(trade)) == "LIMIT_REACHED disputes"
    assert refusal(world, "a", Dispute(trade)) == "LIMIT_REACHED depositors_disputes"
