"""A payout's states. The debtor's side can say that it paid; only the creditor or time ends the debt."""

from refundnet_protocol.ledger import deadlines, log
from refundnet_protocol.ledger.payments import reasons
from refundnet_protocol.ledger.payments.facts import Authority, Facts, PayoutState
from refundnet_protocol.ledger.payments.findings import find_attempts, paid_attempts
from refundnet_protocol.ledger.payments.records import PAYMENTS, Payment, add_payment, judged, save_payment
from refundnet_protocol.ledger.state import State

DISPUTE_WINDOW = "payout_dispute_window"

# Every change of state that can happen. A report of payment that is withdrawn brings the debt back.
TRANSITIONS: dict[PayoutState, tuple[PayoutState, ...]] = {
    PayoutState.PAYABLE: (PayoutState.PAID, PayoutState.DISPUTED, PayoutState.ACKNOWLEDGED),
    PayoutState.PAID: (
        PayoutState.PAYABLE,
        PayoutState.DISPUTED,
        PayoutState.CLOSED,
        PayoutState.ACKNOWLEDGED,
    ),
    PayoutState.DISPUTED: (
        PayoutState.PAYABLE,
        PayoutState.PAID,
        PayoutState.CLOSED,
        PayoutState.ACKNOWLEDGED,
    ),
    PayoutState.CLOSED: (PayoutState.PAYABLE, PayoutState.ACKNOWLEDGED),
    PayoutState.ACKNOWLEDGED: (),
}


def first_facts(debtor: bytes, amount: int) -> Facts:
    return Facts(
        amount, Authority((debtor,)), sources=(debtor,), needs_delivery=False, payout=PayoutState.PAYABLE
    )


def add(state: State, payment: Payment) -> None:
    add_payment(state, payment)
    log.remember(state, payment.id, payment.receipt)
    announce(state, payment, reasons.PAYOUT_OPENED)


def move(state: State, payment: Payment, to: PayoutState) -> Payment:
    """The time to dispute runs only while a payout is `PAID`."""
    if payment.facts.payout is None or to not in TRANSITIONS[payment.facts.payout]:
        raise RuntimeError(f"a rule moved a payout from {payment.facts.payout} to {to}")
    if payment.closes_at_ms is not None:
        deadlines.unschedule(state, payment.closes_at_ms, DISPUTE_WINDOW, payment.id)
    closes_at_ms = None
    if to is PayoutState.PAID and not is_contested(state, payment):
        closes_at_ms = state.clock_ms + state.policy.payout_dispute_window_ms
        deadlines.schedule(state, closes_at_ms, DISPUTE_WINDOW, payment.id)
    return payment.with_facts(payout=to)._replace(closes_at_ms=closes_at_ms)


def is_contested(state: State, payment: Payment) -> bool:
    """Whether only a ruling or its creditor's word can close it. A creditor has to object only once."""
    return state.rules.contested_payouts_stay_open and payment.case is not None


def reported_paid(state: State, payment: Payment) -> tuple[int, ...]:
    return paid_attempts(find_attempts(payment.facts, state.rules))


def follow_reports(state: State, payment: Payment) -> Payment:
    """Move a payout to the state that its reports of payment now imply. A purchase is returned unchanged."""
    now = payment.facts.payout
    if now is PayoutState.PAYABLE and reported_paid(state, payment):
        return move(state, payment, PayoutState.PAID)._replace(disputes=0)
    if now in (PayoutState.PAID, PayoutState.CLOSED) and not reported_paid(state, payment):
        return move(state, payment, PayoutState.PAYABLE)
    return payment


def announce(state: State, payment: Payment, kind: log.NoticeKind) -> None:
    save_payment(state, payment)
    log.notify(state, kind, payment.id, payment.parties, judged(state, payment), payment.asset)


def on_window_end(state: State, payment_id: bytes) -> None:
    payment = state.need(PAYMENTS, payment_id)
    if state.rules.only_the_best_source_overrules and not reported_paid(state, payment):
        # Version 1 took it for paid, on reports that contradict each other.
        announce(state, move(state, payment, PayoutState.PAYABLE), reasons.PAYOUT_OWED_AGAIN)
    elif is_contested(state, payment):
        # Its window began under version 1.
        save_payment(state, payment._replace(closes_at_ms=None))
    else:
        announce(state, move(state, payment, PayoutState.CLOSED), reasons.PAYOUT_CLOSED)
