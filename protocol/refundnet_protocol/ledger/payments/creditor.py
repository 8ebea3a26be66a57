"""What only a payout's creditor may state: that the money came, or that it did not.

Neither a dispute nor a ruling ever opens the gate. When a panel upholds the debt, the debtor still has to
withdraw its report of payment and grant a retry: nobody else can make its wallet pay a second time.
"""

from typing import NamedTuple

from refundnet_protocol.ledger.cases import lifecycle as cases
from refundnet_protocol.ledger.cases import reasons as case_reasons
from refundnet_protocol.ledger.cases.records import CASES, Case, CaseKind, CaseState, Decision
from refundnet_protocol.ledger.outcomes import Call, Outcome
from refundnet_protocol.ledger.payments import payouts, reasons
from refundnet_protocol.ledger.payments.facts import PayoutState
from refundnet_protocol.ledger.payments.records import PAYMENTS, Payment, accept
from refundnet_protocol.ledger.records import TRADES
from refundnet_protocol.ledger.state import State, Table
from refundnet_protocol.limits import Note
from refundnet_protocol.schema import Digest


class Acknowledge(NamedTuple):
    payment: Digest


class DisputePayout(NamedTuple):
    payment: Digest
    note: Note = ""


class _Questioned(NamedTuple):
    attempts: tuple[int, ...]


# By open case: the reports of payment that it is about. One made while it is open gets its own time.
_QUESTIONED = Table("questioned_attempts", _Questioned)


def acknowledge(state: State, call: Call, payment: Payment, action: Acknowledge) -> Outcome:
    if call.signer != payment.creditor:
        return payment.refuse(reasons.NOT_THE_CREDITOR)
    if payment.facts.payout is PayoutState.ACKNOWLEDGED:
        return payment.refuse(reasons.ALREADY_ACKNOWLEDGED)
    if payment.facts.payout is PayoutState.DISPUTED and payment.case:
        state.delete(_QUESTIONED, payment.case)
        cases.close_without_ruling(state, state.need(CASES, payment.case), CaseState.SETTLED)
    payment = payouts.move(state, payment.with_facts(contested=()), PayoutState.ACKNOWLEDGED)
    return accept(state, call, payment, reasons.ACKNOWLEDGED)


def dispute(state: State, call: Call, payment: Payment, action: DisputePayout) -> Outcome:
    now = payment.facts.payout
    if call.signer != payment.creditor or payment.trade is None:
        return payment.refuse(reasons.NOT_THE_CREDITOR)
    if now is PayoutState.ACKNOWLEDGED:
        return payment.refuse(reasons.ALREADY_ACKNOWLEDGED)
    if now is PayoutState.CLOSED:
        return payment.refuse(reasons.TOO_LATE)
    if now is PayoutState.DISPUTED and payment.case:
        return payment.refuse(case_reasons.ALREADY_OPEN)._replace(
            detail=case_reasons.CaseDetail(payment.case)
        )
    if payment.disputes >= reasons.MAX_DISPUTES:
        return payment.refuse(reasons.TOO_MANY_DISPUTES)
    # The limit on open cases applies only while the payout is not reported paid. If it applied afterwards, a
    # debtor could report many payouts paid at once, and most would close before the creditor was allowed to
    # dispute them.
    if now is PayoutState.PAYABLE and not cases.may_start_case(state, call.signer):
        return payment.refuse(case_reasons.TOO_MANY_OPEN)
    record = state.need(TRADES, payment.trade)
    case = cases.open_case(
        state,
        call,
        CaseKind.PAYOUT,
        record,
        started_by=call.signer,
        refunder=payment.owner,
        subject=payment.id,
    )
    questioned = payouts.reported_paid(payment)
    state.put(_QUESTIONED, case.id, _Questioned(questioned))
    payment = payment.with_facts(contested=(*payment.facts.contested, *questioned))
    payment = payouts.move(state, payment, PayoutState.DISPUTED)
    payment = payment._replace(case=case.id, disputes=payment.disputes + 1)
    outcome = accept(state, call, payment, reasons.DISPUTED)
    return outcome._replace(detail=outcome.detail._replace(case=case.id))


def on_case_ended(state: State, case: Case) -> None:
    """`uphold` leaves the debt owed. `reject` accepts the payment that was questioned, if it still stands."""
    payment = state.need(PAYMENTS, case.subject or b"")
    questioned = state.need(_QUESTIONED, case.id).attempts
    state.delete(_QUESTIONED, case.id)
    decision = case.ruling.decision if case.ruling else None
    if decision is not Decision.UPHOLD:
        contested = tuple(number for number in payment.facts.contested if number not in questioned)
        payment = payment.with_facts(contested=contested)
    paid = payouts.reported_paid(payment)
    if decision is Decision.REJECT and any(number in questioned for number in paid):
        payment = payouts.move(state, payment, PayoutState.CLOSED)
    else:
        payment = payouts.move(state, payment, PayoutState.PAID if paid else PayoutState.PAYABLE)
        if any(number not in questioned for number in paid):
            payment = payment._replace(disputes=0)
    payouts.announce(state, payment, reasons.PAYOUT_RULED)
