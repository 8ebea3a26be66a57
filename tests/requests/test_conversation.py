"""Turns, delegation, the ways in which a thread ends, and what is refused."""

import pytest

from refundnet_protocol.durations import DAY_MS
from refundnet_protocol.ledger.cases.disputes import Dispute
from refundnet_protocol.ledger.cases.records import Decision
from refundnet_protocol.ledger.requests.opening import Delegate
from refundnet_protocol.ledger.requests.records import MAX_DELEGATIONS, MAX_THREADS_PER_TRADE
from refundnet_protocol.limits import MAX_NOTE_BYTES
from tests.ledger.world import agent, names
from tests.requests.talk import Talk, accepted


@pytest.fixture
def world():
    return Talk()


def test_each_turn_moves_the_thread_to_the_other_inbox(world):
    thread = world.open("a", "b", 50)
    assert (world.inbox("a"), world.inbox("b")) == ([], [thread])
    receipt = world.say("b", thread, "offer", "half?", amount=25)
    assert (receipt.verdict, receipt.cause) == ("TURN_ACCEPTED", "progress")
    assert sorted(names(receipt.audience)) == ["a", "b"]
    assert (world.inbox("a"), world.inbox("b")) == ([thread], [])
    assert world.say("a", thread, "decline").cause == "no_progress"
    assert world.say("a", thread, "withdraw").detail.state == "WITHDRAWN"
    assert (world.inbox("a"), world.inbox("b")) == ([], [])
    kinds = [entry.kind for entry in world.history(thread)]
    assert kinds == ["request_refund", "take_turn", "take_turn", "take_turn", "thread_withdrawn"]


def test_only_new_evidence_may_come_out_of_turn(world):
    thread = world.open()
    assert world.say("a", thread, "evidence", file="photo").cause == "progress"
    assert world.say("a", thread, "evidence", file="photo").verdict == "OUT_OF_TURN"
    assert world.say("b", thread, "evidence", file="photo").cause == "no_progress"


@pytest.mark.parametrize(
    ("name", "kind", "fields", "verdict", "cause"),
    [
        ("x", "ask", {}, "NOT_A_PARTY", "stranger_to_thread"),
        ("a", "ask", {}, "OUT_OF_TURN", "not_your_turn"),
        ("a", "offer", {"amount": 1}, "OUT_OF_TURN", "not_your_turn"),
        ("b", "ask", {"note": "x" * (MAX_NOTE_BYTES + 1)}, "NOTE_TOO_LONG", "note_too_long"),
        ("b", "ask", {"note": "é" * (MAX_NOTE_BYTES // 2 + 1)}, "NOTE_TOO_LONG", "note_too_long"),
        ("b", "ask", {"note": "x" * 100_000}, "NOTE_TOO_LONG", "note_too_long"),
        ("b", "offer", {}, "INVALID_TURN", "amount"),
        ("b", "ask", {"amount": 1}, "INVALID_TURN", "amount"),
        ("b", "evidence", {}, "INVALID_TURN", "file_hash"),
        ("b", "clarify", {"file": "f"}, "INVALID_TURN", "file_hash"),
        ("b", "withdraw", {}, "INVALID_TURN", "not_requester"),
        ("b", "offer", {"amount": 101}, "AMOUNT_EXCEEDED", "asks_above_remaining"),
    ],
)
def test_bad_turn_names_its_cause_and_changes_nothing(world, name, kind, fields, verdict, cause):
    thread = world.open()
    before = world.thread(thread)
    receipt = world.say(name, thread, kind, **fields)
    assert (receipt.verdict, receipt.cause, receipt.audience) == (verdict, cause, ())
    assert world.thread(thread) == before


def test_text_at_the_limit_passes(world):
    thread = accepted(world.ask("a", "b", note="x" * MAX_NOTE_BYTES))
    assert world.say("b", thread, "ask", "x" * MAX_NOTE_BYTES).verdict == "TURN_ACCEPTED"
    assert world.ask("a", "b", note="x" * (MAX_NOTE_BYTES + 1)).verdict == "NOTE_TOO_LONG"


def test_ended_or_unknown_thread_takes_nothing(world):
    thread = world.open()
    world.say("a", thread, "withdraw")
    for subject, verdict in ((thread, "THREAD_ENDED"), (bytes(32), "UNKNOWN_THREAD")):
        assert world.say("b", subject, "ask").verdict == verdict
        assert world.pass_on("b", subject, "c").verdict == verdict


def test_bad_request_names_its_cause(world):
    trade = world.trade("a", "b", 100)
    assert world.request("a", bytes(32)).verdict == "UNKNOWN_TRANSACTION"
    assert world.request("x", trade).verdict == "NOT_A_PARTY"
    assert world.request("b", trade).verdict == "WRONG_DIRECTION"
    assert world.request("b", world.trade(None, "b", 5, paying_address="0x1"), 1).verdict == "WRONG_DIRECTION"
    assert world.request("a", trade, 101).verdict == "AMOUNT_EXCEEDED"
    world.refund("b", trade, 1)
    assert world.request("a", trade).verdict == "DUPLICATE_REFUND"


def test_only_the_side_that_was_asked_delegates_and_only_along_its_own_purchase(world):
    thread = world.open("a", "b")
    assert world.pass_on("a", thread, "c").cause == "not_responder"
    assert world.pass_on("x", thread, "c").cause == "stranger_to_thread"
    assert world.do("b", Delegate(thread, world.trade("c", "b", 100))).verdict == "WRONG_DIRECTION"
    assert world.do("b", Delegate(thread, world.trade("c", "d", 100))).verdict == "NOT_A_PARTY"


def test_delegation_asks_for_the_same_as_far_as_its_trade_goes(world):
    thread = world.open("a", "b", 80)
    assert world.pass_on("b", thread, "c").detail.asked == 80
    assert world.pass_on("b", thread, "c", 5).detail.asked == 5
    assert world.do("b", Delegate(thread, world.trade("b", "d", 30))).detail.asked == 30


def test_amount_is_not_carried_into_another_asset():
    world = Talk(world={"assets": {"credit": {"decimals": 0}, "gold": {"decimals": 6}}})
    thread, trade = world.open(), world.trade("b", "c", 100, asset="gold")
    assert world.do("b", Delegate(thread, trade)).cause == "other_asset"
    assert world.do("b", Delegate(thread, trade, 7)).asset == "gold"


def test_refund_closes_the_request_and_the_whole_chain_hears(world):
    first, second, third = world.chain("abcd")
    world.say("c", second, "clarify", "I have asked my supplier")
    world.refund("d", world.thread(third).trade, 10)
    assert [world.thread(each).state for each in (first, second, third)] == ["OPEN", "OPEN", "REFUNDED"]
    notice = world.history(first)[-1]
    assert (notice.kind, notice.subject, notice.detail.refunded) == ("thread_refunded", third, 10)
    assert sorted(names(notice.audience)) == list("abcd")
    assert world.inbox("c") == [second]


def test_partial_refund_is_progress_until_the_request_is_met(world):
    trade = world.trade("a", "b", 100, max_refunds=3)
    thread = accepted(world.request("a", trade, 50))
    world.converse(thread, ["ask"] * 5)
    world.refund("b", trade, 20)
    assert (world.thread(thread).state, world.thread(thread).asked) == ("OPEN", 30)
    assert world.converse(thread, ["ask"] * 5) == ["TURN_ACCEPTED"] * 5
    world.refund("b", trade, 40)
    assert (world.thread(thread).state, world.thread(thread).refunded) == ("REFUNDED", 50)


def test_one_refund_does_not_answer_two_requests(world):
    trade = world.trade("a", "b", 100, max_refunds=3)
    threads = [accepted(world.request("a", trade, amount)) for amount in (10, 20, 30)]
    world.refund("b", trade, 20)
    assert [world.thread(each).asked for each in threads] == [10, 0, 30]
    world.refund("b", trade, 15)
    assert [world.thread(each).asked for each in threads] == [0, 0, 25]
    world.refund("b", trade, 1)
    assert [world.thread(each).state for each in threads] == ["REFUNDED"] * 3
    assert world.thread(threads[2]).asked == 24


def test_award_answers_a_request(world):
    thread = world.open()
    case = world.do("a", Dispute(world.thread(thread).trade)).detail.case
    world.rule(case, Decision.AWARD, award=10)
    assert world.thread(thread).state == "REFUNDED"


def test_refund_of_a_swap_closes_the_request_the_other_way_unpaid(world):
    trade = world.trade("a", "b", 100, kind="swap", max_refunds=2)
    from_a, from_b = accepted(world.request("a", trade)), accepted(world.request("b", trade))
    world.refund("a", trade, 5)
    assert (world.thread(from_a).has_ended, world.thread(from_a).refunded) == (True, 0)
    assert (world.thread(from_b).state, world.thread(from_b).asked) == ("OPEN", 5)
    assert world.request("a", trade, 3).verdict == "WRONG_DIRECTION"


def test_abandoned_thread_ends_by_itself(world):
    thread = world.open()
    world.wait("6d")
    world.say("b", thread, "ask")
    world.wait(7 * DAY_MS - 1)
    assert world.thread(thread).state == "OPEN"
    (notice,) = world.wait(1).entries
    assert (notice.kind, world.thread(thread).state, world.inbox("a")) == ("thread_expired", "EXPIRED", [])


def test_thread_is_not_abandoned_while_its_delegation_goes_on(world):
    first, second = world.chain("abc")
    world.wait("6d")
    world.say("c", second, "ask")
    world.wait("6d")
    assert world.thread(first).state == "OPEN"
    world.wait("1d")
    assert [world.thread(each).state for each in (first, second)] == ["EXPIRED", "EXPIRED"]


def test_delegation_outlives_the_request_that_it_came_from(world):
    first, second = world.chain("abc")
    world.refund("b", world.thread(first).trade, 10)
    assert world.say("c", second, "ask").verdict == "TURN_ACCEPTED"
    assert world.thread(second).waits_for == agent("b")


def test_threads_on_a_trade_and_delegations_of_a_thread_are_bounded():
    world = Talk(rate_limit=1000)
    trade, supply = world.trade("a", "b", 1000), world.trade("b", "c", 1000)
    threads = [accepted(world.request("a", trade, n + 1)) for n in range(MAX_THREADS_PER_TRADE)]
    assert world.request("a", trade, 999).cause == "threads_on_trade"
    for amount in range(MAX_DELEGATIONS):
        accepted(world.do("b", Delegate(threads[0], supply, amount + 1)))
    assert world.do("b", Delegate(threads[0], supply, 999)).cause == "delegations"
    world.refund("b", trade, 1000)
    assert world.inbox("b") == []
