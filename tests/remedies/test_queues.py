"""No quota refuses a remedy, and every escrow still ends by the time that it states."""

import pytest

from refundnet_protocol.durations import DAY_MS, HOUR_MS
from refundnet_protocol.ledger.agents import agent_record
from refundnet_protocol.ledger.cases.actions import AddEvidence, Settle, Vote
from refundnet_protocol.ledger.cases.disputes import Dispute
from refundnet_protocol.ledger.cases.records import Decision, EscrowEnd, Ruling, list_cases, queued_cases
from refundnet_protocol.ledger.escrow.actions import Deposit
from refundnet_protocol.ledger.escrow.records import ESCROWS
from refundnet_protocol.ledger.money import Give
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


def escrow_of(world, trade):
    return world.state.need(ESCROWS, trade)


def heard(world):
    return list_cases(world.state, only_open=True, limit=999)


def wait_until(world, at_ms):
    """In steps, as a running network's clock moves."""
    while world.ledger.clock_ms < at_ms:
        world.wait(min(DAY_MS // 2, at_ms - world.ledger.clock_ms))
        world.commit()


def test_seller_of_ten_escrows_to_a_silent_buyer_is_paid_for_all_ten():
    world = funded()
    trades = [open_escrow(world, days=1, bond=10, slash_on_timeout_ppm=1_000_000) for _ in range(10)]
    receipts = [world.do("seller", Dispute(trade)) for trade in trades]
    assert [each.cause for each in receipts] == ["opened"] * 3 + ["queued"] * 7
    world.wait("2d")
    for receipt in receipts:
        world.restart()
        world.commit()
        assert len(heard(world)) <= 3
        world.rule(receipt.subject, Decision.REJECT, end_escrow=EscrowEnd.FINALIZE)
    assert sum(claimed(world, "seller", trade) for trade in trades) == 1100
    assert (queued_cases(world.state, limit=9), heard(world)) == ([], [])
    assert agent_record(world.state, agent("seller")).open_cases_started == 0


def test_waiting_in_turn_cannot_meet_a_latest_end_so_the_rest_share_one_panel_at_the_last_call():
    """Silent panels take 6 days for every 3 cases, so 30 cases in turn would take 60 days."""
    world = funded()
    trades = [open_escrow(world, 10, days=1) for _ in range(30)]
    cases = [dispute(world, "seller", trade) for trade in trades]
    escrow = escrow_of(world, trades[-1])
    assert escrow.latest_end_ms - world.ledger.clock_ms == 19 * DAY_MS
    wait_until(world, escrow.last_call_ms - 1)
    assert len(heard(world)) == 3 and world.case(cases[-1]).queued
    wait_until(world, escrow.last_call_ms)
    shared = [case for case in heard(world) if case.shares_panel]
    assert len(shared) == 21 and len({case.panel for case in shared}) == 1
    world.rule(cases[-1], Decision.REJECT, end_escrow=EscrowEnd.FINALIZE)
    assert claimed(world, "seller", trades[-1]) == 10
    wait_until(world, escrow.last_call_ms + 3 * DAY_MS)
    second = {case.panel for case in heard(world) if case.shares_panel}
    assert len(second) == 1 and second != {shared[0].panel}
    wait_until(world, escrow.latest_end_ms)
    assert {state_of(world, trade) for trade in trades[:-1]} == {"VOIDED"}
    assert all(world.case(case).panel for case in cases)


def test_queued_case_takes_evidence_and_a_settlement_but_no_vote():
    world = funded(open_cases_per_agent=1)
    first, second, third = (dispute(world, "buyer", open_escrow(world)) for _ in range(3))
    assert world.do("buyer", AddEvidence(second, bytes(32))).verdict == "EVIDENCE_ADDED"
    assert refusal(world, "arbiter0", Vote(second, 0, Ruling(Decision.REJECT))) == "NOT_ON_PANEL not_on_panel"
    world.do("seller", Settle(second, 40))
    assert world.do("buyer", Settle(second, 40)).verdict == "REFUND_APPROVED"
    assert [case.id for case in queued_cases(world.state, limit=9)] == [third]
    world.rule(first, Decision.REJECT)
    world.commit()
    assert [case.id for case in heard(world)] == [third]


def test_a_long_run_of_settled_cases_does_not_block_the_queue():
    world = funded(open_cases_per_agent=1)
    first, *settled, last = (dispute(world, "a", world.trade("a", "b", 1)) for _ in range(40))
    for case in settled:
        world.commit(*(world.sign(name, Settle(case, 0)) for name in "ab"))
    world.rule(first, Decision.REJECT)
    for _ in range(3):
        world.commit()
    assert world.case(last).panel


@pytest.mark.parametrize("has_room", [True, False])
def test_nobody_can_park_anothers_dispute_behind_its_own_queue(has_room):
    world = funded(open_cases_per_agent=1)
    for _ in range(3):
        dispute(world, "seller", world.trade("a", "seller", 1))
    own = None if has_room else dispute(world, "buyer", world.trade("buyer", "b", 1))
    trade = world.trade("buyer", "seller", 100)
    parked = dispute(world, "seller", trade)
    assert (world.do("buyer", Dispute(trade)).cause, world.case(parked).queued) == ("joined", not has_room)
    assert refusal(world, "buyer", Dispute(trade)) == "DUPLICATE_CASE already_open"
    if own:
        world.rule(own, Decision.REJECT)
        world.commit()
    assert world.rule(parked, Decision.AWARD, award=100).verdict == "CASE_DECIDED"
    assert agent_record(world.state, agent("buyer")).open_cases_started == 0


def test_puppets_cannot_use_up_a_bidders_right_to_be_heard():
    world = funded()
    lot = open_escrow(world, mode="auction", days=1, deposits=dict.fromkeys("abcd", 1))
    for puppet in "abc":
        world.rule(dispute(world, puppet, lot), Decision.REJECT)
    world.do("buyer", Deposit(lot, 50))
    puppets = dispute(world, "d", lot)
    own = dispute(world, "buyer", lot)
    world.rule(puppets, Decision.REJECT)
    assert state_of(world, lot) == "RESOLVING"
    world.commit()
    world.rule(own, Decision.REJECT, end_escrow=EscrowEnd.CANCEL)
    assert claimed(world, "buyer", lot) == 50


def test_any_number_of_depositors_make_two_cases_and_the_second_can_still_cancel():
    world = funded()
    crowd = [f"depositor {number}" for number in range(70)]
    for name in crowd:
        world.do("a", Give("credit", agent(name), 2))
    trade = open_escrow(world, mode="group", deposits=dict.fromkeys(crowd, 2))
    first = dispute(world, "seller", trade)
    (second,) = {dispute(world, name, trade) for name in crowd}
    assert len(world.case(second).parties) == 64
    world.rule(first, Decision.REJECT, end_escrow=EscrowEnd.FINALIZE)
    world.commit()
    world.rule(second, Decision.REJECT, end_escrow=EscrowEnd.CANCEL)
    assert claimed(world, crowd[-1], trade) == 2


def test_payer_and_payee_cannot_settle_away_a_depositor_who_joined():
    world = funded(open_cases_per_agent=1)
    dispute(world, "seller", world.trade("b", "seller", 1))
    trade = open_escrow(world, mode="group", deposits={"a": 100})
    case = dispute(world, "seller", trade)
    assert dispute(world, "a", trade) == case
    assert refusal(world, "buyer", Settle(case, 0)) == "NOT_AUTHORIZED panel_only"


def test_dispute_in_the_locks_last_moment_leaves_the_other_side_time_to_answer():
    world = funded()
    trade = open_escrow(world)
    world.wait(10 * DAY_MS - 1)
    world.rule(dispute(world, "buyer", trade), Decision.REJECT)
    world.wait(DAY_MS - 1)
    world.rule(dispute(world, "seller", trade), Decision.REJECT, end_escrow=EscrowEnd.FINALIZE)
    assert claimed(world, "seller", trade) == 100


def test_payee_that_halts_itself_pauses_nothing():
    world = funded(bound=1000)
    lot = open_escrow(world, mode="auction", days=1, deposits={"buyer": 50})
    halt(world, "seller")
    world.wait("1d")
    assert (world.halted(["seller"]), claimed(world, "buyer", lot)) == (["seller"], 50)


def test_refund_held_from_the_escrow_itself_pauses_it_although_it_is_the_payees_own():
    """Its money is in the deposits. If the escrow timed out, the payee's share would be paid out of it."""
    world = funded(bound=50)
    trade = open_escrow(world, days=1, payee_share_on_timeout_ppm=1_000_000)
    case = world.refund("seller", trade, 60).detail.case
    world.wait("2d")
    assert state_of(world, trade) == "RESOLVING"
    world.rule(case, Decision.RELEASE)
    world.wait("1d")
    assert (claimed(world, "buyer", trade), claimed(world, "seller", trade)) == (60, 40)


def test_halt_for_another_pauses_the_lock_only_until_the_last_call():
    world = funded(bound=1000)
    trade = open_escrow(world, days=1)
    world.change(panel_timeout="100d")
    halt_for_another(world, "seller")
    wait_until(world, escrow_of(world, trade).last_call_ms - 1)
    assert state_of(world, trade) == "ACTIVE"
    world.wait(1)
    assert (world.halted(["seller"]), state_of(world, trade)) == (["seller"], "VOIDED")
    world.wait("200d")
    assert world.halted(["seller"]) == [] and not world.store.tables["ledger_parked_escrows"]


@pytest.mark.parametrize("panel_timeout", ["3d", "100d"])
def test_disputes_before_silent_panels_end_by_the_latest_end_even_if_the_policy_grows(panel_timeout):
    world = funded()
    lot = open_escrow(world, mode="auction", days=1, deposits={"a": 1, "b": 1, "buyer": 50})
    escrow = escrow_of(world, lot)
    world.change(panel_timeout=panel_timeout, evidence_per_party=2)
    while world.ledger.clock_ms < escrow.last_call_ms - HOUR_MS:
        world.do("a", Dispute(lot))
        world.wait(min(DAY_MS // 2, escrow.last_call_ms - HOUR_MS - world.ledger.clock_ms))
    case = dispute(world, "b", lot)
    wait_until(world, escrow.last_call_ms)
    assert world.case(case).panel
    assert refusal(world, "buyer", Dispute(lot)) == "ESCROW_NOT_ACTIVE escrow_ending"
    wait_until(world, escrow.latest_end_ms - 1)
    assert state_of(world, lot) == "RESOLVING"
    world.wait(1)
    assert claimed(world, "buyer", lot) == 50


@pytest.mark.parametrize("trouble", ["halted", "parked", "disputed", "none"])
def test_escrow_of_version_1_gets_a_latest_end_and_keeps_it(trouble):
    world = funded(bound=1000, protocol_version=1)
    lot = open_escrow(world, mode="auction", days=1, deposits={"a": 1, "buyer": 50})
    if trouble == "disputed":
        dispute(world, "a", lot)
    elif trouble != "none":
        halt(world, "seller")
        world.wait("2d" if trouble == "parked" else "1h")
    world.upgrade()
    world.restart()
    stated = set()
    for _ in range(60):
        world.do("a", Dispute(lot))
        world.wait("12h")
        stated.add(escrow_of(world, lot).latest_end_ms)
        assert escrow_of(world, lot).has_ended or world.ledger.clock_ms < max(stated - {None}, default=10**12)
    assert len(stated - {None}) == 1 and claimed(world, "buyer", lot) == 50


def test_disputes_that_version_1_used_up_do_not_count_under_version_2():
    world = funded(protocol_version=1)
    trade = open_escrow(world)
    for _ in range(2):
        dispute(world, "buyer", trade)
        world.wait("6d")
    world.upgrade()
    assert world.do("buyer", Dispute(trade)).cause == "opened"
