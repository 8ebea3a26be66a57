"""A buyer's x402 client sends a payment only when the gate allows it and the ledger knows of it."""

import time
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, replace
from functools import partial
from typing import TYPE_CHECKING

from x402 import x402Client, x402ClientSync
from x402.schemas import (
    PaymentAbortedError,
    PaymentCreatedContext,
    PaymentCreationContext,
    PaymentCreationFailureContext,
    PaymentPayload,
    PaymentRequirements,
    PaymentResponseContext,
)

from refundnet.client.clients import AsyncClient, Client
from refundnet.client.errors import ApiError, Unreachable
from refundnet.client.payment_results import result_of
from refundnet.client.payments import PaymentLike
from refundnet.client.rail import RailReport, stamp
from refundnet.client.routines import Routine
from refundnet.client.wallet import NOT_RECORDED
from refundnet.views.gate import GateAnswer
from refundnet.views.payments import Attempt, Payment, PaymentResult
from refundnet.x402.bridge import Assets, Bridge, same_address
from refundnet.x402.payloads import BATCHED, SCHEMES, Requirements, Signed, parse_units, read_signed
from refundnet.x402.settlements import rail_report
from refundnet.x402.terms import RefundTerms, read_terms
from refundnet_protocol.amounts import parse_amount
from refundnet_protocol.durations import SECOND_MS, parse_duration
from refundnet_protocol.ledger.payments.facts import RailStatus
from refundnet_protocol.ledger.payments.gate import Decision

if TYPE_CHECKING:
    from refundnet.rails.evm import EvmRail

# A scheme may read another clock than ours, such as a chain's.
_CLOCK_SLACK_S = 60


@dataclass
class Paying:
    """One `with buyer.paying(...)` block. `result` is None until a seller has asked for money."""

    payment: PaymentLike
    result: PaymentResult | None = None
    # The attempt that this block opened last, and the nonce of its signed payment.
    attempt: Attempt | None = None
    nonce: str = ""
    # What the seller's last 402 answer said of refunds.
    terms: RefundTerms | None = None


class Buyer(Bridge):
    """Hooks into `payer`, which from then on pays only inside `paying`.

    Nothing is signed for longer than `max_lifetime`. With the `rail` of the paying account, an EIP-3009
    payment is signed under its attempt's key, so that a `Reconciler` on that rail can settle it.
    """

    def __init__(
        self,
        client: Client | AsyncClient,
        payer: x402Client | x402ClientSync,
        assets: Assets,
        *,
        rail: "EvmRail | None" = None,
        max_lifetime: str = "1h",
    ) -> None:
        super().__init__(client, assets, payer.create_payment_payload, rail)
        self._lifetime_s = parse_duration(max_lifetime) // SECOND_MS
        if self._lifetime_s < 1:
            raise ValueError('max_lifetime is a duration of at least a second, such as "10m"')
        self._current: ContextVar[Paying | None] = ContextVar("paying", default=None)
        # The attempt of the payload that is being made. Several tasks may share a `Paying`, but never this.
        self._unsent: ContextVar[Attempt | None] = ContextVar("unsent", default=None)
        payer.register_policy(self._choose)
        payer.on_before_payment_creation(self._hook(self._before_signing))
        payer.on_after_payment_creation(self._hook(self._after_signing))
        payer.on_payment_creation_failure(self._hook(self._on_failure))
        payer.on_payment_response(self._hook(self._on_response))

    @contextmanager
    def paying(self, payment: PaymentLike) -> Iterator[Paying]:
        """Whatever this task or thread pays for in the block is an attempt at this declared payment."""
        token = self._current.set(paying := Paying(payment))
        try:
            yield paying
        finally:
            self._current.reset(token)

    def _choose(self, version: int, options: list[Requirements]) -> list[Requirements]:
        """The seller's options that fit. If none does, all stay, and one is refused with a reason."""
        paying = self._current.get()
        # x402 does not await a policy, so a payment's terms are known here only if they were handed over.
        payment = paying.payment if paying and isinstance(paying.payment, Payment) else None
        fitting = [each for each in options if not self._objection(each, payment)]
        if payment and (decimals := self._client._known_decimals.get(payment.asset)) is not None:
            fitting = [each for each in fitting if _may_fit(each, payment, decimals)] or fitting
        return [self._shortened(each) for each in fitting or options]

    def _objection(self, asked: Requirements, payment: Payment | None) -> str:
        asset = self._asset_of(asked.network, asked.asset)
        if asked.scheme not in SCHEMES:
            return f"what the scheme {asked.scheme[:40]!r} signs cannot be read, so it cannot be gated"
        if asset is None:
            return "no asset stands for the seller's token"
        # One nanoton only makes the transfer notify its receiver.
        if str((asked.extra or {}).get("forwardTonAmount", 0)) not in ("0", "1"):
            return "the seller asks for TON beside the price, in `forwardTonAmount`"
        if payment and asset != payment.asset:
            return f"the seller asks for {asset}, and the payment is in {payment.asset}"
        if payment and payment.pay_to and not same_address(payment.pay_to, asked.pay_to):
            return f"the seller's address is not the declared one, {payment.pay_to!r}"
        return ""

    def _shortened(self, asked: Requirements) -> Requirements:
        # x402's schemes take 0 to mean a default of their own.
        if 0 < asked.max_timeout_seconds <= self._lifetime_s:
            return asked
        return asked.model_copy(update={"max_timeout_seconds": self._lifetime_s})

    def _before_signing(self, context: PaymentCreationContext) -> Routine[None]:
        paying, asked = self._current.get(), context.selected_requirements
        if paying is None:
            raise PaymentAbortedError(
                "HOLD: pay inside `with buyer.paying(purchase)`, so that the gate can be asked"
            )
        self._unsent.set(None)
        paying.terms = read_terms(getattr(context.payment_required, "extensions", None))
        amount, _ = yield from self._in_asset(asked.network, asked.asset, parse_units(asked.get_amount()))
        payment: Payment = yield partial(self._client.payment, paying.payment)
        if objection := self._objection(asked, payment):
            raise PaymentAbortedError(f"HOLD: {objection}")
        if asked.scheme == BATCHED:
            # Only the signed payload shows whether there is a deposit, and how large. Its attempt opens then.
            return
        rail_stamp = b""
        if rail := self._rail_that_signs(asked):
            rail_stamp = yield from self._block_on(partial(stamp, rail))
            if payment.gate.decision == Decision.ALLOW:
                yield from self._block_on(partial(rail.check, replace(payment, pay_to=asked.pay_to), amount))
        yield from self._open(paying, payment, amount, rail_stamp)

    def _rail_that_signs(self, asked: Requirements) -> "EvmRail | None":
        is_eip3009 = asked.scheme == "exact" and (asked.extra or {}).get("assetTransferMethod") != "permit2"
        return self._rail_for(asked.network, asked.asset) if is_eip3009 else None

    def _open(
        self, paying: Paying, payment: PaymentLike, amount: str, rail_stamp: bytes = b"", why: str = ""
    ) -> Routine[None]:
        result: PaymentResult = yield partial(self._client.open_attempt, payment, amount, stamp=rail_stamp)
        if result.decision != Decision.ALLOW:
            paying.result = result
            raise PaymentAbortedError(f"{result.decision}: {result.directive}{why}")
        self._unsent.set(result.attempt)
        paying.attempt, paying.nonce = result.attempt, ""
        paying.result = replace(result, decision=Decision.RECONCILE, directive=NOT_RECORDED, gate=None)

    def _after_signing(self, context: PaymentCreatedContext) -> Routine[None]:
        """Checks what was signed, and records its nonce. After a crash, a chain can be asked only by that."""
        paying, asked, payload = self._current.get(), context.selected_requirements, context.payment_payload
        assert paying is not None
        signed = self._checked(context)
        if asked.scheme == BATCHED:
            amount, asset = yield from self._in_asset(asked.network, asked.asset, signed.units)
            why = "" if signed.is_voucher else f" The channel's deposit is {amount} {asset}."
            yield from self._open(paying, paying.payment, amount, why=why)
        attempt = self._unsent.get()
        assert attempt is not None
        if rail := self._rail_that_signs(asked):
            payload.payload = yield from self._signed_by(rail, attempt, signed)
            signed = read_signed(asked, payload)
        if isinstance(payload, PaymentPayload):
            # A seller knows its option only as it offered it, and takes a payment that expires sooner.
            payload.accepted = next(
                (
                    each
                    for each in context.payment_required.accepts
                    if isinstance(each, PaymentRequirements) and self._shortened(each) == asked
                ),
                payload.accepted,
            )
        # A rail takes an attempt with a reference to be on its way, and so leaves the seller time to settle.
        paying.nonce = signed.nonce
        by = f" by {signed.payer}" if signed.payer else ""
        until = f", good until {signed.valid_before}" if signed.valid_before else ""
        gate = yield from self._report(paying, attempt, RailReport.unknown(f"signed{by}{until}"))
        # Whoever finds no nonce on the ledger may conclude that nothing was sent, and retry.
        if not _waits_on(gate, attempt, "outcome_unknown"):
            raise PaymentAbortedError(
                "RECONCILE: the attempt is no longer known to be open; nothing was sent"
            )

    def _checked(self, context: PaymentCreatedContext) -> Signed:
        asked = context.selected_requirements
        try:
            signed = read_signed(asked, context.payment_payload)
            if asked.scheme != BATCHED and signed.units > parse_units(asked.get_amount()):
                raise ValueError(f"{signed.units} units were signed, and {asked.get_amount()} were allowed")
            if signed.receiver and not same_address(signed.receiver, asked.pay_to):
                raise ValueError(f"it was signed to {signed.receiver!r}, which is not the seller's address")
            if (signed.valid_before or 0) > time.time() + self._lifetime_s + _CLOCK_SLACK_S:
                raise ValueError(f"it was signed for longer than `max_lifetime`, until {signed.valid_before}")
        except ValueError as error:
            raise PaymentAbortedError(f"HOLD: {error}; nothing was sent") from error
        return signed

    def _signed_by(self, rail: "EvmRail", attempt: Attempt, signed: Signed) -> Routine[dict[str, object]]:
        """The same payment under the attempt's key. x402's own has a random nonce, and is thrown away."""
        from refundnet.rails.evm.gasless import exact_payload

        if not signed.is_eip3009 or not same_address(signed.payer, rail.address):
            raise PaymentAbortedError(
                f"HOLD: x402 must sign EIP-3009 with the rail's account, {rail.address}; nothing was sent"
            )
        to_seller = replace(attempt, pay_to=signed.receiver)
        order = yield from self._block_on(partial(rail.authorize, to_seller, signed.valid_before))
        return exact_payload(order)

    def _on_failure(self, context: PaymentCreationFailureContext) -> Routine[None]:
        """No payload has left the process, so this alone is a failure that needs no word from a chain."""
        paying, attempt = self._current.get(), self._unsent.get()
        if paying and attempt:
            # The error's text may hold a secret, and the ledger is public.
            report = RailReport.failed(f"never sent: {type(context.error).__name__}")
            if _waits_on((yield from self._report(paying, attempt, report)), attempt, "retry_unresolved"):
                yield from self._allow_another(paying, attempt)
        # Otherwise a later hook could recover with a payload that the gate has never seen.
        raise context.error

    def _allow_another(self, paying: Paying, attempt: Attempt) -> Routine[None]:
        """Only the payment's owner can. The gate then stands as it did before the attempt."""
        try:
            if (yield partial(self._client.payment, attempt)).owner == self._client.id:
                receipt = yield partial(self._client.decide_retry, attempt, attempt.number, granted=True)
                paying.result = replace(result_of(receipt), attempt=attempt)
        except (Unreachable, ApiError) as error:
            paying.result = paying.result and replace(paying.result, error=error)

    def _on_response(self, context: PaymentResponseContext) -> Routine[None]:
        refusal = context.payment_required.error if context.payment_required else None
        report, paying = rail_report(context.settle_response, refusal), self._current.get()
        # The report made at signing says more than another `unknown` would.
        if paying and paying.attempt and report.status is not RailStatus.UNKNOWN:
            yield from self._report(paying, paying.attempt, report)

    def _report(self, paying: Paying, attempt: Attempt, report: RailReport) -> Routine[GateAnswer | None]:
        """Gives the gate's answer if the report is recorded. If it is not, the gate says `RECONCILE`."""
        if report.rail_reference and paying.nonce and not report.note:
            report = replace(report, note=f"nonce {paying.nonce}")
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
            paying.result = paying.result and replace(paying.result, error=error)
            return None
        if not receipt.accepted:
            return None
        paying.result = replace(result_of(receipt), attempt=attempt)
        return paying.result.gate


def _waits_on(gate: GateAnswer | None, attempt: Attempt, rule: str) -> bool:
    return gate is not None and gate.rule == rule and gate.attempts[-1].number == attempt.number


def _may_fit(asked: Requirements, payment: Payment, decimals: int) -> bool:
    """Whether the price, and any deposit that the seller announces, are within the declared amount."""
    deposit = (asked.extra or {}).get("minDeposit", "0") if asked.scheme == BATCHED else "0"
    try:
        return max(map(parse_units, (asked.get_amount(), deposit))) <= parse_amount(payment.amount, decimals)
    except ValueError:
        return False
