"""The one appeal against a ruling, and the promises that it must keep."""

import pytest

from refundnet_protocol.durations import DAY_MS
from refundnet_protocol.ledger.cases.actions import Settle, Vote
from refundnet_protocol.ledger.cases.appeals import AppealRuling, WaiveAppeal
from refundnet_protocol.ledger.cases.arbiters import record_of
from refundnet_protocol.ledger.cases.disputes import Dispute
from refundnet_protocol.ledger.cases.records import Decision, EscrowEnd, Ruling
from refundnet_protocol.ledger.cases.sealed import PublishEncryptionKey
from refundnet_protocol.ledger.escrow.actions import Deposit
from refundnet_protocol.ledger.escrow.records import ESCROWS
from refundnet_protocol.ledger.money import Give
from tests.accounts.keys import hire
from tests.escrow.stories import claimed, dispute, ending, funded, halt, open_escrow, refusal, state_of, vote
from tests.ledger.world import agent, key_of, names

BENCH = [key_of(f"arbiter{number}").id for number in range(11)]


def disputed(by="buyer", bond=0, **policy):
    world = funded(**{"arbiters": BENCH, "appeal_window": "2d", **policy})
    trade = open_escrow(world, bond=bond)
    return world, trade, dispute(world, by, trade)


def test_with_no_window_a_ruling_is_final_at_once():
    world, _, case = disputed(appeal_window="0s")
    assert refusal(world, "seller", AppealRuling(case)) == "NOT_APPEALABLE no_ruling"
    assert world.rule(case, Decision.AWARD, award=60).verdict == "CASE_DECIDED"
    assert refusal(world, "seller", AppealRuling(case)) == "CASE_CLOSED closed"


def test_ruling_waits_for_the_whole_window_and_then_takes_effect():
    world, trade, case = disputed()
    assert world.rule(case, Decision.AWARD, award=100).cause == "open_to_appeal"
    third = names(world.case(case).panel)[2]
    assert refusal(world, third, vote(world, case, Decision.REJECT)) == "CASE_CLOSED ruled"
    world.wait(2 * DAY_MS - 1)
    assert (world.record(trade).returned, state_of(world, trade)) == (0, "RESOLVING")
    world.restart()
    world.wait(1)
    assert claimed(world, "buyer", trade) == 100
    assert refusal(world, "seller", AppealRuling(case)) == "CASE_CLOSED closed"
    assert record_of(world.state, agent(third)).silences == 0


@pytest.mark.parametrize(
    ("by", "bond", "ruling", "losers"),
    [
        ("buyer", 0, Ruling(Decision.AWARD, 100), {"seller"}),
        ("buyer", 0, Ruling(Decision.AWARD, 60), {"buyer", "seller"}),
        ("buyer", 0, Ruling(Decision.REJECT), {"buyer"}),
        ("buyer", 0, Ruling(Decision.REJECT, end_escrow=EscrowEnd.CANCEL), {"seller"}),
        ("buyer", 20, Ruling(Decision.AWARD, 100), {"buyer", "seller"}),
        ("buyer", 20, Ruling(Decision.AWARD, 100, slash=20), {"seller"}),
        ("seller", 0, Ruling(Decision.REJECT, end_escrow=EscrowEnd.FINALIZE), {"buyer"}),
        ("seller", 0, Ruling(Decision.REJECT), {"buyer", "seller"}),
    ],
)
def test_only_losers_appeal_and_the_last_waiver_gives_the_ruling_effect(by, bond, ruling, losers):
    world, _, case = disputed(by, bond)
    world.rule(case, **ruling._asdict())
    for other in sorted({"buyer", "seller", "a"} - losers):
        for action in (AppealRuling(case), WaiveAppeal(case)):
            assert refusal(world, other, action) == "NOT_AUTHORIZED not_a_loser"
    for loser in sorted(losers):
        assert world.case(case).is_open
        assert world.do(loser, WaiveAppeal(case)).verdict == "APPEAL_WAIVED"
        assert not world.do(loser, AppealRuling(case)).reason.accepted
    assert ending(world, case).ruling == ruling


def test_larger_panel_of_those_who_have_not_sat_overturns_once_and_closes_the_claim():
    world, trade, case = disputed()
    silent = world.case(case).panel
    world.wait("3d")
    second = world.case(case).panel
    world.rule(case, Decision.AWARD, award=60)
    assert world.do("seller", AppealRuling(case, "Delivered")).verdict == "RULING_APPEALED"
    larger = world.case(case).panel
    assert (len(larger), set(larger) & {*silent, *second}) == (5, set())
    assert refusal(world, "buyer", AppealRuling(case)) == "NOT_APPEALABLE ruling_appealed"
    assert refusal(world, names(second)[2], Vote(case, 2, Ruling(Decision.REJECT))).endswith("old_panel")
    assert world.rule(case, Decision.REJECT).verdict == "CASE_DECIDED"
    assert world.record(trade).returned == 0
    assert refusal(world, "buyer", AppealRuling(case)) == "CASE_CLOSED closed"
    assert refusal(world, "buyer", Dispute(trade)) == "DUPLICATE_CASE already_decided"
    assert [record_of(world.state, each).overturned for each in second] == [1, 1, 0]


def test_ruling_that_is_upheld_counts_against_nobody():
    world, _, case = disputed()
    first = world.case(case).panel
    world.rule(case, Decision.AWARD, award=60)
    world.do("seller", AppealRuling(case))
    world.rule(case, Decision.AWARD, award=60)
    assert ending(world, case).awarded == 60
    assert [record_of(world.state, each).overturned for each in first] == [0, 0, 0]


def test_first_ruling_stands_if_the_appeal_has_no_majority():
    world, _, case = disputed()
    world.rule(case, Decision.AWARD, award=60)
    world.do("seller", AppealRuling(case))
    larger = world.case(case).panel
    for arbiter in names(larger)[:2]:
        world.do(arbiter, vote(world, case, Decision.REJECT))
    world.wait(3 * DAY_MS - 1)
    assert world.case(case).is_open
    world.wait(1)
    assert (ending(world, case).state, ending(world, case).awarded) == ("DECIDED", 60)
    assert [record_of(world.state, each).silences for each in larger] == [0, 0, 1, 1, 1]


def test_appeal_with_too_few_fresh_arbiters_is_refused_and_not_used_up():
    world, _, case = disputed(arbiters=BENCH[:7])
    world.rule(case, Decision.REJECT)
    assert refusal(world, "buyer", AppealRuling(case)) == "NOT_APPEALABLE no_fresh_panel"
    world.change(arbiters=BENCH[:8])
    assert world.do("buyer", AppealRuling(case)).verdict == "RULING_APPEALED"


def test_halt_lasts_no_longer():
    world = funded(bound=1000, arbiters=BENCH, appeal_window="2d")
    case = halt(world, "a")
    assert world.rule(case, Decision.REJECT).verdict == "CASE_DECIDED"
    assert world.halted(["a"]) == []


def test_loser_cannot_accept_an_offer_from_before_the_ruling():
    world, _, case = disputed()
    world.do("buyer", Settle(case, 30))
    world.rule(case, Decision.AWARD, award=100)
    assert world.do("seller", Settle(case, 30)).verdict == "SETTLEMENT_OFFERED"
    world.wait("2d")
    assert ending(world, case).awarded == 100


def test_settling_in_the_window_gives_neither_side_a_new_trial():
    world = funded(arbiters=BENCH, appeal_window="2d")
    trade = world.trade("buyer", "seller", 100)
    case = dispute(world, "buyer", trade)
    world.rule(case, Decision.REJECT)
    for party in ("buyer", "seller"):
        world.do(party, Settle(case, 10))
    assert ending(world, case).settled == 10
    for party in ("buyer", "seller"):
        assert refusal(world, party, Dispute(trade)) == "DUPLICATE_CASE already_decided"


def slowest_appeal(world, case):
    """Each step comes in its last millisecond. Returns the time that the appeal's panel gets."""

    def nearly_out_of_time():
        world.wait(world.case(case).deadline_ms - world.state.clock_ms - 1)

    nearly_out_of_time()
    world.wait(1)
    nearly_out_of_time()
    world.rule(case, Decision.AWARD, award=60)
    nearly_out_of_time()
    assert world.do("seller", AppealRuling(case)).verdict == "RULING_APPEALED"
    return world.case(case).deadline_ms - world.state.clock_ms


def test_dispute_that_is_seated_at_the_last_call_has_room_for_a_whole_appeal():
    world = funded(arbiters=BENCH, appeal_window="2d", open_cases_per_agent=1)
    trade = open_escrow(world, days=1)
    escrow = world.state.need(ESCROWS, trade)
    for _ in range(8):
        dispute(world, "buyer", world.trade("buyer", "a", 1))
    case = dispute(world, "buyer", trade)
    world.wait(escrow.last_call_ms - world.state.clock_ms)
    assert slowest_appeal(world, case) == 3 * DAY_MS
    world.wait(escrow.latest_end_ms - world.state.clock_ms)
    assert claimed(world, "buyer", trade) == 100


def test_window_that_was_lengthened_later_does_not_move_an_escrows_latest_end():
    world, trade, case = disputed()
    latest_end_ms = world.state.need(ESCROWS, trade).latest_end_ms
    world.change(appeal_window="365d")
    assert slowest_appeal(world, case) == 1
    world.wait(1)
    assert (world.state.clock_ms, ending(world, case).awarded) == (latest_end_ms, 60)
    assert world.state.need(ESCROWS, trade).has_ended


def test_puppets_that_fill_the_list_of_parties_cannot_waive_anothers_appeal():
    world = funded(arbiters=BENCH, appeal_window="2d")
    trade = open_escrow(world, mode="group", deposits={"a": 10, "b": 1})
    puppets = [f"puppet {number}" for number in range(62)]
    for puppet in puppets:
        world.do("c", Give(receiver=agent(puppet), asset="credit", amount=1))
        world.do(puppet, Deposit(trade, 1))
    ahead = dispute(world, "b", trade)
    for puppet in puppets:
        dispute(world, puppet, trade)
    case = dispute(world, "a", trade)
    world.rule(ahead, Decision.REJECT)
    world.wait("2d")
    world.commit()
    world.rule(case, Decision.REJECT)
    for loser in names(world.case(case).first_ruling.may_appeal):
        assert (loser != "a", world.do(loser, WaiveAppeal(case)).verdict) == (True, "APPEAL_WAIVED")
    assert refusal(world, "b", AppealRuling(case)) == "NOT_AUTHORIZED not_a_loser"
    assert world.do("a", AppealRuling(case)).verdict == "RULING_APPEALED"


def test_panel_that_version_1_replaced_does_not_hear_the_appeal():
    world = funded(arbiters=BENCH, protocol_version=1)
    case = dispute(world, "buyer", open_escrow(world))
    sat = set(world.case(case).panel)
    world.wait("3d")
    sat.update(world.case(case).panel)
    world.upgrade()
    world.change(appeal_window="2d")
    world.rule(case, Decision.REJECT)
    world.do("buyer", AppealRuling(case))
    assert (len(world.case(case).panel), sat & set(world.case(case).panel)) == (5, set())


def test_worker_waives_only_within_its_limit_and_publishes_no_encryption_key():
    world, _, case = disputed()
    world.rule(case, Decision.REJECT)
    for worker, limit in (("small", 99), ("large", 100)):
        hire(world, "buyer", worker, limit)
    assert not world.do("large", PublishEncryptionKey(bytes(32)), account="buyer").reason.accepted
    assert world.do("small", WaiveAppeal(case), account="buyer").cause == "above_key_limit"
    assert world.do("large", WaiveAppeal(case), account="buyer").verdict == "APPEAL_WAIVED"
