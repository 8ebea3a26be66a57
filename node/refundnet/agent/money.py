"""The tasks that an agent does by itself: claiming, paying and acknowledging."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Protocol, TypeVar, runtime_checkable

from refundnet.agent.answers import Dispute
from refundnet.agent.work import Later, NotOurs, ask, done, final, used
from refundnet.client.clients import Client
from refundnet.client.payment_results import attempt_of
from refundnet.client.rail import Changes, Rail, RailReport, opened_at
from refundnet.client.wallet import Wallet
from refundnet.errors import RefundnetError
from refundnet.views.payments import Attempt, Payment
from refundnet.views.receipts import Receipt
from refundnet.views.tasks import Task
from refundnet_protocol.ledger.payments.facts import PayoutState, RailStatus
from refundnet_protocol.ledger.payments.findings import IN_DOUBT
from refundnet_protocol.ledger.payments.gate import Decision
from refundnet_protocol.ledger.trades import TradeKind
from refundnet_protocol.policy import policy_from_dict

T = TypeVar("T")
OnPayout = Callable[[Payment], bool | Dispute | None]

# A trade has at most 256 refunds, and a few awards beside them.
_MOST_CLAIMS = 512


@runtime_checkable
class ReceivingRail(Protocol):
    """A rail that can also tell what has come in."""

    def has_received(self, attempt: Attempt) -> bool:
        """Whether all of the amount has come under the attempt's key, and can no longer be undone.

        Raises `ValueError` for an attempt to pay another account, of which it can say nothing.
        """


class NeedsOwner(RefundnetError):
    """The agent has done what it safely can."""


@dataclass(frozen=True)
class Purse:
    """How one agent pays and is paid. One rail or address serves every asset, or each has its own."""

    client: Client
    rail: Rail | Mapping[str, Rail] | None
    pay_to: str | Mapping[str, str]
    on_payout: OnPayout | None
    max_attempts: int
    patience_s: int

    def claim(self, task: Task) -> Receipt | None:
        trade = self.client.trade(task.id)
        if trade.kind != TradeKind.ESCROW and self.client.id not in (trade.payer, trade.payee):
            raise NotOurs(f"trade {trade.id} is between two other agents")
        needs_address = trade.kind != TradeKind.ESCROW and not trade.terms.get("paying_address")
        pay_to = (_for_asset(self.pay_to, trade.asset) or "") if needs_address else ""
        # A trade can owe again after a claim. Each claim's key names the one before, so that all processes
        # come to the same key, and no node can have a later one used up early.
        key = stem = f"agent:claim:{trade.id}"
        for _ in range(_MOST_CLAIMS):
            earlier = used(self.client, key)
            if earlier is None:
                receipt = final(self.client.claim(trade, idempotency_key=key, pay_to=pay_to))
                return done(receipt) if receipt.cause != "already_claimed" else None
            if (earlier.height or 0) > task.height:
                return None
            key = f"{stem}:{earlier.sequence}"
        raise NeedsOwner(f"trade {trade.id} has been claimed too often; claim it by hand")

    def pay(self, task: Task) -> Receipt | None:
        payment = self.client.payment(task.id)
        # A purchase is paid when its buyer decides to, and never because a node lists it.
        if payment.state is None or payment.owner != self.client.id:
            raise NotOurs(f"payment {payment.id} is no debt of this agent's")
        if payment.state in (PayoutState.ACKNOWLEDGED, PayoutState.CLOSED) or payment.gate.rule == "complete":
            return None
        rail = _for_asset(self.rail, payment.asset)
        if rail is None:
            raise NeedsOwner(f"this agent has no rail for {payment.asset}")
        patient = _PatientRail(rail, self.patience_s)
        self._wait_unless_payable(patient, payment)
        wallet = Wallet(self.client, rail=patient, max_attempts=self.max_attempts)
        result = wallet.pay(payment, idempotency_key=f"agent:pay:{payment.id}")
        if result.error:
            raise result.error
        if not result.paid:
            final(result.receipt)
            raise Later(result.directive)
        return result.receipt

    def _wait_unless_payable(self, rail: "_PatientRail", payment: Payment) -> None:
        """A wallet writes to the log whenever it is asked, so it is asked only if it can get further."""
        gate = payment.gate
        if gate.decision == Decision.ALLOW:
            return
        last = gate.attempts[-1] if gate.attempts else None
        if last and last.rail_key and last.finality in IN_DOUBT:
            attempt = self.client.attempt(payment, last.number)
            status = rail.lookup(attempt).status
            if status is RailStatus.PENDING or (status is RailStatus.UNKNOWN and rail.is_young(attempt)):
                raise Later(f"attempt {last.number} is on its way")
        elif not (last and gate.rule == "retry_unresolved" and last.number < self.max_attempts):
            raise NeedsOwner(f"{gate.decision}: {gate.directive}")

    def acknowledge(self, task: Task) -> Receipt | None:
        payment = self.client.payment(task.id)
        if payment.state is None or payment.receiver != self.client.id:
            raise NotOurs(f"payment {payment.id} is no payout to this agent")
        if payment.state not in (PayoutState.PAID, PayoutState.DISPUTED):
            return None
        answer = ask(self.on_payout or self._ask_rail, payment, bool, Dispute)
        if answer is True:
            return done(self.client.acknowledge(payment))
        if payment.trade is None:
            raise NeedsOwner("this redemption has not come, and no panel hears one; ask the issuer")
        key = f"agent:dispute:{payment.id}"
        if payment.state == PayoutState.DISPUTED or used(self.client, key):
            raise Later("it has been disputed")
        return done(self.client.dispute_payout(payment, note=answer.note, idempotency_key=key))

    def _ask_rail(self, payment: Payment) -> bool | Dispute:
        rail = _for_asset(self.rail, payment.asset)
        if not isinstance(rail, ReceivingRail):
            raise Later("no rail of this agent's can tell whether it came")
        # With no address, nothing can have come.
        for each in payment.gate.attempts if payment.pay_to else ():
            if rail.has_received(attempt_of(payment, each.number, each.rail_key or "", payment.amount)):
                return True
        # A report of payment that nobody disputes ends the debt, so silence would forgive a false one.
        reports = [each for each in payment.reports or () if each.status == RailStatus.PAID]
        times_ms = [self.client.receipt(each.receipt).clock_ms or 0 for each in reports]
        window_ms = policy_from_dict(self.client.network().policy).payout_dispute_window_ms
        if times_ms and self.client.clock_ms() >= min(times_ms) + window_ms // 2:
            return Dispute("It is reported paid, and has not come.")
        raise Later("it has not come for good yet")


class _PatientRail:
    """Cancels no young attempt, since another process of this agent may be about to send it."""

    def __init__(self, rail: Rail, patience_s: int) -> None:
        self._rail, self._patience_s = rail, patience_s

    @property
    def name(self) -> str:
        return self._rail.name

    def is_young(self, attempt: Attempt) -> bool:
        return self.now() - opened_at(self._rail, attempt) < self._patience_s

    def now(self) -> int:
        return self._rail.now()

    def check(self, payment: Payment, amount: str) -> None:
        self._rail.check(payment, amount)

    def send(self, attempt: Attempt) -> RailReport:
        return self._rail.send(attempt)

    def lookup(self, attempt: Attempt) -> RailReport:
        return self._rail.lookup(attempt)

    def cancel(self, attempt: Attempt) -> RailReport:
        return RailReport.unknown() if self.is_young(attempt) else self._rail.cancel(attempt)

    def changes(self, cursor: str | None) -> Changes:
        return self._rail.changes(cursor)


def _for_asset(given: T | Mapping[str, T], asset: str) -> T | None:
    return given.get(asset) if isinstance(given, Mapping) else given
