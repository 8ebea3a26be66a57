"""Whose word ends an attempt, and what version 1 made of the same reports."""

import pytest

from refundnet import RailReport, Wallet, judge_facts
from refundnet.views.facts import judge_detail
from refundnet_protocol.encoding import Malformed
from refundnet_protocol.ledger.payments.attempts import RecordDecision
from refundnet_protocol.ledger.payments.authority import Authorize, Revoke
from refundnet_protocol.plain import to_plain
from tests.ledger.world import World, key_of
from tests.payments.stories import agents, payout, purchase


def facts(reports, **more):
    said = [report.split() for report in reports.split(", ")]
    return {
        "amount": "1",
        "needs_delivery": False,
        "sources": ["chain", "bank", "hook"],
        "attempts": [{"spender": "wallet"}],
        "authority": {"spenders": ["wallet"], "expires_ms": None, "revoked": False},
        "observations": [{"source": source, "attempt": 1, "status": status} for source, status in said],
        **more,
    }


def test_paid_and_failed_holds_while_the_best_source_does_not_know():
    reports = "chain unknown, bank paid, hook failed"
    assert judge_facts(facts(reports)).rule == "paid_and_failed"
    assert judge_facts(facts(reports, protocol_version=1)).rule == "complete"
    assert judge_facts(facts("chain paid, bank paid, hook failed")).rule == "complete"


@pytest.mark.parametrize(
    ("reports", "rule"),
    [
        ("hook paid", "outcome_unknown"),
        ("hook failed", "outcome_unknown"),
        ("hook paid, wallet unknown", "outcome_unknown"),
        ("hook paid, wallet paid", "complete"),
        ("hook failed, wallet paid", "complete"),
        ("hook failed, wallet failed", "retry_unresolved"),
        ("hook pending, wallet failed", "outcome_unknown"),
        ("hook paid, chain failed", "paid_and_failed"),
    ],
)
def test_a_provisional_source_ends_nothing_and_its_paid_is_never_overruled(reports, rule):
    assert judge_facts(facts(reports, provisional_sources=["hook"])).rule == rule


def test_a_failure_counts_only_once_each_required_source_has_reported_it():
    story = purchase(sources=("owner", "bank"), required_sources=agents("bank"))
    story.pay("failed")
    story.observe("owner", "failed")
    assert story.says == "RECONCILE outcome_unknown"
    assert story.retry().cause == "not_failed"
    assert (
        story.world.do("owner", Authorize(story.id, agents("worker"), None, agents("owner", "bank"))).cause
        == "sources_fixed"
    )
    story.observe("bank", "failed")
    assert story.retry().cause == "retry_granted"
    assert story.open().verdict == "ATTEMPT_OPENED"


def test_a_required_source_is_named_while_it_is_awaited_and_delays_no_payment():
    assert judge_facts(facts("chain failed", required_sources=["bank"])).attempts[0].awaits == ("bank",)
    assert judge_facts(facts("wallet paid", required_sources=["bank"])).rule == "complete"


@pytest.mark.parametrize(
    "roles",
    [
        {"required_sources": agents("stranger")},
        {"provisional_sources": agents("bank", "bank")},
        {"required_sources": agents("bank"), "provisional_sources": agents("bank")},
    ],
)
def test_roles_that_could_never_be_met_are_refused(roles):
    with pytest.raises(Malformed, match="_sources"):
        purchase(sources=("bank",), **roles)


@pytest.mark.parametrize("speaker", ["bank", "owner"])
def test_no_second_allow_comes_on_a_spenders_word_while_the_only_source_is_silent(speaker):
    story = purchase(sources=("bank",))
    story.pay("failed")
    assert story.retry().cause == "not_failed"
    refused = story.open()
    assert (refused.verdict, refused.cause) == ("ATTEMPT_REFUSED", "outcome_unknown")
    assert judge_detail(to_plain(refused.detail, 0)).attempts[0].awaits == (key_of("bank").id,)
    story.observe(speaker, "failed")
    assert story.retry().cause == "retry_granted"


def test_a_failure_that_a_spender_reported_under_version_1_still_counts():
    story = purchase(World(protocol_version=1), sources=("bank",))
    story.pay("failed")
    story.world.upgrade()
    assert story.retry().cause == "retry_granted"


def test_an_expired_authority_lists_its_doubt_and_an_old_receipt_keeps_its_answer():
    world = World(protocol_version=1)
    story = purchase(world, valid_for_ms=1000)
    story.open()
    world.wait("2h")
    old = world.do("owner", RecordDecision(story.id))
    world.upgrade()
    new = world.do("owner", RecordDecision(story.id))
    before, after = (judge_detail(to_plain(each.detail, 0)) for each in (old, new))
    assert (before.decision, before.owed, before.missing) == ("STOP", (), None)
    assert (after.decision, after.rule) == ("STOP", "authority_ended")
    assert [(each.kind, each.amount) for each in after.owed] == [("in_doubt", "100")]
    assert "final word" in after.missing
    story.observe("worker", "failed")
    assert story.owed == {}


def test_money_in_doubt_cannot_be_reported_as_refunded():
    story = purchase()
    story.open()
    story.world.do("owner", Revoke(story.id))
    assert story.owed == {"in_doubt": 100}
    assert story.fulfil("owner", "refunded").cause == "nothing_due"
    assert not story.is_listed_as_debt_of("owner")


def test_a_payout_that_only_version_1_took_for_paid_does_not_close():
    world = World(protocol_version=1)
    story = payout(world)
    world.do("shop", Authorize(story.id, agents("shop"), None, agents("chain", "bank")))
    story.pay("failed")
    story.observe("chain", "unknown")
    story.observe("bank", "paid")
    assert story.state == "PAID"
    world.upgrade()
    world.wait("8d")
    assert (story.state, story.says) == ("PAYABLE", "HOLD paid_and_failed")


def test_a_receipts_facts_hold_no_field_that_release_1s_wallet_would_raise_on(solo):
    owner, worker, bank = solo.client(), solo.client(genesis=solo.genesis), solo.client()
    order = owner.declare_purchase(
        reference="r", amount="1", asset="credit", spenders=[worker.id], sources=[bank.id]
    )
    result = Wallet(worker, lambda _: RailReport.failed()).pay(order)
    assert (result.decision, result.gate.attempts[0].awaits) == ("RECONCILE", (bank.id,))
    (report,) = result.receipt.detail["facts"]["observations"]
    assert set(report) == {"source", "attempt", "status", "correction", "replaces", "receipt"}
    for wrong in ("0", [-1], [[]]):
        with pytest.raises(Malformed):
            judge_detail({**result.receipt.detail, "needs_source": wrong})
