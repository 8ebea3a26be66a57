from refundnet_protocol.ledger.graph.cycles import AGENT_COST, HOP_COST
from refundnet_protocol.ledger.refunds import loops
from tests.ledger.world import World


def test_a_long_chain_cannot_be_searched_again_and_again_for_free(monkeypatch):
    monkeypatch.setattr(loops, "FREE_COST", 4 * (HOP_COST + AGENT_COST + 1))
    monkeypatch.setattr(loops, "MAX_ALLOWANCE", 0)
    world = World()
    for sender, receiver in zip("ABCDE", "BCDEF", strict=True):
        world.edge(sender, receiver, 1)
    assert world.edge("E", "A", 1).cause == "closes_loop"
    assert world.edge("F", "A", 1).cause == "cycle_search"
