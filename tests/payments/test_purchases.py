"""A purchase's facts on the ledger, and who may state each."""

import pytest

from refundnet_protocol.encoding import Malformed
from refundnet_protocol.ledger import log
from refundnet_protocol.ledger.payments.attempts import OpenAttempt, RecordDecision, ReportFulfillment
from refundnet_protocol.ledger.payments.authority import Authorize, DecideRetry, Revoke
from refundnet_protocol.ledger.payments.facts import MAX_ATTEMPTS, Fulfillment
from refundnet_protocol.ledger.payments.gate import decide
from tests.ledger.world import World, agent
from tests.payments.stories import agents, declaration, purchase, token


def test_opening_an_attempt_uses_up_the_allow():
    order = purchase()
    first, second = order.open("worker"), order.open("other worker")
    assert (first.verdict, first.detail.decision, first.detail.attempt) == ("ATTEMPT_OPENED", "ALLOW", 1)
    assert (second.verdict, second.detail.decision) == ("ATTEMPT_REFUSED", "RECONCILE")
    assert second.detail.rail_key is None


def test_a_second_worker_under_the_same_idempotency_key_is_not_handed_the_first_receipt():
    order = purchase()
    assert order.open(key="pay").verdict == "ATTEMPT_OPENED"
    order.world.restart()
    again = order.open(key="pay")
    assert (again.verdict, again.subject) == ("IDEMPOTENCY_CONFLICT", order.id)
    assert order.says == "RECONCILE outcome_unknown"


def test_a_lost_reply_and_then_nonce_used_is_never_read_as_a_failure():
    order = purchase()
    order.pay("unknown")
    order.observe("worker", "unknown", note="nonce used")
    assert order.says == "RECONCILE outcome_unknown"
    assert order.retry().cause == "not_failed"
    assert order.open().detail.decision == "RECONCILE"


@pytest.mark.parametrize(
    ("sources", "says"),
    [
        (("rail", "worker"), "RECONCILE delivery_unknown"),
        (("worker", "rail"), "HOLD paid_and_failed"),
    ],
)
def test_evidence_of_payment_after_a_reported_failure_shows_and_cancels_the_grant(sources, says):
    order = purchase(sources=sources)
    order.pay("failed")
    assert order.retry().detail.decision == "ALLOW"
    order.observe("rail", "paid")
    assert order.says == says
    assert order.answer.findings.evidence in ("settled", "contradicted")
    assert order.open().verdict == "ATTEMPT_REFUSED"
    # Even if the rail takes its word back, the old grant stays dead.
    order.observe("rail", "failed", correction=True)
    assert order.says == "HOLD retry_unresolved"


def test_a_late_confirmation_with_nothing_delivered_is_compensated_once():
    order = purchase(sources=("rail",))
    order.pay("pending")
    order.fulfil("worker", "not_delivered")
    assert order.says == "RECONCILE outcome_unknown"
    order.observe("rail", "paid")
    assert (order.says, order.owed) == ("COMPENSATE not_delivered", {"compensation": 100})
    assert order.is_listed_as_debt_of("owner")
    assert order.open().detail.decision == "COMPENSATE"

    assert order.fulfil("worker", "compensated").verdict == "FACT_RECORDED"
    assert order.fulfil("owner", "compensated").cause == "nothing_due"
    order.fulfil("worker", "not_delivered")
    assert (order.says, order.owed) == ("STOP complete", {})
    assert not order.is_listed_as_debt_of("owner")

    order.fulfil("owner", "not_delivered", correction=True)
    assert order.says == "COMPENSATE not_delivered"


def test_a_stop_never_hides_a_debt():
    order = purchase(sources=("rail",))
    order.pay("failed")
    order.observe("owner", "failed")
    order.retry()
    order.pay()
    order.fulfil("worker", "not_delivered")
    order.world.do("owner", Revoke(order.id))
    assert (order.says, order.owed) == ("STOP authority_ended", {"compensation": 100})
    order.fulfil("owner", "refunded")
    order.observe("rail", "paid", attempt=1)
    assert (order.says, order.owed) == ("STOP authority_ended", {"overpayment": 100})
    order.fulfil("owner", "refunded")
    assert order.owed == {}


def test_a_grant_is_good_for_one_attempt_with_a_new_key():
    order = purchase()
    order.pay("failed")
    order.retry()
    order.pay("failed")
    assert order.says == "HOLD retry_unresolved"
    assert order.retry(attempt=1).cause == "not_failed"
    assert order.retry(granted=False).detail.decision == "STOP"
    assert len({attempt.rail_key for attempt in order.record.facts.attempts}) == 2


def test_a_token_used_again_still_gets_a_new_key_for_the_rail():
    order = purchase()
    action = OpenAttempt(order.id, 100, token())
    first = order.world.do("worker", action)
    order.observe("worker", "failed")
    order.retry()
    assert order.world.do("worker", action).detail.rail_key not in (None, first.detail.rail_key)


def test_attempts_run_out():
    order = purchase()
    for _ in range(MAX_ATTEMPTS):
        order.pay("failed")
        granted = order.retry()
    assert (granted.verdict, order.says) == ("LIMIT_REACHED", "HOLD retry_unresolved")


def test_a_payment_made_outside_the_gate_shuts_it():
    order = purchase(needs_delivery=False)
    order.observe("owner", "paid", attempt=0)
    assert order.open().detail.decision == "STOP"


@pytest.mark.parametrize("name", ["stranger", "seller", "other worker"])
def test_nobody_can_state_a_fact_that_is_not_theirs(name):
    order = purchase(seller=agent("seller"))
    order.pay("failed")
    before = order.record
    refusals = [
        order.observe(name, "paid"),
        order.observe(name, "pending", attempt=0),
        order.retry(name),
        order.retry(name, granted=False),
        order.fulfil(name, "delivered"),
        order.fulfil(name, "refunded"),
        order.world.do(name, Revoke(order.id)),
        order.world.do(name, Authorize(order.id, agents(name))),
    ]
    assert {receipt.verdict for receipt in refusals} == {"NOT_AUTHORIZED"}
    assert order.record == before
    assert not any(receipt.audience for receipt in refusals)
    assert len(log.history(order.world.state, order.id, limit=20)) == 3


def test_a_spender_or_a_source_has_only_its_own_part():
    order = purchase(sources=("seller",))
    assert order.open("seller").cause == order.open("owner").cause == "not_a_spender"
    order.pay("failed")
    assert order.retry("worker").cause == order.retry("seller").cause == "not_the_owner"
    order.observe("seller", "paid")
    assert order.fulfil("seller", "refunded").cause == "not_the_buyer"


def test_another_agent_cannot_take_a_purchases_reference():
    world = World()
    squatter = world.do("stranger", declaration())
    order = purchase(world)
    assert order.id != squatter.subject
    assert order.says == "ALLOW first_attempt"


def test_declaring_again_changes_nothing_however_the_reference_is_spelt():
    order = purchase(reference="0xAB12", valid_for_ms=1000)
    order.world.do("owner", Revoke(order.id))
    before = order.record
    again = order.world.do("owner", declaration(" 0xab12", ("other worker", "worker"), valid_for_ms=1000))
    assert (again.cause, again.subject, again.detail.decision) == ("already_declared", order.id, "STOP")
    assert order.world.do("owner", declaration("0xab12")).verdict == "DUPLICATE_PAYMENT"
    assert order.record == before


def test_authority_has_a_limit_and_an_end():
    order = purchase(valid_for_ms=1000)
    assert order.open(amount=101).verdict == "AMOUNT_EXCEEDED"
    order.world.wait(999)
    assert order.says == "ALLOW first_attempt"
    order.world.wait(1)
    assert order.open().detail.decision == "STOP"
    order.world.do("owner", Authorize(order.id, agents("new worker")))
    assert order.open("worker").cause == "not_a_spender"
    assert order.open("new worker", amount=60).verdict == "ATTEMPT_OPENED"


def test_a_revoked_spender_can_still_report_its_attempt():
    order = purchase()
    order.open()
    order.world.do("owner", Authorize(order.id, agents("owner")))
    assert order.observe("worker", "paid").verdict == "FACT_RECORDED"


def test_a_slow_grant_of_authority_cannot_undo_a_revocation():
    order = purchase()
    slow = order.world.sign("owner", Authorize(order.id, agents("worker")))
    order.world.do("owner", Revoke(order.id))
    order.world.commit(slow)
    assert (order.world.receipt(slow).cause, order.says) == ("stopped_since", "STOP authority_ended")


def test_a_slow_grant_of_a_retry_cannot_undo_its_refusal():
    order = purchase()
    order.pay("failed")
    slow = order.world.sign("owner", DecideRetry(order.id, 1, True))
    order.retry(granted=False)
    order.world.commit(slow)
    assert (order.world.receipt(slow).cause, order.says) == ("stopped_since", "STOP retry_refused")
    assert order.retry().detail.decision == "ALLOW"


def test_the_order_of_sources_is_fixed_before_the_evidence_is_in():
    order = purchase()
    reorder = Authorize(order.id, agents("worker"), sources=agents("rail"))
    assert order.world.do("owner", reorder).verdict == "FACT_RECORDED"
    order.open()
    assert order.world.do("owner", reorder._replace(sources=())).cause == "sources_fixed"


def test_reports_on_delivery_follow_the_same_order():
    order = purchase(sources=("courier",))
    assert order.fulfil("courier", "delivered").cause == "nothing_tried"
    order.pay()
    order.fulfil("worker", "delivered")
    order.fulfil("owner", "not_delivered")
    assert (order.says, order.owed) == ("HOLD sources_disagree", {"delivery": 100})
    order.fulfil("courier", "delivered")
    assert (order.says, order.owed) == ("STOP complete", {})


def test_one_log_entry_is_enough_to_recompute_a_decision():
    order = purchase(sources=("rail",), valid_for_ms=5000)
    receipts = [order.open(), order.open(), order.observe("rail", "paid")]
    order.world.wait("5s")
    receipts.append(order.world.do("worker", RecordDecision(order.id)))
    details = [log.decode_entry(log.encode_entry(receipt)).detail for receipt in receipts]
    assert [decide(detail.facts).rule.name for detail in details] == [detail.rule for detail in details]
    assert [detail.decision for detail in details] == ["ALLOW", "RECONCILE", "RECONCILE", "STOP"]


def test_unknown_things_are_refused():
    order = purchase()
    assert order.world.do("worker", OpenAttempt(bytes(32), 1, token())).verdict == "UNKNOWN_PAYMENT"
    assert order.observe("owner", "failed", attempt=1).cause == "no_such_attempt"
    assert order.world.do("owner", declaration("x")._replace(asset="gold")).verdict == "UNKNOWN_ASSET"


@pytest.mark.parametrize(
    ("action", "complaint"),
    [
        (declaration(" "), "blank"),
        (declaration(spenders=()), "spenders"),
        (declaration(sources=("rail", "rail")), "sources: lists an agent twice"),
        (OpenAttempt(bytes(32), 1, b""), "token"),
        (ReportFulfillment(bytes(32), Fulfillment.NOT_REQUIRED), "declared"),
    ],
)
def test_malformed_actions_are_refused_before_signing(action, complaint):
    with pytest.raises(Malformed, match=complaint):
        World().sign("owner", action)


def test_compensate_asked_for_twice_is_refunded_once_and_never_allows_a_second_purchase():
    """A purchase does not know its trade, so it is the trade's own limit that keeps the refund single."""
    order = purchase()
    world, trade = order.world, order.world.trade("owner", "shop", 100, reference="order-7", max_refunds=2)
    order.pay()
    order.fulfil("worker", "not_delivered")
    assert [world.refund("shop", trade, 100).verdict for _ in range(2)] == [
        "REFUND_APPROVED",
        "AMOUNT_EXCEEDED",
    ]
    assert (order.open().detail.decision, order.owed) == ("COMPENSATE", {"compensation": 100})
    order.fulfil("owner", "refunded")
    assert (order.open().detail.decision, order.owed) == ("STOP", {})
