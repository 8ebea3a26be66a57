"""The JSON shapes of payments, of what is owed on them, and of what a wallet hears at the gate."""

from dataclasses import dataclass, field
from enum import StrEnum
from typing import Any

from refundnet.views.gate import GateAnswer
from refundnet.views.receipts import Receipt
from refundnet_protocol.ledger.payments.facts import PayoutState, RailStatus
from refundnet_protocol.ledger.payments.findings import DebtKind, Finality
from refundnet_protocol.ledger.payments.gate import Decision
from refundnet_protocol.ledger.payments.records import PaymentKind


class DebtSide(StrEnum):
    """Picks what an agent owes, or what it is owed."""

    OWES = "owes"
    OWED = "owed"


@dataclass(frozen=True)
class Report:
    """A source's standing word on an attempt. `rail_reference` is the rail's name for the transfer."""

    attempt: int
    source: str
    status: RailStatus
    rail_reference: str
    note: str
    receipt: str


@dataclass(frozen=True)
class Payment:
    """A purchase or a payout, as it stood at `height`. `facts` is all that `gate` rests on.

    `state`, `trade`, `closes_at_ms` and `case` are a payout's. Lists leave `reports` out.
    `pay_to_given` is whether `pay_to` is from the creditor, who can change it between attempts.
    """

    id: str
    kind: PaymentKind
    owner: str
    receiver: str | None
    pay_to: str
    asset: str
    amount: str
    reference: str
    state: PayoutState | None
    trade: str | None
    closes_at_ms: int | None
    case: str | None
    height: int
    gate: GateAnswer
    facts: dict[str, Any]
    reports: tuple[Report, ...] | None = None
    pay_to_given: bool = False


@dataclass(frozen=True)
class Debt:
    """Money still owed on a payment. A side with no key here is null; `pay_to` is the payment's."""

    payment: str
    kind: DebtKind
    debtor: str | None
    creditor: str | None
    asset: str
    amount: str
    reference: str
    pay_to: str
    state: PayoutState | None
    decision: Decision
    height: int


@dataclass(frozen=True)
class Attempt:
    """What a wallet needs to send money, or to ask after it. `rail_key` is the rail's idempotency key."""

    payment: str
    number: int
    rail_key: str
    amount: str
    asset: str
    receiver: str | None
    pay_to: str
    # The payment's reference, and the last that was reported from the rail.
    reference: str
    rail_reference: str = ""
    # What it was opened with. A `Rail` reads from this that the attempt is its own, and when it opened.
    token: str = ""
    # When it opened, by the network's calendar time, if its receipt was read and has a date.
    opened_ms: int | None = None


@dataclass(frozen=True)
class PaymentResult:
    """`decision` is `ALLOW` only for the one call that opened `attempt` and has yet to pay it.

    `gate` is None if the gate was never reached: `receipt` then says why, or that the time ran out.
    """

    decision: Decision
    directive: str
    receipt: Receipt
    gate: GateAnswer | None = None
    attempt: Attempt | None = None
    # What a wallet's function raised, or what kept its outcome off the ledger.
    error: Any = field(default=None, compare=False)

    @property
    def paid(self) -> bool:
        """Whether the payment stands paid, by this call or by any other."""
        return self.gate is not None and self.gate.findings.finality == Finality.COMMITTED
