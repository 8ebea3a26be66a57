"""A ruling closes a claim, silence closes nothing, and only the impartial judge."""

import pytest

from refundnet_protocol.ledger.agents import flags_of
from refundnet_protocol.ledger.cases.actions import Settle
from refundnet_protocol.ledger.cases.disputes import Appeal, Dispute
from refundnet_protocol.ledger.cases.records import Decision, EscrowEnd, list_cases
from refundnet_protocol.ledger.escrow.actions import Deposit, Vouch
from refundnet_protocol.ledger.log import history
from refundnet_protocol.ledger.membership.admission import Admit, Dismiss, Join
from refundnet_protocol.ledger.payments.creditor import Acknowledge, DisputePayout
from tests.escrow.stories import claimed, dispute, ending, funded, open_escrow, refusal, state_of, vote
from tests.ledger.world import ARBITERS, World, agent, key_of, names
from tests.payments.stories import payout

HALF = 500_000


def first_vote(world, case, decision, **fields):
    return refusal(world, names(world.case(case).panel)[0], vote(world, case, decision, **fields))


def test_loser_gets_no_second_panel_and_a_silent_panel_costs_no_claim():
    world = funded()
    trade = world.trade("buyer", "seller", 100)
    for _ in range(3):
        dispute(world, "buyer", trade)
        world.wait("6d")
    world.rule(dispute(world, "buyer", trade), Decision.REJECT)
    assert refusal(world, "buyer", Dispute(trade)) == "DUPLICATE_CASE already_decided"


def test_case_opened_under_version_1_closes_its_claim_when_decided():
    world = funded(protocol_version=1)
    trade = world.trade("buyer", "seller", 100)
    case = dispute(world, "buyer", trade)
    world.upgrade()
    assert refusal(world, "buyer", Dispute(trade)) == "DUPLICATE_CASE already_open"
    world.rule(case, Decision.REJECT)
    assert refusal(world, "buyer", Dispute(trade)) == "DUPLICATE_CASE already_decided"


@pytest.mark.parametrize(
    ("decision", "fields", "cause"),
    [
        (Decision.REJECT, {}, "opened"),
        (Decision.AWARD, {"award": 30}, "opened"),
        (Decision.AWARD, {"award": 30, "end_escrow": EscrowEnd.FINALIZE}, "already_decided"),
        (Decision.REJECT, {"end_escrow": EscrowEnd.FINALIZE}, "already_decided"),
    ],
)
def test_seller_cannot_close_the_buyers_claim_by_losing_an_early_dispute(decision, fields, cause):
    world = funded()
    trade = open_escrow(world)
    world.rule(dispute(world, "seller", trade), decision, **fields)
    assert world.do("buyer", Dispute(trade)).cause == cause


def test_appeal_against_a_flag_can_only_clear_it_and_pauses_nothing():
    world = funded()
    trade = open_escrow(world, bond=10)
    world.refund("seller", trade, 1)
    case = world.do("buyer", Appeal(world.refund("buyer", trade, 1).sequence)).detail.case
    assert state_of(world, trade) == "ACTIVE"
    assert first_vote(world, case, Decision.AWARD, award=99) == "INVALID_RULING wrong_decision"
    for extra in ({"slash": 1}, {"end_escrow": EscrowEnd.CANCEL}, {"excuse": world.record(trade).refunds}):
        assert first_vote(world, case, Decision.REJECT, **extra) == "INVALID_RULING beyond_the_appeal"
    world.rule(case, Decision.REJECT, clear_flag=True)
    assert [flag.cleared_by for flag in flags_of(world.state, agent("buyer"), limit=9)] == [case]


def test_appeal_against_a_loop_can_award_the_refused_refund_although_it_was_flagged():
    """An honest sender's first refusal is nearly always flagged, and release 1's programs appeal that one."""
    world = funded()
    world.edge("a", "b", 10)
    trade = world.trade("a", "b", 100, max_refunds=2)
    refused = world.refund("b", trade, 10)
    assert refused.detail.flagged
    case = world.do("b", Appeal(refused.sequence)).detail.case
    assert first_vote(world, case, Decision.AWARD, award=11) == "INVALID_RULING beyond_the_appeal"
    world.rule(case, Decision.AWARD, award=10)
    assert claimed(world, "a", trade) == 10
    world.rule(world.do("b", Appeal(world.refund("b", trade, 10).sequence)).detail.case, Decision.REJECT)
    again = world.do("b", Appeal(world.refund("b", trade, 10).sequence))
    assert again.cause == "already_decided"


@pytest.mark.parametrize("dodge", ["resends", "signs an old seen"])
def test_barring_the_award_by_the_flag_would_stop_no_cheat(dodge):
    world = funded()
    seen = world.ledger.height
    world.edge("a", "b", 10)
    trade = world.trade("a", "b", 100)
    if dodge == "resends":
        assert world.refund("b", trade, 10).detail.flagged
    refused = world.refund("b", trade, 10, seen=None if dodge == "resends" else seen)
    assert (refused.verdict, refused.detail.flagged) == ("CYCLE_DETECTED", False)
    assert world.case(world.do("b", Appeal(refused.sequence)).detail.case).max_award == 10


def test_award_on_a_trade_with_no_escrow_closes_both_claims():
    world = funded()
    trade = world.trade("buyer", "seller", 100)
    world.rule(dispute(world, "seller", trade), Decision.AWARD, award=30)
    assert refusal(world, "buyer", Dispute(trade)) == "DUPLICATE_CASE already_decided"


def test_full_refund_ends_the_dispute_and_frees_the_buyers_money():
    world = funded()
    trade = open_escrow(world)
    case = dispute(world, "buyer", trade)
    world.refund("seller", trade, 100)
    assert claimed(world, "buyer", trade) == 100
    assert (ending(world, case).state, ending(world, case).moot) == ("SETTLED", True)
    assert refusal(world, "buyer", Dispute(trade)) == "AMOUNT_EXCEEDED nothing_to_dispute"


def test_with_a_bond_at_stake_the_payer_alone_can_let_the_case_go():
    world = funded()
    trade = open_escrow(world, bond=20)
    case = dispute(world, "buyer", trade)
    world.refund("seller", trade, 100)
    assert world.do("seller", Settle(case, 0)).verdict == "SETTLEMENT_OFFERED"
    world.restart()
    other = open_escrow(world, bond=20)
    other_case = dispute(world, "buyer", other)
    assert world.do("buyer", Settle(other_case, 0)).verdict == "SETTLEMENT_OFFERED"
    world.refund("seller", other, 100)
    assert world.do("buyer", Settle(other_case, 0)).verdict == "CASE_SETTLED"
    assert (claimed(world, "buyer", other), state_of(world, trade)) == (100, "RESOLVING")


@pytest.mark.parametrize(("vouches", "left"), [(False, 10), (True, 8)])
def test_group_pays_a_share_on_timeout_only_if_its_payer_has_vouched(vouches, left):
    world = funded()
    trade = open_escrow(world, mode="group", payee_share_on_timeout_ppm=HALF, deposits={"a": 10})
    assert refusal(world, "buyer", Vouch(trade)) == "INSUFFICIENT_FUNDS group_underfunded"
    world.do("b", Deposit(trade, 90))
    assert refusal(world, "seller", Vouch(trade)) == "NOT_AUTHORIZED not_the_payer"
    assert refusal(world, "buyer", Vouch(open_escrow(world))) == "AGAINST_TERMS not_a_group"
    if vouches:
        assert world.do("buyer", Vouch(trade)).verdict == "FUNDING_VOUCHED"
    # A later deposit cannot undo the payer's word, and only lowers what each depositor pays.
    world.do("c", Deposit(trade, 150))
    world.wait("10d")
    assert claimed(world, "a", trade) == left


@pytest.mark.parametrize(("before", "left"), [(100, 50), (10, 10)])
def test_group_that_version_1_filled_keeps_its_terms(before, left):
    world = funded(protocol_version=1)
    trade = open_escrow(world, mode="group", payee_share_on_timeout_ppm=HALF, deposits={"a": before})
    world.upgrade()
    if before < 100:
        world.do("b", Deposit(trade, 90))
    world.wait("10d")
    assert claimed(world, "a", trade) == left


def contest(debt, name="buyer"):
    return debt.world.do(name, DisputePayout(debt.id))


@pytest.mark.parametrize("version", [1, 2])
def test_silent_panels_never_close_a_contested_payout(version):
    debt = payout(World(protocol_version=version))
    debt.pay()
    for _ in range(2):
        assert contest(debt).verdict == "CASE_OPENED"
        debt.world.wait("6d")
    if version == 1:
        debt.world.upgrade()
    debt.world.wait("365d")
    assert (debt.state, debt.record.closes_at_ms, debt.is_listed_as_debt_of("buyer")) == ("PAID", None, True)
    debt.world.rule(contest(debt).detail.case, Decision.UPHOLD)
    assert (debt.state, contest(debt).cause) == ("PAYABLE", "already_decided")


def test_debtor_cannot_restart_the_clock_by_reporting_again():
    debt = payout()
    debt.pay()
    contest(debt)
    debt.world.wait("6d")
    debt.observe("shop", "failed", correction=True)
    debt.observe("shop", "paid")
    debt.world.wait("30d")
    assert debt.state == "PAID"
    assert debt.world.do("buyer", Acknowledge(debt.id)).verdict == "PAYOUT_ACKNOWLEDGED"


def test_debtor_that_has_paid_can_have_a_contested_payout_closed_by_a_panel():
    debt = payout()
    debt.pay()
    assert contest(debt, "shop").cause == "not_the_creditor"
    contest(debt)
    debt.world.wait("6d")
    debt.world.rule(contest(debt, "shop").detail.case, Decision.REJECT)
    assert debt.state == "CLOSED"


def test_debtor_that_has_lost_gets_no_second_panel_on_the_same_report():
    debt = payout()
    debt.pay()
    debt.world.rule(contest(debt).detail.case, Decision.UPHOLD)
    debt.observe("shop", "failed", correction=True)
    debt.observe("shop", "paid")
    assert contest(debt, "shop").cause == "not_the_creditor"


def test_many_false_reports_are_all_contested_and_only_three_are_heard_at_once():
    world = World()
    lies = [payout(world) for _ in range(8)]
    for debt in lies:
        debt.pay()
    assert {contest(debt).verdict for debt in lies} == {"CASE_OPENED"}
    for _ in range(8):
        assert len(list_cases(world.state, only_open=True, limit=99)) <= 3
        world.wait("3d")
        world.commit()
    assert all(world.case(debt.record.case).panel and debt.state == "PAID" for debt in lies)


def company(*members):
    world = funded(named_subgraphs={"acme": {"sponsor": key_of("acme").id, "bounds": {"credit": "1000"}}})
    for name in members:
        enrol(world, name)
    return world


def enrol(world, name):
    world.do(name, Join(agent("acme")))
    assert world.do("acme", Admit(agent(name))).verdict == "ADMITTED"


@pytest.mark.parametrize("dismissed", [[], ["seller"], ARBITERS[:3]])
def test_nobody_judges_a_party_with_which_it_has_shared_a_sponsor_since_the_trade(dismissed):
    world = company("seller", *ARBITERS[:3])
    trade = world.trade("buyer", "seller", 100)
    for name in dismissed:
        world.do("acme", Dismiss(agent(name)))
    case = dispute(world, "buyer", trade)
    for _ in range(2):
        assert sorted(names(world.case(case).panel)) == ARBITERS[3:]
        world.wait("3d")


def test_case_says_when_shared_sponsors_leave_no_panel_and_older_ties_do_not_count():
    world = company("seller", *ARBITERS[:4])
    case = dispute(world, "buyer", world.trade("buyer", "seller", 100))
    assert (world.case(case).panel, world.case(case).no_panel) == ((), "shared_sponsors")
    assert history(world.state, case, limit=9)[-1].detail.no_panel == "shared_sponsors"
    world.do("acme", Dismiss(agent("seller")))
    assert world.case(dispute(world, "buyer", world.trade("buyer", "seller", 100))).no_panel is None
    bare = World(arbiters=[])
    assert bare.case(dispute(bare, "a", bare.trade("a", "b", 1))).no_panel == "too_few_arbiters"


def test_arbiter_that_joins_a_partys_sponsor_after_the_draw_loses_its_seat():
    world = company("seller")
    case = dispute(world, "buyer", world.trade("buyer", "seller", 100))
    enrol(world, names(world.case(case).panel)[0])
    assert first_vote(world, case, Decision.REJECT) == "NOT_ON_PANEL unseated"
