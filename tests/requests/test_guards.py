"""Each guard just under and just over its threshold, as its window ends, and when the policy changes."""

import pytest

from refundnet_protocol.durations import MINUTE_MS
from refundnet_protocol.encoding import Malformed
from refundnet_protocol.ledger.requests.opening import Delegate, RequestRefund
from refundnet_protocol.policy import policy_from_dict
from tests.ledger.world import names
from tests.requests.talk import RAMBLE, Talk, accepted

OK = "TURN_ACCEPTED"


@pytest.fixture
def world():
    return Talk()


@pytest.mark.parametrize("target", "ab")
def test_delegation_into_its_own_chain_is_stopped_with_the_path(world, target):
    threads = world.chain("abc")
    world.restart()
    accepted(world.pass_on("c", threads[-1], "d"))
    receipt = world.pass_on("c", threads[-1], target)
    assert (receipt.verdict, receipt.retryable, receipt.retry_at_ms) == ("ANCESTOR_LOOP", False, None)
    assert (receipt.detail.guard, names(receipt.detail.path)) == ("ancestry", [*"abc", target])
    assert receipt.detail.caused_by == tuple(world.thread(each).opened_by_receipt for each in threads)


def test_ancestry_lasts_as_long_as_its_thread_and_binds_no_other_request(world):
    threads = world.chain("abc")
    accepted(world.ask("c", "a"))
    world.say("a", threads[0], "withdraw")
    world.wait("6d")
    assert world.pass_on("c", threads[-1], "a").verdict == "ANCESTOR_LOOP"


def test_five_delegations_pass_and_the_sixth_is_too_deep(world):
    threads = world.chain("abcdefg")
    world.wait("6d")
    receipt = world.pass_on("g", threads[-1], "h")
    assert (receipt.verdict, receipt.detail.limit) == ("DEPTH_EXCEEDED", 5)
    assert names(receipt.detail.path) == list("abcdefgh")
    assert world.thread(threads[-1]).escalation.case == receipt.detail.case
    accepted(world.pass_on("f", threads[-2], "h"))


def test_duplicate_is_blocked_until_its_window_ends(world):
    trade = world.trade("a", "b", 100)
    first = world.request("a", trade, 10, "broken")
    world.wait(MINUTE_MS - 1)
    world.restart()
    receipt = world.request("a", trade, 10, "broken", key="again")
    assert (receipt.verdict, receipt.retry_at_ms) == ("DUPLICATE_REQUEST", first.clock_ms + MINUTE_MS)
    assert (receipt.detail.thread, receipt.detail.case) == (first.subject, None)
    world.wait(1)
    accepted(world.request("a", trade, 10, "broken", key="again"))


def test_request_that_differs_in_anything_is_no_duplicate(world):
    trade, supply = world.trade("a", "b", 100), world.trade("b", "c", 100)
    one = accepted(world.request("a", trade, 10, "broken"))
    other = accepted(world.request("a", trade, 11, "broken"))
    accepted(world.request("a", trade, 10, "late"))
    accepted(world.ask("a", "b", 10, "broken"))
    accepted(world.do("b", Delegate(one, supply, 5)))
    accepted(world.do("b", Delegate(other, supply, 5)))
    assert world.do("b", Delegate(other, supply, 5)).verdict == "DUPLICATE_REQUEST"


def test_eleventh_request_in_a_minute_waits_for_the_first_to_age_out(world):
    for _ in range(10):
        world.open()
        world.wait("1s")
    world.wait(50_000 - 1)
    world.restart()
    receipt = world.ask("a", "b")
    assert (receipt.verdict, receipt.retry_at_ms) == ("RATE_LIMITED", MINUTE_MS)
    assert (len(receipt.detail.caused_by), receipt.detail.case) == (10, None)
    world.open("a", "c")
    world.open("c", "b")
    world.wait(1)
    world.open()
    assert world.ask("a", "b").retry_at_ms == MINUTE_MS + 1000


def test_delegations_count_toward_the_rate_and_turns_do_not():
    world = Talk(rate_limit=2)
    first, second = world.chain("abc")
    assert world.converse(second, RAMBLE[:6]) == [OK] * 6
    world.open("b", "c")
    assert world.pass_on("b", first, "c").verdict == "RATE_LIMITED"


def bounce(world, times):
    """After a's request, each answers the other with a request of its own."""
    first = world.open("a", "b")
    return [first, *(world.open(*("ba", "ab")[number % 2]) for number in range(times))]


def test_third_bounce_opens_the_breaker_for_one_cooldown(world):
    threads = bounce(world, 3)
    world.wait(5 * MINUTE_MS - 1)
    world.restart()
    receipts = [world.ask("a", "b"), world.ask("b", "a")]
    assert {(each.verdict, each.retry_at_ms) for each in receipts} == {("CIRCUIT_OPEN", 5 * MINUTE_MS)}
    assert receipts[0].detail.caused_by == tuple(world.thread(each).opened_by_receipt for each in threads[1:])
    assert {each.detail.case for each in receipts} == {world.thread(threads[0]).escalation.case}
    world.open("a", "c")
    assert world.say("a", threads[1], "ask").verdict == OK
    world.wait(1)
    for _ in range(3):
        world.open("b", "a")
    assert world.ask("b", "a").verdict == "CIRCUIT_OPEN"


@pytest.mark.parametrize(("later_ms", "verdict"), [(-1, "CIRCUIT_OPEN"), (0, "REQUEST_ACCEPTED")])
def test_bounces_are_forgotten_after_a_cooldown(world, later_ms, verdict):
    bounce(world, 2)
    world.wait(5 * MINUTE_MS + later_ms)
    world.open("b", "a")
    assert world.ask("b", "a").verdict == verdict


def test_refused_requests_bounce_too(world):
    thread = world.open("a", "b")
    verdicts = [world.pass_on("b", thread, "a").verdict for _ in range(4)]
    assert verdicts == ["ANCESTOR_LOOP"] * 3 + ["CIRCUIT_OPEN"]


def test_retries_of_one_refused_request_are_one_bounce(world):
    world.open("a", "b")
    trade = world.trade("b", "a", 100)
    accepted(world.request("b", trade))
    assert {world.request("b", trade, key="retry").verdict for _ in range(50)} == {"DUPLICATE_REQUEST"}
    world.open("b", "a")


def test_request_back_after_an_answer_is_no_bounce(world):
    for payer, payee in ["ab", "ba"] * 4:
        world.say(payer, world.open(payer, payee), "withdraw")


def test_stranger_cannot_open_the_breaker_of_others(world):
    trade = world.thread(world.open("a", "b")).trade
    assert {world.request("x", trade).verdict for _ in range(5)} == {"NOT_A_PARTY"}
    world.open("a", "b")


def test_fingerprint_trips_when_four_turns_recur_in_new_words(world):
    thread = world.open()
    assert world.converse(thread, ["ask", "clarify"] * 2 + ["ask"]) == [OK] * 5
    world.wait("6d")
    world.restart()
    receipt = world.reply(thread, "clarify", "words never used before")
    block = receipt.detail
    assert (receipt.verdict, block.guard, block.limit) == ("LOOP_DETECTED", "fingerprint", 4)
    assert [step.kind for step in block.turns] == ["ask", "clarify"] * 3
    assert (block.turns[-1].receipt, names(block.path)) == (receipt.sequence, ["a", "b"])
    assert receipt.retry_at_ms == world.case(block.case).voided_at_ms


def test_words_are_no_part_of_a_fingerprint(world):
    one, other = world.loop(world.open()), world.loop(world.open())
    assert (
        one.detail.fingerprint == other.detail.fingerprint != world.loop(world.open("c")).detail.fingerprint
    )


def test_three_turns_that_recur_are_no_loop_and_four_far_apart_are(world):
    three = ["ask", "clarify", "decline"]
    assert world.converse(world.open(), [*three, "ask", *three, "clarify"]) == [OK] * 8
    four = [*three, "decline"]
    verdicts = world.converse(world.open(), [*four, "clarify", "ask", *four])
    assert verdicts == [OK] * 9 + ["LOOP_DETECTED"]


def test_twelve_turns_without_progress_pass_and_the_next_does_not(world):
    thread = world.open()
    assert world.converse(thread, RAMBLE[:12]) == [OK] * 12
    world.restart()
    receipt = world.reply(thread, RAMBLE[12])
    assert (receipt.verdict, receipt.detail.limit, len(receipt.detail.turns)) == (
        "TURN_BUDGET_EXCEEDED",
        12,
        13,
    )
    assert world.thread(thread).state == "ESCALATED"


@pytest.mark.parametrize("stall", [RAMBLE[:12], ["ask"] * 5])
def test_progress_at_the_last_moment_starts_the_count_again(world, stall):
    thread = world.open()
    world.converse(thread, stall)
    assert world.reply(thread, "evidence", file="receipt").cause == "progress"
    assert world.converse(thread, stall) == [OK] * len(stall)


@pytest.mark.parametrize(("offer", "cause"), [(99, "no_progress"), (100, "progress")])
def test_offer_must_close_its_share_of_the_gap(world, offer, cause):
    assert world.reply(world.open(amount=1000), "offer", amount=offer).cause == cause


def test_small_concessions_add_up(world):
    thread = world.open(amount=1000)
    causes = [world.reply(thread, "offer", amount=amount).cause for amount in (50, 950)]
    assert causes == ["no_progress", "progress"]


def test_evidence_counts_up_to_each_sides_allowance():
    world = Talk(evidence_per_party=2)
    thread = world.open()
    assert [world.say("b", thread, "evidence", file=n).cause for n in range(2)] == ["progress"] * 2
    assert world.say("a", thread, "evidence", file="mine").cause == "progress"
    assert world.say("b", thread, "evidence", file="third").cause == "no_progress"


def test_sixty_turns_that_make_progress_raise_no_alarm(world):
    thread, low, high = world.open(amount=10**6), 0, 10**6
    verdicts = []
    for number in range(10):
        low, high = low + (high - low) // 8, high - (high - low) // 8
        verdicts += world.converse(thread, ["ask", "clarify"])
        verdicts += [world.reply(thread, "offer", amount=amount).verdict for amount in (low, high)]
        verdicts += [world.reply(thread, "evidence", file=(number, side)).verdict for side in "ba"]
    assert verdicts == [OK] * 60


def test_fifty_replays_of_a_request_or_a_refund_trip_nothing(world):
    trade = world.trade("a", "b", 100, max_refunds=2)
    operation = world.sign("a", RequestRefund(trade, 10), key="once")
    world.commit(operation)
    first = world.receipt(operation)
    for _ in range(50):
        world.commit(operation)
        assert world.request("a", trade, 10, key="once") == first
        assert world.say("b", first.subject, "ask", key="turn").verdict == OK
        assert world.refund("b", trade, 1, key="refund").verdict == "REFUND_APPROVED"
    assert (world.thread(first.subject).turn_count, world.thread(first.subject).refunded) == (2, 1)
    for _ in range(9):
        world.open()


def test_many_one_way_requests_under_the_rate_all_pass(world):
    for _ in range(60):
        world.open("buyer", "shop")
        world.wait("6s")
    assert len(world.inbox("shop")) == 60


def test_two_suppliers_and_the_one_behind_both_can_be_asked_about_one_order(world):
    order = world.open("buyer", "shop")
    for supplier in ("mill", "farm"):
        accepted(world.pass_on(supplier, accepted(world.pass_on("shop", order, supplier)), "carrier"))
    assert len(world.inbox("carrier")) == 2


def test_tighter_policy_binds_threads_that_are_already_past_it(world):
    rambling, repeating, deep = world.open(), world.open(), world.chain("cdefg")[-1]
    world.converse(rambling, RAMBLE[:8])
    world.converse(repeating, ["ask"] * 3)
    world.wait("1s")
    world.open()
    world.amend(turn_budget=4, fingerprint_length=2, max_depth=1, rate_limit=1)
    assert world.reply(rambling, RAMBLE[8]).verdict == "TURN_BUDGET_EXCEEDED"
    assert world.reply(repeating, "ask").verdict == "LOOP_DETECTED"
    assert world.pass_on("g", deep, "h").verdict == "DEPTH_EXCEEDED"
    assert world.ask("a", "b").retry_at_ms == 1000 + MINUTE_MS


def test_windows_follow_a_new_policy_and_deadlines_keep_the_old(world):
    trade = world.trade("a", "b", 100)
    thread = accepted(world.request("a", trade))
    world.amend(duplicate_window="2m", thread_timeout="1s")
    world.wait("90s")
    assert world.request("a", trade).verdict == "DUPLICATE_REQUEST"
    assert world.say("b", thread, "ask").verdict == OK
    world.amend(duplicate_window="1s")
    accepted(world.request("a", trade))
    world.wait("6d")
    assert world.thread(thread).state == "OPEN"


@pytest.mark.parametrize(
    ("field", "value"),
    [
        ("max_depth", 0),
        ("max_depth", True),
        ("duplicate_window", "forever"),
        ("rate_limit", -1),
        ("rate_window", 60),
        ("max_bounces", 0),
        ("cooldown", "0"),
        ("fingerprint_length", 1),
        ("fingerprint_length", 12),
        ("turn_budget", 2.5),
        ("progress_share", "0%"),
        ("progress_share", "101%"),
        ("evidence_per_party", 10**6),
        ("thread_timeout", "forever"),
        ("max_dept", 3),
    ],
)
def test_senseless_threshold_is_refused_by_name(field, value):
    with pytest.raises(Malformed, match=f"loop_prevention.{field}"):
        policy_from_dict({"loop_prevention": {field: value}})
