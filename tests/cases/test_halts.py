import pytest

from refundnet_protocol.durations import DAY_MS
from refundnet_protocol.ledger.cases import reviewed
from refundnet_protocol.ledger.cases.records import Decision, list_cases
from refundnet_protocol.ledger.claims import Claim
from refundnet_protocol.ledger.escrow.actions import Confirm
from refundnet_protocol.ledger.recording import RecordTrade
from refundnet_protocol.ledger.refunds.gates import Refund
from tests.escrow.stories import claimed, ending, funded, open_escrow, refusal, state_of
from tests.ledger.world import World, agent, key_of


def chain(**policy):
    """a to b and b to c pass; c to d is held."""
    world = World(bound=100, **policy)
    passed = (world.edge("a", "b", 40), world.edge("b", "c", 40))
    held = world.edge("c", "d", 40)
    assert (held.verdict, world.halted("abcd")) == ("HELD_FOR_ARBITRATION", ["a", "b", "c"])
    return world, passed, held.subject, held.detail.case


def named(*members, bound):
    return {"members": [key_of(name).id for name in members], "bounds": {"credit": str(bound)}}


def test_release_approves_the_refund_lifts_the_halt_and_excuses_the_volume():
    world, passed, trade, case = chain()
    assert list(reviewed.walk(world.state, case)) == [each.sequence for each in passed]
    assert refusal(world, "d", Claim(trade)) == "NOT_CLAIMABLE nothing_owed"
    assert world.rule(case, Decision.RELEASE).verdict == "CASE_DECIDED"
    assert (world.halted("abcd"), claimed(world, "d", trade)) == ([], 40)
    assert refusal(world, "d", Claim(trade)) == "ALREADY_CLAIMED already_claimed"
    world.restart()
    assert world.edge("b", "c", 100).verdict == "REFUND_APPROVED"
    assert world.edge("d", "a", 1).verdict == "CYCLE_DETECTED"


def test_reject_drops_the_refund_and_its_trade_cannot_halt_again():
    world, _, trade, case = chain()
    world.rule(case, Decision.REJECT)
    assert (world.halted("abcd"), ending(world, case).dropped) == ([], 40)
    assert refusal(world, "c", Refund(trade, 40)) == "BOUND_EXCEEDED held_before"
    assert world.refund("c", trade, 20).verdict == "REFUND_APPROVED"


def test_reject_can_excuse_one_link_so_that_the_refund_then_fits():
    world, passed, trade, case = chain()
    world.rule(case, Decision.REJECT, excuse=(passed[0].sequence,))
    assert world.refund("c", trade, 40).verdict == "REFUND_APPROVED"


def test_award_in_a_halt_pays_part_with_no_edge():
    world, _, trade, case = chain()
    world.rule(case, Decision.AWARD, award=30)
    assert claimed(world, "d", trade) == 30
    assert world.edge("d", "c", 1).verdict == "REFUND_APPROVED"


def test_halt_ends_with_nobody_acting():
    world, _, trade, case = chain()
    world.wait(6 * DAY_MS - 1)
    assert world.halted("abcd") == ["a", "b", "c"]
    world.wait(1)
    assert (world.case(case).state, world.halted("abcd")) == ("VOIDED", [])
    assert (world.record(trade).remaining, list_cases(world.state, only_open=True, limit=9)) == (40, [])


@pytest.mark.parametrize("decision", [Decision.RELEASE, Decision.REJECT])
def test_held_refund_keeps_its_funds_until_the_ruling(decision):
    world = funded(bound=50)
    trade = open_escrow(world)
    world.do("buyer", Confirm(trade))
    case = world.refund("seller", trade, 80).detail.case
    assert world.balance("seller") == 920
    world.rule(case, decision)
    world.claim("buyer", trade)
    after = (920, 980) if decision is Decision.RELEASE else (1000, 900)
    assert (world.balance("seller"), world.balance("buyer")) == after


def test_released_refund_of_a_whole_escrow_cancels_it():
    world = funded(bound=50)
    trade = open_escrow(world)
    case = world.refund("seller", trade, 100).detail.case
    assert state_of(world, trade) == "RESOLVING"
    world.rule(case, Decision.RELEASE)
    assert (state_of(world, trade), claimed(world, "buyer", trade)) == ("CANCELLED", 100)


def test_agent_that_two_cases_halt_is_free_only_when_both_have_ended():
    # Version 2 would spare "a" the second halt for another's refund. Such halts outlast the switch.
    world = World(bound=100, named_subgraphs={"pair": named("a", "b", bound=70)}, protocol_version=1)
    world.edge("a", "x", 60)
    first = world.edge("y", "a", 50).detail.case
    second = world.edge("b", "z", 20).detail.case
    assert agent("a") in world.case(first).halted and agent("a") in world.case(second).halted
    world.upgrade()
    world.rule(first, Decision.REJECT)
    assert world.halted("ax") == ["a"]
    assert world.edge("a", "x", 1).verdict == "SUBGRAPH_HALTED"
    world.rule(second, Decision.REJECT)
    assert world.edge("a", "x", 1).verdict == "REFUND_APPROVED"


@pytest.mark.parametrize(
    ("decision", "afterwards"), [(Decision.RELEASE, "CYCLE_DETECTED"), (Decision.REJECT, "REFUND_APPROVED")]
)
def test_held_edge_is_live_so_that_its_release_closes_no_cycle(decision, afterwards):
    world = World(bound=100)
    world.edge("c", "a", 1)
    case = world.edge("a", "b", 101).detail.case
    assert world.halted("abc") == ["a"]
    # Neither end is halted, and the only path from c to b runs through the held refund.
    closing = world.edge("b", "c", 1)
    assert (closing.verdict, closing.detail.flagged) == ("CYCLE_DETECTED", False)
    world.rule(case, decision)
    assert world.refund("b", closing.subject, 1).verdict == afterwards


def test_refund_held_while_one_sided_closes_no_cycle_after_a_countersignature():
    world = World(bound=100)
    world.edge("buyer", "seller", 1)
    terms = {"reference": "0xab", "paying_address": "0xcd"}
    trade = world.trade(None, "seller", 200, **terms)
    case = world.refund("seller", trade, 200).detail.case
    signed = world.signed_trade("buyer", "seller", 200, **terms)
    assert world.do("buyer", RecordTrade(signed)).cause == "countersigned"
    world.rule(case, Decision.RELEASE)
    assert world.edge("buyer", "seller", 1).verdict == "REFUND_APPROVED"
    assert (world.record(trade).payer, world.record(trade).returned) == (agent("buyer"), 200)
    # It is payable to the paying address already.
    assert refusal(world, "buyer", Claim(trade)) == "NOT_CLAIMABLE nothing_owed"


def test_mesh_of_dust_meets_its_named_subgraphs_bound():
    mesh = [f"key{number}" for number in range(20)]

    def send_dust(world):
        pairs = [(sender, receiver) for at, sender in enumerate(mesh) for receiver in mesh[at + 1 : at + 4]]
        for sender, receiver in pairs:
            receipt = world.edge(sender, receiver, 9)
            if receipt.verdict != "REFUND_APPROVED":
                return receipt
        return None

    assert send_dust(World(bound=100)) is None
    world = World(bound=100, named_subgraphs={"mesh": named(*mesh, bound=100)})
    held = send_dust(world)
    case = world.case(held.detail.case)
    assert (held.verdict, case.named) == ("HELD_FOR_ARBITRATION", ("mesh",))
    # Four have sent 27 each, with the held refund. Two of them make half.
    assert len(world.halted(mesh[:4])) == len(case.halted) == 2
    assert world.edge("key10", "key11", 9).cause == "named_subgraph_under_review"
    assert world.edge("key10", "key11", 1).verdict == "REFUND_APPROVED"
    assert world.edge("outsider", "key12", 9).verdict == "REFUND_APPROVED"
    world.rule(case.id, Decision.RELEASE)
    assert world.edge("key10", "key11", 9).verdict == "REFUND_APPROVED"


def test_refunds_under_review_are_found_across_pages(monkeypatch):
    monkeypatch.setattr(reviewed, "PAGE_REFUNDS", 3)
    world = World(bound=100)
    sequences = [world.edge("hub", f"buyer{number}", 9).sequence for number in range(11)]
    case = world.edge("hub", "last", 9).detail.case
    assert reviewed.page_of(world.state, case, after=sequences[1], limit=6) == sequences[2:8]
    assert reviewed.includes(world.state, case, sequences[::2])
    for stray in (0, sequences[4] + 1, sequences[-1] + 1):
        assert not reviewed.includes(world.state, case, sorted([*sequences, stray]))
    world.rule(case, Decision.RELEASE)
    assert (ending(world, case).excused_count, world.edge("hub", "next", 100).verdict) == (
        11,
        "REFUND_APPROVED",
    )
