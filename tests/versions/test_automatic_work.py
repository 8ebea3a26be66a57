"""A commit does a bounded amount of automatic work, and what it carries over is due all the same."""

from dataclasses import replace

import pytest

from refundnet_protocol import versions
from refundnet_protocol.ledger.cases.actions import Vote
from refundnet_protocol.ledger.cases.disputes import Appeal, Dispute
from refundnet_protocol.ledger.cases.records import Decision, Ruling
from refundnet_protocol.ledger.escrow.actions import Confirm, Deposit
from refundnet_protocol.ledger.escrow.records import ESCROWS
from refundnet_protocol.ledger.offers import MAX_WAIT_MS, Propose
from refundnet_protocol.ledger.payments.attempts import Observe
from refundnet_protocol.ledger.payments.creditor import DisputePayout
from refundnet_protocol.ledger.payments.facts import OUTSIDE, RailStatus
from refundnet_protocol.ledger.recording import RecordTrade
from refundnet_protocol.ledger.refunds.gates import Refund
from refundnet_protocol.ledger.requests.opening import RequestRefund
from refundnet_protocol.ledger.requests.records import TurnKind
from refundnet_protocol.ledger.requests.turns import TakeTurn
from refundnet_protocol.ledger.trades import EscrowMode, EscrowTerms
from tests.ledger.world import World, agent, names

HOUR_MS = 3_600_000


@pytest.fixture
def small_limits(monkeypatch):
    small = {"deadline_rows_per_commit": 8, "unparked_per_deadline": 2, "aged_edges_per_commit": 2}
    monkeypatch.setitem(versions._RULES, 2, replace(versions.rules_of(2), **small))


def pile(world, count, lock_ms=HOUR_MS, payee="piler"):
    """Auctions that need no money, and all time out at one millisecond."""
    terms = EscrowTerms(lock_ms, EscrowMode.AUCTION)
    actions = [RecordTrade(world.signed_trade(None, payee, 1, escrow=terms)) for _ in range(count)]
    world.commit(*(world.sign(payee, *actions[at : at + 256]) for at in range(0, count, 256)))
    return [action.signed.trade.id for action in actions]


def drain(world):
    """Runs commits until no work is left, restarting after each. Returns each one's entries."""
    commits = []
    while world.ledger.has_work_left:
        world.restart()
        commits.append(world.commit().entries)
    return commits


@pytest.mark.parametrize(("version", "commit_count"), [(1, 1), (2, 3)])
def test_a_pile_of_deadlines_is_spread_over_commits_in_order(version, commit_count):
    world = World(protocol_version=version)
    trades = pile(world, 768)
    commits = [world.wait(HOUR_MS).entries, *drain(world)]
    assert len(commits) == commit_count
    assert [entry.subject for entries in commits for entry in entries] == sorted(trades)


def confirming(world):
    trade = world.trade("buyer", "shop", 10, escrow=EscrowTerms(2 * HOUR_MS))
    return "buyer", Confirm(trade)


def voting(world):
    case = world.do("buyer", Dispute(world.trade("buyer", "shop", 10))).detail.case
    return names(world.case(case).panel)[0], Vote(case, 1, Ruling(Decision.REJECT))


def taking_a_turn(world):
    thread = world.do("buyer", RequestRefund(world.trade("buyer", "shop", 10), 5)).subject
    return "shop", TakeTurn(thread, TurnKind.OFFER, amount=1)


def disputing_a_payout(world):
    trade = world.trade("buyer", "shop", 10)
    world.refund("shop", trade, 5)
    payout = world.claim("buyer", trade).detail.payout
    assert world.do("shop", Observe(payout, OUTSIDE, RailStatus.PAID)).verdict == "FACT_RECORDED"
    return "buyer", DisputePayout(payout)


def refunding_after_a_halt(world):
    assert world.edge("shop", "buyer", 101).verdict == "HELD_FOR_ARBITRATION"
    return "other", Refund(world.trade("shop", "other", 1), 1)


@pytest.mark.parametrize(
    "story", [confirming, voting, taking_a_turn, disputing_a_payout, refunding_after_a_halt]
)
def test_an_action_meets_a_carried_over_deadline_as_if_it_had_been_handled(small_limits, story):
    def verdict(pile_size, wait_ms):
        policy = {
            "panel_timeout": "2h",
            "payout_dispute_window": "2h",
            "loop_prevention": {"thread_timeout": "2h"},
        }
        world = World(bound=100, balances={"buyer": 10}, **policy)
        signer, action = story(world)
        pile(world, pile_size)
        world.wait(wait_ms)
        receipt = world.do(signer, action)
        return (receipt.verdict, receipt.cause), world.ledger.has_work_left

    (in_time, _), (handled, _), (carried, is_left) = (
        verdict(0, 1),
        verdict(0, 4 * HOUR_MS),
        verdict(20, 4 * HOUR_MS),
    )
    assert is_left and carried == handled != in_time


def appealing(world):
    trade = world.trade("buyer", "shop", 10, escrow=EscrowTerms(2 * HOUR_MS))
    world.edge("buyer", "shop", 1)
    refusal = world.refund("shop", trade, 5)
    assert refusal.verdict == "CYCLE_DETECTED"
    pile(world, 20)
    world.wait(3 * HOUR_MS)
    return world.do("shop", Appeal(refusal.sequence)).cause, world.state.need(ESCROWS, trade).state


def proposing_again(world):
    signed = world.signed_trade("buyer", "shop", 10)
    proposal = Propose(signed.trade, agent("shop"), signed.payee_signature)
    world.do("shop", proposal)
    pile(world, 20)
    world.wait(MAX_WAIT_MS)
    return world.do("shop", proposal).cause


def voting_after_both_panels_times(world):
    case = world.do("buyer", Dispute(world.trade("buyer", "shop", 10))).detail.case
    pile(world, 20)
    world.wait("3d")
    return world.do("arbiter0", Vote(case, 2, Ruling(Decision.REJECT))).cause, world.case(case).state


def bidding_on_a_parked_escrow(world):
    trade = max(pile(world, 20, payee="shop"))
    world.wait(HOUR_MS // 2)
    world.edge("partner", "shop", 20)
    case = world.edge("partner", "other", 101).detail.case
    world.wait(HOUR_MS)
    drain(world)
    world.rule(case, Decision.RELEASE)
    world.wait(HOUR_MS)
    return world.do("buyer", Deposit(trade, 1)).cause


@pytest.mark.parametrize(
    "story", [appealing, proposing_again, voting_after_both_panels_times, bidding_on_a_parked_escrow]
)
def test_a_story_ends_the_same_whether_or_not_its_deadlines_are_carried_over(request, story):
    def ending():
        world = World(bound=100, balances={"buyer": 10}, panel_timeout="1d")
        return story(world), world.ledger.has_work_left

    handled, was_left = ending()
    request.getfixturevalue("small_limits")
    assert (ending(), was_left) == ((handled, True), False)


def test_a_lifted_halt_restarts_its_time_locks_a_page_at_a_time_and_loses_no_time(small_limits):
    world = World(bound=100, panel_timeout="30d")
    trades = pile(world, 7, payee="shop")
    world.wait(HOUR_MS // 2)
    world.edge("partner", "shop", 20)
    case = world.edge("partner", "buyer", 101).detail.case
    world.wait(HOUR_MS)
    drain(world)

    def parked():
        escrows = [world.state.need(ESCROWS, each) for each in trades]
        return sum(escrow.scheduled_ms == escrow.last_call_ms for escrow in escrows)

    assert parked() == 7
    world.rule(case, Decision.RELEASE)
    lifted_ms = world.ledger.clock_ms
    world.wait(1000)
    assert parked() == 5
    drain(world)
    assert {world.state.need(ESCROWS, each).scheduled_ms for each in trades} == {lifted_ms + HOUR_MS // 2}


def test_edges_that_are_still_leaving_get_nobody_flagged_or_halted(small_limits):
    world = World(bound=100, cycle_window="1d", bound_window="1d")
    loop, breach, fitting = world.trade("a", "b", 1), world.trade("c", "a", 60), world.trade("x", "y", 1)
    for number in range(12):
        world.edge(f"p{number}", f"q{number}", 1)
    world.edge("a", "b", 60)
    world.wait("1d")
    for receipt in (world.refund("b", loop, 1, key="k"), world.refund("a", breach, 60, key="k")):
        assert (receipt.cause, receipt.retryable, receipt.detail.flagged) == ("edges_ageing", True, False)
    assert world.refund("y", fitting, 1).verdict == "REFUND_APPROVED"
    drain(world)
    for receipt in (world.refund("b", loop, 1, key="k"), world.refund("a", breach, 60, key="k")):
        assert receipt.verdict == "REFUND_APPROVED"


def test_a_window_closed_by_vote_ages_alike_on_a_node_that_restarts(small_limits):
    def digests(restarts):
        world = World(bound=100)
        trades = [world.trade("b", "a", 1) for _ in range(12)]
        for trade in trades[:8]:
            world.refund("a", trade, 1)
        world.change(cycle_window="0")
        found = []
        for trade in trades[8:]:
            if restarts:
                world.restart()
            found.append(world.commit(world.sign("a", Refund(trade, 1))).changes_digest)
        drain(world)
        assert world.edge("b", "a", 1).verdict == "REFUND_APPROVED"
        return [*found, world.wait("31d").changes_digest]

    assert digests(restarts=True) == digests(restarts=False)
