"""Offers on the ledger: their queues, their answers and their end."""

import pytest

from refundnet_protocol.encoding import Malformed
from refundnet_protocol.ledger import offers
from refundnet_protocol.ledger.membership.admission import Admit
from refundnet_protocol.ledger.offers import DeclineOffer, Propose, Welcome
from refundnet_protocol.ledger.recording import RecordTrade
from refundnet_testnet.checks.table import check
from refundnet_testnet.workload import offers as stories
from refundnet_testnet.workload.solo import run_solo
from tests.ledger.world import World, agent, key_of, names

SPONSORS = {name: {"sponsor": key_of(name).id, "bounds": {"credit": "100"}} for name in ("acme", "evil")}


def proposal(signed):
    return Propose(signed.trade, signed.trade.payer, signed.payer_signature)


def propose(world, sender, **terms):
    return world.do(sender, proposal(world.signed_trade(sender, "shop", 10, **terms)))


def senders(world):
    rows = world.state.walk(offers.WAITING, agent("shop"))
    return names(world.state.need(offers.LISTINGS, id).sender for _, id in rows)


def flood(world, prefix, sponsor=None):
    for number in range(20):
        if sponsor:
            world.do(sponsor, Admit(agent(f"{prefix}{number}")))
        last, *_ = [propose(world, f"{prefix}{number}") for _ in range(5)]
    assert (last.cause, last.retryable, last.audience) == ("too_many_strangers", True, ())


def test_free_keys_fill_only_their_own_queues_and_are_listed_last():
    world = World(named_subgraphs=SPONSORS)
    world.trade("regular", "shop", 5)
    world.do("shop", Welcome(agent("guest"), True))
    world.do("acme", Admit(agent("member")))
    flood(world, "free")
    flood(world, "drafted", "evil")
    assert len(senders(world)) == 32 + 64
    assert senders(world).count("free0") == 4
    assert {propose(world, name).cause for name in ("member", "regular", "guest")} == {"proposed"}
    assert senders(world)[:2] == ["regular", "guest"]
    assert senders(world).index("member") < senders(world).index("free0")


def test_a_one_sided_trade_makes_no_partner_and_a_partner_is_bounded_and_can_be_shut_out():
    world = World()
    world.trade(None, "pest", 5, paying_address="shop")
    assert [propose(world, "pest").cause for _ in range(5)][-1] == "too_many_offers"
    world.trade("pest", "shop", 5)
    assert sum(propose(world, "pest").reason.accepted for _ in range(130)) == 128
    world.do("shop", Welcome(agent("pest"), False))
    world.trade("pest", "shop", 5)
    assert propose(world, "pest").cause == "not_welcome"


def test_an_answer_or_expiry_frees_the_place_and_leaves_no_count():
    world = World()
    accepted, declined, ignored = (world.signed_trade("ann", "shop", 10) for _ in range(3))
    for signed in (accepted, declined, ignored):
        world.do("ann", proposal(signed))
    assert propose(world, "ann", record_by_ms=world.ledger.clock_ms + 1000).cause == "proposed"
    assert world.do("ann", proposal(ignored)).cause == "already_proposed"
    world.do("shop", RecordTrade(accepted))
    assert world.do("ann", DeclineOffer(declined.trade.id)).cause == "not_offered_to_you"
    assert world.do("shop", DeclineOffer(declined.trade.id)).audience == (agent("ann"),)
    assert [entry.kind for entry in world.wait("1s").entries] == ["offer_expired"]
    assert senders(world) == ["ann"]
    world.wait("7d")
    assert senders(world) == list(world.state.walk(offers._COUNTS)) == []
    again = [world.do("ann", proposal(signed)).cause for signed in (accepted, declined, ignored)]
    assert again == ["offer_recorded", "was_declined", "proposed"]


def test_nobody_proposes_what_another_signed_or_what_nobody_did():
    world = World()
    signed = world.signed_trade("ann", "shop", 10)
    assert world.do("eve", proposal(signed)).cause == "not_your_offer"
    with pytest.raises(Malformed, match="not signed by its sender"):
        world.do("ann", proposal(signed)._replace(offered=signed.trade._replace(amount=11)))
    assert senders(world) == []


def test_a_trade_of_version_1_writes_no_partner_and_its_parties_can_propose_after_the_switch():
    world = World(protocol_version=1)
    world.trade("ann", "shop", 5)
    assert not list(world.state.walk(offers._PARTNERS))
    world.upgrade()
    assert propose(world, "ann").cause == "proposed"


def test_the_stories_pass_and_the_checker_catches_one_queue_for_all(monkeypatch):
    history = run_solo(1, 12_000, stories.STORIES)
    causes = {getattr(entry, "cause", entry.kind) for commit in history.commits for entry in commit.entries}
    assert {"proposed", "declined", "too_many_strangers", "too_many_offers", "offer_expired"} <= causes
    assert [each for each in check(history) if each.invariant == "offers_keep_their_queues"] == []
    monkeypatch.setattr(offers, "_queue_of", lambda *_: (offers.Queue.ANYBODY, b""))
    assert "offers_keep_their_queues" in {
        each.invariant for each in check(run_solo(1, 12_000, stories.STORIES))
    }
