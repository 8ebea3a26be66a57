"""A buyer's x402 client signs a payment only when the gate allows it."""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, replace
from functools import partial

from x402 import x402Client, x402ClientSync
from x402.schemas import (
    AbortResult,
    PaymentAbortedError,
    PaymentCreatedContext,
    PaymentCreationContext,
    PaymentResponseContext,
)

from refundnet.client.clients import AsyncClient, Client
from refundnet.client.errors import ApiError, Unreachable
from refundnet.client.payment_results import result_of
from refundnet.client.payments import PaymentLike
from refundnet.client.rail import RailReport
from refundnet.client.routines import Routine
from refundnet.client.wallet import NOT_RECORDED
from refundnet.views.payments import Attempt, Payment, PaymentResult
from refundnet.x402.bridge import Assets, Bridge
from refundnet.x402.settlements import authorization_in, parse_units, rail_report
from refundnet_protocol.ledger.payments.facts import RailStatus
from refundnet_protocol.ledger.payments.gate import Decision
from refundnet_protocol.ledger.trades import canonical_reference


@dataclass
class Paying:
    """One `with buyer.paying(...)` block. `result` is None until a seller has asked for money."""

    payment: PaymentLike
    result: PaymentResult | None = None
    # The attempt that this block opened last, and the nonce of its signed payment.
    attempt: Attempt | None = None
    nonce: str = ""


class Buyer(Bridge):
    """Hooks into `payer`, which from then on pays only inside `paying`."""

    def __init__(
        self, client: Client | AsyncClient, payer: x402Client | x402ClientSync, assets: Assets
    ) -> None:
        super().__init__(client, assets, payer.create_payment_payload)
        self._current: ContextVar[Paying | None] = ContextVar("paying", default=None)
        payer.on_before_payment_creation(self._hook(self._before_signing))
        payer.on_after_payment_creation(self._hook(self._after_signing))
        payer.on_payment_response(self._hook(self._on_response))

    @contextmanager
    def paying(self, payment: PaymentLike) -> Iterator[Paying]:
        """Whatever this task or thread pays for in the block is an attempt at this declared payment."""
        token = self._current.set(paying := Paying(payment))
        try:
            yield paying
        finally:
            self._current.reset(token)

    def _before_signing(self, context: PaymentCreationContext) -> Routine[AbortResult | None]:
        paying, asked = self._current.get(), context.selected_requirements
        if paying is None:
            return AbortResult(
                "HOLD: pay inside `with buyer.paying(purchase)`, so that the gate can be asked"
            )
        amount, asset = yield from self._in_asset(asked.network, asked.asset, parse_units(asked.get_amount()))
        payment: Payment = yield partial(self._client.payment, paying.payment)
        if asset != payment.asset:
            return AbortResult(f"HOLD: the seller asks for {asset}, and the payment is in {payment.asset}")
        if payment.pay_to and canonical_reference(payment.pay_to) != canonical_reference(asked.pay_to):
            return AbortResult(f"HOLD: the seller's address is not the declared one, {payment.pay_to!r}")
        result: PaymentResult = yield partial(self._client.open_attempt, payment, amount)
        if result.decision != Decision.ALLOW:
            paying.result = result
            return AbortResult(f"{result.decision}: {result.directive}")
        paying.attempt, paying.nonce = result.attempt, ""
        paying.result = replace(result, decision=Decision.RECONCILE, directive=NOT_RECORDED, gate=None)
        return None

    def _after_signing(self, context: PaymentCreatedContext) -> Routine[None]:
        """Records the nonce that x402 chose. After a crash, the chain can be asked only by that nonce."""
        paying, signed = self._current.get(), authorization_in(context.payment_payload)
        if paying is None or paying.attempt is None or "nonce" not in signed:
            return
        paying.nonce, until = str(signed["nonce"]), signed.get("validBefore", signed.get("deadline"))
        yield from self._report(
            paying, RailReport.unknown(f"signed by {signed.get('from')}, good until {until}")
        )
        gate = paying.result.gate if paying.result else None
        # Whoever finds no nonce on the ledger may conclude that nothing was sent, and retry.
        if (
            gate is None
            or gate.rule != "outcome_unknown"
            or gate.attempts[-1].number != paying.attempt.number
        ):
            raise PaymentAbortedError(
                "RECONCILE: the attempt is no longer known to be open; nothing was sent"
            )

    def _on_response(self, context: PaymentResponseContext) -> Routine[None]:
        refusal = context.payment_required.error if context.payment_required else None
        report, paying = rail_report(context.settle_response, refusal), self._current.get()
        # The report made at signing says more than another `unknown` would.
        if paying and not (paying.nonce and report.status is RailStatus.UNKNOWN):
            yield from self._report(paying, report)

    def _report(self, paying: Paying, report: RailReport) -> Routine[None]:
        """Records a report. A failure is not raised: without the report the gate says `RECONCILE`."""
        attempt, before = paying.attempt, paying.result
        if attempt is None or before is None:
            return
        report = replace(report, rail_reference=report.rail_reference or paying.nonce)
        try:
            receipt = yield partial(
                self._client.observe,
                attempt,
                attempt.number,
                report.status,
                rail_reference=report.rail_reference,
                note=report.note,
            )
        except (Unreachable, ApiError) as error:
            paying.result = replace(before, error=error)
        else:
            paying.result = replace(result_of(receipt), attempt=attempt) if receipt.accepted else before
