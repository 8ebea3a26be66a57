"""The clients' calls for payments, payouts and the next-action gate.

A call that states a fact makes up its own idempotency key unless it is given one: the gate, not the key, is
what keeps money from moving twice.
"""

import secrets
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import Any

from refundnet.client.core import check_idempotency_key
from refundnet.client.errors import NotFound, Unreachable, require_accepted
from refundnet.client.matching import require
from refundnet.client.one_sided import OneSidedCalls
from refundnet.client.payment_results import address_may_change, attempt_opened_by, result_of
from refundnet.client.steps import Items, Steps, call, stream
from refundnet.views.facts import judge_detail
from refundnet.views.gate import GateAnswer
from refundnet.views.ids import parse_id
from refundnet.views.pages import Page
from refundnet.views.payments import Attempt, Debt, DebtSide, Payment, PaymentResult
from refundnet.views.problems import Problem
from refundnet.views.receipts import Event, Receipt
from refundnet_protocol.amounts import format_amount
from refundnet_protocol.durations import parse_duration
from refundnet_protocol.hashing import digest
from refundnet_protocol.keys import from_did
from refundnet_protocol.ledger.payments import attempts, authority, creditor, records
from refundnet_protocol.ledger.payments.facts import OUTSIDE, Fulfillment, RailStatus
from refundnet_protocol.ledger.payments.gate import Decision
from refundnet_protocol.ledger.trades import canonical_reference
from refundnet_protocol.ledger.verdicts import Verdict
from refundnet_protocol.schema import codec

# A receipt stands for the payment that it is about, or for the payout that a claim or a refund made.
PaymentLike = Payment | Debt | Attempt | Receipt | str
_TERMS = ("owner", "receiver", "pay_to", "asset", "amount", "reference")
_NO_PAYOUT = (
    "this refund has no payout: one opens when its receiver claims it, and owes() then lists it; "
    "a refund of ledger money never needs one"
)


class PaymentCalls(OneSidedCalls):
    @call
    def declare_purchase(
        self,
        *,
        reference: str,
        amount: str,
        asset: str,
        spenders: Sequence[str] | None = None,
        valid_for: str | None = None,
        sources: Sequence[str] | None = None,
        needs_delivery: bool = True,
        seller: str | None = None,
        pay_to: str = "",
        required_sources: Sequence[str] = (),
        provisional_sources: Sequence[str] = (),
        timeout: float | None = None,
    ) -> Steps[Payment]:
        """Allow up to `amount` to be paid, once, for what you call `reference`.

        `spenders` may open attempts, and `sources` are believed in their order; both default to you alone.
        Of the sources, each required one must report a failure before it counts, and a provisional one's word
        is never final.

        Raises `Refused` or `Pending`. It is safe to repeat, as after `Unreachable`, which may come once the
        purchase is declared.
        """
        action = authority.DeclarePurchase(
            reference=reference,
            asset=asset,
            amount=(yield from self._units(amount, asset)),
            spenders=self._payment_agents(spenders),
            valid_for_ms=_lifetime_ms(valid_for),
            sources=self._payment_agents(sources),
            needs_delivery=needs_delivery,
            seller=None if seller is None else from_did(self._agent(seller)),
            pay_to=pay_to,
            required_sources=self._payment_agents(required_sources),
            provisional_sources=self._payment_agents(provisional_sources),
        )
        terms = codec(authority.DeclarePurchase)
        key = "purchase:" + digest(b"declaration/1", terms.encode(terms.validate(action))).hex()
        require_accepted((yield from self._act(action, key, timeout)))
        network, owner = (yield from self._payment_network()), from_did(self.id)
        declared = records.purchase_id(network, owner, reference).hex()
        signed = {
            "owner": self.id,
            "receiver": None if seller is None else self._agent(seller),
            "pay_to": pay_to,
            "asset": asset,
            "amount": format_amount(action.amount, (yield from self._decimals(asset))),
            "reference": reference,
        }
        self._declared.put(declared, signed)
        return (yield from PaymentCalls.payment.steps(self, declared))

    @call
    def purchase(self, reference: str, owner: str | None = None) -> Steps[Payment]:
        """The purchase that an owner, by default you, declared under this reference. Raises `NotFound`."""
        if not isinstance(reference, str):
            raise TypeError(f"a reference is a string, not {type(reference).__name__}")
        network = yield from self._payment_network()
        found = records.purchase_id(network, from_did(self._agent(owner)), reference)
        return (yield from PaymentCalls.payment.steps(self, found.hex()))

    @call
    def payment(self, payment: PaymentLike) -> Steps[Payment]:
        """A purchase or a payout as it stands, with the gate's answer. Raises `NotFound`."""
        asked = (yield from self._payment_id(payment)).hex()
        # A light client has the terms proved. Any other holds them to what it signed, or was handed.
        given = {name: getattr(payment, name) for name in _TERMS} if isinstance(payment, Payment) else {}
        if isinstance(payment, Payment) and address_may_change(payment):
            del given["pay_to"]
        terms = {} if self.is_light else self._declared.get(asked) or given
        found = yield from self._get(Payment, f"/v1/payments/{asked}", partial(_match_terms, asked, terms))
        self._saw(found.height)
        return found

    @call
    def gate(self, payment: PaymentLike) -> Steps[GateAnswer]:
        """What the gate says now. Even `ALLOW` permits nothing: only `open_attempt` does."""
        return (yield from PaymentCalls.payment.steps(self, payment)).gate

    @stream
    def payments(self, agent: str | None = None) -> Items[Payment]:
        """An agent's purchases and payouts, by default this one's, oldest first."""
        yield from self._items(Payment, f"/v1/agents/{self._agent(agent)}/payments")

    @stream
    def payment_history(self, payment: PaymentLike) -> Items[Event]:
        """Every receipt and notice that changed the payment, oldest first."""
        id_ = yield from self._payment_id(payment)
        yield from self._items(Event, f"/v1/payments/{id_.hex()}/history")

    @stream
    def owes(self, agent: str | None = None) -> Items[Debt]:
        """What an agent, by default this one, owes on other rails and can pay now. See also `unclaimed`."""
        yield from self._items(Debt, f"/v1/agents/{self._agent(agent)}/debts", side=DebtSide.OWES.value)

    @stream
    def owed(self, agent: str | None = None) -> Items[Debt]:
        """What an agent, by default this one, is owed on other rails and has claimed. See `unclaimed`."""
        yield from self._items(Debt, f"/v1/agents/{self._agent(agent)}/debts", side=DebtSide.OWED.value)

    @call
    def open_attempt(
        self,
        payment: PaymentLike,
        amount: str | None = None,
        *,
        stamp: bytes = b"",
        idempotency_key: str | None = None,
        timeout: float | None = None,
    ) -> Steps[PaymentResult]:
        """Ask to pay, by default the payment's own amount. Of all who ask, one call gets `ALLOW`.

        Asking again never gives that `ALLOW` back, even under the same key. `Wallet` does all of this.
        `stamp` marks the attempt as one rail's, and comes from `refundnet.rails.stamp`.
        """
        # The rest of the token must be random enough to tell workers apart.
        if len(stamp) > attempts.TOKEN_BYTES // 2:
            raise ValueError(f"a stamp is at most {attempts.TOKEN_BYTES // 2} bytes")
        if idempotency_key is not None:
            check_idempotency_key(idempotency_key)
        before = yield from PaymentCalls.payment.steps(self, payment)
        amount = before.amount if amount is None else amount
        units = yield from self._units(amount, before.asset)
        token = stamp + secrets.token_bytes(attempts.TOKEN_BYTES - len(stamp))
        signed = format_amount(units, (yield from self._decimals(before.asset)))
        key = idempotency_key or f"attempt:{token.hex()}"
        # A wallet that restarts keeps its key, and must still be able to use a retry that was granted.
        if before.gate.rule == "retry_granted":
            tried = sum(each.number != OUTSIDE for each in before.gate.attempts)
            key = f"retry-{tried}:{digest(b'retry-key/1', key.encode()).hex()}"
        receipt = yield from self._act(
            attempts.OpenAttempt(bytes.fromhex(before.id), units, token), key, timeout
        )
        # `_act` has matched the receipt to the token, so the attempt is this call's own.
        if receipt.verdict is Verdict.ATTEMPT_OPENED:
            return PaymentResult(
                Decision.ALLOW,
                receipt.directive or "",
                receipt,
                judge_detail(receipt.detail),
                attempt_opened_by(receipt, before, receipt.detail["rail_key"], signed),
            )
        if receipt.verdict is Verdict.IDEMPOTENCY_CONFLICT:
            try:
                return result_of(receipt, (yield from PaymentCalls.gate.steps(self, before)))
            except Unreachable:
                pass
        return result_of(receipt)

    @call
    def attempt(self, payment: PaymentLike, number: int) -> Steps[Attempt]:
        """An attempt that has been opened, as a rail needs it for a look-up. Raises `LookupError`."""
        now = yield from PaymentCalls.payment.steps(self, payment)
        opened = next((each for each in now.gate.attempts if each.number == number), None)

        def expect(page: Page[Event]) -> None:
            # A true receipt of another payment's attempt would bring its address and its time.
            for event in page.items:
                if event.receipt and event.kind == "open_attempt":
                    require(event.receipt, subject=now.id)

        after = None
        while opened and opened.rail_key:
            page = yield from self._get(Page[Event], f"/v1/payments/{now.id}/history", expect, after=after)
            for receipt in (event.receipt for event in page.items if event.kind == "open_attempt"):
                if receipt and receipt.accepted and receipt.detail["attempt"] == number:
                    # The key is the payment's own. A rail checks the receipt's token against it.
                    return attempt_opened_by(receipt, now, opened.rail_key, opened.amount)
            if (after := page.next) is None:
                break
        raise LookupError(f"payment {now.id} has no attempt {number!r}")

    @call
    def observe(
        self,
        payment: PaymentLike,
        attempt: int,
        status: str,
        *,
        rail_reference: str = "",
        note: str = "",
        correction: bool = False,
        idempotency_key: str | None = None,
        timeout: float | None = None,
    ) -> Steps[Receipt]:
        """Report what the rail says of an attempt: `paid`, `failed`, `pending` or `unknown`.

        Say `failed` only if its key can never pay. Only a `correction` withdraws your own `paid`.
        """
        said, id_ = RailStatus(_one_of(status, RailStatus)), (yield from self._payment_id(payment))
        action = attempts.Observe(id_, attempt, said, rail_reference, note, correction)
        return (yield from self._state_fact(action, idempotency_key, timeout))

    @call
    def decide_retry(
        self,
        payment: PaymentLike,
        attempt: int,
        *,
        granted: bool,
        idempotency_key: str | None = None,
        timeout: float | None = None,
    ) -> Steps[Receipt]:
        """As the owner, grant or refuse one new attempt after this one, which has failed for good."""
        action = authority.DecideRetry((yield from self._payment_id(payment)), attempt, granted)
        return (yield from self._state_fact(action, idempotency_key, timeout))

    @call
    def report_fulfillment(
        self,
        payment: PaymentLike,
        status: str,
        *,
        note: str = "",
        correction: bool = False,
        idempotency_key: str | None = None,
        timeout: float | None = None,
    ) -> Steps[Receipt]:
        """Report `delivered`, `not_delivered` or `unknown`; or, once only, `refunded` or `compensated`."""
        said, id_ = Fulfillment(_one_of(status, Fulfillment)), (yield from self._payment_id(payment))
        action = attempts.ReportFulfillment(id_, said, note, correction)
        return (yield from self._state_fact(action, idempotency_key, timeout))

    @call
    def authorize(
        self,
        payment: PaymentLike,
        spenders: Sequence[str],
        *,
        valid_for: str | None = None,
        sources: Sequence[str] | None = None,
        required_sources: Sequence[str] = (),
        provisional_sources: Sequence[str] = (),
        idempotency_key: str | None = None,
        timeout: float | None = None,
    ) -> Steps[Receipt]:
        """As the owner, say anew who may spend, and for how long. `sources` are fixed by any attempt.

        Giving `sources` also says anew which of them are required or provisional.
        """
        action = authority.Authorize(
            payment=(yield from self._payment_id(payment)),
            spenders=self._payment_agents(spenders),
            valid_for_ms=_lifetime_ms(valid_for),
            sources=None if sources is None else self._payment_agents(sources),
            required_sources=self._payment_agents(required_sources),
            provisional_sources=self._payment_agents(provisional_sources),
        )
        return (yield from self._state_fact(action, idempotency_key, timeout))

    @call
    def revoke(
        self, payment: PaymentLike, *, idempotency_key: str | None = None, timeout: float | None = None
    ) -> Steps[Receipt]:
        """As the owner, let no more attempts open. One that is open may still pay."""
        action = authority.Revoke((yield from self._payment_id(payment)))
        return (yield from self._state_fact(action, idempotency_key, timeout))

    @call
    def record_decision(
        self, payment: PaymentLike, *, idempotency_key: str | None = None, timeout: float | None = None
    ) -> Steps[Receipt]:
        """Put the gate's present decision in the log, so that an evidence pack can prove it."""
        action = attempts.RecordDecision((yield from self._payment_id(payment)))
        return (yield from self._state_fact(action, idempotency_key, timeout))

    @call
    def set_payout_address(
        self,
        payout: PaymentLike,
        pay_to: str,
        *,
        idempotency_key: str | None = None,
        timeout: float | None = None,
    ) -> Steps[Receipt]:
        """As a payout's creditor, say where to pay it: before any attempt, or once all have failed."""
        action = creditor.SetPayoutAddress((yield from self._payment_id(payout)), pay_to)
        return (yield from self._state_fact(action, idempotency_key, timeout))

    @call
    def acknowledge(
        self, payout: PaymentLike, *, idempotency_key: str | None = None, timeout: float | None = None
    ) -> Steps[Receipt]:
        """As a payout's creditor, say that the money came. This is final, and safe to repeat."""
        id_ = yield from self._payment_id(payout)
        key = f"acknowledge:{id_.hex()}" if idempotency_key is None else idempotency_key
        return (yield from self._act(creditor.Acknowledge(id_), key, timeout))

    @call
    def dispute_payout(
        self, payout: PaymentLike, *, idempotency_key: str, note: str = "", timeout: float | None = None
    ) -> Steps[Receipt]:
        """As a payout's creditor, say that the money has not come. `receipt.case` is the case that opens.

        The clock never closes a payout after that, so its debtor may then call this too, to have a panel
        confirm that it has paid.
        """
        action = creditor.DisputePayout((yield from self._payment_id(payout)), note)
        return (yield from self._act(action, idempotency_key, timeout))

    def _state_fact(self, action: Any, idempotency_key: str | None, timeout: float | None) -> Steps[Receipt]:
        key = f"fact:{secrets.token_hex(16)}" if idempotency_key is None else idempotency_key
        return (yield from self._act(action, key, timeout))

    def _payment_agents(self, agents: Sequence[str] | None) -> tuple[bytes, ...]:
        if isinstance(agents, str):
            raise TypeError("give a list of agents, not one string")
        return (
            (from_did(self.id),) if agents is None else tuple(from_did(self._agent(each)) for each in agents)
        )

    def _payment_id(self, payment: PaymentLike) -> Steps[bytes]:
        self._saw(getattr(payment, "height", None))
        if isinstance(payment, Receipt):
            if payment.kind == "refund" and require_accepted(payment).detail.get("receiver"):
                return (yield from self._payout_of(payment))
            if payment.kind in ("claim", "refund"):
                sequence = require_accepted(payment).sequence or 0
                return records.payout_id((yield from self._payment_network()), sequence)
            payment = payment.subject or require_accepted(payment).id
        elif isinstance(payment, Payment | Debt | Attempt):
            payment = payment.id if isinstance(payment, Payment) else payment.payment
        return parse_id(payment, "a payment's id")

    def _payout_of(self, refund: Receipt) -> Steps[bytes]:
        """A claim takes every refund before it, so this one is in the next payout on its trade."""
        trade = parse_id(refund.detail["original_transaction_id"], "a trade's id").hex()

        def expect(page: Page[Payment]) -> None:
            for payout in page.items:
                require(payout, trade=trade, owner=refund.detail["sender"])

        path = f"/v1/trades/{trade}/payouts"
        page = yield from self._get(Page[Payment], path, expect, after=refund.sequence, limit=1)
        if not page.items:
            raise NotFound(Problem(title="Not Found", status=404, code="not_found", detail=_NO_PAYOUT))
        return parse_id(page.items[0].id, "a payment's id")


def _match_terms(payment: str, terms: dict[str, Any], found: Payment) -> None:
    # A purchase that was declared twice keeps the spelling of its first declaration.
    texts = {name: canonical_reference(getattr(found, name)) for name in ("pay_to", "reference")}
    wanted = {name: canonical_reference(value) if name in texts else value for name, value in terms.items()}
    require(replace(found, pay_to=texts["pay_to"], reference=texts["reference"]), id=payment, **wanted)


def _lifetime_ms(valid_for: str | None) -> int | None:
    if valid_for is not None and not isinstance(valid_for, str):
        raise TypeError(f'valid_for is a duration such as "15m", not {type(valid_for).__name__}')
    return None if valid_for in (None, "forever") else parse_duration(valid_for)


def _one_of(status: str, choices: type[RailStatus] | type[Fulfillment]) -> str:
    if status not in list(choices):
        raise ValueError(f"the status is one of {', '.join(choices)}, not {str(status)[:40]!r}")
    return status
