"""The next-action gate: "may I pay again?" as a pure function. The first rule that matches decides."""

from collections.abc import Callable
from enum import StrEnum
from typing import NamedTuple

from refundnet_protocol.ledger.payments.facts import Facts, Fulfillment
from refundnet_protocol.ledger.payments.findings import (
    AUTHORITY_ENDED,
    IN_DOUBT,
    AttemptFinding,
    AuthorityFinding,
    Debt,
    DebtKind,
    EvidenceFinding,
    Finality,
    Findings,
    RetryFinding,
    find,
    find_attempts,
    still_owed,
)
from refundnet_protocol.versions import NEWEST_RULES, Rules


class Decision(StrEnum):
    ALLOW = "ALLOW"
    HOLD = "HOLD"
    STOP = "STOP"
    RECONCILE = "RECONCILE"
    COMPENSATE = "COMPENSATE"


class Rule(NamedTuple):
    name: str
    matches: Callable[[Findings], bool]
    decision: Decision
    # One plain sentence: what is known, and what to do next.
    directive: str
    # The proof that would move the payment on.
    missing: str | None = None


class Answer(NamedTuple):
    rule: Rule
    findings: Findings
    attempts: tuple[AttemptFinding, ...]
    owed: tuple[Debt, ...]

    @property
    def decision(self) -> Decision:
        return self.rule.decision


_FINAL_WORD = "the rail's final word on the attempt's key: paid, or failed for good"

RULES = (
    Rule(
        "authority_ended",
        lambda found: found.authority in AUTHORITY_ENDED,
        Decision.STOP,
        "The authority to pay was revoked or has expired; send nothing more.",
    ),
    Rule(
        "authority_unknown",
        lambda found: found.authority is AuthorityFinding.UNKNOWN,
        Decision.HOLD,
        "Nothing shows an authority that covers this payment now; wait for its owner.",
        "the owner's word on who may spend, how much, and until when",
    ),
    Rule(
        "first_attempt",
        lambda found: found.finality is Finality.NOT_STARTED and found.evidence is EvidenceFinding.NONE,
        Decision.ALLOW,
        "Nothing has been sent yet; whoever opens the attempt may pay, once.",
    ),
    Rule(
        "sources_disagree",
        lambda found: found.evidence is EvidenceFinding.UNSETTLED,
        Decision.HOLD,
        "The reports disagree, and the declared order of sources does not settle it; send nothing.",
        "a report from a source of higher rank, or a correction from one that was wrong",
    ),
    Rule(
        "paid_and_failed",
        lambda found: found.evidence is EvidenceFinding.CONTRADICTED,
        Decision.HOLD,
        "An attempt stands reported both paid and not paid; send nothing, since money may have moved.",
        "a correction from the source that was wrong, or the word of the best source that it was paid",
    ),
    Rule(
        "outcome_unknown",
        lambda found: found.finality in (*IN_DOUBT, Finality.NOT_STARTED),
        Decision.RECONCILE,
        "Money may have moved; ask the rail about the attempt's key and report the answer, but do not pay.",
        _FINAL_WORD,
    ),
    Rule(
        "retry_granted",
        lambda found: found.finality is Finality.FAILED and found.retry is RetryFinding.GRANTED,
        Decision.ALLOW,
        "The last attempt failed for good and a retry is granted; whoever opens the attempt may pay, once.",
    ),
    Rule(
        "retry_refused",
        lambda found: found.finality is Finality.FAILED and found.retry is RetryFinding.REFUSED,
        Decision.STOP,
        "The last attempt failed, and the owner has refused a retry; send nothing more.",
    ),
    Rule(
        "retry_unresolved",
        lambda found: found.finality is Finality.FAILED,
        Decision.HOLD,
        "The last attempt failed for good; wait until the owner grants or refuses a retry.",
        "the owner's grant of a retry that names the failed attempt",
    ),
    Rule(
        "delivery_unknown",
        lambda found: found.fulfillment is Fulfillment.UNKNOWN,
        Decision.RECONCILE,
        "It is paid; find out whether it was delivered and report that, but do not pay again.",
        "a report that it was delivered, or was not",
    ),
    Rule(
        "not_delivered",
        lambda found: found.fulfillment is Fulfillment.NOT_DELIVERED,
        Decision.COMPENSATE,
        "It is paid and was not delivered; ask for a refund, and do not buy it again.",
        "a report that it was refunded, compensated or delivered after all",
    ),
    Rule("complete", lambda found: True, Decision.STOP, "It is paid; send nothing more."),
)


def rule_for(found: Findings) -> Rule:
    return next(rule for rule in RULES if rule.matches(found))


def decide(facts: Facts, rules: Rules = NEWEST_RULES) -> Answer:
    """For a payment on a ledger, or in a receipt, `rules` must be those of its protocol version."""
    attempts = find_attempts(facts, rules)
    found = find(facts, attempts)
    rule, owed = rule_for(found), still_owed(facts, attempts, found, rules)
    if any(debt.kind is DebtKind.IN_DOUBT for debt in owed):
        rule = rule._replace(
            directive="The authority has ended, but money may have moved; ask the rail, and do not pay.",
            missing=_FINAL_WORD,
        )
    return Answer(rule, found, attempts, owed)
