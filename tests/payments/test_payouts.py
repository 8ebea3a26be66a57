"""A refund's way from payable to paid, and then acknowledged or disputed."""

import pytest

from refundnet_protocol.ledger import log
from refundnet_protocol.ledger.cases.records import Decision
from refundnet_protocol.ledger.payments.authority import Authorize, Revoke
from refundnet_protocol.ledger.payments.creditor import Acknowledge, DisputePayout
from tests.ledger.world import World
from tests.payments.stories import agents, payout


def dispute(debt, name="buyer"):
    return debt.world.do(name, DisputePayout(debt.id))


def test_a_payout_is_owed_until_it_is_acknowledged():
    debt = payout()
    assert (debt.state, debt.says, debt.owed) == ("PAYABLE", "ALLOW first_attempt", {"payout": 40})
    debt.pay()
    assert (debt.state, debt.says, debt.owed) == ("PAID", "STOP complete", {"payout": 40})
    assert debt.is_listed_as_debt_of("shop") and debt.is_listed_as_debt_of("buyer")
    assert debt.world.do("buyer", Acknowledge(debt.id)).verdict == "PAYOUT_ACKNOWLEDGED"
    assert (debt.state, debt.says, debt.owed) == ("ACKNOWLEDGED", "STOP complete", {})
    assert not debt.is_listed_as_debt_of("shop") and not debt.is_listed_as_debt_of("buyer")
    assert dispute(debt).verdict == "PAYOUT_CLOSED"
    assert not debt.world.wait("8d").entries
    story = [entry.kind for entry in log.history(debt.world.state, debt.id, limit=10)]
    assert story == ["claim", "payout_opened", "open_attempt", "observe", "acknowledge"]


def test_a_failed_payout_is_still_owed_and_a_grant_opens_exactly_one_attempt():
    debt = payout()
    debt.pay("failed")
    assert (debt.state, debt.says, debt.owed) == ("PAYABLE", "HOLD retry_unresolved", {"payout": 40})
    assert debt.open().detail.decision == "HOLD"
    debt.retry()
    assert [debt.open().detail.decision for _ in range(2)] == ["ALLOW", "RECONCILE"]


def test_a_debtor_cannot_get_rid_of_a_debt():
    debt = payout()
    assert debt.open(amount=39).cause == "payout_not_in_full"
    assert debt.world.do("shop", Acknowledge(debt.id)).cause == "not_the_creditor"
    debt.pay("failed")
    assert debt.fulfil("shop", "refunded").cause == "nothing_due"
    assert debt.fulfil("shop", "delivered").cause == "no_delivery"
    debt.retry(granted=False)
    debt.world.do("shop", Revoke(debt.id))
    debt.world.wait("400d")
    assert (debt.says, debt.owed) == ("STOP authority_ended", {"payout": 40})
    assert dispute(debt).verdict == "CASE_OPENED"


def test_a_creditor_cannot_make_the_debtor_pay_twice():
    debt = payout()
    debt.pay()
    assert debt.observe("buyer", "failed").cause == "not_a_source"
    assert debt.retry("buyer").cause == "not_the_owner"
    assert debt.open("buyer").cause == "not_a_spender"
    case = dispute(debt).detail.case
    assert (debt.state, debt.says) == ("DISPUTED", "HOLD paid_and_failed")
    debt.world.rule(case, Decision.UPHOLD)
    assert (debt.state, debt.says, debt.owed) == ("PAYABLE", "HOLD paid_and_failed", {"payout": 40})


def test_an_upheld_debt_does_not_close_on_the_same_report_again():
    debt = payout()
    debt.pay()
    debt.world.rule(dispute(debt).detail.case, Decision.UPHOLD)
    debt.observe("shop", "paid")
    debt.world.wait("8d")
    assert debt.state == "PAYABLE"
    debt.observe("shop", "failed", correction=True)
    debt.retry()
    debt.pay()
    assert debt.state == "PAID"


def test_a_reported_payment_closes_after_the_window_and_reopens_if_it_bounces():
    debt = payout()
    debt.pay()
    debt.world.wait("6d")
    debt.observe("shop", "paid")
    debt.world.restart()
    (notice,) = debt.world.wait("1d").entries
    assert (notice.kind, debt.state, debt.owed) == ("payout_closed", "CLOSED", {})
    assert dispute(debt).verdict == "PAYOUT_CLOSED"
    debt.observe("shop", "failed", correction=True)
    assert (debt.state, debt.says) == ("PAYABLE", "HOLD retry_unresolved")
    assert debt.is_listed_as_debt_of("buyer")


def test_a_rejected_dispute_closes_only_the_payment_that_it_questioned():
    paid, unpaid, paid_meanwhile = payout(), payout(), payout()
    paid.pay()
    cases = [dispute(debt).detail.case for debt in (paid, unpaid, paid_meanwhile)]
    paid_meanwhile.pay()
    for debt, case in zip((paid, unpaid, paid_meanwhile), cases, strict=True):
        debt.world.rule(case, Decision.REJECT)
    assert (paid.state, unpaid.state, paid_meanwhile.state) == ("CLOSED", "PAYABLE", "PAID")


def test_under_version_1_a_silent_panel_leaves_a_fresh_window_and_disputes_run_out():
    debt = payout(World(protocol_version=1))
    debt.pay()
    for _ in range(2):
        debt.world.wait("6d")
        assert dispute(debt).verdict == "CASE_OPENED"
        assert dispute(debt).verdict == "DUPLICATE_CASE"
        debt.world.wait("6d")
        assert (debt.state, debt.says) == ("PAID", "STOP complete")
    assert dispute(debt).verdict == "LIMIT_REACHED"
    debt.world.wait("7d")
    assert debt.state == "CLOSED"


def test_a_new_report_of_payment_can_always_be_disputed():
    debt = payout()
    for _ in range(2):
        debt.world.rule(dispute(debt).detail.case, Decision.UPHOLD)
    debt.pay()
    assert dispute(debt).verdict == "CASE_OPENED"


def test_many_false_reports_at_once_cannot_outlast_the_creditors_allowance_of_cases():
    unpaid = payout(World(protocol_version=1))
    lies = [payout(unpaid.world) for _ in range(5)]
    for debt in lies:
        debt.pay()
    assert {dispute(debt).verdict for debt in lies} == {"CASE_OPENED"}
    assert dispute(unpaid).cause == "open_cases"


def test_acknowledging_settles_the_dispute():
    debt = payout()
    debt.pay()
    case = dispute(debt).detail.case
    debt.world.do("buyer", Acknowledge(debt.id))
    assert (debt.world.case(case).state, debt.says) == ("SETTLED", "STOP complete")
    assert not debt.world.wait("14d").entries


@pytest.mark.parametrize("status", ["unknown", "failed"])
def test_an_acknowledgement_outranks_the_wallets_doubt(status):
    debt = payout()
    debt.pay(status)
    debt.retry()
    debt.world.do("buyer", Acknowledge(debt.id))
    assert debt.open().detail.decision == "STOP"


def test_a_panel_cannot_award_on_a_payout():
    debt = payout()
    assert debt.world.rule(dispute(debt).detail.case, Decision.AWARD, award=5).cause == "wrong_decision"


def test_a_debtor_can_let_a_wallet_pay_and_a_double_payment_shows():
    debt = payout()
    debt.world.do("shop", Authorize(debt.id, agents("wallet")))
    debt.spender = "wallet"
    debt.pay("failed")
    debt.retry()
    debt.pay()
    debt.world.do("buyer", Acknowledge(debt.id))
    debt.observe("shop", "paid", attempt=1)
    assert (debt.says, debt.owed) == ("STOP complete", {"overpayment": 40})
    assert debt.is_listed_as_debt_of("buyer")
