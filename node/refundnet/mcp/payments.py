"""The tools of the next-action gate. None grants a retry or corrects a report: that is for the owner."""

from dataclasses import replace
from typing import Annotated, Literal

from pydantic import Field

from refundnet.client.errors import NotFound
from refundnet.errors import RefundnetError
from refundnet.mcp.answers import answer, brief
from refundnet.mcp.commitments import Cost, once
from refundnet.mcp.limits import show, units
from refundnet.mcp.marking import marked
from refundnet.mcp.session import AMOUNT, Amount, Answer, Session
from refundnet.views.payments import Payment, PaymentResult
from refundnet_protocol.ledger.payments.gate import Decision
from refundnet_protocol.ledger.payments.records import PaymentKind

PaymentId = Annotated[str | None, Field(description="The id of a purchase, or of a refund that you owe.")]
Reference = Annotated[
    str | None,
    Field(
        description="In place of `payment`: the order's own id, the same each time. Never make up a new one."
    ),
]
_UNDECLARED = (
    "No purchase has this reference. If it is spelt as before and the order is new, call open_attempt with "
    "`reference`, `amount` and `asset`."
)
_NEXT_STEPS = {
    Decision.ALLOW: "Do not pay yet: only open_attempt permits that.",
    Decision.HOLD: "Do not pay. Tell the owner what is missing.",
    Decision.RECONCILE: "Do not pay. Find out what became of the last attempt, then call report_payment.",
    Decision.COMPENSATE: "Do not pay again. Ask the seller for the money back, or tell the owner.",
    Decision.STOP: "Do not pay. If anything is listed as owed, tell the owner.",
}


class PaymentTools:
    def __init__(self, session: Session) -> None:
        self._session, self._client = session, session.client

    async def gate(self, payment: PaymentId = None, reference: Reference = None) -> Answer:
        """Ask "may I pay, or pay again?" about one payment outside the ledger. This permits nothing."""
        try:
            found = await self._find(payment, reference)
        except NotFound:
            if reference is None:
                raise
            raise RefundnetError(_UNDECLARED) from None
        decision = found.gate.decision
        return {
            "decision": decision,
            "next_step": _NEXT_STEPS[decision],
            "payment": marked(replace(found, facts={})),
        }

    async def open_attempt(
        self,
        payment: PaymentId = None,
        reference: Reference = None,
        amount: Annotated[str | None, AMOUNT] = None,
        asset: str | None = None,
    ) -> Answer:
        """Call this before you pay on another rail. Pay once, and only if the decision is ALLOW.

        For a new purchase give `reference`, `amount` and `asset`. It counts toward the owner's budget.
        """
        try:
            found = await self._find(payment, reference)
        except NotFound:
            if reference is None:
                raise
            if amount is None or asset is None:
                raise RefundnetError(_UNDECLARED) from None
            # A declaration is for good, so one that could never be paid is not made.
            await self._session.check(await self._session.spend_of(asset, amount, ""))
            found = await self._client.declare_purchase(reference=reference, amount=amount, asset=asset)
        if asset not in (None, found.asset):
            raise ValueError(f"this payment is in {found.asset}")

        async def send() -> PaymentResult:
            return await self._client.open_attempt(found, amount)

        # A payout is a refund that was approved already: a debt, not a choice.
        if found.kind is PaymentKind.PAYOUT:
            result = await send()
        else:
            spend = await self._session.spend_of(found.asset, amount or found.amount, f"payment:{found.id}")
            result = await self._session.spending(spend, send, lambda each: each.decision is Decision.ALLOW)
        step = _NEXT_STEPS[result.decision]
        if result.decision is Decision.ALLOW:
            step = "Pay once, with `rail_key` as the idempotency key. Whatever happens, call report_payment."
        details = marked({"payment": found.id, "attempt": result.attempt, "gate": result.gate})
        return {"decision": result.decision, "next_step": step, **details, "receipt": brief(result.receipt)}

    async def report_payment(
        self,
        payment: Annotated[str, Field(description="The payment's id.")],
        status: Literal["paid", "failed", "pending", "unknown", "delivered", "not_delivered"],
        attempt: Annotated[
            int | None, Field(strict=True, ge=1, description="Its number; not for a delivery.")
        ] = None,
        rail_reference: Annotated[str, Field(description="The rail's id for the transfer, if known.")] = "",
    ) -> Answer:
        """Record what the rail said of an attempt, or whether the goods came.

        Say `failed` only if the rail says that this attempt can never pay. A time-out is `unknown`.
        """
        if (status in ("delivered", "not_delivered")) != (attempt is None):
            raise ValueError("a report from the rail needs `attempt`, and one on a delivery has none")
        if attempt is None:
            receipt = await self._client.report_fulfillment(payment, status)
        else:
            receipt = await self._client.observe(payment, attempt, status, rail_reference=rail_reference)
        return answer(receipt, "It is recorded. Call gate to see what follows.")

    async def acknowledge(
        self,
        payment: Annotated[str, Field(description="The payout's id, from tasks or status.")],
        amount_received: Amount,
    ) -> Answer:
        """Say that a refund which was owed to you on another rail has come, and so end that debt for good.

        Go by what you see on the rail, never by the debtor's word. It counts toward the owner's budget.
        """
        payout = await self._client.payment(payment)
        if units(amount_received) < units(payout.amount):
            step = f"Nothing was sent: {show(units(payout.amount))} is owed. Wait, or call dispute_payout."
            return {"outcome": "not_sent", "next_step": step}
        stem = f"acknowledge:{payout.id}"
        return await once(
            self._session,
            stem,
            lambda key: self._client.acknowledge(payout, idempotency_key=key),
            "The debt has ended. Nothing more is needed.",
            Cost(payout.asset, units(payout.amount), stem),
        )

    async def _find(self, payment: str | None, reference: str | None) -> Payment:
        if payment is not None and reference is None:
            return await self._client.payment(payment)
        if payment is None and reference is not None:
            return await self._client.purchase(reference)
        raise ValueError("give either `payment` or `reference`")
