"""What only a payout's creditor may state: where the money should go, and whether it came.

Neither a dispute nor a ruling ever opens the gate. When a panel upholds the debt, the debtor still has to
withdraw its report of payment and grant a retry: nobody else can make its wallet pay a second time.

Once a payout has been disputed, the clock never closes it. A debtor that has paid would then depend on its
creditor's goodwill, so it too may ask a panel to rule on a report that stands.
"""

from typing import NamedTuple

from refundnet_protocol.encoding import Malformed
from refundnet_protocol.ledger.cases import lifecycle as cases
from refundnet_protocol.ledger.cases import queue
from refundnet_protocol.ledger.cases import reasons as case_reasons
from refundnet_protocol.ledger.cases.records import CASES, Case, CaseKind, CaseState, Decision
from refundnet_protocol.ledger.outcomes import Call, Outcome
from refundnet_protocol.ledger.payments import payouts, reasons
from refundnet_protocol.ledger.payments.authority import has_failed
from refundnet_protocol.ledger.payments.facts import PayoutState
from refundnet_protocol.ledger.payments.records import PAYMENTS, Payment, accept
from refundnet_protocol.ledger.records import TRADES
from refundnet_protocol.ledger.state import State, Table
from refundnet_protocol.limits import Note, Reference
from refundnet_protocol.schema import Digest


class Acknowledge(NamedTuple):
    payment: Digest


class DisputePayout(NamedTuple):
    payment: Digest
    note: Note = ""


class SetPayoutAddress(NamedTuple):
    payment: Digest
    pay_to: Reference


class _Questioned(NamedTuple):
    attempts: tuple[int, ...]


# By open case: the reports of payment that it is about. One made while it is open gets its own time.
_QUESTIONED = Table("questioned_attempts", _Questioned)


def check_address(pay_to: str) -> None:
    """Raises `Malformed`. The ledger knows no rail's form of address, and keeps each as it was given."""
    if not pay_to.isascii() or not pay_to.isprintable() or pay_to != pay_to.strip():
        raise Malformed("pay_to: an address is printable ASCII, with no space around it")


def check_new_address(action: SetPayoutAddress, network: bytes) -> None:
    check_address(action.pay_to)


def set_address(state: State, call: Call, payment: Payment, action: SetPayoutAddress) -> Outcome:
    """A wrong address can be put right, but never while money may be on its way to it or has arrived."""
    facts = payment.facts
    if call.signer != payment.creditor:
        return payment.refuse(reasons.NOT_THE_CREDITOR)
    if facts.payout is PayoutState.ACKNOWLEDGED:
        return payment.refuse(reasons.ALREADY_ACKNOWLEDGED)
    if payment.pay_to and not payment.pay_to_given:
        return payment.refuse(reasons.ADDRESS_IN_TERMS)
    backing = state.policy.backing(payment.asset) if payment.is_redemption else None
    if backing and not backing.can_pay(action.pay_to):
        return payment.refuse(reasons.UNPAYABLE_ADDRESS)
    if (facts.attempts or facts.observations) and not has_failed(state, payment):
        return payment.refuse(reasons.ADDRESS_IN_USE)
    return accept(state, call, payment._replace(pay_to=action.pay_to, pay_to_given=True), reasons.ADDRESS_SET)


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
    if payment.is_redemption:
        return payment.refuse(reasons.NO_PANEL_FOR_ISSUER)
    now = payment.facts.payout
    seeks_closure = (
        call.signer == payment.owner and now is PayoutState.PAID and payouts.is_contested(state, payment)
    )
    if payment.trade is None or not (call.signer == payment.creditor or seeks_closure):
        return payment.refuse(reasons.NOT_THE_CREDITOR)
    if now is PayoutState.ACKNOWLEDGED:
        return payment.refuse(reasons.ALREADY_ACKNOWLEDGED)
    if now is PayoutState.CLOSED:
        return payment.refuse(reasons.TOO_LATE)
    if now is PayoutState.DISPUTED and payment.case:
        case = state.need(CASES, payment.case)
        if not case.queued or case.started_by == call.signer:
            return payment.refuse(case_reasons.ALREADY_OPEN)._replace(detail=case_reasons.CaseDetail(case.id))
        # The debtor asked first, and must not be able to keep the case at the back of its own queue.
        return _accept_dispute(state, call, payment, queue.ask(state, case, call.signer))
    if refusal := _why_not_again(state, call, payment):
        return refusal
    record = state.need(TRADES, payment.trade)
    case = cases.open_case(
        state,
        call,
        CaseKind.PAYOUT,
        record,
        started_by=call.signer,
        refunder=payment.owner,
        subject=payment.id,
        queued=queue.must_wait(state, call.signer),
    )
    if case.queued:
        queue.ask(state, case, call.signer)
    questioned = payouts.reported_paid(state, payment)
    state.put(_QUESTIONED, case.id, _Questioned(questioned))
    payment = payment.with_facts(contested=(*payment.facts.contested, *questioned))
    payment = payouts.move(state, payment, PayoutState.DISPUTED)
    payment = payment._replace(case=case.id, disputes=payment.disputes + 1)
    return _accept_dispute(state, call, payment, case)


def _why_not_again(state: State, call: Call, payment: Payment) -> Outcome | None:
    is_unpaid = payment.facts.payout is PayoutState.PAYABLE
    if state.rules.contested_payouts_stay_open:
        # After a ruling, only a new report of payment is a new question. A silent panel has answered none.
        last = state.need(CASES, payment.case) if payment.case else None
        if is_unpaid and last and last.ruling:
            detail = case_reasons.CaseDetail(last.id)
            return payment.refuse(case_reasons.ALREADY_DECIDED)._replace(detail=detail)
        return None
    if payment.disputes >= reasons.MAX_DISPUTES:
        return payment.refuse(reasons.TOO_MANY_DISPUTES)
    # The limit on open cases applies only while the payout is not reported paid. If it applied afterwards, a
    # debtor could report many payouts paid at once, and most would close before the creditor was allowed to
    # dispute them.
    if is_unpaid and not cases.may_start_case(state, call.signer):
        return payment.refuse(case_reasons.TOO_MANY_OPEN)
    return None


def _accept_dispute(state: State, call: Call, payment: Payment, case: Case) -> Outcome:
    outcome = accept(state, call, payment, reasons.DISPUTE_QUEUED if case.queued else reasons.DISPUTED)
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
    paid = payouts.reported_paid(state, payment)
    if decision is Decision.REJECT and any(number in questioned for number in paid):
        payment = payouts.move(state, payment, PayoutState.CLOSED)
    else:
        payment = payouts.move(state, payment, PayoutState.PAID if paid else PayoutState.PAYABLE)
        if any(number not in questioned for number in paid):
            payment = payment._replace(disputes=0)
    payouts.announce(state, payment, reasons.PAYOUT_RULED)
