"""This domain's rows in the ledger's tables."""

from collections.abc import Callable
from typing import Any

from refundnet_protocol.ledger.deadlines import Handlers
from refundnet_protocol.ledger.outcomes import ActionKind, Call, Outcome
from refundnet_protocol.ledger.payments import attempts, authority, creditor, payouts, reasons
from refundnet_protocol.ledger.payments.records import PAYMENTS, Payment
from refundnet_protocol.ledger.state import State


def _on_payment(
    rule: Callable[[State, Call, Payment, Any], Outcome],
) -> Callable[[State, Call, Any], Outcome]:
    def run(state: State, call: Call, action: Any) -> Outcome:
        payment = state.get(PAYMENTS, action.payment)
        if payment is None:
            return Outcome(reasons.UNKNOWN_PAYMENT, subject=action.payment)
        return rule(state, call, payment, action)

    return run


ACTIONS = (
    ActionKind("declare_purchase", authority.DeclarePurchase, authority.declare, authority.check_declaration),
    ActionKind("authorize", authority.Authorize, _on_payment(authority.authorize), authority.check_agents),
    ActionKind("revoke", authority.Revoke, _on_payment(authority.revoke)),
    ActionKind("decide_retry", authority.DecideRetry, _on_payment(authority.decide_retry)),
    ActionKind("open_attempt", attempts.OpenAttempt, _on_payment(attempts.open_attempt)),
    ActionKind("observe", attempts.Observe, _on_payment(attempts.observe)),
    ActionKind(
        "report_fulfillment",
        attempts.ReportFulfillment,
        _on_payment(attempts.report_fulfillment),
        attempts.check_fulfillment,
    ),
    ActionKind("record_decision", attempts.RecordDecision, _on_payment(attempts.record_decision)),
    ActionKind("acknowledge", creditor.Acknowledge, _on_payment(creditor.acknowledge)),
    ActionKind("dispute_payout", creditor.DisputePayout, _on_payment(creditor.dispute)),
    ActionKind(
        "set_payout_address",
        creditor.SetPayoutAddress,
        _on_payment(creditor.set_address),
        creditor.check_new_address,
        since=2,
    ),
)
DEADLINES: Handlers = {payouts.DISPUTE_WINDOW: payouts.on_window_end}
