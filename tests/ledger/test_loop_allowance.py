from collections import Counter
from itertools import cycle
from random import Random

import pytest

from refundnet_protocol.durations import DAY_MS
from refundnet_protocol.ledger.agents import flags_of
from refundnet_protocol.ledger.cases.records import Decision
from refundnet_protocol.ledger.escrow.actions import Cancel, Confirm, Deposit
from refundnet_protocol.ledger.money import Give
from refundnet_protocol.ledger.trades import EscrowMode, EscrowTerms
from tests.ledger.markets import APPROVED, CYCLE, HELD, assets, each_era, own, switch, volume, world_in
from tests.ledger.world import World, agent, key_of, names


def charged(receipt):
    return receipt.verdict, receipt.detail.loop_charge, receipt.detail.loop_allowance_left


def flags(world, name):
    return len(flags_of(world.state, agent(name), limit=100))


def honest_market(allowance, seed):
    """The verdicts of 200 refunds of 1 between random pairs of 30 agents, and how many were flagged."""
    world, draw, traders = World(assets=assets(allowance)), Random(seed), [f"trader{n}" for n in range(30)]
    verdicts = Counter(world.edge(*draw.sample(traders, 2), 1).verdict for _ in range(200))
    return verdicts, sum(bool(flags(world, name)) for name in traders)


def test_an_allowance_of_ten_spares_a_market_that_no_allowance_cripples():
    verdicts, flagged = honest_market(0, seed=0)
    assert verdicts[CYCLE] > 50 and flagged > 15
    assert honest_market(10, seed=0) == ({APPROVED: 200}, 0)


@pytest.mark.parametrize("restarts", [False, True])
def test_a_ring_of_three_is_stopped_after_ten_turns(restarts):
    world, passed = World(assets=assets(100)), 0
    for pair in cycle(["AB", "BC", "CA"]):
        if (receipt := world.edge(*pair, 10)).verdict != APPROVED or passed > 99:
            break
        passed += 1
        if restarts:
            world.restart()
    # The first two hops close no loop, so A and B each have one more than C.
    assert (passed, pair, charged(receipt)) == (32, "CA", (CYCLE, 10, 0))


@pytest.mark.parametrize(
    ("amount", "sender_received", "receiver_sent", "charge"), [(3, 9, 9, 3), (9, 4, 8, 4), (9, 8, 5, 5)]
)
def test_the_charge_is_the_least_of_three(amount, sender_received, receiver_sent, charge):
    world = World(assets=assets(20))
    world.edge("B", "M", receiver_sent)
    world.edge("M", "A", sender_received)
    receipt = world.edge("A", "B", amount)
    assert (charged(receipt), names(receipt.detail.path)) == ((APPROVED, charge, 20 - charge), list("BMA"))


def test_charges_may_reach_the_allowance_and_a_refusal_costs_nothing():
    world = World(assets=assets(10))
    assert charged(world.edge("B", "A", 50)) == (APPROVED, None, None)
    got = [charged(world.edge("A", "B", amount)) for amount in (6, 5, 4, 1)]
    assert got == [(APPROVED, 6, 4), (CYCLE, 5, 4), (APPROVED, 4, 0), (CYCLE, 1, 0)]


@pytest.mark.parametrize(("allowance", "expected"), [(0, (CYCLE, None, None)), (1, (APPROVED, 0, 1))])
def test_dust_in_another_asset_costs_nothing_unless_there_is_no_allowance(allowance, expected):
    world = World(assets=assets(allowance, names=("credit", "gold")))
    world.refund("B", world.trade("A", "B", 1, asset="gold"), 1)
    assert charged(world.edge("A", "B", 300)) == expected


def test_a_charged_refund_meets_the_later_gates_and_counts_toward_volume():
    world = World(assets=assets(10, bound=100))
    world.edge("B", "A", 1)
    assert (world.edge("A", "B", 60).verdict, volume(world, "A")) == (APPROVED, 61)
    assert charged(world.edge("A", "B", 60)) == (HELD, 1, 8)


def test_dust_buys_no_free_lap():
    world = World(assets=assets(10))
    world.edge("A", "B", 1)
    assert charged(world.edge("B", "A", 1000)) == (APPROVED, 1, 9)
    assert charged(world.edge("A", "B", 1000)) == (CYCLE, 1000, 10)


def test_a_held_refund_is_followed_and_added_up_so_that_its_release_completes_no_free_lap():
    """Were only approved refunds added up, C's refund would be charged 0, and 200 would go round."""
    world = World(assets=assets(10, bound=1000), agent_bounds=own(B=100))
    world.edge("A", "B", 200)
    assert (world.edge("B", "C", 200).verdict, world.halted("ABC")) == (HELD, ["B"])
    assert charged(world.edge("C", "A", 200)) == (CYCLE, 200, 10)


@pytest.mark.parametrize(("decision", "left"), [(Decision.RELEASE, 4), (Decision.REJECT, 7)])
def test_a_held_refund_keeps_its_charge_only_if_it_is_released(decision, left):
    world = World(assets=assets(10, bound=100))
    world.edge("B", "A", 3)
    world.rule(world.edge("A", "B", 200).detail.case, decision)
    world.restart()
    assert charged(world.edge("A", "B", 5)) == (APPROVED, 3, left)


@pytest.mark.parametrize(("own_bound", "allowance"), [(300, 30), (55, 5)])
def test_an_own_bound_scales_the_allowance(own_bound, allowance):
    world = World(assets=assets(10, bound=100), agent_bounds=own(A=own_bound))
    world.edge("B", "A", 50)
    assert charged(world.edge("A", "B", allowance + 1)) == (CYCLE, allowance + 1, allowance)
    assert charged(world.edge("A", "B", allowance)) == (APPROVED, allowance, 0)


def test_without_an_assets_bound_the_allowance_is_not_scaled():
    world = World(assets=assets(10), agent_bounds=own(A=300))
    world.edge("B", "A", 50)
    assert charged(world.edge("A", "B", 11)) == (CYCLE, 11, 10)


def test_a_refusal_says_when_enough_charges_will_have_aged_out():
    world = World(assets=assets(10))
    world.edge("B", "A", 50)
    world.edge("A", "B", 10)
    world.wait("10d")
    world.edge("B", "A", 5)
    trade = world.trade("B", "A", 5)
    world.wait(world.refund("A", trade, 5).retry_at_ms - world.state.clock_ms - 1)
    assert world.refund("A", trade, 5).verdict == CYCLE
    world.wait(1)
    assert charged(world.refund("A", trade, 5)) == (APPROVED, 5, 5)


@each_era
def test_a_retry_is_flagged_once_and_told_when_the_path_ends(era):
    world = world_in(era)
    first = world.edge("B", "A", 5)
    trade = world.trade("B", "A", 5)
    switch(world, era)
    receipts = [world.refund("A", trade, 5) for _ in range(3)]
    assert {each.verdict for each in receipts} == {CYCLE}
    expected = (3, None) if era == "old" else (1, first.clock_ms + 30 * DAY_MS)
    assert (flags(world, "A"), receipts[-1].retry_at_ms) == expected
    assert world.edge("A", "B", 5).detail.flagged


def test_a_loop_that_never_ages_out_names_no_time():
    world = World(cycle_window="forever")
    world.edge("B", "A", 5)
    assert world.edge("A", "B", 5).retry_at_ms is None


@each_era
def test_an_unasked_unit_does_not_get_an_honest_sellers_cancel_flagged(era):
    world = world_in(era, balances={"m": 1000})
    world.edge("m", "shop", 1)
    trade = world.trade("m", "shop", 1000, escrow=EscrowTerms(DAY_MS))
    switch(world, era)
    if era != "old":
        world.change(assets={"credit": {"decimals": 0, "loop_allowance": "1"}})
    receipt = world.do("shop", Cancel(trade))
    expected = ((CYCLE, None, None), 1) if era == "old" else ((APPROVED, 1, 0), 0)
    assert (charged(receipt), flags(world, "shop")) == expected


@each_era
def test_an_old_seen_dodges_the_flag_but_not_the_refusal(era):
    world = world_in(era)
    world.wait("1h")
    trade, start = world.trade("a", "c", 10), world.ledger.epoch
    world.edge("a", "b", 10)
    world.edge("b", "c", 10)
    world.wait("4m")
    switch(world, era)
    sly, truthful = world.refund("c", trade, 10, seen=0, epoch=start), world.refund("c", trade, 10)
    assert [(each.verdict, each.detail.flagged) for each in (sly, truthful)] == [
        (CYCLE, False),
        (CYCLE, True),
    ]


@each_era
def test_a_groups_refund_is_an_edge_to_its_payer_so_only_the_bound_stops_a_ring_of_depositors(era):
    world, verdicts = world_in(era, bound=250, balances={"a": 100}), []
    for lap, (buyer, seller) in enumerate(["ab", "ba"] * 2 + ["ab"]):
        if lap == 1:
            switch(world, era)
        trade = world.trade(f"payer{lap}", seller, 100, escrow=EscrowTerms(DAY_MS, EscrowMode.GROUP))
        world.do(buyer, Deposit(trade, 100))
        world.do(f"payer{lap}", Confirm(trade))
        world.claim(seller, trade)
        verdicts.append(world.refund(seller, trade, 100).verdict)
        world.claim(buyer, trade)
        world.do(buyer, Give("credit", agent(seller), 100))
    assert verdicts == [APPROVED] * 4 + [HELD]


@pytest.mark.parametrize(
    "setting", [{"assets": assets(1)}, {"agent_bounds": {key_of("A").id: {"credit": "5"}}}]
)
def test_version_1_has_no_such_settings(setting):
    with pytest.raises(ValueError, match="version"):
        World(protocol_version=1).change(**setting)
