"""Builds what a wallet is told: the attempt that it may pay, or why it may not."""

from refundnet.views.facts import judge_facts
from refundnet.views.gate import GateAnswer
from refundnet.views.payments import Attempt, Payment, PaymentResult
from refundnet.views.receipts import Receipt
from refundnet_protocol.ledger.payments.gate import Decision

_NO_VERDICT = "The network has given no verdict in time; pay nothing, and ask again."


def attempt_of(payment: Payment, number: int, rail_key: str, amount: str, token: str = "") -> Attempt:
    """What a wallet needs for one attempt at a payment."""
    heard = [
        each.rail_reference
        for each in payment.reports or ()
        if each.attempt == number and each.rail_reference
    ]
    return Attempt(
        payment=payment.id,
        number=number,
        rail_key=rail_key,
        amount=amount,
        asset=payment.asset,
        receiver=payment.receiver,
        pay_to=payment.pay_to,
        reference=payment.reference,
        rail_reference=heard[-1] if heard else "",
        token=token,
    )


def result_of(receipt: Receipt, answer: GateAnswer | None = None) -> PaymentResult:
    """The result of a call that opened no attempt. Such a call is never told `ALLOW`."""
    if answer is None and "facts" in receipt.detail:
        answer = judge_facts(receipt.detail["facts"])
    if answer is None or answer.decision == Decision.ALLOW:
        return PaymentResult(Decision.HOLD, receipt.directive or _NO_VERDICT, receipt, answer)
    return PaymentResult(answer.decision, answer.directive, receipt, answer)
