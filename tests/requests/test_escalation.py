"""A thread's one case: what it holds, what its panel can decide, and the report."""

import pytest

from refundnet_protocol.ledger.cases.records import Decision, EscrowEnd, list_cases
from refundnet_protocol.ledger.escrow.records import ESCROWS
from refundnet_protocol.ledger.requests import report
from refundnet_protocol.ledger.trades import EscrowTerms
from tests.ledger.world import agent, names
from tests.requests.talk import RAMBLE, Talk, accepted


@pytest.fixture
def world():
    return Talk()


@pytest.fixture
def thread(world):
    return world.open("a", "b")


@pytest.fixture
def case(world, thread):
    return world.loop(thread).detail.case


def test_case_holds_every_turn_and_the_fingerprint(world, thread, case):
    entries = world.history(case)
    kinds = ["request_refund", *["take_turn"] * 6, "case_opened", "thread_escalated"]
    assert [entry.kind for entry in entries] == kinds
    assert entries[-1].detail == entries[6].detail == world.thread(thread).escalation.block
    assert entries[-1].detail.fingerprint is not None
    assert set(world.case(case).panel) <= set(entries[-2].audience)
    assert (world.case(case).kind, world.case(case).subject) == ("loop", thread)


def test_case_of_a_circular_delegation_has_the_whole_chain(world):
    threads = world.chain("abc")
    first, again = world.pass_on("c", threads[-1], "a"), world.pass_on("c", threads[-1], "b")
    (case,) = list_cases(world.state, limit=10)
    assert first.detail.case == again.detail.case == case.id
    assert sorted(names(case.parties)) == list("abc")
    assert [entry.kind for entry in world.history(case.id)[:3]] == ["request_refund", "delegate", "delegate"]
    assert world.history(threads[0])[-1].kind == "thread_escalated"
    assert world.pass_on("c", threads[-1], "d").verdict == "THREAD_ESCALATED"


def test_escalated_thread_waits_and_others_go_on(world, thread, case):
    receipt = world.say("a", thread, "evidence", file="late")
    assert (receipt.verdict, receipt.retry_at_ms) == ("THREAD_ESCALATED", world.case(case).voided_at_ms)
    assert (world.inbox("a"), world.inbox("b"), world.halted("ab")) == ([], [], [])
    assert world.reply(world.open("a", "b"), "ask").verdict == "TURN_ACCEPTED"


def test_answer_stays_in_the_record_and_the_thread_goes_on(world, thread, case):
    world.rule(case, Decision.ANSWER, answer="It is order 7.")
    world.restart()
    assert world.history(thread)[-1].detail.ruling.answer == "It is order 7."
    assert world.inbox("a") == [thread]
    assert world.converse(thread, ["ask"] * 5) == ["TURN_ACCEPTED"] * 5
    world.refund("b", world.thread(thread).trade, 10)
    assert world.thread(thread).escalation.ruling.answer == "It is order 7."


@pytest.mark.parametrize(
    ("kinds", "verdict"), [(["ask"] * 6, "LOOP_DETECTED"), (RAMBLE[:13], "TURN_BUDGET_EXCEEDED")]
)
def test_second_loop_ends_the_thread_without_a_second_case(world, thread, case, kinds, verdict):
    world.rule(case, Decision.ANSWER, answer="It is order 7.")
    world.converse(thread, kinds[:-1])
    receipt = world.reply(thread, kinds[-1])
    assert (receipt.verdict, receipt.cause, receipt.retryable) == (verdict, "looped_again", False)
    assert (world.thread(thread).state, len(list_cases(world.state, limit=10))) == ("STOPPED", 1)


@pytest.mark.parametrize(("replaced", "stays"), ["ab", "ba"])
def test_reassigned_side_speaks_through_its_assignee(world, thread, case, replaced, stays):
    world.rule(case, Decision.REASSIGN, replaced=agent(replaced), assignee=agent("human"))
    assert world.inbox("human") == [thread]
    assert world.say(replaced, thread, "ask").verdict == "NOT_A_PARTY"
    assert sorted(names(world.say("human", thread, "offer", amount=5).audience)) == ["a", "b", "human"]
    assert world.inbox(stays) == [thread]
    world.refund("b", world.thread(thread).trade, 5)
    assert world.thread(thread).state == "REFUNDED"


def test_assignee_cannot_send_the_request_back_up_its_chain(world, thread, case):
    world.rule(case, Decision.REASSIGN, replaced=agent("b"), assignee=agent("human"))
    assert names(world.pass_on("human", thread, "b").detail.path) == ["a", "b", "human", "b"]
    onward = accepted(world.pass_on("human", thread, "c"))
    assert world.pass_on("c", onward, "human").verdict == "ANCESTOR_LOOP"


def test_panel_ends_the_thread_and_the_trade_can_still_be_refunded(world, thread, case):
    world.rule(case, Decision.END_THREAD)
    ended = world.thread(thread)
    assert (ended.state, ended.escalation.ruling.decision) == ("STOPPED", "end_thread")
    assert world.say("a", thread, "ask").verdict == "THREAD_ENDED"
    assert world.refund("b", ended.trade, 10).verdict == "REFUND_APPROVED"


def test_ruling_that_does_not_fit_a_thread_is_refused(world, case):
    def reassign(replaced, assignee):
        return world.rule(case, Decision.REASSIGN, replaced=agent(replaced), assignee=assignee).cause

    assert world.rule(case, Decision.AWARD, award=1).cause == "wrong_decision"
    assert reassign("x", agent("human")) == "replaced_not_in_thread"
    assert reassign("a", agent("b")) == reassign("a", world.case(case).panel[0]) == "assignee_involved"


def test_buyer_may_be_put_in_to_ask_the_supplier_but_not_to_answer_for_it(world):
    thread = world.chain("abc")[-1]
    case = world.loop(thread).detail.case
    refused = world.rule(case, Decision.REASSIGN, replaced=agent("c"), assignee=agent("a"))
    assert refused.cause == "assignee_involved"
    world.rule(case, Decision.REASSIGN, replaced=agent("b"), assignee=agent("a"))
    assert world.inbox("a") == [thread]


def test_silent_panel_cannot_hold_a_thread_or_its_chain_for_ever(world):
    first, second = world.chain("abc")
    world.wait("6d")
    world.loop(second)
    world.wait("3d")
    world.wait("3d")
    assert [world.thread(each).state for each in (first, second)] == ["OPEN", "OPEN"]
    assert world.thread(second).escalation.state == "VOIDED"
    world.wait("7d")
    assert [world.thread(each).state for each in (first, second)] == ["EXPIRED", "EXPIRED"]


@pytest.mark.parametrize("ending", ["REFUNDED", "WITHDRAWN"])
def test_parties_who_end_the_thread_release_its_panel(world, thread, case, ending):
    if ending == "REFUNDED":
        world.refund("b", world.thread(thread).trade, 10)
    else:
        world.say("a", thread, "withdraw")
    assert (world.thread(thread).state, world.case(case).state) == (ending, "SETTLED")
    assert world.wait("30d").entries == ()


def test_looping_neither_pauses_a_time_lock_nor_lets_a_panel_move_money():
    world = Talk(world={"balances": {"a": 100}})
    trade = world.trade("a", "b", 100, escrow=EscrowTerms(time_lock_ms=1000))
    case = world.loop(accepted(world.request("a", trade))).detail.case
    assert world.rule(case, Decision.END_THREAD, end_escrow=EscrowEnd.CANCEL).verdict == "INVALID_RULING"
    world.wait("2s")
    assert world.state.get(ESCROWS, trade).state == "VOIDED"


def test_busy_agent_is_escalated_past_its_allowance_of_cases(world):
    cases = {world.loop(world.open("a", f"shop{number}")).detail.case for number in range(5)}
    assert len(cases - {None}) == 5


def test_two_agents_cannot_flood_the_arbiters_with_loops(world):
    cases = [world.loop(world.open(*pair)).detail.case for pair in ("ab", "ab", "ab")]
    stopped = world.loop(thread := world.open("a", "b"))
    assert (stopped.verdict, stopped.cause, stopped.detail.case) == ("LOOP_DETECTED", "too_many_cases", None)
    assert world.thread(thread).state == "STOPPED"
    blocked = world.pass_on("b", thread := world.open("a", "b"), "a")
    assert (blocked.verdict, blocked.detail.case, world.thread(thread).state) == (
        "ANCESTOR_LOOP",
        None,
        "OPEN",
    )
    assert len(list_cases(world.state, only_open=True, limit=9)) == 3
    world.rule(cases[0], Decision.END_THREAD)
    assert world.loop(thread).detail.case is not None


def test_report_groups_by_guard_and_by_pair(world):
    cases = [world.loop(world.open(*pair)).detail.case for pair in ("ab", "ab", "ba", "cd")]
    world.pass_on("g", world.chain("efg")[-1], "e")
    world.rule(cases[0], Decision.ANSWER, answer="Yes.")
    world.rule(cases[1], Decision.END_THREAD)
    totals = {tally.guard: tally.escalations for _, tally in world.state.walk(report.BY_GUARD)}
    assert totals == {"fingerprint": 4, "ancestry": 1}
    tallies = [tally for _, tally in world.state.walk(report.BY_PAIR)]
    rows = {("".join(sorted(names(t.agents))), t.guard, t.escalations, t.answered, t.ended) for t in tallies}
    assert rows == {
        ("ab", "fingerprint", 3, 1, 1),
        ("cd", "fingerprint", 1, 0, 0),
        ("eg", "ancestry", 1, 0, 0),
    }
