import pytest

from refundnet_protocol.ledger.refunds import halting
from tests.ledger.world import World, agent, names


def subgraph(world, name):
    found = world.state.graph.volumes["credit"].subgraph(agent(name))
    return "".join(sorted(names(found.members))), found.volume


def test_a_breach_is_held_and_halts_the_senders_subgraph_while_others_go_on():
    world = World(bound=100)
    verdicts = [world.edge(*pair, 40).verdict for pair in ("AB", "BC", "CD", "XY")]
    assert verdicts == ["REFUND_APPROVED", "REFUND_APPROVED", "HELD_FOR_ARBITRATION", "REFUND_APPROVED"]
    assert world.halted("ABCDXY") == list("ABC")
    assert [world.edge(*pair, 1).verdict for pair in ("AX", "XA")] == ["SUBGRAPH_HALTED"] * 2
    assert world.edge("D", "E", 1).verdict == "REFUND_APPROVED"


def test_a_volume_may_reach_the_bound_but_not_pass_it():
    world = World(bound=100)
    assert [world.edge("A", "B", amount).verdict for amount in (99, 1, 1)][1:] == [
        "REFUND_APPROVED",
        "HELD_FOR_ARBITRATION",
    ]


def test_a_link_needs_its_share_of_the_bound_and_a_refund_inside_counts_once():
    world = World(bound=100, cycle_window="0")
    world.edge("B", "C", 5)
    world.edge("A", "B", 9)
    assert subgraph(world, "A") == ("A", 9)
    world.edge("B", "A", 1)
    assert subgraph(world, "A") == ("AB", 15)


def test_a_refund_that_would_join_two_subgraphs_must_fit_them_both():
    world = World(bound=100)
    world.edge("A", "B", 46)
    world.edge("C", "D", 45)
    assert world.edge("B", "C", 9).verdict == "REFUND_APPROVED"
    assert world.edge("B", "C", 1).verdict == "HELD_FOR_ARBITRATION"


@pytest.mark.parametrize(("theirs", "halted"), [(50, "S"), (51, "RX")])
def test_an_unasked_for_refund_halts_its_receiver_only_if_that_was_past_half_the_bound(theirs, halted):
    world = World(bound=100)
    world.edge("X", "R", theirs)
    assert world.edge("S", "R", 60).verdict == "HELD_FOR_ARBITRATION"
    assert world.halted("SRX") == list(halted)


def test_a_halt_holds_in_every_asset_and_each_asset_has_its_own_volume():
    world = World(assets={name: {"decimals": 0, "bound": "100"} for name in ("credit", "gold")})
    gold = world.trade("B", "A", 100, asset="gold", max_refunds=2)
    world.edge("A", "B", 90)
    assert world.refund("A", gold, 90).verdict == "REFUND_APPROVED"
    world.edge("A", "B", 90)
    assert world.refund("A", gold, 1).verdict == "SUBGRAPH_HALTED"


@pytest.mark.parametrize("restart", [False, True])
def test_volume_and_links_age_out_in_their_own_window(restart):
    world = World(bound=100, bound_window="1h")
    world.edge("A", "B", 90)
    world.wait(3_599_999)
    assert subgraph(world, "A") == ("AB", 90)
    world.wait(1)
    if restart:
        world.restart()
    assert subgraph(world, "A") == ("A", 0)
    assert world.edge("B", "A", 1).verdict == "CYCLE_DETECTED"


def test_a_halt_ends_with_nobody_acting_and_its_trade_cannot_halt_again():
    world = World(bound=100)
    trade = world.trade("B", "A", 200)
    world.refund("A", trade, 200)
    world.wait("3d")
    world.wait(3 * 86_400_000 - 1)
    assert world.halted("A") == ["A"]
    world.wait(1)
    again = world.refund("A", trade, 200)
    assert (again.verdict, again.retryable, world.halted("A")) == ("BOUND_EXCEEDED", True, [])
    assert world.refund("A", trade, 100).verdict == "REFUND_APPROVED"


def test_a_halt_of_too_many_takes_the_sender_and_the_biggest_senders(monkeypatch):
    monkeypatch.setattr(halting, "MAX_HALTED", 3)
    world = World(bound=100, link_share=0)
    for pair, amount in (("AB", 1), ("BC", 30), ("CD", 20), ("DE", 2)):
        world.edge(*pair, amount)
    assert world.edge("E", "F", 60).verdict == "HELD_FOR_ARBITRATION"
    assert world.halted("ABCDEF") == list("BCE")
