from refundnet_protocol.durations import DAY_MS
from refundnet_protocol.ledger.cases.records import Decision
from tests.ledger.markets import HELD, admit, each_era, one_sided, sponsors, switch, world_in
from tests.ledger.world import World


def halted_by(world, receipt, candidates):
    """Whom a held refund halts. Its panel then rejects it."""
    assert receipt.verdict == HELD
    halted = world.halted(candidates)
    world.rule(receipt.detail.case, Decision.REJECT)
    return halted


def chain(era):
    world = world_in(era, bound=1000)
    world.edge("v", "w", 100)
    world.edge("m", "w", 100)
    switch(world, era)
    return world


def shop_and_fellow(era):
    world = world_in(era, admission="sponsored", named_subgraphs=sponsors(acme=1000))
    admit(world, "acme", "shop", "m", "ann")
    world.edge("shop", "ann", 501)
    switch(world, era)
    return world


@each_era
def test_a_one_sided_breach_halts_no_linked_agent(era):
    world = chain(era)
    halts = [halted_by(world, one_sided(world, "m", 1001), "mvw") for _ in range(2)]
    assert halts == [list("mvw" if era == "old" else "m")] * 2


@each_era
def test_a_one_sided_breach_halts_no_fellow_of_a_sponsor(era):
    world = shop_and_fellow(era)
    halts = [halted_by(world, one_sided(world, "m", 500), ["shop", "m"]) for _ in range(2)]
    assert halts == [["shop" if era == "old" else "m"]] * 2


@each_era
def test_with_an_accomplice_a_stranger_is_halted_once(era):
    world = chain(era)
    halts = [halted_by(world, world.edge("m", "friend", 1001), "mvw") for _ in range(3)]
    assert halts == [list("mvw"), *[list("mvw" if era == "old" else "m")] * 2]


@each_era
def test_a_breach_that_leaves_nobody_to_halt_is_refused(era):
    world = shop_and_fellow(era)
    assert halted_by(world, world.edge("m", "ann", 500), ["shop", "m"]) == ["shop"]
    again = world.edge("m", "ann", 500)
    expected = ("bound_breached", ["shop"]) if era == "old" else ("nobody_to_halt", [])
    assert (again.cause, world.halted(["shop", "m"])) == expected


def test_an_agent_is_spared_for_exactly_a_window_from_when_the_case_opened():
    world = chain("new")
    first = world.edge("m", "friend", 1001)
    world.wait("20d")
    world.edge("m", "w", 100)
    world.wait(first.clock_ms + 30 * DAY_MS - 1 - world.state.clock_ms)
    assert halted_by(world, world.edge("m", "friend", 1001), "mw") == ["m"]
    world.wait(1)
    assert halted_by(world, world.edge("m", "friend", 1001), "mw") == ["m", "w"]


def test_a_spared_agent_is_still_halted_for_its_own_refund():
    world = chain("new")
    halted_by(world, world.edge("m", "friend", 1001), "v")
    assert halted_by(world, world.edge("v", "friend", 1001), "vw") == ["v"]


def test_a_buyer_that_fills_its_bound_freezes_no_shop():
    world = World(bound=100)
    one_sided(world, "buyer", 100)
    assert halted_by(world, world.edge("shop", "buyer", 5), ["shop", "buyer"]) == ["buyer"]
    refused = world.edge("shop", "buyer", 5)
    assert (refused.verdict, refused.retryable, world.halted(["shop", "buyer"])) == (
        "BOUND_EXCEEDED",
        True,
        [],
    )
