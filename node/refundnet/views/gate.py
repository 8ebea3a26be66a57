"""The gate's answer as JSON, worked out from facts alone."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from refundnet.views.deriving import derive
from refundnet_protocol.amounts import format_amount
from refundnet_protocol.keys import to_did
from refundnet_protocol.ledger.payments.facts import OUTSIDE, Facts, Fulfillment, RailStatus, standing
from refundnet_protocol.ledger.payments.findings import (
    IN_CONFLICT,
    IN_DOUBT,
    AttemptFinding,
    AuthorityFinding,
    DebtKind,
    EvidenceFinding,
    Finality,
    RetryFinding,
    awaited_sources,
)
from refundnet_protocol.ledger.payments.gate import Decision, decide
from refundnet_protocol.ledger.payments.reasons import GateDetail
from refundnet_protocol.plain import to_plain
from refundnet_protocol.versions import Rules


@dataclass(frozen=True)
class Findings:
    """What the gate made of each kind of fact. Its decision follows from these."""

    authority: AuthorityFinding
    evidence: EvidenceFinding
    finality: Finality
    retry: RetryFinding
    fulfillment: Fulfillment


@dataclass(frozen=True)
class AttemptStanding:
    """Number 0 stands for money sent without the gate, and has no spender or key.

    While it is in doubt, `awaits` has the sources whose word a failure still needs.
    """

    number: int
    spender: str | None
    amount: str
    rail_key: str | None
    evidence: EvidenceFinding
    finality: Finality
    awaits: tuple[str, ...] = ()


@dataclass(frozen=True)
class Conflict:
    """One side of a disagreement. `replaces` is the opposite that the same source said before."""

    attempt: int
    source: str
    status: RailStatus
    replaces: RailStatus | None


@dataclass(frozen=True)
class Owed:
    """A `payout` is owed by the payment's owner, and the other kinds to it. `in_doubt` may have been paid."""

    kind: DebtKind
    amount: str


@dataclass(frozen=True)
class GateAnswer:
    """Reading `ALLOW` here permits nothing: only the call that opens the attempt may pay."""

    decision: Decision
    rule: str
    directive: str
    missing: str | None
    findings: Findings
    attempts: tuple[AttemptStanding, ...]
    conflicts: tuple[Conflict, ...]
    owed: tuple[Owed, ...]


def detail_to_dict(detail: Any, decimals: int) -> dict[str, Any]:
    """A receipt's or a notice's detail, as JSON holds it.

    Release 1's wallet runs the gate on a receipt's facts, and raises on a field that it does not know. The
    ledger sets `needs_source` unasked, so it goes beside the facts, as the positions of those observations.
    """
    plain: dict[str, Any] = {} if detail is None else to_plain(detail, decimals)
    if isinstance(detail, GateDetail):
        reports = plain["facts"]["observations"]
        if unconfirmed := [at for at, each in enumerate(reports) if each.pop("needs_source", False)]:
            plain["needs_source"] = unconfirmed
    return plain


def facts_to_dict(facts: Facts, decimals: int) -> dict[str, Any]:
    """As a receipt shows them, and as `refundnet gate FILE` reads them."""
    return to_plain(facts, decimals)


def gate_view(
    facts: Facts, decimals: int, rules: Rules, name_of: Callable[[bytes], str] = to_did
) -> GateAnswer:
    """Asks the gate about these facts. `name_of` spells their spenders and sources."""
    answer = decide(facts, rules)

    def attempt_view(found: AttemptFinding) -> AttemptStanding:
        number = found.attempt
        opened = facts.attempts[number - 1] if OUTSIDE < number <= len(facts.attempts) else None
        spender = name_of(opened.spender) if opened else None
        rail_key = opened.rail_key.hex() if opened and any(opened.rail_key) else None
        amount = format_amount(facts.amount_of(number), decimals)
        awaited = awaited_sources(facts, number) if found.finality in IN_DOUBT else ()
        return derive(
            AttemptStanding,
            found,
            number=number,
            spender=spender,
            amount=amount,
            rail_key=rail_key,
            awaits=tuple(map(name_of, awaited)),
        )

    differed = {
        each.attempt for each in answer.attempts if each.evidence in (EvidenceFinding.SETTLED, *IN_CONFLICT)
    }
    return GateAnswer(
        decision=answer.decision,
        rule=answer.rule.name,
        directive=answer.rule.directive,
        missing=answer.rule.missing,
        findings=derive(Findings, answer.findings),
        attempts=tuple(map(attempt_view, answer.attempts)),
        conflicts=tuple(
            derive(Conflict, each, source=name_of(each.source))
            for each in standing(facts.observations)
            if each.attempt in differed
        ),
        owed=tuple(derive(Owed, debt, decimals=decimals) for debt in answer.owed),
    )


def describe(answer: GateAnswer) -> list[tuple[str, object]]:
    """Labelled lines for people, after the decision and its directive."""
    found = answer.findings
    lines: list[tuple[str, object]] = [("rule", answer.rule), ("missing proof", answer.missing)]
    lines += vars(found).items()
    for each in answer.attempts:
        key = f", key {each.rail_key}" if each.rail_key else ""
        sender = f"by {each.spender}" if each.spender else "outside the gate"
        lines.append((f"attempt {each.number}", f"{each.finality}: {each.amount} {sender}{key}"))
        lines += [("awaits", f"{source}, before attempt {each.number} can fail") for source in each.awaits]
    for side in answer.conflicts:
        before = f", after saying {side.replaces}" if side.replaces else ""
        lines.append(("conflict", f"on attempt {side.attempt}, {side.source} says {side.status}{before}"))
    lines.append(("still owed", ", ".join(f"{debt.kind} {debt.amount}" for debt in answer.owed) or "nothing"))
    return lines
