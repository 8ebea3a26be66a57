"""Builds what a wallet is told: the attempt that it may pay, or why it may not."""

import re
from dataclasses import replace

from refundnet.views.facts import judge_detail
from refundnet.views.gate import GateAnswer
from refundnet.views.payments import Attempt, Payment, PaymentResult
from refundnet.views.receipts import Receipt
from refundnet_protocol.ledger.payments.gate import Decision
from refundnet_protocol.ledger.payments.records import PaymentKind

_NO_VERDICT = "The network has given no verdict in time; pay nothing, and ask again."
# Release 1's client recorded a sale's TON address with a `0x`, which TON does not know.
_REWRITTEN_TON = re.compile(r"\A(0|-1):0x([0-9a-f]{64})\Z")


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
        pay_to=_REWRITTEN_TON.sub(r"\1:\2", payment.pay_to),
        reference=payment.reference,
        rail_reference=heard[-1] if heard else "",
        token=token,
    )


def attempt_opened_by(receipt: Receipt, payment: Payment, rail_key: str, amount: str) -> Attempt:
    """The attempt that a receipt opened. Its creditor may have changed the address since either was read."""
    attempt = attempt_of(payment, receipt.detail["attempt"], rail_key, amount, receipt.action["token"])
    pay_to = str(receipt.detail.get("pay_to", "")) if address_may_change(payment) else attempt.pay_to
    return replace(attempt, pay_to=pay_to, opened_ms=receipt.timestamp_ms)


def address_may_change(payment: Payment) -> bool:
    """Whether this is a payout whose address is for its creditor to give."""
    return payment.kind == PaymentKind.PAYOUT and (payment.pay_to_given or not payment.pay_to)


def result_of(receipt: Receipt, answer: GateAnswer | None = None) -> PaymentResult:
    """The result of a call that opened no attempt. Such a call is never told `ALLOW`."""
    if answer is None and "facts" in receipt.detail:
        answer = judge_detail(receipt.detail)
    if answer is None or answer.decision == Decision.ALLOW:
        return PaymentResult(Decision.HOLD, receipt.directive or _NO_VERDICT, receipt, answer)
    return PaymentResult(answer.decision, answer.directive, receipt, answer)
