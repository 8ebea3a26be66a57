"""Each way to starve an agent of a remedy, under the default policy.

Every story runs under version 1, under version 2, and with the switch at its middle, where version 1 has
written the records that version 2 must then judge.
"""

import pytest

from refundnet_protocol.durations import DAY_MS
from refundnet_protocol.ledger.cases.actions import Settle, Vote
from refundnet_protocol.ledger.cases.disputes import Appeal, Dispute
from refundnet_protocol.ledger.cases.records import Decision, EscrowEnd, Ruling, list_cases
from refundnet_protocol.ledger.escrow.actions import Deposit
from refundnet_protocol.ledger.membership.admission import Admit, Dismiss, Join
from refundnet_protocol.ledger.payments.creditor import DisputePayout
from tests.escrow.stories import claimed, dispute, funded, halt, open_escrow, state_of
from tests.ledger.world import ARBITERS, World, agent, key_of, names
from tests.payments.stories import Story, payout
from tests.requests.talk import Talk

ONE, TWO, SWITCH = (1, 1), (2, 2), (1, 2)


def outcomes(under_1, under_2, across):
    values = [(*ONE, under_1), (*TWO, under_2), (*SWITCH, across)]
    return pytest.mark.parametrize(("first", "last", "expected"), values, ids=["1", "2", "switch"])


def move_to(world, version):
    if world.state.rules.version != version:
        world.upgrade(version)
        world.restart()


@outcomes(330, 1100, 1100)
def test_what_a_seller_gets_for_ten_escrows_to_a_silent_buyer(first, last, expected):
    world = World(balances={"buyer": 1000, "seller": 100}, protocol_version=first)
    trades = [open_escrow(world, days=1, bond=10, slash_on_timeout_ppm=1_000_000) for _ in range(10)]
    world.wait("12h")
    receipts = [world.do("seller", Dispute(trade)) for trade in trades[:3]]
    move_to(world, last)
    receipts += [world.do("seller", Dispute(trade)) for trade in trades[3:]]
    world.wait("1d")
    for receipt in receipts:
        if receipt.reason.accepted:
            world.commit()
            world.rule(receipt.subject, Decision.REJECT, end_escrow=EscrowEnd.FINALIZE)
    for trade in trades:
        world.claim("seller", trade)
    assert world.balance("seller") == expected


@outcomes("depositors_disputes", "opened", "opened")
def test_whether_a_bidder_is_heard_after_the_payees_puppets(first, last, expected):
    world = funded(protocol_version=first)
    lot = open_escrow(world, mode="auction", days=1, deposits=dict.fromkeys([*"abcd", "buyer"], 1))
    for puppet in "abcd":
        world.rule(dispute(world, puppet, lot), Decision.REJECT)
    move_to(world, last)
    assert world.do("buyer", Dispute(lot)).cause == expected


@outcomes("NOT_CLAIMABLE", "CLAIMED", "CLAIMED")
def test_whether_a_bid_comes_back_from_a_payee_that_keeps_halting_itself(first, last, expected):
    world = funded(bound=1000, protocol_version=first)
    lot = open_escrow(world, mode="auction", days=1, deposits={"buyer": 50})
    for _ in range(5):
        halt(world, "seller")
        move_to(world, last)
        world.wait("3d")
        world.wait("3d")
    assert world.claim("buyer", lot).verdict == expected


@outcomes(("CLOSED", False), ("PAID", True), ("PAID", True))
def test_what_becomes_of_a_false_report_of_payment_with_no_arbiters(first, last, expected):
    debt = payout(World(arbiters=[], protocol_version=first))
    debt.observe("shop", "paid")
    for _ in range(3):
        debt.world.do("buyer", DisputePayout(debt.id))
        debt.world.wait("6d")
        move_to(debt.world, last)
    debt.world.wait("7d")
    assert (debt.state, debt.is_listed_as_debt_of("buyer")) == expected


@outcomes(20, 3, 5)
def test_how_many_cases_one_trade_puts_before_arbiters(first, last, expected):
    """The five that version 1 has seated keep their panels."""
    world = World(protocol_version=first)
    trade = world.trade("a", "b", 20, max_refunds=20)
    for number in range(20):
        if number == 5:
            move_to(world, last)
        world.refund("b", trade, 1)
        debt = Story(world, world.claim("a", trade).detail.payout, "b", "b")
        debt.observe("b", "paid")
        assert world.do("a", DisputePayout(debt.id)).verdict == "CASE_OPENED"
    assert len([case for case in list_cases(world.state, limit=99) if case.panel]) == expected


@outcomes("opened", "already_decided", "already_decided")
def test_whether_a_loser_gets_a_second_panel(first, last, expected):
    world = World(protocol_version=first)
    other, trade = (world.trade("buyer", "shop", 100) for _ in range(2))
    dispute(world, "buyer", other)
    world.wait("6d")
    world.rule(dispute(world, "buyer", trade), Decision.REJECT)
    move_to(world, last)
    assert world.do("buyer", Dispute(trade)).cause == expected
    assert world.do("buyer", Dispute(other)).cause == "opened"


@pytest.mark.parametrize(("cases_before", "cause"), [(31, "already_decided"), (32, "opened")])
def test_ruling_of_version_1_is_looked_for_among_32_cases(cases_before, cause):
    world = World(protocol_version=1)
    trade = world.trade("buyer", "shop", 100)
    for number in range(cases_before):
        dispute(world, f"customer {number}", world.trade(f"customer {number}", "buyer", 1))
    world.rule(dispute(world, "buyer", trade), Decision.REJECT)
    world.upgrade()
    assert world.do("buyer", Dispute(trade)).cause == cause


@outcomes(100, 1, 1)
def test_what_goes_back_when_a_buyer_earns_a_flag_in_order_to_appeal_it(first, last, expected):
    world = World(protocol_version=first)
    trade = world.trade("buyer", "shop", 100)
    world.refund("shop", trade, 1)
    world.rule(dispute(world, "buyer", trade), Decision.REJECT)
    flagged = world.refund("buyer", trade, 1)
    move_to(world, last)
    world.rule(world.do("buyer", Appeal(flagged.sequence)).detail.case, Decision.AWARD, award=99)
    assert world.record(trade).returned == expected


@outcomes(50, 100, 100)
def test_what_a_depositor_keeps_when_a_puppet_fills_its_group_at_the_last_second(first, last, expected):
    world = funded(protocol_version=first)
    trade = open_escrow(
        world, 1000, mode="group", days=1, payee_share_on_timeout_ppm=500_000, deposits={"a": 100}
    )
    move_to(world, last)
    world.wait(DAY_MS - 1000)
    assert world.do("b", Deposit(trade, 900)).verdict == "DEPOSITED"
    world.wait("1s")
    assert claimed(world, "a", trade) == expected


@outcomes("NOT_CLAIMABLE", "CLAIMED", "CLAIMED")
def test_whether_a_buyer_can_claim_a_disputed_escrow_that_has_all_been_refunded(first, last, expected):
    world = funded(protocol_version=first)
    trade = open_escrow(world)
    dispute(world, "buyer", trade)
    move_to(world, last)
    world.refund("seller", trade, 100)
    assert world.claim("buyer", trade).verdict == expected


def test_buyer_alone_can_end_a_case_that_version_1_left_with_nothing_to_decide():
    world = funded(protocol_version=1)
    trade = open_escrow(world)
    case = dispute(world, "buyer", trade)
    world.refund("seller", trade, 100)
    world.upgrade()
    assert state_of(world, trade) == "RESOLVING"
    assert world.do("buyer", Settle(case, 0)).verdict == "CASE_SETTLED"
    assert claimed(world, "buyer", trade) == 100


@outcomes((20, 0), (4, 1), (9, 1))
def test_how_many_of_twenty_failing_requests_are_accepted_and_escalated(first, last, expected):
    world = Talk(world={"protocol_version": first})
    trade, accepted = world.trade("a", "b", 100), 0
    for number in range(20):
        if number == 5:
            move_to(world, last)
        receipt = world.request("a", trade, 50, f"please ({number})")
        if receipt.reason.accepted:
            accepted += 1
            world.say("b", receipt.subject, "decline")
            world.say("a", receipt.subject, "withdraw")
        world.wait("7s")
    assert (accepted, len(list_cases(world.state, limit=9))) == expected


def company_with_three_arbiters(version):
    """The seller's sponsor has every arbiter that the policy names."""
    world = World(
        protocol_version=version,
        arbiters=[key_of(name).id for name in ARBITERS[:3]],
        named_subgraphs={"acme": {"sponsor": key_of("acme").id, "bounds": {"credit": "1000"}}},
    )
    for name in ("seller", *ARBITERS[:3]):
        if version > 1:
            world.do(name, Join(agent("acme")))
        assert world.do("acme", Admit(agent(name))).verdict == "ADMITTED"
    return world


@pytest.mark.parametrize("dismisses", [False, True])
@outcomes((ARBITERS[:3], None), ([], "shared_sponsors"), ([], "shared_sponsors"))
def test_who_judges_a_seller_whose_sponsor_has_the_arbiters(first, last, expected, dismisses):
    world = company_with_three_arbiters(first)
    trade = world.trade("buyer", "seller", 100)
    for name in ARBITERS[:3] if dismisses else ():
        assert world.do("acme", Dismiss(agent(name))).reason.accepted
    move_to(world, last)
    case = world.case(dispute(world, "buyer", trade))
    assert (sorted(names(case.panel)), case.no_panel) == expected


def test_panel_that_version_1_drew_from_the_sellers_company_cannot_rule_after_the_switch():
    world = company_with_three_arbiters(1)
    case = dispute(world, "buyer", world.trade("buyer", "seller", 100))
    vote = Vote(case, 1, Ruling(Decision.REJECT))
    assert world.do(ARBITERS[0], vote).verdict == "VOTE_RECORDED"
    world.upgrade()
    assert world.do(ARBITERS[1], vote).cause == "unseated"
    world.wait("3d")
    assert world.case(case).no_panel == "shared_sponsors"
