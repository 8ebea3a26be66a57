"""Opening an attempt, and the reports of what came of it.

A report on an attempt is taken from the payment's owner, from the sources that the owner declared, and
from the spender that opened that attempt. Another spender knows nothing of it, and a seller's word counts
only if the owner chose to trust it.
"""

from typing import Annotated, NamedTuple

from refundnet_protocol.encoding import Malformed, ordered
from refundnet_protocol.hashing import digest
from refundnet_protocol.ledger import log
from refundnet_protocol.ledger.outcomes import Call, Outcome
from refundnet_protocol.ledger.payments import gate, payouts, reasons
from refundnet_protocol.ledger.payments.authority import has_failed
from refundnet_protocol.ledger.payments.facts import (
    OUTSIDE,
    REMEDIES,
    Attempt,
    AttemptNumber,
    Delivery,
    Fulfillment,
    Observation,
    RailStatus,
    Remedy,
    standing,
)
from refundnet_protocol.ledger.payments.findings import DebtKind, paid_attempts
from refundnet_protocol.ledger.payments.records import Payment, accept, judged, save_payment
from refundnet_protocol.ledger.state import State
from refundnet_protocol.limits import MAX_REFERENCE_BYTES, Note
from refundnet_protocol.schema import Amount, Digest, Size

TOKEN_BYTES = 16


class OpenAttempt(NamedTuple):
    payment: Digest
    amount: Amount
    # Random, and new for each call. Without it, a second worker under the same key and idempotency key
    # would be handed the first one's receipt, and both would pay.
    token: Annotated[bytes, Size(TOKEN_BYTES, TOKEN_BYTES)]


class Observe(NamedTuple):
    payment: Digest
    attempt: AttemptNumber
    status: RailStatus
    # The rail's own name for the transfer, such as a transaction's hash.
    rail_reference: Annotated[str, Size(0, MAX_REFERENCE_BYTES)] = ""
    note: Note = ""
    correction: bool = False


class ReportFulfillment(NamedTuple):
    payment: Digest
    status: Fulfillment
    note: Note = ""
    # With a report on delivery, from the owner: withdraws the report that the money came back.
    correction: bool = False


class RecordDecision(NamedTuple):
    """Puts the gate's present decision in the log, where an evidence pack can prove it."""

    payment: Digest


def rail_key_of(payment: bytes, attempt: int, token: bytes) -> bytes:
    """The idempotency key under which an attempt is paid on its rail."""
    return digest(b"rail-key/1", payment + ordered(attempt) + token)


def open_attempt(state: State, call: Call, payment: Payment, action: OpenAttempt) -> Outcome:
    facts = payment.facts_at(state.clock_ms)
    if call.signer not in payment.spenders:
        return payment.refuse(reasons.NOT_A_SPENDER)
    detail = judged(state, payment)
    if detail.decision is not gate.Decision.ALLOW:
        return Outcome(reasons.NOT_ALLOWED[detail.rule], detail, payment.id, payment.asset)
    if action.amount > facts.amount:
        return payment.refuse(reasons.OVER_LIMIT)
    if facts.payout and action.amount < facts.amount:
        return payment.refuse(reasons.NOT_IN_FULL)
    number = len(facts.attempts) + 1
    rail_key = rail_key_of(payment.id, number, action.token)
    attempts = (*facts.attempts, Attempt(call.signer, action.amount, rail_key))
    save_payment(state, payment.with_facts(attempts=attempts, retry=None))
    log.remember(state, payment.id, call.sequence)
    detail = detail._replace(attempt=number, rail_key=rail_key)
    return Outcome(reasons.OPENED, detail, payment.id, payment.asset, payment.parties)


def observe(state: State, call: Call, payment: Payment, action: Observe) -> Outcome:
    facts = payment.facts
    if action.attempt > len(facts.attempts):
        return payment.refuse(reasons.NO_SUCH_ATTEMPT)
    opener = None if action.attempt == OUTSIDE else facts.attempts[action.attempt - 1].spender
    if call.signer not in (payment.owner, opener, *facts.sources):
        return payment.refuse(reasons.NOT_A_SOURCE)
    report = Observation(call.signer, action.attempt, action.status, action.correction, receipt=call.sequence)
    if action.status is RailStatus.FAILED and state.rules.failures_need_a_source:
        report = report._replace(needs_source=_is_not_believed(payment, call.signer))
    payment = payment.with_facts(observations=standing((*facts.observations, report)))
    # A grant was given for the failure as it stood then. It must not come back to life later.
    if facts.retry and facts.retry.granted and not has_failed(state, payment):
        payment = payment.with_facts(retry=None)
    return accept(state, call, payouts.follow_reports(state, payment), reasons.OBSERVED)


def report_fulfillment(state: State, call: Call, payment: Payment, action: ReportFulfillment) -> Outcome:
    if action.status in REMEDIES:
        return _report_remedy(state, call, payment, action.status)
    facts = payment.facts
    if call.signer not in (payment.owner, *facts.sources, *(each.spender for each in facts.attempts)):
        return payment.refuse(reasons.NOT_A_SOURCE)
    if not facts.needs_delivery:
        return payment.refuse(reasons.NO_DELIVERY)
    if not facts.attempts and not facts.observations:
        return payment.refuse(reasons.NOTHING_TRIED)
    others = (each for each in facts.deliveries if each.source != call.signer)
    payment = payment.with_facts(deliveries=(*others, Delivery(call.signer, action.status)))
    if action.correction and call.signer == payment.owner:
        payment = payment.with_facts(remedy=None)
    return accept(state, call, payment, reasons.FULFILLMENT)


def record_decision(state: State, call: Call, payment: Payment, action: RecordDecision) -> Outcome:
    if call.signer not in (payment.owner, payment.receiver, *payment.spenders, *payment.facts.sources):
        return payment.refuse(reasons.NO_ROLE)
    return Outcome(reasons.DECISION, judged(state, payment), payment.id, payment.asset)


def check_fulfillment(action: ReportFulfillment, network: bytes) -> None:
    if action.status is Fulfillment.NOT_REQUIRED:
        raise Malformed("status: whether a delivery is required is said when the purchase is declared")


def _is_not_believed(payment: Payment, reporter: bytes) -> bool:
    """An owner that is itself a source needs no report of its own: it gives its word by granting a retry."""
    believed = payment.facts.believed_sources
    return bool(believed) and payment.owner not in believed and reporter not in (payment.owner, *believed)


def _report_remedy(state: State, call: Call, payment: Payment, status: Fulfillment) -> Outcome:
    """Accepted once for each debt, and only from the side that gets the money back."""
    facts, answer = payment.facts, gate.decide(payment.facts, state.rules)
    paid = paid_attempts(answer.attempts)
    payers = (facts.attempts[number - 1].spender for number in paid if number != OUTSIDE)
    if call.signer not in (payment.owner, *payers):
        return payment.refuse(reasons.NOT_THE_BUYER)
    if all(debt.kind in (DebtKind.PAYOUT, DebtKind.IN_DOUBT) for debt in answer.owed):
        return payment.refuse(reasons.NOTHING_DUE)
    remedy = Remedy(status, sum(map(facts.amount_of, paid)))
    return accept(state, call, payment.with_facts(remedy=remedy), reasons.FULFILLMENT)
