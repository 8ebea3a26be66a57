from itertools import pairwise

import pytest
from hypothesis import given
from hypothesis import strategies as st

from refundnet_protocol.ledger.agents import flags_of
from refundnet_protocol.ledger.envelope import Keyed
from refundnet_protocol.ledger.graph import reading
from refundnet_protocol.ledger.graph.cycles import Paths
from refundnet_protocol.ledger.graph.edges import EDGES
from refundnet_protocol.ledger.refunds import loops
from refundnet_protocol.ledger.refunds.gates import Refund
from tests.ledger.world import World, agent, names


def chain(world, agents):
    return [world.edge(sender, receiver, 1) for sender, receiver in pairwise(agents)]


def test_a_loop_is_refused_with_its_path_and_its_signer_is_flagged():
    world = World()
    edges = chain(world, "ABC")
    refusal = world.edge("C", "A", 1)
    assert (refusal.verdict, names(refusal.detail.path)) == ("CYCLE_DETECTED", list("ABC"))
    assert refusal.detail.caused_by == tuple(edge.sequence for edge in edges)
    assert [flag.receipt for flag in flags_of(world.state, agent("C"), limit=9)] == [refusal.sequence]
    assert world.edge("C", "D", 1).verdict == "REFUND_APPROVED"


def test_a_loop_across_assets_is_a_loop():
    world = World(assets={"credit": {"decimals": 0}, "gold": {"decimals": 0}})
    world.edge("A", "B", 1)
    assert world.refund("B", world.trade("A", "B", 1, asset="gold"), 1).verdict == "CYCLE_DETECTED"


def test_of_two_concurrent_refunds_that_close_a_loop_the_later_is_refused_and_nobody_is_flagged():
    world = World()
    there, back = world.trade("B", "A", 1), world.trade("A", "B", 1)
    first, second = world.sign("A", Refund(there, 1)), world.sign("B", Refund(back, 1))
    world.commit(first, second)
    assert world.receipt(first).verdict == "REFUND_APPROVED"
    assert (world.receipt(second).verdict, world.receipt(second).detail.flagged) == ("CYCLE_DETECTED", False)


@pytest.mark.parametrize(("epoch", "flagged"), [(0, False), (1, True)])
def test_claiming_to_have_seen_nothing_hides_only_edges_of_the_signed_epoch(epoch, flagged):
    world = World()
    world.edge("A", "B", 1)
    world.wait("10s")
    assert world.edge("B", "A", 1, seen=0, epoch=epoch).detail.flagged is flagged


def test_a_flags_evidence_is_the_path_that_was_known_though_a_shorter_one_is_newer():
    world = World()
    chain(world, "ABC")
    seen = world.ledger.height
    world.edge("A", "C", 1)
    detail = world.edge("C", "A", 1, seen=seen).detail
    assert (detail.flagged, names(detail.path)) == (True, list("ABC"))


@pytest.mark.parametrize("restart", [False, True])
def test_an_edge_is_live_until_its_window_has_passed(restart):
    world = World()
    world.edge("A", "B", 1)
    world.wait(30 * 86_400_000 - 1)
    if restart:
        world.restart()
    assert world.edge("B", "A", 1).verdict == "CYCLE_DETECTED"
    world.wait(1)
    assert list(world.state.walk(EDGES)) == []
    assert world.edge("B", "A", 1).verdict == "REFUND_APPROVED"


def test_a_pair_stays_joined_until_its_last_edge_has_aged_out():
    world = World(cycle_window="2h")
    world.edge("A", "B", 1)
    world.wait("1h")
    newer = world.edge("A", "B", 1)
    world.wait("1h")
    assert world.edge("B", "A", 1).detail.caused_by == (newer.sequence,)
    assert [edge.sequence for edge in reading.live_edges(world.state, limit=9)] == [newer.sequence]


def test_a_window_of_zero_refuses_no_loop_even_within_one_commit():
    world = World(cycle_window="0")
    there, back = world.trade("B", "A", 1), world.trade("A", "B", 1)
    execution = world.commit(world.sign("A", Refund(there, 1)), world.sign("B", Refund(back, 1)))
    assert [entry.verdict for entry in execution.entries] == ["REFUND_APPROVED"] * 2


def test_a_held_edge_closes_loops_while_its_case_is_open_and_flags_nobody():
    world = World(bound=1000)
    world.edge("C", "A", 1)
    held = world.edge("A", "B", 2000)
    refusal = world.edge("B", "C", 1)
    assert (refusal.verdict, refusal.detail.flagged) == ("CYCLE_DETECTED", False)
    assert [edge.held for edge in reading.edges_of(world.state, agent("A"), limit=9)] == [False, True]
    world.rule(held.detail.case, "reject")
    assert world.edge("B", "C", 1).verdict == "REFUND_APPROVED"


def test_a_long_path_is_cut_in_its_receipt():
    world = World()
    agents = [f"a{number}" for number in range(70)]
    chain(world, agents)
    detail = world.edge(agents[-1], agents[0], 1).detail
    assert (detail.path_edge_count, names(detail.path)) == (69, [*agents[:64], agents[-1]])


def test_repeating_a_refund_with_a_huge_search_uses_up_the_allowance_and_small_searches_go_on(monkeypatch):
    for name, value in {
        "FREE_COST": 1000,
        "DRY_RUN_COST": 2000,
        "MAX_ALLOWANCE": 15_000,
        "REFILL_PER_MS": 10,
    }.items():
        monkeypatch.setattr(loops, name, value)
    world = World()
    agents = [f"a{number}" for number in range(21)]
    chain(world, agents)
    chain(world, "XYZ")
    closing = Refund(world.trade(agents[0], agents[-1], 1), 1)
    assert world.ledger.dry_run(agent(agents[-1]), [Keyed("k", closing)])[0].cause == "dry_run_search"
    receipts = [world.do(agents[-1], closing) for _ in range(4)]
    assert [each.cause for each in receipts] == ["closes_loop", "closes_loop", "cycle_search", "cycle_search"]
    assert world.edge("Z", "X", 1).verdict == "CYCLE_DETECTED"
    world.restart()
    world.wait(receipts[-1].retry_at_ms - world.ledger.clock_ms)
    assert world.do(agents[-1], closing).cause == "closes_loop"


PAIRS = st.tuples(st.integers(0, 9), st.integers(0, 9)).filter(lambda pair: pair[0] != pair[1])


@given(st.lists(PAIRS, max_size=30), PAIRS, st.integers(0, 30), st.data())
def test_the_search_finds_a_shortest_path_whatever_order_its_index_grew_in(pairs, ends, below, data):
    edges = [(bytes([sender]), bytes([receiver]), rank) for rank, (sender, receiver) in enumerate(pairs)]
    source, target = (bytes([end]) for end in ends)
    grown, rebuilt = Paths(), Paths()
    for edge in edges:
        grown.add(*edge)
    for edge in data.draw(st.permutations([*edges, (source, target, 99)])):
        rebuilt.add(*edge)
    rebuilt.remove(source, target, 99)
    found = grown.find(source, target, 10**6, below)
    assert rebuilt.find(source, target, 10**6, below) == found

    distances = {source: 0}
    for _ in edges:
        for sender, receiver, _ in edges[:below]:
            if sender in distances:
                distances[receiver] = min(distances.get(receiver, 99), distances[sender] + 1)
    assert len(found.agents) - 1 == distances.get(target, -1)
    assert all(rank < below for rank in grown.ranks_along(found.agents))
