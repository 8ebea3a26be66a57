import pytest

from refundnet_protocol.ledger.agents import sponsor_of
from refundnet_protocol.ledger.membership.admission import Admit, Dismiss, Join, Leave
from refundnet_protocol.ledger.recording import RecordTrade
from tests.ledger.markets import (
    APPROVED,
    admit,
    each_era,
    move,
    one_sided,
    sponsors,
    sponsors_volumes,
    switch,
    world_in,
)
from tests.ledger.world import World, agent

TWO = sponsors(s1=100, s2=100)


@each_era
def test_passing_spent_keys_on_frees_no_bound(era):
    world, approved = world_in(era, admission="sponsored", named_subgraphs=TWO), 0
    for number in range(4):
        name = f"key{number}"
        admit(world, "s1", name)
        approved += one_sided(world, name, 100).verdict == APPROVED
        if number == 0:
            switch(world, era)
        world.do("s1", Dismiss(agent(name)))
        if era == "old":
            admit(world, "s2", name)
        else:
            move(world, name, "s2")
    world.restart()
    expected = (4, {"s1": 0, "s2": 400}) if era == "old" else (1, {"s1": 100, "s2": 0})
    assert (approved, sponsors_volumes(world)) == expected


@each_era
def test_a_sponsor_cannot_draft_and_halt_a_stranger(era):
    world = world_in(era, bound=100_000, named_subgraphs=TWO)
    world.edge("shop", "ann", 500)
    switch(world, era)
    drafted = world.do("s1", Admit(agent("shop")))
    admit(world, "s1", "m")
    one_sided(world, "m", 1)
    expected = ("admitted", ["shop"]) if era == "old" else ("needs_consent", [])
    assert (drafted.cause, world.halted(["shop", "m"])) == expected


@pytest.mark.parametrize("name", ["arbiter0", "buyer", "seller", "leaver"])
def test_a_consent_serves_one_sponsor_once(name):
    world = World(named_subgraphs=TWO)
    world.trade("buyer", "seller", 1)
    admit(world, "s1", "leaver")
    world.do("leaver", Leave())
    assert world.do("s1", Admit(agent(name))).cause == "needs_consent"
    world.do(name, Join(agent("s1")))
    assert [world.do(by, Admit(agent(name))).cause for by in ("s2", "s1")] == ["needs_consent", "admitted"]
    world.do(name, Leave())
    assert world.do("s1", Admit(agent(name))).cause == "needs_consent"


def test_leaving_takes_back_a_consent_and_only_a_listed_sponsor_can_be_joined():
    world = World(named_subgraphs=TWO)
    assert world.do("arbiter0", Join(agent("nobody"))).cause == "no_such_sponsor"
    world.do("arbiter0", Join(agent("s1")))
    world.do("arbiter0", Leave())
    assert world.do("s1", Admit(agent("arbiter0"))).cause == "needs_consent"


@pytest.mark.parametrize("era", ["new", "switched"])
def test_refunds_on_a_trade_count_against_the_sponsor_of_its_time_and_the_present_one(era):
    world = world_in(era, named_subgraphs=TWO)
    admit(world, "s1", "shop")
    early = world.trade("ann", "shop", 50, max_refunds=2)
    switch(world, era)
    assert world.do("shop", Leave()).verdict == "LEFT_SPONSOR"
    world.refund("shop", early, 10)
    world.edge("shop", "bob", 7)
    assert sponsors_volumes(world) == {"s1": 10, "s2": 0}
    move(world, "shop", "s2")
    world.refund("shop", early, 20)
    world.edge("shop", "bob", 3)
    assert sponsors_volumes(world) == {"s1": 30, "s2": 23}
    world.restart()
    assert sponsors_volumes(world) == {"s1": 30, "s2": 23}
    world.wait("30d")
    assert sponsors_volumes(world) == {"s1": 0, "s2": 0}


def test_an_agent_that_has_left_records_no_trade_and_its_old_fellows_cannot_halt_it():
    world = World(admission="sponsored", named_subgraphs=TWO)
    admit(world, "s1", "shop", "m", "ann")
    world.edge("shop", "ann", 90)
    world.do("shop", Leave())
    assert sponsor_of(world.state, agent("shop")) is None
    assert world.do("shop", RecordTrade(world.signed_trade("ann", "shop", 1))).verdict == "NOT_ADMITTED"
    world.edge("m", "ann", 11)
    assert world.halted(["shop", "m"]) == ["m"]
