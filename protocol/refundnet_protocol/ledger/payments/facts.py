"""All that the gate may know about one payment. Its size is bounded, so a receipt can hold it whole."""

from collections.abc import Iterable
from enum import StrEnum
from typing import Annotated, NamedTuple

from refundnet_protocol.encoding import Malformed
from refundnet_protocol.schema import Agent, Amount, Digest, Range, Since, Size, Total

MAX_ATTEMPTS = 16
MAX_SOURCES = 8
MAX_SPENDERS = 32
# Attempts count from 1. This number stands for money that was sent without asking the gate.
OUTSIDE = 0

AttemptNumber = Annotated[int, Range(OUTSIDE, MAX_ATTEMPTS)]
Sources = Annotated[tuple[Agent, ...], Size(0, MAX_SOURCES)]
Spenders = Annotated[tuple[Agent, ...], Size(1, MAX_SPENDERS)]


class RailStatus(StrEnum):
    PAID = "paid"
    # No money moved, and none ever can under this attempt's key.
    FAILED = "failed"
    PENDING = "pending"
    UNKNOWN = "unknown"


class Fulfillment(StrEnum):
    UNKNOWN = "unknown"
    NOT_DELIVERED = "not_delivered"
    DELIVERED = "delivered"
    REFUNDED = "refunded"
    COMPENSATED = "compensated"
    NOT_REQUIRED = "not_required"


DELIVERIES = (Fulfillment.UNKNOWN, Fulfillment.NOT_DELIVERED, Fulfillment.DELIVERED)
REMEDIES = (Fulfillment.REFUNDED, Fulfillment.COMPENSATED)


class PayoutState(StrEnum):
    PAYABLE = "PAYABLE"
    # Reported paid by the debtor's side. The creditor can still dispute it.
    PAID = "PAID"
    DISPUTED = "DISPUTED"
    # Reported paid, and the time to dispute has run out or a panel has agreed.
    CLOSED = "CLOSED"
    ACKNOWLEDGED = "ACKNOWLEDGED"

    @property
    def is_owed(self) -> bool:
        return self not in (PayoutState.CLOSED, PayoutState.ACKNOWLEDGED)


class Authority(NamedTuple):
    spenders: Spenders
    # The first moment at which it no longer holds.
    expires_ms: int | None = None
    revoked: bool = False


class Attempt(NamedTuple):
    spender: Agent
    amount: Amount
    rail_key: Digest


class Observation(NamedTuple):
    source: Agent
    attempt: AttemptNumber
    status: RailStatus
    # Only a correction withdraws the source's own `paid`.
    correction: bool = False
    # The opposite outcome, if this source had reported it before.
    replaces: RailStatus | None = None
    # The log entry with the rail's reference and the note.
    receipt: int | None = None
    # A `failed` from a spender whose owner believes other sources. Alone, it does not count.
    needs_source: Annotated[bool, Since(2)] = False


class Retry(NamedTuple):
    attempt: AttemptNumber
    granted: bool


class Delivery(NamedTuple):
    source: Agent
    status: Fulfillment


class Remedy(NamedTuple):
    status: Fulfillment
    # The amount that stood as paid when the remedy was reported. The remedy covers only that much, so it
    # cannot hide a payment that shows up later.
    covers: Total


class Facts(NamedTuple):
    # The most that a purchase may cost, or what a payout owes.
    amount: Amount
    authority: Authority | None
    # The ledger's clock when the question was asked.
    now_ms: int | None = None
    # Whose word prevails, best first. All others rank last, and equal.
    sources: Sources = ()
    attempts: Annotated[tuple[Attempt, ...], Size(0, MAX_ATTEMPTS)] = ()
    # Oldest first.
    observations: tuple[Observation, ...] = ()
    retry: Retry | None = None
    needs_delivery: bool = True
    deliveries: tuple[Delivery, ...] = ()
    remedy: Remedy | None = None
    # None for a purchase.
    payout: PayoutState | None = None
    # Attempts whose reported payment the creditor disputes, or a panel has ruled against.
    contested: tuple[AttemptNumber, ...] = ()
    # Among `sources`: those that must each report a failure before it counts.
    required_sources: Annotated[Sources, Since(2)] = ()
    # Among `sources`: those whose `paid` or `failed` is never final, such as a webhook.
    provisional_sources: Annotated[Sources, Since(2)] = ()

    def rank(self, source: bytes) -> int:
        return self.sources.index(source) if source in self.sources else len(self.sources)

    @property
    def believed_sources(self) -> tuple[bytes, ...]:
        return tuple(each for each in self.sources if each not in self.provisional_sources)

    def amount_of(self, attempt: int) -> int:
        return self.attempts[attempt - 1].amount if 1 <= attempt <= len(self.attempts) else self.amount


def check_roles(sources: Sources, required: Sources, provisional: Sources) -> None:
    """Raises `Malformed` unless the required and the provisional sources are distinct ones of `sources`."""
    for name, chosen in (("required_sources", required), ("provisional_sources", provisional)):
        if len(set(chosen)) < len(chosen):
            raise Malformed(f"{name}: lists an agent twice")
        if not set(chosen) <= set(sources):
            raise Malformed(f"{name}: each must also be given in `sources`")
    if set(required) & set(provisional):
        raise Malformed("required_sources: a source that is never final cannot be required")


def standing(observations: Iterable[Observation]) -> tuple[Observation, ...]:
    """Each source's last word on each attempt, and any `paid` that it has not expressly withdrawn.

    Workers may share a key, and their reports may arrive in any order. So a late `unknown`, or a `failed`
    from one that misread the rail, must not erase the news that money moved.
    """
    opposite = {RailStatus.PAID: RailStatus.FAILED, RailStatus.FAILED: RailStatus.PAID}
    words: dict[tuple[int, bytes], list[Observation]] = {}
    for new in observations:
        earlier = words.get((new.attempt, new.source), [])
        paid = [old for old in earlier if old.status is RailStatus.PAID]
        if paid and new.status is not RailStatus.PAID and not new.correction:
            words[new.attempt, new.source] = [*paid, new] if new.status is RailStatus.FAILED else earlier
            continue
        if (other := opposite.get(new.status)) and any(
            other in (old.status, old.replaces) for old in earlier
        ):
            new = new._replace(replaces=other)
        words[new.attempt, new.source] = [new]
    return tuple(observation for said in words.values() for observation in said)
