from random import Random

import pytest

from refundnet_protocol.ledger.graph import edges, reading
from tests.ledger.world import World, agent, key_of

AGENTS = "ABCDEFG"
NAMED = {"pair": {"members": [key_of("A").id, key_of("B").id], "bounds": {"credit": "150"}}}


@pytest.fixture(autouse=True)
def small_pages(monkeypatch):
    monkeypatch.setattr(edges, "PAGE_EDGES", 3)


def step(world, seed):
    chance = Random(seed)
    sender, receiver = sorted(chance.sample(AGENTS, 2), reverse=chance.random() < 0.15)
    world.wait(chance.randrange(2000))
    if chance.random() < 0.1:
        trade = world.trade(None, sender, 5, paying_address="card")
        return world.refund(sender, trade, 5)
    receipt = world.edge(sender, receiver, chance.choice((1, 2, 3, 12, 40)))
    if receipt.verdict == "HELD_FOR_ARBITRATION":
        world.rule(receipt.detail.case, chance.choice(("release", "reject")))
    return receipt


def view(world, name):
    volumes, who = world.state.graph.volumes["credit"], agent(name)
    listed = sorted(volumes.agents()), volumes.named_volumes, reading.edges_of(world.state, who, limit=99)
    return *listed, volumes.subgraph(who), volumes.sent_by(who), volumes.touching([who])


@pytest.mark.parametrize(("cycle", "bound"), [("20s", "20s"), ("8s", "25s"), ("25s", "12s"), ("0s", "20s")])
def test_a_node_that_keeps_restarting_writes_and_shows_what_one_that_never_does(cycle, bound):
    steady, restarting = (
        World(100, cycle_window=cycle, bound_window=bound, named_subgraphs=NAMED) for _ in "12"
    )
    verdicts = set()
    for seed in range(70):
        verdicts.add(step(steady, seed).verdict)
        step(restarting, seed)
        if seed % 5 < 2:
            restarting.restart()
        if seed % 3 == 0:
            assert view(restarting, AGENTS[seed % 7]) == view(steady, AGENTS[seed % 7])
    assert "HELD_FOR_ARBITRATION" in verdicts
    assert restarting.store.tables[edges.PAGES.name]
    for table in "ledger_log", edges.PAGES.name, edges.EDGES.name:
        assert restarting.store.tables[table] == steady.store.tables[table]


def test_pages_and_the_backlog_go_when_their_edges_have_aged_out():
    world = World(100)
    for buyer in AGENTS:
        world.edge("shop", buyer, 1)
    world.restart()
    assert len(world.store.tables[edges.PAGES.name]) == 2
    assert world.state.graph.backlog_end is not None
    world.wait("31d")
    assert not world.store.tables[edges.PAGES.name]
    assert (world.state.graph.backlog_end, list(world.state.graph.unpaged)) == (None, [])
