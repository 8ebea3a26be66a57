import pytest

from refundnet_protocol.encoding import Malformed
from refundnet_protocol.ledger.cases.records import Decision
from refundnet_protocol.ledger.membership.admission import Admit, Dismiss, Leave
from refundnet_protocol.ledger.membership.grants import BOUND_REQUESTS, AskForBound, DeclineBound, SetBound
from refundnet_protocol.ledger.refunds.gates import Refund
from tests.ledger.markets import (
    APPROVED,
    HELD,
    admit,
    assets,
    one_sided,
    own,
    sponsors,
    sponsors_volumes,
    unheld,
    volume,
    warnings,
)
from tests.ledger.world import World, agent, names


def sponsored(*agents, allowance=0):
    world = World(assets=assets(allowance, bound=100), named_subgraphs=sponsors(acme=1000, bolt=1000))
    admit(world, "acme", *agents)
    return world


def grant(world, name, amount, sponsor="acme", asset="credit"):
    return world.do(sponsor, SetBound(agent(name), asset, amount))


def own_bound(world, name):
    return world.state.graph.volumes["credit"].own.get(agent(name))


def requests(world):
    return [(names([each.agent])[0], each.amount) for _, each in world.state.walk(BOUND_REQUESTS)]


@pytest.fixture(params=["policy", "sponsor", "admission", "ruling"])
def shop_with_300(request):
    world = sponsored()
    if request.param == "policy":
        world.change(agent_bounds=own(shop=300))
    elif request.param == "sponsor":
        admit(world, "acme", "shop")
        grant(world, "shop", 300)
    elif request.param == "admission":
        world.do("acme", Admit(agent("shop"), "credit", 300))
    else:
        world.rule(world.edge("shop", "first", 101).detail.case, Decision.RELEASE, bound=300)
    return world


@pytest.mark.parametrize("restarts", [False, True])
def test_what_it_sends_counts_for_it_alone_and_its_breach_halts_it_alone(shop_with_300, restarts):
    world = shop_with_300
    assert [world.edge("shop", buyer, 150).verdict for buyer in ("ann", "bob")] == [APPROVED] * 2
    if restarts:
        world.restart()
    assert [volume(world, name) for name in ("shop", "ann", "bob")] == [300, 0, 0]
    held = world.edge("shop", "ann", 1)
    assert (held.verdict, held.detail.own_bound, held.detail.bound_used) == (HELD, 300, 300)
    assert world.halted(["shop", "ann", "bob"]) == ["shop"]


def test_what_it_receives_counts_for_the_sender_whose_breach_does_not_halt_it(shop_with_300):
    world = shop_with_300
    world.edge("supplier", "shop", 90)
    assert (volume(world, "supplier"), volume(world, "shop")) == (90, 0)
    assert world.edge("supplier", "shop", 11).verdict == HELD
    assert world.halted(["supplier", "shop"]) == ["supplier"]


@pytest.mark.parametrize("restarts", [False, True])
def test_an_own_bound_breaks_links_that_its_end_does_not_bring_back(restarts):
    world = sponsored("shop")
    world.edge("shop", "ann", 40)
    grant(world, "shop", 300)
    world.edge("shop", "bob", 50)
    world.edge("ann", "cat", 50)
    assert grant(world, "shop", 0).cause == "bound_withdrawn"
    if restarts:
        world.restart()
    assert [volume(world, name) for name in ("shop", "ann", "bob")] == [90, 90, 0]
    assert world.edge("ann", "dan", 11).verdict == HELD
    assert world.halted(["shop", "ann", "cat"]) == ["ann", "cat"]


def test_refunds_from_version_1_count_against_a_later_own_bound():
    world = World(bound=100, protocol_version=1)
    world.edge("shop", "ann", 90)
    world.upgrade()
    world.change(agent_bounds=own(shop=300))
    assert [unheld(world, "shop", "bob", amount).verdict for amount in (211, 210)] == [
        "BOUND_EXCEEDED",
        APPROVED,
    ]


def test_grants_to_free_keys_add_up_to_no_more_than_the_sponsors_bound():
    world = sponsored("one", "two")
    assert grant(world, "one", 1001).cause == "above_sponsors_bound"
    assert [grant(world, name, 1000).verdict for name in ("one", "two")] == ["BOUND_SET"] * 2
    assert world.edge("one", "ann", 600).verdict == APPROVED
    refused = unheld(world, "two", "ann", 401)
    assert (refused.verdict, refused.detail.own_bound_needed) == ("BOUND_EXCEEDED", None)
    assert sponsors_volumes(world) == {"acme": 600, "bolt": 0}


def test_only_the_present_sponsor_grants_and_only_in_an_asset_that_exists():
    world = sponsored("shop")
    assert [grant(world, "shop", 5, by).cause for by in ("bolt", "shop")] == ["not_its_sponsor"] * 2
    assert grant(world, "shop", 5, asset="gold").verdict == "UNKNOWN_ASSET"
    assert world.do("acme", Admit(agent("new"), "credit", 1001)).cause == "above_sponsors_bound"
    assert (grant(world, "new", 5).cause, own_bound(world, "shop")) == ("not_its_sponsor", None)


def test_a_grant_falls_with_the_sponsors_bound():
    world = sponsored("shop")
    grant(world, "shop", 900)
    world.change(named_subgraphs=sponsors(acme=200))
    assert own_bound(world, "shop") == 200


def test_the_highest_source_holds_and_a_new_listing_overrules_a_panel():
    world = sponsored("shop")
    world.rule(world.edge("shop", "ann", 101).detail.case, Decision.RELEASE, bound=500)
    grant(world, "shop", 200)
    assert own_bound(world, "shop") == 500
    world.change(agent_bounds=own(shop=150))
    assert own_bound(world, "shop") == 200


def test_only_a_release_gives_a_bound():
    world = sponsored()
    with pytest.raises(Malformed, match="only a release"):
        world.rule(world.edge("shop", "ann", 101).detail.case, Decision.REJECT, bound=500)


@pytest.mark.parametrize(("signer", "parting"), [("shop", Leave()), ("acme", Dismiss(agent("shop")))])
def test_parting_ends_the_grant_and_the_request(signer, parting):
    world = sponsored("shop")
    grant(world, "shop", 300)
    world.do("shop", AskForBound("credit", 400))
    world.do(signer, parting)
    assert (own_bound(world, "shop"), requests(world)) == (None, [])


def test_the_way_up_halts_nobody():
    world = sponsored("shop")
    world.edge("shop", "ann", 70)
    refund = Refund(world.trade("bob", "shop", 50), 50, hold=False)
    refused = world.do("shop", refund, key="k")
    assert (refused.verdict, refused.retryable, refused.detail.own_bound_needed) == (
        "BOUND_EXCEEDED",
        True,
        120,
    )
    assert world.halted(["shop", "ann", "bob"]) == []
    assert names(world.do("shop", AskForBound("credit", 120)).audience).count("acme") == 1
    assert (requests(world), own_bound(world, "shop")) == ([("shop", 120)], None)
    grant(world, "shop", 119)
    assert (requests(world), world.do("shop", refund, key="k").verdict) == ([], "BOUND_EXCEEDED")
    grant(world, "shop", 120)
    assert world.do("shop", refund, key="k").verdict == APPROVED


def test_the_bound_that_would_fit_never_shrinks_the_senders_bound_or_allowance():
    world = sponsored("shop", allowance=10)
    world.edge("buyer", "shop", 8)
    one_sided(world, "buyer", 90)
    needed = unheld(world, "shop", "buyer", 9).detail.own_bound_needed
    grant(world, "shop", needed)
    assert (needed, unheld(world, "shop", "buyer", 9).verdict) == (100, APPROVED)


def test_a_request_is_replaced_declined_or_refused():
    world = sponsored("shop")
    assert world.do("loner", AskForBound("credit", 5)).cause == "no_sponsor"
    assert world.do("shop", AskForBound("credit", 1001)).cause == "above_sponsors_bound"
    for amount in (200, 300):
        world.do("shop", AskForBound("credit", amount))
    assert requests(world) == [("shop", 300)]
    causes = [world.do(by, DeclineBound(agent("shop"), "credit")).cause for by in ("bolt", "acme", "acme")]
    assert causes == ["not_its_sponsor", "bound_declined", "no_bound_request"]
    assert (requests(world), own_bound(world, "shop")) == ([], None)


@pytest.mark.parametrize("version", [1, 2])
def test_a_linked_subgraph_hears_once_as_it_passes_80_percent(version):
    world = World(bound=100, protocol_version=version)
    world.edge("A", "B", 80)
    assert warnings(world) == []
    world.edge("A", "C", 1)
    world.edge("A", "C", 1)
    assert warnings(world) == ([(["A", "B"], 81, 100)] if version == 2 else [])


def test_a_receiver_hears_when_others_fill_its_bound():
    world = World(bound=100)
    for sender in "ABCDEFGHI":
        world.edge(sender, "shop", 9)
    assert warnings(world) == [(["shop"], 81, 100)]


def test_an_own_bound_and_a_sponsors_are_announced():
    world = sponsored("shop", "idle")
    grant(world, "shop", 900)
    world.edge("shop", "ann", 721)
    world.edge("shop", "ann", 80)
    assert warnings(world) == [(["shop"], 721, 900), (["acme", "idle", "shop"], 801, 1000)]
