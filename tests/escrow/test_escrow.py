from itertools import permutations

import pytest

from refundnet_protocol.amounts import MAX_UNITS
from refundnet_protocol.durations import DAY_MS
from refundnet_protocol.ledger import money
from refundnet_protocol.ledger.cases.records import Decision
from refundnet_protocol.ledger.claims import Claim, claimable
from refundnet_protocol.ledger.escrow.actions import Cancel, Confirm, Deposit, NameWinner
from refundnet_protocol.ledger.escrow.records import MAX_DEPOSITS_PER_AGENT
from refundnet_protocol.ledger.graph.edges import EDGES
from refundnet_protocol.ledger.money import Give, Issue
from refundnet_protocol.ledger.recording import RecordTrade
from refundnet_protocol.ledger.records import STAKES
from refundnet_protocol.ledger.refunds.gates import Refund
from refundnet_protocol.ledger.trades import EscrowTerms
from tests.escrow.stories import (
    claimed,
    dispute,
    funded,
    halt,
    halt_for_another,
    open_escrow,
    refusal,
    state_of,
)
from tests.ledger.world import agent

WHOLE = 1_000_000


def edges(world):
    return list(world.state.walk(EDGES))


def test_only_the_issuer_issues_and_a_gift_adds_no_edge():
    world = funded()
    assert world.do("issuer", Issue("credit", agent("new"), 50)).verdict == "ISSUED"
    assert world.do("new", Give("credit", agent("a"), 20)).verdict == "GIVEN"
    assert (world.balance("new"), world.balance("a"), edges(world)) == (30, 1020, [])
    assert money.supply(world.state, "credit") == 6050
    assert refusal(world, "a", Issue("credit", agent("a"), 1)) == "NOT_AUTHORIZED not_the_issuer"
    assert refusal(world, "issuer", Issue("credit", agent("a"), MAX_UNITS)) == "LIMIT_REACHED supply"
    assert refusal(world, "new", Give("credit", agent("a"), 31)) == "INSUFFICIENT_FUNDS balance_too_low"
    assert refusal(world, "new", Give("gold", agent("a"), 1)) == "UNKNOWN_ASSET unknown_asset"


def test_a_gift_to_oneself_makes_no_money():
    world = funded()
    world.do("a", Give("credit", agent("a"), 1000))
    assert world.balance("a") == 1000


def test_confirming_pushes_nothing_and_each_side_pulls_once():
    world = funded()
    trade = open_escrow(world, bond=30)
    world.refund("seller", trade, 25)
    assert world.do("buyer", Confirm(trade)).verdict == "ESCROW_FINALIZED"
    world.wait("3650d")
    assert (world.balance("buyer"), world.balance("seller")) == (900, 970)
    assert (claimed(world, "buyer", trade), claimed(world, "seller", trade)) == (25, 105)
    for name in ("buyer", "seller"):
        assert refusal(world, name, Claim(trade)) == "ALREADY_CLAIMED already_claimed"


def test_claim_in_the_wrong_state_or_by_a_stranger_moves_nothing():
    world = funded()
    trade = open_escrow(world)
    assert refusal(world, "seller", Claim(trade)) == "NOT_CLAIMABLE escrow_not_ended"
    case = dispute(world, "buyer", trade)
    assert refusal(world, "buyer", Claim(trade)) == "NOT_CLAIMABLE escrow_not_ended"
    world.rule(case, Decision.REJECT)
    world.do("buyer", Confirm(trade))
    assert refusal(world, "a", Claim(trade)) == "NOT_A_PARTY stranger_to_trade"
    assert refusal(world, "buyer", Claim(trade)) == "NOT_CLAIMABLE nothing_owed"
    assert refusal(world, "seller", Claim(bytes(32))) == "UNKNOWN_TRANSACTION trade_not_recorded"


def test_claimant_of_one_escrow_is_paid_by_a_second_too():
    world = funded()
    first, second = open_escrow(world, 100), open_escrow(world, 70)
    for trade in (first, second):
        world.do("buyer", Confirm(trade))
    assert (claimed(world, "seller", first), claimed(world, "seller", second)) == (100, 70)
    assert world.balance("seller") == 1170


def test_claim_on_an_external_refund_makes_it_payable_and_moves_no_ledger_money():
    world = funded()
    trade = world.trade("buyer", "seller", 100, max_refunds=2)
    assert refusal(world, "buyer", Claim(trade)) == "NOT_CLAIMABLE nothing_owed"
    world.refund("seller", trade, 60)
    assert refusal(world, "seller", Claim(trade)) == "NOT_CLAIMABLE nothing_owed"
    first = world.claim("buyer", trade).detail
    assert refusal(world, "buyer", Claim(trade)) == "ALREADY_CLAIMED already_claimed"
    world.refund("seller", trade, 10)
    second = world.claim("buyer", trade).detail
    assert (first.amount, second.amount, world.balance("buyer")) == (60, 10, 1000)
    assert len({first.payout, second.payout, None}) == 3


def test_refund_after_finalizing_comes_from_the_payees_balance():
    world = funded()
    trade = open_escrow(world)
    world.do("buyer", Confirm(trade))
    world.do("seller", Give("credit", agent("a"), 990))
    assert refusal(world, "seller", Refund(trade, 40)) == "INSUFFICIENT_FUNDS refund_not_covered"
    claimed(world, "seller", trade)
    assert world.refund("seller", trade, 40).verdict == "REFUND_APPROVED"
    assert (world.balance("seller"), claimed(world, "buyer", trade)) == (70, 40)


def test_withdrawing_from_a_single_escrow_passes_the_gates():
    world = funded()
    trade = open_escrow(world, bond=40, slash_on_cancel_ppm=WHOLE // 4)
    world.edge("buyer", "seller", 1)
    assert world.do("seller", Cancel(trade)).verdict == "CYCLE_DETECTED"
    world = funded()
    trade = open_escrow(world, bond=40, slash_on_cancel_ppm=WHOLE // 4)
    assert world.do("seller", Cancel(trade)).verdict == "REFUND_APPROVED"
    assert (state_of(world, trade), len(edges(world))) == ("CANCELLED", 1)
    assert (claimed(world, "buyer", trade), claimed(world, "seller", trade)) == (110, 30)


@pytest.mark.parametrize(
    ("terms", "buyer", "seller"),
    [
        ({}, 100, 20),
        ({"payee_share_on_timeout_ppm": WHOLE}, 10, 110),
        ({"payee_share_on_timeout_ppm": WHOLE // 2, "slash_on_timeout_ppm": WHOLE // 4}, 60, 60),
    ],
)
def test_dead_mans_switch_follows_the_terms_and_keeps_a_refund_set_aside(terms, buyer, seller):
    world = funded()
    trade = open_escrow(world, bond=20, **terms)
    world.refund("seller", trade, 10)
    world.wait(10 * DAY_MS - 1)
    assert state_of(world, trade) == "ACTIVE"
    world.restart()
    world.wait(1)
    assert (state_of(world, trade), len(edges(world))) == ("VOIDED", 1)
    assert (claimed(world, "buyer", trade), claimed(world, "seller", trade)) == (buyer, seller)


def test_deposit_taken_back_cannot_be_refunded_as_well():
    world = funded()
    trade = open_escrow(world)
    world.wait("10d")
    assert refusal(world, "seller", Refund(trade, 1)) == "AMOUNT_EXCEEDED above_remaining"


@pytest.mark.parametrize("days_left", [1, 9])
@pytest.mark.parametrize(("version", "halt"), [(1, halt), (1, halt_for_another), (2, halt_for_another)])
def test_time_lock_stands_still_while_the_payee_is_halted(days_left, version, halt):
    world = funded(bound=1000, protocol_version=version)
    trade = open_escrow(world)
    world.wait((10 - days_left) * DAY_MS)
    halt(world, "seller")
    for _ in range(6):
        world.wait("1d")
    assert world.halted(["seller"]) == []
    world.wait(days_left * DAY_MS - 1)
    assert state_of(world, trade) == "ACTIVE"
    world.wait(1)
    assert state_of(world, trade) == "VOIDED"


def test_halted_agent_cannot_give_claim_or_enter_an_escrow():
    world = funded(bound=1000)
    ended, group = open_escrow(world, days=1), open_escrow(world, mode="group")
    world.wait("1d")
    halt(world, "buyer")
    another = world.signed_trade("buyer", "seller", 5, escrow=EscrowTerms(DAY_MS))
    for action in (Give("credit", agent("a"), 1), Claim(ended), Deposit(group, 1), RecordTrade(another)):
        assert refusal(world, "buyer", action) == "SUBGRAPH_HALTED agent_halted"


def test_one_halted_depositor_of_many_blocks_nobody_else():
    world = funded(bound=1000)
    trade = open_escrow(world, mode="group", deposits={"buyer": 30, "a": 30, "b": 40})
    case = halt(world, "buyer")
    assert world.do("seller", Cancel(trade)).verdict == "ESCROW_CANCELLED"
    assert (claimed(world, "a", trade), claimed(world, "b", trade), edges(world)) == (30, 40, [])
    assert refusal(world, "buyer", Claim(trade)) == "SUBGRAPH_HALTED agent_halted"
    world.rule(case, Decision.REJECT)
    assert claimed(world, "buyer", trade) == 30


@pytest.mark.parametrize("order", list(permutations("abc")))
def test_pot_that_does_not_divide_loses_no_unit_in_any_order_of_claims(order):
    world = funded()
    deposits = dict.fromkeys("abc", 7)
    trade = open_escrow(world, mode="group", bond=10, slash_on_cancel_ppm=WHOLE, deposits=deposits)
    world.do("seller", Cancel(trade))
    assert {name: claimed(world, name, trade) - 7 for name in order} == {"a": 3, "b": 3, "c": 4}
    assert refusal(world, "seller", Claim(trade)) == "NOT_CLAIMABLE nothing_owed"


def test_group_gets_its_excess_and_a_later_refund_back_pro_rata():
    world = funded()
    trade = open_escrow(world, mode="group", deposits={"a": 50})
    assert refusal(world, "buyer", Confirm(trade)) == "INSUFFICIENT_FUNDS group_underfunded"
    world.do("b", Deposit(trade, 150))
    world.do("buyer", Confirm(trade))
    assert (claimed(world, "a", trade), claimed(world, "seller", trade)) == (25, 100)
    world.refund("seller", trade, 40)
    assert [each.amount for each in claimable(world.state, agent("a"), limit=10)[0]] == [10]
    assert (claimed(world, "a", trade), claimed(world, "b", trade)) == (10, 75 + 30)
    # It spoke for the group, and put nothing in.
    assert refusal(world, "buyer", Claim(trade)) == "NOT_CLAIMABLE nothing_owed"


def test_deposit_after_a_slash_has_no_part_in_the_pot():
    world = funded()
    trade = open_escrow(world, mode="group", bond=50, deposits={"a": 10})
    world.rule(dispute(world, "a", trade), Decision.REJECT, slash=50)
    world.do("b", Deposit(trade, 990))
    world.do("seller", Cancel(trade))
    assert (claimed(world, "a", trade), claimed(world, "b", trade)) == (60, 990)


def test_auction_takes_the_price_from_its_winner_alone():
    world = funded()
    trade = open_escrow(world, mode="auction", bond=5, deposits={"a": 80, "b": 60})
    above = NameWinner(trade, agent("b"), 61)
    assert refusal(world, "seller", above) == "AMOUNT_EXCEEDED above_winners_deposit"
    assert refusal(world, "a", Deposit(trade, 21)) == "AMOUNT_EXCEEDED above_auction_amount"
    assert refusal(world, "a", NameWinner(trade, agent("a"), 1)) == "NOT_AUTHORIZED not_the_payee"
    assert refusal(world, "seller", Refund(trade, 1)) == "INSUFFICIENT_FUNDS refund_not_covered"
    assert world.do("seller", NameWinner(trade, agent("a"), 61)).verdict == "ESCROW_FINALIZED"
    assert [claimed(world, name, trade) for name in ("a", "b", "seller")] == [19, 60, 66]
    assert refusal(world, "seller", Refund(trade, 62)) == "AMOUNT_EXCEEDED above_remaining"
    world.refund("seller", trade, 61)
    assert claimed(world, "a", trade) == 61


def test_payee_cannot_finalize_what_its_depositors_did_not_sign_as_an_auction():
    world = funded()
    trade = open_escrow(world, mode="group", deposits={"a": 100})
    assert refusal(world, "seller", NameWinner(trade, agent("a"), 100)) == "AGAINST_TERMS not_an_auction"
    assert refusal(world, "seller", Confirm(trade)) == "NOT_AUTHORIZED not_the_payer"
    assert refusal(world, "buyer", Cancel(trade)) == "NOT_AUTHORIZED not_the_payee"


def test_deposit_against_the_terms_names_its_cause():
    world = funded()
    single, group = open_escrow(world), open_escrow(world, mode="group")
    assert refusal(world, "a", Deposit(single, 1)) == "AGAINST_TERMS single_deposit"
    assert refusal(world, "a", Deposit(world.trade("a", "b", 1), 1)) == "AGAINST_TERMS not_an_escrow"
    assert refusal(world, "seller", Deposit(group, 1)) == "AGAINST_TERMS payee_deposit"
    assert refusal(world, "a", Deposit(group, 1001)) == "INSUFFICIENT_FUNDS balance_too_low"
    world.commit(world.sign("a", *[Deposit(group, 1)] * MAX_DEPOSITS_PER_AGENT))
    assert refusal(world, "a", Deposit(group, 1)) == "LIMIT_REACHED deposits"
    world.do("seller", Cancel(group))
    assert refusal(world, "b", Deposit(group, 1)) == "ESCROW_NOT_ACTIVE ended"


@pytest.mark.parametrize(("amount", "bond", "cause"), [(1001, 0, "deposit"), (1, 1001, "bond")])
def test_escrow_that_is_not_covered_is_not_recorded(amount, bond, cause):
    world = funded()
    signed = world.signed_trade("buyer", "seller", amount, escrow=EscrowTerms(DAY_MS, bond=bond))
    assert refusal(world, "buyer", RecordTrade(signed)) == f"INSUFFICIENT_FUNDS {cause}_not_covered"


def test_finished_trades_do_not_fill_the_pages_of_what_may_be_claimed():
    world = funded()
    bought, lapsed = open_escrow(world), open_escrow(world, days=1)
    world.do("buyer", Confirm(bought))
    world.wait("1d")
    claimed(world, "seller", bought)
    claimed(world, "buyer", lapsed)
    assert list(world.state.walk(STAKES)) == []
