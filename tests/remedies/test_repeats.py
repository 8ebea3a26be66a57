"""Repetition is seen across a pair's threads on a trade."""

import pytest

from refundnet_protocol.ledger.cases.records import Decision
from refundnet_protocol.ledger.requests.opening import Delegate
from refundnet_protocol.policy import Policy, policy_from_dict, policy_to_dict
from tests.requests.talk import Talk, accepted


def fail(world, trade, how="decline and withdraw"):
    """One request in new words that comes to nothing. Returns its receipt."""
    receipt = world.request("a", trade, 50, f"please ({world.ledger.height})")
    if receipt.reason.accepted:
        if "decline" in how:
            world.say("b", receipt.subject, "decline")
        if "withdraw" in how:
            world.say("a", receipt.subject, "withdraw")
    world.wait("7d" if how == "expire" else "7s")
    return receipt


@pytest.mark.parametrize("how", ["decline and withdraw", "decline", "withdraw", "expire"])
def test_fourth_request_goes_to_a_panel_and_the_rest_are_refused(how):
    world = Talk()
    trade = world.trade("a", "b", 100)
    receipts = [fail(world, trade, how) for _ in range(6)]
    assert [each.cause for each in receipts] == ["requested"] * 3 + ["repeated"] + ["requests_repeat"] * 2
    case = receipts[3].detail.case
    assert receipts[-1].detail.case == case
    assert {each.sequence for each in receipts[:4]} <= {entry.sequence for entry in world.history(case)}


def test_withdrawing_does_not_take_the_case_off_its_panel():
    world = Talk(max_repeats=1)
    trade = world.trade("a", "b", 100)
    *_, repeated = (fail(world, trade) for _ in range(2))
    assert world.rule(repeated.detail.case, Decision.ANSWER, answer="No.").verdict == "CASE_DECIDED"
    assert world.say("a", repeated.subject, "withdraw").cause == "withdrawn"


def test_a_refund_starts_the_count_afresh():
    world = Talk(max_repeats=1)
    trade = world.trade("a", "b", 100, max_refunds=2)
    assert [fail(world, trade).cause for _ in range(3)][-1] == "requests_repeat"
    world.refund("b", trade, 1)
    assert fail(world, trade).cause == "requested"


def test_seller_that_passes_on_many_buyers_requests_is_not_repeating_itself():
    world = Talk(max_repeats=1)
    supply = world.trade("shop", "mill", 100)
    for buyer in "abc":
        passed = world.do("shop", Delegate(world.open(buyer, "shop"), supply))
        assert passed.cause == "delegated"
        world.say("mill", accepted(passed), "decline")


def test_pair_with_no_room_for_a_case_is_refused_until_it_has():
    world = Talk(world={"open_cases_per_agent": 1}, max_repeats=1)
    busy = world.loop(world.open("a", "b")).detail.case
    trade = world.trade("a", "b", 100)
    assert [fail(world, trade).cause for _ in range(2)] == ["requested", "repeats_wait"]
    world.rule(busy, Decision.END_THREAD)
    assert fail(world, trade).cause == "repeated"


def test_version_1_counts_nothing_and_its_policy_does_not_name_the_limit():
    world = Talk(world={"protocol_version": 1})
    trade = world.trade("a", "b", 100)
    assert {fail(world, trade).cause for _ in range(5)} == {"requested"}
    world.upgrade()
    assert [fail(world, trade).cause for _ in range(4)][-2:] == ["requested", "repeated"]
    assert "max_repeats" not in policy_to_dict(Policy())["loop_prevention"]
    changed = policy_from_dict({"loop_prevention": {"max_repeats": 5}})
    assert policy_from_dict(policy_to_dict(changed)) == changed
