"""A payment on the ledger, and the lists that it is on."""

from enum import StrEnum
from typing import Annotated, NamedTuple

from refundnet_protocol.encoding import ordered
from refundnet_protocol.hashing import digest
from refundnet_protocol.ledger import log
from refundnet_protocol.ledger.outcomes import Call, Outcome, Reason
from refundnet_protocol.ledger.payments import gate
from refundnet_protocol.ledger.payments.facts import Facts
from refundnet_protocol.ledger.payments.findings import LISTED_DEBTS
from refundnet_protocol.ledger.payments.reasons import GateDetail
from refundnet_protocol.ledger.state import State, Table
from refundnet_protocol.ledger.trades import canonical_reference
from refundnet_protocol.schema import Agent, Digest, Since

# The reference of a payout that has no trade.
REDEMPTION = "redemption"


class PaymentKind(StrEnum):
    PURCHASE = "purchase"
    PAYOUT = "payout"


class Payment(NamedTuple):
    id: Digest
    # Whose money it is: the buyer, or a payout's debtor.
    owner: Agent
    # Who gets it, if that one has a key here; and where on the rail, if that is known.
    receiver: Agent | None
    pay_to: str
    asset: str
    # The owner's name for a purchase; for a payout, its trade's reference.
    reference: str
    # The height and the log entry that made it.
    height: int
    receipt: int
    # Without the time: see `facts_at`.
    facts: Facts
    # A hash of a purchase's terms as they were declared.
    declaration: Digest | None = None
    # When the owner last revoked the authority or refused a retry.
    stopped_at_height: int = 0
    # The rest is for payouts. A redemption has no trade.
    trade: Digest | None = None
    closes_at_ms: int | None = None
    # The last dispute, and how many there have been since a payment was last reported.
    case: Digest | None = None
    disputes: int = 0
    # Whether `pay_to` is from the creditor, who can change it, and not from the trade.
    pay_to_given: Annotated[bool, Since(2)] = False

    @property
    def kind(self) -> PaymentKind:
        return PaymentKind.PURCHASE if self.facts.payout is None else PaymentKind.PAYOUT

    @property
    def creditor(self) -> bytes | None:
        return self.receiver if self.facts.payout else None

    @property
    def is_redemption(self) -> bool:
        return self.facts.payout is not None and self.trade is None

    @property
    def parties(self) -> tuple[bytes, ...]:
        """The agents whose lists show this payment.

        A purchase's seller is not one of them. It has signed nothing, so a stranger could fill its lists by
        naming it.
        """
        return (self.owner, self.creditor) if self.creditor and self.creditor != self.owner else (self.owner,)

    @property
    def spenders(self) -> tuple[bytes, ...]:
        return self.facts.authority.spenders if self.facts.authority else ()

    def facts_at(self, clock_ms: int) -> Facts:
        return self.facts._replace(now_ms=clock_ms)

    def with_facts(self, **changes: object) -> "Payment":
        return self._replace(facts=self.facts._replace(**changes))  # type: ignore[arg-type]

    def refuse(self, reason: Reason) -> Outcome:
        """Only its signer hears of a refusal, and it is no part of the payment's history."""
        return Outcome(reason, None, self.id, self.asset)


PAYMENTS = Table("payments", Payment)
# party + the payment's `receipt`: its id. The second has those on which the party owes or is owed money.
_BY_PARTY = Table("payments_by_party", bytes)
DEBTS = Table("debts", bytes)
# trade + the payout's `receipt`: its id.
_BY_TRADE = Table("payouts_by_trade", bytes)


def purchase_id(network: bytes, owner: bytes, reference: str) -> bytes:
    """Every worker of an owner comes to the same id, and nobody else can take it."""
    return digest(b"purchase/1", network + owner + canonical_reference(reference).encode())


def payout_id(network: bytes, sequence: int) -> bytes:
    return digest(b"payout/1", network + ordered(sequence))


def add_payment(state: State, payment: Payment) -> None:
    for party in payment.parties:
        state.put(_BY_PARTY, party + ordered(payment.receipt), payment.id)
    if payment.trade:
        state.put(_BY_TRADE, payment.trade + ordered(payment.receipt), payment.id)


def save_payment(state: State, payment: Payment) -> None:
    state.put(PAYMENTS, payment.id, payment)
    has_debt = any(debt.kind in LISTED_DEBTS for debt in gate.decide(payment.facts, state.rules).owed)
    for party in payment.parties:
        key = party + ordered(payment.receipt)
        if has_debt:
            state.put(DEBTS, key, payment.id)
        elif state.get(DEBTS, key):
            state.delete(DEBTS, key)


def judged(state: State, payment: Payment) -> GateDetail:
    """The gate's decision now, as the log keeps it."""
    facts = payment.facts_at(state.clock_ms)
    rule = gate.decide(facts, state.rules).rule
    detail = GateDetail(
        rule.decision, rule.name, facts, pay_to=payment.pay_to if payment.pay_to_given else ""
    )
    if state.rules.decisions_name_their_version:
        return detail._replace(protocol_version=state.rules.version)
    return detail


def accept(state: State, call: Call, payment: Payment, reason: Reason) -> Outcome:
    """Save the payment, and answer with its facts and the gate's decision on them."""
    save_payment(state, payment)
    log.remember(state, payment.id, call.sequence)
    return Outcome(reason, judged(state, payment), payment.id, payment.asset, payment.parties)


def payments_of(
    state: State, party: bytes, *, only_debts: bool = False, after: int | None = None, limit: int
) -> list[Payment]:
    """Oldest first. `after` is the `receipt` of the last one seen."""
    table, cursor = DEBTS if only_debts else _BY_PARTY, None if after is None else ordered(after)
    return [state.need(PAYMENTS, id_) for _, id_ in state.scan(table, party, after=cursor, limit=limit)]


def payouts_on(state: State, trade: bytes, *, after: int | None = None, limit: int) -> list[Payment]:
    """Oldest first, from those that the log entries after `after` made."""
    rows = state.scan(_BY_TRADE, trade, after=None if after is None else ordered(after), limit=limit)
    return [state.need(PAYMENTS, id_) for _, id_ in rows]
