"""From facts to the gate's five findings, and to what is still owed."""

from collections.abc import Sequence
from enum import StrEnum
from typing import NamedTuple

from refundnet_protocol.ledger.payments.facts import (
    OUTSIDE,
    Facts,
    Fulfillment,
    Observation,
    PayoutState,
    RailStatus,
    standing,
)
from refundnet_protocol.schema import Total
from refundnet_protocol.versions import Rules


class AuthorityFinding(StrEnum):
    VALID = "valid"
    REVOKED = "revoked"
    EXPIRED = "expired"
    UNKNOWN = "unknown"


class EvidenceFinding(StrEnum):
    """From the best to the worst."""

    NONE = "none"
    AGREED = "agreed"
    # Reports differed, and precedence or a correction settles it.
    SETTLED = "settled"
    UNSETTLED = "unsettled"
    # Paid and failed both stand, and precedence does not say paid.
    CONTRADICTED = "contradicted"


class Finality(StrEnum):
    NOT_STARTED = "not_started"
    # Nobody has reported on an attempt: its wallet is at work, or has crashed.
    UNRECONCILED = "unreconciled"
    UNKNOWN = "unknown"
    PENDING = "pending"
    FAILED = "failed"
    COMMITTED = "committed"


class RetryFinding(StrEnum):
    NOT_NEEDED = "not_needed"
    UNRESOLVED = "unresolved"
    GRANTED = "granted"
    REFUSED = "refused"


class Findings(NamedTuple):
    authority: AuthorityFinding
    evidence: EvidenceFinding
    finality: Finality
    retry: RetryFinding
    fulfillment: Fulfillment


class AttemptFinding(NamedTuple):
    attempt: int
    evidence: EvidenceFinding
    finality: Finality


class DebtKind(StrEnum):
    # Owed by the payment's owner.
    PAYOUT = "payout"
    # Owed to it.
    DELIVERY = "delivery"
    COMPENSATION = "compensation"
    OVERPAYMENT = "overpayment"
    # It may have left the owner, and the authority has ended, so no other rule will ask after it.
    IN_DOUBT = "in_doubt"


class Debt(NamedTuple):
    kind: DebtKind
    amount: Total


# The kinds that are known to be money, and so appear in an agent's list of debts.
LISTED_DEBTS = (DebtKind.PAYOUT, DebtKind.COMPENSATION, DebtKind.OVERPAYMENT)
AUTHORITY_ENDED = (AuthorityFinding.REVOKED, AuthorityFinding.EXPIRED)
IN_CONFLICT = (EvidenceFinding.UNSETTLED, EvidenceFinding.CONTRADICTED)
IN_DOUBT = (Finality.UNRECONCILED, Finality.UNKNOWN, Finality.PENDING)
_FINALITY = {
    RailStatus.PAID: Finality.COMMITTED,
    RailStatus.FAILED: Finality.FAILED,
    RailStatus.PENDING: Finality.PENDING,
}


def find_attempts(facts: Facts, rules: Rules) -> tuple[AttemptFinding, ...]:
    """One finding for each attempt that was opened, or that any other fact implies."""
    observations = standing(facts.observations)
    numbers = {*range(1, len(facts.attempts) + 1), *(each.attempt for each in observations)}
    if not numbers and (facts.retry or facts.deliveries or facts.remedy or facts.contested):
        numbers = {OUTSIDE}
    return tuple(
        _find_attempt(facts, number, [each for each in observations if each.attempt == number], rules)
        for number in sorted(numbers)
    )


def awaited_sources(facts: Facts, number: int) -> tuple[bytes, ...]:
    """Who must yet report this attempt failed: each required source, or any one to confirm a spender."""
    failures = [
        each
        for each in standing(facts.observations)
        if each.attempt == number and each.status is RailStatus.FAILED
    ]
    said = [each.source for each in failures]
    if required := tuple(source for source in facts.required_sources if source not in said):
        return required
    firm = [each for each in failures if each.source not in facts.provisional_sources]
    return facts.believed_sources if firm and all(each.needs_source for each in firm) else ()


def paid_attempts(attempts: Sequence[AttemptFinding]) -> tuple[int, ...]:
    return tuple(each.attempt for each in attempts if each.finality is Finality.COMMITTED)


def find(facts: Facts, attempts: Sequence[AttemptFinding]) -> Findings:
    finality = _finality(facts, attempts)
    on_delivery, fulfillment = _fulfillment(facts)
    evidence = [EvidenceFinding.NONE, on_delivery, *(each.evidence for each in attempts)]
    if facts.remedy and finality is Finality.FAILED:
        evidence.append(EvidenceFinding.CONTRADICTED)
    worst = max(evidence, key=list(EvidenceFinding).index)
    if facts.payout is PayoutState.ACKNOWLEDGED and worst in IN_CONFLICT:
        worst = EvidenceFinding.SETTLED
    return Findings(_authority(facts), worst, finality, _retry(facts, finality), fulfillment)


def still_owed(
    facts: Facts, attempts: Sequence[AttemptFinding], found: Findings, rules: Rules
) -> tuple[Debt, ...]:
    paid = [facts.amount_of(number) for number in paid_attempts(attempts)]
    debts = {DebtKind.PAYOUT: facts.amount if facts.payout and facts.payout.is_owed else 0}
    if paid and facts.remedy:
        debts[DebtKind.OVERPAYMENT] = sum(paid) - max(facts.remedy.covers, paid[0])
    elif paid:
        if found.fulfillment is Fulfillment.UNKNOWN:
            debts[DebtKind.DELIVERY] = paid[0]
        elif found.fulfillment is Fulfillment.NOT_DELIVERED:
            debts[DebtKind.COMPENSATION] = paid[0]
        debts[DebtKind.OVERPAYMENT] = sum(paid[1:])
    if rules.stop_lists_doubts and found.authority in AUTHORITY_ENDED and found.finality in IN_DOUBT:
        in_doubt = (each.attempt for each in attempts if each.finality in IN_DOUBT)
        debts[DebtKind.IN_DOUBT] = sum(map(facts.amount_of, in_doubt))
    return tuple(Debt(kind, amount) for kind, amount in debts.items() if amount > 0)


def _authority(facts: Facts) -> AuthorityFinding:
    authority = facts.authority
    if authority is None:
        return AuthorityFinding.UNKNOWN
    if authority.revoked:
        return AuthorityFinding.REVOKED
    if authority.expires_ms is not None:
        if facts.now_ms is None:
            return AuthorityFinding.UNKNOWN
        if facts.now_ms >= authority.expires_ms:
            return AuthorityFinding.EXPIRED
    if not authority.spenders or any(attempt.amount > facts.amount for attempt in facts.attempts):
        return AuthorityFinding.UNKNOWN
    return AuthorityFinding.VALID


def _find_attempt(facts: Facts, number: int, reports: Sequence[Observation], rules: Rules) -> AttemptFinding:
    """A provisional source's `paid` or `failed` ends nothing, but its `paid` still stops a failure."""
    rumours = [
        each
        for each in reports
        if each.source in facts.provisional_sources and each.status in (RailStatus.PAID, RailStatus.FAILED)
    ]
    firm = [each for each in reports if each not in rumours]
    evidence, finality = _weigh(facts, number, firm, rules)
    if finality is Finality.FAILED and any(each.status is RailStatus.PAID for each in rumours):
        evidence, finality = EvidenceFinding.CONTRADICTED, Finality.UNKNOWN
    elif finality is Finality.FAILED and awaited_sources(facts, number):
        finality = Finality.UNKNOWN
    elif rumours and all(each.status is RailStatus.UNKNOWN for each in firm) and evidence not in IN_CONFLICT:
        evidence, finality = EvidenceFinding.AGREED, Finality.PENDING
    return AttemptFinding(number, evidence, finality)


def _weigh(
    facts: Facts, number: int, reports: Sequence[Observation], rules: Rules
) -> tuple[EvidenceFinding, Finality]:
    if number > len(facts.attempts):
        return EvidenceFinding.UNSETTLED, Finality.UNKNOWN
    if not reports:
        return EvidenceFinding.NONE, Finality.UNRECONCILED
    known = [report for report in reports if report.status is not RailStatus.UNKNOWN]
    if not known:
        return EvidenceFinding.AGREED, Finality.UNKNOWN
    best = min(facts.rank(report.source) for report in known)
    said = {report.status for report in known}
    prevailing = {report.status for report in known if facts.rank(report.source) == best}
    better_is_unsure = any(facts.rank(report.source) < best for report in reports)
    paid_overrules = prevailing == {RailStatus.PAID} and not (
        better_is_unsure and rules.only_the_best_source_overrules
    )
    # No rank can turn a reported payment into a failure: only its own source can take it back.
    if RailStatus.PAID in said and (
        number in facts.contested or (RailStatus.FAILED in said and not paid_overrules)
    ):
        return EvidenceFinding.CONTRADICTED, Finality.UNKNOWN
    if len(prevailing) > 1:
        return EvidenceFinding.UNSETTLED, Finality.UNKNOWN
    (status,) = prevailing
    differed = len(said) > 1 or any(report.replaces for report in reports)
    evidence = EvidenceFinding.SETTLED if differed else EvidenceFinding.AGREED
    # A failure is not final while a better source says that it does not know.
    if status is RailStatus.FAILED and better_is_unsure:
        return evidence, Finality.UNKNOWN
    return evidence, _FINALITY[status]


def _finality(facts: Facts, attempts: Sequence[AttemptFinding]) -> Finality:
    if facts.payout is PayoutState.ACKNOWLEDGED:
        return Finality.COMMITTED
    found = [each.finality for each in attempts]
    for finality in (*IN_DOUBT, Finality.COMMITTED):
        if finality in found:
            return finality
    if facts.payout in (PayoutState.PAID, PayoutState.CLOSED):
        return Finality.UNRECONCILED
    return Finality.FAILED if found else Finality.NOT_STARTED


def _retry(facts: Facts, finality: Finality) -> RetryFinding:
    if finality is not Finality.FAILED:
        return RetryFinding.NOT_NEEDED
    if facts.retry is None or facts.retry.attempt != len(facts.attempts):
        return RetryFinding.UNRESOLVED
    return RetryFinding.GRANTED if facts.retry.granted else RetryFinding.REFUSED


def _fulfillment(facts: Facts) -> tuple[EvidenceFinding, Fulfillment]:
    if facts.remedy:
        return EvidenceFinding.NONE, facts.remedy.status
    if not facts.needs_delivery:
        return EvidenceFinding.NONE, Fulfillment.NOT_REQUIRED
    last_words = dict(facts.deliveries)
    known = {source: status for source, status in last_words.items() if status is not Fulfillment.UNKNOWN}
    if not known:
        return EvidenceFinding.NONE, Fulfillment.UNKNOWN
    best = min(map(facts.rank, known))
    prevailing = {status for source, status in known.items() if facts.rank(source) == best}
    if len(prevailing) > 1:
        return EvidenceFinding.UNSETTLED, Fulfillment.UNKNOWN
    differed = len(set(known.values())) > 1
    return EvidenceFinding.SETTLED if differed else EvidenceFinding.AGREED, prevailing.pop()
